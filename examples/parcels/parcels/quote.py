"""The price of one parcel."""

from dataclasses import dataclass

from parcels.money import percent_of
from parcels.weight import Parcel
from parcels.zones import is_island, zone_of

FUEL_PERCENT = 8
BULKY_CENTS = 1_500
ISLAND_CENTS = 0


@dataclass(frozen=True)
class Quote:
    base: int
    fuel: int
    bulky: int
    island: int

    @property
    def total(self) -> int:
        return self.base + self.fuel + self.bulky + self.island


def quote(parcel: Parcel, country: str, postcode: str = "") -> Quote:
    zone = zone_of(country)
    base = zone.first_unit + (parcel.units - 1) * zone.further_unit
    return Quote(
        base=base,
        fuel=percent_of(base, FUEL_PERCENT),
        bulky=BULKY_CENTS if parcel.is_bulky else 0,
        island=ISLAND_CENTS if is_island(country, postcode) else 0,
    )
