"""What the model has seen of files and outputs, and the passages of it that an edit, an error or the user points to."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from ctxfold.caches import cached_property, kept_on_argument
from ctxfold.engine.arrival.dedup import DISTINCTIVE, Source, sources_in
from ctxfold.engine.folding.copies import Copy, FileCopies, Piece, definitions
from ctxfold.history.actions.files import FILE_NAME, file_name, same_file
from ctxfold.history.layout.entries import Layout
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.search import Question, index_of, question_in
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.text import tokens
from ctxfold.text.markers import imitates, one_line, pointer
from ctxfold.text.pack import grouped
from ctxfold.text.search import Query, clipped
from ctxfold.text.signs import is_trouble

_LOOK_BACK = 1_000  # steps; it keeps the work of a call from growing with the history
_STRIDE = 100  # steps by which the look back moves on, since each move rebuilds the copies of files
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


class Passage(NamedTuple):
    """Adjacent lines that the model once saw."""

    lines: list[str]
    place: str
    piece: Piece
    doubtful: bool

    @classmethod
    def of(cls, copy: Copy, piece: Piece, start: int, end: int) -> "Passage":
        start, end = max(start, 0), min(end, len(piece.lines))
        place = f"{piece.place(start, end).removesuffix(f' of {piece.ref}')} of {copy.name}{copy.note}"
        return cls(piece.lines[start:end], place, piece, piece.step < copy.doubtful_before)


class SeenText:
    def __init__(self, transcript: Transcript, layout: Layout) -> None:
        self.transcript, self._layout = transcript, layout
        self._copies: dict[str, FileCopies] = {}

    def out_of_view(self, lines: Sequence[str]) -> list[str]:
        """The lines that are nowhere in view. Short ones, such as a closing brace, are left aside."""
        telling = (line for line in lines if len(line.strip()) >= DISTINCTIVE)
        shown = [source.distinctive for source in self._sources]
        return [line for line in telling if not any(line in known or line + "\r" in known for known in shown)]

    def missed(self, passages: Iterable[Passage], allowance: int, tools: bool) -> Iterator[tuple[str, str]]:
        """The passages that are out of view, each as its reference and its labelled text, for as long as they fit."""
        brought: set[str] = set()
        for passage in passages:
            body, unseen = "\n".join(passage.lines), set(self.out_of_view(passage.lines)) - brought
            if sum(map(len, unseen)) <= sum(map(len, passage.lines)) / 4 or imitates(body):
                continue
            state = ", may have changed since" if passage.doubtful else ", with your edits" * bool(passage.piece.edited)
            label = f"{one_line(passage.place, 240)} as you last saw it{state}"
            text = f"[Brought back: {label}; {pointer(passage.piece.ref, tools)}]\n{body}".rstrip("\n")
            if (size := tokens.count(text)) <= allowance:
                allowance -= size
                brought |= unseen
                yield passage.piece.ref, text

    def holds(self, term: str) -> bool:
        """Whether a name stands anywhere in what the view shows of results."""
        return any(term in line for source in self._sources for line in source.distinctive)

    def copy_of(self, path: str) -> Copy | None:
        """The file with the agent's own edits. None if it was never seen, or if the name fits several."""
        name = file_name(path)
        if not (touching := self._by_file_name.get(name)):
            return None
        if name not in self._copies:
            later = (one for one in self.exchanges if one.step >= touching[0].step)
            others = (one for one in later if one.overwritten or one.removed or one.moves_to)
            relevant = sorted({*touching, *others}, key=lambda one: (one.index, one.slot))
            total = self.transcript.index.total
            self._copies[name] = total(f"copies of {name}", relevant, FileCopies(), FileCopies.after)
        found = [copy for copy in self._copies[name] if same_file(copy.name, path) and copy.pieces]
        found = [copy for copy in found if copy.path == path] or found
        return found[0] if len(found) == 1 else None

    @cached_property
    def exchanges(self) -> list[Exchange]:
        return list(_exchanges(self.transcript, len(self.transcript.steps)))

    @cached_property
    def definers(self) -> dict[str, list[str]]:
        """For each name, the files that defined it as of the last fold. Worked out once for each fold."""
        until = min(self._layout.folded_at, len(self.transcript.steps)) - 1  # the last step may still grow
        return _definers_up_to(self.transcript.steps[until - 1], self.transcript) if until > 0 else {}

    @cached_property
    def _by_file_name(self) -> dict[str, list[Exchange]]:
        def add(known: dict[str, list[Exchange]], more: Sequence[Exchange]) -> dict[str, list[Exchange]]:
            new = grouped((file_name(path), exchange) for exchange in more for path in exchange.paths)
            return known | {name: [*known.get(name, ()), *own] for name, own in new.items()}

        return self.transcript.index.total("files", self.exchanges, {}, add)

    @cached_property
    def _sources(self) -> Sequence[Source]:
        return sources_in(self.transcript, self._layout.entries)


def _defined_in(lines: Sequence[str], path: str) -> list[tuple[int, str]]:
    return [(at, name.rpartition(" ")[2]) for at, name in definitions(lines, path) if not name.startswith('"')]


def _exchanges(transcript: Transcript, until: int) -> Iterator[Exchange]:
    first = max(until - _LOOK_BACK, 0) // _STRIDE * _STRIDE
    return (one for step in transcript.steps[first:until] for one in step.exchanges)


@kept_on_argument
def _definers_up_to(step: Step, transcript: Transcript) -> dict[str, list[str]]:
    return grouped((name, one.paths[0]) for one in _exchanges(transcript, step.number) for name in _names_defined(one))


@kept_on_argument
def _names_defined(exchange: Exchange) -> list[str]:
    if exchange.kind not in ("read", "edit") or len(exchange.paths) != 1:
        return []
    written = [line for change in exchange.changes for line in change.new.split("\n")]
    lines = exchange.body_lines().bare if exchange.kind == "read" else written
    return [name for _, name in _defined_in(lines, exchange.paths[0])]


def for_failed_edit(edit: Exchange, seen: SeenText) -> Iterator[Passage]:
    """The places that an edit was meant for, as the agent last saw them."""
    for change in edit.changes[:_MOST_CUES]:
        if change.old and (copy := seen.copy_of(change.path)):
            for piece, start in _meant_by(change.old, copy.pieces[::-1]):
                yield Passage.of(copy, piece, start - _AROUND, start + change.old.count("\n") + 1 + _AROUND)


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


def _meant_by(old: str, pieces: list[Piece]) -> list[tuple[Piece, int]]:
    """Where the text that an edit replaces probably starts. Each of its lines votes, if found or nearly."""
    if exact := max((_exact_places(old, piece) for piece in pieces), key=len):
        return exact if len(exact) > 1 else []  # by this copy it should have worked, so the copy would not help
    votes: Counter[tuple[Piece, int]] = Counter()
    for piece in pieces:
        places = grouped((line.strip(), at) for at, line in enumerate(piece.lines))
        for offset, line in enumerate(map(str.strip, old.split("\n"))):
            if line not in places and offset < _MOST_CUES and len(line) < 300:
                line = next(iter(get_close_matches(line, places, 1, 0.7)), "")
            for at in places.get(line, ()) if line else ():
                votes[piece, at - offset] += len(line) // len(places[line])
    return [place for place, weight in votes.most_common(1) if weight >= 8]


def _exact_places(old: str, piece: Piece) -> list[tuple[Piece, int]]:
    text = "\n".join(piece.lines)
    matches = islice(re.finditer(re.escape(old), text), _MOST_PLACES)
    return [(piece, text.count("\n", 0, found.start())) for found in matches]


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
        copies = {copy.name: copy for path in sorted(set(seen.definers[name]))[:4] if (copy := seen.copy_of(path))}
        for copy in copies.values() if len(copies) <= 2 else ():
            lines = ((piece, at, line) for piece in reversed(copy.pieces) for at, line in enumerate(piece.lines))
            for piece, at, line in lines:
                if name in line and (0, name) in _defined_in([line], copy.name):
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
        start, stop = (0, len(lines)) if is_whole else (at - _AROUND, at + _AROUND)
        is_old = any(not one.only_reads for one in seen.exchanges if one.index > output.index)
        copy = Copy(f"the output of {output.described(60)} in step {output.step}", doubtful_before=output.step + is_old)
        yield Passage.of(copy, Piece(lines, None, output.step, output.ref), start, stop)
