"""Split line numbers from the text beside them, and write them in fewer tokens.

A full gutter costs about a fifth of a read's tokens. The numbers of a thinned one always end in an arrow, since a tab
or a space could be taken for the file's indentation.
"""

import re
from typing import NamedTuple

from ctxfold.caches import remembered
from ctxfold.history.actions.action import Action

_GUTTERS = (
    re.compile(r" *(\d{1,7})(?:→|\t|$)"),
    re.compile(r" *(\d{1,7})(?:[:|] |[:|]$)"),
    re.compile(r" *(\d{1,7})[:|-]"),
)
_STARTS_WITH_NUMBER = re.compile(r"\n *\d{1,7}[→\t:|-]")
_LARGEST_TO_REMEMBER = 200_000  # characters
_PADDED = re.compile(r"^(?= [ \d]{5}[→\t]) +\d+([→\t])", re.M)

HEADING = "[Only every 10th line shows its number, as N→]"
_EVERY = 10
_FEWEST = 16  # numbers to drop before the heading has paid for itself twice
_NUMBER = re.compile(r"([0-9]{1,7})→")
_LIKE_A_GUTTER = re.compile(r"\s*\d+[→\t:|]")
_SIGN = re.compile(r" *\d+(?:[→\t]|\r?$)|\d+[:|](?: |\r?$)")
_EMPTY_LINE = re.compile(r" *\d+(?:[→\t]|[:|] )\r?")
_HARNESS_LINES = 4  # what a tool may say above and below a file's text
_CODE = re.compile(
    r"(?:\.(?:pyi?|[cm]?[jt]sx?|go|mod|rs|java|kts?|scala|swift|[ch](?:c|pp|xx)?|cs|rb|php|lua|dart|exs?|zig|sh|ps1|sql"
    r"|tf|proto|vue|svelte|html?|s?css|xml|json|toml)|\b(?:makefile|dockerfile))$",
    re.I,
)
_PROSE = re.compile(r"\.(?:mdx?|rst|ya?ml)$", re.I)


class Lines(NamedTuple):
    """A text's lines as they stand, the same without their gutter, and the number of each that has one."""

    raw: list[str]
    bare: list[str]
    numbers: list[int | None]


def unnumbered(text: str) -> Lines:
    raw = text.split("\n")
    return Lines(raw, [line.removesuffix("\r") for line in raw] if "\r" in text else raw, [None] * len(raw))


def may_be_in(text: str) -> bool:
    """Whether any line starts as one with a gutter does."""
    return _STARTS_WITH_NUMBER.search(f"\n{text}") is not None  # searching for a line break is faster than for `^`


def split(text: str) -> Lines:
    """Split text into lines and gutters. A leading number is a gutter only where a neighbour continues the count."""
    return _remembered_split(text) if len(text) < _LARGEST_TO_REMEMBER else _split(text)


def _split(text: str) -> Lines:
    best = raw, plain, _ = unnumbered(text)
    if not may_be_in(text):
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


_remembered_split = remembered(per_character=7)(_split)  # each step of a result's arrival asks again


def has_unmistakable_gutter(text: str) -> bool:
    """Whether lines begin with numbers that are padded as `cat -n` pads them."""
    return _PADDED.search(text, 0, 5_000) is not None


def is_certain(action: Action, body: str) -> bool:
    """Whether the numbers that begin the lines of a tool's result cannot be the file's own, as ids or years are.

    They must count through the whole text, and either have a form that no data has, or stand in a kind of file whose
    lines cannot all begin so.
    """
    raw, _, numbers = split(body)
    places = [at for at, number in enumerate(numbers) if number is not None]
    if not places or action.command is not None or len(action.paths) != 1:
        return False
    start, end, first = places[0], places[-1] + 1, numbers[places[0]] or 0
    above, rows, below = raw[:start], raw[start:end], raw[end:]
    if numbers[start:end] != list(range(first, first + end - start)) or not all(map(_SIGN.match, rows)):
        return False
    if any(sum(bool(line.strip()) for line in lines) > _HARNESS_LINES for lines in (above, below)):
        return False
    if (padded := _PADDED.match(rows[0])) and padded[1] == "→":
        return True
    path = action.paths[0]
    is_foreign = _CODE.search(path) or (_PROSE.search(path) and any(map(_EMPTY_LINE.fullmatch, rows)))
    asked = [one for value in action.values.values() for one in (value if isinstance(value, list) else [value])]
    return bool(is_foreign) and (first <= 1 or not {str(first), str(first - 1)}.isdisjoint(map(str, asked)))


def unpadded(lines: Lines) -> str:
    pairs = zip(lines.raw, lines.numbers, strict=True)
    return "\n".join(raw.lstrip(" ") if number is not None and _PADDED.match(raw) else raw for raw, number in pairs)


def thinned(lines: Lines) -> str | None:
    """The text with a number on every tenth line. None if that gains little, or if the others could not be inferred."""
    numbers = [None, *lines.numbers, None]
    shown: list[str] = []
    dropped = 0
    for raw, bare, before, number, after in zip(lines.raw, lines.bare, numbers, numbers[1:], numbers[2:], strict=False):
        if number is None:
            if _LIKE_A_GUTTER.match(raw):
                return None
            shown.append(raw)
            continue
        text = bare + "\r" * raw.endswith("\r")
        is_inside = before == number - 1 and after == number + 1
        if is_inside and number % _EVERY and not _LIKE_A_GUTTER.match(text):
            shown.append(text)
            dropped += 1
        else:
            shown.append(f"{number}→{text}")
    if dropped < _FEWEST:
        return None
    shown.insert(next(at for at, number in enumerate(lines.numbers) if number is not None), HEADING)
    text = "\n".join(shown)
    again = filled(text)
    return text if again and again[1:] == lines[1:] else None


def filled(text: str) -> Lines | None:
    """The lines of a thinned text, each with its number. None for any other text."""
    if HEADING not in text:
        return None
    raw, bare, numbers = unnumbered(text.replace(HEADING + "\n", "", 1))
    bare = list(bare)
    last_at, last = -1, None
    for at, line in enumerate(bare):
        if found := _NUMBER.match(line):
            number = int(found[1])
            start = last_at + 1 if last is not None and number - last == at - last_at else at
            numbers[start : at + 1] = range(number - (at - start), number + 1)
            bare[at] = line[found.end() :]
            last_at, last = at, number
    return Lines(raw, bare, numbers)
