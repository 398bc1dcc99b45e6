"""What a provider with a prefix cache would charge for a series of requests."""

import json
from dataclasses import dataclass, replace

from ctxfold import tokens
from ctxfold.dialects import Json, WireDialect
from ctxfold.settings import Prices

_TOOLS, _SYSTEM, _FIRST_MESSAGE = range(3)  # the order in which a provider reads a request


@dataclass(frozen=True)
class Cost:
    tokens: int = 0
    cached: int = 0
    bill: float = 0
    """In uncached input tokens."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.cached + other.cached, self.bill + other.bill)

    @property
    def cache_hit(self) -> float:
        return self.cached / self.tokens if self.tokens else 0


class Meter:
    """Whatever equals the start of the previous request is read from the cache, and the rest is written to it."""

    def __init__(self, dialect: WireDialect, prices: Prices, cache_ttl: float) -> None:
        self._dialect = dialect
        self._prices = prices
        self._cache_ttl = cache_ttl
        self._parts: list[object] = []
        self._sizes: list[int] = []
        self._used_at = 0.0

    def charge(self, body: Json, now: float) -> Cost:
        parts = [body.get("tools"), body.get(self._dialect.system_key or ""), *self._dialect.history(body)]
        common = min(len(parts), len(self._parts))
        same = next((at for at in range(common) if not self._same(at, parts[at])), common)
        self._sizes[same:] = [self._size(at, parts[at]) for at in range(same, len(parts))]
        total = sum(self._sizes)
        cached = sum(self._sizes[:same]) if now - self._used_at <= self._cache_ttl else 0
        self._parts, self._used_at = parts, now
        return Cost(total, cached, cached * self._prices.cache_read + (total - cached) * self._prices.cache_write)

    def _same(self, position: int, part: object) -> bool:
        known = self._parts[position]
        if part == known or position < _FIRST_MESSAGE:
            return part == known
        # A breakpoint that has moved changes nothing that the provider caches.
        new, old = (replace(self._dialect.read(message), breakpoints=()) for message in (part, known))
        return new == old

    def _size(self, position: int, part: object) -> int:
        if not part:
            return 0
        if position == _TOOLS:
            return tokens.count(json.dumps(part, ensure_ascii=False))
        return self._dialect.read({"role": "system", "content": part} if position == _SYSTEM else part).tokens
