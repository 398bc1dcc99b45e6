"""A whole request body: its system prompt and tools count against the budget, and ours are added to them."""

from ctxfold.caches import replace
from ctxfold.engine.arrival.shortening import room_in
from ctxfold.engine.call import ModelCall
from ctxfold.engine.receipt import Prepared
from ctxfold.engine.routing import redirect
from ctxfold.engine.runtime import Faults, Runtime
from ctxfold.errors import StoreError
from ctxfold.filters import filter_output
from ctxfold.forks import working
from ctxfold.history.layout.sessions import Session
from ctxfold.providers.dialects import Edit, Json, WireDialect, blocks
from ctxfold.providers.dialects.base import as_json
from ctxfold.report import Report
from ctxfold.text import tokens
from ctxfold.text.markers import pointer
from ctxfold.view import Host, View

_REPLY_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")


@working
def prepare_request(
    runtime: Runtime, body: Json, wire: WireDialect, tools: bool, host: Host, session: Session | None = None
) -> Prepared:
    """Never raises: after a fault of ours, the body goes out as it is."""
    faults = Faults()
    with faults.survived():
        history, host = wire.history(body), _host_of(body, wire, host)
        call = ModelCall(runtime, history, wire, tools, host, session=session)
        prepared = Prepared(_only_filtered(call, wire)) if wire.continues_on_server(body) else call.prepare()
        view = prepared.view
        return prepared.with_view(request=dict(body) if runtime.settings.observe else _body_of(view, body, wire))
    return Prepared.nothing(faults.first, dict(body))


def _host_of(body: Json, wire: WireDialect, known: Host) -> Host:
    own_tools = [as_json(tool) for tool in body.get("tools") or ()]
    system = body.get(wire.system_key) if wire.system_key else None
    tier = body["service_tier"] if body.get("service_tier") in ("flex", "priority") else None
    return replace(
        known,
        system=blocks.text_of(system),
        tools=own_tools,
        model=str(body.get("model") or ""),
        breakpoints=blocks.breakpoints_of(*own_tools, *blocks.listed(system), body),
        forces_tool=wire.tool_choice(body) == "named",
        translates_calls=wire.tool_choice(body) in ("auto", "none") and not wire.continues_on_server(body),
        facts=known.facts.overridden(lifetime=wire.cache_lifetime(body), service_tier=tier),
        memory_in="caller" if wire.system_key else "system",
        reply_tokens=next((body[key] for key in _REPLY_LIMITS if isinstance(body.get(key), int)), None),
    )


def _body_of(view: View, body: Json, wire: WireDialect) -> Json:
    request = dict(body)
    if view.report.route:
        redirect(request, view.report.route, wire)
    if view.messages != wire.history(body):
        request[wire.history_key] = view.messages
    if view.memory and wire.system_key:
        request[wire.system_key] = blocks.appended(body.get(wire.system_key), view.memory)
    if view.system_breakpoint and wire.system_key:
        request[wire.system_key] = wire.marked_system(request[wire.system_key], view.system_breakpoint)
    request = view.options | request
    if view.tools:
        request["tools"] = list(view.tools)
    return request


def _only_filtered(call: ModelCall, dialect: WireDialect) -> View:
    """The provider holds the history, so only new results can shrink, and their originals go to the store."""
    runtime, settings, toolset = call.runtime, call.runtime.settings, call.toolset()
    tools = toolset.can_fetch
    shown, before, saved, failure = [], 0, 0, None
    for item in call.natives:
        message = dialect.read(item)
        before += message.tokens
        edits = {}
        for slot, result in enumerate(message.results):
            # The call is not in hand, so a result could be one that the user protects, or an answer of our own.
            if settings.protected_tools or settings.protected_paths:
                continue
            filtered = filter_output(
                result.text, None, lossless=not tools, filters=settings.filters, room=room_in(settings)
            )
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
    report = Report(
        before, before - saved, filtered=saved, observed=settings.observe, failed=failure, model=call.host.model
    )
    return View(shown, replace(report, estimated=not tokens.is_exact()), tools=toolset.offered)
