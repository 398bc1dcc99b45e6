"""`ctx_search`: the conversation's own index picks the texts, and their best lines are shown."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctxfold.engine.context_tools.decompress import numbered
from ctxfold.history.layout.entries import Layout, Summary
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.prose import labelled
from ctxfold.history.transcript.references import of_steps
from ctxfold.history.transcript.search import index_of
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.text.markers import defused
from ctxfold.text.search import Query, terms_in

_MOST_HITS = 8
_CANDIDATES = 40
_LINES_PER_HIT = 3
_GOOD_MATCH = 0.6


class _Text(NamedTuple):
    ref: str
    label: str
    text: str
    exchange: Exchange | None = None


def search(query: str, transcript: Transcript, layout: Layout) -> str:
    texts = list(_texts(transcript, layout, _likely(query, transcript)))
    asked = Query(query, [text.text for text in texts])
    scores = {place: asked.weight(roots) for place, roots in enumerate(asked.held) if roots}
    if not scores:
        return "Nothing in this conversation matches. Try other keywords, or run the original call again."
    best = sorted(scores, key=lambda place: (-scores[place], -place))[:_CANDIDATES]
    hits = [(*_best_lines(texts[place], asked), place) for place in best]
    hits.sort(key=lambda hit: (-hit[0] - scores[hit[2]], -hit[2]))
    shown: dict[str, str] = {}
    for _, lines, place in hits:
        shown.setdefault(lines, f"{texts[place].ref}, {texts[place].label}:\n{lines}")
    heading = "Best matches; ctx_decompress gives more by ref and lines."
    return "\n".join([heading, *list(shown.values())[:_MOST_HITS]])


def _likely(query: str, transcript: Transcript) -> Iterable[int]:
    """The messages worth reading closely: all of them if none matches well, as a word may be part of a longer one."""
    messages, terms = transcript.messages, terms_in(query)
    end = transcript.steps[-1].start if transcript.steps else 0
    index = index_of(transcript, end, with_results=True)
    said, results = index.search_said(terms, end), index.search_results(terms, end)
    if max(said.coverage.max(initial=0), results.coverage.max(initial=0)) < _GOOD_MATCH:
        return range(len(messages))
    unread = min(end, transcript.steps[max(transcript.step_number(index.results_end) - 1, 0)].start)
    found = {at for at, message in enumerate(messages) if at >= unread or message.role == "system"}
    found.update(index.said[at].index for at in said.best(_CANDIDATES))
    for exchange in (index.results[at] for at in results.best(_CANDIDATES)):
        found.update(range(transcript.steps[exchange.step - 1].start, exchange.index + 1))
    return sorted(found)


def _texts(transcript: Transcript, layout: Layout, places: Iterable[int]) -> Iterator[_Text]:
    for entry in layout.entries:
        if isinstance(entry, Summary) and (steps := transcript.steps_in(entry.start, entry.end)):
            yield _Text(of_steps(transcript, steps[0].number, steps[-1].number), "notes", entry.text)
    for index in places:
        results = {exchange.ref: exchange for exchange in transcript.exchanges_at(index)}
        for ref, label, text in labelled(transcript, index):
            exchange = results.get(ref)
            if exchange is None and not label.startswith(("call of ctx_search", "call of ctx_decompress")):
                yield _Text(ref, label.partition(",")[0].removesuffix(f" {ref}"), text)
            elif exchange and not exchange.call.name.startswith("ctx_"):
                yield _Text(ref, "result", text, exchange)


def _best_lines(text: _Text, asked: Query) -> tuple[float, str]:
    top = asked.best(numbered(text.exchange or text.text), _LINES_PER_HIT)
    shown = [f"  from {text.exchange.described(100)}"] if text.exchange else []
    for score, number, _, snippet in sorted(top, key=lambda passage: (passage.line, passage.start)):
        if score >= top[0].score / 2:
            shown.append(f"  line {number}: {snippet}" if text.exchange or text.ref[0] == "u" else f"  {snippet}")
    return top[0].score if top else 0.0, defused("\n".join(shown))
