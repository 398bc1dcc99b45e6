"""What LiteLLM's configuration and model table say about the model that a request names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import litellm

from ctxfold.adapter import Host, Json, Model, common_model, model_named

_PRICES = {
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "long_cache_write": "cache_creation_input_token_cost_above_1hr",
    "output": "output_cost_per_token",
}


@dataclass(frozen=True)
class Deployments:
    """A name can stand for several deployments, and a request must suit each."""

    entries: list[Json]
    overflow: list["Deployments"]
    """Where LiteLLM sends a request that is too long for these."""

    @classmethod
    def of(cls, body: Json, *routed: str, router: Any = None, team: str | None = None) -> "Deployments":
        """For the model that a request asks for, and those that routing may choose instead."""

        def named(*names: str) -> list[Json]:
            found = [(router.get_model_list(model_name=name, team_id=team) if router else None, name) for name in names]
            return [_entry(one) for listed, name in found for one in listed or [{"litellm_params": {"model": name}}]]

        overflow = [] if routed else [cls(named(name), []) for name in _overflow(body, router)]
        return cls(named(body["model"], *routed), overflow)

    @property
    def is_a_proxy(self) -> bool:
        return any(str(entry["model"]).startswith("litellm_proxy/") for entry in self.entries)

    @property
    def takes_tools(self) -> bool:
        """A model that the table does not know is trusted: the client has sent it tools too."""
        return all(entry.get("supports_function_calling") is not False for entry in self.entries)

    @property
    def host(self) -> Host:
        """The window is the largest that the request can reach."""
        model, *others = (common_model([*map(_model, one.entries)]) for one in (self, *self.overflow))
        windows = [one.window or 0 for one in (model, *others)]
        return Host(facts=replace(model, window=max(windows) if all(windows) else None), window_caps_budget=True)


def name_of(deployment: Mapping[str, Any]) -> str:
    return str((deployment.get("model_info") or {}).get("base_model") or deployment["litellm_params"]["model"])


def _entry(deployment: Mapping[str, Any]) -> Json:
    # Not `litellm.get_model_info`, which asks some providers over the network.
    name = name_of(deployment)
    listed = (litellm.model_cost.get(key) for key in (name.partition("/")[2], name))
    entry: Json = {}
    for source in filter(None, (*listed, deployment.get("model_info"), deployment["litellm_params"], {"name": name})):
        entry |= {key: value for key, value in source.items() if value is not None}
    return entry


def _model(entry: Json) -> Model:
    unit = entry.get("input_cost_per_token")
    prices = {name: entry[key] / unit for name, key in _PRICES.items() if unit and entry.get(key)}
    limits = {"window": entry.get("max_input_tokens") or None, "max_output": entry.get("max_output_tokens")}
    return model_named(entry["name"]).overridden(**limits, **prices, input_price=unit * 1e6 if unit else None)


def _overflow(body: Json, router: Any) -> list[str]:
    """A request's own `context_window_fallbacks` win over its key's or team's, and those over the router's."""
    if body.get("disable_fallbacks"):
        return []
    if one := (body.get("context_window_fallback_dict") or {}).get(body["model"]):
        return [one]
    key = "context_window_fallbacks"
    rules = body.get(key) or (body.get("router_settings_override") or {}).get(key) or getattr(router, key, None)
    by_model = {name: names for rule in reversed(rules or ()) if isinstance(rule, dict) for name, names in rule.items()}
    return [name for name in by_model.get(body["model"]) or by_model.get("*") or () if isinstance(name, str)]
