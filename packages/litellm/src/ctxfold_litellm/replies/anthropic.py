"""Anthropic Messages. LiteLLM streams these as raw server-sent events, cut at any byte."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ctxfold.adapter import Reply
from ctxfold.dialects import Json
from ctxfold_litellm.replies.base import Splice, changed, part, plain

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_TEXT_FIELDS = ("text", "thinking", "signature", "partial_json", "content")


class AnthropicSplice(Splice):
    def __init__(self, hidden: frozenset[str], request: Json) -> None:
        super().__init__(hidden, request)
        self._content: list[Json] = []
        self._last: Any = None
        self._buffer = b""
        self._events: list[Json] = []
        self._ending: list[Json] = []
        self._indexes: dict[int, int] = {}
        self._shown = 0
        self._has_started = self._has_calls = False

    def read(self, response: Any) -> Reply:
        self._last = response
        content = [plain(block) for block in part(response, "content") or ()]
        self._content += [block for block in content if self._shows(block)]
        return self._round([_message(content)], plain(part(response, "usage")))

    def joined(self, closing: str) -> Any:
        if not self._has_hidden:
            return self._last
        content = [*self._content, {"type": "text", "text": closing}] if closing else self._content
        reason = self._stop_reason(part(self._last, "stop_reason"))
        return changed(self._last, content=content, stop_reason=reason, usage=self._total_usage())

    def feed(self, chunk: Any) -> Iterator[Any]:
        if isinstance(chunk, dict):
            chunk = _frame(chunk)
        *frames, self._buffer = _EVENT_END.split(self._buffer + (chunk.encode() if isinstance(chunk, str) else chunk))
        for frame in frames:
            event = _parsed(frame)
            self._events.append(event)
            shown = self._visible(event)
            if shown is not None:
                # The frame itself where possible: LiteLLM's own error frames carry a status code.
                whole = chunk if len(frames) == 1 and chunk[:-2] == frame else frame + b"\n\n"
                yield whole if shown == event else _frame(shown)

    def end_round(self) -> Reply | None:
        events, self._events, self._indexes = self._events, [], {}
        self._ending = [event for event in events if event.get("type") in ("message_delta", "message_stop")]
        if not any(event["type"] == "message_delta" for event in self._ending):
            return None
        usage: Json = {}
        for event in events:
            usage |= plain(event.get("message", event).get("usage") or {})
        return self._round([_message(_assembled(events))], usage)

    def tail(self, closing: str) -> Iterator[Any]:
        if closing:
            at = {"index": self._shown}
            yield _frame({"type": "content_block_start", **at, "content_block": {"type": "text", "text": ""}})
            yield _frame({"type": "content_block_delta", **at, "delta": {"type": "text_delta", "text": closing}})
            yield _frame({"type": "content_block_stop", **at})
        for event in self._ending:
            if self._has_hidden and event["type"] == "message_delta":
                delta = {**event["delta"], "stop_reason": self._stop_reason(event["delta"].get("stop_reason"))}
                event = {**event, "delta": delta, "usage": self._total_usage()}
            yield _frame(event)
        if self._buffer:
            yield self._buffer

    def _visible(self, event: Json) -> Json | None:
        kind = event.get("type", "")
        if kind == "message_start":
            is_first, self._has_started = not self._has_started, True
            return event if is_first else None
        if kind == "content_block_start" and self._shows(event["content_block"]):
            self._indexes[event["index"]] = self._shown
            self._shown += 1
        if kind.startswith("content_block_"):
            return {**event, "index": self._indexes[event["index"]]} if event["index"] in self._indexes else None
        return None if kind in ("message_delta", "message_stop") else event

    def _shows(self, block: Json) -> bool:
        if block.get("type") != "tool_use":
            return True
        is_hidden = block["name"] in self._hidden
        self._has_hidden |= is_hidden
        self._has_calls |= not is_hidden
        return not is_hidden

    def _stop_reason(self, reason: str | None) -> str | None:
        return "end_turn" if reason == "tool_use" and not self._has_calls else reason


def _message(content: list[Json]) -> Json:
    return {"role": "assistant", "content": [block for block in content if block["type"] != "text" or block["text"]]}


def _assembled(events: list[Json]) -> list[Json]:
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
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
    return list(blocks.values())


def _parsed(frame: bytes) -> Json:
    """Empty for a comment, or anything else that is no JSON object."""
    try:
        event = json.loads(b"\n".join(line[5:] for line in frame.splitlines() if line.startswith(b"data:")))
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


def _frame(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
