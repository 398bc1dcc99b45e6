"""What a request holds besides its messages, and where it goes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ctxfold import Compressor
from ctxfold.actions.context_tools import Decompress
from ctxfold.dialects import Json, blocks
from ctxfold.dialects.tools import name_of
from ctxfold.view import Host

NAME_FIELDS = ("model_name", "model", "model_id")

_LEAST_BUDGET = 1_000


@dataclass(frozen=True)
class Target:
    model: str = ""
    tools: Sequence[Any] = ()
    system: Sequence[BaseMessage] = ()
    """System messages that the framework adds after we have seen the rest."""
    options: Mapping[str, Any] = field(default_factory=dict)
    window: int | None = None
    """The input tokens that the model takes, if its profile says."""

    @classmethod
    def of(cls, model: Any, tools: Sequence[Any], options: Mapping[str, Any]) -> "Target":
        options = {**(getattr(model, "model_kwargs", None) or {}), **options}
        return cls(name_of_model(model), tools, options=options, window=_window(model, options))

    @classmethod
    def behind(cls, runnable: object, options: Mapping[str, Any]) -> "Target | None":
        """The chat model that a runnable starts with, under `bind_tools`, `with_retry` and their like."""
        if isinstance(runnable, BaseChatModel):
            return cls.of(runnable, options.get("tools") or (), options)
        if isinstance(runnable, RunnableBindingBase):
            return cls.behind(runnable.bound, {**runnable.kwargs, **options})
        if isinstance(runnable, RunnableWithFallbacks):
            return cls.behind(runnable.runnable, options)
        return cls.behind(runnable.first, options) if isinstance(runnable, RunnableSequence) else None

    def within(self, models: Iterable[Any]) -> "Target":
        """With the smallest window of all the models that the call may go to."""
        windows = [self.window, *(_window(model, self.options) for model in models)]
        return replace(self, window=min(filter(None, windows), default=None))

    def host(self, system: Sequence[BaseMessage]) -> Host:
        content = [block for message in (*self.system, *system) for block in blocks.listed(message.content)]
        tools = [_schema(tool) for tool in self.tools]
        breakpoints = blocks.breakpoints_of(*tools, *content, self.options)
        return Host(blocks.text_of(content), tools, self.model, breakpoints, memory_in="caller")

    def fitted(self, compressor: Compressor) -> Compressor:
        """A budget that the user set stands, since a profile can be out of date."""
        settings = compressor.settings
        if self.window is None or self.window >= settings.budget or "budget" in settings.model_fields_set:
            return compressor
        return compressor.with_settings(budget=max(self.window, _LEAST_BUDGET))


def name_of_model(model: object) -> str:
    names = (getattr(model, field, None) for field in NAME_FIELDS)
    return next((name for name in names if name and isinstance(name, str)), "")


def offers_context_tools(host: Host) -> bool:
    return any(name_of(dict(tool)) == Decompress.name for tool in host.tools)


def _schema(tool: Any) -> Json:
    if isinstance(tool, Mapping):
        return dict(tool)
    marked = isinstance(tool, BaseTool) and (tool.extras or {}).get("cache_control")
    return {**convert_to_openai_tool(tool), **({"cache_control": marked} if marked else {})}


def _window(model: Any, options: Mapping[str, Any]) -> int | None:
    profile = getattr(model, "profile", None)
    if not isinstance(profile, Mapping) or not profile.get("max_input_tokens"):
        return None
    # Many profiles give the whole window here, which the reply has to share.
    window = int(profile["max_input_tokens"])
    reply = options.get("max_tokens") or getattr(model, "max_tokens", None)
    return window - min(reply or min(profile.get("max_output_tokens") or 0, window // 4), window // 2)
