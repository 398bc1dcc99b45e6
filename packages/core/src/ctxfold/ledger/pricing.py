"""Prices a call, explains a drop in its cache hits, and estimates what it would have cost without ctxfold."""

from dataclasses import dataclass, replace
from typing import Any

from ctxfold.dialects.usage import Usage
from ctxfold.ledger.entry import CallRecord, RequestOutline, Response, storable
from ctxfold.settings import Prices
from ctxfold.store.figures import Figures
from ctxfold.store.ledger import CallRow

OUR_CAUSES = ("fold", "routing")

_SMALLEST_CACHED = 1_024
_SLACK = 256  # caches work in blocks, so hits always fall a little short
_HOUR, _HOUR_WRITE_PRICE = 3_600, 2.0


@dataclass
class CarriedState:
    """What a call leaves for the next one. It is stored, so a new field needs a default."""

    previous: str = ""
    tools: str = ""
    system: str = ""
    effort: str = ""
    rewrites: int = 0
    lifetime: float = 0
    sent: int = 0
    raw: int = 0
    """Its input with and without ctxfold."""
    cached: int = 0
    """How much of the input the next call should find in the cache."""
    explicit: bool = False
    """The provider reports its cache writes."""
    caching: bool | None = None
    """Whether the provider caches this conversation at all; None until that shows."""
    projected: int = 0
    """In observe mode, the size of the view that was not sent."""
    answered: bool = False
    status: str = ""
    open_status: str | None = None
    """Its task's outcome so far, and the same before any answer; None if an answer does not end the task."""

    @classmethod
    def of(cls, line: CallRow) -> "CarriedState":
        return cls(**{name: value for name, value in line.trail.items() if name in cls.__annotations__})

    def dump(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(CarriedState, name)}


class Pricing:
    """The figures, cause and trail of one call."""

    def __init__(self, entry: CallRecord, shape: RequestOutline, response: Response, previous: CallRow | None) -> None:
        self._entry, self._report, self._shape, self._previous = entry, entry.report, shape, previous
        self._last = CarriedState.of(previous) if previous else CarriedState()
        self._prices = _prices(entry, shape)
        route = entry.report.route
        self.model = storable(entry.report.model)
        self.asked_model = storable(route.asked_model) if route else self.model
        self._effort = (route.effort if route else None) or ""
        self._change = self._first_change(previous) if previous else ""
        self._measured = response.usage is not None
        self._is_retrieval = response.reply == "retrieval"
        self._saved = 0 if self._report.observed else self._report.tokens_before - self._report.tokens_after
        self._saved -= 0 if self._report.observed else shape.own_tokens
        self._usage = response.usage or self._assumed_usage()
        self._lost = self._lost_tokens()
        self._cause = (self._change or "unknown") if self._lost else ""

    @property
    def cause(self) -> str:
        """Only a measured drop is reported as one."""
        return self._cause if self._measured else ""

    def figures(self) -> Figures:
        report, usage, prices = self._report, self._usage, self._prices
        cost = self._input_cost(usage.input, usage.cache_read) + usage.output * prices.output
        drop_cost = self._lost * (self._uncached_price() - prices.cache_read)
        figures = replace(
            self._tokens(),
            calls=1,
            faults=int(report.failed is not None),
            summarizer_tokens=report.summarizer_input + report.summarizer_output,
            summarizer_cost=report.summarizer_input + report.summarizer_output * prices.output,
            fold_cost=drop_cost if self._cause == "fold" else 0,
            routing_cost=drop_cost if self._cause == "routing" else 0,
        )
        if self._is_retrieval:
            figures.retrievals, figures.retrieval_cost = 1, cost - figures.fold_cost - figures.routing_cost
        else:
            figures.baseline = self._input_cost(self._raw(), self._raw_cached()) + usage.output * prices.output
        if not self._measured:
            return replace(figures, estimated_cost=cost, estimated_tokens=usage.input)
        figures.drops, figures.lost_tokens, figures.drop_cost = int(self._lost > 0), self._lost, drop_cost
        return replace(figures, measured=1, cost=cost, **usage._asdict())

    def trail(self) -> CarriedState:
        usage, last, shape = self._usage, self._last, self._shape
        same_model = self._previous is not None and self._previous.model == self.model
        explicit = (self._measured and usage.cache_write > 0) or (same_model and last.explicit)
        caching = last.caching if same_model else None
        if self._measured and (usage.cache_read or usage.cache_write):
            caching = True
        elif self._measured and caching is None and same_model and last.cached and not self._change:
            caching = False
        cached = usage.cache_read + usage.cache_write if explicit else usage.input
        return CarriedState(
            previous=self._previous.id if self._previous else "",
            tools=shape.tools,
            system=shape.system,
            effort=self._effort,
            rewrites=shape.rewrites,
            lifetime=shape.cache_lifetime,
            sent=usage.input,
            # Without ctxfold there is no retrieval round, so the cache would still hold the call before it.
            raw=last.raw if self._is_retrieval else self._raw(),
            cached=cached if cached >= _SMALLEST_CACHED or explicit else 0,
            explicit=explicit,
            caching=caching,
            projected=self._report.tokens_after if self._report.observed else 0,
        )

    def _first_change(self, previous: CallRow) -> str:
        """What could have cost cache hits. The client's doings come first: they cost the same without ctxfold."""
        shape, last = self._shape, self._last
        known = bool(shape.key and previous.key)
        changes = {
            "expiry": self._entry.at - previous.at > (last.lifetime or self._entry.settings.cache_ttl),
            "model": self.asked_model != previous.asked_model,
            "tools": known and shape.tools != last.tools,
            "system": known and shape.system != last.system,
            "history": not shape.extends(previous.key, previous.position),
            "routing": (self.model, self._effort) != (previous.model, last.effort),
            "fold": not self._report.observed and self._is_rewritten(),
        }
        return next((name for name, changed in changes.items() if changed), "")

    def _is_rewritten(self) -> bool:
        return bool(self._report.fold) or (bool(self._shape.key) and self._shape.rewrites != self._last.rewrites)

    def _assumed_usage(self) -> Usage:
        """Without the provider's figures: a cache that holds the last request, and no output."""
        sent = self._report.tokens_before if self._report.observed else self._report.tokens_after
        read = 0 if self._change else min(self._last.sent, sent)
        return Usage(sent, read, sent - read)

    def _lost_tokens(self) -> int:
        usage, last = self._usage, self._last
        expected = min(last.cached, usage.input)
        lost = expected - usage.cache_read
        if not self._previous or last.caching is False or lost <= max(_SLACK, expected // 50):
            return 0
        # Where writes go unreported, only hits that fall prove that something cached was lost.
        is_evident = last.explicit or usage.cache_read < self._previous.figures.cache_read
        return lost if self._change or (is_evident and self._previous.figures.measured) else 0

    def _raw(self) -> int:
        return max(self._usage.input + self._saved, 0)

    def _raw_cached(self) -> float:
        """In doubt, the unchanged request is credited with the hit, which lowers the saving."""
        usage, last, raw = self._usage, self._last, self._raw()
        in_proportion = usage.cache_read * raw / usage.input if usage.input else 0
        saved_before = last.raw - last.sent if last.cached >= last.sent * 0.8 else 0
        if not (self._previous and self._shape.key) or self._cause not in ("", *OUR_CAUSES):
            return in_proportion
        if self._lost:
            cached: float = last.cached + saved_before
        elif usage.cache_read > last.cached + _SLACK:
            cached = max(in_proportion, usage.cache_read + saved_before)
        elif usage.cache_read:
            cached = (last.cached if self._change in OUR_CAUSES else usage.cache_read) + saved_before
        else:
            # A view can be too small to cache, or to show a drop, when the whole history is not.
            too_small = min(last.sent, usage.input) < _SMALLEST_CACHED <= last.raw and self._saved > 0
            cached = last.raw if too_small and self._change in ("", *OUR_CAUSES) else 0
        return min(max(cached, 0), raw)

    def _input_cost(self, size: int, cached: float) -> float:
        return cached * self._prices.cache_read + (size - cached) * self._uncached_price()

    def _uncached_price(self) -> float:
        """Plain input and cache writes, in the mix that this call had."""
        uncached = self._usage.input - self._usage.cache_read
        return 1 + (self._prices.cache_write - 1) * self._usage.cache_write / uncached if uncached > 0 else 1

    def _tokens(self) -> Figures:
        report, own = self._report, self._shape.own_tokens
        before, after = report.tokens_before, report.tokens_after
        if report.observed:
            sent = Figures(observed=1, tokens_before=before, tokens_after=before)
            return replace(sent, projected_tokens=before - after, projected=self._projected())
        if self._is_retrieval:
            return Figures(folds=int(bool(report.fold)), tokens_after=after, retrieval_tokens=after)
        return Figures(
            folds=int(bool(report.fold)),
            tokens_before=before - own,
            tokens_after=after,
            filtered=report.filtered,
            deduplicated=report.deduplicated,
            folded=report.folded,
            added_tools=report.added_tools,
            added_memory=report.added_memory,
            retrieval_tokens=own,
        )

    def _projected(self) -> float:
        """What the view that observe mode held back would have saved."""
        before, after = self._report.tokens_before, self._report.tokens_after
        hit = self._usage.cache_read / self._usage.input if self._usage.input else 0
        if self._previous and not self._change and hit:
            cached = min(self._previous.figures.tokens_before, before)
            view_cached = 0 if self._is_rewritten() else min(self._last.projected, after)
            return self._input_cost(before, cached) - self._input_cost(after, view_cached)
        return self._input_cost(before - after, hit * (before - after))


def _prices(entry: CallRecord, shape: RequestOutline) -> Prices:
    prices = entry.settings.prices
    asks_for_an_hour = shape.cache_lifetime == _HOUR > entry.settings.cache_ttl
    return prices.model_copy(update={"cache_write": _HOUR_WRITE_PRICE}) if asks_for_an_hour else prices
