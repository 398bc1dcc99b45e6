"""What goes into a call besides its messages, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ctxfold.report import Report


@dataclass(frozen=True)
class Host:
    """What an adapter knows about the request around the messages."""

    system: str = ""
    """A system prompt that is not among the messages."""
    tools: Sequence[Mapping[str, Any]] = ()
    """The caller's own tool schemas."""
    model: str = ""
    breakpoints: Sequence[Mapping[str, Any]] = ()
    """The `cache_control` values outside the messages."""
    memory_in: Literal["system", "user", "caller"] = "system"
    """Where the opening memory goes. With "caller" it is left in `View.memory`."""


@dataclass(frozen=True)
class View:
    """What to send. Messages that ctxfold left alone are the caller's own objects."""

    messages: list[Any]
    report: Report
    request: dict[str, Any] = field(default_factory=dict)
    """The whole body, from `compress_request`."""
    memory: str = ""
    """The opening memory, for a host that places it itself."""
    _opening: Any = field(default=None, repr=False, compare=False)
    _trace: Any = field(default=None, repr=False, compare=False)
    _account: Any = field(default=None, repr=False, compare=False)
