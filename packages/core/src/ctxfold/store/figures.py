"""The figures that the ledger keeps for a call. All of them add up, so they serve for totals too."""

from dataclasses import dataclass, fields

# The layers as people and metrics know them, each with its field here and in a call's report.
REMOVING = {"filters": "filtered", "deduplication": "deduplicated", "folds": "folded", "deferral": "deferred"}
ADDING = {"tool_schemas": "added_tools", "memory": "added_memory"}


@dataclass
class Figures:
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

    # Signs of harm, and what they are measured against
    tool_calls: int = 0
    fetches: int = 0
    repeats: int = 0
    edits: int = 0
    failed_edits: int = 0
    edits_after_fold: int = 0
    failed_after_fold: int = 0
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


COUNTS = tuple(field.name for field in fields(Figures) if field.type is int)
COSTS = tuple(field.name for field in fields(Figures) if field.type is float)
NAMES = COUNTS + COSTS
