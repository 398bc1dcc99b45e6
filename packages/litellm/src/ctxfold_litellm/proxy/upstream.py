"""The calls of one turn, each made, logged and limited as the proxy does a client's own."""

import copy
import uuid
from datetime import datetime
from typing import Any

import litellm
from fastapi import HTTPException
from litellm.exceptions import RateLimitError
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.litellm_core_utils.rules import Rules
from litellm.proxy import proxy_server
from litellm.proxy._types import UserAPIKeyAuth
from litellm.proxy.common_request_processing import ProxyBaseLLMRequestProcessing
from litellm.proxy.utils import check_and_merge_model_level_guardrails
from litellm.utils import function_setup

from ctxfold.dialects import Json
from ctxfold_litellm.proxy.seam import Route
from ctxfold_litellm.replies.base import part

_PROMPT = ("messages", "input", "system", "instructions")


class Upstream:
    def __init__(self, route: Route, data: Json, arguments: Json) -> None:
        self.auth: UserAPIKeyAuth = arguments["user_api_key_dict"]
        self._route = route
        self._data = data
        self._arguments = arguments
        self._proxy: Any = proxy_server.proxy_logging_obj
        self._metadata_key = "litellm_metadata" if "litellm_metadata" in data else "metadata"
        self._metadata = _copied(data.get(self._metadata_key) or {})  # the router writes into the original
        self._own: Json = {}

    async def call(self, request: Json) -> Any:
        if messages := request.get("messages"):
            self._data["litellm_logging_obj"].update_messages(messages)  # counted if the provider reports no usage
        return await (await self._route(data={**request, **self._own}, **self._arguments))

    def cost(self, response: Any) -> float:
        """Of the latest call. A reply in Anthropic's own format does not carry it."""
        cost = (part(response, "_hidden_params") or {}).get("response_cost")
        log = self._data["litellm_logging_obj"]
        cost = cost or ProxyBaseLLMRequestProcessing._response_cost_from_logging_obj(response=response, logging_obj=log)
        return float(cost or 0)

    def end_round(self) -> None:
        """With output guardrails, the proxy puts off a call's log until the whole reply has passed them."""
        ProxyBaseLLMRequestProcessing._flush_deferred_async_logging(self._data["litellm_logging_obj"], False)
        self._proxy.fire_deferred_stream_logging(self._data)

    async def begin_round(self, request: Json) -> None:
        """Make the next call one of its own, in the spend log and for the key's limits."""
        # The budget that was reserved for the request is settled by its first call.
        metadata = _copied(self._metadata)
        metadata.pop("user_api_key_budget_reservation", None)
        if "user_api_key_auth" in metadata:
            metadata["user_api_key_auth"] = self.auth.model_copy(update={"budget_reservation": None})
        self._own = {self._metadata_key: metadata, "litellm_call_id": str(uuid.uuid4())}
        fresh = {key: value for key, value in {**request, **self._own}.items() if key != "litellm_logging_obj"}
        log, _ = function_setup(self._arguments["route_type"], Rules(), datetime.now(), **fresh)
        # If this call fails or the client leaves, the proxy settles whichever log it finds in the request.
        self._own["litellm_logging_obj"] = self._data["litellm_logging_obj"] = log
        await self._count_request(request)

    async def screened(self, request: Json) -> Json:
        """The request after the input guardrails, for when it has text or a model that they have not seen."""
        if not any(isinstance(callback, CustomGuardrail) for callback in litellm.callbacks):
            return request
        prompt = copy.deepcopy({key: request[key] for key in _PROMPT if key in request})
        results = self._our_results(prompt.get("input"))
        for at, item in results.items():
            prompt["input"][at] = {"role": "user", "content": item["output"]}
        probe = {**request, **prompt, self._metadata_key: _copied(self._metadata)}
        probe = check_and_merge_model_level_guardrails(probe, self._arguments["llm_router"], False)
        probe = await self._proxy.pre_call_hook(self.auth, probe, self._arguments["route_type"], guardrails_only=True)
        for at, item in results.items():
            probe["input"][at] = {**item, "output": probe["input"][at]["content"]}
        return {**request, **{key: probe[key] for key in prompt}}

    def _our_results(self, items: object) -> dict[int, Json]:
        """The Responses tool results that we wrote or added to. LiteLLM would give a guardrail no text of theirs."""
        own = self._data.get("input")
        sent = {item["call_id"]: item["output"] for item in own if _is_result(item)} if isinstance(own, list) else {}
        listed = enumerate(items) if isinstance(items, list) else ()
        return {at: item for at, item in listed if _is_result(item) and item["output"] != sent.get(item["call_id"])}

    async def _count_request(self, request: Json) -> None:
        limiter = self._proxy.get_proxy_hook("parallel_request_limiter")
        if not hasattr(limiter, "request_capacity"):
            return
        # The rounds follow one another, so they take no further place among the key's parallel requests.
        auth = self.auth.model_copy(update={"max_parallel_requests": None})
        try:
            async with limiter.request_capacity(auth, request["model"], request_data=request):
                pass
        except HTTPException as error:
            # In mid-stream the proxy drops the connection for an HTTPException, but reports any other error.
            raise RateLimitError(str(error.detail), llm_provider="", model=request["model"]) from error


def _is_result(item: object) -> bool:
    return isinstance(item, dict) and "call_id" in item and isinstance(item.get("output"), str | list)


def _copied(metadata: Json) -> Json:
    return {key: copy.copy(value) if isinstance(value, dict | list) else value for key, value in metadata.items()}
