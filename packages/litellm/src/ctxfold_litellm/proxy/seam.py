"""Puts ctxfold around the proxy's call to its router.

LiteLLM's callbacks offer no such place. A pre-call hook may run before a masking guardrail, a post-call hook runs
after the output guardrails, and neither can retry. Here every request has been through all the guardrails, and every
reply has still to go through them, whatever the order of the callbacks.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

from fastapi import Request
from litellm.proxy import common_request_processing

Route = Callable[..., Awaitable[Awaitable[Any]]]
"""LiteLLM's `route_request`: awaiting it chooses the call, and awaiting that makes it."""


@dataclass
class Client:
    """The HTTP request being served, and the headers that we add to its response."""

    request: Request
    headers: dict[str, str] = field(default_factory=dict)


client: ContextVar[Client | None] = ContextVar("ctxfold_client", default=None)


@cache
def install(around: Callable[..., Awaitable[Awaitable[Any]]]) -> None:
    """`around` gets the original `route_request`, then that function's arguments."""
    module: Any = common_request_processing
    processor = module.ProxyBaseLLMRequestProcessing
    route, process = module.route_request, processor.base_process_llm_request

    @wraps(process)
    async def process_for_client(self: Any, request: Request, *positional: Any, **named: Any) -> Any:
        token = client.set(Client(request))
        try:
            return await process(self, request, *positional, **named)
        finally:
            client.reset(token)

    @wraps(route)
    async def route_through_ctxfold(**arguments: Any) -> Awaitable[Any]:
        return await around(route, **arguments)

    processor.base_process_llm_request = process_for_client
    module.route_request = route_through_ctxfold
