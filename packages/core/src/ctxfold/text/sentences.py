"""Split text into sentences. An unsure end counts as none, since two that are taken for one do no harm."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ctxfold.text.terms import EVERYDAY_WORDS, STOP_WORDS

_END = re.compile(r"""[.!?…]["'”’»)*_]{0,3}[ \t]++(?=\S)|[。！？][」』”）]?|[؟।][ \t]++|\n\s*+""")
_WORD_BEFORE = re.compile(r"[\w.'’]*")  # matched backwards
_WORD_AFTER = re.compile(r"[^\w\n]{0,4}(\w*)")
_BULLET = re.compile(r"(?:(?:[-*•>]|#{1,6}|\d{1,2}[.)]) ){1,4}")
_LONGEST_ABBREVIATION = 4
_NEVER_LAST = ("Dr", "Mr", "Mrs", "Ms", "Sr", "St", "Mt", "e.g", "i.e")
_KNOWN_WORDS = STOP_WORDS.union(EVERYDAY_WORDS.split())


def starts(text: str, start: int = 0, end: int | None = None, *, eager: bool = False) -> Iterator[int]:
    """Where each sentence but the first begins. A line break ends one too."""
    end = len(text) if end is None else end
    for found in _END.finditer(text, start, end):
        if found.end() < end and (found[0][0] not in ".!?…" or _is_sure(text, found.start(), found.end(), eager)):
            yield found.end()


def sentences(text: str, *, eager: bool = False) -> list[str]:
    """The sentences, each on one line and without its bullet. With `eager`, an unsure end counts as one."""
    parts = (" ".join(text[start:end].split()) for start, end in pairwise([0, *starts(text, eager=eager), len(text)]))
    return [part[bullet.end() :] if (bullet := _BULLET.match(part)) else part for part in parts if part]


def _is_sure(text: str, stop: int, following: int, eager: bool) -> bool:
    after = found[1] if (found := _WORD_AFTER.match(text, following, following + 40)) else ""
    if text[stop] in "!?":
        return not (after[:1].islower() and text[stop + 1] not in " \t")  # "Why?" she asked
    tail = text[max(stop - 20, 0) : stop]
    before = found[0][::-1] if (found := _WORD_BEFORE.match(tail[::-1])) else ""
    if before.isdigit() and len(before) <= 2:  # the number of an item, or an ordinal
        return tail[: -len(before)].rstrip(" \t")[-1:] not in ("", "\n") and (eager or _opens(after))
    if eager:
        return not (before in _NEVER_LAST or (len(before) == 1 and before.isupper()))
    if after[:1].islower() or after[:1].isdigit():
        return before in _KNOWN_WORDS and len(before) > 2  # people type without capitals
    may_be_abbreviated = before[-1:].isalpha() and (len(before) <= _LONGEST_ABBREVIATION or "." in before)
    return not may_be_abbreviated or before in _KNOWN_WORDS or (_opens(after) and before not in ("e.g", "i.e"))


def _opens(word: str) -> bool:
    """Whether it is an ordinary word, and so has its capital only for starting a sentence."""
    return word[:1].isupper() and word.lower() in _KNOWN_WORDS
