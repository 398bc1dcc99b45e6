"""Decides how a message is shown: when it arrives, and again once a later result has superseded it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from ctxfold.caches import cached_property
from ctxfold.engine.arrival.dedup import LARGEST_TO_COMPARE, Source, sources_in, without_repeats, without_seen
from ctxfold.engine.arrival.images import ASKED_FOR, images_within, messages_asked_for
from ctxfold.engine.arrival.numbering import can_spare_numbers
from ctxfold.engine.arrival.shortening import paged, shortened, with_imitation_notice, without_bookkeeping
from ctxfold.engine.arrival.superseded import KEPT_TEXT, Supersession
from ctxfold.filters import VERBATIM, Filtered
from ctxfold.history.actions import gutters
from ctxfold.history.actions.envelope import unwrap
from ctxfold.history.layout.entries import PAGED, Entry, Layout, Shown, shows_thinking
from ctxfold.history.transcript import references
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects.model import MESSAGE_TOKENS
from ctxfold.providers.models import Model
from ctxfold.providers.prices import CacheTerms
from ctxfold.settings import Settings
from ctxfold.text import tokens
from ctxfold.text.markers import pointer

_SMALL = 250  # characters

_LEAST_SAVING = 1_000  # tokens
_FEWEST_CALLS, _MOST_CALLS = 5, 20
_NEAR_THE_END = 12  # messages, about as far as a provider looks back from a breakpoint


@dataclass
class Arrived:
    """What becomes of one result."""

    exchange: Exchange
    text: str
    size: int
    filter: str | None = VERBATIM
    deduplicated: int = 0
    causes: Counter[str] = field(default_factory=Counter)

    @property
    def filtered(self) -> int:
        return max(self.exchange.result.tokens - self.size, 0) - self.deduplicated

    def shrink_to(self, text: str) -> int:
        """Take another text if it is smaller, and give the tokens saved."""
        if text == self.text or (saved := self.size - tokens.count(text)) <= 0:
            return 0
        self.text, self.size = text, self.size - saved
        return saved


@dataclass
class Admission:
    transcript: Transcript
    settings: Settings
    tools: bool
    offered: str = ""
    """The host's own tools, as JSON."""
    arrived: dict[str, Arrived] = field(default_factory=dict)

    def admit(self, index: int, visible: Sequence[Entry], page_tokens: int) -> Shown:
        """The entry for a message that follows `visible`, with no result longer than a page."""
        entry = self._with_results(index, visible, page_tokens)
        if not self.tools:
            return entry
        if asked := tuple(filter(self.supersession.shows_screen, messages_asked_for(self.transcript, index))):
            blocks = (block for at in asked for block in self.transcript.messages[at].blocks)
            size = sum(block.tokens for block in blocks) + len(asked) * (MESSAGE_TOKENS + tokens.count(ASKED_FOR))
            entry = replace(entry, screenshots=asked, added=entry.added + size)
        return self._without_screenshots(entry) if self.supersession.has_old_screenshots(index) else entry

    @cached_property
    def supersession(self) -> Supersession:
        return Supersession(self.transcript, self.settings.latest_only, self.is_protected)

    def _without_screenshots(self, entry: Shown) -> Shown:
        message, texts = self.transcript.messages[entry.index], dict(entry.results)
        shown = {
            one.slot: (one.result.text, one.ref)
            for one in self.transcript.exchanges_at(entry.index)
            if message.role == "user" or any(block.is_image for block in one.result.attached)
        } or {0: (message.text, references.of_speech(self.transcript, self.transcript.step_number(entry.index) + 1))}
        saved = sum(block.tokens for block in message.blocks if block.is_image)
        for slot, (text, ref) in shown.items():
            marker = f"\n[Old screenshot: {pointer(ref, self.tools)}]"
            texts[slot], saved = (texts.get(slot, text) + marker).lstrip("\n"), saved - tokens.count(marker)
        return replace(entry, results=tuple(texts.items()), filtered=entry.filtered + saved, without_images=True)

    def _with_results(self, index: int, visible: Sequence[Entry], page_tokens: int) -> Shown:
        exchanges = self.transcript.exchanges_at(index)
        if not exchanges:
            return Shown(index)
        # Most results are small, and reading what is in view can wait for one that is not.
        has_large = any(len(one.result.text) >= _SMALL for one in exchanges)
        sources = list(sources_in(self.transcript, visible)) if has_large else []
        decided = [Arrived(one, one.result.text, one.result.tokens) for one in exchanges]
        for arrived in decided:
            self._decide(arrived, sources, page_tokens)
            self.arrived[arrived.exchange.ref] = arrived
            if has_large and arrived is not decided[-1]:
                sources.append(Source.of(arrived.exchange, arrived.text))
        notices = sum(max(one.size - one.exchange.result.tokens, 0) for one in decided)
        images = {one.slot: images_within(self.transcript, one, page_tokens) for one in exchanges}
        return Shown(
            index,
            images=tuple((slot, len(shown)) for slot, shown in images.items() if shown),
            results=tuple((one.exchange.slot, one.text) for one in decided if one.text != one.exchange.result.text),
            filtered=sum(one.filtered for one in decided),
            deduplicated=sum(one.deduplicated for one in decided),
            causes=tuple(cause for one in decided for cause in (+one.causes).items()),
            added=notices + sum(one.tokens for shown in images.values() for one in shown),
            retired=tuple(one.slot for one in exchanges if self.tools and self.supersession.successor(one)),
        )

    def is_protected(self, exchange: Exchange) -> bool:
        tools, paths = self.settings.protected_tools, self.settings.protected_paths
        return any(fnmatchcase(exchange.call.name, tool) for tool in tools) or bool(paths and exchange.concerns(paths))

    def _decide(self, arrived: Arrived, sources: list[Source], page_tokens: int) -> None:
        exchange, causes = arrived.exchange, arrived.causes
        if exchange.result.exact:
            return
        reference, is_protected = pointer(exchange.ref, self.tools), self.is_protected(exchange)
        if marked := with_imitation_notice(exchange, exact=is_protected):
            is_long = arrived.size > page_tokens
            arrived.text = paged(marked, page_tokens, reference) if is_long else marked
            arrived.size = tokens.count(arrived.text)
            causes[PAGED] = arrived.filtered if is_long else 0
            return
        if len(arrived.text) >= _SMALL and self.supersession.may_change(exchange):
            if self.tools and (successor := self.supersession.successor(exchange)):
                result = Filtered(self.supersession.remains(exchange, successor, reference), "superseded")
            else:
                result = shortened(exchange, self.transcript, self.settings, self.tools, page_tokens)
            name = arrived.filter = result.filter
            causes[name if name and name != VERBATIM else "plain"] = arrived.shrink_to(result.text)
            if len(arrived.text) <= LARGEST_TO_COMPARE:
                self._tighten(arrived, sources if arrived.size <= page_tokens else [], reference)
        if not is_protected:
            arrived.text, causes["bookkeeping"] = without_bookkeeping(exchange, arrived.text)
            arrived.size -= causes["bookkeeping"]
        if arrived.size > page_tokens:
            causes[PAGED] = arrived.shrink_to(paged(arrived.text, page_tokens, reference))

    def _tighten(self, arrived: Arrived, sources: list[Source], reference: str) -> None:
        """Take out what is in view, and then the line numbers that the agent can do without."""
        exchange, envelope = arrived.exchange, unwrap(arrived.text)
        whole = exchange.split(envelope.body)
        is_certain = any(whole.numbers) and gutters.is_certain(exchange, envelope.body)
        are_spare = is_certain and can_spare_numbers(exchange, self.transcript, self.offered)
        lines = without_repeats(exchange, whole, sources, self.transcript, reference, keep_numbers=not are_spare)
        body = "\n".join(lines.raw)
        if exchange.command is None and not exchange.may_be_file_text:
            unseen = without_seen(envelope.body, sources, exchange.step)
            if len(unseen) < min(len(envelope.body), len(body)):
                text = f"{envelope.wrap(unseen).rstrip()}\n[Shortened; the original: {reference}]"
                arrived.deduplicated = arrived.shrink_to(text)
                return
        if lines is not whole:
            arrived.deduplicated = arrived.shrink_to(envelope.wrap(body))
        thinned = gutters.thinned(lines) if are_spare else None
        if thinned is None and (is_certain or exchange.asks_for_numbers):
            thinned = gutters.unpadded(lines)
        if thinned and (saved := arrived.shrink_to(envelope.wrap(thinned))):
            arrived.filter, arrived.causes["gutter"] = "gutter", saved


@dataclass(frozen=True)
class Retirement:
    """Decides when superseded results leave a view that was already sent.

    Changing a message rewrites the cache from there on. Snapshots mostly stand near the end, so it often pays at once.
    """

    admission: Admission
    terms: CacheTerms
    model: Model

    def applied(self, layout: Layout, sent: int, page_tokens: int) -> Layout:
        """Retire what is superseded if that pays, or else return `layout`. The cache holds `sent` messages."""
        transcript, entries = self.admission.transcript, layout.entries
        gains = {entry: gain for entry in self._perishable(entries) if (gain := self._gain(entry)) > 0}
        if sum(gains.values()) < _LEAST_SAVING or (start := self._cheapest_start(entries, gains, sent)) is None:
            return layout
        voids = self.model.voids_thinking and shows_thinking(entries[start:], transcript)
        if voids and not transcript.is_speech(len(transcript.messages) - 1):
            return layout  # the model is in the middle of a thought, which any change before it would void
        result = list(entries[:start])
        for entry in entries[start:]:
            if isinstance(entry, Shown) and (entry in gains or entry.deduplicated):
                fresh = self.admission.admit(entry.index, result, page_tokens)
                entry = replace(fresh, memory=entry.memory, reminder=entry.reminder)
            result.append(entry)
        return layout.rewritten(transcript, result, drop_thinking=voids)

    def anchors(self, layout: Layout, view_length: int) -> tuple[int, ...]:
        """The view's last message before what is next to be retired. A breakpoint there keeps the rest cached."""
        length = len(self.admission.transcript.messages)
        recent = self._perishable(layout.entries)[-_NEAR_THE_END:]
        live = (one.index for one in recent if not (one.retired or one.without_images))
        places = (index - 1 + view_length - length for index in live if index >= length - _NEAR_THE_END)
        return tuple(place for place in places if place >= 0)[:1]

    def _perishable(self, entries: Sequence[Entry]) -> tuple[Shown, ...]:
        def add(known: tuple[Shown, ...], more: Sequence[Entry]) -> tuple[Shown, ...]:
            shown = (entry for entry in more if isinstance(entry, Shown) and not entry.words_only)
            return (*known, *(entry for entry in shown if self.admission.supersession.can_expire(entry.index)))

        name = f"perishable {self.admission.settings.latest_only}"
        return self.admission.transcript.index.total(name, entries, (), add) if self.admission.tools else ()

    def _gain(self, entry: Shown) -> int:
        """About how many tokens it would save to retire what is superseded in this message."""
        transcript, supersession = self.admission.transcript, self.admission.supersession
        live, gain = [one for one in transcript.exchanges_at(entry.index) if one.slot not in entry.retired], 0
        if not entry.without_images and supersession.has_old_screenshots(entry.index):
            gain += sum(block.tokens for block in transcript.messages[entry.index].blocks if block.is_image)
        if waiting := [one.result.tokens for one in live if supersession.successor(one)]:
            whole = sum(one.result.tokens for one in live)
            size = max(whole - entry.filtered - entry.deduplicated, 0) * sum(waiting) // max(whole, 1)
            gain += max(size - min(size // 4, KEPT_TEXT * len(waiting)), 1)
        return gain

    def _cheapest_start(self, entries: Sequence[Entry], gains: dict[Shown, int], sent: int) -> int | None:
        """Where to begin, so that the calls to come save the most beyond what this one costs.

        A conversation is taken to go on for half as long again as it has run.
        """
        transcript = self.admission.transcript
        calls = min(max(len(transcript.steps) // 2, _FEWEST_CALLS), _MOST_CALLS)
        cached = [0 if isinstance(one, Shown) and one.index >= sent else one.size(transcript) for one in entries]
        # Where the cache is written only at breakpoints, none may stand before the change.
        keeps_prefix = self.model.cache != "breakpoints" and not transcript.marked
        is_anchored = self.admission.settings.cache == "auto" and not transcript.marked
        near = len(transcript.messages) - _NEAR_THE_END if is_anchored else len(transcript.messages)
        best, most = None, 0.0
        saved = rewritten = regrown = 0
        for place, entry in reversed(list(enumerate(entries))):
            if not isinstance(entry, Shown) or entry not in gains:
                rewritten += cached[place]
                # What it shares with a retired result has to be written out.
                regrown += entry.deduplicated if isinstance(entry, Shown) else 0
                continue
            saved, rewritten = saved + gains[entry], rewritten + max(cached[place] - gains[entry], 0)
            lost = rewritten if keeps_prefix or entry.index >= near else rewritten + sum(cached[:place])
            profit = (saved + (saved - regrown) * calls) * self.terms.reread
            profit -= lost * (self.terms.write - self.terms.reread) + regrown * self.terms.write
            if profit > most and saved - regrown >= _LEAST_SAVING:
                best, most = place, profit
        return best
