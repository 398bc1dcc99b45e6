"""Sum up many records, and choose which to show: as many as fit, from the start and among those that stand out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal, localcontext
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from ctxfold.filters import LEEWAY, size_of
from ctxfold.filters.output import Output
from ctxfold.text.pack import grouped, pack, runs
from ctxfold.text.signs import is_trouble, shape_of

_Item = TypeVar("_Item")

FEW_RECORDS = 20
SAMPLE = "a sample, "
"""How the note on a sample begins."""

_SHELL_ROOM = 2_000  # tokens; whoever has a shell can run a narrower query
_SHELL_RECORDS = 50
_LEAST_ROOM = 500
_KEY = re.compile(r"(?:^|[\W_])(?:id|ID)$|[a-z]Id$|^\((?:list|key)\)$")
_UNIT_NAME = re.compile(r"currenc|(?:^|[\W_])(?:ccy|cur|curr|units?|uom)$", re.I)
_UNIT = re.compile(r"[A-Z]{3}|[$£€¥₹]|usd|eur|gbp|jpy|[mk]?g|m?l|lbs?|oz")
_AMOUNT = re.compile(r"-?[$£](?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?|-?\d{1,3}(?:,\d{3})+\.\d+")
_SUMMAND = re.compile(r"-?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?")  # 00700 is a code
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
_WITH_DECIMAL_COMMA = re.compile(r"-?(?:\d+|\d{1,3}(?:\.\d{3})+),\d\d")
_TAIL = 2
_CATEGORIES = 20
_STANDOUTS = 40
_RARE = 0.03
_COMMON = 0.2


class Raw(str):
    """A value that is written back as it stood: 1.10 and 1e400 do not survive a float, nor has JSON a `Decimal`."""


class Sample(NamedTuple):
    indexes: list[int]
    note: str
    counts: dict[str, dict[str, int]]
    """For each field with few values, how often each occurs in all the records."""
    sums: dict[str, str]


def plain_number(text: str) -> str:
    """An amount such as $1,200.00 without its signs, and any other text as it is."""
    return re.sub(r"[$£,]", "", text) if _AMOUNT.fullmatch(text) else text


def may_be_grouped(values: Iterable[str]) -> bool:
    """Whether 1.200 may be twelve hundred, as it may until another value shows the point to be a decimal one."""
    pointed = [value for value in values if "." in value]
    return bool(pointed) and all(_GROUPED.fullmatch(value) and not isinstance(value, Raw) for value in pointed)


def total_of(values: Collection[str]) -> str | None:
    """The exact sum, or None unless every value that holds a digit is surely a number, in one currency."""
    given = [value for value in values if any(map(str.isdigit, value))]
    if given and all(map(_WITH_DECIMAL_COMMA.fullmatch, given)):
        total = total_of([value.replace(".", "").replace(",", ".") for value in values])
        return total and total.replace(".", ",")
    numbers = [plain_number(value) for value in given]
    if len(numbers) * 2 <= len(values) or not all(map(_SUMMAND.fullmatch, numbers)):
        return None
    currencies = {value.lstrip("-")[0].strip("0123456789") for value in given}
    may_be_codes = any("e" in value.lower() and not isinstance(value, Raw) for value in given)  # such as 12e3
    if len(currencies) > 1 or may_be_codes or may_be_grouped(given):
        return None
    with localcontext(prec=300):
        total = f"{currencies.pop()}{sum(map(Decimal, numbers)):f}"
    return total if len(numbers) == len(values) else f"{total} (of {len(numbers)} numbers)"


def sums_of(records: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The sum of each numeric field but ids. Each currency or unit gets its own, and a row of totals is pointed out."""
    columns = _columns(records)
    units = [name for name, column in columns.items() if _may_be_units(name, set(column.values()))]
    sums = {}
    for name, column in columns.items():
        if _KEY.search(name) or not (total := total_of(column.values())):
            continue
        if not units:
            sums[name] = _beside_totals(total, list(column.values()))
            continue
        labels = (" and ".join(f"{unit}={columns[unit].get(index, '')}" for unit in units) for index in column)
        parts = grouped(zip(labels, column.values(), strict=True))
        if len(parts) <= _CATEGORIES:
            sums[name] = "; ".join(f"{total_of(part) or 'unsure'} where {unit}" for unit, part in parts.items())
    return sums


def _columns(records: Iterable[Mapping[str, str]]) -> dict[str, dict[int, str]]:
    """The values of each field, by the place of their record."""
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for at, record in enumerate(records):
        for field, value in record.items():
            columns[field][at] = value
    return columns


def _may_be_units(name: str, values: set[str]) -> bool:
    if len(values) < 2 or any(char.isdigit() for value in values for char in value):
        return False
    return _UNIT_NAME.search(name) is not None or (len(values) <= _CATEGORIES and all(map(_UNIT.fullmatch, values)))


def _beside_totals(total: str, values: list[str]) -> str:
    """A sum, with a warning if the first or last value may be a total: half of it, or a third with subtotals."""
    for place, value in ("last", values[-1]), ("first", values[0]):
        if len(values) > FEW_RECORDS and (own := total_of([value])):
            whole, amount = (Decimal(one.partition(" ")[0].lstrip("$£").replace(",", ".")) for one in (total, own))
            if amount and whole in (2 * amount, 3 * amount):
                how = "equals the sum" if whole == 2 * amount else "is half the sum"
                return f"{total}, but the {place} value, {value}, {how} of the others and may be their total"
    return total


def sample(
    output: Output, items: Sequence[_Item], fields: Callable[[_Item], Iterable[tuple[str, str]]], text: str, whole: int
) -> Sample | None:
    """A sample of some records of an output that does not fit, or None if they all stay.

    `fields` gives a record's values as text. The records are written as `text`, which is part of `whole` characters.
    """
    room = max(output.context.room * min(len(text) / whole, 1), _LEAST_ROOM)
    if len(items) <= FEW_RECORDS or (size := size_of(text)) <= room * LEEWAY:
        return None
    if output.intent.shell:
        room = min(room, max(_SHELL_ROOM, size * _SHELL_RECORDS / len(items)))
    return _chosen([{field: value for field, value in fields(item) if value} for item in items], room / size)


def _chosen(records: list[dict[str, str]], part: float) -> Sample:
    """Choose about `part` of the records, by size."""
    total = len(records)
    troubled: dict[tuple[str, str], list[int]] = defaultdict(list)
    unusual: list[list[int]] = []
    extreme: list[int] = []
    counts = {}
    for field, column in _columns(records).items():
        values, filled = grouped((value, index) for index, value in column.items()), len(column)
        categorical = len(values) <= min(_CATEGORIES, filled // 3)
        for value, indexes in values.items():
            if is_trouble(value) or (is_trouble(field) and filled * 2 < total):
                troubled[field, shape_of(value)] += indexes
            if (filled <= total * _RARE or categorical) and len(indexes) <= max(total * _RARE, 1):
                unusual.append(indexes)
        if categorical and len(values) > 1 and max(map(len, values)) <= 200:
            counts[field] = dict(Counter(column.values()).most_common())
        elif not categorical:
            extreme += _extremes(values)

    errors = _in_turn([indexes[:1] if len(indexes) > total * _COMMON else indexes for indexes in troubled.values()])
    standouts = list(dict.fromkeys([*errors, *extreme, *_in_turn(unusual)]))[:_STANDOUTS]
    sizes = [sum(len(value) + 3 for value in record.values()) + 3 for record in records]
    room = sum(sizes) * part
    indexes = sorted({0, total - 1})
    for wanted, share in ([*standouts, *range(total - _TAIL, total)], 0.7), (range(total), 1):
        left = room * share - sum(sizes[index] for index in indexes)
        indexes = pack(wanted, sizes.__getitem__, lambda _: (), left, kept=indexes, in_order=True)
    spans = runs((index + 1 for index in indexes), lambda one, other: other == one + 1)
    ranges = ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
    note = f"{SAMPLE}{len(indexes)} of {total} records, the first and some that stand out: {ranges}"
    if unseen := {index for found in troubled.values() for index in found}.difference(indexes):
        note += f"; {len(unseen)} more hold a word that may mean trouble"
    return Sample(indexes, note, counts, sums_of(records))


def _in_turn(kinds: list[list[int]]) -> list[int]:
    """Interleave lists: one of every kind before a second of any."""
    turns = zip_longest(*(kind[:_STANDOUTS] for kind in kinds))
    return [index for turn in turns for index in turn if index is not None]


def _extremes(values: Mapping[str, list[int]]) -> list[int]:
    try:
        numbers = [value for value in values if math.isfinite(float(value))]
        return [values[pick(numbers, key=float)][0] for pick in (min, max)]
    except ValueError:
        return []
