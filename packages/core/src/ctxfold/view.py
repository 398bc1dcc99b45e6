"""What goes into a call besides its messages, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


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


class Output(NamedTuple):
    """A tool result that arrived with a call. `filter` is None if no filter recognised it."""

    tool: str
    filter: str | None
    tokens_before: int
    tokens_after: int


class Route(NamedTuple):
    """Where routing sends a call. `effort` is None if the caller's own stands."""

    phase: str
    model: str
    effort: str | None
    asked_model: str


@dataclass(frozen=True)
class Report:
    """The figures of one call, in tokens. It holds no prompt text."""

    tokens_before: int = 0
    tokens_after: int = 0
    filtered: int = 0
    deduplicated: int = 0
    folded: int = 0
    """What each layer saves in this view."""
    added_tools: int = 0
    added_memory: int = 0
    fold: str | None = None
    """Why this call folded: "budget", "requested", "cold cache" or "saving"."""
    summarizer_input: int = 0
    summarizer_output: int = 0
    outputs: tuple[Output, ...] = ()
    over_budget: bool = False
    estimated: bool = False
    """No tokenizer vocabulary was found, so the counts are estimates."""
    observed: bool = False
    """Observe-only mode: the request went out unchanged."""
    failed: str | None = None
    """What went wrong, if anything did. The view is usable all the same."""
    model: str = ""
    conversation_id: str | None = None
    task: str | None = None
    route: Route | None = None
    """Set by a routed compressor. `model` is then the model that it chose."""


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
