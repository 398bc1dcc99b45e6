"""Shorten prose that does not fit: first drop the addresses of links, then the passages that match the task least."""

import re
from collections.abc import Callable

from ctxfold.filters import FilterContext, size_of
from ctxfold.text import tokens
from ctxfold.text.pack import pack

NO_ADDRESSES = "[most links are shown without their address]\n"

_CODE = r"^[ \t]*+```(?s:.*?)(?:^[ \t]*+```|\Z)|`[^`\n]{1,500}+`"
_RESULT = r"^(?:#{1,6} |\d{1,3}\. )\[[^\n]{1,300}?\]\(https?:\S++[ \r]*+$"  # what the passages under it are cited by
_WORDS = r"\[(?P<words>(?:[^\[\]\n]|\[[^\[\]\n]{0,300}+\]){0,500}+)\]"
# `handlers[name](event)` is no link.
_ADDRESS = r"(?=https?:|mailto:|[/#]|\.\.?/|[\w/%-]{1,300}+(?:\?\w|\.(?:html?|php|md|png|jpe?g|svg|gif)\b))"
_TARGET = rf'\({_ADDRESS}(?:[^\s()]++|\([^\s()]*+\))++(?: "(?P<title>(?:[^"\\\n]|\\.){{0,500}}+)")?\)'
_IMAGE = re.compile(rf"{_CODE}|!{_WORDS}{_TARGET}", re.M)
_LINK = re.compile(rf"{_CODE}|{_RESULT}|{_WORDS}{_TARGET}", re.M)
_FEW_ADDRESSES = 0.1  # of the room
_WANTED_ADDRESSES = 0.01
_PROSE = 150  # characters in a line


def is_prose(text: str) -> bool:
    start = text[:200_000]
    paragraphs = (line for line in start.split("\n") if len(line) >= _PROSE and line.count(" ") * 10 > len(line))
    return sum(map(len, paragraphs)) * 2 > len(start)


def shortened(text: str, context: FilterContext, first_line: int | None) -> str:
    """Fit a page's text into the room. `first_line` numbers the lines in markers, if they are the original's."""
    from ctxfold.filters.data.excerpts import excerpt  # search is slow to load, and most output needs none

    lighter = without_addresses(text, context)
    notice = NO_ADDRESSES * (lighter != text)
    return notice + (lighter if context.fits(lighter) else excerpt(lighter, context.topics(), context.room, first_line))


def without_addresses(text: str, context: FilterContext) -> str:
    """Drop the addresses of links, but for a few that match the task. Every line stays where it was."""
    from ctxfold.text.search import Index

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
