"""The stream that the proxy sends on, standing in for the provider's."""

from collections.abc import AsyncGenerator, Callable
from typing import Any

from litellm.responses import streaming_iterator
from litellm.router_utils.add_retry_fallback_headers import HiddenParamsAsyncIteratorWrapper


class SplicedStream(HiddenParamsAsyncIteratorWrapper):
    """Yields the spliced chunks. For headers, logs and the bill of a client that leaves, it is the current round."""

    def __init__(self, first: Any, chunks: Callable[["SplicedStream"], AsyncGenerator[Any, None]]) -> None:
        self.current = first
        self.inner = first.inner if isinstance(first, HiddenParamsAsyncIteratorWrapper) else first
        self._chunks = chunks(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.current, name)

    async def __anext__(self) -> object:
        return await anext(self._chunks)

    async def aclose(self) -> None:
        try:
            await self._chunks.aclose()
        finally:
            await self.close_round()

    async def close_round(self) -> None:
        if hasattr(self.current, "aclose"):
            await self.current.aclose()

    # LiteLLM looks for these three on the class.

    def outlive_consumer_until_settled(self) -> None:
        streaming_iterator.keep_responses_stream_open_for_disconnect_drain(self.current)

    async def settle_after_consumer_left(self, *, drain: bool) -> bool:
        return await streaming_iterator.settle_responses_stream_after_consumer_left(self.current, drain=drain)

    def partial_response_on_disconnect(self) -> Any:
        return streaming_iterator.partial_responses_incomplete_event_on_disconnect(self.current)
