"""What a user's new message is searched with."""

import re
from dataclasses import dataclass

from ctxfold.history.transcript.search import words_in
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.text import signs
from ctxfold.text.search import clipped
from ctxfold.text.sentences import sentences
from ctxfold.text.terms import HINT, terms_of

_PLEASANTRY = re.compile(r"\b(?:thank\w*|thx|cheers|ok(?:ay)?|hi|hey|hello|bye|cool|great|nice|good|how are)\b", re.I)
_BESIDE_A_QUESTION = 0.5
_TURN_BEFORE = 0.7
_INHERITED_TERMS = 3  # what they weigh together, at most, beside a word of its own
_FOLLOW_UP = 60  # characters
# From none of the room to all of it. Who does nothing but ask is likelier to need something from long ago.
_COVERAGE = 0.25, 0.6
_COVERAGE_OF_A_QUESTION = 0.1, 0.3
_NO_QUESTION = 0.5


@dataclass(frozen=True)
class Question:
    index: int
    """Its message."""
    said: str
    text: str
    """The same, after the message that it follows up."""
    terms: dict[str, float]
    own_terms: dict[str, float]

    @property
    def only_asks(self) -> bool:
        return all(map(signs.asks, sentences(self.said)))

    def share(self, coverage: float) -> float:
        """How much of the room a match deserves whose best passage covers so much of the question's weight."""
        least, full = _COVERAGE_OF_A_QUESTION if self.only_asks else _COVERAGE
        share = min(max(coverage - least, 0) / (full - least), 1)
        return share if signs.asks(self.said) else share * _NO_QUESTION


def question_in(transcript: Transcript, index: int) -> Question | None:
    """The question in a user's message, or None for small talk. A vague follow-up takes the words of the one before."""
    said = clipped(words_in(transcript, index))
    text = said if len(said) > _FOLLOW_UP else _PLEASANTRY.sub("", said)
    terms = _weighted(text)
    named = sum(not (term.startswith(HINT) and term.isascii()) for term in terms)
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
