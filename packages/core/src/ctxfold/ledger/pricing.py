"""Prices a call, explains a drop in its cache hits, and estimates what it would have cost without ctxfold."""

import math
import re
from dataclasses import replace

from ctxfold.ledger.entry import CallRecord, RequestOutline, Response, storable
from ctxfold.providers import models
from ctxfold.providers.dialects.usage import Billed, Usage
from ctxfold.providers.models import Model
from ctxfold.providers.prices import Tariff
from ctxfold.report import LAYERS
from ctxfold.store.figures import SIGNS, CallRow, Figures, Trail

_OUR_CAUSES = ("fold", "routing", "recall")
_SMALLEST_CACHED = 1_024
_SLACK = 256  # caches work in blocks, so hits always fall a little short
_HOUR = 3_600
_ASSUMED_WINDOW = 1_000_000
_KEPT_BY_COMPACTION = 0.1  # of the limit
_DECORATION = re.compile(r"^.*/|[-@](?:\d{4}-\d\d-\d\d|\d{8}|latest)$")


class Pricing:
    """Works out one call's figures, the cause of its drop, and its trail."""

    def __init__(self, entry: CallRecord, response: Response, previous: CallRow | None) -> None:
        outline, report, route = entry.outline(), entry.report, entry.report.route
        self._entry, self._report, self._outline, self._response = entry, report, outline, response
        self._previous, self._last = previous, previous.trail if previous else Trail()
        self._model, self._paid = _answering(report.model, outline, response)
        # A fallback would have happened without ctxfold too, and routing would not.
        self._asked, self._asked_model = self._paid, self._model
        if route and route.asked_model != route.model:
            self._asked, self._asked_model = models.named(route.asked_model), storable(route.asked_model)
        self._effort = (route.effort if route else None) or ""
        self._withdrawn = 0 if report.observed else outline.withdrawn
        self._change = self._first_change(previous) if previous else ""
        self._measured = response.billed is not None
        self._is_retrieval = response.reply == "retrieval"
        self._own_tokens = outline.last_step.own_tokens
        self._saved = 0 if report.observed else report.tokens_before - report.tokens_after - self._own_tokens
        billed = response.billed or Billed(self._assumed_usage())
        is_long_lived = outline.trail.lifetime == _HOUR > max(entry.settings.cache_ttl, self._paid.lifetime or 0)
        if is_long_lived and not billed.for_an_hour:  # not every usage says which life was bought
            billed = billed._replace(for_an_hour=billed.usage.cache_write)
        self._billed, self._usage = billed, billed.request
        self._tariff = Tariff(entry.settings, self._paid, billed, entry.at)
        self._shed, self._is_compacted = self._compaction()
        self._lost = 0 if response.cached else self._lost_tokens()
        self._cause = (self._change or "unknown") if self._lost else ""

    def row(self) -> CallRow:
        """All of it but the call's place, and what it means for its task."""
        row = CallRow(model=self._model, asked_model=self._asked_model, trail=self._trail())
        self._add_tokens(row)
        self._add_costs(row)
        if not self._entry.is_resent:
            vars(row).update(vars(self._outline.signs))
        if (rate := self._rate(row)) is not None:
            row.priced, row.dollars = row.total_cost, row.total_cost * rate
        return replace(unbilled(row), cached_replies=1) if self._response.cached else row

    def _rate(self, row: CallRow) -> float | None:
        """Dollars for an uncached input token. The host's own figure holds its discounts."""
        cost = self._response.cost or self._entry.logged_cost
        if isinstance(cost, int | float) and 0 < cost < math.inf and row.cost:
            return cost / row.cost
        return 0 if self._paid.is_self_hosted and not self._tariff.list_price else self._tariff.list_price

    def _add_costs(self, row: CallRow) -> None:
        report, usage, tariff = self._report, self._usage, self._tariff
        cost, rates = tariff.cost(usage.input, usage.cache_read), tariff.rates(usage.input)
        drop_cost = self._lost * (rates.uncached - rates.read)
        row.summarizer_cost = report.summarizer_input + report.summarizer_output * rates.output
        row.fold_cost = drop_cost if self._cause == "fold" else 0
        row.routing_cost = drop_cost if self._cause == "routing" else 0
        if self._is_retrieval:
            row.retrievals, row.retrieval_cost = 1, cost - row.fold_cost - row.routing_cost
        else:
            if self._asked is not self._paid:
                tariff = Tariff(self._entry.settings, self._asked, self._billed, self._entry.at)
            row.baseline = tariff.cost(self._raw(), self._raw_cached())
            row.capped = int(self._shed > 0)
        if self._measured:
            row.cause = self._cause  # only a measured drop is reported as one
            row.drops, row.lost_tokens, row.drop_cost = int(self._lost > 0), self._lost, drop_cost
            vars(row).update(self._billed.usage._asdict(), measured=1, cost=cost)
        else:
            row.estimated_cost, row.estimated_tokens = cost, usage.input

    def _trail(self) -> Trail:
        usage, last = self._usage, self._last
        same_model = self._previous is not None and self._previous.model == self._model
        explicit = (self._measured and usage.cache_write > 0) or (same_model and last.explicit)
        caching = last.caching if same_model else None
        if self._measured and (usage.cache_read or usage.cache_write):
            caching = True
        elif self._measured and caching is None and same_model and last.cached and not self._change:
            caching = False
        cached = usage.cache_read + usage.cache_write if explicit else usage.input
        if self._billed.is_sum and not self._billed.rounds:
            cached = min(cached, self._report.tokens_after)
        return replace(
            self._outline.trail,
            previous=self._previous.id if self._previous else "",
            effort=self._effort,
            sent=usage.input,
            # Without ctxfold there is no retrieval round, so the cache would still hold the call before it.
            raw=last.raw if self._is_retrieval else self._raw(),
            shed=last.shed if self._is_retrieval else self._shed,
            called=self._response.reply in ("calls", "retrieval"),
            cached=cached if cached >= _SMALLEST_CACHED or explicit else 0,
            explicit=explicit,
            caching=caching,
            projected=self._report.tokens_after if self._report.observed else 0,
        )

    def _first_change(self, previous: CallRow) -> str:
        """What could have cost cache hits. The client's doings come first: they cost the same without ctxfold."""
        outline, last = self._outline, self._last
        known = bool(outline.key and previous.key)
        changes = {
            "expiry": self._entry.at - previous.at > (last.lifetime or self._entry.settings.cache_ttl),
            "model": self._asked_model != previous.asked_model,
            "tools": known and outline.trail.tools != last.tools,
            "system": known and outline.trail.system != last.system,
            "history": not outline.extends(previous),
            "routing": (self._model, self._effort) != (previous.model, last.effort),
            "fold": not self._report.observed and self._is_rewritten(),
            "recall": self._withdrawn > 0,
        }
        return next((name for name, changed in changes.items() if changed), "")

    def _is_rewritten(self) -> bool:
        return bool(self._report.fold or (self._outline.key and self._outline.trail.rewrites != self._last.rewrites))

    def _assumed_usage(self) -> Usage:
        """Without the provider's figures: a cache that holds the last request, and no output."""
        sent = self._report.tokens_before if self._report.observed else self._report.tokens_after
        read = min(max(self._last.sent - self._withdrawn, 0), sent) if self._change in ("", "recall") else 0
        return Usage(sent, read, sent - read)

    def _lost_tokens(self) -> int:
        usage, last = self._usage, self._last
        expected = min(last.cached - (self._withdrawn if self._change == "recall" else 0), usage.input)
        lost = expected - usage.cache_read
        if not self._previous or last.caching is False or lost <= max(_SLACK, expected // 50):
            return 0
        # Where writes go unreported, only hits that fall prove that something cached was lost.
        is_evident = last.explicit or usage.cache_read < self._previous.cache_read
        return lost if self._change or (is_evident and self._previous.measured) else 0

    def _raw(self) -> int:
        return max(self._usage.input + self._saved - self._shed, 0)

    def _compaction(self) -> tuple[int, bool]:
        """Without ctxfold, a history that outgrew its limit would have been compacted: by how much, and whether now.

        The client is taken to keep its prompt and a little of the history, and to pay nothing for the summary.
        """
        whole, window = self._usage.input + self._saved, self._asked.window or _ASSUMED_WINDOW
        limit = min(self._entry.settings.compact_at or math.inf, max(window, self._usage.input))
        if self._report.observed or self._saved <= 0 or whole <= limit:
            return 0, False
        shed = self._last.shed if self._previous and self._outline.extends(self._previous) else 0
        if whole - shed <= limit:
            return shed, False
        return whole - int(min(self._fixed_tokens() + limit * _KEPT_BY_COMPACTION, limit)), True

    def _fixed_tokens(self) -> int:
        return self._outline.system_tokens + self._outline.tool_tokens

    def _raw_cached(self) -> float:
        """In doubt, the unchanged request is credited with the hit, which lowers the saving."""
        usage, last, raw = self._usage, self._last, self._raw()
        in_proportion = usage.cache_read * raw / usage.input if usage.input else 0
        saved_before = last.raw - last.sent if last.cached >= last.sent * 0.8 else 0
        if not (self._previous and self._outline.key) or self._cause not in ("", *_OUR_CAUSES):
            return in_proportion
        if self._is_compacted:
            return min(self._fixed_tokens(), raw) if last.cached else 0
        if self._lost:
            cached: float = last.cached + saved_before
        elif usage.cache_read > last.cached + _SLACK:
            cached = max(in_proportion, usage.cache_read + saved_before)
        elif usage.cache_read:
            cached = (last.cached if self._change in _OUR_CAUSES else usage.cache_read) + saved_before
        else:
            # A view can be too small to cache, or to show a drop, when the whole history is not.
            too_small = min(last.sent, usage.input) < _SMALLEST_CACHED <= last.raw and self._saved > 0
            cached = last.raw if too_small and self._change in ("", *_OUR_CAUSES) else 0
        return min(max(cached, 0), raw)

    def _add_tokens(self, row: CallRow) -> None:
        report = self._report
        row.calls, row.system_tokens, row.tool_tokens = 1, self._outline.system_tokens, self._outline.tool_tokens
        row.faults = int(report.failed is not None)
        row.summarizer_tokens = report.summarizer_input + report.summarizer_output
        before, after = report.tokens_before, report.tokens_after
        if report.observed:
            row.observed, row.tokens_before, row.tokens_after = 1, before, before
            row.projected_tokens, row.projected = before - after, self._projected()
            return
        row.folds, row.losses, row.loss_tokens = int(bool(report.fold)), int(report.lost > 0), report.lost
        row.tokens_after, row.retrieval_tokens = after, after if self._is_retrieval else self._own_tokens
        if not self._is_retrieval:
            row.tokens_before = before - self._own_tokens
            vars(row).update({name: getattr(report, name) for name in LAYERS})

    def _projected(self) -> float:
        """What the view that observe mode held back would have saved."""
        before, after = self._report.tokens_before, self._report.tokens_after
        hit = self._usage.cache_read / self._usage.input if self._usage.input else 0
        if self._previous and not self._change and hit:
            cached = min(self._previous.tokens_before, before)
            view_cached = 0 if self._is_rewritten() else min(self._last.projected - self._outline.withdrawn, after)
            return self._tariff.cost(before, cached) - self._tariff.cost(after, view_cached)
        return self._tariff.cost(before, hit * before) - self._tariff.cost(after, hit * after)


def unbilled(row: CallRow) -> CallRow:
    """What is left of a call that no provider charged for."""
    kept = {name: getattr(row, name) for name in ("folds", "summarizer_tokens", "summarizer_cost", *SIGNS)}
    return replace(row, **vars(Figures(**kept)))


def _answering(sent_to: str, outline: RequestOutline, response: Response) -> tuple[str, Model]:
    """A model keeps the name by which the caller knows it, be that an alias, unless another one answered."""
    known = outline.model or models.named(sent_to)
    answered, *meant = (_DECORATION.sub("", name) for name in (response.model, sent_to, known.name))
    if not answered or answered in meant:
        return storable(sent_to), known
    # Such a server may run open weights itself, under the name that their maker's API has for them.
    server = "gateway" if known.provider == "gateway" or known.is_self_hosted else ""
    return storable(response.model), models.named(response.model, server)
