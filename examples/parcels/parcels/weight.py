"""What a parcel weighs, as the carrier sees it."""

import math
from dataclasses import dataclass

HEAVIEST_GRAMS = 30_000
LONGEST_CM = 150
BULKY_CM = 120
CUBIC_CM_PER_KG = 5_000
GRAMS_PER_UNIT = 500


@dataclass(frozen=True)
class Parcel:
    grams: int
    length: int = 10
    width: int = 10
    height: int = 10

    def __post_init__(self) -> None:
        if min(self.grams, self.length, self.width, self.height) <= 0:
            raise ValueError("weight and sides must be positive")
        if self.grams > HEAVIEST_GRAMS:
            raise ValueError(f"{self.grams} g is over the limit of {HEAVIEST_GRAMS} g")
        if self.longest_side > LONGEST_CM:
            raise ValueError(f"{self.longest_side} cm is over the limit of {LONGEST_CM} cm")

    @property
    def longest_side(self) -> int:
        return max(self.length, self.width, self.height)

    @property
    def is_bulky(self) -> bool:
        return self.longest_side > BULKY_CM

    @property
    def volumetric_grams(self) -> float:
        return self.length * self.width * self.height * 1_000 / CUBIC_CM_PER_KG

    @property
    def units(self) -> int:
        """The half kilograms that are charged."""
        grams = max(self.grams, self.volumetric_grams)
        return math.floor(grams / GRAMS_PER_UNIT) + 1
