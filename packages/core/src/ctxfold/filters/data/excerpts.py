"""Cut a long text to its outline and the passages that match the task: exact, in order, with the gaps marked."""

import re
from collections.abc import Sequence
from itertools import groupby

from ctxfold.filters import size_of
from ctxfold.text.markers import line_range
from ctxfold.text.pack import pack
from ctxfold.text.passages import Passage, passages
from ctxfold.text.search import Index

_SOURCE = re.compile(
    r"^(?:(?:#+ )?(?:\d{1,3}[.)]|\[\d{1,3}\]) [^\n]{0,300}|(?:url|source|link)[a-z ]{0,7}: )?https?://", re.I | re.M
)
_PASSAGE = 600  # characters
_MARKER_TOKENS = 10
_SMALLEST_GAP = 80  # characters
# Shares of the room.
_OUTLINE = 0.2
_WHOLE_TABLE = 0.8


def excerpt(text: str, topics: Sequence[str], room: float, first_line: int | None) -> str:
    """The outline and best passages, in about `room` tokens. Each topic counts twice as much as the next."""
    parts = passages(text, _PASSAGE)
    texts = [text[part.start : part.end] for part in parts]
    per_character = size_of(text) / len(text)
    sizes = [len(one) * per_character for one in texts]
    needs = _with_sources(parts, texts)
    heads = _table_heads(parts, sizes, room * _WHOLE_TABLE)
    for at, head in heads.items():
        needs[head].append(at)

    outline = sorted((at for at, part in enumerate(parts) if part.kind == "heading"), key=lambda at: parts[at].depth)
    kept = pack(outline, sizes.__getitem__, needs.__getitem__, room * _OUTLINE, gap=_MARKER_TOKENS)
    room -= sum(sizes[at] + _MARKER_TOKENS for at in kept)
    ranked = dict.fromkeys(heads.get(at, at) for at in _ranked(parts, texts, topics))
    shown = set(pack(ranked, sizes.__getitem__, needs.__getitem__, room, kept=kept, gap=_MARKER_TOKENS))

    written, line = [], first_line
    for stays, run in groupby(range(len(parts)), key=shown.__contains__):
        piece = "".join(texts[at] for at in run)
        written.append(piece if stays or len(piece) <= _SMALLEST_GAP else _marker(piece, line))
        line = line and line + piece.count("\n")
    return "".join(written)


def _with_sources(parts: list[Passage], texts: list[str]) -> list[list[int]]:
    """What each passage needs, with the address that it stands under, so that it is not credited to another."""
    needs = [list(part.needs) for part in parts]
    sources = {at for at, text in enumerate(texts) if _SOURCE.search(text)}
    # An address needs only its titles, and they need no earlier address: or each result would need all before it.
    titles: set[int] = set()
    for at in reversed(range(len(parts))):
        if at in sources or at in titles:
            needs[at] = [one for one in needs[at] if parts[one].kind != "prose"]
            titles.update(needs[at])
    source: list[int] = []
    for at in range(len(parts)):
        source = [at] if at in sources else source
        needs[at] += [] if at in titles else source
    return needs


def _table_heads(parts: list[Passage], sizes: list[float], most: float) -> dict[int, int]:
    """For each piece of a table small enough to stay whole, the first piece. Part of a table would be miscounted."""
    tables: list[list[int]] = []
    for at in (at for at, part in enumerate(parts) if part.kind == "table"):
        if tables and tables[-1][-1] == at - 1 and parts[at].needs[-1:] == (tables[-1][0],):
            tables[-1].append(at)
        else:
            tables.append([at])
    return {at: table[0] for table in tables if sum(sizes[at] for at in table) <= most for at in table}


def _ranked(parts: list[Passage], texts: list[str], topics: Sequence[str]) -> list[int]:
    relevance = Index(texts).relevance(topics, decay=0.5)
    worth, heading = [], 0.0
    for at, part in enumerate(parts):
        heading = relevance[at] if part.kind == "heading" else heading * 0.9
        # An answer often stands under or beside the words that ask for it, and a page's opening says what it is.
        beside = max(relevance[max(at - 1, 0) : at + 2])
        worth.append(relevance[at] + heading / 2 + beside / 4 + 1 / (1 + (part.start / _PASSAGE / 2) ** 2))
    return sorted(range(len(parts)), key=lambda at: -worth[at])


def _marker(gap: str, first: int | None) -> str:
    where = "" if first is None else ", " + line_range(first, gap[:-1].count("\n") + 1)
    return f"[{len(gap)} characters cut{where}]" + ("\n" if gap.endswith("\n") else " ")
