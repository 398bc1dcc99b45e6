"""A search result that the model can already see, word for word under the same address, becomes that address."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ctxfold.arrival.sources import Source

_URL = re.compile(r"https?://(?:[^\s\"'<>()\]\\]|\([^\s()]*\))+")
_OPENING = re.compile(r" {0,3}((?:#+ )?(?:\d{1,3}[.)]|\[\d{1,3}\]) |- (?=\[)|(?=title: ))", re.I)
_ROW = re.compile(r"(?:\[|\{\")(?:.*[,:\[])?\"(https?://[^\"]+)\"")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_AS_ABOVE = "[as above]"
_WORTH_A_MARKER = 80  # characters
_HEAD = 3  # lines in which a result gives its address

_indexes: WeakKeyDictionary[Source, dict[str, list[str]]] = WeakKeyDictionary()


class _Hit(NamedTuple):
    start: int
    end: int
    url: str
    rank: str | None
    """What it opens with, such as `3. `; None for a row of JSON."""
    text: str


def without_seen(text: str, sources: Sequence[Source]) -> str:
    lines = text.split("\n")
    hits = list(_hits(lines)) if "://" in text else []
    indexes = [index for source in sources if (index := _index(source))] if len(hits) > 1 else []
    for hit in reversed(hits):
        earlier = [seen for index in indexes for seen in index.get(hit.url, ())]
        if hit.rank is None:
            lines[hit.start] = _without_strings_of(earlier, hit)
        elif hit.text in earlier and len(hit.text) > len(hit.url) + _WORTH_A_MARKER:
            lines[hit.start : hit.end] = [f"{hit.rank}{hit.url} {_AS_ABOVE}"]
    return "\n".join(lines)


def _without_strings_of(earlier: list[str], row: _Hit) -> str:
    """The row keeps its shape, and what differs from search to search, such as a score."""
    seen = {text for other in earlier for text in _STRING.findall(other) if len(text) > len(row.url) + _WORTH_A_MARKER}
    return _STRING.sub(lambda found: f'"{_AS_ABOVE}"' if found[0] in seen else found[0], row.text)


def _index(source: Source) -> dict[str, list[str]]:
    index = _indexes.get(source)
    if index is None:
        index = {}
        for hit in _hits(source.lines.raw) if any("://" in line for line in source.lines.raw) else ():
            index.setdefault(hit.url, []).append(hit.text)
        _indexes[source] = index
    return index


def _hits(lines: list[str]) -> Iterator[_Hit]:
    rows = [_Hit(at, at + 1, row[1], None, line) for at, line in enumerate(lines) if (row := _ROW.match(line))]
    if rows:
        yield from (row for row in rows if row.text.count('"http') <= _HEAD)
        return
    ranks = {at: found[1] for at, line in enumerate(lines) if (found := _OPENING.match(line))}
    urls = {at: found[0] for at in ranks if (found := _URL.search("\n".join(lines[at : at + _HEAD])))}
    for start, end in pairwise([*urls, len(lines)]):
        text = "\n".join(lines[start:end]).strip().removeprefix(ranks[start])
        if urls[start] in text:
            yield _Hit(start, end, urls[start], ranks[start], text)
