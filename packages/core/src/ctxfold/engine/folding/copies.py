"""What the agent has seen of each file, updated with its own edits, and the definitions in it."""

import re
import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, groupby
from operator import xor

from ctxfold.history.actions.changes import Change
from ctxfold.history.actions.files import is_spelling_of, joined, may_cover, same_file
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.text.markers import quoted

_LARGEST = 400_000  # characters
_TELLING = 8

_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\([a-z]+\))?|public|private|protected|internal|static|final|abstract|async"
    r"|unsafe|override|open|sealed|data|inline|extern|virtual) +)*"
)
_NO_STATEMENT = r"(?!(?:if|for|while|switch|case|catch|return|else|go|defer|match|new|await|func|function)\b)"
_DEFINITION = re.compile(
    rf"[ \t]*{_MODIFIERS}(?:"
    r"(?P<kind>class|struct|enum|trait|interface|module|object|protocol|type) +(?P<type>[A-Z_]\w*)"
    r"|(?:def|fn|fun|function\*?|sub|func(?: \([^)]{1,80}\))?) +(?P<function>[\w$.]+) *[(<\[]"
    r"|(?:const|let) +(?P<arrow>[\w$]+)[^=\n]{0,80}= *(?:async *)?(?:\([^)]*\)[^=\n]{0,40}=>|function\b|\($)"
    rf"|(?:{_NO_STATEMENT}[\w<>\[\],:*&]+ +){{0,2}}\*?(?P<method>{_NO_STATEMENT}[A-Za-z_]\w*)"
    r"\([^;()'\"]*\)[\w :<>\[\],|]{0,60}\{$)"
    r"|(?:export +|pub +)?(?:const +|#define +|static +)?(?P<constant>[A-Z][A-Z0-9_]{3,})(?: *[=:]| +\S)"
)
_HEADING = re.compile(r"#{1,2} +(\S.{0,50})")
_PROSE = (".md", ".mdx", ".markdown", ".rst", ".txt")


@dataclass(eq=False)
class Piece:
    """Adjacent lines of one file."""

    lines: list[str]
    first: int | None
    step: int
    ref: str
    edited: dict[str, int] = field(default_factory=dict)
    """The step at which the agent wrote a line."""
    is_sure: bool = True
    """False for what a read returned without evidence that it is the file's text. It could be a refusal."""
    gone: set[str] = field(default_factory=set)
    """Lines that are known to have been replaced."""

    def place(self, start: int, end: int) -> str:
        """A label for some of its lines: their numbers if those are known, or else the reference that they are from."""
        share = "all" if end - start >= len(self.lines) - (not self.lines[-1]) else "part"
        if not self.is_sure:
            return f"{share} of what the read {self.ref} returned"
        return f"lines {self.first + start}-{self.first + end - 1}" if self.first else f"{share} of {self.ref}"

    def around(self, edit: range, shift: int) -> list["Piece"]:
        """Its parts before and after the lines that an edit replaced. The one after moves by `shift` lines."""
        if self.first is None or (not self.is_sure and self.first < edit.stop):
            return [self]  # it is shown as what a read returned, which it still is
        start, stop = max(edit.start - self.first, 0), max(edit.stop - self.first, 0)
        after = replace(self, lines=self.lines[stop:], first=self.first + stop + shift)
        return [part for part in (replace(self, lines=self.lines[:start]), after) if part.lines]

    def contradicts(self, old: "Piece", is_whole: bool) -> bool:
        """Whether it shows that the file has changed since `old` was read."""
        ours, theirs = self._beside(old)
        differs = any(one.rstrip() != other.rstrip() for one, other in zip(ours, theirs, strict=False))
        return differs or (is_whole and any(theirs[len(ours) :]))

    def repeats(self, old: "Piece") -> bool:
        ours, theirs = self._beside(old)
        return any(one == other and len(one.strip()) >= _TELLING for one, other in zip(ours, theirs, strict=False))

    def _beside(self, old: "Piece") -> tuple[list[str], list[str]]:
        if self.first is None or old.first is None:
            return [], []
        return self.lines[max(old.first - self.first, 0) :], old.lines[max(self.first - old.first, 0) :]


@dataclass(eq=False)
class Copy:
    """All that the agent has seen of one file or output."""

    name: str
    pieces: list[Piece] = field(default_factory=list)
    reads: list[Exchange] = field(default_factory=list)
    edits: list[Exchange] = field(default_factory=list)
    doubtful_before: int = 0
    """Pieces from before this step miss a change that could not be followed."""
    path: str = ""
    """The name, with the folder in which the call ran if that is known."""
    moved_path: str = ""
    """Its path if the shell stayed in each folder that it changed to."""
    note: str = ""
    """What tells it from an earlier file of the same name."""

    def clone(self) -> "Copy":
        """One that can take further reads and edits, while this stays as it is."""
        copied = partial(deepcopy, memo={})  # the parts of a split piece go on sharing these two
        pieces = [replace(piece, edited=copied(piece.edited), gone=copied(piece.gone)) for piece in self.pieces]
        return replace(self, pieces=pieces, reads=list(self.reads), edits=list(self.edits))

    def read(self, exchange: Exchange) -> bool:
        """Add what a read showed, and say whether it contradicts the earlier pieces."""
        new = [Piece(lines, first, exchange.step, exchange.ref) for lines, first in _runs(exchange)]
        for piece in new:
            piece.is_sure = exchange.confirmed or any(old.is_sure and piece.repeats(old) for old in self.pieces)
        is_whole = exchange.reads_whole_file and len(new) == 1
        if differs := any(piece.contradicts(old, is_whole) for piece in new for old in self.pieces):
            self.doubtful_before = max(self.doubtful_before, exchange.step)
            if exchange.located(exchange.paths[0]) != self.path:  # it may be another file
                self.pieces = []
        self.pieces += new
        return differs

    def change(self, change: Change, step: int, ref: str) -> None:
        """Apply a confirmed edit. Where its effect on a piece is unknown, the pieces so far become doubtful."""
        old, new = change.old, change.new.split("\n")
        if old is None:
            self.pieces = [Piece(new, 1, step, ref)]
            return
        edited = dict.fromkeys(set(new) - set(old.split("\n")), step)
        size, line, line_seen_at, missed = old.count("\n") + 1, None, -1, list[Piece]()
        for piece in self.pieces:
            text = "\n".join(piece.lines)
            if old and ((count := text.count(old)) == 1 or (count and change.everywhere)):
                piece.lines, piece.is_sure = text.replace(old, change.new).split("\n"), True
                piece.edited |= edited
                if piece.first is not None:
                    line, line_seen_at = piece.first + text.partition(old)[0].count("\n"), piece.step
            else:
                missed.append(piece)
        found = len(missed) < len(self.pieces)
        # Elsewhere, line numbers may have moved, or a piece may hold a part of the old text.
        reaches_further = len(new) != size or (size > 1 and bool(missed))
        is_misplaced = any(one.first and line_seen_at < self.doubtful_before <= one.step for one in missed)
        if not found or (reaches_further and (change.everywhere or is_misplaced)):
            self.doubtful_before = max(self.doubtful_before, step)
        if line is not None:
            edit, shift = range(line, line + size), len(new) - size
            parts = (piece.around(edit, shift) if piece in missed else [piece] for piece in self.pieces)
            self.pieces = list(chain.from_iterable(parts))
        if not found:
            replaced = replaced_lines(change)
            for piece in missed:
                piece.gone.update(own for own in piece.lines if own.strip() in replaced)
            self.pieces += [Piece(new, None, step, ref, edited)] if change.new else []


def replaced_lines(change: Change) -> set[str]:
    """The lines, or parts of lines, that an edit takes out. Short ones stand in too many places to tell."""
    return {text for line in (change.old or "").split("\n") if len(text := line.strip()) >= _TELLING} - {
        line.strip() for line in change.new.split("\n")
    }


@dataclass
class FileCopies:
    """The copies of all the files that some exchanges have shown."""

    by_name: dict[str, list[Copy]] = field(default_factory=dict)
    folder: str = ""
    """Where the shell is, if it stayed in each folder that it changed to."""
    last_move: str = ""

    def __iter__(self) -> Iterator[Copy]:
        return chain.from_iterable(self.by_name.values())

    def after(self, exchanges: Sequence[Exchange], until: int = sys.maxsize) -> "FileCopies":
        """New copies that go on from these. Exchanges after step `until` only count as interest in a file."""
        files = replace(self, by_name={name: [*map(Copy.clone, own)] for name, own in self.by_name.items()})
        for exchange in exchanges:
            if exchange.confirmed if exchange.kind == "edit" else exchange.kind == "read" and not exchange.failed:
                files._follow(exchange, until)
            if exchange.moves_to:
                files.folder, files.last_move = joined(files.folder, exchange.moves_to), exchange.moves_to
            for copy in files if exchange.step <= until and (exchange.overwritten or exchange.removed) else ():
                if exchange.overwrites(copy.name):
                    copy.doubtful_before = exchange.step + 1  # it may have come after a read or write of its own step
                if not exchange.flagged and any(may_cover(pattern, copy.name) for pattern in exchange.removed):
                    copy.pieces = []
        return files

    def _follow(self, exchange: Exchange, until: int) -> None:
        for path in exchange.paths:
            copy = self._copy_of(path, exchange)
            (copy.reads if exchange.kind == "read" else copy.edits).append(exchange)
        if exchange.step > until:
            return
        for change in exchange.changes:
            copy, path = self._copy_of(change.path, exchange), exchange.located(change.path)
            copy.change(change, exchange.step, exchange.step_ref)
            if change.old is None:
                self._rename(copy, change.path, exchange)
            for other in self.by_name[change.path.rpartition("/")[2]]:
                if other is not copy and same_file(other.path, path):
                    other.doubtful_before = max(other.doubtful_before, exchange.step)
        if exchange.kind == "read" and len(exchange.paths) == 1 and copy.read(exchange):
            self._rename(copy, exchange.paths[0], exchange)

    def _copy_of(self, name: str, exchange: Exchange) -> Copy:
        namesakes, path = self.by_name.setdefault(name.rpartition("/")[2], []), exchange.located(name)
        # Nothing tells whether a shell keeps its folder, so two names are one file only if they are so either way.
        moved = exchange.located(name, self.folder)
        found = [one for one in namesakes if is_spelling_of(one.path, path) and is_spelling_of(one.moved_path, moved)]
        found = [one for one in found if one.path == path] or [one for one in found if one.name == name] or found
        if len(found) != 1:
            note = f" (after `cd {self.last_move}`)" if moved != path and namesakes else ""
            shown = path if any(copy.name == name for copy in namesakes) else name
            namesakes.append(Copy(shown, path=path, moved_path=moved, note=note))
        return found[0] if len(found) == 1 else namesakes[-1]

    def _rename(self, copy: Copy, name: str, exchange: Exchange) -> None:
        """Name a copy as the call did from which all its text now comes, since it may have been another file."""
        if copy.path != (path := exchange.located(name)):
            copy.name, copy.path, copy.moved_path = name, path, exchange.located(name, self.folder)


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


def definitions(lines: Sequence[str], path: str = "") -> list[tuple[int, str]]:
    """The names that source text defines, in any common language, each with its place among the lines."""
    if path.lower().endswith(_PROSE):
        in_code = accumulate((line.lstrip().startswith(("```", "~~~")) for line in lines), xor)
        prose = ((at, line) for at, (line, is_code) in enumerate(zip(lines, in_code, strict=True)) if not is_code)
        return [(at, quoted(match[1], 60)) for at, line in prose if (match := _HEADING.match(line))]
    found = []
    for at, line in enumerate(lines):
        if len(line) < 240 and (match := _DEFINITION.match(line)):
            found.append((at, f"{match['kind']} {match['type']}" if match["kind"] else match[match.lastgroup or 0]))
    return found
