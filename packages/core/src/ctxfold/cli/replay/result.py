"""What a replay measured, call by call. It holds no prompt text."""

from collections.abc import Iterable
from typing import NamedTuple

from ctxfold.caches import cached_property
from ctxfold.providers.dialects import Json
from ctxfold.report import LAYERS, Report
from ctxfold.store.figures import REMOVING, Figures


class Cost(NamedTuple):
    tokens: int = 0
    cached: int = 0
    bill: float = 0
    output: float = 0
    """Of the request and of its reply, in uncached input tokens. A reply counts only if its usage was recorded."""
    dollars: float | None = 0
    invoiced: float | None = 0
    """The request in money, and the whole call. None if a model is unnamed or has no price."""

    @classmethod
    def of(cls, costs: Iterable["Cost"]) -> "Cost":
        return cls._make(None if None in amounts else sum(amounts) for amounts in zip(cls(), *costs, strict=True))

    @property
    def cache_hit(self) -> float:
        return self.cached / self.tokens if self.tokens else 0

    def as_json(self) -> Json:
        sizes = {"tokens": self.tokens, "cached": self.cached}
        return sizes | {"bill": round(self.bill, 2), "dollars": self.dollars, "cache_hit": round(self.cache_hit, 4)}


class ReplayedCall(NamedTuple):
    before: Cost
    after: Cost
    report: Report
    """Its layers are in the provider's tokens, and make up the difference between `before` and `after`."""
    is_measured: bool
    """Whether the call's usage was recorded."""
    unrecorded: int
    """Of `after`, the tokens that the provider billed and the recording lacks."""
    uncounted_output: int = 0
    """What the reply holds beyond its usage, where a client saved that before the reply had ended."""

    def as_json(self) -> Json:
        alone, report = Series([self]), self.report
        return {
            "before": self.before.as_json(),
            "after": self.after.as_json(),
            **alone.layers_json(),
            "fold": report.fold,
            "over_budget": report.over_budget,
            "failed": report.failed,
            "invoice": alone.invoice_json(),
            "unrecorded": self.unrecorded,
            "uncounted_output": self.uncounted_output,
            "lost": report.lost,
        }


class Series:
    """Calls, added up. Those of one conversation have its name and dialect."""

    def __init__(self, calls: Iterable[ReplayedCall], name: str = "", dialect: str = "") -> None:
        self.calls, self.name, self.dialect = list(calls), name, dialect
        self.before, self.after = Cost.of(one.before for one in self.calls), Cost.of(one.after for one in self.calls)

    @cached_property
    def priced(self) -> "Series":
        return Series(one for one in self.calls if one.before.invoiced is not None)

    @cached_property
    def measured(self) -> "Series":
        return Series(one for one in self.calls if one.is_measured)

    @property
    def peaks(self) -> tuple[int, int]:
        return max(one.before.tokens for one in self.calls), max(one.after.tokens for one in self.calls)

    @property
    def saved(self) -> Figures:
        return Figures(**{name: sum(getattr(one.report, name) for one in self.calls) for name in LAYERS})

    def count(self, event: str) -> int:
        """The calls whose report has that field set."""
        return sum(bool(getattr(one.report, event)) for one in self.calls)

    def as_json(self) -> Json:
        priced = self.priced
        money = {"calls": len(priced.calls), "before": priced.before.invoiced, "after": priced.after.invoiced}
        return {
            "calls": len(self.calls),
            "before": self.before.as_json(),
            "after": self.after.as_json(),
            **dict(zip(("peak_before", "peak_after"), self.peaks, strict=True)),
            **self.layers_json(),
            "folds": self.count("fold"),
            "over_budget": self.count("over_budget"),
            "failed": self.count("failed"),
            "invoice": self.invoice_json(),
            "priced": money if priced.calls else None,
        }

    def layers_json(self) -> Json:
        saved = self.saved
        return {name: getattr(saved, name) for name in REMOVING.values()} | {"added": saved.added_tools}

    def invoice_json(self) -> Json | None:
        if not (measured := self.measured).calls:
            return None
        before, after = measured.before, measured.after
        return {
            "calls": len(measured.calls),
            "input_before": before.bill,
            "input_after": after.bill,
            "output": before.output,
            "dollars_before": before.invoiced,
            "dollars_after": after.invoiced,
            "before": before.bill + before.output,
            "after": after.bill + after.output,
        }
