"""Where a parcel goes, and the rates that apply there."""

from typing import NamedTuple


class Zone(NamedTuple):
    name: str
    countries: tuple[str, ...]
    first_unit: int
    further_unit: int


ZONES = (
    Zone("home", ("DE",), 490, 35),
    Zone("near", ("AT", "BE", "CZ", "DK", "FR", "LU", "NL", "PL"), 890, 60),
    Zone("far", ("ES", "FI", "GR", "IE", "IT", "PT", "SE"), 1390, 95),
)

ISLANDS = {
    "DE": ("18565", "25946", "25980", "26465", "27498"),
    "DK": ("37",),
    "ES": ("07",),
    "FR": ("20",),
    "IT": ("07", "08", "09"),
}


def zone_of(country: str) -> Zone:
    for zone in ZONES:
        if country in zone.countries:
            return zone
    raise ValueError(f"the carrier does not deliver to {country}")


def is_island(country: str, postcode: str) -> bool:
    return postcode.strip().startswith(ISLANDS.get(country.upper(), ()))
