"""What a dialect must provide."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from ctxfold.dialects.model import Edit, Message

Json = dict[str, Any]
Native = TypeVar("Native")


class Dialect(ABC, Generic[Native]):
    """One kind of native message. No method changes its argument."""

    @abstractmethod
    def read(self, native: Native) -> Message: ...

    @abstractmethod
    def edit(self, native: Native, edit: Edit) -> Native | None:
        """An edited copy, or None if nothing of the message is left."""

    @abstractmethod
    def message(self, role: str, text: str) -> Native:
        """A new `user` or `system` message."""

    def without_results(self, native: Native) -> Native:
        """What the user said beside the results of a message, without its breakpoints."""
        return self.message("user", self.read(native).text)

    def with_breakpoint(self, native: Native, cache_control: Mapping[str, Any]) -> Native:
        """A copy of one of our own text messages that ends in a cache breakpoint."""
        return native

    def snapshot(self, native: Native) -> object:
        """A private copy, equal to the message for as long as that is unchanged."""
        return copy.deepcopy(native)


class WireDialect(Dialect[Any]):
    """A provider's API, which also has a request body around the messages."""

    history_key = "messages"
    system_key: str | None = None

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def snapshot(self, native: Any) -> object:
        return _copied(native)

    def history(self, body: Json) -> list[Any]:
        return list(body.get(self.history_key) or ())

    def continues_on_server(self, body: Json) -> bool:
        """Whether the provider holds the earlier history, so that the body has only what is new."""
        return False

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json: ...


def as_json(native: Any) -> Json:
    """Callers often append the SDK's own reply objects to their history."""
    return native if isinstance(native, dict) else dict(native.model_dump(exclude_none=True))


def _copied(value: Any) -> Any:
    """`copy.deepcopy`, several times faster on JSON."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) is list:
        return [_copied(item) for item in value]
    return value if value is None or type(value) is str else copy.deepcopy(value)
