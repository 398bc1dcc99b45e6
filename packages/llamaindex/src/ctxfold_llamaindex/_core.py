"""How the entry points get a compressor, and the few calls into the core that are not public."""

import asyncio
from collections.abc import Sequence
from typing import Any

from llama_index.core.instrumentation.dispatcher import active_instrument_tags  # type: ignore[attr-defined]
from llama_index.core.llms import LLM, ChatMessage, LLMMetadata
from llama_index.core.memory import BaseMemory

from ctxfold import Compressor, SettingsError, View
from ctxfold.store import Database, Scope
from ctxfold.store.chats import ChatLog
from ctxfold.view import Host
from ctxfold_llamaindex._dialect import DIALECT

SMALLEST_BUDGET = 1_000

_NOT_PORTABLE = {"store", "filters", "summarizer", "embedder", "on_report", "clock"}
_REPLY_SHARE = 4  # a model that states no output limit keeps a quarter of its window for the reply
_KINDS = {
    "compressor": (Compressor, "a ctxfold.Compressor"),
    "llm": (LLM, "a LlamaIndex LLM"),
    "memory": (BaseMemory, "a LlamaIndex memory"),
}


def check_kinds(**arguments: object) -> None:
    for name, value in arguments.items():
        kind, needed = _KINDS[name]
        if value is not None and not isinstance(value, kind):
            raise SettingsError(f"{name}: needs {needed}, not {type(value).__name__}")


def refuse_unknown(names: set[str]) -> None:
    if names:
        raise SettingsError(f"{', '.join(sorted(names))}: no such argument; ctxfold's settings go to the Compressor")


def scope_of(compressor: Compressor) -> Scope:
    return compressor._runtime.scope


def database_of(compressor: Compressor) -> Database:
    return compressor._runtime.database


def chat_of(compressor: Compressor, session_id: str) -> ChatLog:
    return ChatLog(database_of(compressor), scope_of(compressor), session_id)


def portable(compressor: Compressor) -> dict[str, Any]:
    """What of a compressor can go to another process as JSON: no functions, and no URL that could hold a password."""
    settings, scope = compressor.settings, scope_of(compressor)
    values = settings.model_dump(mode="json", include=settings.model_fields_set - _NOT_PORTABLE)
    if settings.embedder == "local":
        values["embedder"] = "local"
    if (database := database_of(compressor)).is_sqlite:
        values["store"] = f"sqlite:///{database.path}" if database.path else "memory"
    return {"settings": values, "tenant": scope.tenant, "user": scope.user}


def rebuilt(portable: dict[str, Any]) -> Compressor:
    return Compressor(**portable["settings"]).for_tenant(portable["tenant"], portable["user"])


def within_window(compressor: Compressor, model: LLMMetadata) -> Compressor:
    """A budget that nobody chose shrinks to fit the model."""
    settings = compressor.settings
    room = model.context_window - (model.num_output if model.num_output > 0 else model.context_window // _REPLY_SHARE)
    if "budget" in settings.model_fields_set or not SMALLEST_BUDGET <= room < settings.budget:
        return compressor
    return compressor.with_settings(budget=room)


def unreported_view(
    compressor: Compressor,
    messages: Sequence[ChatMessage],
    tools: bool,
    host: Host,
    loop: asyncio.AbstractEventLoop | None,
) -> View:
    """A view that counts as a model call only once it is passed to `report`."""
    call = compressor._call(messages, tools, DIALECT, host)
    call.loop = loop
    return call.view()


def report(compressor: Compressor, view: View, conversation_id: str | None) -> View:
    tags = active_instrument_tags.get()  # LlamaIndex's request metadata
    if "ctxfold_task" in tags or "ctxfold_outcome" in tags:
        compressor = compressor.with_metadata(tags)
    return compressor._reported(view, conversation_id, DIALECT)
