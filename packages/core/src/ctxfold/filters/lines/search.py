"""grep and its like: each file named once, above its hits, whose text stays exact."""

import posixpath
import re
from itertools import groupby

from ctxfold.filters import overflow
from ctxfold.filters.intent import SEARCHERS
from ctxfold.filters.page import Line, Page, adjacent, cut

PROGRAMS = SEARCHERS

_NUMBERED_HIT = re.compile(r"([^\s:][^:\t]{0,500}):(\d+:)")
_BARE_HIT = re.compile(r"([^\s:]{1,500})(?=:)")
_PATH = re.compile(r"[^\"'=,]*/[^\"'=]*|[\w.@+-]*\.[A-Za-z]\w{0,9}|[A-Z][a-z]+file")
_DIAGNOSTIC = re.compile(r"(?:\d+:)? (?:fatal|error|warning|note|[A-Z]{1,4}\d{3,4})\b|\d+: \S")
_SHARED_FOLDER = 24  # characters
_HITS_PER_FILE = 3
_HIT_WIDTH = 400


def group_hits(page: Page) -> bool:
    searched = page.intent.runs(*PROGRAMS)
    if page.intent.shell and not searched:
        return False
    lines = [line for line in page.shown() if not line.exact]
    paths = _paths(lines, bare=searched)
    if not searched and (len(paths) < len(lines) * 0.8 or _are_diagnostics(paths)):
        return False
    alone = page.intent.only_runs(*PROGRAMS) or not searched
    if alone and not page.lossless and page.size() > overflow.CAP:
        _thin_out(page, paths)
    for run in adjacent(paths):
        _lay_out(run, paths)
    for line in lines if alone and paths else paths:
        line.exact = True
    return bool(paths)


def _paths(lines: list[Line], *, bare: bool) -> dict[Line, str]:
    """The file of each hit. Without line numbers, `word:` may be matched text, so all lines must agree."""
    for pattern in (_NUMBERED_HIT, _BARE_HIT) if bare else (_NUMBERED_HIT,):
        hits = ((line, pattern.match(line.text)) for line in lines)
        paths = {line: hit[1] for line, hit in hits if hit and _PATH.fullmatch(hit[1])}
        if paths and (pattern is _NUMBERED_HIT or len(paths) >= len(lines) * 0.9):
            return paths
    return {}


def _are_diagnostics(paths: dict[Line, str]) -> bool:
    rests = (line.text[len(path) + 1 :].partition(":")[2] for line, path in paths.items())
    return sum(_DIAGNOSTIC.match(rest) is not None for rest in rests) * 2 > len(paths)


def _thin_out(page: Page, paths: dict[Line, str]) -> None:
    """Above the cap, long lines are clipped, and then each file keeps an equal share of hits."""
    for line, path in paths.items():
        line.text = path + overflow.clip(line.text[len(path) :], _HIT_WIDTH)
    page.lossy = True
    files = [list(hits) for _, hits in groupby(paths, key=paths.get)]
    size = sum(len(line.text) - len(path) for line, path in paths.items())
    if size > overflow.CAP:
        share = max(_HITS_PER_FILE, len(paths) * overflow.SHELL_CAP // size // len(files))
        for hits in files:
            cut(hits[share:] if len(hits) > share + 2 else (), "more hits in this file")


def _lay_out(run: list[Line], paths: dict[Line, str]) -> None:
    files = [(path, list(hits)) for path, hits in groupby(run, key=paths.__getitem__)]
    folder = posixpath.commonprefix([path for path, _ in files]).rpartition("/")[0]
    if len(folder) < _SHARED_FOLDER or len(files) < 3:
        folder = ""
    for path, hits in files:
        name = path.removeprefix(f"{folder}/") if folder else path
        if len(hits) == 1:
            hits[0].text = name + hits[0].text[len(path) :]
            continue
        for hit in hits:
            if not hit.cut:
                hit.text = hit.text[len(path) + bool(_NUMBERED_HIT.match(hit.text)) :]
        hits[0].text = f"{name}\n{hits[0].text}"
    if folder:
        run[0].text = f"[under {folder}/]\n{run[0].text}"
