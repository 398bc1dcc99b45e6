"""Anthropic Messages. A stream is raw server-sent events, cut at any byte."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ctxfold.providers.dialects import Call, Json
from ctxfold.providers.dialects.model import Reply
from ctxfold.providers.replies.base import Kind, Splice, changed, part, plain

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_ENDINGS = ("message_delta", "message_stop")
_TEXT_FIELDS = ("text", "thinking", "signature", "partial_json", "content")


class _Frame(NamedTuple):
    event: Json
    sent: Any
    """As the host gave it where possible, since its own error frames may carry a status code."""


class AnthropicSplice(Splice):
    _buffer = b""
    _has_started = False

    def read(self, response: Any) -> Reply:
        self._responses.append(response)
        self._is_spliced |= any(map(self._is_ours, content := _content(response)))
        return self._round([{"role": "assistant", "content": content}], part(response, "usage"))

    def joined(self, closing: str) -> Any:
        last = self._responses[-1]
        if not self._is_spliced:
            return last
        content = self._joined_items(_content) + ([{"type": "text", "text": closing}] if closing else [])
        return changed(last, content=content, stop_reason=self._stop_reason(last), usage=self._total_usage())

    def end_round(self) -> Reply | None:
        is_whole = any(event["type"] == "message_delta" for event in self._ending)
        return self.read(_assembled(self._received)) if is_whole else None

    def tail(self, closing: str) -> Iterator[Any]:
        if closing:
            text = {"type": "text_delta", "text": closing}
            yield from _whole_block(next(self._free_places), {"type": "text", "text": ""}, text)
        for event in self._ending:
            if self._is_spliced and event["type"] == "message_delta":
                delta = {**event["delta"], "stop_reason": self._stop_reason(event["delta"])}
                event = {**event, "delta": delta, "usage": self._total_usage()}
            yield _frame(event)
        if self._buffer:
            yield self._buffer

    def _events(self, chunk: Any) -> Iterator[_Frame]:
        if isinstance(chunk, dict):
            chunk = _frame(chunk)
        *frames, self._buffer = _EVENT_END.split(self._buffer + (chunk.encode() if isinstance(chunk, str) else chunk))
        for frame in frames:
            self._received.append(event := _parsed(frame))
            if event.get("type") in _ENDINGS:
                self._ending.append(event)
            else:
                yield _Frame(event, chunk if len(frames) == 1 and chunk[:-2] == frame else frame + b"\n\n")

    def _kind(self, event: _Frame) -> Kind:
        if event.event.get("type") in ("ping", None):
            return "ping"
        if self._call_in(block := event.event.get("content_block") or {}):
            return "our call" if self._is_ours(block) else "call"
        return "text" if block.get("type") == "text" else "other"

    def _sign_of_life(self, waiting: _Frame) -> Iterator[bytes]:
        yield _frame({"type": "ping"})

    def _shown(self, event: _Frame) -> Iterator[Any]:
        fields, sent = event
        kind, index = fields.get("type", ""), fields.get("index", 0)
        if kind == "content_block_start":
            self._place(index, block := fields["content_block"])
            if self._is_ours(block) and (place := self._places.pop(index)) is not None:
                real = self._translated(block)
                delta = {"type": "input_json_delta", "partial_json": json.dumps(real["input"], ensure_ascii=False)}
                yield from _whole_block(place, {**real, "input": {}}, delta)
        if kind.startswith("content_block_"):
            if (place := self._places.get(index)) is not None:
                yield sent if place == index else _frame({**fields, "index": place})
        elif kind != "message_start" or not self._has_started:
            yield sent
        self._has_started |= kind == "message_start"

    def _call_in(self, item: Json) -> tuple[str, str] | None:
        return (item["id"], item["name"]) if item.get("type") == "tool_use" else None

    def _as_call(self, item: Json, real: Call) -> Json:
        return {**item, "name": real.name, "input": real.values}

    def _stop_reason(self, holder: Any) -> Any:
        reason = part(holder, "stop_reason")
        return "end_turn" if reason == "tool_use" and not self._has_calls else reason


def _content(response: Any) -> list[Json]:
    return [block for block in map(plain, part(response, "content") or ()) if block["type"] != "text" or block["text"]]


def _whole_block(index: int, block: Json, delta: Json) -> Iterator[bytes]:
    yield _frame({"type": "content_block_start", "index": index, "content_block": block})
    yield _frame({"type": "content_block_delta", "index": index, "delta": delta})
    yield _frame({"type": "content_block_stop", "index": index})


def _assembled(events: list[Json]) -> Json:
    usage: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
        usage |= plain(event.get("message", event).get("usage") or {})
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = plain(event["content_block"])
        elif event.get("type") == "content_block_delta" and (block := blocks.get(event["index"])):
            delta = event["delta"]
            if "citation" in delta:
                block["citations"] = [*block.get("citations", ()), delta["citation"]]
            for name in _TEXT_FIELDS:
                if delta.get(name):
                    pieces.setdefault((event["index"], name), []).append(delta[name])
    for (index, name), texts in pieces.items():
        if name == "partial_json":
            with suppress(ValueError):  # cut short by the output limit
                blocks[index]["input"] = json.loads("".join(texts))
        else:
            blocks[index][name] = blocks[index].get(name, "") + "".join(texts)
    return {"content": list(blocks.values()), "usage": usage}


def _parsed(frame: bytes) -> Json:
    """Empty for a comment, or anything else that is no JSON object."""
    try:
        event = json.loads(b"\n".join(line[5:] for line in frame.splitlines() if line.startswith(b"data:")))
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


def _frame(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
