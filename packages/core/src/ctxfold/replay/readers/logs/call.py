"""One call in a log, whoever wrote it."""

import json
from dataclasses import dataclass
from typing import Any

from ctxfold.dialects import Json
from ctxfold.replay.billed import Billed, billed


@dataclass
class LoggedCall:
    body: Json
    """The request, with its messages, in any shape, under `messages` or `input`."""
    response: Any = None
    time: float | None = None
    reported: Billed | None = None
    """Usage that the log keeps beside the response."""

    @property
    def messages(self) -> Any:
        sent = self.body.get("messages") or self.body.get("input")
        is_a_prompt = isinstance(sent, str) and self.response is not None
        return [{"role": "user", "content": sent}] if is_a_prompt else sent

    @property
    def billed(self) -> Billed | None:
        response = self.response if isinstance(self.response, dict) else {}
        usage = response.get("usage") or response.get("usage_metadata")
        return billed(usage, response.get("model") or self.body.get("model")) or self.reported

    @property
    def reply(self) -> list[Json]:
        return _messages_in(self.response)


def _messages_in(response: Any) -> list[Json]:
    match response:
        case {"choices": [{"message": message}, *_]} | {"generations": [[{"message": message}, *_], *_]}:
            return [message]
        case {"generations": [{"message": message}, *_]}:
            return [message]
        case {"output": list(items)} | {"messages": list(items)} | list(items):
            is_blocks = all(item.get("type") in ("text", "tool_use", "thinking") for item in items)
            return [{"role": "assistant", "content": items}] if items and is_blocks else items
        case {"type": "message", "content": content}:
            return [{"role": "assistant", "content": content}]
        case {"role": _} | {"type": _}:
            return [response]
        case str(text) if text:
            return [{"role": "assistant", "content": text}]
    return []


def unpacked(value: Any) -> Any:
    """Databases and tracers keep JSON as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value
