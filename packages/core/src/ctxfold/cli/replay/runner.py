"""Sends each recorded request through a compressor of its own, and meters both versions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxfold.cli.replay.conversation import Recording
from ctxfold.cli.replay.invoice import Biller
from ctxfold.cli.replay.meter import Meter
from ctxfold.cli.replay.readers import read_file
from ctxfold.cli.replay.result import Replay, ReplayedCall, ReplayedConversation
from ctxfold.cli.reports.document import distinct_names
from ctxfold.compressor import Compressor
from ctxfold.engine.budget import SMALLEST
from ctxfold.engine.caching.experience import HIGHEST_RATIO
from ctxfold.engine.receipt import Receipt
from ctxfold.errors import CtxfoldError
from ctxfold.history.layout.entries import EARLIEST_DATE
from ctxfold.providers import dialects
from ctxfold.text import tokens
from ctxfold.view import View

if TYPE_CHECKING:
    from ctxfold.cli.reports.inspection.conversation import Inspected

_FRAMING = 20  # tokens of a reply that providers count in different ways


class Runner:
    def __init__(
        self,
        warn: Callable[[str], None],
        *,
        budget: int | None = None,
        preset: str | None = None,
        tools: bool = True,
        trace: bool = False,
    ) -> None:
        self._warn = warn
        self._tools = tools
        # No memory: today's project files were not there when the recording was made.
        isolated: dict[str, Any] = {"store": "memory", "memory_budget": 0, "learn": False}
        isolated["embedder"] = lambda texts: [[0.0] for _ in texts]  # a configured one would be loaded for nothing
        isolated |= {"observe": False, "holdout": 0, "trace": trace, "telemetry": False}
        self._compressor = partial(Compressor, budget=budget, preset=preset, **isolated)
        self._settings = self._compressor().settings
        self.skipped: dict[Path, str] = {}
        self.traced: list[Inspected] = []
        """With `trace`, each conversation's histories and views."""

    def replay(self, files: Sequence[Path], advance: Callable[[float], None] = lambda share: None) -> Replay:
        """`advance` is told, after each call, what share of a file that was."""
        replayed, models = [], set[str]()
        for file in files:
            conversations = self._read(file)
            share = 1 / max(sum(len(conversation.call_ends) for conversation in conversations), 1)
            for conversation in conversations:
                calls = []
                for call, view in self._calls(conversation):
                    models.update([view.report.model.lower()] if call.money else [])
                    calls.append(call)
                    advance(share)
                replayed.append(ReplayedConversation(conversation.name, conversation.dialect, tuple(calls)))
            if not conversations:
                advance(1)
        names = distinct_names([one.name for one in self.traced])
        for inspected in self.traced:
            inspected.name = names[inspected.name]
        currency = "" if models and models <= {name.lower() for name, _ in self._settings.model_prices} else "$"
        skipped = tuple(self.skipped.values())
        return Replay(tuple(replayed), skipped, self._settings, self._tools, not tokens.is_exact(), currency)

    def view_at(self, files: Sequence[Path], number: int) -> tuple[Recording, ReplayedCall, View] | None:
        """Calls count from 1, on through the conversations. None if no file could be read."""
        passed = 0
        for conversation in (conversation for file in files for conversation in self._read(file)):
            if number <= passed + len(conversation.call_ends):
                return conversation, *next(islice(self._calls(conversation), number - passed - 1, None))
            passed += len(conversation.call_ends)
        if passed:
            raise CtxfoldError(f"--show: there is no call {number}; the calls are 1-{passed}")
        return None

    def _read(self, file: Path) -> list[Recording]:
        try:
            return read_file(file, self._warn)
        except CtxfoldError as error:
            self.skipped[file] = str(error)
            self._warn(str(error))
            return []

    def _room(self, unrecorded: int, ratio: float = 1) -> dict[str, int]:
        """Live, what the recording lacks would have taken its part of the budget, wherever a budget binds.

        `ratio` is billed tokens to recorded ones. Unrecorded reasoning can take it past what a compressor will learn.
        """
        budget = round((self._settings.budget - unrecorded) / max(ratio / HIGHEST_RATIO, 1))
        binds = self._tools or "budget" in self._settings.model_fields_set
        return {"budget": max(budget, SMALLEST)} if binds and budget < self._settings.budget else {}

    def _calls(self, conversation: Recording) -> Iterator[tuple[ReplayedCall, View]]:
        now = 0.0
        if self._settings.trace:
            from ctxfold.cli.reports.inspection.conversation import Inspected

            self.traced.append(Inspected(conversation.name))
        cache_ttl = conversation.cache_ttl or self._settings.cache_ttl
        dialect = dialects.named(conversation.dialect)
        without, with_ = Meter(dialect, cache_ttl), Meter(dialect, cache_ttl)
        recorded = [without.measure(body, at) for body, at in conversation.requests()]
        calls = list(zip(recorded, map(conversation.billed.get, conversation.call_ends), strict=True))
        biller = Biller(self._settings, calls)
        unrecorded = round(biller.unrecorded) if biller.unrecorded >= SMALLEST else 0
        compressor = self._compressor(cache_ttl=conversation.cache_ttl, clock=lambda: now, **self._room(unrecorded))
        for (body, now), (raw, billed) in zip(conversation.requests(), calls, strict=True):
            view = compressor.compress_request(body, conversation.dialect, tools=self._tools)
            report = view.report
            charge = biller.charge(raw, with_.measure(view.request, now), billed, report.folded, report.model)
            before, after = charge.before, charge.after
            if billed:  # live, ctxfold would have heard this, and kept to its budget in the provider's count
                sent, read = (max(size - unrecorded, 0) for size in (after.tokens, after.cached))
                compressor.record_usage(view, billed.request._replace(input=sent, cache_read=read))
                if room := self._room(unrecorded, sent / max(report.tokens_after, 1)):
                    compressor = compressor.with_settings(**room)
            layers = report.filtered, report.deduplicated, report.folded, report.deferred
            filtered, deduplicated, folded, deferred = (round(charge.scale * layer) for layer in layers)
            saved = filtered, deduplicated, folded + charge.folded_unseen, deferred
            lacking = max(after.tokens - round(charge.scale * report.tokens_after), 0) if unrecorded else 0
            is_over = report.over_budget or (lacking > 0 and after.tokens > self._settings.budget)
            later = conversation.messages[len(body[dialect.history_key]) :]
            reply = list(takewhile(lambda message: dialect.read(message).role == "assistant", later))
            written = sum(dialect.read(message).tokens for message in reply)
            uncounted = written - billed.usage.output if billed and written > 2 * billed.usage.output + _FRAMING else 0
            entry = view._receipt.entry if isinstance(view._receipt, Receipt) else None
            if capture := entry and entry.recorder and entry.recorder.capture:
                budget = {"budget": self._settings.budget, "counted": after.tokens, "unrecorded": lacking}
                facts = capture.figures() | budget | {"over_budget": is_over, "id": None}  # no store knows this call
                self.traced[-1].add(now if now > EARLIEST_DATE else None, facts, capture.rows(), capture.read(reply))
            outcome = report.fold, is_over, report.failed, charge.invoice, lacking, uncounted, report.lost
            yield ReplayedCall(*(before, after, *saved, after.tokens - before.tokens + sum(saved), *outcome)), view
