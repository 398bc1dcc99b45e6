"""The compressor of an entry point, and its scope for one request."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from ctxfold import Compressor
from ctxfold.settings import Settings

_TASK, _OUTCOME = "ctxfold_task", "ctxfold_outcome"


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
        return Compressor(**given) if given else _default(repr(Settings.load()))
    if not isinstance(compressor, Compressor):
        raise TypeError(f"compressor must be a ctxfold.Compressor, not {type(compressor).__name__}")
    return compressor.with_settings(**given) if given else compressor


@lru_cache(maxsize=1)
def _default(settings: str) -> Compressor:
    """Shared while the settings stay the same, so that a new `CtxfoldCallback()` for each run finds warm caches."""
    return Compressor()


class Caller(NamedTuple):
    """Whose request it is, as its config says."""

    tenant: str | None
    user: str | None
    conversation: str | None
    task: str | None
    outcome: str | None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Caller":
        sources = (config.get("metadata") or {}, config.get("configurable") or {})

        def first(*keys: str) -> str | None:
            return next((str(found[key]) for key in keys for found in sources if found.get(key) is not None), None)

        conversation = first("thread_id", "session_id")
        return cls(first("ctxfold_tenant"), first("ctxfold_user"), conversation, first(_TASK), first(_OUTCOME))

    def scoped(self, compressor: Compressor) -> Compressor:
        if self.task or self.outcome:
            compressor = compressor.with_metadata({_TASK: self.task, _OUTCOME: self.outcome})
        if self.tenant is None and self.user is None:
            return compressor
        tenant = compressor._runtime.scope.tenant if self.tenant is None else self.tenant
        return compressor.for_tenant(tenant, self.user)
