"""Compilers and linters: each message written once with all its places. No error is left out."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ctxfold.filters.lines.listings import shared_folder
from ctxfold.filters.output import Line, Output, cut, replace, sections
from ctxfold.text.pack import grouped

_PATH = r"(?:[A-Za-z]:)?[^\s:(]{1,400}\.\w{1,10}"
_AT = rf"(?P<path>{_PATH}):(?P<place>\d+:\d+)"
_ONE_LINE = (
    re.compile(rf"{_AT}(?::| -) (?P<message>\S.*)"),
    re.compile(rf"(?P<path>{_PATH}):(?P<place>\d+): (?P<message>(?:fatal|error|warning|note|[A-Z]+\d+)\b.*)"),
    re.compile(rf"(?P<path>{_PATH})\((?P<place>\d+,\d+)\): (?P<message>\S.*)"),  # tsc, MSBuild
    re.compile(rf" +{_AT} - (?P<message>(?:error|warning).*)"),  # pyright
    re.compile(rf"(?P<level>\[(?:ERROR|WARNING)\] )(?P<path>{_PATH}):\[(?P<place>\d+,\d+)\] (?P<message>.*)"),  # maven
    re.compile(rf"  (?P<path>{_PATH}):(?P<place>\d+): (?P<message>\w*Warning: .*)"),  # pytest's warnings summary
)
_PLACE = re.compile(r":\[?\d|\(\d+,\d| line \d+:")
_ARROW = re.compile(rf" *--> {_AT}")  # rustc, ruff
_UNDER_HEADING = re.compile(r" +(?P<place>\d+:\d+) +(?P<message>(?:error|warning|[✖⚠])  .*)")  # eslint, stylelint
_SHELLCHECK = re.compile(r"In (?P<path>\S+) line (?P<place>\d+):")
_SHELLCHECK_TEXT = re.compile(r"(?!In \S+ line \d+:\Z)\s*+\S")
_BIOME = re.compile(rf"{_AT} (?P<rule>\S+)(?:  FIXABLE )? ━+")
_FRAME = re.compile(rf" +(?:,-|╭─)\[{_AT}\]")  # oxlint
_SIGNED = re.compile(r"  ([×x✖!⚠iℹ]) (.*)")
_LEVELS = dict.fromkeys("×x✖", "error") | dict.fromkeys("!⚠", "warning") | dict.fromkeys("iℹ", "info")
_BANDIT = re.compile(rf"   Location: {_AT}")
_SYSTEM_HEADER = r"(?>/(?:\S*?/)??include/c\+\+/)\S+"
_SYSTEM_NOTE = re.compile(
    rf"{_SYSTEM_HEADER}(?: note: |   (?:recursively )?required (?:from|by) )"
    rf"|(?:In file included| +) from {_SYSTEM_HEADER}[:,]$"
)
_EXCERPT = re.compile(r" *+\d*+ *+(?:\||[+~-] |[+~-]$)|\.\.\.| ++= |(?:help|note): | *+(?:-->|:::) | {6,}+[a-z]")
_SOURCE_GUTTER = re.compile(r" *+\d*+ *+\|")
_CARETS = re.compile(r"[ \t]*+[~^][~^ ]*+")
_LABEL = re.compile(
    r" *+\|[ |_/^~-]*+([\w`].*)| *+(?:= )?((?:help|note): .*)| ++((?:symbol|location|required|found|expected)\b.*)"
    r"|  [iℹ] (.*)| ++[:·][ |│]*+(?:`--|╰──) (.*)"
)
_BOILERPLATE = re.compile(r"help: for further information|help: to override|note: `(?:#\[|-[DW] )")
_LEAD = re.compile(  # says where the next entry is: gcc, pylint, pyright, pytest's warnings
    r"\S+: (?:In (?:member )?function .*|At top level):$|(?:In file included| +) from \S+:\d+[:,]$"
    r"|\*{13} Module |\S+\.py(?:::\S(?s:.*)|:\d+|: \d+ warnings?)?$"
)
_ASIDE = re.compile(r"g?make(?:\[\d+\])?: \*\*\* |\d+ (?:warning|error)s?(?: and \d+ errors?)? generated\.$")
_CLOSING = re.compile(
    r"Found \d|✖ |\d+ (?:error|warning|problem|issue|file)|-{10}|-- Docs|# \S+$|g?make\b|For more |Some errors "
    r"|error: (?:could not compile|aborting)|warning: .* generated \d"
    r"|Checked \d|Code scanned:|.* ━{10}"
)
_CRASH = re.compile(r"\s*+(?:[\w.]*(?:Error|Exception)|(?i:error|fatal|panic))(?::| \[)")  # of a job running alongside
_IS_ERROR = re.compile(r"(?:fatal )?error\b|invalid-syntax")
_WHOLE_ERRORS = 8
_MIN_ENTRIES = 4


@dataclass(eq=False)
class _Entry:
    path: str
    place: str
    message: str
    lines: list[Line]
    excerpt: list[Line]
    """The quoted source under the message, with its carets and hints."""
    lead: list[Line] = field(default_factory=list)
    """The lines above that name its function or test. Later entries in the same function share them."""
    complete: bool = True
    """False if the line after it is not understood, and so may be part of it."""

    @property
    def tail(self) -> list[Line]:
        """Its last part, to which any further line of it is added."""
        return self.excerpt or self.lines


def group(output: Output) -> bool:
    if not _PLACE.search(output.text):
        return False
    blocks = _parse(output.unclaimed())
    entries = [entry for block in blocks for entry in block]
    whole = [entry for entry in entries if entry.excerpt and _IS_ERROR.match(entry.message)][:_WHOLE_ERRORS]

    def movable(entry: _Entry) -> bool:
        # In a test run, a place and a message belong to the failure above them.
        if "tests" in output.families and (entry.lines[0].quoted or not re.match(r"\w*[Ww]arning", entry.message)):
            return False
        in_place = entry in whole or entry.message.startswith("note") or (output.lossless and _has_context(entry))
        return entry.complete and not in_place

    needed = {line for entry in entries if not movable(entry) for line in entry.lead}
    for block in blocks:
        moving = [entry for entry in block if movable(entry)]
        if len(moving) >= _MIN_ENTRIES:
            _regroup(output, moving, needed)
    return len(entries) >= _MIN_ENTRIES or bool(whole)


def drop_system_notes(output: Output) -> bool:
    """Cut a C++ compiler's notes on the standard library. The error and the caller's line stay."""
    if output.lossless or "/include/c++/" not in output.text:
        return False
    notes = [line for note in sections(output.unclaimed(), (_SYSTEM_NOTE, _SOURCE_GUTTER)) for line in note]
    cut(notes, "notes on the standard library")
    return bool(notes)


def _has_context(entry: _Entry) -> bool:
    return bool(entry.excerpt) or any(not line.text.startswith("*") and line.text != entry.path for line in entry.lead)


def _regroup(output: Output, entries: list[_Entry], needed: set[Line]) -> None:
    _add_labels(entries)
    folder = shared_folder([entry.path for entry in entries], keep_last=True)
    lossy = any(map(_has_context, entries))
    parts = [f"[these {len(entries)} are under {folder}]"] if folder else []
    parts.append(min(_by_message(entries, folder), _by_file(entries, folder), key=len))
    parts += [f"[excerpts and context cut for these {len(entries)}]"] * lossy
    lines = dict.fromkeys(line for entry in entries for line in entry.lead + entry.lines + entry.excerpt)
    ordered = sorted((line for line in lines if line not in needed), key=lambda line: line.number)
    if replace(ordered, "\n".join(parts)):
        output.lossy |= lossy


def _parse(lines: list[Line]) -> list[list[_Entry]]:
    """Read the entries, in blocks. A line that is not understood, such as a change of folder, ends a block."""
    blocks: list[list[_Entry]] = [[]]
    lead: list[Line] = []
    at = 0
    while at < len(lines):
        line, previous = lines[at], blocks[-1][-1] if blocks[-1] else None
        entry = _with_arrow(lines, at) or _on_one_line(lines, at) or _from_shellcheck(lines, at)
        entry = entry or _from_biome(lines, at) or _framed(lines, at) or _from_bandit(lines, at)
        entry = entry or _under_heading(lines, at, previous)
        if entry is None:
            at += 1
            if _LEAD.match(line.text) or (at < len(lines) and _under_heading(lines, at, None)):
                lead.append(line)
            elif line.blank:
                if previous and not lead and lines[at - 2] is previous.tail[-1]:
                    previous.tail.append(line)
            elif not _ASIDE.match(line.text):
                if previous:
                    previous.complete = bool(_CLOSING.match(line.text) or _UNDER_HEADING.match(previous.lines[0].text))
                    blocks.append([])
                lead = []
            continue
        at += len(entry.lines) + len(entry.excerpt)
        first = (lead or entry.lines)[0]
        if entry.message.startswith("note") and previous and previous.tail[-1].number + 1 == first.number:
            elsewhere = (entry.path, entry.place) != (previous.path, previous.place)
            previous.message += f"\n    {f'{entry.path}:{entry.place}: ' * elsewhere}{entry.message}"
            previous.tail.extend(lead + entry.lines)
            previous.excerpt += entry.excerpt
        else:
            entry.lead = lead or (previous.lead if previous and previous.path == entry.path else [])
            blocks[-1].append(entry)
        lead = []
    return blocks


def _under_heading(lines: list[Line], at: int, previous: _Entry | None) -> _Entry | None:
    row = _UNDER_HEADING.fullmatch(lines[at].text)
    above = lines[at - 1]
    continued = previous.path if previous and previous.lines[-1] is above else None
    if not (row and at and (continued or re.fullmatch(r"\S.*\.\w+", above.text))):
        return None
    return _Entry(continued or above.text, row["place"], re.sub(r" {2,}", " ", row["message"]), [lines[at]], [])


def _following(lines: list[Line], at: int, belongs: Callable[[str], object]) -> list[Line]:
    end = at + 1
    while end < len(lines) and lines[end].number == lines[end - 1].number + 1 and belongs(lines[end].text):
        if _CRASH.match(lines[end].text):
            break
        end += 1
    return lines[at + 1 : end]


def _with_arrow(lines: list[Line], at: int) -> _Entry | None:
    arrow = _ARROW.fullmatch(lines[at + 1].text) if at + 1 < len(lines) else None
    if not arrow or lines[at].indent or lines[at].blank:
        return None
    excerpt = _following(lines, at + 1, _EXCERPT.match)
    return _Entry(arrow["path"], arrow["place"], lines[at].text, lines[at : at + 2], excerpt)


def _on_one_line(lines: list[Line], at: int) -> _Entry | None:
    line = lines[at]
    if not (_PLACE.search(line.text) and (match := _one_line_entry(line.text))):
        return None
    message = match.groupdict().get("level", "") + match["message"]
    entry = _Entry(match["path"], match["place"].replace(",", ":"), message, [line], [])
    below = lines[at + 1 : at + 4]
    underlined = [_CARETS.fullmatch(other.text) is not None for other in below[1:]]
    if underlined[:1] == [True]:  # javac, flake8, rubocop
        entry.excerpt = below[:2] + _following(lines, at + 2, re.compile(r" +\w[\w ]*: ").match)
    elif underlined == [False, True] and below[0].blank and below[1].text[:1].isdigit():  # tsc --pretty
        entry.excerpt = below
    elif below and _SOURCE_GUTTER.match(below[0].text):
        entry.excerpt = _following(lines, at, _EXCERPT.match)
    else:
        deeper = " " * (line.indent + 1), " " * line.indent + "\xa0", "\t"
        more = _following(lines, at, lambda text: text.startswith(deeper) and not _one_line_entry(text))
        entry.lines += more
        entry.message += "".join(f"\n  {other.text}" for other in more)
    return entry


def _one_line_entry(text: str) -> re.Match[str] | None:
    return next((match for pattern in _ONE_LINE if (match := pattern.fullmatch(text))), None)


def _from_shellcheck(lines: list[Line], at: int) -> _Entry | None:
    match = _SHELLCHECK.fullmatch(lines[at].text)
    excerpt = _following(lines, at, _SHELLCHECK_TEXT.match) if match else []
    findings = [finding[0] for line in excerpt[1:] if (finding := re.search(r"SC\d{4}\b.*", line.text))]
    if not match or not findings or len(findings) < len(excerpt) - 1:
        return None
    after = at + len(excerpt) + 1
    if after + 1 < len(lines) and lines[after + 1].text.startswith("Did you mean:"):
        suggestion = _following(lines, after, _SHELLCHECK_TEXT.match)
        excerpt += [lines[after], *suggestion] if len(suggestion) == 2 else []
    return _Entry(match["path"], match["place"], "\n  ".join(dict.fromkeys(findings)), [lines[at]], excerpt)


def _from_biome(lines: list[Line], at: int) -> _Entry | None:
    match = _BIOME.fullmatch(lines[at].text)
    body = _following(lines, at, lambda text: not text[:1].strip()) if match else []
    signed = _SIGNED.fullmatch(body[1].text) if len(body) > 1 else None
    if not match or not signed:
        return None
    message = f"{_LEVELS[signed[1]]} {match['rule']}: {signed[2]}"
    return _Entry(match["path"], match["place"], message, [lines[at], *body[:2]], body[2:])


def _framed(lines: list[Line], at: int) -> _Entry | None:
    signed = _SIGNED.fullmatch(lines[at].text)
    frame = _FRAME.fullmatch(lines[at + 1].text) if signed and at + 1 < len(lines) else None
    if not signed or not frame:
        return None
    excerpt = _following(lines, at + 1, re.compile(r" +\S").match)
    return _Entry(frame["path"], frame["place"], f"{_LEVELS[signed[1]]} {signed[2]}", lines[at : at + 2], excerpt)


def _from_bandit(lines: list[Line], at: int) -> _Entry | None:
    if not lines[at].text.startswith(">> Issue: "):
        return None
    details = _following(lines, at, lambda text: text.startswith("   "))
    where = _BANDIT.fullmatch(details[-1].text) if details else None
    if not where:
        return None
    excerpt = _following(lines, at + len(details), re.compile(r"\d+\t|$|-{50}$").match)
    message = f"{lines[at].text.removeprefix('>> Issue: ')} ({' '.join(details[0].text.split())})"
    return _Entry(where["path"], where["place"], message, [lines[at], *details], excerpt)


def _add_labels(entries: list[_Entry]) -> None:
    """Add the hints in each excerpt to its message: all for an error, and one for each kind of warning."""
    warnings: dict[str, list[tuple[_Entry, str, str]]] = {}
    for entry in entries:
        found = (_LABEL.fullmatch(line.text) for line in entry.excerpt)
        labels = [label[label.lastindex or 0] for label in found if label]
        words = [label for label in dict.fromkeys(labels) if not _BOILERPLATE.match(label)]
        rules = [name[1] for label in labels if (name := re.search(r"(?:\.html#|`#\[\w+\((?:clippy::)?)(\w+)", label))]
        rule = f" [{rules[0]}]" if rules else ""
        if _IS_ERROR.match(entry.message):
            entry.message += rule + "".join(f"\n    {label}" for label in words if label not in entry.message)
        else:
            warnings.setdefault(entry.message, []).append((entry, rule, words[0] if words else ""))
    for message, alike in warnings.items():
        first, rule, hint = alike[0]
        if hint and any(other != hint for *_, other in alike):
            hint = f"for {first.path}:{first.place}, {hint}"
        for entry, *_ in alike:
            entry.message = message + rule + (f" ({hint})" if hint else "")


def _by_message(entries: list[_Entry], folder: str) -> str:
    groups = grouped((entry.message, (entry.path.removeprefix(folder), entry.place)) for entry in entries)
    return "\n".join(
        f"{message}\n  at " + " ".join(f"{path}:{','.join(found)}" for path, found in grouped(places).items())
        for message, places in groups.items()
    )


def _by_file(entries: list[_Entry], folder: str) -> str:
    groups = grouped((entry.path.removeprefix(folder), (entry.message, entry.place)) for entry in entries)
    return "\n".join(
        path + "".join(f"\n  {','.join(at)} " + text.replace("\n", "\n  ") for text, at in grouped(places).items())
        for path, places in groups.items()
    )
