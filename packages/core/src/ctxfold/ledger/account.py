"""A view's link to the ledger: all that runs on a request's own path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ctxfold.dialects import Dialect
from ctxfold.dialects.usage import Usage
from ctxfold.ledger.answers import reply_kind
from ctxfold.ledger.entry import CallRecord, Ending, RequestOutline, Response, Trace
from ctxfold.ledger.tasks import Label, Task
from ctxfold.ledger.writer import writer
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope


class Account:
    def __init__(
        self,
        database: Database,
        scope: Scope,
        settings: Settings,
        retention_days: float,
        report: Report,
        trace: Trace | None,
        dialect: Dialect[Any],
        label: Label,
        block: Task | None,
    ) -> None:
        self._dialect = dialect
        self._entry = CallRecord(
            database,
            scope,
            settings,
            retention_days,
            settings.clock(),
            report,
            trace or RequestOutline(),
            label,
            in_block=block is not None,
        )
        writer.submit(self._entry)
        if block:
            block._last_call = self._entry

    def __deepcopy__(self, memo: object) -> "Account":
        return self  # hosts copy the request state in which an adapter keeps its view

    def settle(
        self,
        usage: Usage,
        reply: Sequence[Any],
        retrieval: bool,
        *,
        model: str | None = None,
        cached: bool = False,
        cost: float | None = None,
    ) -> None:
        entry = self._entry
        if entry.response and entry.response.usage:
            if not any(usage):
                return
            # The same view was sent again, and billed again.
            report = replace(entry.report, fold=None, summarizer_input=0, summarizer_output=0, outputs=(), id="")
            entry = replace(entry, report=report, at=entry.settings.clock(), id="", written=False, is_resent=True)
            self._entry = entry
        kind = "retrieval" if retrieval else reply_kind(reply, self._dialect, entry.settings.final_tools)
        entry.response = Response(usage if any(usage) else None, kind, str(model or ""), bool(cached), cost)
        writer.submit(entry)


def end_task(task: Task) -> None:
    if task._last_call:
        writer.submit(Ending(task._last_call, task.outcome))
