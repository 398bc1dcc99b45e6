"""What LiteLLM's model table says about the model that a request names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import litellm

from ctxfold import Compressor
from ctxfold.dialects import Json

_SMALLEST_BUDGET = 1_000
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_PRICES = {
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "output": "output_cost_per_token",
}


@dataclass(frozen=True)
class Model:
    """A name can stand for several deployments, and a request must suit each."""

    entries: list[Json]

    @classmethod
    def named(cls, *names: str, router: Any = None, team: str | None = None) -> "Model":
        """The first name is the one that the request asks for; routing may choose the others."""
        entries: list[Json] = []
        for name in names:
            deployments = router.get_model_list(model_name=name, team_id=team) if router else None
            entries += map(_entry, deployments or [{"litellm_params": {"model": name}}])
        return cls(entries)

    @property
    def takes_tools(self) -> bool:
        """A model that the table does not know is trusted: the client has sent it tools too."""
        return all(entry.get("supports_function_calling") is not False for entry in self.entries)

    def fitted(self, compressor: Compressor, body: Json) -> Compressor:
        """With a budget that leaves room for the reply, and the model's prices unless the settings name others."""
        settings = compressor.settings
        asked = next((body[key] for key in _OUTPUT_LIMITS if isinstance(body.get(key), int)), 0)
        rooms = [_room(entry, asked) for entry in self.entries if entry.get("max_input_tokens")]
        budget = max(int(min([settings.budget, *rooms])), _SMALLEST_BUDGET)
        prices = self._prices() | settings.prices.model_dump(exclude_unset=True)
        return compressor.with_settings(budget=budget, prices=prices)

    def _prices(self) -> dict[str, float]:
        entry = self.entries[0]
        if not (unit := entry.get("input_cost_per_token")):
            return {}
        # Where the table gives no cache price, a cached token costs as much as any other.
        listed = {name: entry[key] / unit for name, key in _PRICES.items() if entry.get(key)}
        return {"cache_read": 1.0, "cache_write": 1.0, **listed}


def _room(entry: Json, asked: int) -> int:
    window: int = entry["max_input_tokens"]
    # A limit that leaves no room for a prompt is a client's way to say "no limit".
    if 0 < asked <= window - _SMALLEST_BUDGET:
        return window - asked
    return window - min(entry.get("max_output_tokens") or window, window // 4)


def _entry(deployment: Mapping[str, Any]) -> Json:
    # Not `litellm.get_model_info`, which asks some providers over the network.
    info, parameters = deployment.get("model_info") or {}, deployment["litellm_params"]
    name = str(info.get("base_model") or parameters["model"])
    entry: Json = {}
    for source in (*(litellm.model_cost.get(key, {}) for key in (name.partition("/")[2], name)), info, parameters):
        entry |= {key: value for key, value in source.items() if value is not None}
    return entry
