"""Replaces what the model can already see, be it runs of lines or search results, with a marker that says where.

A reader must be able to look them up without counting: the marker names a source, and in it line numbers that are
shown, or the line above the marker, or its start. Lines that cannot be pointed at in this way are sent.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from ctxfold.caches import cached_property, kept_on_argument
from ctxfold.history.actions.envelope import unwrap
from ctxfold.history.actions.files import looks_like_json
from ctxfold.history.actions.gutters import Lines, filled, unnumbered
from ctxfold.history.layout.entries import Entry, Shown, WorkingSet
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.text.markers import line_range, one_line, steps_back
from ctxfold.text.pack import grouped

LARGEST_TO_COMPARE = 1_000_000  # characters
DISTINCTIVE = 12  # characters that a line needs to start a match
_EXCERPT = re.compile(r"^=== (.+) ===$(?=\n--- )", re.M)
_WORTH_A_MARKER = 220  # characters
_LONG_LINE = 200
_QUOTED = 60  # of the start of a long line
_MOST_CANDIDATES = 12
_GAP = re.compile(r"\s*+\[\w[^\s\]]*+ [^\]]*+\]|> …")

_URL = re.compile(r"https?://(?:[^\s\"'<>()\]\\]|\([^\s()]*\))+")
_OPENING = re.compile(r" {0,3}((?:#+ )?(?:\d{1,3}[.)]|\[\d{1,3}\]) |- (?=\[)|(?=title: ))", re.I)
_ROW = re.compile(r"(?:\[|\{\")(?:.*[,:\[])?\"(https?://[^\"]+)\"")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_LEAST_HIT = 80  # characters
_HEAD = 3  # lines in which a result gives its address


@dataclass(frozen=True, eq=False)
class Source:
    """Text that is in view, exactly as it is shown."""

    origin: str | Exchange
    """Its name, or the call whose result it is."""
    step: int | None
    lines: Lines

    @classmethod
    def of(cls, exchange: Exchange, shown: str) -> "Source":
        is_edited = shown != exchange.result.text
        body = (unwrap(shown) if is_edited else exchange.envelope).body[:LARGEST_TO_COMPARE]
        return cls(exchange, exchange.step, (filled(body) if is_edited else None) or exchange.split(body))

    @cached_property
    def name(self) -> str:
        if isinstance(origin := self.origin, str):
            return origin
        is_read = origin.kind == "read" and len(origin.paths) == 1
        return f"the read of {_short(origin.paths[0])}" if is_read else f"the output of {origin.described(50)}"

    @cached_property
    def compared(self) -> list[str]:
        return _compared(self.lines)

    @cached_property
    def distinctive(self) -> set[str]:
        """The lines that are long enough to start a match."""
        return {line for line in self.compared if len(line) >= DISTINCTIVE}

    @cached_property
    def places(self) -> dict[str, list[int]]:
        return grouped((line, place) for place, line in enumerate(self.compared) if len(line) >= DISTINCTIVE)

    @cached_property
    def number_counts(self) -> Counter[int | None]:
        return Counter(self.lines.numbers)

    @cached_property
    def opening_counts(self) -> Counter[str]:
        return Counter(one_line(line, _QUOTED) for line in self.compared)

    @cached_property
    def hits(self) -> dict[str, list[str]]:
        """The texts of its search results, by address."""
        return grouped((hit.url, hit.text) for hit in _hits(self.lines.raw))

    def number_shown(self, place: int) -> int | None:
        return self.lines.numbers[place] if self.lines.raw[place] != self.compared[place] else None

    def seen_from(self, step: int, sources: Iterable["Source"]) -> str:
        """The name by which a marker in that step refers to this source."""
        if self.step is None:
            return self.name
        namesakes = [other for other in sources if other.step == self.step and other.name == self.name]
        which = f" (no. {namesakes.index(self) + 1})" if len(namesakes) > 1 else ""
        return f"{self.name}{which}, {steps_back(step - self.step)}"


def _compared(lines: Lines) -> list[str]:
    """The lines to compare: without the gutter, but with a carriage return, which makes a line differ."""
    if "\r" not in "".join(lines.raw):
        return lines.bare
    return [bare + "\r" if raw.endswith("\r") else bare for raw, bare in zip(lines.raw, lines.bare, strict=True)]


def sources_in(transcript: Transcript, entries: Sequence[Entry]) -> tuple[Source, ...]:
    def add(known: tuple[Source, ...], more: Sequence[Entry]) -> tuple[Source, ...]:
        sources = list(known)
        for entry in more:
            if isinstance(entry, Shown) and transcript.messages[entry.index].is_compaction:
                sources = []  # the provider ignores all that precedes it
            sources += _sources_of(entry, transcript)
        return tuple(sources)

    return transcript.index.total("sources", entries, (), add)


@kept_on_argument
def _sources_of(entry: Entry, transcript: Transcript) -> list[Source]:
    if isinstance(entry, WorkingSet):
        parts = _EXCERPT.split(entry.text)
        files = (f"the kept excerpts of {one_line(name, 200)}" for name in parts[1::2])
        named = zip(["the text kept from folded steps", *files], parts[::2], strict=True)
        return [Source(name, None, unnumbered(text)) for name, text in named]
    if not isinstance(entry, Shown) or entry.words_only:
        return []
    replaced, index = dict(entry.results), entry.index
    sources = [Source.of(one, replaced.get(one.slot, one.result.text)) for one in transcript.exchanges_at(index)]
    for step in transcript.steps_in(index, index + 1):
        for change in (change for one in step.exchanges if one.may_send_text for change in one.changes):
            # Not "wrote": the call may have been refused.
            sources.append(Source(f"the text you sent for {_short(change.path)}", step.number, unnumbered(change.new)))
    return sources


def _short(path: str) -> str:
    return one_line("/".join(path.split("/")[-2:]), 60)


class Run(NamedTuple):
    start: int
    end: int
    source: Source
    shift: int
    """How much further down the same lines stand in the source."""


def without_repeats(
    exchange: Exchange, lines: Lines, sources: Sequence[Source], transcript: Transcript, how: str, keep_numbers: bool
) -> Lines:
    """Replace runs of lines that are in view with markers. `lines` itself comes back if nothing is worth replacing.

    The first marker says `how` to get the original. With `keep_numbers`, a numbered line goes only if the source shows
    it under the same number.
    """
    texts = _compared(lines)
    if not (sources and (seen := transcript.index.lines_among(texts, sources))):
        return lines
    if exchange.kind == "read":
        before = transcript.steps[max(exchange.step - 3, 0) : exchange.step - 1]
        if [any(old.values == exchange.values for old in step.exchanges) for step in before] == [True, True]:
            return lines  # a model that makes the same read three times running is not helped by another marker
        # An edit has to quote the file exactly, which is hard to do from a search's hits.
        sources = [source for source in sources if isinstance(source.origin, str) or source.origin.kind != "search"]
    elif looks_like_json("".join(lines.raw)):
        # A marker in the middle would leave JSON unparseable, so it goes whole or not at all.
        sources = [source for source in sources if source.lines.bare == lines.bare]
    rows = list(zip(*lines, strict=True))
    output: list[tuple[str, str, int | None]] = []
    done = 0
    for run in _runs_in_view(lines, texts, seen, sources, keep_numbers):
        for start, end, position in _gaps(lines, run):
            where, ending = run.source.seen_from(exchange.step, sources), "" if output else f"; {how}"
            marker = f"[{line_range(lines.numbers[start], end - start)}: same as in {where}{position}{ending}]"
            output += [*rows[done:start], (marker, marker, None)]
            done = end
    return Lines(*map(list, zip(*output, *rows[done:], strict=True))) if output else lines


def _runs_in_view(
    lines: Lines, texts: list[str], seen: set[str], sources: Iterable[Source], keep_numbers: bool
) -> Iterator[Run]:
    """The longest runs worth a marker that some source holds, in order and not overlapping."""
    holders = grouped((line, source) for source in sources for line in source.distinctive & seen)

    def is_same(at: int, source: Source, place: int) -> bool:
        if not (floor <= at < len(texts) and 0 <= place < len(source.compared)) or texts[at] != source.compared[place]:
            return False
        if _GAP.fullmatch(texts[at]):
            return False  # two gaps that are marked alike may stand for different text
        number = lines.numbers[at]
        return not keep_numbers or number is None or number == source.number_shown(place)

    def grown(source: Source, place: int) -> Run:
        start, end, shift = at, at, place - at
        while is_same(end, source, end + shift):
            end += 1
        while end > at and is_same(start - 1, source, start - 1 + shift):
            start -= 1
        return Run(start, end, source, shift)

    at = floor = 0
    while holders and at < len(texts):
        runs = (grown(source, place) for source in holders.get(texts[at], ()) for place in source.places[texts[at]])
        run = max(islice(runs, _MOST_CANDIDATES), key=lambda run: run.end - run.start, default=None)
        if run and sum(map(len, texts[run.start : run.end])) >= _WORTH_A_MARKER:
            yield run
            at = floor = run.end
        else:
            at += 1


def _gaps(lines: Lines, run: Run) -> Iterator[tuple[int, int, str]]:
    """The parts of a run to replace, each with where to find it. The first and last line stay, to show where it
    fits."""
    breaks = [at for at in range(run.start + 1, run.end) if not _continues(lines, at)]
    for stretch in pairwise([run.start, *breaks, run.end]):
        if not (with_text := [at for at in range(*stretch) if lines.bare[at].strip()]):
            continue
        start, end = with_text[0], with_text[-1] + 1
        start += len(lines.raw[start]) <= _LONG_LINE
        end -= len(lines.raw[end - 1]) <= _LONG_LINE
        for at in range(start, end):
            if (position := _position(lines, at, end, run, has_line_above=at > with_text[0])) is not None:
                if sum(map(len, lines.raw[at:end])) >= _WORTH_A_MARKER * 0.7:
                    yield at, end, position
                break


def _continues(lines: Lines, at: int) -> bool:
    """Whether a line's gutter follows from the one above. In a search, its sign tells a hit from context."""
    above, number = lines.numbers[at - 1], lines.numbers[at]
    if above is None or number is None:
        return above is number
    signs = [lines.raw[place].lstrip(" 0123456789")[:1] == "-" for place in (at - 1, at)]
    return number == above + 1 and signs[0] == signs[1]


def _position(lines: Lines, start: int, end: int, run: Run, *, has_line_above: bool) -> str | None:
    """Where the lines stand in their source, or None if a reader could not find them."""
    source, place = run.source, start + run.shift
    first, last = source.lines.numbers[place], source.lines.numbers[place + end - start - 1]
    if first is not None and last == first + end - start - 1 and source.number_counts[first] == 1:
        return "" if first == lines.numbers[start] else f", at {line_range(first, end - start)}"
    if has_line_above and len(source.places.get(source.compared[place - 1], ())) == 1:
        return ""
    if place <= has_line_above:
        return ", after its first line" if place else ", at its start"
    line = source.compared[place]
    if len(line) > _LONG_LINE and source.opening_counts[opening := one_line(line, _QUOTED)] == 1:
        return f', from "{opening}"'
    return None


class _Hit(NamedTuple):
    start: int
    end: int
    url: str
    rank: str | None
    """What it opens with, such as `3. `; None for a row of JSON."""
    text: str


def without_seen(text: str, sources: Sequence[Source], step: int) -> str:
    """Replace each search result that is in view, word for word under one address, with that address and its step."""
    lines = text.split("\n")
    hits = _hits(lines)
    searches = [source for source in sources if source.hits] if len(hits) > 1 else []
    for hit in reversed(hits):
        by_step = grouped((source.step, seen) for source in searches for seen in source.hits.get(hit.url, ()))
        # The step and the address tell a reader where to look, unless that step has two texts for the address.
        forms = (
            _referring(hit, texts[0], f"[same as {steps_back(step - number)}]")
            for number, texts in by_step.items()
            if number is not None and len(set(texts)) == 1
        )
        if (shortest := min(forms, key=len, default=hit.text)) != hit.text:
            lines[hit.start : hit.end] = [shortest]
    return "\n".join(lines)


def _referring(hit: _Hit, earlier: str, marker: str) -> str:
    least = len(hit.url) + _LEAST_HIT
    if hit.rank is not None:
        return f"{hit.rank}{hit.url} {marker}" if hit.text == earlier and len(hit.text) > least else hit.text
    # A row keeps its shape, and what differs from search to search, such as a score. A text must be in the same field.
    theirs, quoted = iter(_STRING.findall(earlier)), f'"{marker}"'
    return _STRING.sub(lambda own: quoted if own[0] == next(theirs, None) and len(own[0]) > least else own[0], hit.text)


def _hits(lines: list[str]) -> list[_Hit]:
    if "://" not in "\n".join(lines):
        return []
    if rows := [_Hit(at, at + 1, row[1], None, line) for at, line in enumerate(lines) if (row := _ROW.match(line))]:
        return [row for row in rows if row.text.count('"http') <= _HEAD]
    ranks = {at: found[1] for at, line in enumerate(lines) if (found := _OPENING.match(line))}
    urls = {at: found[0] for at in ranks if (found := _URL.search("\n".join(lines[at : at + _HEAD])))}
    hits = (
        _Hit(start, end, urls[start], ranks[start], "\n".join(lines[start:end]).strip().removeprefix(ranks[start]))
        for start, end in pairwise([*urls, len(lines)])
    )
    return [hit for hit in hits if hit.url in hit.text]
