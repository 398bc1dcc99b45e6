"""Sum up many records, and choose which to show: as many as fit, from the start and among those that stand out."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal, localcontext
from itertools import accumulate, pairwise, zip_longest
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
_DATE_OR_FRACTION = re.compile(r"\d{1,4}(?:[-/.]\d{1,4}){2}\b.*|\d\d:\d\d\b.*|-?[$£]?\d[\d,.]{0,40}[.,]\d{1,30}")
_AMOUNT = re.compile(r"-?[$£](?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?|-?\d{1,3}(?:,\d{3})+\.\d+")
_SUMMAND = re.compile(r"-?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?")  # 00700 is a code
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
_WITH_DECIMAL_COMMA = re.compile(r"-?(?:\d+|\d{1,3}(?:\.\d{3})+),\d\d")
_TAIL = 2
_CATEGORIES = 20
_MOST_SUMS = 100
_LONGEST_LABEL = 200  # characters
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


def sums_of(records: Sequence[Mapping[str, str]], chosen: Collection[str] = ()) -> dict[str, str]:
    """The sum of each numeric field but ids, split by every field that may give its unit. Too many parts mean no sum.

    Whoever has `chosen` fields gets the sums of those, split only by those, and is told which others differ.
    """
    columns = _columns(records)
    if len(columns) > _MOST_SUMS:
        return {}
    summed = [name for name in chosen or columns if not _KEY.search(name) and total_of(columns[name].values())]
    units = [name for name in columns if summed and may_be_units([record.get(name, "") for record in records])]
    sums = {}
    for name in summed:
        having = [records[at] for at in columns[name]]
        others = (unit for unit in units if unit != name)
        differing = [unit for unit in others if any(a.get(unit) != b.get(unit) for a, b in pairwise(having))]
        by = [unit for unit in differing if unit in chosen or not chosen]
        if total := _sum_by(having, name, by, most=min(_CATEGORIES, _MOST_SUMS // len(summed))):
            ignored = ", ".join(unit for unit in differing if unit not in by)
            sums[name] = f"{total} (regardless of {ignored}; false if one of these is a unit)" if ignored else total
    return sums


def _sum_by(records: Iterable[Mapping[str, str]], name: str, units: Sequence[str], most: int) -> str | None:
    parts: dict[str, list[str]] = defaultdict(list)
    for record in records:
        label = " and ".join(f"{unit}={record.get(unit, '')}" for unit in units)
        parts[label and f" where {label}"].append(record[name])
        if len(parts) > most or len(label) > _LONGEST_LABEL:
            return None
    return "; ".join(_beside_totals(values) + label for label, values in parts.items())


def _columns(records: Iterable[Mapping[str, str]]) -> dict[str, dict[int, str]]:
    """The values of each field, by the place of their record."""
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for at, record in enumerate(records):
        for field, value in record.items():
            columns[field][at] = value
    return columns


def may_be_units(values: Sequence[str]) -> bool:
    """Whether a field may say what another's numbers are counted in. No name tells that, and 978 is a currency too.

    Only dates, fractions, and numbers or ids that seldom repeat are known not to.
    """
    different = set(values) - {""}
    if len(set(values)) < 2 or all(map(_DATE_OR_FRACTION.fullmatch, different)):
        return False
    repeats = len(different) <= max(_CATEGORIES, sum(map(bool, values)) // 2)
    return repeats or not all(any(map(str.isdigit, value)) for value in different)


def _beside_totals(values: list[str]) -> str:
    """A sum, with a warning if one of the values may be the total of those before it, or of some after it."""
    if not (total := total_of(values)):
        return "unsure"
    given = [value for value in values if any(map(str.isdigit, value))]
    if "," in total:
        amounts = [Decimal(value.replace(".", "").replace(",", ".")) for value in given]
    else:
        amounts = [Decimal(plain_number(value)) for value in given]
    for at, before in enumerate(accumulate(amounts[:-1]), 1):
        if at > 1 and amounts[at] and amounts[at] == before:
            return f"{total} (but {given[at]} equals the sum of the {at} values before it and may be their total)"
        if at > 1 and amounts[at] and before + amounts[at] == 2 * amounts[0]:
            return f"{total} (but {given[0]} equals the sum of the {at} values after it and may be their total)"
    return total


def sample(
    output: Output,
    items: Sequence[_Item],
    fields: Callable[[_Item], Iterable[tuple[str, str]]],
    text: str,
    whole: int,
    headings: Sequence[int] = (),
) -> Sample | None:
    """A sample of some records of an output that does not fit, or None if they all stay.

    `fields` gives a record's values as text. The records are written as `text`, which is part of `whole` characters.
    `headings` are the places of those that may say what the records after them are, or what they are counted in.
    """
    room = max(output.context.room * min(len(text) / whole, 1), _LEAST_ROOM)
    if len(items) <= FEW_RECORDS or (size := size_of(text)) <= room * LEEWAY:
        return None
    if output.intent.shell:
        room = min(room, max(_SHELL_ROOM, size * _SHELL_RECORDS / len(items)))
    return _chosen([{field: value for field, value in fields(item) if value} for item in items], room / size, headings)


def _chosen(records: list[dict[str, str]], part: float, headings: Sequence[int]) -> Sample:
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
        if categorical and len(values) > 1 and max(map(len, values)) <= _LONGEST_LABEL:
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
    above = {headings[place - 1] for index in indexes if (place := bisect_right(headings, index))}
    indexes = sorted({*indexes, *above})
    spans = runs((index + 1 for index in indexes), lambda one, other: other == one + 1)
    ranges = ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
    note = f"{SAMPLE}{len(indexes)} of {total} records, the first and some that stand out: {ranges}"
    if unseen := {index for found in troubled.values() for index in found}.difference(indexes):
        note += f"; {len(unseen)} more hold a word that may mean trouble"
    return Sample(indexes, note, counts, {} if headings else sums_of(records))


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
