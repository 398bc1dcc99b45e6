"""What a request holds besides its messages, and where it goes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ctxfold.adapter import Host, Json, Model, blocks, tool_name
from ctxfold_langchain._caching import BEDROCK_INVOKE, marker_for
from ctxfold_langchain._dialect import breakpoints_in

NAME_FIELDS = ("model_name", "model", "model_id")


class Target(NamedTuple):
    model: str = ""
    tools: Sequence[Any] = ()
    system: Sequence[BaseMessage] = ()
    """System text that the framework adds after we have seen the rest."""
    options: Mapping[str, Any] = {}
    facts: Model = Model()
    reply_tokens: int | None = None
    adds_context_tools: bool = False
    integration: str = ""
    """The model's `_llm_type`."""
    takes_cache_key: bool = False
    translates_calls: bool = False

    @classmethod
    def of(cls, model: Any, tools: Sequence[Any], options: Mapping[str, Any], others: Iterable[Any] = ()) -> "Target":
        """With the smallest window of all the models that the call may go to."""
        options = {**(getattr(model, "model_kwargs", None) or {}), **options}
        # Many profiles give the whole window as the most input, and the reply has to share it.
        profiles = (getattr(one, "profile", None) for one in (model, *others))
        known = [one for one in profiles if isinstance(one, Mapping) and one.get("max_input_tokens")]
        smallest = min(known, key=lambda profile: profile["max_input_tokens"], default={})
        facts = Model(window=smallest.get("max_input_tokens"), max_output=smallest.get("max_output_tokens"))
        integration = getattr(model, "_llm_type", "")
        reply_tokens = options.get("max_tokens") or getattr(model, "max_tokens", None)
        return cls(name_of_model(model), tools, (), options, facts, reply_tokens, integration=integration)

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

    def host(self, system: Sequence[BaseMessage]) -> Host:
        content = [block for message in (*self.system, *system) for block in blocks.listed(message.content)]
        tools = [_schema(tool) for tool in self.tools]
        breakpoints = (*blocks.breakpoints_of(*tools), *breakpoints_in(content), *blocks.breakpoints_of(self.options))
        # This integration drops a breakpoint's lifetime.
        facts = self.facts.overridden(long_lifetime=0) if self.integration == BEDROCK_INVOKE else self.facts
        choice = self.options.get("tool_choice")
        return Host(
            blocks.text_of(content),
            tools,
            self.model,
            breakpoints,
            "caller",
            facts,
            self.reply_tokens,
            mark=marker_for(self.integration),
            takes_options=["prompt_cache_key"] if self.takes_cache_key else [],
            translates_calls=self.translates_calls,
            forces_tool=len(tools) == 1 and choice not in (None, "auto", "none") and choice != {"type": "auto"},
        )

    def has_context_tools(self, host: Host) -> bool:
        return self.adds_context_tools or any(tool_name(tool) == "ctx_decompress" for tool in host.tools)


def name_of_model(model: object) -> str:
    names = (getattr(model, field, None) for field in NAME_FIELDS)
    return next((name for name in names if name and isinstance(name, str)), "")


def _schema(tool: Any) -> Json:
    if isinstance(tool, Mapping):
        return dict(tool)
    extras = (tool.extras if isinstance(tool, BaseTool) else None) or {}
    return convert_to_openai_tool(tool) | {
        key: extras[key] for key in ("cache_control", "defer_loading") if key in extras
    }
