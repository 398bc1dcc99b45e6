"""Describe how log entries of one shape differ, so that a count of them hides no value."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median

from ctxfold.filters.data.records import total_of

FEW_VALUES = 10

# Ways to write a number, each with what its comma stands for.
_NOTATIONS = (
    (re.compile(r"-?(?:\d{1,15}|\d{1,3}(?:,\d{3}){1,4})?(?:\.\d{1,20})?(?<=\d)"), ""),
    (re.compile(r"-?\d{1,15}(?:,\d{1,20})?"), "."),
)
_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d|(?:\d{4}:)?\d\d:\d\d:\d\d(?:[.,]\d+)?)(?:[-:]\d\d)*")
# Of these, nobody wants each value: how long something took, and the ids that tie a log's lines together.
_INCIDENTAL = re.compile(
    r"ms|took|duration|elapsed|latency|(?:duration|elapsed|latency|time)_?[mnµu]?s|[pt]id|thread|ts|time(?:stamp)?"
    r"|(?:req(?:uest)?|trace|span|correlation)_?id",
    re.I,
)
_FAR = 20  # times the median
_LONGEST_LISTED = 40  # characters


def is_routine(labels: Sequence[str], rows: Sequence[Sequence[str]], *, apart_from: set[int]) -> bool:
    """Whether a count says all that matters of the rows: they differ only in time, a few codes and one counter."""
    counters = varying = 0
    for at, (label, values) in enumerate(zip(labels, zip(*rows, strict=True), strict=True)):
        distinct = set(values)
        if len(distinct) == 1 or at in apart_from:
            continue
        varying += 1
        are_codes = all(value.isdecimal() and len(value) <= 3 for value in distinct)
        if _is_counter(values):
            counters += 1
        elif not (
            (are_codes and len(distinct) <= min(FEW_VALUES, len(values) // 4))
            or _INCIDENTAL.fullmatch(label)
            or _is_clock(values, is_first=varying == 1)
        ):
            return False
    return counters <= 1


def differences_in(labels: Sequence[str], rows: Sequence[Sequence[str]], *, with_sums: bool) -> tuple[list[int], str]:
    """The rows to show, and the words for a marker that is true of all rows. A row holds one value for each label."""
    shown: list[int] = []
    remarks: list[str] = []
    for label, values in zip(labels, zip(*rows, strict=True), strict=True):
        counts = Counter(values)
        if len(counts) == 1:
            continue
        if _is_clock(values, is_first=not remarks):
            remarks.append("time")
            continue
        rows_to_show, words = _field(values, counts)
        is_amount = with_sums and " to " in words and not (_INCIDENTAL.fullmatch(label) or _is_counter(values))
        if is_amount and (total := total_of(values)):
            words += f", sum {total}"
        shown += rows_to_show
        remarks.append(f"{label} {words}".lstrip())
    differences = "; ".join(dict.fromkeys(remarks))
    return shown, f"{len(rows)} like this" + (f", differing in: {differences}" if differences else "")


def _is_counter(values: Sequence[str]) -> bool:
    """Whether the values count up by one. They may start again, as in each test of a run."""
    are_whole = all(value.isdecimal() and len(value) < 20 for value in values)
    return are_whole and all(value == values[0] or int(value) == int(before) + 1 for before, value in pairwise(values))


def _is_clock(values: Sequence[str], *, is_first: bool) -> bool:
    """Whether the values are the log's own times, and not durations. Threads may disorder the first field."""
    may_be_unordered = is_first and len(set(values)) > FEW_VALUES
    return all(map(_TIME.fullmatch, values)) and (may_be_unordered or list(values) == sorted(values))


def _field(values: Sequence[str], counts: Counter[str]) -> tuple[list[int], str]:
    usual, most = counts.most_common(1)[0]
    if len(counts) <= FEW_VALUES:
        examples = [values.index(value) for value in counts]
        if max(map(len, counts)) > _LONGEST_LISTED:
            return examples, f"({len(counts)} values)"
        listed = ", ".join(f"{value} ×{count}" if most > 1 else value for value, count in counts.most_common())
        return examples if most > 1 else [], listed
    shown, words = [], ""
    if most * 2 > len(values):
        others = [value for value in counts if value != usual]
        shown, words = [values.index(value) for value in (usual, *others[:2])], f"{usual} ×{most}, else "
    else:
        others = list(counts)
    if numbers := _numbers(others):
        low, high = (pick(others, key=numbers.__getitem__) for pick in (min, max))
        # Where 1.1 stands beside 1.10, they are versions, which have another order.
        span = f"{low} to {high}" if len(set(numbers.values())) == len(others) else f"({len(others)} values)"
        return shown + _outliers(values, _numbers(list(counts)) or numbers), words + span
    rare = [value for value in others if counts[value] * _FAR <= median(counts.values())][:FEW_VALUES]
    return shown + [values.index(value) for value in rare], f"{words}({len(others)} values)"


def _numbers(values: Sequence[str]) -> dict[str, float]:
    """The values as numbers. Empty unless all are in one notation."""
    for notation, comma in _NOTATIONS:
        if all(map(notation.fullmatch, values)):
            return {value: float(value.replace(",", comma)) for value in values}
    return {}


def _outliers(values: Sequence[str], numbers: Mapping[str, float]) -> list[int]:
    """The largest numbers, if they are far above both the middle and nearly all of the rest."""
    ranked = sorted((abs(numbers[value]), at) for at, value in enumerate(values) if value in numbers)
    middle, high = ranked[len(ranked) // 2][0], ranked[len(ranked) * 4 // 5][0]
    return [at for number, at in ranked[-FEW_VALUES:] if number > max(middle * _FAR, high * 2)]
