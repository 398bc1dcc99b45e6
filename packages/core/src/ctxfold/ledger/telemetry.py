"""OpenTelemetry spans and metrics. They hold no prompt text, and go nowhere unless the program has set up an SDK.

The provider's usage is not reported under `gen_ai.usage` or `gen_ai.client`: the model's own instrumentation does
that, and backends would bill each call twice.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import metrics, trace

from ctxfold.ledger.entry import storable
from ctxfold.providers.dialects.usage import Usage
from ctxfold.report import Report
from ctxfold.store.figures import ADDING, REMOVING

_SECONDS = [0.0005 * 2**power for power in range(17)]
_SIZES = [1_000.0 * 2**power for power in range(12)]

_tracer, _meter = trace.get_tracer("ctxfold"), metrics.get_meter("ctxfold")
_duration = _meter.create_histogram(
    "ctxfold.compress.duration", "s", "Time to make a view.", explicit_bucket_boundaries_advisory=_SECONDS
)
_size = _meter.create_histogram(
    "ctxfold.context.size", "{token}", "Histories, and the views sent.", explicit_bucket_boundaries_advisory=_SIZES
)
_removed = _meter.create_counter("ctxfold.tokens.removed", "{token}", "Tokens that views left out, by layer.")
_added = _meter.create_counter("ctxfold.tokens.added", "{token}", "Tokens that ctxfold added to views, by layer.")
_folds = _meter.create_counter("ctxfold.folds", "{fold}", "Folds, by reason.")
_lossy = _meter.create_counter("ctxfold.lossy_calls", "{call}", "Calls that lacked text the model could not fetch.")
_billed = _meter.create_counter("ctxfold.tokens.billed", "{token}", "The provider's own count, by type.")


def view_made(report: Report, seconds: float) -> None:
    labels = _labels(report)
    # A store's fault is a sentence that names the store, and these values must be few.
    fault = {"error.type": report.failed if report.failed.isidentifier() else "StoreError"} if report.failed else {}
    span = _tracer.start_span("ctxfold.compress", start_time=time.time_ns() - int(seconds * 1e9))
    if span.is_recording():
        figures = {f"ctxfold.{name}": value for name, value in report.as_metadata().items() if name != "failed"}
        span.set_attributes({**labels, **fault, **figures, "ctxfold.tenant": storable(report.tenant)})
        if report.conversation_id:
            span.set_attribute("gen_ai.conversation.id", storable(report.conversation_id))
        if report.folded > 0 and not report.observed:
            span.set_attribute("gen_ai.conversation.compacted", True)
        if fault:
            span.set_status(trace.StatusCode.ERROR)
    span.end()

    _duration.record(seconds, labels | fault)
    _size.record(report.tokens_before, labels | {"ctxfold.context": "history"})
    _size.record(report.tokens_before if report.observed else report.tokens_after, labels | {"ctxfold.context": "view"})
    if report.observed:
        return
    for counter, layers in ((_removed, REMOVING), (_added, ADDING)):
        for layer, name in layers.items():
            if (size := getattr(report, name)) > 0:
                counter.add(size, labels | {"ctxfold.layer": layer})
    if report.fold:
        _folds.add(1, labels | {"ctxfold.fold": report.fold})
    _lossy.add(int(report.lost > 0), labels)  # zero too: an alert on an increase misses a series' first value


def usage_reported(report: Report, usage: Usage, answered_by: str) -> None:
    labels = _labels(report) | ({"gen_ai.response.model": storable(answered_by)} if answered_by else {})
    parts = usage._replace(input=max(usage.input - usage.cache_read - usage.cache_write, 0))
    for kind, size in zip(("uncached", "cache_read", "cache_write", "output"), parts, strict=True):
        if size > 0:
            _billed.add(size, labels | {"ctxfold.token.type": kind})


@contextmanager
def tool_run(name: str) -> Iterator[None]:
    """The span of a context tool's call. A proxy's client never sees those, so nothing else would record them."""
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
    # An error's message could quote the prompt.
    with _tracer.start_as_current_span(
        f"execute_tool {name}", attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield
        except Exception as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(trace.StatusCode.ERROR)
            raise


def _labels(report: Report) -> dict[str, str]:
    return {"ctxfold.mode": report.mode} | ({"gen_ai.request.model": storable(report.model)} if report.model else {})
