"""What the agent has seen of each file, brought up to date with its own edits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ctxfold.actions.changes import Change
from ctxfold.transcript.exchange import Exchange, same_file

_LARGEST = 400_000  # characters


@dataclass(eq=False)
class Piece:
    """Adjacent lines of one file."""

    lines: list[str]
    first: int | None
    step: int
    ref: str
    edited: dict[str, int] = field(default_factory=dict)
    """The step at which the agent wrote a line."""

    def contradicts(self, old: "Piece", is_whole: bool) -> bool:
        """Whether it shows that the file has changed, so that the rest of `old` no longer continues it."""
        if self.first is None or old.first is None:
            return False
        ours, theirs = self.lines[max(old.first - self.first, 0) :], old.lines[max(self.first - old.first, 0) :]
        differs = any(one.rstrip() != other.rstrip() for one, other in zip(ours, theirs, strict=False))
        return differs or (is_whole and any(theirs[len(ours) :]))


@dataclass(eq=False)
class Copy:
    name: str
    pieces: list[Piece] = field(default_factory=list)
    reads: list[Exchange] = field(default_factory=list)
    edits: list[Exchange] = field(default_factory=list)
    doubtful_before: int = 0
    """Pieces from before this step miss a change that could not be followed."""

    def read(self, exchange: Exchange) -> None:
        new = [Piece(lines, first, exchange.step, exchange.ref) for lines, first in _runs(exchange)]
        is_whole = exchange.reads_whole_file and len(new) == 1
        if any(piece.contradicts(old, is_whole) for piece in new for old in self.pieces):
            self.doubtful_before = max(self.doubtful_before, exchange.step)
        self.pieces += new

    def change(self, change: Change, step: int, ref: str) -> None:
        new = change.new.split("\n")
        if change.old is None:
            self.pieces = [Piece(new, 1, step, ref)]
            return
        edited = dict.fromkeys(set(new) - set(change.old.split("\n")), step)
        line, found = None, False
        for piece in self.pieces if change.old else ():
            text = "\n".join(piece.lines)
            if (count := text.count(change.old)) == 1 or (count and change.everywhere):
                found = True
                piece.lines = text.replace(change.old, change.new).split("\n")
                piece.edited |= edited
                line = line if piece.first is None else piece.first + text.partition(change.old)[0].count("\n")
        if change.everywhere and change.new.count("\n") != change.old.count("\n"):
            self.doubtful_before = max(self.doubtful_before, step)  # the line numbers have moved by an unknown amount
        for piece in self.pieces:
            if line is not None and piece.first is not None and piece.first > line:
                piece.first += change.new.count("\n") - change.old.count("\n")
        if not found:
            self.doubtful_before = max(self.doubtful_before, step)
            if change.new:
                self.pieces.append(Piece(new, None, step, ref, edited))


def copies_from(exchanges: Sequence[Exchange], until: int) -> list[Copy]:
    """The files as they stood after step `until`. Later exchanges only count as interest in them."""
    by_name: dict[str, list[Copy]] = {}

    def copy_of(path: str) -> Copy:
        namesakes = by_name.setdefault(path.rpartition("/")[2], [])
        found = [copy for copy in namesakes if copy.name == path]
        found = found or [copy for copy in namesakes if same_file(copy.name, path)]
        if len(found) != 1:
            namesakes.append(Copy(path))
        return found[0] if len(found) == 1 else namesakes[-1]

    def follow(exchange: Exchange) -> None:
        for path in exchange.paths:
            (copy_of(path).reads if exchange.kind == "read" else copy_of(path).edits).append(exchange)
        if exchange.step > until:
            return
        for change in exchange.changes:
            copy_of(change.path).change(change, exchange.step, exchange.step_ref)
        if exchange.kind == "read" and len(exchange.paths) == 1:
            copy_of(exchange.paths[0]).read(exchange)

    for exchange in exchanges:
        if exchange.kind in ("read", "edit") and not exchange.failed:
            follow(exchange)
        if exchange.step <= until and exchange.overwritten:
            for copy in (copy for namesakes in by_name.values() for copy in namesakes):
                if exchange.overwrites(copy.name):
                    copy.doubtful_before = exchange.step + 1  # it may have come after a read or write of its own step
    return [copy for namesakes in by_name.values() for copy in namesakes]


def _runs(exchange: Exchange) -> list[tuple[list[str], int | None]]:
    """The stretches of a read with consecutive numbers, without what the harness says around them."""
    if len(exchange.envelope.body) > _LARGEST:
        return []
    lines = exchange.body_lines()
    if lines.numbers.count(None) > len(lines.numbers) / 2:
        return [(lines.raw, None)]
    numbered = [(at, number) for at, number in enumerate(lines.numbers) if number is not None]
    runs = (list(run) for _, run in groupby(numbered, key=lambda pair: pair[1] - pair[0]))
    return [(lines.bare[run[0][0] : run[-1][0] + 1], run[0][1]) for run in runs]
