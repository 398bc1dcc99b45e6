"""Compilers and linters: each message written once with all its places. No error is left out."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from ctxfold.filters.page import Line, Page, merge, replace

_PATH = r"(?:[A-Za-z]:)?[^\s:(]{1,400}\.\w{1,10}"
_ONE_LINE = (
    re.compile(rf"(?P<path>{_PATH}):(?P<place>\d+:\d+)(?::| -) (?P<message>\S.*)"),
    re.compile(rf"(?P<path>{_PATH}):(?P<place>\d+): (?P<message>(?:fatal|error|warning|note|[A-Z]+\d+)\b.*)"),
    re.compile(rf"(?P<path>{_PATH})\((?P<place>\d+,\d+)\): (?P<message>\S.*)"),  # tsc, MSBuild
    re.compile(rf" +(?P<path>{_PATH}):(?P<place>\d+:\d+) - (?P<message>(?:error|warning).*)"),  # pyright
    re.compile(rf"(?P<level>\[(?:ERROR|WARNING)\] )(?P<path>{_PATH}):\[(?P<place>\d+,\d+)\] (?P<message>.*)"),  # maven
    re.compile(rf"  (?P<path>{_PATH}):(?P<place>\d+): (?P<message>\w*Warning: .*)"),  # pytest's warnings summary
)
_ARROW = re.compile(rf" *--> (?P<path>{_PATH}):(?P<place>\d+:\d+)")  # rustc, ruff
_UNDER_HEADING = re.compile(r" +(?P<place>\d+:\d+) +(?P<message>(?:error|warning|[✖⚠])  .*)")  # eslint, stylelint
_SHELLCHECK = re.compile(r"In (?P<path>\S+) line (?P<place>\d+):")
_EXCERPT = re.compile(r" *\d* *(?:\||[+~-] |[+~-]$)|\.\.\.| += |(?:help|note): | *(?:-->|:::) ")
_CARETS = re.compile(r"[ \t]*[~^][~^ ]*")
_LABEL = re.compile(r" *\|[ |_/]*[-^~]+ +(\w.*)| *(?:= )?((?:help|note): .*)")
_BOILERPLATE = re.compile(r"help: for further information|help: to override|note: `(?:#\[|-[DW] )")
_CONTEXT = re.compile(r"\S+: (?:In (?:member )?function .*|At top level):$|\*{13} Module ")
_IS_ERROR = re.compile(r"(?:fatal )?error\b|invalid-syntax")
_WHOLE_ERRORS = 8
_MIN_ENTRIES = 4


@dataclass
class _Entry:
    path: str
    place: str
    message: str
    lines: list[Line]
    excerpt: list[Line]
    """The quoted source under the message, with its carets and hints."""


def group(page: Page) -> bool:
    lines = page.unclaimed()
    entries, headings = _parse(lines)
    if not entries:
        return False
    whole = [entry for entry in entries if entry.excerpt and _IS_ERROR.match(entry.message)][:_WHOLE_ERRORS]
    kept = {id(entry) for entry in whole}
    grouped = [entry for entry in entries if id(entry) not in kept and not (entry.excerpt and page.lossless)]
    if "tests" in page.families:  # there, a place and a message belong to the failure above them
        grouped = [entry for entry in grouped if re.match(r"\w*[Ww]arning", entry.message)]
    if len(grouped) < _MIN_ENTRIES:
        return len(entries) >= _MIN_ENTRIES or bool(whole)

    _add_labels(grouped)
    text = min(_by_message(grouped), _by_file(grouped), key=len)
    excerpts = any(entry.excerpt for entry in grouped)
    if excerpts:
        text += f"\n[source excerpts cut for these {len(grouped)}]"
    if replace([line for entry in grouped for line in entry.lines + entry.excerpt], text):
        page.lossy |= excerpts
        merge(headings if "tests" not in page.families else ())
        _squeeze(lines)
    return True


def _parse(lines: list[Line]) -> tuple[list[_Entry], list[Line]]:
    """The entries, and the lines that only name the file of those below."""
    entries: list[_Entry] = []
    headings: list[Line] = []
    at = 0
    while at < len(lines):
        line = lines[at]
        entry = _with_arrow(lines, at) or _on_one_line(lines, at) or _from_shellcheck(lines, at)
        if not entry and (row := _UNDER_HEADING.fullmatch(line.text)) and at:
            above = lines[at - 1]
            continues = bool(entries) and entries[-1].lines[-1] is above
            if continues or re.fullmatch(r"\S.*\.\w+", above.text):
                headings += [] if continues else [above]
                message = re.sub(r" {2,}", " ", row["message"])
                entry = _Entry(entries[-1].path if continues else above.text, row["place"], message, [line], [])
        if entry is None:
            at += 1
            continue
        at += len(entry.lines) + len(entry.excerpt)
        if entry.message.startswith("note") and entries and entries[-1].lines[0].number < line.number:
            previous = entries[-1]
            if (previous.excerpt or previous.lines)[-1].number == line.number - 1:
                _attach_note(previous, entry)
                continue
        above_at = at - len(entry.lines) - len(entry.excerpt) - 1
        if above_at >= 0 and _CONTEXT.match(lines[above_at].text):
            entry.lines.insert(0, lines[above_at])
        entries.append(entry)
    return entries, headings


def _attach_note(entry: _Entry, note: _Entry) -> None:
    elsewhere = (note.path, note.place) != (entry.path, entry.place)
    entry.message += f"\n    {f'{note.path}:{note.place}: ' * elsewhere}{note.message}"
    (entry.excerpt or entry.lines).extend(note.lines)
    entry.excerpt += note.excerpt


def _following(lines: list[Line], at: int, belongs: Callable[[str], object]) -> list[Line]:
    end = at + 1
    while end < len(lines) and lines[end].number == lines[end - 1].number + 1 and belongs(lines[end].text):
        end += 1
    return lines[at + 1 : end]


def _with_arrow(lines: list[Line], at: int) -> _Entry | None:
    arrow = _ARROW.fullmatch(lines[at + 1].text) if at + 1 < len(lines) else None
    if not arrow or lines[at].indent or lines[at].blank:
        return None
    return _Entry(
        arrow["path"], arrow["place"], lines[at].text, lines[at : at + 2], _following(lines, at + 1, _EXCERPT.match)
    )


def _on_one_line(lines: list[Line], at: int) -> _Entry | None:
    line = lines[at]
    match = next((match for pattern in _ONE_LINE if (match := pattern.fullmatch(line.text))), None)
    if match is None:
        return None
    message = match.groupdict().get("level", "") + match["message"]
    entry = _Entry(match["path"], match["place"].replace(",", ":"), message, [line], [])
    below = lines[at + 1 : at + 3]
    if len(below) == 2 and _CARETS.fullmatch(below[1].text):  # javac, flake8, rubocop
        entry.excerpt = below + _following(lines, at + 2, re.compile(r" +\w[\w ]*: ").match)
    elif below and re.match(r" *\d* +\|", below[0].text):
        entry.excerpt = _following(lines, at, _EXCERPT.match)
    else:
        deeper = " " * (line.indent + 1), "\t"
        more = _following(lines, at, lambda text: text.startswith(deeper) and not _starts_entry(text))
        entry.lines += more
        entry.message += "".join(f"\n  {other.text}" for other in more)
    return entry


def _starts_entry(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _ONE_LINE)


def _from_shellcheck(lines: list[Line], at: int) -> _Entry | None:
    match = _SHELLCHECK.fullmatch(lines[at].text)
    excerpt = _following(lines, at, str.strip) if match else []
    findings = [finding[0] for line in excerpt[1:] if (finding := re.search(r"SC\d{4}\b.*", line.text))]
    if not match or not findings:
        return None
    after = at + len(excerpt) + 1
    if after + 1 < len(lines) and lines[after + 1].text.startswith("Did you mean:"):
        excerpt += [lines[after], *_following(lines, after, str.strip)]
    return _Entry(match["path"], match["place"], "\n  ".join(dict.fromkeys(findings)), [lines[at]], excerpt)


def _add_labels(entries: list[_Entry]) -> None:
    """An excerpt's words stay: for an error all of them, for a warning those of the first with its message."""
    explained: dict[str, str] = {}
    for entry in entries:
        labels = [label[1] or label[2] for line in entry.excerpt if (label := _LABEL.fullmatch(line.text))]
        labels += [
            line.text.strip() for line in entry.excerpt if re.match(r" +(?:symbol|location|required|found):", line.text)
        ]
        words = [label for label in dict.fromkeys(labels) if not _BOILERPLATE.match(label)]
        rules = [name[1] for label in labels if (name := re.search(r"(?:\.html#|`#\[\w+\((?:clippy::)?)(\w+)", label))]
        rule = f" [{rules[0]}]" if rules else ""
        if _IS_ERROR.match(entry.message):
            entry.message += rule + "".join(f"\n    {label}" for label in words)
        else:
            hint = f" ({words[0]})" if words else ""
            entry.message = explained.setdefault(entry.message, entry.message + rule + hint)


def _by_message(entries: list[_Entry]) -> str:
    places: dict[str, dict[str, list[str]]] = {}
    for entry in entries:
        places.setdefault(entry.message, {}).setdefault(entry.path, []).append(entry.place)
    return "\n".join(
        f"{message}\n  at " + " ".join(f"{path}:{','.join(found)}" for path, found in files.items())
        for message, files in places.items()
    )


def _by_file(entries: list[_Entry]) -> str:
    places: dict[str, dict[str, list[str]]] = {}
    for entry in entries:
        places.setdefault(entry.path, {}).setdefault(entry.message, []).append(entry.place)
    return "\n".join(
        path + "".join(f"\n  {','.join(found)} {message}" for message, found in messages.items())
        for path, messages in places.items()
    )


def _squeeze(lines: list[Line]) -> None:
    """Drop the blank lines that stood between the entries."""
    merge([line for above, line in pairwise(lines) if line.blank and (above.cut or above.exact)])
