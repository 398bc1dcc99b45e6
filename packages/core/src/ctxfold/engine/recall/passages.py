"""Chooses the folded passages that bear on a user's new message, and writes them as a block to go out with it."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from ctxfold.caches import cached_property
from ctxfold.engine.folding.lines import label_of
from ctxfold.history.layout.entries import Entry, Layout, Recalled, Shown, Summary
from ctxfold.history.transcript.search import NEWS, Question, index_of
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.memory.embedders import embedder_for
from ctxfold.settings import Settings
from ctxfold.text import signs
from ctxfold.text.markers import defused, fenced, imitates, in_marks
from ctxfold.text.pack import pack
from ctxfold.text.sentences import sentences

_HEADING = (
    "[Recalled by ctxfold for the user's newest message: a selection of exact passages from folded turns, "
    "oldest first. Turns not shown may have changed them.]"
)
_END = "[Recalled: end]"
_FRAME_TOKENS = 55
_LABEL_TOKENS = {False: 9, True: 11}  # without and with references
_WITH_LABELS = 1.5
_COMMON = 0.2  # of rarity
_LEAST = 240  # tokens
_NEIGHBOUR = 0.4
_WEAKEST = 0.05  # of the best score
_TOKENS_PER_CANDIDATE = 18
_ASSISTANT_WRITES_MORE = 2.5
_USERS_FAVOUR = 2.0
_LATER_STATEMENTS = 8
_BRIEF = 25
# From none of the room to all of it. Who does nothing but ask is likelier to need something from long ago.
_COVERAGE = 0.25, 0.6
_COVERAGE_OF_A_QUESTION = 0.1, 0.3
_NO_QUESTION = 0.5
_BATCH = 96  # passages a call, so that a long history met at once does not stall it

_Mask = NDArray[np.bool_]
_log = logging.getLogger("ctxfold")


class PassageSearch:
    """The search for one question, over what was said before it."""

    def __init__(self, transcript: Transcript, question: Question, settings: Settings) -> None:
        self._transcript, self._question, self._settings = transcript, question, settings
        self._end = transcript.step_at(question.index).end
        self._index = index_of(transcript, self._end)
        self._count = self._index.count_said(self._end)
        self._matches = self._index.search_said(question.terms, self._end)
        self._messages, self._by_user, self._sizes = self._index.columns(self._count)

    def wanted(self, entries: Sequence[Entry], most: int) -> int:
        """The tokens that the match deserves, if the passages that these entries show are left aside."""
        question, coverage, hidden = self._question, self._matches.coverage, self._hidden(entries)
        if not hidden.any():
            return 0
        if question.own_terms != question.terms:
            coverage = np.maximum(coverage, self._index.search_said(question.own_terms, self._end).coverage)
        only_asks = all(map(signs.asks, sentences(question.said)))
        bounds = _COVERAGE_OF_A_QUESTION if only_asks else _COVERAGE
        share = _between(coverage[hidden].max(), *bounds) * (1 if signs.asks(question.said) else _NO_QUESTION)
        # Words that the conversation keeps using match well and find nothing.
        share *= _between(self._index.rarity(question.terms, self._count), _COMMON, 2 * _COMMON)
        # Any talk is near in meaning to earlier talk, so only a question earns room by that.
        if self._near is not None and only_asks:
            share = max(share, _between(self._near[hidden].max(), *bounds))
        there_is = int(self._sizes[self._candidates(hidden)].sum() * _WITH_LABELS) + _LEAST
        return min(max(int(most * share), _LEAST), most, there_is) if share else 0

    def block(self, layout: Layout, room: int, tools: bool) -> Recalled | None:
        said, needs = self._index.said, partial(self._index.needs, count=self._count)
        hidden, quotes = self._hidden(layout.entries), self._quotes(layout.entries)
        best = self._candidates(hidden)
        best = best[np.argsort(-self._scores[best], kind="stable")[: room // _TOKENS_PER_CANDIDATE]]
        ranked = [at for at in best.tolist() if said[at].kind != "heading" and said[at].text.strip() not in quotes]
        ranked[1:1] = self._statements_after(ranked[:1], hidden, quotes)
        allowance, label = room - _FRAME_TOKENS, _LABEL_TOKENS[tools]
        while allowance > 0 and (places := pack(ranked, lambda at: said[at].tokens + label, needs, allowance)):
            text = "\n".join([_HEADING, *self._lines(places, layout, tools), _END])
            block = Recalled(text, self._question.index, joined=True)
            if block.tokens <= room:
                return block
            allowance -= block.tokens - room + label
        return None

    @cached_property
    def _near(self) -> NDArray[np.float64] | None:
        """How near in meaning each passage is to the question, from 0 to 1. None without an embedder."""
        settings, index, count = self._settings, self._index, self._count
        if settings.embedder is None:
            return None
        try:
            embedder = embedder_for(settings, download=False)
            places, vectors = index.vectors.get(embedder.model) or (np.empty(0, np.intp), embedder.unrelated[:0])
            missing = np.setdiff1d(np.arange(count), places, assume_unique=True).tolist()
            if due := sorted(missing, key=lambda at: not index.said[at].by_user)[:_BATCH]:
                made = embedder.texts([index.said[at].text.encode(errors="replace").decode() for at in due])
                places, vectors = np.append(places, due), np.concatenate([vectors, made])
                index.vectors[embedder.model] = places, vectors
            vector = embedder.query(self._question.text.encode(errors="replace").decode())
        except Exception as error:  # the embedder is the user's code
            _log.warning("ctxfold recalled passages by their words alone, because the embedder failed: %r", error)
            return None
        near = np.zeros(count)
        near[places[places < count]] = embedder.closeness(vectors, vector)[places < count]
        return near.clip(0, 1)

    @cached_property
    def _scores(self) -> NDArray[np.float64]:
        own = self._matches.scores / (self._matches.scores.max(initial=0) or 1)
        if self._near is not None and (top := self._near.max(initial=0)) > 0:
            own = own + (self._near / top) ** 2
        # An answer often stands beside the words that ask for it.
        scores = own.copy()
        scores[1:] += _NEIGHBOUR * own[:-1]
        scores[:-1] += _NEIGHBOUR * own[1:]
        # An assistant repeats its user's words at length, and the facts are in theirs.
        users = self._sizes[self._by_user].sum()
        if self._sizes.sum() - users > users * _ASSISTANT_WRITES_MORE:
            scores[self._by_user] *= _USERS_FAVOUR
        return scores

    def _candidates(self, hidden: _Mask) -> NDArray[np.intp]:
        scores = self._scores * hidden
        return np.flatnonzero(scores > scores.max(initial=0) * _WEAKEST)

    def _hidden(self, entries: Sequence[Entry]) -> _Mask:
        """For each passage, whether these entries leave its message out."""

        def add(known: NDArray[np.intp], more: Sequence[Entry]) -> NDArray[np.intp]:
            return np.append(known, np.array([entry.index for entry in more if isinstance(entry, Shown)], np.intp))

        hidden = np.ones(len(self._transcript.messages), np.bool_)
        hidden[self._transcript.index.total("shown", entries, np.empty(0, np.intp), add)] = False
        return hidden[self._messages]

    def _quotes(self, entries: Sequence[Entry]) -> frozenset[str]:
        """What summaries and earlier blocks quote, line by line."""

        def add(known: frozenset[str], more: Sequence[Entry]) -> frozenset[str]:
            lines = [line for one in more if isinstance(one, Summary | Recalled) for line in one.text.split("\n")]
            return known.union(line.partition(": ")[2][1:-1] for line in lines) if lines else known

        return self._transcript.index.total("quoted", entries, frozenset[str](), add)

    def _statements_after(self, best: list[int], hidden: _Mask, quotes: frozenset[str]) -> list[int]:
        """The user's brief new statements after the best match. One may take it back without sharing a word."""
        said = self._index.said
        if not any(said[at].is_statement for at in best):
            return []
        brief = np.flatnonzero(hidden & self._by_user & (self._sizes <= _BRIEF))
        later = (at for at in brief[brief > best[0]].tolist() if said[at].is_statement and said[at].text not in quotes)
        news = (at for at in islice(later, 2 * _LATER_STATEMENTS) if self._index.novelty(at, self._count) > NEWS)
        return list(islice(news, _LATER_STATEMENTS))

    def _lines(self, places: list[int], layout: Layout, tools: bool) -> Iterator[str]:
        day, may_imitate = "", imitates("".join(self._index.said[at].text for at in places))
        for index, group in groupby(places, key=lambda at: self._index.said[at].index):
            if day != (day := layout.day_of(index)):
                yield f"On {day}:" if day else "At an unknown date:"
            text, label = self._index.quote(list(group)), label_of(self._transcript, index, tools=tools)
            text = defused(text) if may_imitate else text
            yield f"{label}:\n{fenced(text)}" if "\n" in text else f"{label}: {in_marks(text)}"


def _between(value: float, low: float, high: float) -> float:
    """0 up to `low`, and 1 from `high` on."""
    return min(max(value - low, 0) / (high - low), 1)
