"""Logs: entries of one shape become examples and a count that says how they differ. Every distinct error stays."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ctxfold.filters import overflow
from ctxfold.filters.lines.testruns import is_test_command
from ctxfold.filters.lines.variety import FEW_VALUES, variety
from ctxfold.filters.page import Line, Page, cut
from ctxfold.filters.signals import NUMBER_OR_ID, is_trouble, shape_of, without_time

_ENTRY = re.compile(
    r"""[^\n]{0,60}?(?<![\d:])(?:\d\d:\d\d:\d\d|\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL)\b)
      | \[\ *\d+\.\d+\]\  | \{.*"(?:level|severity|lvl|levelname)":
    """,
    re.X,
)
_LEVEL = re.compile(r"\b(?:trace|debug|info|notice|warn(?:ing)?|error|fatal|critical)\b|HTTP/\d", re.I)
_SENTENCE = re.compile(r"[a-z]{3}:? [a-z0]")
_ACTIVITY = re.compile(r"[a-z]{2}(?:ing|ed)\b|\b(?:epoch|step|iter\w*|batch|attempt|tick|done|ok)\b|0/0|0%", re.I)
_JSON_LEVEL = re.compile(r'"(?:level|severity|lvl|levelname|msg|message)":')
_HIGH_LEVEL = re.compile(r'"level": ?[456]0\b|^[EWF]\d{4} ')
_STATUS = re.compile(r'(?:" |status\w{0,5}"?[=:] ?"?|code"?[=: ] ?|-> |HTTP/[\d.]+ )([1-5]\d\d)\b|\s([45]\d\d)\s')
_FIELD = re.compile(r'(\b\w++=|"\w++": ?)("[^" ]*+"|[^\s",]++)|(?<=[" ])(/)([^" ]*+)|(?<![\w.+-])[\w.+-]++(@)(\S+)')
_SERIAL = re.compile(r"\b(?:[\da-f-]{6,}+|\d++(?:\.\d++)++|\d++ ?m?s|\d{4,}+)\b")
_VALUE = re.compile(rf"(?:(?<![\w.-])(?:-\.?|\.))?{NUMBER_OR_ID.pattern}")  # with its sign, or its leading point
_LABEL = re.compile(r"([^\W\d]\w*)[^\w\n]{0,4}$")
_BLANKED = "\x00"
_MIN_SIZE = 4000
_MIN_SIZE_UNLABELLED = 8000
_MANY_SHAPES = 40
_COMMON = 4
_ERROR_VARIANTS = 20
_ERROR_ROOM = 4000  # characters
_WORTH_COUNTING = 150  # characters
_HEAD, _TAIL = 2, 3

Entry = list[Line]


def is_log(lines: list[Line]) -> bool:
    """Whether lines mostly start with a time or a level. Indented lines continue an entry and do not count."""
    starts = [line.text[:1000] for line in lines[:: len(lines) // 500 + 1] if line.text[:1].strip()]
    entries = sum(
        _ENTRY.match(text) is not None and (text[0] != "{" or _JSON_LEVEL.search(text) is not None) for text in starts
    )
    return entries >= 10 and entries * 2 > len(starts)


def collapse(page: Page) -> bool:
    lines = [line for line in page.shown() if not line.exact]
    size = sum(len(line.text) for line in lines)
    if page.lossless or size < _MIN_SIZE or {"table", "listing", "git"} & set(page.families) or _is_listing(page):
        return False
    if not page.intent.shell and len(_LEVEL.findall(page.text, 0, _MIN_SIZE)) < _COMMON:
        return False  # an API's rows that merely carry a time are data
    labelled = is_log(lines)
    if not labelled and (size < _MIN_SIZE_UNLABELLED or not page.intent.shell or not _is_monotonous(lines)):
        return False
    in_test_run = "tests" in page.families or is_test_command(page.intent)
    if in_test_run:  # what stands between its log lines is the runner's report, and each error is a failure's
        entries = [[line] for line in lines if (_starts_entry(line) if labelled else not line.indent)]
    else:
        entries = _entries(lines) if labelled else [[line] for line in lines]
    troubled: list[Entry] = []
    routine: list[Entry] = []
    for entry in entries:
        (troubled if _has_trouble(entry) else routine).append(entry)
    ends = {entry[0] for entry in entries[:_HEAD] + entries[-_TAIL:]}

    ignored: set[str] = set()
    groups = _grouped(routine, ignored)
    if labelled and len(groups) > _MANY_SHAPES:
        groups = _grouped(routine, ignored := _ever_changing_fields(routine))
    for group in groups:
        if len(group) >= (_COMMON if labelled else _MANY_SHAPES):
            _count(group, group[:1], ignored, ends)
    if not in_test_run:
        for group in _grouped(troubled, set()):
            _count(group, _variants(group), set(), ends)
    if not page.families and page.size() > overflow.SHELL_CAP:
        overflow.trim(page, overflow.SHELL_CAP)
    return True


def _is_listing(page: Page) -> bool:
    """Rows that merely carry a date are data."""
    listers = ("git", "ls", "find", "stat", "tar", "unzip", "jq", "psql", "sqlite3", "mysql", "aws s3", "kubectl get")
    return page.intent.runs(*listers, "gh pr", "gh issue") or page.intent.names("list")


def _is_monotonous(lines: list[Line]) -> bool:
    """Whether a few reports of activity, with changing numbers, make up most of the text. Other rows are data."""
    shapes = Counter(shape_of(line.text) for line in lines)
    sentences = (
        count
        for shape, count in shapes.items()
        if count >= _MANY_SHAPES and _SENTENCE.search(shape) and _ACTIVITY.search(shape)
    )
    return sum(sentences) * 2 > len(lines)


def _entries(lines: list[Line]) -> list[Entry]:
    """A line without a time or level belongs to the entry above it, as a traceback does."""
    entries: list[Entry] = []
    for line in lines:
        if not entries or _starts_entry(line):
            entries.append([line])
        else:
            entries[-1].append(line)
    return entries


def _starts_entry(line: Line) -> bool:
    return bool(line.text[:1].strip() and _ENTRY.match(line.text[:1000]))


def _has_trouble(entry: Entry) -> bool:
    return _HIGH_LEVEL.search(entry[0].text) is not None or any(is_trouble(line.text) for line in entry)


def _grouped(entries: list[Entry], ignored: set[str]) -> list[list[Entry]]:
    """Entries by shape, without the values of the ignored fields. A status code is part of the shape."""
    groups: dict[tuple[object, ...], list[Entry]] = {}
    for entry in entries:
        status = _STATUS.search(entry[0].text, 0, 1000)
        groups.setdefault((status and status.groups(), shape_of(_apart(entry, ignored)[0])), []).append(entry)
    return list(groups.values())


def _apart(entry: Entry, ignored: set[str]) -> tuple[str, list[tuple[str, str]]]:
    """An entry's text without the values of the ignored fields, and those fields."""
    text = "\n".join(line.text for line in entry).replace(_BLANKED, "")
    taken: list[tuple[str, str]] = []

    def blanked(field: re.Match[str]) -> str:
        name = field[1] or field[3] or field[5]
        if name not in ignored:
            return field[0]
        taken.append((name, field[2] or field[4] or field[6] or ""))
        return f"{name}{_BLANKED}"

    return _FIELD.sub(blanked, text) if ignored else text, taken


def _ever_changing_fields(entries: list[Entry]) -> set[str]:
    """Paths, addresses and `key=value` fields with many values. One with few, such as a state, tells entries apart."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    for entry in entries:
        for field in _FIELD.finditer(entry[0].text):
            values[field[1] or field[3] or field[5]].add(field[2] or field[4] or field[6])
    return {name for name, seen in values.items() if len(seen) > FEW_VALUES}


def _variants(errors: list[Entry]) -> list[Entry]:
    """Errors of one shape: all that differ, or if those are many, all that differ in more than ids and durations."""
    for serial in (re.compile("(?!)"), _SERIAL):
        firsts: dict[tuple[str, ...], Entry] = {}
        for entry in errors:
            firsts.setdefault(tuple(serial.sub("", without_time(line.text)) for line in entry), entry)
        if len(firsts) <= _ERROR_VARIANTS or (serial is _SERIAL and _size(firsts.values()) <= _ERROR_ROOM):
            return [*firsts.values(), *errors[-1:] * (serial is _SERIAL)]
    return errors[:2] + errors[-1:]


def _size(entries: Iterable[Entry]) -> int:
    return sum(len(line.text) for entry in entries for line in entry)


def _count(group: list[Entry], examples: list[Entry], ignored: set[str], ends: set[Line]) -> None:
    if _size(group) - _size(examples) < _WORTH_COUNTING:
        return
    parts = [_apart(entry, ignored) for entry in group]
    text, fields = parts[0]
    labels = [_label(text[max(number.start() - 30, 0) : number.start()]) for number in _VALUE.finditer(text)]
    labels += [name.strip('"=: ') for name, _ in fields]
    rows = [[*_VALUE.findall(text), *(value for _, value in fields)] for text, fields in parts]
    different, words = variety(labels, rows)
    kept = ends | {entry[0] for entry in (*examples, *(group[at] for at in different))}
    others = [entry for entry in group if entry[0] not in kept]
    if _size(others) >= _WORTH_COUNTING + len(words):
        group[0][0].text += f" [{words}]"
        cut((line for entry in others for line in entry), "those counted")


def _label(before: str) -> str:
    return word[1] if (word := _LABEL.search(before)) else ""
