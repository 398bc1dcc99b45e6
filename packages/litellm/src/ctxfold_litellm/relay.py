"""What the proxy and the SDK wrapper share: how LiteLLM hands out a reply."""

import logging
from abc import ABC
from collections.abc import AsyncIterator
from typing import Any

import litellm

from ctxfold import View
from ctxfold.adapter import Json, Relay, Reply, Turn
from ctxfold_litellm.models import facts_of, name_of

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

    def billed(self, reply: Reply, log: Any, *, prices: bool) -> Reply:
        """The reply, with who answered and at what cost, as far as LiteLLM's notes on it and its `log` say.

        With `prices`, a cost that is not among the notes is worked out as the log will.
        """
        try:
            notes, is_stream = _notes_on(self.response), isinstance(self.response, AsyncIterator)
            if isinstance(self.response, dict):  # Anthropic's own format, on which LiteLLM notes less
                notes = notes | (log.caching_details or {})
            router = facts_of(self._router)
            deployment = router and router.with_id(notes.get("model_id"))
            model = name_of(deployment) if deployment else notes.get("litellm_model_name") or ""
            reply = reply._replace(model=model, cached=bool(notes.get("cache_hit")))
            cost = None if is_stream else notes.get("response_cost")  # a stream's notes are older than its usage
            if prices and log and isinstance(reply.usage, dict) and not cost:
                whole = litellm.ModelResponse(model=log.model, usage=reply.usage) if is_stream else self.response
                # A cost in the usage is final: LiteLLM would take its discount off a second time.
                cost = reply.usage.get("cost") or log.response_cost_calculator(result=whole)
            reply = reply._replace(cost=cost or None)
            self.costs += [0 if reply.cached else cost] if cost and not is_stream else []
        except Exception:
            _log.warning("ctxfold could not read who answered a call, and at what cost", exc_info=True)
        return reply


def _notes_on(response: Any) -> Json:
    found = response.get("_hidden_params") if isinstance(response, dict) else getattr(response, "_hidden_params", None)
    return found if isinstance(found, dict) else {}
