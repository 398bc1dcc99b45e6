"""What LiteLLM's configuration and model table say about the model that a request names."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import litellm

from ctxfold.adapter import Host, Json, Model, blocks, common_model, model_named, provider_at, reason_against_tools

_TOO_LONG, _SDK_TOO_LONG = "context_window_fallbacks", "context_window_fallback_dict"
_FALLBACKS = ("fallbacks", _TOO_LONG, "content_policy_fallbacks")
_WINDOW = ("window", "window_is_guess", "input_only")
_CREDENTIAL, _INJECTED, _CACHING = "litellm_credential_name", "cache_control_injection_points", "enable_prompt_caching"
_OF_A_REQUEST = ("num_ctx", "api_base", "base_url", "custom_llm_provider", _CREDENTIAL, _INJECTED, _CACHING)
_PRICES = {
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "long_cache_write": "cache_creation_input_token_cost_above_1hr",
    "output": "output_cost_per_token",
}


class RouterFacts(NamedTuple):
    """What is read from a `Router`: deployments by model name and by id, and its settings."""

    named: Callable[..., list[Json] | None]
    with_id: Callable[..., Json | None]
    settings: Any


def facts_of(router: Any) -> RouterFacts | None:
    """None for what is no `Router`. Newer ones deprecate the members that older ones are read by."""
    if hasattr(router, "registry"):
        return RouterFacts(router.registry().deployments, router.registry().deployment_dict, router.settings())
    if hasattr(router, "get_model_list"):
        return RouterFacts(router.get_model_list, router.get_model_info, router)
    return None


class Deployments:
    """Those that a request can reach: it must suit each. `routed` are the models that routing may choose instead."""

    def __init__(self, body: Json, *routed: str, router: Any = None, team: str | None = None) -> None:
        self._body, self._router, self._team = body, facts_of(router), team
        defaults = self._router.settings.default_litellm_params if self._router else {}
        self._given = _parameters_in(defaults) | _parameters_in(body)
        """These win over a deployment's."""
        self._names = [body["model"], *routed]
        self._entries = self._named(*self._names)
        self.is_a_proxy = any(str(entry["model"]).startswith("litellm_proxy/") for entry in self._entries)

    def reason_against_tools(self, dialect: str) -> str | None:
        """A model that the table does not know is trusted: the client has sent it tools too."""
        lacks_them = any(entry.get("supports_function_calling") is False for entry in self._entries)
        return "model without tools" if lacks_them else reason_against_tools(self._body, dialect)

    def host(self) -> Host:
        model, reachable = common_model([*map(_model, self._entries)]), list(self._names)
        # What is too long for this model goes whole to a larger one, where the operator has named one.
        for name in self._fallbacks(reachable[0], _TOO_LONG) if len(reachable) == 1 else ():
            other = common_model([*map(_model, self._named(name))])
            larger = max(model, other, key=lambda one: one.window or math.inf)
            model = replace(model, **{name: getattr(larger, name) for name in _WINDOW})
        for name in reachable:
            reachable += {other for kind in _FALLBACKS for other in self._fallbacks(name, kind)} - {*reachable}
        entries = self._named(*reachable)
        models = [*map(_model, entries)]
        # LiteLLM drops Claude's breakpoints for OpenAI, but others refuse them, and for Gemini it buys a cache.
        is_safe = all(one.cache == "breakpoints" or one.takes_cache_key for one in models)
        is_placed = any(entry.get(_INJECTED) for entry in entries)
        is_placed = is_placed or bool(blocks.breakpoints_of(*entries))  # a deployment's are added after we count
        if model.cache == "breakpoints" and any(map(_is_cached_for_an_hour, entries)):
            model = replace(model, cache="unknown", lifetime=3_600)
        elif model.cache == "breakpoints" and (is_placed or not is_safe):
            model = replace(model, cache="unknown")
        # A fallback is sent the same view. Only the maker's own API is sure to take its tool search.
        shared, providers = common_model(models), {*map(_provider, entries)}
        defers = shared.defers_tools and providers in ({"anthropic"}, {"openai"})
        model = replace(model, defers_tools=defers, max_tools=shared.max_tools)
        options = ["prompt_cache_key"] if all(one.takes_cache_key for one in models) else []
        return Host(facts=model, window_caps_budget=True, takes_options=options)

    def _named(self, *names: str) -> list[Json]:
        entries = (_entry(one) | self._given for name in names for one in self._deployments_of(name))
        return [_parameters_in(_credential_of(entry)) | entry for entry in entries]

    def _deployments_of(self, name: str) -> list[Json]:
        """A request may give a deployment's id for its model, and that wins over a wildcard."""
        if router := self._router:
            if (one := router.with_id(name)) and one["model_name"] != name:
                return [one]
            if listed := router.named(name, team_id=self._team):
                return listed
        return [{"litellm_params": {"model": litellm.model_alias_map.get(name, name)}}]

    def _fallbacks(self, name: str, kind: str) -> list[str]:
        """A request's own rules win over its key's or team's, and those over the router's."""
        body = self._body
        own = body.get(kind) or (body.get("router_settings_override") or {}).get(kind)
        routers = self._router and getattr(self._router.settings, kind, None)
        rules = own or routers or ([body.get(_SDK_TOO_LONG)] if kind == _TOO_LONG else [])
        if body.get("disable_fallbacks") or not any(rules):
            return []
        by_model = {key: to for rule in reversed(rules) if isinstance(rule, dict) for key, to in rule.items()}
        found = next(filter(None, map(by_model.get, (name, name.rpartition("/")[2], "*"))), rules)
        listed = [found] if isinstance(found, str) else found
        targets = (one.get("model") if isinstance(one, dict) else one for one in listed)
        return [target for target in targets if isinstance(target, str)]


def name_of(deployment: Mapping[str, Any]) -> str:
    return str((deployment.get("model_info") or {}).get("base_model") or deployment["litellm_params"]["model"])


def _parameters_in(source: Mapping[str, Any]) -> Json:
    return {key: source[key] for key in _OF_A_REQUEST if source.get(key)}


def _is_cached_for_an_hour(entry: Json) -> bool:
    """By LiteLLM's own breakpoints, which it leaves out of a request that has any."""
    is_on = litellm.enable_anthropic_prompt_caching or bool(entry.get(_CACHING))
    return is_on and litellm.anthropic_prompt_caching_ttl == "1h"


def _credential_of(entry: Json) -> Json:
    named = (one.credential_values for one in litellm.credential_list if one.credential_name == entry.get(_CREDENTIAL))
    return next(named, {})


def _entry(deployment: Mapping[str, Any]) -> Json:
    # Not `litellm.get_model_info`, which asks some providers over the network.
    name = name_of(deployment)
    tuned = re.search(r"\bft:[^:]+", name)
    # A server of one's own has neither the price nor the window of the API that has the same name.
    keys = (name,) if model_named(name).is_self_hosted else (tuned and tuned[0], name.partition("/")[2], name)
    info = deployment.get("model_info") or {}
    entry: Json = {"stated_window": info.get("max_input_tokens")}
    for source in filter(
        None, (*map(litellm.model_cost.get, keys), info, deployment["litellm_params"], {"name": name})
    ):
        entry |= {key: value for key, value in source.items() if value is not None}
    return entry


def _provider(entry: Json) -> str:
    """Who serves a deployment, whatever `base_model` it names."""
    prefix, slash, _ = str(entry["model"]).partition("/")
    return str(entry.get("custom_llm_provider") or (prefix if slash else entry.get("litellm_provider")))


def _model(entry: Json) -> Model:
    name, provider = entry["name"], _provider(entry)
    if provider == "openai" and (name.startswith("openai/") or "/" not in name):  # or any server with its format
        url = entry.get("api_base") or entry.get("base_url") or litellm.api_base
        url = url or os.getenv("OPENAI_BASE_URL") or os.getenv("OPENAI_API_BASE")
        model = replace(model_named(name.removeprefix("openai/"), provider_at(url) or provider), name=name)
    else:
        is_owner = provider.startswith("ollama") and not name.startswith("ollama")  # as in `unsloth/qwen3:8b`
        model = model_named(name, "" if "/" in name and not is_owner else entry.get("custom_llm_provider") or "")
    unit = entry.get("input_cost_per_token")
    prices = {name: entry[key] / unit for name, key in _PRICES.items() if unit and entry.get(key)}
    num_ctx = str(entry.get("num_ctx")) if model.provider == "ollama" else ""
    stated = (num_ctx.isdecimal() and int(num_ctx)) or entry["stated_window"]
    return model.overridden(
        window=stated or entry.get("max_input_tokens") or None,
        window_is_guess=None if stated or not entry.get("max_input_tokens") else True,
        max_output=entry.get("max_output_tokens"),
        input_price=unit * 1e6 if unit else None,
        **prices,
    )
