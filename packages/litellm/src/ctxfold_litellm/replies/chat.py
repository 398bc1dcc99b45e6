"""Chat Completions."""

import json
from collections.abc import Iterator
from typing import Any

import litellm
from litellm.types.utils import Delta, StreamingChoices, Usage

from ctxfold.adapter import Reply
from ctxfold.dialects import Json
from ctxfold_litellm.replies.base import Splice, changed, part, plain

_REPLAYED = ("role", "content", "tool_calls", "thinking_blocks", "reasoning_content", "reasoning_items")
_BREAK = "\n\n"


class ChatSplice(Splice):
    def __init__(self, hidden: frozenset[str], request: Json) -> None:
        super().__init__(hidden, request)
        self._responses: list[Any] = []
        self._chunks: list[Any] = []
        self._held: list[Any] = []
        self._ending: list[Any] = []
        self._indexes: dict[int, int | None] = {}
        self._first_id: str | None = None
        self._has_spoken = self._needs_break = self._has_calls = self._is_later_round = False

    def read(self, response: Any) -> Reply:
        self._responses.append(response)
        return self._round([self._replayed(response)], plain(part(response, "usage")))

    def joined(self, closing: str) -> Any:
        last = self._responses[-1]
        if not self._has_hidden:
            return last
        messages = [response.choices[0].message for response in self._responses]
        calls = [call for call in messages[-1].tool_calls or () if not self._is_hidden(call)]
        text = _BREAK.join(filter(None, [*(message.content for message in messages), closing]))
        fields = {"content": text or (None if calls else "")}
        if reasoning := _BREAK.join(filter(None, (part(message, "reasoning_content") for message in messages))):
            fields["reasoning_content"] = reasoning
        message = changed(messages[-1], **fields, tool_calls=calls or None)
        reason = _finish_reason(last.choices[0].finish_reason, bool(calls))
        choice = changed(last.choices[0], message=message, finish_reason=reason)
        return changed(last, choices=[choice], usage=Usage(**self._total_usage()))

    def feed(self, chunk: Any) -> Iterator[Any]:
        self._chunks.append(chunk)
        if not self._hidden:
            yield chunk
            return
        self._first_id = self._first_id or chunk.id
        choice = chunk.choices[0] if chunk.choices else None
        if choice is None or choice.finish_reason or part(chunk, "usage"):
            self._held.append(chunk)
            if choice and (choice.delta.content or choice.delta.tool_calls):
                self._held[-1] = changed(chunk, choices=[changed(choice, delta=Delta())])
                yield from self._shown(changed(chunk, choices=[changed(choice, finish_reason=None)], usage=None))
        else:
            yield from self._shown(chunk)

    def end_round(self) -> Reply | None:
        chunks, self._chunks, self._ending, self._held, self._indexes = self._chunks, [], self._held, [], {}
        self._needs_break, self._is_later_round = self._has_spoken, True
        if not any(choice.finish_reason for chunk in chunks for choice in chunk.choices):
            return None
        usages = (part(chunk, "usage") or chunk._hidden_params.get("usage") for chunk in reversed(chunks))
        usage = plain(next(filter(None, usages), None))
        return self._round([self._replayed(litellm.stream_chunk_builder(chunks))], usage)

    def tail(self, closing: str) -> Iterator[Any]:
        if not self._has_hidden:
            yield from self._ending
            return
        if closing:
            choice = StreamingChoices(delta=Delta(content=closing))
            yield from self._shown(changed(self._ending[0], choices=[choice], usage=None))
        for chunk in self._ending:
            choices = [
                changed(choice, finish_reason=_finish_reason(choice.finish_reason, self._has_calls))
                for choice in chunk.choices
            ]
            usage = {"usage": Usage(**self._total_usage())} if part(chunk, "usage") else {}
            yield changed(chunk, id=self._first_id, choices=choices, **usage)

    def _shown(self, chunk: Any) -> Iterator[Any]:
        choice = chunk.choices[0]
        delta = choice.delta
        for call in delta.tool_calls or ():
            if call.index not in self._indexes:
                shown = sum(index is not None for index in self._indexes.values())
                self._indexes[call.index] = None if self._is_hidden(call) else shown
        calls = [
            changed(call, index=index)
            for call in delta.tool_calls or ()
            if (index := self._indexes[call.index]) is not None
        ]
        self._has_calls |= bool(calls)
        self._has_hidden |= None in self._indexes.values()
        self._has_spoken |= bool(delta.content)
        if not self._has_hidden:
            yield chunk
            return
        # Clients append each string in a delta to the last, so the role must come only once.
        delta = changed(delta, tool_calls=calls or None, role=None if self._is_later_round else delta.role)
        if part(delta, "reasoning_items") and set(self._indexes.values()) == {None}:
            # These come at the end of a round, and OpenAI's SDK cannot merge two such lists.
            delta = changed(delta, reasoning_items=None)
        if delta.content and self._needs_break:
            delta, self._needs_break = changed(delta, content=_BREAK + delta.content), False
        if any(plain(delta).values()):
            yield changed(chunk, id=self._first_id, choices=[changed(choice, delta=delta)])

    def _is_hidden(self, call: Any) -> bool:
        return part(part(call, "function"), "name") in self._hidden

    def _replayed(self, response: Any) -> Json:
        message = {key: value for key, value in plain(response.choices[0].message).items() if key in _REPLAYED}
        for call in message.get("tool_calls", ()):
            call.pop("index", None)
            if self._is_hidden(call):
                self._has_hidden = True
                call["function"]["arguments"] = _parseable(call["function"].get("arguments") or "")
        empty = None if message.get("tool_calls") else ""  # providers refuse a message with neither
        return {"content": empty, **{key: value for key, value in message.items() if value}, "role": "assistant"}


def _finish_reason(reason: str | None, has_calls: bool) -> str | None:
    return "stop" if reason == "tool_calls" and not has_calls else reason


def _parseable(arguments: str) -> str:
    """Some providers refuse a history with broken arguments. Without any, the tool's error shows an example."""
    try:
        json.loads(arguments)
    except ValueError:
        return "{}"
    return arguments
