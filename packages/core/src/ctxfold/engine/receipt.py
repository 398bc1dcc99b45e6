"""What follows the making of a view: the call is reported, and later its reply is recorded."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Self

from ctxfold.caches import replace
from ctxfold.engine.learning import Learning
from ctxfold.engine.runtime import Runtime
from ctxfold.forks import working
from ctxfold.ledger import tasks, telemetry
from ctxfold.ledger.entry import CallFacts, CallRecord, RequestOutline, Response, new_id
from ctxfold.ledger.tasks import reply_kind
from ctxfold.ledger.writer import writer
from ctxfold.providers.dialects.base import Dialect, Json, Native
from ctxfold.providers.dialects.model import Reply
from ctxfold.providers.dialects.usage import Billed, billed_in
from ctxfold.report import Report
from ctxfold.view import View

if TYPE_CHECKING:
    from ctxfold.engine.toolset.deferral import Deferral

_log = logging.getLogger("ctxfold")


@dataclass(frozen=True)
class Prepared(Generic[Native]):
    """The engine's result: a view that does not count as a call until it is `issued`."""

    view: View[Native]
    facts: CallFacts | None = None
    bind: Callable[[Sequence[Any]], None] | None = None
    """For a conversation's opening: ties what was decided to the reply, which tells it from others like it."""
    budget: int | None = None
    """What the view was held to."""
    learning: Learning | None = None
    take_usage: Callable[[Reply, Billed], None] | None = None
    """Learns from the usage how the route counts and caches tokens."""
    deferral: "Deferral | None" = None
    seconds: float = 0
    """How long it took to make."""

    @classmethod
    def nothing(cls, failed: str | None = None, request: Json | None = None) -> Self:
        return cls(View([], Report(failed=failed), request or {}))

    def with_view(self, **changes: Any) -> Self:
        return replace(self, view=replace(self.view, **changes))


@dataclass
class Receipt:
    """Goes out with a view, and takes the reply to it."""

    runtime: Runtime
    dialect: Dialect[Any]
    report: Report
    entry: CallRecord | None
    bind: Callable[[Sequence[Any]], None] | None
    learning: Learning | None = None
    take_usage: Callable[[Reply, Billed], None] | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # hosts copy the request state in which an adapter keeps its view

    @working
    def settle(self, reply: Reply, *, retrieval: bool = False) -> None:
        try:
            billed = billed_in(reply.usage)
            if self.entry:
                final_tools = self.runtime.settings.final_tools
                kind = "retrieval" if retrieval else reply_kind(reply.messages, self.dialect, final_tools)
                response = Response(billed if any(billed.usage) else None, kind, reply.model, reply.cached, reply.cost)
                self._record(self.entry, response, reply.messages)
            if self.take_usage and not reply.cached:
                self.take_usage(reply, billed)
            if reply.messages and self.bind:
                self.bind(reply.messages)
            if self.learning:
                self.learning.settle(self.report, reply.messages)
        except Exception:
            _log.warning("ctxfold could not record a call's usage", exc_info=True)

    def _record(self, entry: CallRecord, response: Response, reply: Sequence[Any]) -> None:
        if entry.response and entry.response.billed:
            if not response.billed:
                return
            # The same view was sent again, and billed again.
            at = entry.settings.clock()
            report = replace(
                entry.report, id=new_id(at), fold=None, summarizer_input=0, summarizer_output=0, outputs=()
            )
            entry = self.entry = replace(entry, report=report, at=at, recorder=None, written=False, is_resent=True)
        if entry.recorder:
            entry.recorder.reply = list(reply)
        entry.response = response
        writer.submit(entry)
        if entry.settings.telemetry and response.billed and not response.cached:
            telemetry.usage_reported(entry.report, response.billed.usage, response.model)


@working
def issued(
    runtime: Runtime, prepared: Prepared[Native], dialect: Dialect[Any], conversation_id: str | None
) -> View[Native]:
    """Count a view as a call: in the ledger, in telemetry, and for `on_report`."""
    view, settings = prepared.view, runtime.settings
    label, block = tasks.in_force(runtime.label)
    at, scope, arm, entry = settings.clock(), runtime.scope, runtime.arm, None
    report = replace(
        view.report,
        id=new_id(at),
        tenant=scope.tenant,
        user=scope.user,
        conversation_id=conversation_id,
        task=label.task or None,
        held_out=bool(arm and arm.held_out),
    )
    try:
        if view.messages or report.failed:
            where = runtime.database, scope, settings, runtime.retention_days
            seen = prepared.facts or RequestOutline()
            entry = CallRecord(*where, at, report, seen, label, in_block=block is not None, arm=arm)
            if settings.trace:
                from ctxfold.ledger.tracing.recorder import Recorder
                from ctxfold.ledger.tracing.rows import Capture

                sent = list(view.messages), list(view.tools), view.memory
                entry.recorder = Recorder(Capture(prepared.facts, report, prepared.budget, dialect, *sent))
            writer.submit(entry)
            if block:
                block._last_call = entry
            if settings.telemetry:
                telemetry.view_made(report, prepared.seconds)
    except Exception:
        _log.warning("ctxfold could not record a call", exc_info=True)
    try:
        if settings.on_report:
            settings.on_report(report)
    except Exception:
        _log.warning("ctxfold's on_report callback failed", exc_info=True)
    if prepared.learning:
        prepared.learning.take(report)
    return replace(
        view,
        report=report,
        _receipt=Receipt(runtime, dialect, report, entry, prepared.bind, prepared.learning, prepared.take_usage),
    )
