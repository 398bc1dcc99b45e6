"""What the proxy and the SDK wrapper share: how LiteLLM hands out a reply."""

import logging
from abc import ABC
from collections.abc import AsyncIterator, Iterator
from typing import Any

import litellm

from ctxfold.adapter import Next, Relay, Reply, Turn
from ctxfold_litellm.models import name_of

_log = logging.getLogger("ctxfold")


class LiteLLMRelay(Relay, ABC):
    def __init__(self, turn: Turn, router: Any, *, blocking: bool = False) -> None:
        super().__init__(turn, blocking=blocking)
        self._router = router
        self._costs: list[float] = []

    @staticmethod
    def assemble(chunks: list[Any]) -> Any:
        response: Any = litellm.stream_chunk_builder(chunks)
        response.usage = hidden_params(chunks[-1]).get("usage")  # the builder's own may be a guess
        return response

    async def reply(self) -> Any:
        response = await super().reply()
        if len(self._costs) < 2 or isinstance(response, Iterator | AsyncIterator):
            return response
        # A reply of several rounds is a copy, so each round's own cost stays in its log.
        hidden = {**hidden_params(response), "response_cost": sum(self._costs)}
        if isinstance(response, dict):
            return {**response, "_hidden_params": hidden}
        response._hidden_params = hidden
        return response

    async def take(self, reply: Reply) -> Next | None:
        try:
            hidden = hidden_params(self.response)
            deployment = self._router.get_model_info(hidden.get("model_id")) if self._router else None
            model = name_of(deployment) if deployment else hidden.get("litellm_model_name") or ""
            reply = reply._replace(model=model, cached=bool(hidden.get("cache_hit")), cost=self.cost())
        except Exception:
            _log.warning("ctxfold could not read who answered a call, and at what cost", exc_info=True)
        self._costs.append(reply.cost or 0)
        return await self.record(reply)

    async def record(self, reply: Reply) -> Next | None:
        return await super().take(reply)

    def cost(self) -> float | None:
        return hidden_params(self.response).get("response_cost") or None


def hidden_params(response: Any) -> dict[str, Any]:
    found = response.get("_hidden_params") if isinstance(response, dict) else getattr(response, "_hidden_params", None)
    return found if isinstance(found, dict) else {}
