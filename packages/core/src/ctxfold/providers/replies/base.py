"""What the three APIs' splices share. Hosts give replies as dicts or pydantic models, and get the same kind back."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import Any, Literal

from ctxfold.providers.dialects import Call, Json
from ctxfold.providers.dialects.model import Reply

Kind = Literal["our call", "call", "text", "ping", "other"]
"""What an event opens or is, which decides whether it waits for the end of its round."""

_LONGEST_SILENCE = 5.0  # seconds; clients and load balancers give up on a stream that says nothing


@dataclass(eq=False)
class Splice(ABC):
    """For one client request. Each round is `read`, or fed and ended, and then settled.

    `ours` names the tools whose calls the client must not see. A `typed` reply is parsed as one value, so it has only
    the last round's text. `assemble` makes a whole reply of a chat stream's chunks, for a host that knows more fields.
    """

    request: Json
    ours: frozenset[str]
    typed: bool = False
    assemble: Callable[[list[Any]], Any] | None = None

    def __post_init__(self) -> None:
        self._responses: list[Any] = []
        self._usages: list[Any] = []
        self._silent_since = 0.0
        self._free_places = count()
        self._has_calls = False
        """Whether the client has been given a call."""
        self._is_spliced = False
        """Whether the model has called one of ours. Until then the client gets the provider's own objects."""
        self.begin_round()

    def begin_round(self) -> None:
        self._received: list[Any] = []
        self._waiting: list[Any] = []
        self._ending: list[Any] = []
        self._places: dict[int, int | None] = {}
        """By their index in the round, where items stand in the client's stream. None for those that it lacks."""
        self._translations: Mapping[str, Call] = {}
        """By call id: the call that a call to one of ours stands for."""
        self._hides_calls = False

    @abstractmethod
    def read(self, response: Any) -> Reply:
        """Take a whole reply."""

    def feed(self, chunk: Any, *, holds_calls: bool = False) -> Iterator[Any]:
        """Take a chunk of a stream, and give what the client may have now.

        What becomes of a call to one of ours is known only after the round, so all that follows it waits, in order.
        With `holds_calls`, the same goes for the client's calls.
        """
        for event in self._events(chunk):
            kind = self._kind(event)
            self._is_spliced |= kind == "our call"
            must_wait = {"our call": True, "call": holds_calls, "text": self.typed}.get(kind)
            if kind == "ping" or not (self._waiting or must_wait):
                yield from self._shown(event)
                continue
            self._waiting.append(event)
            now = time.monotonic()
            if len(self._waiting) == 1:
                self._silent_since = now
            elif now - self._silent_since >= _LONGEST_SILENCE:
                self._silent_since = now
                yield from self._sign_of_life(event)

    @abstractmethod
    def end_round(self) -> Reply | None:
        """Called when a stream has ended. None if it broke off."""

    def settle(self, translations: Mapping[str, Call], *, is_answer: bool) -> list[Any]:
        """Take what the turn made of the round, and give the chunks that waited. Only an answer's calls may run."""
        self._translations, self._hides_calls = translations, not is_answer
        self._is_spliced |= not is_answer
        return [chunk for event in self._waiting for chunk in self._shown(event)] if is_answer or not self.typed else []

    @abstractmethod
    def joined(self, closing: str) -> Any:
        """All that was read as one reply, which ends with the text `closing` if that is not empty."""

    @abstractmethod
    def tail(self, closing: str) -> Iterator[Any]:
        """The chunks that end the client's stream."""

    @abstractmethod
    def _events(self, chunk: Any) -> Iterator[Any]:
        """Record a chunk, and give its events, but for those that end a reply."""

    @abstractmethod
    def _kind(self, event: Any) -> Kind: ...

    @abstractmethod
    def _shown(self, event: Any) -> Iterator[Any]:
        """An event as the client gets it, if at all."""

    @abstractmethod
    def _sign_of_life(self, waiting: Any) -> Iterator[Any]:
        """An event that says nothing."""

    @abstractmethod
    def _call_in(self, item: Any) -> tuple[str, str] | None:
        """The id and the tool's name, if an item of a reply is a call."""

    @abstractmethod
    def _as_call(self, item: Any, real: Call) -> Any: ...

    def _is_ours(self, item: Any) -> bool:
        call = self._call_in(item)
        return call is not None and call[1] in self.ours

    def _translated(self, item: Any) -> Any:
        real = (call := self._call_in(item)) and self._translations.get(call[0])
        return self._as_call(item, real) if real else item

    def _shows(self, item: Any) -> bool:
        if not self._call_in(item):
            return True
        is_shown = not (self._hides_calls or self._is_ours(self._translated(item)))
        self._has_calls |= is_shown
        return is_shown

    def _place(self, index: int, item: Any) -> None:
        self._places[index] = next(self._free_places) if self._shows(item) else None

    def _spoken(self) -> list[Any]:
        """The replies whose content the client gets."""
        return self._responses[-1:] if self.typed else self._responses

    def _joined_items(self, items_of: Callable[[Any], Iterable[Any]]) -> list[Any]:
        *earlier, last = map(items_of, self._spoken())
        said = [item for items in earlier for item in items if not self._call_in(item)]
        return [*said, *map(self._translated, filter(self._shows, last))]

    def _round(self, messages: list[Json], usage: Any) -> Reply:
        if usage:
            self._usages.append(usage)
        return Reply(messages, plain(usage))

    def _total_usage(self) -> Any:
        return like(self._usages[0], reduce(_sum, map(plain, self._usages))) if self._usages else None


def _sum(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _sum(first.get(key), second.get(key)) for key in first | second}
    if all(type(value) in (int, float, list) for value in (first, second)):
        return first + second
    return first if second is None else second


def part(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True, warnings=False)
    return {key: part for key, part in value.items() if part is not None} if isinstance(value, dict) else value


def changed(value: Any, **fields: Any) -> Any:
    """A copy, since a host may log the original later."""
    return {**value, **fields} if isinstance(value, dict) else value.model_copy(update=fields)


def like(sample: Any, fields: Json) -> Any:
    return fields if isinstance(sample, dict) else type(sample)(**fields)
