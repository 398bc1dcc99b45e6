"""A conversation's search: an index of what was said and what tools returned, and the question in a user's message.

The index is built at the first search, and grows. It holds only what the history's hashes cover, so no system text.
"""

import math
import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from operator import attrgetter
from typing import TYPE_CHECKING

from ctxfold.forks import Lock
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.text_protocol import looks_like_output
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects.model import with_blocks
from ctxfold.text import signs, tokens
from ctxfold.text.passages import Kind, passages
from ctxfold.text.search import Index, Matches, clipped
from ctxfold.text.sentences import sentences
from ctxfold.text.terms import HINT, IDENTIFIER, terms_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

PASSAGE = 300  # characters, about 70 tokens
NEWS = 0.6  # the novelty above which a sentence says something new

_BRIEF = 160
_MOST_CORRECTED = 3
_MOST_CORRECTIONS = 6
_FEW_WORDS = 4
_OPENING = 3  # passages
_MOST_OPTIONS = 12
_RESULTS_PER_CALL = 100_000  # tokens; a long history met at once is caught up with over several calls
_MOST_WORDS = 50_000  # of one result
_RARE = 25  # a term in at most one of so many passages, and in no more than so many, tells what a text is about
_PLEASANTRY = re.compile(r"\b(?:thank\w*|thx|cheers|ok(?:ay)?|hi|hey|hello|bye|cool|great|nice|good|how are)\b", re.I)
_BESIDE_A_QUESTION = 0.5
_TURN_BEFORE = 0.7
_INHERITED_TERMS = 3  # what they weigh together, at most, beside a word of its own
_FOLLOW_UP = 60  # characters


@dataclass(frozen=True, eq=False, slots=True)
class Said:
    """A passage of a user's message or of the agent's words."""

    index: int
    """Its message."""
    text: str
    tokens: int
    words: int
    kind: Kind
    by_user: bool
    needs: tuple[int, ...]
    """Earlier passages without which it could mean something else: its heading, or the options that it picks from."""
    claims: tuple[tuple[str, ...], ...] = ()
    """Of a user's passage, the words of each sentence that is no mere question."""
    is_statement: bool = False
    """A brief message of the user's that asks nothing: one sentence, or two calm ones."""
    is_marked: bool = False
    """A user's passage that is worded as a rule, or as a choice among options."""
    corrections: list[int] = field(default_factory=list)
    """Later passages that may take it back."""


@dataclass(frozen=True)
class Question:
    index: int
    """Its message."""
    said: str
    text: str
    """The same, after the message that it follows up."""
    terms: dict[str, float]
    own_terms: dict[str, float]


class SearchIndex:
    """Only ever added to, so forks share it for as long as they share the messages that it has read."""

    def __init__(self) -> None:
        self.said: list[Said] = []
        self.results: list[Exchange] = []
        self.results_end = 0
        """The results in the messages before it have been read."""
        self.vectors: dict[str, tuple[NDArray[np.intp], NDArray[np.float32]]] = {}
        """By embedding model: the places of the passages that have a vector, and those vectors."""
        self._columns = array("q")
        self._in_said, self._in_results = Index(), Index()
        self._said_end = 0
        self._hash = ""
        self._lock = Lock()

    def count_said(self, end: int) -> int:
        """How many passages the messages before `end` have."""
        return bisect_left(self.said, end, key=attrgetter("index"))

    def search_said(self, query: Mapping[str, float], end: int) -> Matches:
        with self._lock:
            return self._in_said.matches(query, self.count_said(end))

    def search_results(self, query: Mapping[str, float], end: int) -> Matches:
        with self._lock:
            return self._in_results.matches(query, bisect_left(self.results, end, key=attrgetter("index")))

    def columns(self, count: int) -> "tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.int64]]":
        """Of the first `count` passages: their messages, whether a user said them, and their tokens."""
        import numpy as np

        messages, by_user, sizes = np.frombuffer(self._columns[: 3 * count], np.int64).reshape(-1, 3).T
        return messages, by_user.astype(bool), sizes

    def rarity(self, terms: Iterable[str], count: int) -> float:
        """Of the rarest term that the first `count` passages hold: 1 if only one does, 0 if all do."""
        fewest = min(filter(None, (self._in_said.frequency(term, count) for term in terms)), default=count)
        return 1 - math.log(fewest or 1) / math.log(max(count, 2))

    def novelty(self, place: int, count: int) -> float:
        """Of its most unusual claim: 1 if none of the other `count` passages has its words, 0 if all do."""
        frequency, scale, best = self._in_said.frequency, math.log(max(count, 2)), 0.0
        for words in self.said[place].claims:
            commonness = sum(math.log(frequency(word, count) or 1) for word in words) / scale
            best = max(best, (len(words) - commonness) / max(len(words), 2))
        return best

    def quote(self, places: Sequence[int]) -> str:
        """Passages of one message as they stand, with a mark wherever some are left out."""
        said, index = self.said, self.said[places[0]].index
        text = "… " * (places[0] > 0 and said[places[0] - 1].index == index)
        for place, following in zip(places, [*places[1:], None], strict=True):
            text += said[place].text
            if following != place + 1 and place + 1 < len(said) and said[place + 1].index == index:
                text += "…\n" if text.endswith("\n") else "… "
        return text.rstrip()

    def needs(self, place: int, count: int) -> list[int]:
        """What a passage is never shown without, of the first `count`. Of many corrections, the latest stand."""
        said = self.said[place]
        return [*said.needs, *[later for later in said.corrections if later < count][-_MOST_CORRECTIONS:]]

    def read(self, transcript: Transcript, end: int, with_results: bool) -> bool:
        """Take in the messages before `end`. False if this history is not the one that it has read."""
        with self._lock:
            known = self._said_end
            if known and transcript.hashes[known - 1 : known] != [self._hash]:
                return False
            for index in range(self._said_end, end):
                self._add_said(transcript, index)
            allowance = _RESULTS_PER_CALL if with_results else 0
            while self.results_end < end and allowance > 0:
                for exchange in transcript.exchanges_at(self.results_end):
                    self._add_result(exchange)
                    allowance -= exchange.result.tokens
                self.results_end += 1
            self._said_end = max(self._said_end, end)
            self._hash = transcript.hashes[end - 1] if end > known else self._hash
            return True

    def _add_result(self, exchange: Exchange) -> None:
        if not exchange.call.name.startswith("ctx_"):
            # Each word once: cutting all of a large result into terms would take ten times as long.
            words = list(dict.fromkeys(f"{exchange.call.arguments} {exchange.whole_text}".split()))[:_MOST_WORDS]
            self._in_results.add(list(dict.fromkeys(terms_of(" ".join(words).replace("\\n", " ")))))
            self.results.append(exchange)

    def _add_said(self, transcript: Transcript, index: int) -> None:
        message, text = transcript.messages[index], words_in(transcript, index)
        first, by_user, parts = len(self.said), message.role != "assistant", passages(text, PASSAGE)
        for part in parts:
            own = text[part.start : part.end]
            terms = terms_of(own)
            words = _words(terms)
            needs = tuple(first + need for need in part.needs)
            if by_user and not part.start and signs.picks_an_option(own):
                needs += self._options(first)
            size = message.text_tokens if own == message.text else tokens.count(own)
            said = Said(index, own, size, len(words), part.kind, by_user, needs)
            if by_user and part.kind != "code":
                said = _with_signs(said, words, is_whole_message=len(parts) == 1)
            for earlier in self._corrected_by(said, words):
                self.said[earlier].corrections.append(len(self.said))
            self._in_said.add([*terms, *terms_of(message.name)] if message.name else terms)
            self._columns.extend((index, by_user, said.tokens))
            self.said.append(said)

    def _reply_before(self, place: int) -> range:
        if not place or self.said[place - 1].by_user:
            return range(0)
        return range(self.count_said(self.said[place - 1].index), place)

    def _options(self, place: int) -> tuple[int, ...]:
        reply = self._reply_before(place)
        listed = [at for at in reply if self.said[at].kind in ("item", "heading", "lead") and not self._is_nested(at)]
        return tuple(listed[:_MOST_OPTIONS] or reply[-2:])

    def _is_nested(self, place: int) -> bool:
        return any(self.said[need].kind == "item" for need in self.said[place].needs)

    def _corrected_by(self, new: Said, words: set[str]) -> set[int]:
        """The passages that a new one may take back: it says so, or a user returns to what they once stated."""
        place, said = len(self.said), self.said
        says_so = new.kind != "code" and signs.corrects(new.text)
        found = []
        if says_so:
            correcting = dropwhile(lambda sentence: not signs.corrects(sentence), sentences(new.text))
            found = self._sharing(_words(terms_of(" ".join(islice(correcting, 2)))), new.by_user)
        if new.by_user and new.kind != "code":
            found += self._restated(words, least=1 if new.is_statement else 2)
        # "They closed that site" names its subject only through the reply that it answers.
        if new.is_statement and self._reply_before(place):
            found += self._restated(_words(terms_of(said[-1].text)), least=2)
        # "Scratch that" names nothing, and is about what its speaker said just before.
        if says_so and (len(words) <= _FEW_WORDS or (place and said[-1].index == new.index)):
            found += [at for at in range(max(place - 30, 0), place) if said[at].by_user == new.by_user][-1:]
        return set(found)

    def _restated(self, words: set[str], least: int) -> list[int]:
        """The user's statements and rules of which these words hold a good part."""

        def is_held(claim: tuple[str, ...]) -> bool:
            return len(words.intersection(claim)) >= max(least, len(claim) // 3)

        said, found = self.said, self._sharing(words, by_user=True)
        stated = (at for at in found if said[at].is_statement or said[at].is_marked or at < _OPENING)
        return [at for at in stated if any(map(is_held, said[at].claims))]

    def _sharing(self, words: set[str], by_user: bool) -> list[int]:
        """The same speaker's passages whose rare words, shared with these, make up a good part of the shorter text."""
        count, said = len(self.said), self.said
        most = min(max(count // _RARE, 4), _RARE)
        rare = [word for word in sorted(words) if self._in_said.frequency(word, count) <= most]
        shared = Counter(at for word in rare for at in self._in_said.places(word) if said[at].by_user == by_user)
        alike = [at for at in shared if shared[at] >= min(len(words), said[at].words) // _FEW_WORDS]
        return sorted(alike, key=lambda at: (-shared[at], -at))[:_MOST_CORRECTED]


def index_of(transcript: Transcript, end: int, *, with_results: bool = False) -> SearchIndex:
    """It covers at least what was said before message `end`."""
    index = transcript.index.search
    while index is None or not index.read(transcript, end, with_results):
        index = transcript.index.search = SearchIndex()
    return index


def question_in(transcript: Transcript, index: int) -> Question | None:
    """The question in a user's message, or None for small talk. A vague follow-up takes the words of the one before."""
    said = clipped(words_in(transcript, index))
    text = said if len(said) > _FOLLOW_UP else _PLEASANTRY.sub("", said)
    terms = _weighted(text)
    named = len(_words(terms))
    if len(said) > _FOLLOW_UP or named > 2:
        return Question(index, said, said, terms, terms)
    if (not named and text != said) or (named < 2 and not signs.asks(said) and len(text.split()) < 3):
        return None
    before = next((clipped(words_in(transcript, at)) for at in transcript.speech_before(index)), "")
    own, inherited = terms if named else {}, _weighted(before) if signs.asks(before) else {}
    scale = min(_TURN_BEFORE, _INHERITED_TERMS / (len(inherited) or 1)) if own else 1
    terms = {term: weight * scale for term, weight in inherited.items()} | own
    return Question(index, said, f"{before}\n{said}" if inherited else said, terms, own) if terms else None


def _weighted(text: str) -> dict[str, float]:
    """A text's terms with their weights. Those in sentences that ask count for most."""
    terms = dict.fromkeys(terms_of(text), 1.0)
    if not signs.asks(text):
        return terms
    asked = set(terms_of(" ".join(filter(signs.asks, sentences(text)))))
    return {term: 1.0 if term in asked else _BESIDE_A_QUESTION for term in terms}


def _with_signs(said: Said, all_words: set[str], is_whole_message: bool) -> Said:
    text, parts = said.text, sentences(said.text)
    claims = (_words(terms_of(one)) if len(parts) > 1 else all_words for one in parts if not signs.only_asks(one))
    is_brief = len(text) <= _BRIEF and len(parts) <= 2 and (len(parts) == 1 or "!" not in text)
    return replace(
        said,
        claims=tuple(tuple(sorted(w for w in words if not (w.isdigit() or w[0] == IDENTIFIER))) for words in claims),
        is_statement=is_whole_message and is_brief and not signs.asks(text),
        is_marked=any(map(signs.sets_a_rule, parts)) or (is_whole_message and signs.picks_an_option(text)),
    )


def _words(terms: Iterable[str]) -> set[str]:
    """Without the search's weak hints, except in scripts that have no other terms."""
    return {term for term in terms if not (term.startswith(HINT) and term.isascii())}


def words_in(transcript: Transcript, index: int) -> str:
    """What a user or the agent said in a message. Output that came as a user's message is neither's."""
    message = transcript.messages[index]
    if message.role == "assistant":
        return message.text.strip()
    is_output = message.role == "user" and (not transcript.is_speech(index) or looks_like_output(message.text))
    return "" if is_output or message.role == "system" else (message.text or with_blocks("", message.opaque)).strip()
