"""Replaces runs of lines that the model can already see with a marker that says where."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ctxfold.actions.lines import Lines, one_line

_DISTINCTIVE = 12  # characters that a line needs to start a match
_WORTH_A_MARKER = 220  # characters
_LONG_LINE = 200
_MOST_CANDIDATES = 12
_LANDMARK_EVERY = 25


@dataclass(frozen=True, eq=False)
class Source:
    """Text that is in view, exactly as it is shown."""

    name: str
    step: int | None
    lines: Lines
    is_search: bool = False

    @cached_property
    def places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, line in enumerate(self.lines.bare):
            if len(line) >= _DISTINCTIVE:
                places.setdefault(line, []).append(place)
        return places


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
    theirs, shift = source.lines.bare, place - at
    start, end = at, at + 1
    while start > floor and start + shift > 0 and lines[start - 1] == theirs[start - 1 + shift]:
        start -= 1
    while end < len(lines) and end + shift < len(theirs) and lines[end] == theirs[end + shift]:
        end += 1
    return Run(start, end, source, start + shift)


def deduplicated(lines: Lines, sources: Iterable[Source], step: int, pointer: str) -> str | None:
    """None if nothing is worth replacing. A run keeps its first and last line, which show where it fits."""
    output: list[str] = []
    done = 0
    previous: Source | None = None
    for run in runs_in_view(lines.bare, sources, _WORTH_A_MARKER):
        for start, end in _gaps(lines, run):
            where = "that same place" if run.source is previous else _where(run.source, step)
            ending = f"; {pointer}" if previous is None else ""
            output += [*lines.raw[done:start], f"[{_which(lines, start, end)}: same as in {where}{ending}]"]
            done, previous = end, run.source
    return "\n".join(output + lines.raw[done:]) if output else None


def _gaps(lines: Lines, run: Run) -> Iterator[tuple[int, int]]:
    start, end = run.start, run.end
    while start < end and not lines.bare[start].strip():
        start += 1
    while start < end and not lines.bare[end - 1].strip():
        end -= 1
    if start == end:
        return
    start += len(lines.raw[start]) <= _LONG_LINE
    end -= len(lines.raw[end - 1]) <= _LONG_LINE
    if start >= end:
        return
    # Whoever asks for line numbers that the source lacks should not have to count far from one.
    theirs = run.source.lines.numbers[run.place + start - run.start]
    renumbered = lines.numbers[start] is not None and lines.raw[start] != lines.bare[start] and theirs is None
    stride = _LANDMARK_EVERY if renumbered else end - start + 1
    for low in range(start, end, stride):
        high = min(low + stride - 1, end)
        if sum(map(len, lines.raw[low:high])) >= _WORTH_A_MARKER * 0.7:
            yield low, high


def _which(lines: Lines, start: int, end: int) -> str:
    first, last = lines.numbers[start], lines.numbers[end - 1]
    if first is not None and last == first + end - start - 1 and last > first:
        return f"lines {first}-{last}"
    which = f"{end - start} lines" if end - start > 1 else "1 line"
    return f'{which}, from "{one_line(lines.raw[start], 60)}"' if len(lines.raw[start]) > _LONG_LINE else which


def _where(source: Source, step: int) -> str:
    if source.step is None:
        return source.name
    distance = step - source.step
    return f"{source.name}, {f'{distance} steps back' if distance > 1 else 'one step back' if distance else 'above'}"
