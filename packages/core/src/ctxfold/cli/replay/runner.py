"""Sends each recorded request through a compressor of its own, and meters both versions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from ctxfold.cli.replay.conversation import Recording
from ctxfold.cli.replay.meter import Biller, Meter
from ctxfold.cli.replay.readers import read_file
from ctxfold.cli.replay.result import ReplayedCall, Series
from ctxfold.cli.reports.document import distinct_names
from ctxfold.cli.reports.inspection.conversation import Inspected
from ctxfold.compressor import Compressor
from ctxfold.engine.budget import SMALLEST
from ctxfold.engine.caching.experience import HIGHEST_RATIO
from ctxfold.engine.receipt import Receipt
from ctxfold.errors import CtxfoldError
from ctxfold.history.layout.entries import EARLIEST_DATE
from ctxfold.providers import dialects
from ctxfold.providers.dialects import Json
from ctxfold.text import tokens
from ctxfold.view import View

_FRAMING = 20  # tokens of a reply that providers count in different ways


class Replay:
    """`settings` override those that are configured, unless they are None."""

    def __init__(self, warn: Callable[[str], None], tools: bool, **settings: Any) -> None:
        self._warn, self._tools = warn, tools
        # No memory: today's project files were not there when the recording was made.
        isolated: dict[str, Any] = {"store": "memory", "memory_budget": 0, "learn": False}
        isolated["embedder"] = lambda texts: [[0.0] for _ in texts]  # a configured one would be loaded for nothing
        isolated |= {"observe": False, "holdout": 0, "telemetry": False}
        self._compressor = partial(Compressor, **settings, **isolated)
        self.settings = self._compressor().settings
        self.conversations: list[Series] = []
        self.skipped: dict[Path, str] = {}
        """Why each file could not be replayed, with its name."""
        self.traced: list[Inspected] = []
        """With `trace`, each conversation's histories and views."""

    def run(self, files: Sequence[Path], advance: Callable[[float], None]) -> None:
        """`advance` is told, after each call, what share of a file that was."""
        for file in files:
            recordings = self._read(file)
            share = 1 / max(sum(len(recording.call_ends) for recording in recordings), 1)
            for recording in recordings:
                calls = []
                for call, _ in self._calls(recording):
                    calls.append(call)
                    advance(share)
                self.conversations.append(Series(calls, recording.name, recording.dialect))
            if not recordings:
                advance(1)
        names = distinct_names([one.name for one in self.traced])
        for inspected in self.traced:
            inspected.name = names[inspected.name]

    def total(self) -> Series:
        return Series(call for conversation in self.conversations for call in conversation.calls)

    def as_json(self) -> Json:
        def listed(one: Series) -> Json:
            calls = [call.as_json() for call in one.calls]
            return {"name": one.name, "dialect": one.dialect, "calls": calls, "totals": one.as_json()}

        return {
            "budget": self.settings.budget,
            "preset": self.settings.preset,
            "prices": self.settings.prices.model_dump(include={"cache_read", "cache_write"}),
            "tools": self._tools,
            "estimated": not tokens.is_exact(),
            "totals": self.total().as_json(),
            "conversations": list(map(listed, self.conversations)),
            "skipped": list(self.skipped.values()),
        }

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
        budget = round((self.settings.budget - unrecorded) / max(ratio / HIGHEST_RATIO, 1))
        binds = self._tools or "budget" in self.settings.model_fields_set
        return {"budget": max(budget, SMALLEST)} if binds and budget < self.settings.budget else {}

    def _calls(self, conversation: Recording) -> Iterator[tuple[ReplayedCall, View]]:
        now = 0.0
        if self.settings.trace:
            self.traced.append(Inspected(conversation.name))
        cache_ttl = conversation.cache_ttl or self.settings.cache_ttl
        dialect = dialects.named(conversation.dialect)
        without, with_ = Meter(dialect, cache_ttl), Meter(dialect, cache_ttl)
        recorded = [without.measure(body, at) for body, at in conversation.requests()]
        calls = list(zip(recorded, map(conversation.billed.get, conversation.call_ends), strict=True))
        biller = Biller(self.settings, calls)
        unrecorded = biller.unrecorded
        compressor = self._compressor(cache_ttl=conversation.cache_ttl, clock=lambda: now, **self._room(unrecorded))
        for (body, now), (raw, billed) in zip(conversation.requests(), calls, strict=True):
            view = compressor.compress_request(body, conversation.dialect, tools=self._tools)
            call = biller.charge(raw, with_.measure(view.request, now), billed, view.report)
            if billed:  # live, ctxfold would have heard this, and kept to its budget in the provider's count
                sent, read = (max(size - unrecorded, 0) for size in (call.after.tokens, call.after.cached))
                compressor.record_usage(view, billed.request._replace(input=sent, cache_read=read))
                if room := self._room(unrecorded, sent / max(view.report.tokens_after, 1)):
                    compressor = compressor.with_settings(**room)
            later = conversation.messages[len(body[dialect.history_key]) :]
            reply = list(takewhile(lambda message: dialect.read(message).role == "assistant", later))
            written = sum(dialect.read(message).tokens for message in reply)
            if billed and written > 2 * billed.usage.output + _FRAMING:
                call = call._replace(uncounted_output=written - billed.usage.output)
            entry = view._receipt.entry if isinstance(view._receipt, Receipt) else None
            if capture := entry and entry.recorder and entry.recorder.capture:
                budget = {"budget": self.settings.budget, "counted": call.after.tokens, "unrecorded": call.unrecorded}
                facts = capture.figures() | budget | {"over_budget": call.report.over_budget, "id": None}  # not stored
                self.traced[-1].add(now if now > EARLIEST_DATE else None, facts, capture.rows(), capture.read(reply))
            yield call, view
