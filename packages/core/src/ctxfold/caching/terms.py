"""What the cache costs on one route, and how long it lasts."""

from dataclasses import dataclass

from ctxfold.models import Model
from ctxfold.settings import Settings


@dataclass(frozen=True)
class CacheTerms:
    """All that planning needs to know of the cache. Prices are multiples of an uncached input token's."""

    read: float
    write: float
    output: float
    lifetime: float
    """Idle seconds after which the cache is taken to be cold."""
    hit_rate: float = 1.0
    """The share of an unchanged, warm prefix that the provider really reads from its cache."""

    @property
    def reread(self) -> float:
        """What a token that was sent before is expected to cost. Equal to `write` where nothing is cached."""
        return self.hit_rate * self.read + (1 - self.hit_rate) * self.write


def terms_for(settings: Settings, model: Model, *, long_lived: bool = False, hit_rate: float = 1.0) -> CacheTerms:
    """A setting that the user gave wins over the model's own figure, and that over the setting's default."""
    write = (model.long_cache_write or 2.0) if long_lived else model.cache_write
    known = {"cache_read": model.cache_read, "cache_write": write, "output": model.output}
    prices = vars(settings.prices) | {
        name: price for name, price in known.items() if price and name not in settings.prices.model_fields_set
    }
    lifetime = settings.cache_ttl if "cache_ttl" in settings.model_fields_set else model.lifetime or settings.cache_ttl
    if long_lived:
        lifetime = max(lifetime, model.long_lifetime or 3_600)
    return CacheTerms(prices["cache_read"], prices["cache_write"], prices["output"], lifetime, hit_rate)
