"""Chat Completions."""

import json
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from ctxfold.providers.dialects import Call, Json
from ctxfold.providers.dialects.model import Reply
from ctxfold.providers.replies.base import Kind, Splice, changed, like, part, plain

_REPLAYED = ("content", "tool_calls", "thinking_blocks", "reasoning_content", "reasoning_items", "extra_content")
# These describe a whole round, at its end, and OpenAI's SDK cannot merge those of two.
_OF_A_ROUND = ("reasoning_items", "provider_specific_fields")
_BREAK = "\n\n"


class ChatSplice(Splice):
    _first_id: str | None = None
    _has_spoken = _needs_break = _is_later_round = False

    def begin_round(self) -> None:
        super().begin_round()
        self._finished: set[int] = set()
        """The round's calls whose later pieces the client does not get."""
        self._ids: dict[int, str] = {}
        """Of the round's calls, by index."""

    def settle(self, translations: Mapping[str, Call], *, is_answer: bool) -> list[Any]:
        shown = super().settle(translations, is_answer=is_answer)
        self._needs_break, self._is_later_round = self._has_spoken, True
        return shown

    def read(self, response: Any) -> Reply:
        self._responses.append(response := self._with_unique_ids(response, "message"))
        return self._round([self._replayed(response)], part(response, "usage"))

    def joined(self, closing: str) -> Any:
        last = self._responses[-1]
        if not self._is_spliced:
            return last
        choice = _choice(last)
        messages = [part(_choice(response), "message") for response in self._spoken()]
        calls = self._joined_items(lambda response: _calls(part(_choice(response), "message")))
        text = _BREAK.join(filter(None, [*(part(message, "content") for message in messages), closing]))
        fields = {"content": text or (None if calls else "")}
        if reasoning := _BREAK.join(filter(None, (part(message, "reasoning_content") for message in messages))):
            fields["reasoning_content"] = reasoning
        message = changed(messages[-1], **fields, tool_calls=calls or None)
        choice = changed(choice, message=message, finish_reason=self._finish_reason(choice))
        return changed(last, choices=[choice], usage=self._total_usage())

    def end_round(self) -> Reply | None:
        chunks = self._received
        if not any(part(_choice(chunk), "finish_reason") for chunk in chunks):
            return None
        response = (self.assemble or _assembled)(chunks)
        usage = next(filter(None, (part(chunk, "usage") for chunk in reversed(chunks))), part(response, "usage"))
        return self._round([self._replayed(response, _streamed_details(chunks))], usage)

    def tail(self, closing: str) -> Iterator[Any]:
        if not self._is_spliced:
            yield from self._ending
            return
        for chunk in self._ending:
            fields = {"usage": self._total_usage()} if part(chunk, "usage") else {}
            if part(choice := _choice(chunk), "finish_reason"):
                if closing:
                    delta = like(part(choice, "delta"), {"content": closing})
                    yield from self._shown(_unfinished(chunk, delta))
                fields["choices"] = [changed(choice, finish_reason=self._finish_reason(choice))]
            yield changed(chunk, id=self._first_id, **fields)

    def _events(self, chunk: Any) -> Iterator[Any]:
        self._received.append(chunk := self._with_unique_ids(chunk, "delta"))
        self._first_id = self._first_id or part(chunk, "id")
        choice = _choice(chunk)
        delta = part(choice, "delta")
        if not self.ours or (choice and not part(choice, "finish_reason") and not part(chunk, "usage")):
            yield chunk
        elif part(delta, "content") or _calls(delta):
            self._ending.append(changed(chunk, choices=[changed(choice, delta=like(delta, {}))]))
            yield _unfinished(chunk, delta)
        else:
            self._ending.append(chunk)

    def _kind(self, event: Any) -> Kind:
        delta = part(_choice(event), "delta")
        if any(map(self._is_ours, _calls(delta))):
            return "our call"
        if part(delta, "content") and (self.typed or not _calls(delta)):
            return "text"
        return "call" if _calls(delta) else "other"

    def _sign_of_life(self, waiting: Any) -> Iterator[Any]:
        yield changed(_unfinished(waiting, like(part(_choice(waiting), "delta"), {"content": ""})), id=self._first_id)

    def _shown(self, event: Any) -> Iterator[Any]:
        choice = _choice(event)
        delta = part(choice, "delta")
        calls = [shown for call in _calls(delta) for shown in self._shown_piece(call)]
        self._has_spoken |= bool(text := part(delta, "content"))
        if not self._is_spliced:
            yield event
            return
        # Clients append each string in a delta to the last, so the role must come only once.
        delta = changed(delta, tool_calls=calls or None, role=None if self._is_later_round else part(delta, "role"))
        if self._finished and not self._places:
            delta = changed(delta, **{name: None for name in _OF_A_ROUND if part(delta, name)})
        if text and self._needs_break:
            delta, self._needs_break = changed(delta, content=_BREAK + text), False
        if any(plain(delta).values()):
            yield changed(event, id=self._first_id, choices=[changed(choice, delta=delta)])

    def _shown_piece(self, call: Any) -> Iterator[Any]:
        if (index := part(call, "index")) in self._finished:
            return
        if self._is_ours(call) or self._hides_calls:
            self._finished.add(index)  # a translated call comes whole, in place of its first piece
        if self._shows(call):
            yield changed(self._translated(call), index=self._places.setdefault(index, len(self._places)))

    def _with_unique_ids(self, response: Any, field: str) -> Any:
        """Some servers give a reply's calls one id, or none. From our first call on, they must be told apart."""
        message = part(_choice(response), field)
        calls = given = _calls(message)
        for place, call in enumerate(given):
            (call_id, name), index = self._call_in(call), part(call, "index") if field == "delta" else place
            self._is_spliced |= name in self.ours
            if name and index not in self._ids:
                is_unclear = self._is_spliced and (not call_id or call_id in self._ids.values())
                self._ids[index] = f"call_{uuid.uuid4().hex[:24]}" if is_unclear else call_id
            if (name or call_id) and self._ids.get(index, call_id) != call_id:
                calls = [*calls[:place], changed(call, id=self._ids[index]), *calls[place + 1 :]]
        if calls is given:
            return response
        return changed(response, choices=[changed(_choice(response), **{field: changed(message, tool_calls=calls)})])

    def _call_in(self, item: Any) -> tuple[str, str]:
        return part(item, "id"), part(part(item, "function"), "name")

    def _as_call(self, item: Any, real: Call) -> Any:
        return changed(item, function=changed(part(item, "function"), name=real.name, arguments=real.arguments))

    def _finish_reason(self, choice: Any) -> Any:
        reason = part(choice, "finish_reason")
        return "stop" if reason == "tool_calls" and not self._has_calls else reason

    def _replayed(self, response: Any, details: list[Json] | None = None) -> Json:
        whole = plain(part(_choice(response), "message"))
        message = {key: whole[key] for key in _REPLAYED if whole.get(key)}
        # OpenRouter wants these back where it gave them, and LiteLLM has moved them.
        if details := details or (whole | whole.get("provider_specific_fields", {})).get("reasoning_details"):
            message["reasoning_details"] = details
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [self._replayed_call(call) for call in calls]
        return {"content": None if calls else "", **message, "role": "assistant"}  # providers want text or calls

    def _replayed_call(self, call: Json) -> Json:
        call = {key: value for key, value in call.items() if key != "index"}
        if not self._is_ours(call):
            return call
        return {**call, "function": {**call["function"], "arguments": _parseable(call["function"].get("arguments"))}}


def _choice(response: Any) -> Any:
    return next(iter(part(response, "choices") or ()), None)


def _calls(message: Any) -> list[Any]:
    return part(message, "tool_calls") or []


def _unfinished(chunk: Any, delta: Any) -> Any:
    return changed(chunk, choices=[changed(_choice(chunk), delta=delta, finish_reason=None)], usage=None)


def _parseable(arguments: str | None) -> str:
    """Some providers refuse a history with broken arguments. Without any, the tool's error shows an example."""
    try:
        json.loads(arguments := arguments or "")
    except ValueError:
        return "{}"
    return arguments


def _assembled(chunks: list[Any]) -> Json:
    deltas = [plain(part(_choice(chunk), "delta")) or {} for chunk in chunks]
    pieces: dict[int, list[Json]] = {}
    for delta in deltas:
        for piece in _calls(delta):
            pieces.setdefault(piece["index"], []).append(piece)
    calls = [
        {**of[0], "function": {key: _text([one.get("function") for one in of], key) for key in ("name", "arguments")}}
        for of in pieces.values()
    ]
    texts = {key: _text(deltas, key) for key in ("content", "reasoning_content")}
    return {"choices": [{"message": {**texts, "tool_calls": calls}}]}


def _streamed_details(chunks: list[Any]) -> list[Json]:
    """Text and summaries come in pieces, with the signature last. Encrypted reasoning comes whole."""
    pieces = (plain(one) for chunk in chunks for one in part(part(_choice(chunk), "delta"), "reasoning_details") or ())
    details: list[Json] = []
    for piece in pieces:
        last = details[-1] if details else {"data": None}
        if "data" in last or last.get("signature") or any(last.get(key) != piece.get(key) for key in ("type", "index")):
            details.append(piece)
        else:
            last |= piece | {key: _text([last, piece], key) for key in ("text", "summary") if key in piece}
    return details


def _text(pieces: list[Any], key: str) -> str:
    return "".join(part(piece, key) or "" for piece in pieces)
