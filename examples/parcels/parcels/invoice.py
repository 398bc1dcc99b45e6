"""Several parcels on one bill."""

from collections.abc import Mapping

from parcels.money import euros, percent_of
from parcels.quote import Quote

DISCOUNT_FROM = 20
DISCOUNT_PERCENT = 5


def total(quotes: Mapping[str, Quote]) -> int:
    full = sum(quote.total for quote in quotes.values())
    return full - percent_of(full, DISCOUNT_PERCENT) if len(quotes) >= DISCOUNT_FROM else full


def invoice(quotes: Mapping[str, Quote]) -> str:
    lines = [f"{label:<20}{euros(quote.total):>14}" for label, quote in quotes.items()]
    return "\n".join([*lines, f"{'Total':<20}{euros(total(quotes)):>14}"])
