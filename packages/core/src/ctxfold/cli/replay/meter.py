"""Sizes a replay's requests, and prices them as the provider billed the recording.

Without ctxfold, a call is what its usage says. With ctxfold, it keeps all that the recording does not show, such as the
system prompt, and loses as much of its cache as the real call lost.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from ctxfold.cli.replay.result import Cost, ReplayedCall
from ctxfold.engine.budget import SMALLEST
from ctxfold.engine.figures import reasoning_tokens
from ctxfold.providers import models
from ctxfold.providers.dialects import Json, Message, WireDialect
from ctxfold.providers.dialects.usage import Billed, Usage
from ctxfold.providers.prices import Tariff
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.store.figures import REMOVING

_TOOLS, _SYSTEM, _FIRST_MESSAGE = range(3)  # the order in which a provider reads a request
_SMALLEST_SCALE, _LARGEST_SCALE = 0.8, 2.0
_TELLING_GROWTH = 200  # tokens; in a smaller step, the provider's framing would pass for a scale


class Size(NamedTuple):
    """In our own tokens."""

    tokens: int
    opening: int
    """The tools and the system prompt."""
    repeated: int
    """What equals the start of the previous request."""
    is_warm: bool
    """Whether that request is recent enough to be in the cache."""


class Meter:
    """Measures a series of requests, and how much of each a prefix cache would hold."""

    def __init__(self, dialect: WireDialect, cache_ttl: float) -> None:
        self._dialect = dialect
        self._cache_ttl = cache_ttl
        self._parts: list[object] = []
        self._messages: list[Message] = []
        self._used_at = 0.0

    def measure(self, body: Json, now: float) -> Size:
        parts = [body.get("tools"), body.get(self._dialect.system_key or ""), *self._dialect.history(body)]
        common = min(len(parts), len(self._parts))
        same = next((at for at in range(common) if not self._same(at, parts[at])), common)
        self._messages[same:] = [self._read(at, parts[at]) for at in range(same, len(parts))]
        sizes = _billed_sizes(self._messages, parts, models.named(str(body.get("model") or "")))
        is_warm = now - self._used_at <= self._cache_ttl
        self._parts, self._used_at = parts, now
        return Size(sum(sizes), sum(sizes[:_FIRST_MESSAGE]), sum(sizes[:same]), is_warm)

    def _same(self, position: int, part: object) -> bool:
        known = self._parts[position]
        if part == known or position < _FIRST_MESSAGE:
            return part == known
        # A breakpoint that has moved changes nothing that the provider caches.
        new, old = (replace(self._dialect.read(message), breakpoints=()) for message in (part, known))
        return new == old

    def _read(self, position: int, part: object) -> Message:
        if position == _TOOLS or not part:
            return Message("system", json.dumps(part, ensure_ascii=False) if part else "")
        return self._dialect.read({"role": "system", "content": part} if position == _SYSTEM else part)


def _billed_sizes(messages: list[Message], parts: list[object], model: models.Model) -> list[int]:
    sizes = [message.tokens if part else 0 for message, part in zip(messages, parts, strict=True)]
    sizes[_TOOLS] = messages[_TOOLS].text_tokens
    is_compacted = is_old = False
    for at in reversed(range(_FIRST_MESSAGE, len(messages))):
        message = messages[at]
        if is_compacted and message.role != "system":
            sizes[at] = 0
        elif is_old and model.drops_old_reasoning:
            sizes[at] -= reasoning_tokens(message)
        is_compacted = is_compacted or message.is_compaction
        is_old = is_old or message.role == "user"
    return sizes


class Biller:
    """For one conversation, call by call. `calls` has our size of each recorded request, and its usage."""

    def __init__(self, settings: Settings, calls: Sequence[tuple[Size, Billed | None]]) -> None:
        self._settings = settings
        measured = [(size.tokens, billed.request.input) for size, billed in calls if billed]
        self._scale = _scale(measured)
        """How many tokens the provider counts for each of ours."""
        self._unrecorded = max(measured[0][1] - self._scale * measured[0][0], 0) if measured else 0
        self.unrecorded = round(self._unrecorded) if self._unrecorded >= SMALLEST else 0
        """What each request held beyond the recording, such as a client's system prompt, unless that is little."""
        self._last: tuple[Cost, Cost, Size] | None = None
        self._folded = self._unseen = 0

    def charge(self, raw: Size, view: Size, billed: Billed | None, report: Report) -> ReplayedCall:
        if billed:
            usage, unseen = billed.request, self._folded_unseen(raw, billed, report.folded)
            scale = min(self._scale, usage.input / max(raw.tokens, 1))  # the client may have sent less than it recorded
            tokens = round(usage.input + scale * (view.tokens - raw.tokens)) - unseen
            read = min(usage.cache_read, usage.input)
            cached = min(self._cached(view, read, scale), tokens) if read else 0
            before, after = self._cost(billed, usage.input, read), self._cost(billed, tokens, cached)
        else:
            scale, unseen = self._scale, 0
            before, after = self._modelled(raw, report.model), self._modelled(view, report.model)
        self._last = before, after, view
        saved = {name: round(scale * getattr(report, name)) for name in REMOVING.values()}
        saved["folded"] += unseen
        added = after.tokens - before.tokens + sum(saved.values())
        lacking = max(after.tokens - round(scale * report.tokens_after), 0) if self.unrecorded else 0
        is_over = report.over_budget or (lacking > 0 and after.tokens > self._settings.budget)
        report = replace(report, **saved, added_tools=added, added_memory=0, over_budget=is_over)
        return ReplayedCall(before, after, report, billed is not None, lacking)

    def _modelled(self, size: Size, model: str) -> Cost:
        tokens = round(self._unrecorded + self._scale * size.tokens)
        cached = round(self._unrecorded + self._scale * size.repeated) if size.is_warm and self._last else 0
        return self._cost(Billed(Usage(tokens, cached, tokens - cached), model), tokens, cached)

    def _cost(self, billed: Billed, tokens: int, cached: int) -> Cost:
        """The bill is what the request adds to its call's cost. With a long one, that includes a dearer reply."""
        tariff = Tariff(self._settings, models.named(billed.model), billed)
        own = (price / 1e6 for name, price in self._settings.model_prices if name.lower() == billed.model.lower())
        price, output = next(own, tariff.list_price), tariff.cost(0, 0)
        bill = tariff.cost(tokens, cached) - output
        money = (None if price is None else amount * price for amount in (bill, bill + output))
        return Cost(tokens, cached, bill, output, *money)

    def _folded_unseen(self, raw: Size, billed: Billed, folded: int) -> int:
        """What was billed for steps but not recorded is taken to be spread evenly, so a fold removes its share."""
        unseen = max(round(billed.request.input - self._unrecorded - self._scale * raw.tokens), 0)
        if folded != self._folded:
            self._folded, self._unseen = folded, unseen * max(folded, 0) // max(raw.tokens, 1)
        return min(self._unseen, unseen)

    def _cached(self, view: Size, really_read: int, scale: float) -> int:
        if self._last is None:
            return really_read
        last_before, last_after, last_view = self._last
        is_intact = view.repeated == last_view.tokens
        repeated = last_after.tokens if is_intact else self._unrecorded + scale * view.repeated
        lost = last_before.tokens - really_read
        opening = self._unrecorded + scale * min(view.opening, view.repeated)
        return round(max(repeated - lost, min(really_read, opening)))


def _scale(sizes: Sequence[tuple[int, int]]) -> float:
    """The median, by weight, of how much each step grew in their count and ours. Unrecorded text skews a mean."""
    steps = ((after[0] - before[0], after[1] - before[1]) for before, after in pairwise(sizes))
    ratios = sorted((theirs / ours, ours) for ours, theirs in steps if ours >= _TELLING_GROWTH and theirs > 0)
    weights = list(accumulate(weight for _, weight in ratios))
    median = next((ratio for (ratio, _), so_far in zip(ratios, weights, strict=True) if 2 * so_far >= weights[-1]), 1.0)
    return min(max(median, _SMALLEST_SCALE), _LARGEST_SCALE)
