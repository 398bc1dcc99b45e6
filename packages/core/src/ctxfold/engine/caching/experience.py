"""What past calls teach: how a route counts and caches tokens, and how long its users pause."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self, TypeVar

from ctxfold.caches import Cache
from ctxfold.errors import StoreError
from ctxfold.providers.prices import CacheTerms
from ctxfold.store import Database, Scope
from ctxfold.store.experience import ExperienceRows

Life = Literal["none", "short", "long"]
"""Which lifetime to buy for a cached prefix."""

HIGHEST_RATIO = 2.0
_RATIO_STEP = 0.05
_WITHIN_MARGIN = 0.03
_RECENT_CALLS = 20  # that a hit rate mostly rests on
_FADE = 0.99  # a pause is rare, so a spacing needs a longer memory
_ENOUGH_CALLS = 6
_ENOUGH_PAUSES = 1.25  # more than one
_REREAD_SECONDS = 600
_REWRITE_SECONDS = 60
_RECORD_BYTES = 800


@dataclass(frozen=True)
class RouteRecord:
    """Of one model, for all users of a tenant. It is read in steps, so that every worker arrives at the same."""

    measured_ratio: float = 1.0
    measured_hits: float = 1.0
    weight: float = 5.0
    """How many calls the hit rate rests on. It starts as a few hits, since one miss says little."""

    @property
    def ratio(self) -> float:
        """How many tokens the provider counts for each of ours."""
        return 1 + math.ceil((self.measured_ratio - 1 - _WITHIN_MARGIN) / _RATIO_STEP) * _RATIO_STEP

    @property
    def hit_rate(self) -> float:
        return round(self.measured_hits, 1)

    def counted(self, ours: int, theirs: int) -> Self:
        seen = min(max(theirs / ours, 1.0), HIGHEST_RATIO)
        return replace(self, measured_ratio=max(seen, (seen + self.measured_ratio) / 2))

    def hit(self, share: float) -> Self:
        weight = min(self.weight + 1, _RECENT_CALLS)
        return replace(self, measured_hits=self.measured_hits + (share - self.measured_hits) / weight, weight=weight)

    def matters_beside(self, other: Self) -> bool:
        return (self.ratio, self.hit_rate) != (other.ratio, other.hit_rate)


@dataclass(frozen=True)
class CallSpacing:
    """How far apart a user's calls to one model are: recent tokens, by the lifetime that would have cached them."""

    fresh: float = 0
    within_short: float = 0
    within_long: float = 0
    calls: float = 0
    pauses: float = 0

    def after(self, fresh: int, within_short: int, within_long: int) -> Self:
        added = (fresh, within_short, within_long, 1, within_long > 0)
        return type(self)(*(old * _FADE + new for old, new in zip(vars(self).values(), added, strict=True)))

    def cheapest(self, short: CacheTerms, long: CacheTerms | None) -> Life:
        """The lifetime that would have cost least. Until there is enough to go by, the short one."""
        costs: dict[Life, float] = {
            "short": short.write * (self.fresh + self.within_long) + short.read * self.within_short
        }
        if long and self.pauses > _ENOUGH_PAUSES:
            costs["long"] = long.write * self.fresh + long.read * (self.within_short + self.within_long)
        if self.calls > _ENOUGH_CALLS:
            costs["none"] = self.fresh + self.within_short + self.within_long
        return min(costs, key=costs.__getitem__)

    def matters_beside(self, other: Self) -> bool:
        return self.pauses > other.pauses


Record = TypeVar("Record", RouteRecord, CallSpacing)


class Experience:
    """Records as this process has them. It reads each from the store now and then, and writes it when it has news.

    A store that fails is not reported here: the call's own use of it does that, and defaults serve meanwhile.
    """

    def __init__(self) -> None:
        self._known: Cache[object, tuple[Any, float]] = Cache(lifetime=_REREAD_SECONDS)

    def of(self, kind: type[Record], database: Database, scope: Scope, model: str) -> Record:
        return self._entry(kind, database, scope, model)[0]

    def revise(
        self,
        kind: type[Record],
        database: Database,
        scope: Scope,
        model: str,
        change: Callable[[Record], Record],
        now: float,
    ) -> None:
        old, written_at = self._entry(kind, database, scope, model)
        new = change(old)
        if new != old and (new.matters_beside(old) or abs(now - written_at) > _REWRITE_SECONDS):
            written_at = now
            with suppress(StoreError):
                ExperienceRows(database, scope).write(_name(kind, model), asdict(new), now)
        self._known.put((database, scope, kind, model), (new, written_at), _RECORD_BYTES + len(model))

    def _entry(self, kind: type[Record], database: Database, scope: Scope, model: str) -> tuple[Record, float]:
        key = database, scope, kind, model
        if (entry := self._known.get(key)) is None:
            entry = kind(), -math.inf
            with suppress(StoreError, TypeError, ValueError):
                entry = kind(**ExperienceRows(database, scope).read(_name(kind, model))), -math.inf
            entry = self._known.setdefault(key, entry, _RECORD_BYTES + len(model))
        return entry


def _name(kind: type, model: str) -> str:
    """A model's name is the client's to choose, so it may be too long for an index, or no valid text."""
    stored_as = "Rhythm" if kind is CallSpacing else kind.__name__  # the name under which releases have stored it
    return f"{stored_as}:{hashlib.sha256(model.encode(errors='replace')).hexdigest()[:16]}"
