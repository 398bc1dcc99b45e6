"""The passages that a failed edit, an error or the user's words point to, the likeliest first."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from ctxfold.engine.folding.copies import Copy, Piece
from ctxfold.engine.recall.question import Question, question_in
from ctxfold.engine.recall.seen import Passage, SeenText, defined_in
from ctxfold.history.actions.changes import Change
from ctxfold.history.actions.files import FILE_NAME
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.search import index_of
from ctxfold.text.pack import grouped
from ctxfold.text.search import Query, clipped
from ctxfold.text.signs import is_trouble

_AROUND = 6  # lines
_LONGEST_DEFINITION = 40
_SMALL_FILE = 60
_MOST_CUES = 12
_MOST_PLACES = 3
_WITH_OUTPUT = ("run", "other", "search")
_GOOD_MATCH = 0.5  # of a question's weight
_LONGEST_LINE = 1_500  # characters
_SCANNED = 20_000  # characters at each end
_LOCATION = re.compile(rf"({FILE_NAME.pattern})(?::|\", line |, line | line |#L)(\d{{1,7}})\b")
_WORD = re.compile(r"[A-Za-z_]\w{3,80}")
_LIKE_CODE = re.compile(r"[a-z][A-Z]|[A-Za-z0-9]_[A-Za-z0-9]|^[A-Z]+\d{3}")
_QUOTED = re.compile(r"`([^`\n]{4,120})`|\"([^\"\n]{8,120})\"")
_ERROR_NAME = re.compile(r"\w(?:Error|Exception|Warning)$|^[A-Z]+\d{3,}$|^E[A-Z]{4,}$|^ERR_")


def for_failed_edit(edit: Exchange, seen: SeenText) -> Iterator[Passage]:
    """The places that an edit was meant for, as the agent last saw them."""
    for change in edit.changes[:_MOST_CUES]:
        if change.old and (copy := seen.copy_of(change.path)):
            yield from _meant_by(change, copy)


def for_result(result: Exchange, shown: str, seen: SeenText) -> Iterator[Passage]:
    """The code that an error in a result points to. Searches and listings are skipped: they name too many files."""
    if result.kind not in ("run", "other"):
        return
    lines = clipped(shown, _SCANNED).split("\n")
    troubled = [line for line in lines if is_trouble(line)]
    if troubled or result.failed:
        yield from _at_locations("\n".join(lines if result.failed else troubled), seen)
        yield from _definitions(_names("\n".join(troubled)), seen)


def for_speech(index: int, seen: SeenText) -> Iterator[Passage]:
    """What a user's message names, and then the outputs that match it best."""
    text = clipped(seen.transcript.messages[index].text, _SCANNED)
    quoted = [code or words for code, words in _QUOTED.findall(text)]
    yield from _at_locations(text, seen)
    yield from _definitions([*quoted, *_names(text)], seen)
    for path in _first_few(FILE_NAME.findall(_LOCATION.sub("", text))):
        if copy := seen.copy_of(path):
            yield Passage.of(copy, max(reversed(copy.pieces), key=lambda piece: len(piece.lines)), 0, _SMALL_FILE)
    errors = [word for word in _WORD.findall(text) if _ERROR_NAME.search(word)]
    for term in _first_few([*errors, *quoted, *(name for name in _names(text) if name not in seen.definers)]):
        if not seen.holds(term):
            yield from islice(_holding(term, seen), 1)
    if question := question_in(seen.transcript, index):
        yield from _matching(question, seen)


def _names(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if _LIKE_CODE.search(word)]


def _first_few(cues: list[str]) -> list[str]:
    return list(dict.fromkeys(cues))[:_MOST_CUES]


def _meant_by(change: Change, copy: Copy) -> Iterator[Passage]:
    wanted = (change.old or "").split("\n")
    size = len(wanted)
    matches = [(piece, _exact_places(change.old or "", piece)) for piece in reversed(copy.pieces)]
    piece, places = max(matches, key=lambda match: len(match[1]))
    if len(places) == 1:
        return  # by this copy it should have worked, so the copy would not help
    if not places:
        guesses = (_likeliest_place(wanted, piece) for piece in reversed(copy.pieces))
        _, piece, start = max(guesses, key=lambda guess: guess[0])
        places = [] if start is None else [start]
    for start in places[:_MOST_PLACES]:
        yield Passage.of(copy, piece, start - _AROUND, start + size + _AROUND)


def _exact_places(old: str, piece: Piece) -> list[int]:
    text = "\n".join(piece.lines)
    return [text.count("\n", 0, found.start()) for found in islice(re.finditer(re.escape(old), text), _MOST_PLACES)]


def _likeliest_place(wanted: list[str], piece: Piece) -> tuple[float, Piece, int | None]:
    """Where an edit was probably meant to start, and how sure that is. Each of its lines votes, if found or nearly."""
    places = grouped((line.strip(), at) for at, line in enumerate(piece.lines))
    votes: Counter[int] = Counter()
    for offset, line in enumerate(map(str.strip, wanted)):
        if line not in places and offset < _MOST_CUES and len(line) < 300:
            line = next(iter(get_close_matches(line, places, 1, 0.7)), "")
        for at in places.get(line, ()) if line else ():
            votes[at - offset] += len(line) // len(places[line])
    start, weight = max(votes.items(), key=lambda vote: vote[1], default=(None, 0))
    return weight, piece, start if weight >= 8 else None


def _at_locations(text: str, seen: SeenText) -> Iterator[Passage]:
    for path, number in list(dict.fromkeys(_LOCATION.findall(text)))[:_MOST_CUES]:
        if copy := seen.copy_of(path):
            # After a change that could not be followed, the number may be another line's.
            for piece in (piece for piece in reversed(copy.pieces) if piece.step >= copy.doubtful_before):
                if piece.first and 0 <= (at := int(number) - piece.first) < len(piece.lines):
                    yield Passage.of(copy, piece, at - _AROUND, at + _AROUND + 1)
                    break


def _definitions(names: list[str], seen: SeenText) -> Iterator[Passage]:
    for name in _first_few([name for name in names if name in seen.definers]):
        copies = {copy.name: copy for path in sorted(seen.definers[name])[:4] if (copy := seen.copy_of(path))}
        for copy in copies.values() if len(copies) <= 2 else ():
            lines = ((piece, at, line) for piece in reversed(copy.pieces) for at, line in enumerate(piece.lines))
            for piece, at, line in lines:
                if name in line and (0, name) in defined_in([line], copy.name):
                    yield Passage.of(copy, piece, at, at + _length(piece.lines[at : at + _LONGEST_DEFINITION]))
                    break


def _length(definition: list[str]) -> int:
    """How many lines a definition has: up to the next that is indented no deeper, unless that closes a bracket."""
    depth = len(definition[0]) - len(definition[0].lstrip())
    for at, line in enumerate(definition[1:], 1):
        text = line.lstrip()
        if text and len(line) - len(text) <= depth and text[0] not in ")]{}" and text != "end":
            return at
    return len(definition)


def _holding(term: str, seen: SeenText) -> Iterator[Passage]:
    """The outputs that hold an error or a phrase, newest first."""
    for output in (one for one in reversed(seen.exchanges) if one.kind in _WITH_OUTPUT and term in one.result.text):
        lines = output.envelope.body.split("\n")
        if (at := next((at for at, line in enumerate(lines) if term in line), None)) is not None:
            yield from _around(output, lines, at, seen)


def _matching(question: Question, seen: SeenText) -> Iterator[Passage]:
    """The best lines of the outputs that best match a question."""
    transcript = seen.transcript
    end = transcript.step_at(question.index).start
    index = index_of(transcript, end, with_results=True)
    matches = index.search_results(question.terms, end)
    best = (index.results[at] for at in matches.best(_MOST_CUES) if matches.coverage[at] >= _GOOD_MATCH)
    for output in islice((one for one in best if one.kind in _WITH_OUTPUT), 2):
        lines = output.envelope.body.split("\n")
        hits = Query(question.text, [output.envelope.body]).best(enumerate(lines), 1)
        yield from _around(output, lines, hits[0].line if hits else 0, seen)


def _around(output: Exchange, lines: list[str], at: int, seen: SeenText) -> Iterator[Passage]:
    if len(lines[at]) <= _LONGEST_LINE:
        # A part of a tool's answer could pass for its outcome.
        is_whole = output.command is None and (len(output.envelope.body) <= _LONGEST_LINE or not output.only_reads)
        start, stop = (0, len(lines)) if is_whole else (max(at - _AROUND, 0), min(at + _AROUND, len(lines)))
        is_old = any(not one.only_reads for one in seen.exchanges if one.index > output.index)
        subject = f"the output of {output.described(60)} in step {output.step}"
        yield Passage(subject, Piece(lines, None, output.step, output.ref), start, stop, is_old)
