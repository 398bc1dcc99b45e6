"""What the proxy and the SDK wrapper share: how LiteLLM hands out a reply."""

import logging
from abc import ABC
from collections.abc import AsyncIterator
from typing import Any

import litellm

from ctxfold import View
from ctxfold.adapter import Json, Relay, Reply, Turn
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
        response.usage = _notes_on(chunks[-1]).get("usage")  # the builder's own may be a guess
        return response

    def request_for(self, view: View) -> Json:
        """Some APIs, such as Converse, cannot forbid calls. LiteLLM raises for those, unless it may leave that out."""
        return {**view.request, "drop_params": True} if self.turn.is_last_round else view.request

    def billed(self, reply: Reply, **logged: Any) -> Reply:
        """The reply, with who answered and at what cost, as far as LiteLLM's notes on it and its log say."""
        try:
            notes = _notes_on(self.response) | logged
            deployment = self._router and self._router.get_model_info(notes.get("model_id"))
            model = name_of(deployment) if deployment else notes.get("litellm_model_name") or ""
            # A stream's cost is worked out only after its last chunk, so there the ledger prices the usage.
            cost = None if isinstance(self.response, AsyncIterator) else notes.get("response_cost") or None
            reply = reply._replace(model=model, cached=bool(notes.get("cache_hit")), cost=cost)
            self.costs += [] if cost is None else [0 if reply.cached else cost]
        except Exception:
            _log.warning("ctxfold could not read who answered a call, and at what cost", exc_info=True)
        return reply


def _notes_on(response: Any) -> Json:
    found = response.get("_hidden_params") if isinstance(response, dict) else getattr(response, "_hidden_params", None)
    return found if isinstance(found, dict) else {}
