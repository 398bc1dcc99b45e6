"""The chat model that a middleware's call goes to: the one that routing names, copied to act after other middleware."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.prompt_values import PromptValue

from ctxfold import SettingsError
from ctxfold.adapter import CONTEXT_TOOLS, Edit, Route, Routing, blocks, model_named, tool_name
from ctxfold_langchain._dialect import DIALECT, role_of
from ctxfold_langchain._host import NAME_FIELDS, name_of_model
from ctxfold_langchain._setup import warn_once

_ON_MODEL = "_ctxfold_withholding"


def checked(models: Mapping[str, BaseChatModel], routing: Routing | None) -> dict[str, BaseChatModel]:
    for name, model in models.items():
        if not isinstance(model, BaseChatModel):
            raise SettingsError(f"models: {name!r} needs a chat model, not {type(model).__name__}")
        if not (routing and name in routing.models):
            raise SettingsError(f"models: the routing setting names no model {name!r}")
    return dict(models)


def others_for(asked: BaseChatModel, given: Mapping[str, BaseChatModel], routing: Routing) -> dict[str, BaseChatModel]:
    """Those that a call can go to instead."""
    found = {name: given.get(name) or _renamed(asked, name) for name in routing.models if name != name_of_model(asked)}
    return {name: model for name, model in found.items() if model is not None}


def redirected(request: ModelRequest, route: Route, others: Mapping[str, BaseChatModel]) -> ModelRequest:
    model, options, system = others.get(route.model, request.model), request.model_settings, request.system_message
    if not isinstance(model, type(request.model)):  # what middleware chose for one provider is an error to another
        if system and "cache_control" in options:
            content = [blocks.without_breakpoint(block) for block in blocks.listed(system.content)]
            system = system.model_copy(update={"content": content})
        options = {}
    effort = _effort(model, route.effort, options) if route.effort else {}
    return request.override(model=model, model_settings={**options, **effort}, system_message=system)


def _renamed(model: BaseChatModel, name: str) -> BaseChatModel | None:
    """The same client, key and options under another model's name."""
    fields = getattr(type(model), "model_fields", {})
    field = next((field for field in NAME_FIELDS if field in fields), None)
    if field is None or getattr(model, "deployment_name", None):  # on Azure the deployment decides, not the name
        warn_once(f"ctxfold left out the routed model {name!r}: pass it in `models=`, since yours cannot be renamed.")
        return None
    other = model.model_copy(update={field: name})
    vars(other).pop("_serialized", None)  # cached for traces, with the old name
    resolve = getattr(other, "_resolve_model_profile", None)  # older releases have only the old model's profile
    other.profile = (resolve() or other.profile) if resolve else None
    most = (other.profile or {}).get("max_output_tokens") or model_named(name).max_output
    if most and (getattr(other, "max_tokens", None) or 0) > most:
        return other.model_copy(update={"max_tokens": most})
    return other


def _effort(model: BaseChatModel, effort: str, options: Mapping[str, Any]) -> dict[str, Any]:
    reasoning = options.get("reasoning") or getattr(model, "reasoning", None)
    if isinstance(reasoning, Mapping):  # OpenAI's Responses API, which refuses to be told in both ways
        return {"reasoning": {**reasoning, "effort": effort}}
    if hasattr(model, "reasoning_effort"):
        return {"reasoning_effort": effort}
    warn_once(f"ctxfold left out the routed effort, since {type(model).__name__} has no `reasoning_effort`.")
    return {}


def keeping_memory(model: BaseChatModel, memory: str, last: BaseMessage) -> BaseChatModel:
    """A copy that adds the memory again if middleware inside ours has replaced the system prompt, as `dynamic_prompt`
    does. `last` ends the view, and tells the agent's call from those that such middleware makes for itself."""
    opening = memory.partition("\n")[0]  # the rest may have been redacted

    def convert(given: Any) -> PromptValue:
        is_agents = isinstance(given, list) and all(isinstance(one, BaseMessage) for one in given)
        if is_agents and any(one.id == last.id for one in given) and not any(opening in one.text for one in given[:2]):
            own = given[:1] if role_of(given[0]) == "system" else []
            system = DIALECT.edit(own[0], Edit(append=memory)) if own else SystemMessage(memory)
            given = [system, *given[len(own) :]]
        return model._convert_input(given)

    copy = model.model_copy()
    vars(copy)["_convert_input"] = convert
    return copy


@dataclass
class Withholding:
    """Leaves deferred tools out at the last moment, so that middleware inside ours still sees and vets them all."""

    deferred: frozenset[str]
    stand_ins: frozenset[str]
    took_effect: bool = False
    """Whether every deferred tool got as far as the model. One that other middleware took away must not be called."""

    @classmethod
    def between(cls, given: Sequence[Mapping[str, Any]], offered: Sequence[Mapping[str, Any]]) -> Self | None:
        """None if the view defers nothing."""
        if given == offered:
            return None
        before, after = (frozenset(filter(None, map(tool_name, tools))) - CONTEXT_TOOLS for tools in (given, offered))
        return cls(before - after, after - before) if before - after else None

    def on(self, model: BaseChatModel) -> BaseChatModel:
        """A copy whose `bind_tools` leaves the deferred tools out."""
        copy = _as_kind(model, _withholding_kind(type(model)))
        vars(copy)[_ON_MODEL] = self
        return copy

    def kept(self, tools: Sequence[Any]) -> Sequence[Any]:
        names = [tool_name(tool) if isinstance(tool, dict) else getattr(tool, "name", None) for tool in tools]
        if self.stand_ins.isdisjoint(names):  # a call that other middleware makes for itself
            return tools
        self.took_effect = self.deferred.issubset(names)
        withheld = self.deferred if self.took_effect else self.stand_ins
        return [tool for tool, name in zip(tools, names, strict=True) if name not in withheld]


@cache
def _withholding_kind(kind: Any) -> type:
    def bind_tools(self: BaseChatModel, tools: Sequence[Any], **options: Any) -> Any:
        plain = _as_kind(self, kind)
        withholding = vars(plain).pop(_ON_MODEL, None)
        return plain.bind_tools(withholding.kept(tools) if withholding else tools, **options)

    return type(kind.__name__, (kind,), {"bind_tools": bind_tools, "__module__": kind.__module__})


def _as_kind(model: BaseChatModel, kind: type) -> BaseChatModel:
    copy = model.model_copy()
    object.__setattr__(copy, "__class__", kind)
    return copy
