"""What the proxy and the SDK wrapper share: how LiteLLM hands out a reply."""

import logging
from abc import ABC
from collections.abc import AsyncIterator
from typing import Any

import litellm

from ctxfold.adapter import Next, Relay, Reply, Turn
from ctxfold_litellm.models import name_of

_log = logging.getLogger("ctxfold")


class LiteLLMRelay(Relay, ABC):
    def __init__(self, turn: Turn, router: Any, *, blocking: bool = False) -> None:
        super().__init__(turn, blocking=blocking)
        self._router = router
        self.costs: list[float] = []
        """Of each round that was not streamed, in dollars."""

    @staticmethod
    def assemble(chunks: list[Any]) -> Any:
        response: Any = litellm.stream_chunk_builder(chunks)
        response.usage = hidden_params(chunks[-1]).get("usage")  # the builder's own may be a guess
        return response

    async def take(self, reply: Reply) -> Next | None:
        try:
            hidden = hidden_params(self.response)
            deployment = self._router.get_model_info(hidden.get("model_id")) if self._router else None
            model = name_of(deployment) if deployment else hidden.get("litellm_model_name") or ""
            cost = None if isinstance(self.response, AsyncIterator) else self.cost()
            reply = reply._replace(model=model, cached=bool(hidden.get("cache_hit")), cost=cost)
        except Exception:
            _log.warning("ctxfold could not read who answered a call, and at what cost", exc_info=True)
        self.costs += [] if reply.cost is None else [0 if reply.cached else reply.cost]
        return await self.record(reply)

    async def record(self, reply: Reply) -> Next | None:
        return await super().take(reply)

    def cost(self) -> float | None:
        return hidden_params(self.response).get("response_cost") or None


def hidden_params(response: Any) -> dict[str, Any]:
    found = response.get("_hidden_params") if isinstance(response, dict) else getattr(response, "_hidden_params", None)
    return found if isinstance(found, dict) else {}
