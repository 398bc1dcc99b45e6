"""All that the hook needs of LiteLLM's proxy beyond its documented callbacks. Importing this checks that it is there.

The callbacks offer no place for ctxfold. A pre-call hook may run before a masking guardrail, a post-call hook runs
after the output guardrails, and neither can retry. Around the proxy's call to its router, every request has been
through all the guardrails and every reply has still to go through them, whatever the order of the callbacks.
"""

import inspect
import pkgutil
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial, wraps
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from litellm.integrations.custom_logger import CustomLogger

from ctxfold import CtxfoldError
from ctxfold.adapter import Json

if TYPE_CHECKING:
    from fastapi import Request

TESTED = "1.108.22 to 1.115.1"


def _find(*places: str, taking: tuple[str, ...] = ()) -> Any:
    """The first of these names under `litellm` that exists, and has those parameters."""
    for place in places:
        with suppress(ImportError, AttributeError):
            found = pkgutil.resolve_name(f"litellm.{place}")
            if not taking or inspect.signature(found).parameters.keys() >= set(taking):
                return found
    needed = f"litellm.{places[0]}" + (f"({', '.join(taking)})" if taking else "")
    raise CtxfoldError(
        f"ctxfold's hook cannot run in LiteLLM {version('litellm')}, which lacks {needed}. "
        f"It is tested with litellm[proxy] {TESTED}."
    )


_LIMITER = "proxy.hooks.parallel_request_limiter_v3"
_PROCESSOR = "proxy.common_request_processing:ProxyBaseLLMRequestProcessing"

_server = _find("proxy.proxy_server")
_processing, _Processor, _Logging = map(
    _find, ("proxy.common_request_processing", _PROCESSOR, "proxy.utils:ProxyLogging")
)
_process = _find(f"{_PROCESSOR}.base_process_llm_request", taking=("request",))
_pre_call = _find("proxy.utils:ProxyLogging.pre_call_hook", taking=("guardrails_only", "skip_guardrails"))
_model_guardrails = _find("proxy.utils:check_and_merge_model_level_guardrails")
_may_call = _find("proxy.auth.auth_checks:can_key_call_resolved_model")
_within_budget = _find("proxy.auth.user_api_key_auth:_is_within_every_model_budget")
_capacity = _find(f"{_LIMITER}:request_capacity", f"{_LIMITER}:_PROXY_MaxParallelRequestsHandler_v3.request_capacity")
_Limiter = _find(f"{_LIMITER}:_PROXY_MaxParallelRequestsHandler_v3")
_function_setup, _Rules = _find("utils:function_setup"), _find("utils:Rules")
_flush_log = _find(f"{_PROCESSOR}._flush_deferred_async_logging")
_flush_stream_log = _find("proxy.utils:ProxyLogging.fire_deferred_stream_logging")
_keep_open = _find("responses.streaming_iterator:keep_responses_stream_open_for_disconnect_drain")
_settle = _find("responses.streaming_iterator:settle_responses_stream_after_consumer_left")
_partial_response = _find("responses.streaming_iterator:partial_responses_incomplete_event_on_disconnect")
_StreamWrapper = _find(
    "litellm_core_utils.add_retry_fallback_headers:HiddenParamsAsyncIteratorWrapper",
    "router_utils.add_retry_fallback_headers:HiddenParamsAsyncIteratorWrapper",
)
_ResponsesConfig = _find("llms.openai.responses.transformation:OpenAIResponsesAPIConfig")
_shut_down = _find("proxy.proxy_server:proxy_shutdown_event")
_MASTER_KEY = _find("constants:LITELLM_PROXY_MASTER_KEY_ALIAS")
route: Callable[..., Awaitable[Awaitable[Any]]]
"""Awaiting this chooses the call, and awaiting that makes it."""
route = _find("proxy.common_request_processing:route_request", taking=("data", "route_type", "llm_router"))
end_user_in = _find("proxy.auth.auth_utils:get_end_user_id_from_request_body")

Auth = Any
"""LiteLLM's `UserAPIKeyAuth`."""


@dataclass
class ClientRequest:
    """The HTTP request being served, the headers that we add to its response, and its relay if that was made early."""

    request: "Request"
    headers: dict[str, str] = field(default_factory=dict)
    relay: Any = None


client: ContextVar[ClientRequest | None] = ContextVar("ctxfold_client", default=None)


@cache
def install(
    serve: Callable[..., Awaitable[Any]],
    over_token_limit: Callable[..., Awaitable[Json | None]],
    finish: Callable[[], Awaitable[None]],
) -> None:
    """`serve` stands in for `route`. `over_token_limit` may admit a request that the limiter refused.

    `finish` runs when the proxy stops, after its last request. Uvicorn then dies of the signal, with no exit handlers.
    """

    @wraps(_process)
    async def process(self: Any, request: "Request", *positional: Any, **named: Any) -> Any:
        token = client.set(ClientRequest(request))
        try:
            return await _process(self, request, *positional, **named)
        finally:
            client.reset(token)

    @wraps(_pre_call)
    async def pre_call(self: Any, user_api_key_dict: Auth, data: Json, call_type: str, *more: Any, **named: Any) -> Any:
        try:
            return await _pre_call(self, user_api_key_dict, data, call_type, *more, **named)
        except Exception as error:
            is_ours = getattr(error, "rate_limit_type", None) == "tokens" and not named.get("skip_guardrails")
            if is_ours and (admitted := await over_token_limit(user_api_key_dict, data, call_type)):
                return admitted
            raise

    @wraps(_shut_down)
    async def shut_down(*positional: Any, **named: Any) -> None:
        await finish()
        await _shut_down(*positional, **named)

    _server.proxy_shutdown_event = shut_down
    _Processor.base_process_llm_request, _Logging.pre_call_hook = process, pre_call
    _processing.route_request = wraps(route)(partial(serve))  # so that it still passes the check above


def router() -> Any:
    return _server.llm_router


def is_operator(auth: Auth) -> bool:
    """Whether the caller has the master key, or the proxy asks for no key at all."""
    is_open = _server.master_key is None and _server.user_custom_auth is None and not auth.jwt_claims
    return auth.api_key == _MASTER_KEY or (is_open and not auth.user_id)


async def may_use(auth: Auth, model: str) -> bool:
    """The proxy checks only the model that a client asks for, so it must be asked about any other."""
    try:
        await _may_call(model, _server.llm_model_list, auth, router())
        return bool(await _within_budget(auth, _server.model_max_budget_limiter, model))
    except Exception:  # a refusal comes as one of several errors, and a check that fails is no permission
        return False


async def through_guardrails(auth: Auth, data: Json, call_type: str) -> Any:
    data = _model_guardrails(data, router(), False)
    return await _pre_call(_server.proxy_logging_obj, auth, data, call_type, guardrails_only=True)


async def through_limits(auth: Auth, data: Json, call_type: str) -> Any:
    """Runs the pre-call hooks that are no guardrails, of which the limiter is one."""
    return await _pre_call(_server.proxy_logging_obj, auth, data, call_type, skip_guardrails=True)


async def count_request(auth: Auth, request: Json) -> None:
    """Rounds follow one another, so they take no further place among the key's parallel requests."""
    if isinstance(limiter := _server.proxy_logging_obj.get_proxy_hook("parallel_request_limiter"), _Limiter):
        auth = auth.model_copy(update={"max_parallel_requests": None})
        async with _capacity(limiter, auth, request["model"], request_data=request):
            pass


def start_log(call_type: str, request: Json) -> Any:
    fresh = {key: value for key, value in request.items() if key != "litellm_logging_obj"}
    return _function_setup(call_type, _Rules(), datetime.now(), **fresh)[0]


def finish_log(data: Json) -> None:
    """The proxy may put off a call's log until the whole reply has passed the output guardrails."""
    _flush_log(data["litellm_logging_obj"], False)
    _flush_stream_log(data)


class CostListener(CustomLogger):
    """Passes on what the spend log charges for one call, less the guardrails' fees, which no view changes."""

    def __init__(self, log: Any, take: Callable[[float], object]) -> None:
        super().__init__()
        self._take = take
        log.dynamic_async_success_callbacks = [*(log.dynamic_async_success_callbacks or ()), self]

    # Unlike `async_log_success_event`, this is also called for a request with `no-log`.
    async def async_logging_hook(self, kwargs: Json, result: Any, call_type: str) -> tuple[Json, Any]:
        row = kwargs.get("standard_logging_object") or {}
        if cost := row.get("response_cost"):
            self._take(cost - ((row.get("cost_breakdown") or {}).get("guardrail_cost") or 0))
        return kwargs, result


class SplicedStream(_StreamWrapper):  # type: ignore[misc, valid-type]
    """Yields the spliced chunks. For headers, logs and the bill of a client that leaves, it is the current round."""

    def __init__(self, chunks: AsyncGenerator[Any, None], current: Callable[[], Any]) -> None:
        self._chunks, self._current = chunks, current
        self.inner = first.inner if isinstance(first := current(), _StreamWrapper) else first

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current(), name)

    async def __anext__(self) -> object:
        chunk = await anext(self._chunks)
        is_our_event = isinstance(chunk, dict) and str(chunk.get("type")).startswith("response.")
        return _ResponsesConfig.get_event_model_class(chunk["type"])(**chunk) if is_our_event else chunk

    async def aclose(self) -> None:
        try:
            await self._chunks.aclose()
        finally:
            if hasattr(self._current(), "aclose"):
                await self._current().aclose()

    # LiteLLM looks for these three on the class.

    def outlive_consumer_until_settled(self) -> None:
        _keep_open(self._current())

    async def settle_after_consumer_left(self, *, drain: bool) -> Any:
        return await _settle(self._current(), drain=drain)

    def partial_response_on_disconnect(self) -> Any:
        return _partial_response(self._current())
