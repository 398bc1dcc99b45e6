"""Replaces runs of lines that the model can already see with a marker that says where.

A marker must give back its lines exactly: it says which they are, and where in the source they stand unless the line
number or the line above it tells.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ctxfold.actions.lines import Lines, one_line
from ctxfold.arrival.sources import Source, compared
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.transcript import Transcript

_WORTH_A_MARKER = 220  # characters
_LONG_LINE = 200
_MOST_CANDIDATES = 12
_LANDMARK_EVERY = 25


class Run(NamedTuple):
    start: int
    end: int
    source: Source
    place: int


def runs_in_view(lines: list[str], sources: Iterable[Source], shortest: int) -> Iterator[Run]:
    """The longest runs of at least so many characters that some source holds, in order and not overlapping."""
    wanted = dict.fromkeys(lines).keys()
    candidates: dict[str, list[tuple[Source, int]]] = {}
    for source in sources:
        for line in source.places.keys() & wanted:
            found = candidates.setdefault(line, [])
            found += [(source, place) for place in source.places[line][: _MOST_CANDIDATES - len(found)]]
    at = floor = 0
    while candidates and at < len(lines):
        if found := candidates.get(lines[at], []):
            run = max((_grow(lines, at, floor, *candidate) for candidate in found), key=lambda run: run.end - run.start)
            if sum(map(len, lines[run.start : run.end])) >= shortest:
                yield run
                at = floor = run.end
                continue
        at += 1


def _grow(lines: list[str], at: int, floor: int, source: Source, place: int) -> Run:
    theirs, shift = source.compared, place - at
    start, end = at, at + 1
    while start > floor and start + shift > 0 and lines[start - 1] == theirs[start - 1 + shift]:
        start -= 1
    while end < len(lines) and end + shift < len(theirs) and lines[end] == theirs[end + shift]:
        end += 1
    return Run(start, end, source, start + shift)


def without_repeats(
    exchange: Exchange, lines: Lines, sources: Sequence[Source], transcript: Transcript, pointer: str
) -> Lines:
    """`lines` are the exchange's output as it would be shown."""
    if exchange.kind == "read":
        before = transcript.steps[max(exchange.step - 3, 0) : exchange.step - 1]
        if [any(old.values == exchange.values for old in step.exchanges) for step in before] == [True, True]:
            return lines  # a model that makes the same read three times running is not helped by another marker
        # An edit has to quote the file exactly, which is hard to do from a search's hits.
        sources = [source for source in sources if not source.is_search]
    elif (body := "".join(lines.raw).strip())[:1] + body[-1:] in ("{}", "[]"):
        # A marker in the middle would leave JSON unparseable, so it goes whole or not at all.
        sources = [source for source in sources if source.lines.bare == lines.bare]
    return deduplicated(lines, sources, exchange.step, pointer)


def deduplicated(lines: Lines, sources: Sequence[Source], step: int, pointer: str) -> Lines:
    """`lines` itself if nothing is worth replacing. A run keeps its first and last line, which show where it fits."""
    rows = list(zip(*lines, strict=True))
    output: list[tuple[str, str, int | None]] = []
    done = 0
    previous: Source | None = None
    for run in runs_in_view(compared(lines), sources, _WORTH_A_MARKER):
        for start, end in _gaps(lines, run):
            where = "that same place" if run.source is previous else _where(run.source, sources, step)
            ending = f"; {pointer}" if previous is None else ""
            marker = f"[{_which(lines, start, end)}: same as in {where}{_position(lines, start, run)}{ending}]"
            output += [*rows[done:start], (marker, marker, None)]
            done, previous = end, run.source
    return Lines(*map(list, zip(*output, *rows[done:], strict=True))) if output else lines


def _gaps(lines: Lines, run: Run) -> Iterator[tuple[int, int]]:
    breaks = [at for at in range(run.start + 1, run.end) if not _continues(lines, at)]
    for start, end in pairwise([run.start, *breaks, run.end]):
        while start < end and not lines.bare[start].strip():
            start += 1
        while start < end and not lines.bare[end - 1].strip():
            end -= 1
        if start == end:
            continue
        start += len(lines.raw[start]) <= _LONG_LINE
        end -= len(lines.raw[end - 1]) <= _LONG_LINE
        if start >= end:
            continue
        # Whoever asks for line numbers that the source lacks should not have to count far from one.
        renumbered = (
            lines.numbers[start] is not None and run.source.lines.numbers[run.place + start - run.start] is None
        )
        stride = _LANDMARK_EVERY if renumbered else end - start + 1
        for low in range(start, end, stride):
            high = min(low + stride - 1, end)
            if sum(map(len, lines.raw[low:high])) >= _WORTH_A_MARKER * 0.7:
                yield low, high


def _continues(lines: Lines, at: int) -> bool:
    """Whether a line's gutter follows from the one above. In a search, its sign tells a hit from context."""
    above, number = lines.numbers[at - 1], lines.numbers[at]
    if above is None or number is None:
        return above is number
    signs = [lines.raw[place].lstrip(" 0123456789")[:1] == "-" for place in (at - 1, at)]
    return number == above + 1 and signs[0] == signs[1]


def _which(lines: Lines, start: int, end: int) -> str:
    first = lines.numbers[start]
    if first is not None:
        return f"lines {first}-{first + end - start - 1}" if end - start > 1 else f"line {first}"
    which = f"{end - start} lines" if end - start > 1 else "1 line"
    return f'{which}, from "{one_line(lines.raw[start], 60)}"' if len(lines.raw[start]) > _LONG_LINE else which


def _where(source: Source, sources: Iterable[Source], step: int) -> str:
    if source.step is None:
        return source.name
    namesakes = [other for other in sources if other.step == source.step and other.name == source.name]
    which = f" (no. {namesakes.index(source) + 1})" if len(namesakes) > 1 else ""
    distance = step - source.step
    when = f"{distance} steps back" if distance > 1 else "one step back" if distance else "above"
    return f"{source.name}{which}, {when}"


def _position(lines: Lines, start: int, run: Run) -> str:
    source, place = run.source, run.place + start - run.start
    theirs = source.lines.numbers[place]
    if theirs is not None and source.lines.numbers.count(theirs) == 1:
        return "" if theirs == lines.numbers[start] else f", at line {theirs}"
    follows_a_landmark = start > run.start and source.compared.count(source.compared[place - 1]) == 1
    if follows_a_landmark:
        return ""
    return f", after its first {place} lines" if place else ", at its start"
