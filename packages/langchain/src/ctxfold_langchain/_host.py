"""Describes a model, and what a request holds besides its messages."""

import copy
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ctxfold.adapter import Host, Json, Model, blocks, handoff, provider_at
from ctxfold_langchain._caching import BEDROCK_INVOKE, marker_for

CONTINUES = "use_previous_response_id"
"""Among `Host.takes_options` if the provider holds the history, and is sent only what follows the last reply."""
NAME_FIELDS = ("model_name", "model", "model_id")
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_OLLAMA = "chat-ollama"
_CONFIGURABLE = "_ConfigurableModel"  # from `init_chat_model`, in the `langchain` package that we can do without
_UNKNOWN = Model()


def host_for(
    tools: Sequence[Any],
    options: Mapping[str, Any] = {},
    name: str = "",
    integration: str = "",
    facts: Model = _UNKNOWN,
) -> Host:
    """`integration` is the model's `_llm_type`."""
    schemas, choice = [_schema(tool) for tool in tools], options.get("tool_choice")
    return Host(
        tools=schemas,
        model=name,
        breakpoints=blocks.breakpoints_of(*schemas, options),
        memory_in="caller",
        facts=replace(facts, long_lifetime=0) if integration == BEDROCK_INVOKE else facts,  # it drops a lifetime
        mark=marker_for(integration),
        forces_tool=len(schemas) == 1 and choice not in (None, "auto", "none") and choice != {"type": "auto"},
    )


def host_of(model: Any, tools: Sequence[Any], options: Mapping[str, Any], others: Iterable[Any] = ()) -> Host:
    """With the smallest window of all the models that the call may go to."""
    options, integration = {**(getattr(model, "model_kwargs", None) or {}), **options}, getattr(model, "_llm_type", "")
    url = getattr(getattr(model, "root_client", None), "base_url", None)
    provider = "ollama" if integration == _OLLAMA else provider_at(str(url or ""))
    models = model, *others
    facts = min((_profiled(one, provider) for one in models), key=lambda one: one.window or math.inf)
    if integration == _OLLAMA:  # a call's own `options` replace the model's
        facts = facts.overridden(window=(options.get("options") or vars(model)).get("num_ctx") or None)
    host = host_for(tools, options, name_of_model(model), integration, facts)
    limits = (*map(options.get, _REPLY_LIMITS), *(getattr(model, name, None) for name in _REPLY_LIMITS))
    # Gemini refuses a system prompt beside content that it has cached.
    memory_in = "user" if options.get("cached_content") or vars(model).get("cached_content") else host.memory_in
    takes = [CONTINUES] if any(vars(one).get(CONTINUES) for one in models) else []
    return replace(host, memory_in=memory_in, reply_tokens=next(filter(None, limits), None), takes_options=takes)


def _profiled(model: object, provider: str) -> Model:
    """Many profiles give the whole window as the most input, and the reply has to share it."""
    profile = getattr(model, "profile", None)
    if not (isinstance(profile, Mapping) and (window := profile.get("max_input_tokens"))):
        return Model(provider=provider)
    # It is a guess if the integration filled it in by the model's name, and the user did not state it.
    listed: Mapping[str, Any] = getattr(model, "_resolve_model_profile", dict)() or {}
    is_guess = listed.get("max_input_tokens") == window or None
    return Model(
        window=window, max_output=profile.get("max_output_tokens"), window_is_guess=is_guess, provider=provider
    )


def host_of_run(serialized: Mapping[str, Any] | None, name: str, parameters: Mapping[str, Any]) -> Host:
    """From what a callback is told of a model's run. Ollama's `num_ctx` is only in the model's `repr`."""
    integration, facts = parameters.get("_type") or "", _UNKNOWN
    if integration == _OLLAMA:
        found = re.search(r"\bnum_ctx=(\d+)", str((serialized or {}).get("repr")))
        facts = Model(provider="ollama", window=int(found[1]) if found else None)
    options = {"cache_control": parameters.get("cache_control")}
    host = host_for(parameters.get("tools") or (), options, name, integration, facts)
    return replace(host, takes_options=[CONTINUES]) if (serialized or {}).get("kwargs", {}).get(CONTINUES) else host


def model_behind(runnable: Any, config: RunnableConfig | None) -> tuple[Any, dict[str, Any]]:
    """What a runnable starts with under `bind_tools`, `with_retry` and their like, and the options bound to that.

    A model that each run configures is the one that `config` chooses. Without a config it is left as it is.
    """
    if isinstance(runnable, RunnableBindingBase):
        model, options = model_behind(runnable.bound, config and merge_configs(runnable.config, config))
        return model, {**options, **runnable.kwargs}
    if isinstance(runnable, RunnableWithFallbacks):
        return model_behind(runnable.runnable, config)
    if isinstance(runnable, RunnableSequence):
        return model_behind(runnable.first, config)
    if isinstance(runnable, DynamicRunnable):
        return model_behind(runnable.prepare(config)[0] if config else runnable.default, config)
    if config and type(runnable).__name__ == _CONFIGURABLE:
        return model_behind(runnable._model(config), config)
    return runnable, {}


def starts_with_a_model(runnable: object) -> bool:
    model, _ = model_behind(runnable, None)
    return isinstance(model, BaseChatModel) or type(model).__name__ == _CONFIGURABLE


def with_system(host: Host, system: Sequence[BaseMessage]) -> Host:
    if not system:
        return host
    content = [block for message in system for block in blocks.listed(message.content)]
    text = "\n".join(filter(None, [host.system, blocks.text_of(content)]))
    return replace(host, system=text, breakpoints=(*blocks.breakpoints_of(*content), *host.breakpoints))


def name_of_model(model: object) -> str:
    names = (getattr(model, field, None) for field in NAME_FIELDS)
    return next((name for name in names if name and isinstance(name, str)), "")


class _Converted(NamedTuple):
    source: tuple[object, ...]
    schema: Json


def _schema(tool: Any) -> Json:
    """A `BaseTool`'s is kept until the tool changes, and must not be written to."""
    if not isinstance(tool, BaseTool):
        return dict(tool) if isinstance(tool, Mapping) else convert_to_openai_tool(tool)
    extras = {key: value for key, value in (tool.extras or {}).items() if key in ("cache_control", "defer_loading")}
    source, known = (tool.name, tool.description, tool.args_schema, extras), handoff.find(_Converted, id(tool))
    if known is None or known.source != source:
        known = _Converted(copy.deepcopy(source), convert_to_openai_tool(tool) | extras)
        handoff.leave(id(tool), known, owner=tool)
    return known.schema
