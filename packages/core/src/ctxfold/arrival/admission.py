"""Decides how each new message is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ctxfold import tokens
from ctxfold.actions import lines
from ctxfold.actions.envelope import unwrap
from ctxfold.arrival.dedup import Source, deduplicated
from ctxfold.arrival.markers import pointer
from ctxfold.arrival.paging import paged
from ctxfold.filters import filter_output
from ctxfold.layout.entries import Entry, Shown, WorkingSet
from ctxfold.settings import Settings
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.transcript import Transcript

_SMALL = 250  # characters
_LARGEST_TO_COMPARE = 1_000_000

_sources: WeakKeyDictionary[Entry, list[Source]] = WeakKeyDictionary()


class Arrived(NamedTuple):
    """What became of one result."""

    exchange: Exchange
    filter: str | None
    text: str
    filtered: int
    deduplicated: int


@dataclass
class Admission:
    transcript: Transcript
    settings: Settings
    tools: bool
    arrived: dict[str, Arrived] = field(default_factory=dict)

    def admit(self, index: int, visible: Sequence[Entry], page_tokens: int) -> Shown:
        """The entry for a message that follows `visible`, with no result longer than a page."""
        exchanges = self.transcript.exchanges_at(index)
        if not exchanges:
            return Shown(index)
        # Most results are small, and reading what is in view can wait for one that is not.
        sources = list(self.in_view(visible)) if any(len(one.result.text) >= _SMALL for one in exchanges) else []
        decided = []
        for exchange in exchanges:
            arrived = self.arrived[exchange.ref] = self._decide(exchange, sources, page_tokens)
            decided.append(arrived)
            if exchange is not exchanges[-1]:
                sources.append(_result_source(exchange, arrived.text))
        return Shown(
            index,
            results=tuple((one.exchange.slot, one.text) for one in decided if one.text != one.exchange.result.text),
            filtered=sum(one.filtered for one in decided),
            deduplicated=sum(one.deduplicated for one in decided),
        )

    def in_view(self, entries: Sequence[Entry]) -> tuple[Source, ...]:
        """The text that a later result may refer to."""

        def add(known: tuple[Source, ...], more: Sequence[Entry]) -> tuple[Source, ...]:
            return (*known, *(source for entry in more for source in self._sources(entry)))

        return self.transcript.running.total("sources", entries, (), add)

    def _sources(self, entry: Entry) -> list[Source]:
        found = _sources.get(entry)
        if found is None:
            found = _sources[entry] = list(self._read_sources(entry))
        return found

    def is_protected(self, exchange: Exchange) -> bool:
        paths = ["/" + path.removeprefix("./") for path in exchange.paths] if self.settings.protected_paths else []
        return any(fnmatchcase(exchange.call.name, pattern) for pattern in self.settings.protected_tools) or any(
            fnmatchcase(path, "*/" + pattern.removeprefix("./").lstrip("/"))
            for path in paths
            for pattern in self.settings.protected_paths
        )

    def _decide(self, exchange: Exchange, sources: list[Source], page_tokens: int) -> Arrived:
        original = text = exchange.result.text
        size = exchange.result.tokens
        reference = pointer(exchange.ref, self.tools)
        name: str | None = "verbatim"
        filtered = saved = 0
        if len(text) >= _SMALL and exchange.kind not in ("context", "skill") and not self.is_protected(exchange):
            name, shorter = self._filtered(exchange, reference)
            if shorter != text and (smaller := tokens.count(shorter)) < size:
                text, filtered, size = shorter, size - smaller, smaller
            if size <= page_tokens and not self._asked_again(exchange):
                shorter = self._deduplicated(exchange, text, sources, reference)
                if shorter != text and (smaller := tokens.count(shorter)) < size:
                    text, saved, size = shorter, size - smaller, smaller
        if size > page_tokens:
            text = paged(text, page_tokens, reference)
            filtered = exchange.result.tokens - tokens.count(text)
        return (
            Arrived(exchange, name, text, filtered, saved)
            if filtered + saved > 0
            else Arrived(exchange, name, original, 0, 0)
        )

    def _filtered(self, exchange: Exchange, reference: str) -> tuple[str | None, str]:
        envelope = exchange.envelope
        if exchange.kind in ("read", "edit") and exchange.command is None:
            return "verbatim", envelope.wrap(envelope.body)
        result = filter_output(
            exchange.result.text, exchange.command, lossless=not self.tools, filters=self.settings.filters
        )
        if result.lossy:
            return result.filter, f"{result.text.rstrip()}\n[Shortened; the original: {reference}]"
        return result.filter, envelope.wrap(envelope.body) if result.text == exchange.result.text else result.text

    def _deduplicated(self, exchange: Exchange, text: str, sources: list[Source], reference: str) -> str:
        envelope = unwrap(text)
        if len(text) > _LARGEST_TO_COMPARE:
            return text
        body = envelope.body.strip()
        if exchange.kind == "read":
            # An edit has to quote the file exactly, which is hard to do from a search's hits.
            sources = [source for source in sources if not source.is_search]
        elif body[:1] + body[-1:] in ("{}", "[]"):
            # A marker in the middle would leave JSON unparseable, so it goes whole or not at all.
            whole = lines.split(envelope.body).bare
            sources = [source for source in sources if source.lines.bare == whole]
        shorter = deduplicated(lines.split(envelope.body), sources, exchange.step, reference)
        return text if shorter is None else envelope.wrap(shorter)

    def _asked_again(self, exchange: Exchange) -> bool:
        """A model that makes the same read three times running is not helped by another marker."""
        before = self.transcript.steps[max(exchange.step - 3, 0) : exchange.step - 1]
        repeats = [any(old.values == exchange.values for old in step.exchanges) for step in before]
        return exchange.kind == "read" and repeats == [True, True]

    def _read_sources(self, entry: Entry) -> Iterator[Source]:
        if isinstance(entry, WorkingSet):
            yield Source("the text kept from folded steps", None, lines.split(entry.text))
        if not isinstance(entry, Shown) or entry.words_only:
            return
        replaced = dict(entry.results)
        for exchange in self.transcript.exchanges_at(entry.index):
            yield _result_source(exchange, replaced.get(exchange.slot, exchange.result.text))
        number = self.transcript.step_number(entry.index)
        if number and self.transcript.steps[number - 1].start == entry.index:
            for exchange in self.transcript.steps[number - 1].exchanges:
                for change in exchange.changes:
                    yield Source(f"what you wrote to {_short(change.path)}", number, lines.split(change.new))


def _result_source(exchange: Exchange, shown: str) -> Source:
    is_read = exchange.kind == "read" and len(exchange.paths) == 1
    name = f"the read of {_short(exchange.paths[0])}" if is_read else f"the output of {exchange.described(50)}"
    shown_lines = lines.split(unwrap(shown).body[:_LARGEST_TO_COMPARE])
    return Source(name, exchange.step, shown_lines, exchange.kind == "search")


def _short(path: str) -> str:
    return lines.one_line("/".join(path.split("/")[-2:]), 60)
