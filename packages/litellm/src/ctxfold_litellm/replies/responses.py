"""OpenAI Responses."""

import uuid
from collections.abc import Iterator
from typing import Any

from litellm.llms.openai.responses.transformation import OpenAIResponsesAPIConfig
from litellm.types.llms.openai import ResponseAPIUsage

from ctxfold.adapter import Reply
from ctxfold.dialects import Json
from ctxfold_litellm.replies.base import Splice, changed, part, plain

_OPENINGS = ("response.created", "response.in_progress", "response.queued")
_ENDINGS = ("response.completed", "response.incomplete")


class ResponsesSplice(Splice):
    def __init__(self, hidden: frozenset[str], request: Json) -> None:
        super().__init__(hidden, request)
        self._output: list[Any] = []
        self._last: Any = None
        self._stream_id: str | None = None
        self._ending: Any = None
        self._held: Any = None
        self._done: list[Any] = []
        self._indexes: dict[int, int | None] = {}
        self._shown = self._sequence = 0

    def read(self, response: Any) -> Reply:
        self._last = response
        output = part(response, "output") or self._done  # some providers leave it out of a stream's last event
        self._output += [item for item in output if not self._hides(item)]
        taken = self._round([plain(item) for item in output], plain(part(response, "usage")))
        return taken._replace(id=part(response, "id"), shown_id=part(self._as_asked(response), "id"))

    def joined(self, closing: str) -> Any:
        response = self._as_asked(self._last)
        if not self._has_hidden:
            return response
        output = [*self._output, _message(closing)] if closing else self._output
        usage = {"usage": ResponseAPIUsage(**self._total_usage())} if self._usages else {}
        return changed(response, output=output, **usage)

    def feed(self, chunk: Any) -> Iterator[Any]:
        kind = part(chunk, "type")
        if kind in _ENDINGS:
            self._held = chunk
            return
        if kind in _OPENINGS:
            if self._last is not None:
                return
            self._stream_id = part(part(chunk, "response"), "id")
        if kind == "response.output_item.done":
            self._done.append(part(chunk, "item"))
        fields = {"response": self._as_asked(response)} if (response := part(chunk, "response")) else {}
        if self._hidden and (index := part(chunk, "output_index")) is not None:
            if index not in self._indexes:
                self._indexes[index] = None if self._hides(part(chunk, "item")) else self._shown
                self._shown += self._indexes[index] is not None
            if self._indexes[index] is None:
                return
            fields["output_index"] = self._indexes[index]
        yield self._numbered(chunk, **fields)

    def end_round(self) -> Reply | None:
        self._ending, self._held, self._indexes = self._held, None, {}
        taken = None if self._ending is None else self.read(part(self._ending, "response"))
        self._done = []
        return taken

    def tail(self, closing: str) -> Iterator[Any]:
        if self._ending is None:
            return
        response = self.joined(closing)
        if closing:
            for event in _events_of(part(response, "output")[-1], self._shown):
                model = OpenAIResponsesAPIConfig.get_event_model_class(event["type"])
                yield self._numbered(model(**event))
        yield self._numbered(self._ending, response=response)

    def _numbered(self, event: Any, **fields: Any) -> Any:
        if not self._hidden:
            return changed(event, **fields) if fields else event
        self._sequence += 1
        return changed(event, **fields, sequence_number=self._sequence - 1)

    def _hides(self, item: Any) -> bool:
        is_hidden = part(item, "type") == "function_call" and part(item, "name") in self._hidden
        self._has_hidden |= is_hidden
        return is_hidden

    def _as_asked(self, response: Any) -> Any:
        """A response echoes its request, and the client is to see its own."""
        fields = {"instructions": self._request.get("instructions")} if part(response, "instructions") else {}
        if self._has_hidden and self._stream_id:
            fields["id"] = self._stream_id  # OpenAI's SDK refuses a stream whose id changes
        if self._hidden:
            names = ((tool, part(part(tool, "function") or tool, "name")) for tool in part(response, "tools") or ())
            fields["tools"] = [tool for tool, name in names if name not in self._hidden]
            fields["tool_choice"] = self._request.get("tool_choice") or "auto"
        return changed(response, **fields) if fields else response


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
