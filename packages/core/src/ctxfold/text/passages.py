"""A text as consecutive passages, each with the earlier ones without which it could mean something else.

Anything that looks like a heading or a lead-in is taken for one: a wrong guess only keeps a line more.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from ctxfold.text import sentences

Kind = Literal["heading", "lead", "prose", "item", "table", "code"]

_LINE = re.compile(r"[^\n]*+\n(?:[ \t\r]*+\n)*+|[^\n]++")  # with the blank lines after it
_HEADING = re.compile(r" {0,3}(#{1,6}|={2,6}) ")
_UNDERLINE = re.compile(r"(?:={3,}+|-{3,}+)\s*+\Z")
_ITEM = re.compile(r"([ \t]*+)(?:[-*+•–]|\d{1,3}[.)]|[a-zA-Z]\))[ \t]")
_FENCE = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)")
_SPEAKER = re.compile(r"^[^\n]{1,60}?(?:: |：)", re.M)  # or any other label
_CLOSERS = " \t\r\n*_\"'”’»)"
_LONGEST_TITLE = 80  # characters
_BRIEF = 160
_LONGEST_RUN = 8
_LONGEST_HEADING = 400
_WHOLE_CODE = 5  # times the length of a passage


class Passage(NamedTuple):
    start: int
    end: int
    kind: Kind
    depth: int = 0
    """The level of a heading, or the indentation of an item."""
    needs: tuple[int, ...] = ()
    """The places of its heading, its lead-in, its speaker, the item that it is under and its table's header."""


def passages(text: str, length: int | None = None) -> list[Passage]:
    """Split a text into passages that together are all of it. With a `length` in characters, much longer paragraphs are
    cut between sentences, and tables and code between lines."""
    found: list[Passage] = []
    headings: list[int] = []
    leads: list[int] = []
    items: list[int] = []
    brief: list[int] = []
    opener: tuple[int, ...] = ()
    speaker: list[int] = []
    for block in _blocks(text):
        place, before, own_text = len(found), found[-1].kind if found else None, text[block.start : block.end]
        if block.kind == "heading":
            headings, leads = [at for at in headings if found[at].depth < block.depth], []
        if block.kind == "item" or (items and own_text[0] in " \t"):
            depth = len(own_text) - len(own_text.lstrip(" \t"))
            opener = opener if items or not found else (place - 1,)
            items = [at for at in items if found[at].depth < depth]
        else:
            items, opener = [], (place - 1,) if found and block.kind in ("table", "code") else ()
        if block.kind == "lead" and not items:  # one that another follows at once stands over all that come
            leads = [place - 1] * 2 if before == "lead" else leads
            above = [*headings[-1:], *leads[:-1]]
        else:
            above = [*headings[-1:], *leads[-1:], *opener, *items[-1:]]
        # Short paragraphs in a row may be a list, and any of them its lead-in.
        if block.kind == "prose":
            above += brief[-1:] if len(brief) <= _LONGEST_RUN else brief[:1]
        brief = [*brief[: _LONGEST_RUN + 1], place] if block.kind == "prose" and len(own_text) <= _BRIEF else []
        own: list[int] = []
        for start, end in pairwise(_cuts(text, block, length)):
            # In pasted talk, words are those of the last speaker who was named.
            named = _SPEAKER.search(text, start, end) if block.kind == "prose" else None
            speaker = [] if block.kind == "heading" or (named and named.start() == start) else speaker
            found.append(Passage(start, end, block.kind, block.depth, tuple(dict.fromkeys([*above, *speaker, *own]))))
            speaker = [len(found) - 1] if named else speaker
            # The rest of a table, item or code needs its start; prose needs only a sentence that leads into it.
            own = [place] if block.kind != "prose" else [len(found) - 1] * introduces(text[start:end])
        if block.kind == "heading":
            headings.append(place)
        elif block.kind == "item":
            items.append(place)
        elif not items and (block.kind == "lead" or introduces(own_text)):
            leads = [*leads[:-1], len(found) - 1]
    return found


def joined(text: str, parts: Sequence[Passage], kept: Sequence[int]) -> str:
    """The kept passages as they stand, with a mark wherever some are left out."""
    written = []
    for before, at in pairwise([-1, *kept, len(parts)]):
        if at > before + 1:
            left_out = text[parts[before + 1].start : parts[at - 1].end]
            written.append("[…]" + left_out[len(left_out.rstrip()) :][:2])
        if at < len(parts):
            written.append(text[parts[at].start : parts[at].end])
    return "".join(written).strip("\r\n").rstrip()


def introduces(text: str) -> bool:
    return text.rstrip(_CLOSERS).endswith((":", "："))


def _blocks(text: str) -> list[Passage]:
    """Headings, paragraphs, items, tables and blocks of code."""
    blocks: list[Passage] = []
    fence, is_open = "", False
    for found in _LINE.finditer(text):
        line, (start, end) = found[0], found.span()
        if fence:
            blocks[-1], is_open = blocks[-1]._replace(end=end), False
            fence = "" if line.strip().startswith(fence) and not line.strip().strip(fence[0]) else fence
            continue
        (kind, depth), last = _kind(line), blocks[-1].kind if is_open else None
        if last == "prose" and _UNDERLINE.match(line) and _is_title(text, blocks[-1], _LONGEST_HEADING):
            blocks[-1], kind = Passage(blocks[-1].start, end, "heading", 1 if line[0] == "=" else 2), "heading"
        elif last and kind == ("table" if last == "table" else "prose") and (last != "item" or line[0] in " \t"):
            blocks[-1] = blocks[-1]._replace(end=end)
        else:
            blocks.append(Passage(start, end, kind, depth))
            fence = opened[1] if kind == "code" and (opened := _FENCE.match(line)) else ""
        is_open = line.count("\n") == 1 and kind != "heading" and not (kind == "prose" and introduces(line))
    return [block._replace(kind="lead") if _leads_in(text, block) else block for block in blocks]


def _kind(line: str) -> tuple[Kind, int]:
    if (heading := _HEADING.match(line)) and len(line) <= _LONGEST_HEADING:
        return "heading", len(heading[1])
    if item := _ITEM.match(line):
        return "item", len(item[1])
    if (fence := _FENCE.match(line)) and fence[1][0] not in line[fence.end() :]:
        return "code", 0
    return "table" if line.lstrip(" \t").startswith("|") else "prose", 0


def _is_title(text: str, block: Passage, longest: int) -> bool:
    return block.end - block.start <= longest and "\n" not in text[block.start : block.end].strip()


def _leads_in(text: str, block: Passage) -> bool:
    """Whether a paragraph is one short line that is no sentence, or is stressed as a whole."""
    if block.kind != "prose" or block.end == len(text) or not _is_title(text, block, _LONGEST_TITLE):
        return False
    line = text[block.start : block.end].strip()
    is_stressed = line.isupper() or (line.startswith(("**", "__")) and line.endswith(("**", "__")))
    return is_stressed or introduces(line) or line.rstrip(_CLOSERS)[-1:].isalnum()


def _cuts(text: str, block: Passage, length: int | None) -> list[int]:
    most = length and length * (_WHOLE_CODE if block.kind == "code" else 1)
    if not most or block.end - block.start <= most * 1.5 or block.kind in ("heading", "lead"):
        return [block.start, block.end]
    if block.kind in ("table", "code"):
        places = [found.end() for found in _LINE.finditer(text, block.start, block.end)][1:-1]
    else:
        places = list(sentences.starts(text, block.start, block.end))
    cuts = [block.start]
    if block.kind == "table" and places:  # the header, with the rule under it
        cuts.append(places[0])
    for place, following in pairwise([block.start, *places, block.end]):
        if place > cuts[-1] and following - cuts[-1] > most * 1.2 and place - cuts[-1] > most / 3:
            cuts.append(place)
        while block.kind != "table" and following - cuts[-1] > most * _WHOLE_CODE:  # no sentence is this long
            space = text.rfind(" ", cuts[-1] + most, cuts[-1] + most * 2)
            cuts.append(space + 1 if space > 0 else cuts[-1] + most * 2)
    return [*cuts, block.end]
