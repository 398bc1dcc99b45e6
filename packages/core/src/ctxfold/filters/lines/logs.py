"""Logs: entries of one shape become examples and a count that says how they differ. Every distinct error stays.

Records such as payments look like a log too, so while a log fits, only entries known to be routine are counted.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ctxfold.filters.data.records import may_be_units, total_of
from ctxfold.filters.lines.testruns import is_test_command
from ctxfold.filters.output import Line, Output, cut
from ctxfold.text.pack import grouped, runs
from ctxfold.text.signs import NUMBER_OR_ID, is_trouble, shape_of, without_time

_ENTRY = re.compile(
    r"""[^\n]{0,60}?(?<![\d:])(?:\d\d:\d\d:\d\d|\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL)\b)
      | \[\ *\d+\.\d+\]\  | \{.*"(?:level|severity|lvl|levelname)":
    """,
    re.X,
)
_LEVEL = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|FATAL|CRITICAL)\b|^[IEWF]\d{4} "
    r"""|\b(?:level|severity|lvl|levelname)"?[=:] ?"?(?i:trace|debug|info|notice|warn|error|fatal|critical|[1-6]0\b)"""
    r"|\[(?:trace|debug|info|notice|warn(?:ing)?|error)\]"
)
_REQUEST = re.compile(r'\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)(?: |", ?"\w+": ?"| \w+="?)/')
# What any access log says of a request: its path, the caller's address and the size of the answer.
_BEFORE_A_DETAIL = re.compile(r'/[^\s"?/]*+$|" [1-5]\d\d $')
_DETAIL = re.compile(r"/|path|ur[il]|\w*(?:ip|addr|agent|bytes|size|length)|port|host", re.I)
_IP_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+(?::\d+)?")
_WORDS = re.compile(r"[^\W\d_]{3}:? \w")
_UNIT = re.compile(r" ?(?:[mµun]s|s|secs?|seconds)\b")
_JSON_LEVEL = re.compile(r'"(?:level|severity|lvl|levelname|msg|message)":')
_HIGH_LEVEL = re.compile(r'"level": ?[456]0\b|^[EWF]\d{4} ')
_STATUS = re.compile(r'(?:" |status\w{0,5}"?[=:] ?"?|code"?[=: ] ?|-> |HTTP/[\d.]+ )([1-5]\d\d)\b| /\S*+ ([1-5]\d\d)\s')
_FIELD = re.compile(r'(\b\w++=|"\w++": ?)("[^" ]*+"|[^\s",]++)|(?<=[" ])(/)([^" ]*+)|(?<![\w.+-])[\w.+-]++(@)(\S+)')
_SERIAL = re.compile(r"\b(?:[\da-f-]{6,}+|\d++(?:\.\d++)++|\d++ ?m?s|\d{4,}+)\b")
_VALUE = re.compile(rf"(?:(?<![\w.-])(?:-\.?|\.))?{NUMBER_OR_ID.pattern}")  # with its sign, or its leading point
_LABEL = re.compile(r"([^\W\d]\w{0,30})[^\w\n]{0,4}$")
# Ways to write a number, each with what its comma stands for.
_NOTATIONS = (
    (re.compile(r"-?(?:\d{1,15}|\d{1,3}(?:,\d{3}){1,4})?(?:\.\d{1,20})?(?<=\d)"), ""),
    (re.compile(r"-?\d{1,15}(?:,\d{1,20})?"), "."),
)
_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d|(?:\d{4}:)?\d\d:\d\d:\d\d(?:[.,]\d+)?)(?:[-:]\d\d)*")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d:\d\d")
# Of these, nobody wants each value: how long something took, and the ids that tie a log's lines together.
_INCIDENTAL = re.compile(
    r"ms|took|duration|elapsed|latency|(?:duration|elapsed|latency|time)_?[mnµu]?s|[pt]id|thread|ts|time(?:stamp)?"
    r"|(?:req(?:uest)?|trace|span|correlation)_?id",
    re.I,
)
_BLANKED = "\x00"
_MIN_SIZE = 4000
_MANY_SHAPES = 40
_COMMON = 4
_ERROR_VARIANTS = 20
_ERROR_ROOM = 4000  # characters
_WORTH_COUNTING = 150  # characters
_FEW_VALUES = 10
_FAR = 20  # times the median
_LONGEST_LISTED = 40  # characters
_HEAD, _TAIL = 2, 3

Entry = list[Line]


class _Field(NamedTuple):
    """A value that differs among the entries of one shape."""

    label: str
    values: Sequence[str]
    is_detail: bool
    """It is one of those that any access log gives of a request."""
    is_told: bool
    """It stands among the words after the entry's own time. A time there is what the entry is about."""


def is_log(lines: list[Line]) -> bool:
    """Whether lines mostly start with a time or a level. Indented lines continue an entry and do not count."""
    starts = [line.text[:1000] for line in lines[:: len(lines) // 500 + 1] if line.text[:1].strip()]
    entries = sum(
        _ENTRY.match(text) is not None and (text[0] != "{" or _JSON_LEVEL.search(text) is not None) for text in starts
    )
    return entries >= 10 and entries * 2 > len(starts)


def collapse(output: Output) -> bool:
    lines = output.editable()
    if output.lossless or _size([lines]) < _MIN_SIZE or {"table", "listing", "git"} & set(output.families):
        return False
    labelled = is_log(lines)
    if not labelled and not (output.intent.shell and output.overflows() and _is_monotonous(lines)):
        return False
    in_test_run = "tests" in output.families or is_test_command(output.intent)
    if in_test_run:  # what stands between its log lines is the runner's report, and each error is a failure's
        entries = [[line] for line in lines if (_starts_entry(line) if labelled else not line.indent)]
    else:  # a line without a time or level belongs to the entry above it, as a traceback does
        entries = runs(lines, lambda _, line: labelled and not _starts_entry(line))
    by_trouble = grouped((_has_trouble(entry), entry) for entry in entries)
    troubled, routine = by_trouble.get(True, []), by_trouble.get(False, [])
    ends = {entry[0] for entry in entries[:_HEAD] + entries[-_TAIL:]}

    ignored: set[str] = set()
    groups = _by_shape(routine, ignored)
    if labelled and len(groups) > _MANY_SHAPES:
        groups = _by_shape(routine, ignored := _ever_changing_fields(routine))
    alike = [(group, group[:1], ignored) for group in groups if len(group) >= (_COMMON if labelled else _MANY_SHAPES)]
    if not in_test_run:
        alike += [(group, _variants(group), set()) for group in _by_shape(troubled, set())]
    left = [one for one in alike if not _count(*one, ends, forced=False, in_test_run=in_test_run)]
    if output.overflows():
        left = [one for one in left if not _count(*one, ends, forced=True, in_test_run=in_test_run)]
    return len(left) < len(alike)


def _is_monotonous(lines: list[Line]) -> bool:
    """Whether a few sentences, with changing numbers, make up most of the text."""
    shapes = Counter(shape_of(line.text) for line in lines)
    sentences = (count for shape, count in shapes.items() if count >= _MANY_SHAPES and _WORDS.search(shape))
    return sum(sentences) * 2 > len(lines)


def _starts_entry(line: Line) -> bool:
    return bool(line.text[:1].strip() and _ENTRY.match(line.text[:1000]))


def _has_trouble(entry: Entry) -> bool:
    return _HIGH_LEVEL.search(entry[0].text) is not None or any(is_trouble(line.text) for line in entry)


def _by_shape(entries: list[Entry], ignored: set[str]) -> list[list[Entry]]:
    """Group entries by shape, leaving aside the values of the ignored fields. A status code is part of the shape."""
    groups: dict[tuple[object, ...], list[Entry]] = {}
    for entry in entries:
        status = _STATUS.search(entry[0].text, 0, 1000)
        groups.setdefault((status and status.groups(), shape_of(_without_fields(entry, ignored)[0])), []).append(entry)
    return list(groups.values())


def _without_fields(entry: Entry, ignored: set[str]) -> tuple[str, list[tuple[str, str]]]:
    """An entry's text without the values of the ignored fields, and those fields."""
    text = "\n".join(line.text for line in entry).replace(_BLANKED, "")
    taken: list[tuple[str, str]] = []

    def blanked(field: re.Match[str]) -> str:
        name, value = _name_and_value(field)
        if name not in ignored:
            return field[0]
        taken.append((name, value))
        return f"{name}{_BLANKED}"

    return _FIELD.sub(blanked, text) if ignored else text, taken


def _ever_changing_fields(entries: list[Entry]) -> set[str]:
    """The paths, addresses and `key=value` fields with many values. One with few tells entries apart."""
    values = grouped(_name_and_value(field) for entry in entries for field in _FIELD.finditer(entry[0].text))
    return {name for name, seen in values.items() if len(set(seen)) > _FEW_VALUES}


def _name_and_value(field: re.Match[str]) -> tuple[str, str]:
    return field[1] or field[3] or field[5], field[2] or field[4] or field[6] or ""


def _variants(errors: list[Entry]) -> list[Entry]:
    """Which errors of one shape to show: all that differ or, of many, those that differ beyond ids and durations."""
    wordings = grouped((without_time("\n".join(line.text for line in entry)), entry) for entry in errors)
    if len(wordings) <= _ERROR_VARIANTS:
        return [alike[0] for alike in wordings.values()]
    kinds = grouped((_SERIAL.sub("", wording), alike[0]) for wording, alike in wordings.items())
    firsts = [alike[0] for alike in kinds.values()]
    return (firsts if len(firsts) <= _ERROR_VARIANTS or _size(firsts) <= _ERROR_ROOM else errors[:2]) + errors[-1:]


def _size(entries: Iterable[Entry]) -> int:
    return sum(len(line.text) for entry in entries for line in entry)


def _count(
    group: list[Entry], examples: list[Entry], ignored: set[str], ends: set[Line], *, forced: bool, in_test_run: bool
) -> bool:
    """Replace a group with its examples and a count, if that pays and hides nothing. `forced` may hide values."""
    first = group[0][0].text[:1000]
    is_request = _REQUEST.search(first) is not None and re.search(r"\b[1-5]\d\d\b", first) is not None
    may_be_routine = forced or in_test_run or is_request or _LEVEL.search(first)
    if not may_be_routine or _size(group) - _size(examples) < _WORTH_COUNTING:
        return False
    fields = _varying_fields(group, ignored)
    is_noise = _is_routine([field for field in fields if not (is_request and field.is_detail)])
    if not (forced or is_noise):
        return False
    different, differences = _differences(fields, with_sums=not is_noise)
    words = f"{len(group)} like this" + (f", differing in: {differences}" if differences else "")
    # Without the last, "down" would have the last word over an "up" that was counted.
    kept = ends | {entry[0] for entry in (*examples, *(group[at] for at in different), group[-1])}
    others = [entry for entry in group if entry[0] not in kept]
    if _size(others) < _WORTH_COUNTING + len(words):
        return False
    group[0][0].text += f" [{words}]"
    cut((line for entry in others for line in entry), "those counted")
    return True


def _varying_fields(group: list[Entry], ignored: set[str]) -> list[_Field]:
    parts = [_without_fields(entry, ignored) for entry in group]
    rows = [[*_VALUE.findall(text), *(value for _, value in taken)] for text, taken in parts]
    text, taken = parts[0]
    places = [_place(text, number) for number in _VALUE.finditer(text)]
    places += [(name.strip('"=: '), False, True) for name, _ in taken]
    return [
        _Field(label, values, is_detail or bool(_DETAIL.fullmatch(label) or _IP_ADDRESS.fullmatch(values[0])), is_told)
        for (label, is_detail, is_told), values in zip(places, zip(*rows, strict=True), strict=True)
        if len(set(values)) > 1
    ]


def _place(text: str, number: re.Match[str]) -> tuple[str, bool, bool]:
    """The word for a number in an entry, whether it stands where an access log has a detail, and whether it is told."""
    before = text[max(number.start() - 200, 0) : number.start()]
    label = word[1] if (word := _LABEL.search(before[-30:])) else ""
    is_told = len(label) > 1 and _TIME_OF_DAY.search(text, 0, min(number.start(), 200)) is not None
    label = "duration" if _UNIT.match(text, number.end()) else label
    return label, _BEFORE_A_DETAIL.search(before) is not None, is_told


def _is_routine(fields: list[_Field]) -> bool:
    """Whether a count says all that matters of entries: they differ only in time, a few codes and one counter."""
    others = [field for field in fields if not _is_counter(field.values)]
    return len(fields) - len(others) <= 1 and all(
        _are_codes(field.values) or _INCIDENTAL.fullmatch(field.label) or _is_clock(field, is_first=field is fields[0])
        for field in others
    )


def _are_codes(values: Sequence[str]) -> bool:
    are_few = len(set(values)) <= min(_FEW_VALUES, len(values) // 4)
    return are_few and all(value.isdecimal() and len(value) <= 3 for value in values)


def _differences(fields: list[_Field], *, with_sums: bool) -> tuple[list[int], str]:
    """The entries to show, and words that are true of all entries, so that a count of them hides no value."""
    shown: list[int] = []
    remarks: list[str] = []
    for field in fields:
        label, values = field.label, field.values
        if _is_clock(field, is_first=not remarks):
            remarks.append("time")
            continue
        examples, words = _described(values)
        is_amount = with_sums and " to " in words and not (_INCIDENTAL.fullmatch(label) or _is_counter(values))
        others = (other.values for other in fields if other is not field)
        if is_amount and not any(map(may_be_units, others)) and (total := total_of(values)):
            words += f", sum {total}"
        shown += examples
        remarks.append(f"{label} {words}".lstrip())
    return shown, "; ".join(dict.fromkeys(remarks))


def _is_counter(values: Sequence[str]) -> bool:
    """Whether the values count up by one. They may start again, as in each test of a run."""
    are_whole = all(value.isdecimal() and len(value) < 20 for value in values)
    return are_whole and all(value == values[0] or int(value) == int(before) + 1 for before, value in pairwise(values))


def _is_clock(field: _Field, *, is_first: bool) -> bool:
    """Whether the values are the log's own times, and not durations. Threads may disorder the first field."""
    if field.is_told and not _INCIDENTAL.fullmatch(field.label):
        return False
    values = field.values
    may_be_unordered = is_first and len(set(values)) > _FEW_VALUES
    return all(map(_TIME.fullmatch, values)) and (may_be_unordered or list(values) == sorted(values))


def _described(values: Sequence[str]) -> tuple[list[int], str]:
    counts = Counter(values)
    usual, most = counts.most_common(1)[0]
    if len(counts) <= _FEW_VALUES:
        examples = [values.index(value) for value in counts]
        if max(map(len, counts)) > _LONGEST_LISTED:
            return examples, f"({len(counts)} values)"
        listed = ", ".join(f"{value} ×{count}" if most > 1 else value for value, count in counts.most_common())
        return examples if most > 1 else [], listed
    others, shown, words = list(counts), [], ""
    if most * 2 > len(values):
        others = [value for value in counts if value != usual]
        shown, words = [values.index(value) for value in (usual, *others[:2])], f"{usual} ×{most}, else "
    if numbers := _numbers(others):
        low, high = (pick(others, key=numbers.__getitem__) for pick in (min, max))
        # Where 1.1 stands beside 1.10, they are versions, which have another order.
        span = f"{low} to {high}" if len(set(numbers.values())) == len(others) else f"({len(others)} values)"
        return shown + _outliers(values, _numbers(list(counts)) or numbers), words + span
    rare = [value for value in others if counts[value] * _FAR <= median(counts.values())][:_FEW_VALUES]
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
    return [at for number, at in ranked[-_FEW_VALUES:] if number > max(middle * _FAR, high * 2)]
