"""Amounts are whole cents."""

from decimal import ROUND_HALF_UP, Decimal


def percent_of(cents: int, percent: int) -> int:
    exact = Decimal(cents) * percent / 100
    return int(exact.quantize(Decimal(1), rounding=ROUND_HALF_UP))


def euros(cents: int) -> str:
    sign = "-" if cents < 0 else ""
    whole, rest = divmod(abs(cents), 100)
    return f"{sign}{whole}.{rest:02d} EUR"
