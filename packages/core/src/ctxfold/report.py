"""The figures of one call."""

from dataclasses import dataclass
from typing import NamedTuple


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
