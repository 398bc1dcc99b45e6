"""Shorten prose that does not fit: first drop the addresses of links, then the passages that match the task least."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby

from ctxfold.filters import FilterContext, size_of
from ctxfold.text import tokens
from ctxfold.text.markers import line_range
from ctxfold.text.pack import pack
from ctxfold.text.passages import Passage, passages

NO_ADDRESSES = "[most links are shown without their address]\n"

_CODE = r"^[ \t]*+```(?s:.*?)(?:^[ \t]*+```|\Z)|`[^`\n]{1,500}+`"
_RESULT = r"^(?:#{1,6} |\d{1,3}\. )\[[^\n]{1,300}?\]\(https?:\S++[ \r]*+$"  # what the passages under it are cited by
_WORDS = r"\[(?P<words>(?:[^\[\]\n]|\[[^\[\]\n]{0,300}+\]){0,500}+)\]"
# `handlers[name](event)` is no link.
_ADDRESS = r"(?=https?:|mailto:|[/#]|\.\.?/|[\w/%-]{1,300}+(?:\?\w|\.(?:html?|php|md|png|jpe?g|svg|gif)\b))"
_TARGET = rf'\({_ADDRESS}(?:[^\s()]++|\([^\s()]*+\))++(?: "(?P<title>(?:[^"\\\n]|\\.){{0,500}}+)")?\)'
_IMAGE = re.compile(rf"{_CODE}|!{_WORDS}{_TARGET}", re.M)
_LINK = re.compile(rf"{_CODE}|{_RESULT}|{_WORDS}{_TARGET}", re.M)
_SOURCE = re.compile(
    r"^(?:(?:#+ )?(?:\d{1,3}[.)]|\[\d{1,3}\]) [^\n]{0,300}|(?:url|source|link)[a-z ]{0,7}: )?https?://", re.I | re.M
)
_PASSAGE = 600  # characters
_MARKER_TOKENS = 10
_SMALLEST_GAP = 80  # characters
_PROSE = 150  # characters in a line
# Shares of the room.
_FEW_ADDRESSES = 0.1
_WANTED_ADDRESSES = 0.01
_OUTLINE = 0.2
_WHOLE_TABLE = 0.8


def is_prose(text: str) -> bool:
    start = text[:200_000]
    paragraphs = (line for line in start.split("\n") if len(line) >= _PROSE and line.count(" ") * 10 > len(line))
    return sum(map(len, paragraphs)) * 2 > len(start)


def shortened(text: str, context: FilterContext, first_line: int | None) -> str:
    """Fit a page's text into the room. `first_line` numbers the lines in markers, if they are the original's."""
    lighter = without_addresses(text, context)
    notice = NO_ADDRESSES * (lighter != text)
    return notice + (lighter if context.fits(lighter) else _excerpt(lighter, context, first_line))


def without_addresses(text: str, context: FilterContext) -> str:
    """Drop the addresses of links, but for a few that match the task. Every line stays where it was."""
    from ctxfold.text.search import Index  # slow to load, and most output needs no search

    rest = _IMAGE.sub(lambda image: image[0] if image["words"] is None else f"![{_words_of(image)}]", text)
    bare = _unlinked(rest, lambda link: False)
    links = [link for link in _LINK.finditer(rest) if link["words"] is not None]
    is_index = sum(len(link["words"]) for link in links) * 2 > len(bare)
    if size_of(text) - size_of(bare) <= context.room * _FEW_ADDRESSES and (bare == text or context.fits(text)):
        return text
    if is_index and context.fits(rest):
        return rest
    scores = Index(link["words"] for link in links).scores(" ".join(context.topics())) if links else []
    firsts = {link[0]: at for at, link in reversed(list(enumerate(links))) if scores[at]}
    ranked = sorted(firsts.values(), key=lambda at: (-scores[at], at))
    wanted = pack(ranked, lambda at: tokens.count(links[at][0]), lambda _: (), context.room * _WANTED_ADDRESSES)
    starts = {links[at].start() for at in wanted}
    return _unlinked(rest, lambda link: link.start() in starts)


def _unlinked(text: str, stays: Callable[[re.Match[str]], bool]) -> str:
    def written(link: re.Match[str]) -> str:
        if link["words"] is None or stays(link):
            return link[0]
        words, before, after = _words_of(link), text[link.start() - 1 : link.start()], text[link.end() : link.end() + 1]
        if words.startswith("[") and words.endswith("]"):
            return words
        # Without its brackets, a footnote's number would be part of the sentence, or of the word beside it.
        touches = before.strip(" \t\n(*_\"'|“") or after.isalnum() or after == "["
        return f"[{words}]" if touches or (words.isdigit() and len(words) <= 3) else words

    return _LINK.sub(written, text)


def _words_of(link: re.Match[str]) -> str:
    return link["words"] or link["title"] or ""


def _excerpt(text: str, context: FilterContext, first_line: int | None) -> str:
    """The outline and the passages that match the task best: exact, in order, and with the gaps marked."""
    parts, room = passages(text, _PASSAGE), float(context.room)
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
    ranked = dict.fromkeys(heads.get(at, at) for at in _ranked(parts, texts, context.topics()))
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
    from ctxfold.text.search import Index

    relevance = Index(texts).relevance(topics, decay=0.5)  # each topic counts twice as much as the next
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
