"""How log entries of one shape differ, so that a count of them hides no value."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median

FEW_VALUES = 10

_NUMBER = re.compile(r"\d{1,15}(?:\.\d{1,15})?")
_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d|(?:\d{4}:)?\d\d:\d\d:\d\d(?:[.,]\d+)?)(?:[-:]\d\d)*")
_FAR = 20  # times the median
_LONGEST_LISTED = 40  # characters


def variety(labels: Sequence[str], rows: Sequence[Sequence[str]]) -> tuple[list[int], str]:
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
        shown += rows_to_show
        remarks.append(f"{label} {words}".lstrip())
    differences = "; ".join(dict.fromkeys(remarks))
    return shown, f"{len(rows)} like this" + (f", differing in: {differences}" if differences else "")


def _is_clock(values: Sequence[str], *, is_first: bool) -> bool:
    """A later time of day that does not run with the log is a value, such as a duration."""
    return all(map(_TIME.fullmatch, values)) and (is_first or list(values) == sorted(values))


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
    if all(map(_NUMBER.fullmatch, others)):
        return shown + _outliers(values), f"{words}{min(others, key=float)} to {max(others, key=float)}"
    rare = [value for value in others if counts[value] * _FAR <= median(counts.values())][:FEW_VALUES]
    return shown + [values.index(value) for value in rare], f"{words}({len(others)} values)"


def _outliers(values: Sequence[str]) -> list[int]:
    """The largest numbers, if they are far above both the middle and nearly all of the rest."""
    ranked = sorted((float(value), at) for at, value in enumerate(values) if _NUMBER.fullmatch(value))
    middle, high = ranked[len(ranked) // 2][0], ranked[len(ranked) * 4 // 5][0]
    return [at for number, at in ranked[-FEW_VALUES:] if number > max(middle * _FAR, high * 2)]
