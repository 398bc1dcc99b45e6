"""Finding notes: the index names candidates, which are then scored by their words and, with an embedder, by meaning."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from ctxfold.memory.notebook import Notebook
from ctxfold.store import notes_index
from ctxfold.store.notes import Note, Shelf
from ctxfold.text.search import Ranker, clipped
from ctxfold.text.terms import terms_of

_CANDIDATES = 150
_POSTINGS = 12_000
_MEANING_SHARE = 0.5
_CLOSE_ALONE = 0.42


class Match(NamedTuple):
    note: Note
    terms: frozenset[str]
    """Those that it shares with the query."""
    evidence: float
    closeness: float | None
    """In meaning: 0 for an unrelated text, 1 for the same one."""

    @property
    def relevant(self) -> bool:
        """Whether it is worth sending unasked."""
        if self.closeness is None:
            return self.evidence >= 1
        return self.evidence >= 2 or self.closeness >= _CLOSE_ALONE * (1 - self.evidence / 2)


def find(notebook: Notebook, query: str, limit: int) -> list[Match]:
    query = clipped(query)
    terms = frozenset(terms_of(query))
    wanted = max(_CANDIDATES, limit)
    with notebook.opened() as store:
        shelves = [shelf for shelf in store.shelves if shelf.size]
        if not (shelves and terms):
            return []
        size, length = sum(shelf.size for shelf in shelves), sum(shelf.length for shelf in shelves)
        ranker = Ranker(terms, notes_index.frequencies(store, terms), size, length)
        entries = store.current(store.with_numbers(notes_index.heaviest(store, _rarest(ranker), wanted)))
    closeness: dict[int, float] = {}
    if notebook.settings.embedder is not None:
        from ctxfold.memory.meaning import Texts, closest

        known = {entry.number for entry in entries}
        closeness = closest(
            notebook,
            [Texts(one.number, one.revision, partial(_vectors, notebook, one)) for one in shelves],
            query,
            wanted,
            known,
        )
        with notebook.opened() as store:
            entries += store.current(store.with_numbers(closeness.keys() - known))
    entries.sort(key=lambda entry: (entry.note.date, entry.number), reverse=True)
    scores = [ranker.score(entry.terms) for entry in entries]
    best = max(scores, default=0) or 1
    nearest = max(max(closeness.values(), default=0), _CLOSE_ALONE)
    totals = [
        (1 - _MEANING_SHARE) * score / best + _MEANING_SHARE * max(closeness.get(entry.number, 0), 0) / nearest
        for entry, score in zip(entries, scores, strict=True)
    ]
    matches: dict[str, Match] = {}
    for total, (number, _, note, text) in sorted(zip(totals, entries, strict=True), key=lambda pair: -pair[0]):
        if total > 0 and len(matches) < limit and note.id not in matches:
            matches[note.id] = Match(note, terms.intersection(text), ranker.evidence(text), closeness.get(number))
    return list(matches.values())


@contextmanager
def _vectors(notebook: Notebook, shelf: Shelf) -> Iterator[notes_index.ShelfVectors]:
    with notebook.opened() as store:
        yield notes_index.ShelfVectors(store, shelf)


def _rarest(ranker: Ranker) -> dict[str, int]:
    """The terms that pick the candidates. Common ones cost the most and tell the least; they still count in scoring."""
    weights: dict[str, int] = {}
    postings = 0
    for term in sorted(ranker.frequencies, key=lambda term: (-ranker.weight(term), term)):
        postings += ranker.frequencies[term]
        if weights and postings > _POSTINGS:
            break
        weights[term] = round(ranker.weight(term) * 1000)
    return weights
