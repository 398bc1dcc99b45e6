"""What the three APIs' splices share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import reduce
from typing import Any

from ctxfold.adapter import Reply
from ctxfold.dialects import Json


class Splice(ABC):
    """For one client request. It changes copies only, since LiteLLM logs the originals later."""

    def __init__(self, hidden: frozenset[str], request: Json) -> None:
        self._hidden = hidden
        self._request = request
        self._usages: list[Json] = []
        self._has_hidden = False

    @abstractmethod
    def read(self, response: Any) -> Reply:
        """Take a reply that was not streamed."""

    @abstractmethod
    def joined(self, closing: str) -> Any:
        """All that was read as one reply, which ends with the text `closing` if that is not empty."""

    @abstractmethod
    def feed(self, chunk: Any) -> Iterator[Any]:
        """Take a chunk of a stream, and give what the client may have now."""

    @abstractmethod
    def end_round(self) -> Reply | None:
        """Called when a stream has ended. None if it broke off."""

    @abstractmethod
    def tail(self, closing: str) -> Iterator[Any]:
        """The chunks that end the client's stream."""

    def _round(self, messages: list[Json], usage: Json | None) -> Reply:
        if usage:
            self._usages.append(usage)
        return Reply(messages, usage)

    def _total_usage(self) -> Json:
        return dict(reduce(_sum, self._usages, {}))


def plain(value: Any) -> Any:
    """LiteLLM hands out the same thing as a model or as a dict, depending on the provider."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True, warnings=False)
    return {key: part for key, part in value.items() if part is not None} if isinstance(value, dict) else value


def changed(value: Any, **fields: Any) -> Any:
    return {**value, **fields} if isinstance(value, dict) else value.model_copy(update=fields)


def part(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def _sum(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _sum(first.get(key), second.get(key)) for key in first | second}
    if all(type(value) in (int, float, list) for value in (first, second)):
        return first + second
    return first if second is None else second
