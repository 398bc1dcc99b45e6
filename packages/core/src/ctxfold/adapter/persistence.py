"""For a host that keeps its history in ctxfold's store, or serialises its state between runs."""

from ctxfold.compressor import Compressor
from ctxfold.dialects import Json
from ctxfold.store.chats import ChatLog

_NOT_PORTABLE = {"store", "filters", "summarizer", "embedder", "on_report", "clock"}


def chat_log(compressor: Compressor, session_id: str) -> ChatLog:
    return ChatLog(compressor._runtime.database, compressor._runtime.scope, session_id)


def described(compressor: Compressor) -> Json:
    """What of a compressor can go to another process as JSON: no functions, and no URL that could hold a password."""
    settings, database = compressor.settings, compressor._runtime.database
    values = settings.model_dump(mode="json", include=settings.model_fields_set - _NOT_PORTABLE)
    if settings.embedder == "local":
        values["embedder"] = "local"
    if database.is_sqlite:
        values["store"] = f"sqlite:///{database.path}" if database.path else "memory"
    return {"settings": values, "tenant": compressor.tenant, "user": compressor.user}


def rebuilt(description: Json) -> Compressor:
    return Compressor(**description["settings"]).for_tenant(description["tenant"], description["user"])


def store_identity(compressor: Compressor) -> str:
    """The same in every process that reaches the same store. Empty for one that does not outlive the process."""
    url = compressor._runtime.database.url
    if url.get_backend_name() == "sqlite":
        return f"sqlite:///{url.database}" if url.database else ""
    return repr([url.host, url.port, url.database, url.query.get("options")])
