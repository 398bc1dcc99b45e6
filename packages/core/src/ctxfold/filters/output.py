"""An output as numbered lines that filters cut or lay out anew, and the markers that show the gaps."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ctxfold.caches import cached_property
from ctxfold.filters import LEEWAY, FilterContext, size_of
from ctxfold.history.actions.intent import Intent
from ctxfold.text.markers import line_range
from ctxfold.text.pack import runs

LONG_LINE = 2000  # longer lines are payloads, which no pattern for a tool's own messages needs to see
LEAST_CAP = 24_000
"""Characters. However small the room, so much of a program's lines is left to the budget to page."""
_MERGED = "merged"


@dataclass(slots=True, eq=False)
class Line:
    number: int
    text: str
    cut: str | None = None
    """What the line is, in the marker's words, if it is left out."""
    exact: bool = False
    """Code, or a filter's finished work: later filters leave it alone."""
    quoted: bool = False
    """What a test printed or failed with, however much it looks like a tool's routine."""

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    @property
    def blank(self) -> bool:
        return not self.text.strip()


@dataclass
class Output:
    """The lines of one output. `first_line` is None where they are not lines of the original text."""

    text: str
    intent: Intent
    context: FilterContext
    lossless: bool
    first_line: int | None = None
    lossy: bool = False
    families: tuple[str, ...] = ()
    """The filters that have recognised it so far."""

    @cached_property
    def lines(self) -> list[Line]:
        return [Line(*pair) for pair in enumerate(self.text.removesuffix("\n").split("\n"), self.first_line or 1)]

    def with_text(self, text: str) -> "Output":
        """An output with the same settings, for a part of this one or for what a filter made of it."""
        return Output(text, self.intent, self.context, self.lossless)

    @cached_property
    def fits(self) -> bool:
        return self.context.fits(self.text)

    @cached_property
    def cap(self) -> int:
        """The room, in characters of this output."""
        return max(int(self.context.room * LEEWAY * len(self.text) / max(size_of(self.text), 1)), LEAST_CAP)

    def overflows(self, size: int | None = None) -> bool:
        """Whether so many characters, or the lines that are left, are too many. Only then may more than noise go."""
        size = length(line for line in self.lines if line.cut is None) if size is None else size
        return not self.lossless and size > max(LEAST_CAP, self.context.room) and size > self.cap

    def editable(self) -> list[Line]:
        """The lines that no filter has cut or marked as exact."""
        return [line for line in self.lines if line.cut is None and not line.exact]

    def unclaimed(self) -> list[Line]:
        """The editable lines that are short enough to match patterns against."""
        return [line for line in self.lines if line.cut is None and not line.exact and len(line.text) <= LONG_LINE]

    def render(self) -> str:
        """The text with a marker for each gap. A gap that is smaller than its marker is filled in again."""
        parts: list[str] = []
        gap: list[Line] = []
        for line in (line for line in self.lines if line.cut != _MERGED):
            if line.cut or (gap and line.blank and not line.exact):
                gap.append(line)
            else:
                parts += [*self._mark(gap), line.text] if gap else [line.text]
                gap = []
        return "\n".join(parts + self._mark(gap) if gap else parts) + "\n" * self.text.endswith("\n")

    def _mark(self, gap: list[Line]) -> list[str]:
        what = ", ".join(dict.fromkeys(line.cut for line in gap if line.cut))
        is_range = gap[-1].number - gap[0].number < len(gap)  # or else it would take in lines that are shown elsewhere
        marker = gap_marker(gap[0].number if is_range and self.first_line is not None else None, len(gap), what)
        if length(gap) <= len(marker) * 2:
            return [line.text for line in gap]
        self.lossy = True
        return [marker]


def gap_marker(first: int | None, count: int, what: str) -> str:
    """The marker for `count` lines that are left out. It gives their numbers if the first one's is known."""
    return f"[{line_range(first, count)} cut: {what}]"


def cut(lines: Iterable[Line], what: str) -> None:
    for line in lines:
        line.cut = what


def merge(lines: Iterable[Line]) -> None:
    """Take out lines that say nothing, or whose content now stands in another line. They leave no marker."""
    cut(lines, _MERGED)


def replace(lines: Sequence[Line], text: str) -> bool:
    """Put a new layout in the place of some lines, if it is shorter."""
    if len(text) >= length(lines) - 1:
        return False
    lines[0].text, lines[0].exact = text, True
    merge(lines[1:])
    return True


def adjacent(lines: Iterable[Line]) -> list[list[Line]]:
    """Split lines into runs that stood next to each other."""
    return runs(lines, lambda above, line: line.number == above.number + 1)


def sections(lines: Iterable[Line], *kinds: tuple[re.Pattern[str], re.Pattern[str]]) -> list[list[Line]]:
    """The sections of these kinds. Each kind has a pattern for its first line, and one for the lines that go on."""
    found: list[list[Line]] = []
    goes_on = None
    for line in lines:
        if goes_on and goes_on.match(line.text):
            found[-1].append(line)
        elif goes_on := next((rest for first, rest in kinds if first.match(line.text)), None):
            found.append([line])
    return found


def length(lines: Iterable[Line]) -> int:
    """In characters, with the line breaks."""
    return sum(len(line.text) + 1 for line in lines)
