"""Answers the model's calls of the context tools from the history in hand. It always gets text that it can act on."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ctxfold.caches import Cache, replace
from ctxfold.engine.context_tools import steps
from ctxfold.engine.context_tools.originals import decompress, search
from ctxfold.engine.context_tools.rows import Unanswerable
from ctxfold.engine.receipt import Prepared
from ctxfold.engine.runtime import Runtime
from ctxfold.errors import StoreError
from ctxfold.forks import working
from ctxfold.history.actions.context_tools import TOOLS, Compress, Decompress, Revise, Search, lookup_in, parsed
from ctxfold.history.layout.journal import Journal, State
from ctxfold.history.layout.sessions import Session
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.ledger import telemetry
from ctxfold.memory.injection import archive_for
from ctxfold.providers.dialects import Call, Dialect, named
from ctxfold.store import Scope
from ctxfold.store.originals import REF
from ctxfold.text import tokens

if TYPE_CHECKING:
    from ctxfold.engine.toolset.catalogue import Catalogue

_LARGEST_PAGE = 8_000  # tokens
_NO_CATALOGUE = "Error: the list of tools is not at hand. Try once more, or use a tool that is defined."

_log = logging.getLogger("ctxfold")
# By tenant and history, the user who asked; empty for an unnamed one, and once two have.
# Where the provider holds the history, the reference of each stored original stands in for it.
_askers: Cache[tuple[str, int | str], str] = Cache(most=10_000)


@working
def answer(
    runtime: Runtime,
    name: str,
    arguments: object,
    natives: Sequence[Any],
    dialect: Dialect[Any],
    budget: int | None = None,
    catalogue: "Catalogue | None" = None,
) -> str:
    """`budget` and `catalogue` are those of the request that led to the call, where that is known."""
    values = Call("", name, arguments).values if isinstance(arguments, str) else arguments
    settings, lookup = runtime.settings, lookup_in(name, values if isinstance(values, dict) else {})
    offered = {name: tool for name, tool in TOOLS.items() if settings.remember or tool is not Revise}
    if not (lookup or name in offered):
        return f"Error: there is no tool {name[:60]!r}. The context tools are {', '.join(offered)}."
    try:
        if lookup:
            from ctxfold.engine.toolset.catalogue import last_offered

            catalogue = catalogue or last_offered(runtime.session(natives, dialect).transcript, runtime.is_one_person)
            return catalogue.answer(lookup) if catalogue else _NO_CATALOGUE
        with telemetry.tool_run(name) if settings.telemetry else nullcontext():
            if isinstance(asked := parsed(offered[name], arguments), str):
                return asked
            return _run(runtime, asked, runtime.session(natives, dialect), budget or settings.budget)
    except Exception:
        _log.warning("ctxfold could not answer %s", name, exc_info=True)
        failure = f"Error: {name} is unavailable. Do not retry; run the original call again if you need its output."
        return _NO_CATALOGUE if lookup else failure


def _run(runtime: Runtime, asked: object, session: Session, budget: int) -> str:
    transcript, page = session.transcript, min(budget // 6, _LARGEST_PAGE)
    if isinstance(asked, Decompress):
        try:
            return decompress(asked, transcript, runtime.originals.get, page)
        except Unanswerable as reason:
            return f"Error: {reason}"
    state = session.states.get(True, State())
    with suppress(StoreError):
        state = Journal(runtime.decisions, transcript, tools=True).resume(state)
    archive = partial(archive_for, runtime.notebook, transcript, "", state.layout.recalled)
    if isinstance(asked, Revise):
        from ctxfold.memory.tools import remember

        return remember(archive(), asked.text, asked.replaces)
    if isinstance(asked, Compress):
        return steps.compress(asked, transcript, state.layout)
    if isinstance(asked, Search):
        earlier = ""
        if runtime.settings.learn or runtime.settings.remember:
            from ctxfold.memory.tools import look_back

            earlier = look_back(archive(), asked.query, transcript, page // 2)
        here = tokens.head(search(asked.query, transcript, state.layout), page - tokens.count(earlier))
        return f"{here}\n{earlier}" if earlier else here
    return steps.status(transcript, state.layout, budget)


def dialect_of(natives: Sequence[Any]) -> Dialect[Any]:
    """The provider's format in which the history's newest tool call is written."""
    for native in reversed(natives):
        for wire in map(named, ("chat", "anthropic", "responses")):
            with suppress(KeyError, AttributeError, TypeError):
                if wire.read(native).calls:
                    return wire
    return named("chat")


def note_asker(runtime: Runtime, prepared: Prepared) -> None:
    """Keep who asked for a view. `call_tool` gets a history, but not the request that named its user."""
    if prepared.facts is None:
        for ref in REF.findall(str(prepared.view.messages)):
            _askers.put((runtime.scope.tenant, ref), runtime.scope.user)
        return
    transcript = prepared.facts.transcript
    key, user = _asker_key(runtime, transcript, len(transcript.messages)), runtime.scope.user
    if _askers.setdefault(key, user) != user:
        _askers.put(key, "")


def runtime_of_asker(runtime: Runtime, arguments: object, natives: Sequence[Any], dialect: Dialect[Any]) -> Runtime:
    """The runtime that has the conversation's folds and tools. A history proves no name, so it has nothing personal."""
    user = None
    with suppress(Exception):  # the tool meets the same fault, and reports it
        if _askers.weight and not runtime.scope.user:
            transcript = runtime.session(natives, dialect).transcript
            key = _asker_key(runtime, transcript, transcript.steps[-1].start if transcript.steps else len(natives))
            ref = REF.search(str(arguments))
            user = _askers.get((runtime.scope.tenant, ref[0]) if ref else key)
    if not user:
        return runtime
    settings = runtime.settings.model_copy(update={"single_user": False})
    return replace(runtime, scope=Scope(runtime.scope.tenant, user), names_a_person=False, settings=settings).serving()


def _asker_key(runtime: Runtime, transcript: Transcript, end: int) -> tuple[str, int]:
    return runtime.scope.tenant, hash(tuple(message.digest for message in transcript.messages[:end]))
