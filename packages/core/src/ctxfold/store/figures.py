"""What the ledger keeps for a call: its figures, its place, and what it leaves for the next one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

# The layers as people and metrics know them, each with its field here and in a call's report.
REMOVING = {"filters": "filtered", "deduplication": "deduplicated", "folds": "folded", "deferral": "deferred"}
ADDING = {"tool_schemas": "added_tools", "memory": "added_memory"}


@dataclass
class Signs:
    """Of harm, with what they are measured against."""

    tool_calls: int = 0
    fetches: int = 0
    repeats: int = 0
    edits: int = 0
    failed_edits: int = 0
    edits_after_fold: int = 0
    failed_after_fold: int = 0


@dataclass
class Figures(Signs):
    """All of them add up, so they serve for totals too."""

    calls: int = 0
    measured: int = 0
    """Calls whose usage the provider reported."""
    observed: int = 0
    faults: int = 0
    folds: int = 0
    retrievals: int = 0
    """Calls that the model spent on the context tools alone."""
    started: int = 0
    finished: int = 0
    failed: int = 0
    """Tasks."""
    drops: int = 0
    cached_replies: int = 0
    """Requests that a response cache answered. They are not among the calls."""
    capped: int = 0
    """Calls whose whole history could not have been sent, so that the baseline is that of a compacted one."""
    losses: int = 0
    """Calls whose view lacked text that the model had no way to fetch back, whichever call folded it."""
    loss_tokens: int = 0

    # Tokens by our own count
    tokens_before: int = 0
    tokens_after: int = 0
    filtered: int = 0
    deduplicated: int = 0
    folded: int = 0
    deferred: int = 0
    added_tools: int = 0
    added_memory: int = 0
    system_tokens: int = 0
    tool_tokens: int = 0
    """The caller's system prompt and tool schemas, as sent."""
    summarizer_tokens: int = 0
    retrieval_tokens: int = 0
    projected_tokens: int = 0
    """What observed calls would have saved."""
    estimated_tokens: int = 0
    """The input of the calls that were not measured."""

    # Tokens by the provider's count
    lost_tokens: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    # Costs, stored in uncached input tokens
    cost: float = 0
    """Of the measured calls."""
    estimated_cost: float = 0
    """Of the others."""
    baseline: float = 0
    """Of the same work without ctxfold."""
    projected: float = 0
    summarizer_cost: float = 0
    retrieval_cost: float = 0
    fold_cost: float = 0
    routing_cost: float = 0
    drop_cost: float = 0
    """The last four are parts of the calls' cost."""
    priced: float = 0
    dollars: float = 0
    """The cost whose price was known when it was recorded, and the same in money. Together they give that price."""

    @property
    def total_cost(self) -> float:
        return self.cost + self.estimated_cost + self.summarizer_cost

    @property
    def billed_tokens(self) -> int:
        return self.input + self.output + self.estimated_tokens + self.summarizer_tokens

    @property
    def saved(self) -> float:
        return self.baseline - self.total_cost

    @property
    def saved_share(self) -> float | None:
        return self.saved / self.baseline if self.baseline else None

    @property
    def cache_hit(self) -> float | None:
        return self.cache_read / self.input if self.input else None

    @property
    def layers(self) -> dict[str, int]:
        """Tokens saved by each layer; what ctxfold adds is negative."""
        added = ADDING | {"retrieval": "retrieval_tokens", "summarizer": "summarizer_tokens"}
        removed = {layer: getattr(self, name) for layer, name in REMOVING.items()}
        return removed | {layer: -getattr(self, name) for layer, name in added.items()}

    def per_task(self, amount: float) -> float | None:
        """Failed and abandoned tasks were paid for too, so the finished ones carry them."""
        return amount / self.finished if self.finished > 0 else None


@dataclass
class Trail:
    """What a call leaves for the next one. It is stored, so a new field needs a default."""

    tools: str = ""
    system: str = ""
    rewrites: int = 0
    lifetime: float = 0
    previous: str = ""
    effort: str = ""
    sent: int = 0
    raw: int = 0
    """Its input with and without ctxfold."""
    shed: int = 0
    """What the client's own compaction would have taken out of the history by now."""
    cached: int = 0
    """How much of the input the next call should find in the cache."""
    explicit: bool = False
    """The provider reports its cache writes."""
    caching: bool | None = None
    """Whether the provider caches this conversation at all; None until that shows."""
    projected: int = 0
    """In observe mode, the size of the view that was not sent."""
    answered: bool = False
    called: bool = False
    """The reply is known to have called a tool, whatever the client makes of that in its history."""
    followed: bool = False
    """The next call's history has shown what the reply was. A reply that is recorded later does not overrule that."""
    status: str = ""
    open_status: str | None = None
    """Its task's outcome so far, and the same before any answer; None if an answer does not end the task."""


@dataclass
class CallRow(Figures):
    id: str = ""
    at: float = 0
    tenant: str = ""
    user_id: str = ""
    conversation: str = ""
    task: str = ""
    model: str = ""
    asked_model: str = ""
    """The model that the caller named, which routing may have replaced."""
    key: str = ""
    position: int = 0
    """The hash of its history, and that history's length."""
    cause: str = ""
    api_key: str = ""
    """The name that a proxy gives the caller's key."""
    arm: str = ""
    lot: str = ""
    """With a control group: "control" or "treated", and the lot that decided it."""
    trail: Trail = field(default_factory=Trail)

    @classmethod
    def load(cls, columns: Sequence[Any]) -> "CallRow":
        """From the stored values, in the order of the fields. A newer release may have stored more in the trail."""
        row, stored = cls(*columns), json.loads(columns[-1])
        row.trail = Trail(**{name: value for name, value in stored.items() if name in Trail.__annotations__})
        return row

    def dump(self) -> dict[str, Any]:
        trail = {name: value for name, value in vars(self.trail).items() if value != getattr(Trail, name)}
        return vars(self) | {"trail": json.dumps(trail, separators=(",", ":"))}


SIGNS = tuple(one.name for one in fields(Signs))
COUNTS = tuple(one.name for one in fields(Figures) if one.type is int)
COSTS = tuple(one.name for one in fields(Figures) if one.type is float)
NAMES = COUNTS + COSTS
