"""Which of a user's sentences are kept, and what must stand beside each for it to stay true."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ctxfold.memory.learning import cues, forgetting
from ctxfold.memory.learning.credentials import may_hold_secret
from ctxfold.memory.learning.cues import telling_terms
from ctxfold.memory.learning.places import Place
from ctxfold.memory.notebook import id_for
from ctxfold.text import signs
from ctxfold.text.search import clipped

_LONGEST = 400  # characters
_LONG = 150  # a sentence that long, with anything passing in it, sets out a task
_LONGEST_AFTERTHOUGHT = 120
_CORRECTED_WITHIN = 3  # messages
_CLAUSE_BREAK = re.compile(r"[,;:] |[，、]| [—–-] | (?=(?:so|but|because|since|as) |and (?:i|my|we)\b)", re.I)
_CODE = re.compile(r"[{}<>=_|\\]|\w\(| /\w")
_OWN_CASE = re.compile(r"\b(?:my|(?<!if )(?<!do )I(?:['’]?m| am| have| need))\b", re.I)  # "Is it safe with my asthma?"
_OPENS_WITH_SELF = re.compile(r"I(?: (?!want|need)|['’]m)|My ")
_NO_CORRECTION = re.compile(r"\b(?:if|your?)\b", re.I)
_POINTS_BACK = re.compile(r"\b(?:it|that|this)\b", re.I)
_SAYS_WHAT_IT_WAS = re.compile(
    r"(?:that|this|these|those)(?:['’]s| is| was| are| were) (?:from|by|my|an?|what)\b", re.I
)
_SHORT = 30  # characters

Shape = Literal["lasting", "unmarked", "asks", "other"]


class Statement(NamedTuple):
    """A sentence of the user's. It is stored as a list, so a new field goes last."""

    text: str
    before: str = ""
    """The request or the game that it was part of."""
    after: str = ""
    """What followed, and may limit it or take it back."""
    speaker: str = ""
    is_local: bool = False
    """Whether it holds only in the project where it was said."""
    prompt: str = ""
    """For a local one in a project that could not be told, what stands for that project."""
    outdates: str = ""
    """The id of an earlier one, if the summarizer says so."""

    @property
    def id(self) -> str:
        return id_for(f"{self.speaker}: {self.text}" if self.speaker else self.text)

    @property
    def in_context(self) -> str:
        """For a list or a note, where it stands without the briefing's labels."""
        notes = [
            f"{label} {words}" for label, words in zip(("after:", "then:", "said by"), self[1:4], strict=True) if words
        ]
        return f"{self.text} ({'; '.join(notes)})" if notes else self.text


@dataclass
class Heard:
    """What one message of the user's changes."""

    index: int
    words: str = ""
    """What may be learnt from."""
    context: Statement = Statement("")  # noqa: RUF009
    """What any statement in it has beside it."""
    statements: list[Statement] = field(default_factory=list)
    possible: list[Statement] = field(default_factory=list)
    """Worth keeping only if they may correct or withdraw something that is known."""
    amended: list[Statement] = field(default_factory=list)
    withdrawn: list[Statement] = field(default_factory=list)
    to_forget: list[Statement] = field(default_factory=list)
    is_private: bool = False


@dataclass
class Listener:
    """Follows what the user says in one conversation. Its fields are immutable, so a copy can go on from here."""

    place: Place
    frame: str = ""
    recent: tuple[tuple[Statement, ...], ...] = ()
    """The statements of each of the last messages."""
    last: tuple[Statement, ...] = ()
    """Every sentence of the last message, since a summarizer may have pointed at any."""
    opening: str = ""
    """The last message, if it may set up a game or a job for what follows."""
    private_messages: float = 0
    """How many of the next ones the user has asked not to have kept."""

    def hear(self, index: int, parts: list[str], speaker: str, message: str, is_agreed: bool) -> Heard:
        """`parts` are those of the message's sentences that may be learnt from.

        In any language, a message that `is_agreed` to and not answered sets up the next, or all if it is the first.
        """
        lead, self.opening = self.opening if is_agreed else "", ""
        self.frame = self.frame or (lead if len(self.recent) == 1 else "")
        heard = Heard(index, context=Statement("", self.frame or lead, speaker=speaker))
        kept: list[str] = []
        for sentence in (one.encode(errors="replace").decode() for one in parts if len(one) <= _LONGEST and one != "…"):
            if forgetting.named_in(sentence):  # what follows it may be the new state of things
                request, _, sentence = sentence.partition(", I")
                kept = self._take_request(request, kept, heard)
                sentence = sentence and f"I{sentence}"
            kept += [sentence] if sentence and not may_hold_secret(sentence) else []
        secrecy = forgetting.secrecy_in(clipped(message))
        heard.is_private = bool(secrecy or self.private_messages)
        takes_last, messages_ahead = secrecy or (False, 0)
        self.private_messages = max(self.private_messages - 1, messages_ahead)
        if takes_last:
            heard.withdrawn, self.recent = [*heard.withdrawn, *self.last], ((),)
            self.frame = "…" if any(one.text == self.frame for one in self.last) else self.frame
        if not heard.is_private:
            heard.words = "\n".join(kept)
            self._read(kept, heard)
        self.recent = (*self.recent[1 - _CORRECTED_WITHIN :], tuple(heard.statements))
        self.last = tuple(heard.context._replace(text=one) for one in kept if is_telling(one)) + self.recent[-1]
        return heard

    def _take_request(self, text: str, kept: list[str], heard: Heard) -> list[str]:
        """Note a request to forget, and return the sentences before it that it spares."""
        frame = next((one for one in (*kept, self.frame) if cues.FRAME.search(one)), "")
        request = _filed(heard.context._replace(text=text, before=frame), self.place, self.place.is_work)
        spared = [one for one in kept if not forgetting.names(text, one)]
        heard.to_forget.append(request)
        heard.withdrawn += [request] if spared != kept or may_hold_secret(text) else []
        self.recent, self.frame = ((),), "…" if self.frame and forgetting.names(text, self.frame) else self.frame
        return spared

    def _read(self, parts: list[str], heard: Heard) -> None:
        is_english = _is_english(heard.words)
        is_work = self.place.is_work or bool(_CODE.search(heard.words) and cues.OF_CODE.search(heard.words))
        shapes = [_shape(one, is_english, is_work) for one in parts]
        context = heard.context
        is_lone = len(parts) == 1 and shapes[0][0] != "lasting" and not (signs.asks(parts[0]) or self.place.is_work)
        self.opening = parts[0] if is_lone and is_telling(parts[0]) else ""
        closing = [one for one in parts[1:][-1:] if _SAYS_WHAT_IT_WAS.match(one) or cues.FRAME.search(one)]
        for at, (sentence, (shape, text)) in enumerate(zip(parts, shapes, strict=True)):
            is_frame = cues.FRAME.search(sentence)
            if shape in ("lasting", "unmarked") and (not is_frame or _OPENS_WITH_SELF.match(sentence)):
                following = zip(parts[at + 1 : at + 3], shapes[at + 1 : at + 3], strict=True)
                after = [one for one, (kind, _) in following if _qualifies(one, kind)]
                after += [one for one in closing if one not in (sentence, *after)]
                heard.statements.append(placed(context._replace(text=text, after=" ".join(after)), self.place))
            elif not is_work and (
                forgetting.may_be_request(sentence)
                or (shape == "other" and _corrects(sentence) and not _NO_CORRECTION.search(sentence))
            ):
                heard.possible.append(context._replace(text=sentence))
            self.frame = sentence if is_frame else self.frame
            is_request = shape == "asks" and cues.REQUEST.search(sentence) and not signs.asks(sentence)
            if is_frame or (not self.frame and (is_request or (at == 0 and _introduces(sentence, shape)))):
                context = context._replace(before=sentence)
        if parts and not _CODE.search(heard.words):
            start = " ".join(parts[:2])
            self._amend(start if len(start) <= _LONG else parts[0], shapes[0][0], heard)

    def _amend(self, said: str, shape: Shape, heard: Heard) -> None:
        """Quote the start of this message beside the earlier statements that it may correct."""
        # A bare "No." answers the assistant, and beside a statement would read as taking it back.
        is_explicit = signs.corrects(said) or bool(cues.CORRECTION.search(said))
        is_retraction = is_explicit and (shape != "asks" or bool(cues.CORRECTION.search(said)))
        is_brief = len(heard.words) <= _LONGEST_AFTERTHOUGHT and not self.place.is_work
        is_aside = is_brief and shape != "asks" and _qualifies(said, shape)
        is_afterthought = (is_telling(said) and (is_aside or bool(cues.HEDGE.search(said)))) or (
            is_brief and _bears_on_last(said)
        )
        terms, recent = telling_terms(said) if _corrects(said) else set(), []
        for age, statements in enumerate(reversed(self.recent)):
            is_about_all = is_retraction and not self.place.is_work if age else is_retraction or is_afterthought
            changed = {
                one: one._replace(after=f"{one.after} … {said}" if one.after else said)
                for one in statements
                if one.speaker == heard.context.speaker and (is_about_all or terms & telling_terms(one.text))
            }
            heard.amended += changed.values()
            recent.append(tuple(changed.get(one, one) for one in statements))
        self.recent = tuple(reversed(recent))
        heard.possible = [] if heard.amended else heard.possible


def placed(statement: Statement, place: Place) -> Statement:
    """In a project, only what is surely about the person follows them out of it."""
    text, is_self = statement.text, cues.speaks_of_self(statement.text)
    is_of_code = cues.OF_CODE.search(text) or _CODE.search(text) or re.search(r" \w+\.\w", text)
    is_habit = is_rule(text) or cues.HABIT.search(text)
    is_manner = cues.OF_REPLIES.search(text) and (is_self or len(text.split()) <= 6)
    is_personal = (is_manner or (is_self and not is_habit)) and not (is_of_code or cues.HERE.search(text))
    is_work = place.is_work or cues.OF_CODE.search(text) or (is_rule(text) and cues.HERE.search(text))
    is_health = cues.HEALTH.search(text) and (is_self or not is_rule(text))
    return _filed(statement, place, bool(is_work and not (is_personal or is_health)))


def _filed(statement: Statement, place: Place, is_local: bool) -> Statement:
    return statement._replace(is_local=is_local, prompt=place.prompt if is_local and not place.project else "")


def is_rule(text: str) -> bool:
    """Whether it tells the assistant how to work."""
    if any(cues.RULE.search(clause) for clause in [text, *_CLAUSE_BREAK.split(text)[1:]]):
        return True
    is_addressed = cues.FOR_GOOD.search(text) or (cues.HERE.search(text) and re.search(r"\buses?\b", text, re.I))
    return bool(is_addressed and not cues.SELF_ELSEWHERE.search(text)) or bool(
        cues.OF_REPLIES.search(text) and cues.REQUEST.search(text) and not cues.PASSING.search(text)
    )


def is_telling(text: str) -> bool:
    """Whether it says more than hello, yes or thanks."""
    rest = cues.COURTESY.sub("", text)
    return len(telling_terms(rest)) >= 2 or bool(re.search(r"\d|[\u3040-\u9fff]{7}", rest))


def _shape(sentence: str, is_english: bool, is_work: bool) -> tuple[Shape, str]:
    """Also the part to keep: all of the sentence, or what stands before the question or request that ends it."""
    is_question, is_cut = signs.asks(sentence), sentence.endswith((":", "：", "…"))
    is_outright = cues.TOLD.search(sentence) or (is_rule(sentence) and not cues.LIMITED.search(sentence))
    if is_outright and not (is_question or is_cut):
        return "lasting", sentence
    starts = [0, *(found.end() for found in _CLAUSE_BREAK.finditer(sentence))]
    clauses = [sentence[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    asking = [bool(cues.QUESTION.search(one) or cues.REQUEST.search(one)) for one in clauses]
    end = asking.index(True) if any(asking) else len(clauses)
    lead = "".join(clauses[:end]).rstrip(" ,;，、—–-") if end < len(clauses) else sentence
    if is_cut and end == len(clauses):
        return "asks", ""
    if any(_is_about_self(one, lead, is_english, is_work) for one in clauses[:end]):
        return "lasting", lead
    later = (one for one, asks in zip(clauses[end:], asking[end:], strict=True) if not asks)
    later = (one for one in later if cues.SELF.search(one) or not is_english)
    if not is_question and any(_is_about_self(one, sentence, is_english, is_work) for one in later):
        return "lasting", sentence
    if cues.HEALTH.search(sentence) and _OWN_CASE.search(sentence) and not is_cut:
        return "lasting", sentence
    is_written_out = lead[:1].isupper() and " " in lead and (lead[-1] in ".!" or lead != sentence)
    is_sentence = is_written_out or any(one.isalpha() and not one.isascii() for one in lead)
    if not (is_english or is_work) and is_sentence and is_telling(lead) and not cues.PASSING.search(lead):
        return "unmarked", lead
    return "asks" if any(asking) else "other", ""


def _is_about_self(clause: str, sentence: str, is_english: bool, is_work: bool) -> bool:
    clause = clause.rstrip(" ,;:")
    if cues.HEALTH.search(clause) and len(clause.split()) <= 4 and not (is_work or cues.PASSING.search(clause)):
        return True
    marks = (cues.SELF, cues.GROUP, cues.UNSPOKEN_SELF) if is_english else (cues.SELF_ELSEWHERE,)
    if not any(mark.search(clause) for mark in marks) or not _says(clause):
        return False
    if cues.HEALTH.search(clause) and not re.match(r"\W*(?:what )?if\b", clause, re.I):
        return True
    if is_work and is_english and not re.search(r"\b(?:I|we)(?:['’]ve| have)? (?:moved|switched)\b", clause, re.I):
        is_of_task = cues.OF_THE_TASK.search(sentence) or cues.PASSING.search(sentence)
        return bool(cues.SPEAKER_FIRST.search(clause)) and not is_of_task
    return not cues.PASSING.search(sentence if len(sentence) > _LONG else clause)


def _introduces(sentence: str, shape: Shape) -> bool:
    """Whether a message's first sentence may say what the rest is: "Is this correct?", "My mum texted me."."""
    is_heading = sentence[-1].isalpha() and not (_OPENS_WITH_SELF.match(sentence) or is_rule(sentence))
    is_foreign = shape != "lasting" and not _is_english(sentence)
    points_on = re.search(r"\b(?:this|these)\b", sentence.rpartition("?")[0]) or re.search(r"ed me\W*$", sentence)
    return bool(points_on or ((is_heading or is_foreign) and _says(sentence)))


def _bears_on_last(said: str) -> bool:
    """Whether it may withdraw what was just said, or say whose words those were.

    No list knows "Don't save that" in every language, but it is short, and comes next.
    """
    if _SAYS_WHAT_IT_WAS.match(said) or forgetting.may_be_request(said):
        return (len(said) <= _SHORT and not is_rule(said)) or bool(_POINTS_BACK.search(said))
    is_foreign = re.search(r"[^\W -~]", said) or (" " in said and not _is_english(said))
    is_other = signs.asks(said) or cues.SELF_ELSEWHERE.match(said) or cues.REQUEST.search(said)
    return bool(is_foreign and len(said) <= _SHORT and _says(said) and not is_other)


def _says(text: str) -> set[str]:
    return telling_terms(cues.COURTESY.sub("", text))


def _qualifies(sentence: str, shape: Shape) -> bool:
    """Whether a sentence belongs beside the statement before it: "Only for January", "Make it punchier"."""
    if _bears_on_last(sentence):
        return True
    if shape == "asks":
        is_about_it = _POINTS_BACK.search(sentence) and not cues.SELF.search(sentence)
        return bool(cues.FRAME.search(sentence) or is_about_it) and len(sentence) <= 60
    is_aside = shape != "lasting" and not (cues.COURTESY.match(sentence) or cues.SELF.search(sentence))
    return (is_aside or _corrects(sentence)) and not _CODE.search(sentence)


def _corrects(text: str) -> bool:
    return signs.corrects(text) or bool(cues.CORRECTION.search(text) or cues.HEDGE.search(text))


def _is_english(words: str) -> bool:
    accented = sum(one[0].islower() and not one.isascii() for one in re.findall(r"\w+", words))
    english = len(cues.ENGLISH.findall(words)) + bool(cues.UNSPOKEN_SELF.search(words))
    return english > accented + len(cues.SELF_ELSEWHERE.findall(words))
