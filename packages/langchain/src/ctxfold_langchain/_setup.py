"""Setting ctxfold up: by an entry point's arguments, and then by each run's config and context."""

import logging
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import quote

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.tracers.context import register_configure_hook

from ctxfold import Compressor
from ctxfold.adapter import Settings

Identity = Callable[[Mapping[str, Any], Any], tuple[object, object]]
"""From a run's config and LangGraph context to its tenant and user. None leaves either to the default."""

_RUNTIME = "__pregel_runtime"
_SIGNED_IN = "langgraph_auth_user_id"


def as_summarizer(model: Runnable[LanguageModelInput, Any]) -> Callable[[str], str]:
    """A chat model as the `summarizer` setting. The run that it serves sees none of its events or tokens."""

    def summarize(prompt: str) -> str:
        reply = model.invoke(prompt, {"callbacks": [], "tags": ["nostream"], "run_name": "ctxfold_summarizer"})
        return str(reply.text) if isinstance(reply, BaseMessage) else reply

    return summarize


def compressor_from(compressor: Compressor | None, settings: Mapping[str, Any]) -> Compressor:
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(given.get("summarizer"), Runnable):
        given["summarizer"] = as_summarizer(given["summarizer"])
    if compressor is None:
        return Compressor(**given) if given else _default(Settings.load())
    if not isinstance(compressor, Compressor):
        raise TypeError(f"compressor must be a ctxfold.Compressor, not {type(compressor).__name__}")
    return compressor.with_settings(**given) if given else compressor


@lru_cache(maxsize=1)
def _default(settings: Settings) -> Compressor:
    """Shared while the settings stay the same, so that a new `CtxfoldCallback()` for each run finds warm caches."""
    return Compressor()


@lru_cache(maxsize=100)
def warn_once(text: str) -> None:
    """For a mistake in how ctxfold is wired in, which would otherwise be logged with every call."""
    logging.getLogger("ctxfold").warning(text)


@cache
def on_every_run(kind: type[BaseCallbackHandler]) -> None:
    """From now on, one handler of this class hears all runs of the process."""
    handler = kind()
    register_configure_hook(ContextVar(f"ctxfold{kind.__name__}", default=handler), False, kind)


class Caller(NamedTuple):
    """Whose run it is, and what it asks of ctxfold."""

    compressor: Compressor
    """Scoped and set up for this run."""
    conversation: str | None
    labels: dict[str, Any]
    enabled: bool

    @classmethod
    def of(cls, compressor: Compressor, config: Mapping[str, Any], identity: Identity | None) -> "Caller":
        metadata, configurable = config.get("metadata") or {}, config.get("configurable") or {}
        context = getattr(configurable.get(_RUNTIME), "context", None)
        first = partial(first_in, [source for source in (metadata, configurable, context) if source is not None])
        tenant, user = identity(config, context) if identity else (None, None)
        tenant = first("ctxfold_tenant") if tenant is None else tenant
        if user is None:
            is_open = tenant is not None or not compressor.user
            user = first("ctxfold_user", "user_id") if is_open else first("ctxfold_user")
            if is_open or user is not None:  # a client can write the metadata, so the server's own entry comes first
                user = _within(configurable.get(_SIGNED_IN) or first(_SIGNED_IN), user)
        if tenant is not None or user is not None:
            name = None if user is None or user is False else str(user)  # as from `signed_in and account.id`
            compressor = compressor.for_tenant(compressor.tenant if tenant is None else str(tenant), name)
        if (budget := first("ctxfold_budget")) is not None:
            compressor = compressor.with_settings(budget=budget)
        if compressor.settings.learn and _is_subagent(metadata):  # its prompt is a model's words, not the user's
            compressor = compressor.with_settings(learn=False)
        conversation = first("thread_id", "session_id")
        enabled = str(first("ctxfold_enabled")).lower() not in ("false", "0", "no", "off")
        labels = {key: first(key) for key in ("ctxfold_task", "ctxfold_outcome")}
        return cls(compressor, None if conversation is None else str(conversation), labels, enabled)

    @property
    def asks(self) -> tuple[object, ...]:
        """For comparing two readings of one run."""
        return self.compressor.tenant, self.compressor.user, self.compressor.settings.budget, self.labels, self.enabled


def _within(signed_in: object, named: object) -> object:
    """Whoever signed in may serve many people, and a name that they give can only divide their own data."""
    if not signed_in:
        return named
    return signed_in if str(named or signed_in) == str(signed_in) else f"auth:{quote(str(signed_in), safe='@')}/{named}"


def first_in(sources: list[Any], *keys: str) -> Any:
    """The value of the first key that any of these mappings or objects has."""
    for key in keys:
        for source in sources:
            value = source.get(key) if isinstance(source, (dict, Mapping)) else getattr(source, key, None)
            if value is not None:
                return value
    return None


def _is_subagent(metadata: Mapping[str, Any]) -> bool:
    *outer, _ = str(metadata.get("langgraph_checkpoint_ns")).split("|")
    return any(node.startswith("tools:") for node in outer)
