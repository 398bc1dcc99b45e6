"""OpenAI Responses."""

import uuid
from collections.abc import Iterator
from typing import Any

from ctxfold.providers.dialects import Call, Json
from ctxfold.providers.dialects.model import Reply
from ctxfold.providers.replies.base import Kind, Splice, changed, part, plain

_OPENINGS = ("response.created", "response.in_progress", "response.queued")
_ENDINGS = ("response.completed", "response.incomplete")


class ResponsesSplice(Splice):
    _opening: Any = None
    """The last of the events that opened the client's stream."""
    _sequence = 0

    def begin_round(self) -> None:
        super().begin_round()
        self._real: dict[int, Json] = {}
        """The round's translated calls, with the part of their arguments that the client has yet to get."""

    def read(self, response: Any) -> Reply:
        if not (output := part(response, "output")):  # some providers leave it out of a stream's last event
            response = changed(response, output=(output := self._received))
        self._responses.append(response)
        self._is_spliced |= any(map(self._is_ours, output))
        taken = self._round([plain(item) for item in output], part(response, "usage"))
        return taken._replace(id=part(response, "id"), shown_id=part(self._as_asked(response), "id"))

    def joined(self, closing: str) -> Any:
        response = self._as_asked(self._responses[-1])
        if not self._is_spliced:
            return response
        output = self._joined_items(lambda spoken: part(spoken, "output"))
        return changed(response, output=[*output, _message(closing)] if closing else output, usage=self._total_usage())

    def end_round(self) -> Reply | None:
        return self.read(part(self._ending[-1], "response")) if self._ending else None

    def tail(self, closing: str) -> Iterator[Any]:
        if self._ending:
            response = self.joined(closing)
            if closing:
                yield from map(self._numbered, _events_of(part(response, "output")[-1], next(self._free_places)))
            yield self._numbered(self._ending[-1], response=response)

    def _events(self, chunk: Any) -> Iterator[Any]:
        kind = part(chunk, "type")
        if kind == "response.output_item.done":
            self._received.append(part(chunk, "item"))
        if kind in _ENDINGS:
            self._ending.append(chunk)
        elif kind not in _OPENINGS:
            yield chunk
        elif not self._responses:
            self._opening = chunk
            yield chunk

    def _kind(self, event: Any) -> Kind:
        if self._call_in(item := part(event, "item")):
            return "our call" if self._is_ours(item) else "call"
        # A reasoning item must not reach the client without the item that follows it.
        return "text" if part(item, "type") in ("message", "reasoning") else "other"

    def _sign_of_life(self, waiting: Any) -> Iterator[Any]:
        if part(self._opening, "type") == "response.in_progress":
            yield from self._shown(self._opening)

    def _shown(self, event: Any) -> Iterator[Any]:
        fields = {"response": self._as_asked(response)} if (response := part(event, "response")) else {}
        if self.ours and (index := part(event, "output_index")) is not None:
            if index not in self._places:
                self._place(index, item := part(event, "item"))
                if real := self._translations.get(part(item, "call_id")):
                    self._real[index] = {"name": real.name, "arguments": real.arguments, "delta": real.arguments}
            if self._places[index] is None:
                return
            fields["output_index"] = self._places[index]
            if index in self._real:
                fields |= _translated_event(event, self._real[index])
                if fields.get("delta") == "":
                    return
        yield self._numbered(event, **fields)

    def _numbered(self, event: Any, **fields: Any) -> Any:
        if not self.ours:
            return changed(event, **fields) if fields else event
        self._sequence += 1
        return changed(event, **fields, sequence_number=self._sequence - 1)

    def _call_in(self, item: Any) -> tuple[str, str] | None:
        return (part(item, "call_id"), part(item, "name")) if part(item, "type") == "function_call" else None

    def _as_call(self, item: Any, real: Call) -> Any:
        return changed(item, name=real.name, arguments=real.arguments)

    def _as_asked(self, response: Any) -> Any:
        """A response echoes its request, and the client is to see its own."""
        fields = {"instructions": self.request.get("instructions")} if part(response, "instructions") else {}
        if self._is_spliced and (stream_id := part(part(self._opening, "response"), "id")):
            fields["id"] = stream_id  # OpenAI's SDK refuses a stream whose id changes
        if self.ours:
            fields["tools"] = self.request.get("tools") or []
            fields["tool_choice"] = self.request.get("tool_choice") or "auto"
        return changed(response, **fields) if fields else response


def _translated_event(event: Any, real: Json) -> Json:
    """The fields that differ in an event of a translated call. Its arguments come whole, in the first delta."""
    kind, name, arguments = part(event, "type"), real["name"], real["arguments"]
    if item := part(event, "item"):
        return {"item": changed(item, name=name, arguments="" if kind == "response.output_item.added" else arguments)}
    if kind == "response.function_call_arguments.delta":
        return {"delta": real.pop("delta", "")}
    return {"name": name, "arguments": arguments}


def _message(text: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "status": "completed"}
    return {**item, "content": content}


def _events_of(message: Json, index: int) -> Iterator[Json]:
    (content,) = message["content"]
    at = {"output_index": index, "item_id": message["id"], "content_index": 0}
    empty = {**message, "status": "in_progress", "content": []}
    yield {"type": "response.output_item.added", "output_index": index, "item": empty}
    yield {"type": "response.content_part.added", **at, "part": {**content, "text": ""}}
    yield {"type": "response.output_text.delta", **at, "delta": content["text"], "logprobs": []}
    yield {"type": "response.output_text.done", **at, "text": content["text"], "logprobs": []}
    yield {"type": "response.content_part.done", **at, "part": {**content, "logprobs": []}}
    yield {"type": "response.output_item.done", "output_index": index, "item": message}
