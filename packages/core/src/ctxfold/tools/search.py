"""`ctx_search`: a scan of the history in hand, so it needs no index and reaches nobody else's text."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ctxfold.layout.entries import Layout, Summary
from ctxfold.tools.decompress import numbered
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.prose import labelled
from ctxfold.transcript.transcript import Transcript

_MOST_TERMS = 12
_MOST_HITS = 8
_CANDIDATES = 40
_LINES_PER_HIT = 3
_SNIPPET = 240
_TERM = re.compile(r"\w+(?:[-./:@]\w+)*")


class _Text(NamedTuple):
    ref: str
    label: str
    text: str
    exchange: Exchange | None = None


def search(query: str, transcript: Transcript, layout: Layout) -> str:
    words = _TERM.findall(query.lower()[:1_000]) or query.lower().split()
    parts = [part for word in words for part in re.findall(r"\w{3,}", word)]
    terms = list(dict.fromkeys(words + parts))[:_MOST_TERMS]
    texts = list(_texts(transcript, layout))
    holders: dict[str, list[int]] = {term: [] for term in terms}
    for place, text in enumerate(texts):
        lowered = text.text.lower()
        for term in terms:
            if term in lowered:
                holders[term].append(place)
    weights = {term: math.log(1 + len(texts) / len(places)) for term, places in holders.items() if places}
    scores: dict[int, float] = {}
    for term, weight in weights.items():
        for place in holders[term]:
            scores[place] = scores.get(place, 0) + weight
    if not scores:
        return "Nothing in this conversation matches. Try other keywords, or run the original call again."
    best = sorted(scores, key=lambda place: (-scores[place], -place))[:_CANDIDATES]
    hits = [(*_best_lines(texts[place], weights), place) for place in best]
    hits.sort(key=lambda hit: (-hit[0] - scores[hit[2]], -hit[2]))
    shown: dict[str, str] = {}
    for _, lines, place in hits:
        shown.setdefault(lines, f"{texts[place].ref}, {texts[place].label}:\n{lines}")
    heading = f"Best of {len(scores)} matching texts; ctx_decompress gives more by ref and lines."
    return "\n".join([heading, *list(shown.values())[:_MOST_HITS]])


def _texts(transcript: Transcript, layout: Layout) -> Iterator[_Text]:
    for entry in layout.entries:
        if isinstance(entry, Summary):
            first, last = transcript.step_number(entry.start - 1) + 1, transcript.step_number(entry.end - 1)
            if first <= last:
                yield _Text(f"s{first}-{last}", "notes", entry.text)
    for index in range(len(transcript.messages)):
        results = {exchange.ref: exchange for exchange in transcript.exchanges_at(index)}
        for ref, label, text in labelled(transcript, index):
            exchange = results.get(ref)
            if exchange is None and not label.startswith(("call of ctx_search", "call of ctx_decompress")):
                yield _Text(ref, label.partition(",")[0].removesuffix(f" {ref}"), text)
            elif exchange and not exchange.call.name.startswith("ctx_"):
                yield _Text(ref, "result", text, exchange)


def _best_lines(text: _Text, weights: dict[str, float]) -> tuple[float, str]:
    scored = []
    for number, line in numbered(text.exchange or text.text):
        lowered = line.lower()
        if found := [term for term in weights if term in lowered]:
            at = lowered.index(max(found, key=weights.__getitem__))
            scored.append((sum(weights[term] for term in found), number, line, at))
    top = sorted(scored, key=lambda one: -one[0])[:_LINES_PER_HIT]
    shown = [f"  from {text.exchange.described(100)}"] if text.exchange else []
    for score, number, line, at in sorted(top, key=lambda one: one[1]):
        if score >= top[0][0] / 2:
            start = max(at - _SNIPPET // 3, 0) if len(line) > _SNIPPET else 0
            snippet = "…" * bool(start) + line[start : start + _SNIPPET].strip() + "…" * (len(line) > start + _SNIPPET)
            shown.append(f"  line {number}: {snippet}" if text.exchange or text.ref[0] == "u" else f"  {snippet}")
    return top[0][0] if top else 0.0, "\n".join(shown)
