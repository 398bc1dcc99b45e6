"""A whole request body: its system prompt and tools count against the budget, and ours are added to them."""

import asyncio
from dataclasses import replace
from typing import Any

from ctxfold import tokens
from ctxfold.arrival.markers import pointer
from ctxfold.dialects import Edit, Json, WireDialect, blocks
from ctxfold.dialects.base import as_json
from ctxfold.dialects.tools import name_of
from ctxfold.engine.call import ModelCall
from ctxfold.engine.runtime import Runtime
from ctxfold.errors import StoreError
from ctxfold.filters import filter_output
from ctxfold.report import Report
from ctxfold.routing.handover import redirect
from ctxfold.tools.schemas import schemas
from ctxfold.view import Host, View


def request_view(
    runtime: Runtime, body: Json, dialect: WireDialect, tools: bool, loop: asyncio.AbstractEventLoop | None
) -> View:
    history = dialect.history(body)
    own_tools = [as_json(tool) for tool in body.get("tools") or ()]
    system = body.get(dialect.system_key) if dialect.system_key else None
    host = Host(
        system=blocks.text_of(system),
        tools=own_tools,
        model=str(body.get("model") or ""),
        breakpoints=blocks.breakpoints_of(*own_tools, *blocks.listed(system), body),
        memory_in="caller" if dialect.system_key else "system",
    )
    if dialect.continues_on_server(body):
        view = _only_filtered(runtime, history, dialect, tools, host)
    else:
        view = ModelCall(runtime, history, dialect, tools, host, loop).view()
    request = dict(body)
    if runtime.settings.observe:
        return replace(view, request=request)
    if view.report.route:
        redirect(request, view.report.route, dialect)
    if view.messages != history:
        request[dialect.history_key] = view.messages
    if view.memory and dialect.system_key:
        request[dialect.system_key] = blocks.appended(system, view.memory)
    if tools:
        names = {name_of(tool) for tool in own_tools}
        ours = [tool for tool in schemas(dialect, runtime.settings.remember) if name_of(tool) not in names]
        request["tools"] = [*(body.get("tools") or ()), *ours]
    return replace(view, request=request)


def _only_filtered(runtime: Runtime, items: list[Any], dialect: WireDialect, tools: bool, host: Host) -> View:
    """The provider holds the history, so only new results can shrink, and their originals go to the store."""
    settings = runtime.settings
    shown, before, saved, failure = [], 0, 0, None
    for item in items:
        message = dialect.read(item)
        before += message.tokens
        edits = {}
        for slot, result in enumerate(message.results):
            # The call is not in hand, so a result could be one that the user protects, or an answer of our own.
            if settings.protected_tools or settings.protected_paths:
                continue
            filtered = filter_output(result.text, None, lossless=not tools, filters=settings.filters)
            text = filtered.text
            if filtered.lossy and not settings.observe:
                try:
                    ref = runtime.originals.keep(result.text, settings.clock())
                except StoreError as error:
                    failure = str(error)
                    continue
                text = f"{text.rstrip()}\n[Shortened; the original: {pointer(ref, tools)}]"
            if text != result.text and (gain := result.tokens - tokens.count(text)) > 0:
                edits[slot], saved = text, saved + gain
        shown.append(dialect.edit(item, Edit(edits)) if edits and not settings.observe else item)
    report = Report(before, before - saved, filtered=saved, observed=settings.observe, failed=failure, model=host.model)
    return View(shown, replace(report, estimated=not tokens.is_exact()))
