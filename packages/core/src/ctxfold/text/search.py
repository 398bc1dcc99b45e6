"""The one text search: how well a text answers a query (BM25), and which of its lines do. It needs no model."""

import math
import re
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ctxfold.caches import cached_property
from ctxfold.text.terms import EVERYDAY_WORDS, HINT, IDENTIFIER, terms_of, unaccented

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_SATURATION = 0.9
_LENGTH_PENALTY = 0.4
_HINT_WEIGHT = 0.4
_MOST_WORDS = 16
_WIDTH = 240
_CLOSELY_READ = 30
_WORD = re.compile(r"\w+(?:[-./:@]\w+)*")
_BETWEEN_RECORDS = re.compile(r"(?<=[})],) ?(?=[{(])")


def clipped(query: str, ends: int = 2_000) -> str:
    """The two ends of a long query, since a request stands before or after what is pasted with it."""
    return query if len(query) <= 2 * ends else f"{query[:ends]}\n{query[-ends:]}"


def terms_in(query: str) -> dict[str, float]:
    return dict.fromkeys(terms_of(clipped(query)), 1.0)


@dataclass(frozen=True)
class Ranker:
    """BM25 for one query, over a collection of `size` texts that hold `length` terms together."""

    terms: frozenset[str]
    """The query's."""
    frequencies: Mapping[str, int]
    """For those that occur, in how many texts."""
    size: int
    length: int

    @classmethod
    def over(cls, texts: Sequence[list[str]], query: str) -> "Ranker":
        terms = frozenset(terms_of(clipped(query)))
        frequencies = Counter(term for text in texts for term in terms.intersection(text))
        return cls(terms, frequencies, len(texts), sum(map(len, texts)))

    def weight(self, term: str) -> float:
        rarity = math.log((self.size + 1) / (min(self.frequencies.get(term, 0), self.size) + 0.5))
        return rarity * (_HINT_WEIGHT if term.startswith(HINT) else 1)

    def score(self, text: list[str]) -> float:
        counts = Counter(term for term in text if term in self.terms)
        return math.fsum(self.weight(term) * self.share(count, len(text)) for term, count in sorted(counts.items()))

    def share(self, count: Any, length: Any) -> Any:
        """How much of a term's weight a text of that length earns by holding it `count` times. Arrays will do."""
        relative_length = length * self.size / max(self.length, 1)
        return count / (count + _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative_length))

    def evidence(self, text: list[str]) -> float:
        """1 or more if the text shares enough telling words with the query. A longer query needs more of them."""
        shared, many = self.terms.intersection(text), max(self.size / 10, 5)
        common = {term for term in shared if self.frequencies.get(term, 0) > many}  # these count half
        return math.fsum(_tells(term) / (2 if term in common else 1) for term in shared) / self._needed

    @cached_property
    def _needed(self) -> float:
        asked = sum(_tells(term) == 1 for term in self.terms)
        return 1 if asked <= 3 else 1.4 if asked <= 12 else 2 if asked <= 40 else 3


class Matches(NamedTuple):
    """One figure for each text: 0 if it shares nothing with the query."""

    scores: "NDArray[np.float64]"
    coverage: "NDArray[np.float64]"
    """The share of the query's weight that it holds, leaving aside the terms that many texts have."""

    def best(self, limit: int | None = None) -> list[int]:
        """The places of the texts that match, best first; among equals, the later."""
        places: list[int] = self.scores.argsort(kind="stable")[::-1][:limit].tolist()
        return [place for place in places if self.scores[place]]


class Index:
    """Texts held in memory, known by their place. Each is read once, when added; a query reads only its own terms."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._lengths = array("I")
        self._postings: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))
        """For each term, the place of a text and the count in it, then the next."""
        for text in texts:
            self.add(terms_of(text))

    def add(self, terms: Sequence[str]) -> None:
        place = len(self._lengths)
        for term, count in Counter(terms).items():
            self._postings[term].extend((place, count))
        self._lengths.append(len(terms))

    def places(self, term: str) -> Sequence[int]:
        return self._postings.get(term, ())[::2]

    def frequency(self, term: str, size: int) -> int:
        """How many of the first `size` texts hold a term."""
        postings = self._postings.get(term, ())
        return len(postings) // 2 if not postings or postings[-2] < size else bisect_left(postings[::2], size)

    def matches(self, query: Mapping[str, float], size: int) -> Matches:
        """Score the first `size` texts, as if there were no others. `query` gives each term a weight."""
        import numpy as np  # slow to load, and most programs never search

        frequencies = {term: found for term in sorted(query) if (found := self.frequency(term, size))}
        if not frequencies:
            return Matches(np.zeros(size), np.zeros(size))
        lengths = np.array(self._lengths[:size])
        ranker = Ranker(frozenset(query), frequencies, size, int(lengths.sum()))
        weights = {term: ranker.weight(term) * query[term] for term in sorted(query)}
        postings = b"".join(self._postings[term][: 2 * found] for term, found in frequencies.items())
        places, counts = np.frombuffer(postings, np.uintc).reshape(-1, 2).T
        counted = list(frequencies.values())
        weight = np.repeat([weights[term] for term in frequencies], counted)
        scores = np.bincount(places, weight * ranker.share(counts, lengths[places]), size)
        common = {term for term, found in frequencies.items() if found > max(size / 4, 5)}
        covered = np.bincount(places, weight * np.repeat([term not in common for term in frequencies], counted), size)
        whole = math.fsum(value for term, value in weights.items() if term not in common)
        return Matches(np.asarray(scores, float), covered / (whole or 1))

    def search(self, query: str) -> Matches:
        return self.matches(terms_in(query), len(self._lengths))

    def scores(self, query: str) -> list[float]:
        found: list[float] = self.search(query).scores.tolist()
        return found

    def relevance(self, topics: Iterable[str], decay: float = 1) -> list[float]:
        """Each text's scores for several queries, added up. The first's best match earns 1, the next's `decay`."""
        total = [0.0] * len(self._lengths)
        for rank, scores in enumerate(map(self.scores, topics)):
            best = (max(scores) or 1) / decay**rank
            total = [known + score / best for known, score in zip(total, scores, strict=True)]
        return total


def _tells(term: str) -> float:
    if term.startswith(HINT):
        return 0
    if term.startswith(IDENTIFIER):
        return 0.9
    return 0.4 if term in _everyday_terms() or term.isdigit() or len(term) == 1 else 1


@cache
def _everyday_terms() -> frozenset[str]:
    return frozenset(terms_of(EVERYDAY_WORDS))


class Hit(NamedTuple):
    score: float
    line: int
    start: int
    shown: str


class Query:
    """Scores texts and lines by a plain scan for each term's root, which also finds it inside a longer word."""

    def __init__(self, query: str, texts: Sequence[str]) -> None:
        self._roots = _roots(query[:1_000])
        self.held = [self._roots_in(text) for text in texts]
        """For each text, the roots that it holds."""
        counts = {root: sum(root in held for held in self.held) for root in self._roots}
        self._weights = {root: math.log(1 + len(texts) / count) for root, count in counts.items() if count}

    def weight(self, roots: Iterable[str]) -> float:
        return sum(self._weights.get(root, 0) for root in roots)

    def best(self, lines: Iterable[tuple[int, str]], limit: int) -> list[Hit]:
        """The best hits, best first, with at most one for each line or record."""
        found = []
        for number, line in lines:
            if self._roots_in(line):
                for windows in _records(line):
                    score, start, end = max(
                        ((self.weight(self._roots_in(line[start:end])), start, end) for start, end in windows),
                        key=lambda window: window[0],
                    )
                    if score:
                        shown = "…" * bool(start) + line[start:end].strip() + "…" * (end < len(line))
                        found.append(Hit(score, number, start, shown))
        found = sorted(found, key=lambda passage: -passage.score)[:_CLOSELY_READ]
        found = [passage._replace(score=passage.score + self._whole_words(passage.shown)) for passage in found]
        return sorted(found, key=lambda passage: -passage.score)[:limit]

    def _roots_in(self, text: str) -> list[str]:
        plain = unaccented(text).casefold()
        return [root for root in self._roots if root in plain]

    def _whole_words(self, text: str) -> float:
        """The bonus for roots that match as whole words: `art` in "arts", and not in "restart"."""
        terms = {*terms_of(text), *_WORD.findall(unaccented(text).casefold())}
        return self.weight(root for root, term in self._roots.items() if term in terms)


def _roots(query: str) -> dict[str, str]:
    """The letters to scan for, each with the term that they stand for."""
    roots: dict[str, str] = {}
    words = _WORD.findall(unaccented(query))
    telling = [word for word in words if any(not term.startswith(HINT) for term in terms_of(word))]
    for word in telling:
        plain = word.casefold()
        terms = [term for term in terms_of(word) if term[0].isalnum()]
        if len(terms) > 1:
            roots[plain] = plain
        for term in terms:
            root = term[:-1] if len(term) > 3 and (term not in plain or term[-1] in "ie") else term  # polici: policy
            if root in plain:
                roots.setdefault(root, term)
            elif len(terms) == 1:  # an irregular form
                roots |= {plain: term, term: term}
    literal = words or unaccented(query).split()
    return dict(list((roots or {word.casefold(): word.casefold() for word in literal}).items())[:_MOST_WORDS])


def _records(line: str) -> Iterator[list[tuple[int, int]]]:
    """For each record in the line, windows that overlap by half and end between words or values."""
    breaks = [found.end() for found in _BETWEEN_RECORDS.finditer(line)] if len(line) > _WIDTH else []
    for start, end in zip([0, *breaks], [*breaks, len(line)], strict=True):
        windows = []
        while end - start > _WIDTH:
            windows.append((start, _gap_before(line, start + _WIDTH)))
            start = _gap_before(line, start + _WIDTH // 2)
        yield [*windows, (start, end)]


def _gap_before(line: str, at: int) -> int:
    low = at - _WIDTH // 3
    return line.rfind(",", low, at) + 1 or line.rfind(" ", low, at) + 1 or at
