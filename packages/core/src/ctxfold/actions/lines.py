"""Lines of text apart from their line-number gutters."""

import re
from typing import NamedTuple

_GUTTERS = (
    re.compile(r" *(\d{1,7})(?:→|\t|$)"),
    re.compile(r" *(\d{1,7})(?:[:|] |[:|]$)"),
    re.compile(r" *(\d{1,7})[:|-]"),
)
_STARTS_WITH_NUMBER = re.compile(r"^ *\d{1,7}[→\t:|-]", re.M)


class Lines(NamedTuple):
    raw: list[str]
    bare: list[str]
    numbers: list[int | None]


def split(text: str) -> Lines:
    """A leading number is a gutter only where a neighbour continues the count; elsewhere it is data."""
    raw = text.split("\n")
    plain = [line.removesuffix("\r") for line in raw] if "\r" in text else raw
    best = Lines(raw, plain, [None] * len(raw))
    if not _STARTS_WITH_NUMBER.search(text):
        return best
    most = 0
    for gutter in _GUTTERS:
        matches = [gutter.match(line) for line in plain]
        found = [-2, *(int(match[1]) if match else -2 for match in matches), -2]
        numbers = [
            n if n - 1 == a or n + 1 == b else None for a, n, b in zip(found, found[1:], found[2:], strict=False)
        ]
        if (numbered := len(numbers) - numbers.count(None)) > most:
            pairs = zip(plain, matches, numbers, strict=True)
            bare = [line[match.end() :] if match and number is not None else line for line, match, number in pairs]
            best, most = Lines(raw, bare, numbers), numbered
        if most > 0.8 * len(raw):
            break
    return best


def one_line(text: str, limit: int) -> str:
    """Text for use inside a note or marker, where a line break would let it pose as another."""
    flat = " ".join(text[: limit * 4].split())
    return flat if len(flat) <= limit and len(text) <= limit * 4 else flat[: limit - 1] + "…"
