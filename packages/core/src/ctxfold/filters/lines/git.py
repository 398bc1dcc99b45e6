"""Diffs, with every hunk of source exact, and what git prints around them: log, status and summaries of files."""

import re
from itertools import groupby

from ctxfold.filters.output import Line, Output, adjacent, cut, merge, replace, sections

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_HEADER = re.compile(
    r"index |--- |\+\+\+ |(?:new|deleted) file mode |(?:old|new) mode |(?:dis)?similarity |(?:rename|copy) (?:from|to) "
)
_GENERATED = re.compile(
    r"(?:Cargo|Gemfile|Pipfile|Podfile|Chart|composer|poetry|uv|pdm|pixi|yarn|bun|deno|flake|mix|pubspec)\.lock"
    r"|gradle\.lockfile|package-lock\.json|packages\.lock\.json|pnpm-lock\.yaml|\.terraform\.lock\.hcl"
    r"|npm-shrinkwrap\.json|go\.(?:work\.)?sum|Package\.resolved|.*\.min\.(?:js|css)|.*\.(?:js|css)\.map"
)
# The start of a hunk that is not laid out anew, and its lines: in a graph of commits, `diff`, and `diff -c`.
_OTHER_HUNKS = (
    (re.compile(r"[| ]++@@+ -\d"), re.compile(r"[| ]*+[-+\\]|[| ]*  |[| ]++$")),
    (re.compile(r"\d+(?:,\d+)?[acd]\d+(?:,\d+)?$"), re.compile(r"[<>\\] |[<>]$|---$")),
    (re.compile(r"\*{15}(?: |$)"), re.compile(r"[-+! \\] |\*\*\* \d|--- \d")),
)
_OTHER_SIGNS = (" diff --git ", "\n< ", "\n> ", "\n***************")
_SMALL_CHANGE = 20  # lines

_COMMIT = re.compile(r"commit ([0-9a-f]{40}|[0-9a-f]{64})( \(.*\))?")
_AUTHOR = re.compile(r"Author: +(.*)")
_DATE = re.compile(r"Date: +(?:[A-Z][a-z]{2} (?=[A-Z]))?(.*)")
_STAT = re.compile(r" ([^|]+)\| +(\d+ ?[+-]*|Bin.*)")
_STATUS_HEADING = re.compile(
    r"(?:Changes to be committed|Changes not staged for commit|Untracked files|Unmerged paths):"
)
_HINT = re.compile(r'  \((?:use "git (?:add|restore|rm|reset|checkout|push|pull)\b|commit or discard ).*\)')
_STATE = re.compile(r"\t([a-z][a-z ]+:) ++(.*)")
_MODE = re.compile(r" ((?:create|delete) mode \d{6}) (.*)")
_SIGNS = ("\nAuthor: ", "Changes ", "Untracked files:", "Unmerged paths:", " changed")
_SHORT_HASH = 10
_FEW_COMMITS = 3


def seal_other_hunks(output: Output) -> bool:
    hunks = sections(output.lines, *_OTHER_HUNKS) if any(sign in output.text for sign in _OTHER_SIGNS) else []
    changes = [line for hunk in hunks for line in hunk[1:]]
    for line in changes:
        line.exact = True
    return bool(changes)


def compact_diff(output: Output) -> bool:
    """Name each file twice and not four times, and give the changes to a lock file as a count."""
    if "\n@@" not in output.text and "diff --git " not in output.text:
        return False
    lines, at, found = output.lines, 0, False
    is_header_open = False
    files = output.text.count("diff --git ")
    while at < len(lines):
        path = ""
        if lines[at].text.startswith("diff --git "):
            path = lines[at].text.rpartition(" b/")[2]
            end = next((end for end in range(at + 1, len(lines)) if not _HEADER.match(lines[end].text)), len(lines))
            if not output.lossless:
                _shorten_header(lines[at:end], path, stands_alone=not is_header_open)
            at, is_header_open = end, not (end < len(lines) and lines[end].text.startswith("@@"))
        elif not lines[at].text.startswith("@@"):
            at += 1
            continue
        start = at
        while at < len(lines) and lines[at].text.startswith("@@"):
            at = _end_of_hunk(lines, at)
        hunks = lines[start:at]
        found = found or bool(hunks)
        name = path.rpartition("/")[2]
        asked_for = files == 1 and output.intent.names(name)
        if len(hunks) > _SMALL_CHANGE and _GENERATED.fullmatch(name) and not (output.lossless or asked_for):
            added, removed = (sum(line.text.startswith(sign) for line in hunks) for sign in "+-")
            cut((line for line in hunks if line.text[:1] in "@ +-\\"), f"generated file, +{added} -{removed}")
        for line in hunks:
            line.exact = True
    return found


def _shorten_header(header: list[Line], path: str, *, stands_alone: bool) -> None:
    """Drop the header lines that `git apply` does not need. After a header with no hunk, `diff --git` must stay."""
    if not header[-1].text.startswith("+++ "):
        return
    merge(line for line in header if line.text.startswith("index "))
    if stands_alone and [line.text for line in header[2:]] == [f"--- a/{path}", f"+++ b/{path}"]:
        merge(header[:1])


def _end_of_hunk(lines: list[Line], at: int) -> int:
    """Where a hunk ends, by its line counts. A merge's combined hunk has none, and ends with its signs."""
    counts = _HUNK.match(lines[at].text)
    old, new = (int(count or 1) for count in counts.groups()) if counts else (len(lines), len(lines))
    at += 1
    while at < len(lines):
        sign = lines[at].text[:1]
        if lines[at].text.startswith(("@@", "diff --")) or (sign != "\\" and old <= 0 and new <= 0):
            break
        if not counts and sign not in " +-\\":
            break
        old -= sign in " -"  # a line without a sign came from standard error
        new -= sign in " +"
        at += 1
    return at


def compact(output: Output) -> bool:
    if not any(sign in output.text for sign in _SIGNS):
        return False
    lines = output.unclaimed()
    return any([_compact_log(output, lines), _compact_status(lines), _compact_stat(lines)])


def _compact_log(output: Output, lines: list[Line]) -> bool:
    """One line for each commit's hash, date, author and subject. The body of its message stays."""
    starts = [at for at, line in enumerate(lines) if _COMMIT.fullmatch(line.text)]
    abbreviate = len(starts) > _FEW_COMMITS and not output.lossless
    addresses: dict[str, str] = {}
    for start in starts:
        header = [line for line in lines[start : start + 6] if not line.text.startswith("Merge: ")][:5]
        if len(header) < 5 or not header[3].blank or not header[4].text.startswith("    "):
            continue
        commit, author, date = _COMMIT.match(header[0].text), _AUTHOR.match(header[1].text), _DATE.match(header[2].text)
        if not (commit and author and date):
            continue
        name, _, address = author[1].partition(" <")
        who = name if addresses.get(name) == address else author[1]
        addresses[name] = address
        digest = commit[1][:_SHORT_HASH] if abbreviate else commit[1]
        replace(header, f"{digest}{commit[2] or ''} {date[1]} {who}: {header[4].text[4:]}")
        output.lossy |= abbreviate
        if start and lines[start - 1].blank:
            merge([lines[start - 1]])
        _seal_message(lines, lines.index(header[4], start) + 1)
    return bool(addresses)


def _seal_message(lines: list[Line], at: int) -> None:
    """Mark a commit message as exact. It may quote any output, which other filters must leave alone."""
    while at < len(lines) and (lines[at].blank or lines[at].text.startswith("    ")):
        if lines[at].blank:
            merge([lines[at]])
        lines[at].text, lines[at].exact = lines[at].text[2:], True
        at += 1


def _compact_status(lines: list[Line]) -> bool:
    """Drop the hints that every status repeats. Those on how to go on with a merge or rebase stay."""
    if not any(_STATUS_HEADING.fullmatch(line.text) for line in lines):
        return False
    merge(line for line in lines if _HINT.fullmatch(line.text))
    _state_once(lines, _STATE, "\t{}")
    return True


def _compact_stat(lines: list[Line]) -> bool:
    if not any(re.match(r" \d+ files? changed", line.text) for line in lines):
        return False
    for line in lines:
        if not line.exact and (stat := _STAT.fullmatch(line.text)):
            line.text, line.exact = f" {stat[1].rstrip()} | {stat[2]}", True
    _state_once(lines, _MODE, " {}:")
    return True


def _state_once(lines: list[Line], pattern: re.Pattern[str], heading: str) -> None:
    """Write a state such as "modified:" once for the paths that follow each other in it."""
    matches = {line: match for line in lines if not line.exact and (match := pattern.fullmatch(line.text))}
    for run in adjacent(matches):
        for state, members in groupby(run, key=lambda line: matches[line][1]):
            group = list(members)
            paths = [matches[line][2] for line in group]
            separator = "\n  " if any(" " in path for path in paths) else " "
            replace(group, separator.join([heading.format(state), *paths]))
