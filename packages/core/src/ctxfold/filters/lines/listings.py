"""find, ls, tree and grep: each folder, file and column named once. Paths stay derivable, and hits exact."""

import posixpath
import re
from collections import Counter
from itertools import groupby

from ctxfold.filters.output import LEAST_CAP, Line, Output, adjacent, cut, merge, replace
from ctxfold.filters.overflow import clip
from ctxfold.history.actions.shell.reads import SEARCHERS
from ctxfold.text.pack import runs

_PATH = re.compile(r"(?=.*[^\W\d])[\w.@~/\[(+-][\w.@~/\[\]()+=%$-]*")
_NAME = re.compile(r"[^\s<]+")
_BRANCH = re.compile(r"((?:[│|][ \xa0]{1,3}|[ \xa0]{2})*+)(?:[├└]─[─┬]|[|`+\\]--) (.*)")
_LONG_ROW = re.compile(r"([-dlcbps][-rwxsStT]{9}[.+@]? +\d+ +\S+ +\S+) +([\d.,]+[BKMGT]?) +(\S+ +\d+ +[\d:]{4,5}) (.*)")
_LISTERS = ("find", "fd", "ls", "rg", "grep", "git ls-files", "git ls-tree", "git diff", "locate")
_MIN_RUN = 5
_ORDINARY_FROM_TOOL = 100  # paths
_SHARED_FOLDER = 16  # characters

_NUMBERED_HIT = re.compile(r"([^\s:][^:\t]{0,500}):(\d+:)")
_CONTEXT_LINE = re.compile(r"([^\s:]{1,500}?\.\w+)-\d+-")
_NUMBERED_LINE = re.compile(r"\d+[:-]")
_BARE_HIT = re.compile(r"([^\s:]{1,500})(?=:)")
_FILE = re.compile(r"[^\"'=,]*/[^\"'=]*|[\w.@+-]*\.[A-Za-z]\w{0,9}|[A-Z][a-z]+file")
_DIAGNOSTIC = re.compile(r"(?:\d+:)? (?:fatal|error|warning|note|[A-Z]{1,4}\d{3,4})\b|\d+: \S")
_HEADED_OPENING = re.compile(r"Found \d+ matches.*\n.+:\n  Line \d+: ")
_HEADED_HIT = re.compile(r"  Line (\d+): (.*)", re.S)
_HITS_PER_FILE = 3
_HIT_WIDTH = 400


def compact(output: Output) -> bool:
    lines = output.unclaimed()
    found = [
        _compact_paths(output, lines),
        _compact_recursive(output),
        ("─" in output.text or "-- " in output.text) and _compact_tree(output.unclaimed()),
        ("rw" in output.text or "r-" in output.text) and _compact_long_format(output.unclaimed()),
    ]
    if any(found) and output.overflows():
        for line in lines:
            line.exact = False  # a listing, unlike code, may lose its middle
    return any(found)


def shared_folder(paths: list[str], *, keep_last: bool = False) -> str:
    """The folder that all paths are in, if it is long enough to be worth stating once."""
    folder = posixpath.commonprefix([path.rstrip("/") for path in paths]).rpartition("/")[0]
    if keep_last:
        folder = folder.rpartition("/")[0]
    return f"{folder}/" if len(folder) >= _SHARED_FOLDER and len(set(paths)) >= 3 else ""


def _compact_paths(output: Output, lines: list[Line]) -> bool:
    """Join paths as `folder/: one two`, in order. Names with spaces stay apart, since they would be ambiguous."""
    paths = (line for line in lines if " " not in line.text and len(line.text) < 1000 and _PATH.fullmatch(line.text))
    found = False
    for run in adjacent(paths):
        nested = sum("/" in line.text for line in run)
        if len(run) < _MIN_RUN or not nested or (nested < len(run) * 0.8 and not output.intent.runs(*_LISTERS)):
            continue
        found = True
        if not output.intent.shell and len(run) <= _ORDINARY_FROM_TOOL:
            continue  # a tool that finds files is called for paths to copy into the next call
        root = shared_folder([line.text for line in run])
        for line in run:
            line.text, line.exact = line.text.removeprefix(root), True
        for folder, members in groupby(run, key=lambda line: line.text.rstrip("/").rpartition("/")[0]):
            group = list(members)
            if folder and len(group) > 1:
                replace(group, f"{folder}/: " + " ".join(line.text[len(folder) + 1 :] for line in group))
        if root:
            run[0].text = f"[these {len(run)} are under {root}]\n{run[0].text}"
    return found


def _compact_recursive(output: Output) -> bool:
    """For `ls -R`, put the names on the line of their folder."""
    if not output.intent.runs("ls"):
        return False
    found = False
    for run in adjacent(output.unclaimed()):
        for section in runs(run, lambda above, _: not above.blank):
            heading, *names = [line.text for line in section if not line.blank] or [""]
            if heading.endswith(":") and _PATH.fullmatch(heading[:-1]) and all(map(_NAME.fullmatch, names)):
                section[0].text, section[0].exact = " ".join([heading, *names]), True
                merge(section[1:])
                found = True
    return found


def _compact_tree(lines: list[Line]) -> bool:
    """Replace drawn branches with indentation, and put a folder's plain files on one line."""
    branches = {line: branch for line in lines if (branch := _BRANCH.fullmatch(line.text))}
    # A remark inside a tree splits it, and the depths of one part say nothing of the other's.
    remarks = {line.number for line in lines if line not in branches and re.match(r"[│|]|\s+\S", line.text)}
    whole = (run for run in adjacent(branches) if remarks.isdisjoint((run[0].number - 1, run[-1].number + 1)))
    trees = [run for run in whole if len(run) >= _MIN_RUN * 2]
    for run in trees:
        widths = sorted({len(branches[line][1]) for line in run})
        levels = {width: level for level, width in enumerate(widths, 1)}
        depths = [levels[len(branches[line][1])] for line in run]
        rows = [
            (line, depth, depth >= following and not re.search(r"[, #]", branches[line][2]))
            for line, depth, following in zip(run, depths, [*depths[1:], 0], strict=True)
        ]
        for (depth, _), members in groupby(rows, key=lambda row: (row[1], row[2] or row[0])):
            group = [line for line, _, _ in members]
            replace(group, "  " * depth + ", ".join(branches[line][2] for line in group))
    return bool(trees)


def _compact_long_format(lines: list[Line]) -> bool:
    rows = {line: row for line in lines if (row := _LONG_ROW.fullmatch(line.text))}
    if len(rows) < _MIN_RUN:
        return False
    fields = [(" ".join(row[1].split()), row[2], " ".join(row[3].split()), row[4]) for row in rows.values()]
    usual = [Counter(row[column] for row in fields).most_common(1)[0] for column in (0, 2)]
    defaults = [value for value, count in usual if count >= 3]
    for line, (owner, size, date, name) in zip(rows, fields, strict=True):
        line.text = " ".join([*(field for field in (owner, size, date) if field not in defaults), name])
        line.exact = True
    if defaults:
        first = next(iter(rows))
        first.text = f"[unless shown: {', '.join(defaults)}]\n{first.text}"
    return True


def group_hits(output: Output) -> bool:
    searched = output.intent.runs(*SEARCHERS)
    if output.intent.shell and not searched:
        return False
    lines = output.editable()
    paths = _paths(lines, bare=searched)
    if not searched:
        messages = (line.text[len(path) + 1 :].partition(":")[2] for line, path in paths.items())
        if not paths or sum(_DIAGNOSTIC.match(message) is not None for message in messages) * 2 > len(paths):
            return False
        paths = _with_context(lines, paths)
        if len(paths) < sum(line.text != "--" for line in lines) * 0.8:
            return False
    alone = output.intent.only_runs(*SEARCHERS) or not searched
    if alone and output.overflows():
        _thin_out(output, paths)
    # A search of one file prints no name, and its hits must not seem to continue those of the search before.
    nameless = {line.number for line in lines if line not in paths and _NUMBERED_LINE.match(line.text)}
    for run in adjacent(paths):
        if run[-1].number + 1 not in nameless:
            _lay_out(run, paths)
    for line in lines if alone and paths else paths:
        line.exact = True
    return bool(paths)


def has_headed_hits(output: Output) -> bool:
    """Whether a harness's search tool has already put the hits under their files, as `  Line 12: text`."""
    return _HEADED_OPENING.match(output.text) is not None


def tighten_headed_hits(output: Output) -> bool:
    if not has_headed_hits(output):
        return False
    merge(line for line in output.lines if not line.text)
    for line in output.lines:
        if hit := _HEADED_HIT.match(line.text):
            line.text = f"{hit[1]}:{hit[2]}"
        line.exact = True
    return True


def _paths(lines: list[Line], *, bare: bool) -> dict[Line, str]:
    """The file of each hit. Without line numbers, `word:` may be matched text, so all lines must agree."""
    for pattern in (_NUMBERED_HIT, _BARE_HIT) if bare else (_NUMBERED_HIT,):
        hits = ((line, hit[1]) for line in lines if (hit := pattern.match(line.text)))
        # A name that ends in a digit may be the start of a time: `2026/01/02 10:15:` is no line 15 of a file.
        paths = {line: path for line, path in hits if _FILE.fullmatch(path) and not path[-1].isdigit()}
        if paths and (pattern is _NUMBERED_HIT or len(paths) >= len(lines) * 0.9):
            return paths
    return {}


def _with_context(lines: list[Line], hits: dict[Line, str]) -> dict[Line, str]:
    """Add the `path-12-text` lines around the hits."""
    names = {path.rpartition("/")[2] for path in hits.values()}
    paths = {}
    for line in lines:
        context = _CONTEXT_LINE.match(line.text)
        if context and context[1].rpartition("/")[2] in names:
            paths[line] = context[1]
        elif line in hits:
            paths[line] = hits[line]
    return paths


def _thin_out(output: Output, paths: dict[Line, str]) -> None:
    """Fit hits under the cap: clip long lines, and then give each file an equal share."""
    for line, path in paths.items():
        line.text = path + clip(line.text[len(path) :], _HIT_WIDTH)
    output.lossy = True
    files = [list(hits) for _, hits in groupby(paths, key=paths.get)]
    size = sum(len(line.text) - len(path) for line, path in paths.items())
    if output.overflows(size):
        share = max(_HITS_PER_FILE, len(paths) * LEAST_CAP // size // len(files))
        for hits in files:
            cut(hits[share:] if len(hits) > share + 2 else (), "more hits in this file")


def _lay_out(run: list[Line], paths: dict[Line, str]) -> None:
    files = _by_file(run, paths)
    folder = shared_folder([path for path, _ in files], keep_last=True)
    for path, hits in files:
        name = path.removeprefix(folder)
        if len(hits) == 1:
            hits[0].text = name + hits[0].text[len(path) :]
            continue
        for hit in hits:
            if not hit.cut:
                rest = hit.text[len(paths[hit]) :]
                hit.text = rest[1:] if _NUMBERED_LINE.match(rest, 1) else rest
        hits[0].text = f"{name}\n{hits[0].text}"
    if folder:
        run[0].text = f"[these {len(dict(files))} files are under {folder}]\n{run[0].text}"


def _by_file(run: list[Line], paths: dict[Line, str]) -> list[tuple[str, list[Line]]]:
    """Group hits by file. Some tools give a hit's path from the project, and its context's from the root."""
    files: list[tuple[str, list[Line]]] = []
    for line in run:
        short, long = sorted((paths[line], files[-1][0] if files else ""), key=len)
        is_from_root = short and long.startswith("/") and long.endswith(f"/{short}")
        if short == long or (is_from_root and _follows(files[-1][1][-1], line, paths)):
            files[-1][1].append(line)
            files[-1] = long, files[-1][1]
        else:
            files.append((paths[line], [line]))
    return files


def _follows(above: Line, line: Line, paths: dict[Line, str]) -> bool:
    first, second = (_NUMBERED_LINE.match(one.text, len(paths[one]) + 1) for one in (above, line))
    return bool(first and second and int(first[0][:-1]) + 1 == int(second[0][:-1]))
