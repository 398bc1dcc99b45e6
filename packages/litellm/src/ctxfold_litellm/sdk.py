"""ctxfold for programs that call `litellm.completion` or a `Router` themselves."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from ctxfold import Compressor, SettingsError, View
from ctxfold.adapter import Host, Json, Next, Reply, Turn, run_blocking
from ctxfold_litellm.models import Deployments
from ctxfold_litellm.relay import LiteLLMRelay

_Target = TypeVar("_Target")

_log = logging.getLogger("ctxfold")


def wrap(target: _Target, compressor: Compressor | None = None, *, tools: bool = True, max_rounds: int = 5) -> _Target:
    """The `litellm` module or a `Router`, with a `completion` and an `acompletion` that compress.

    With `tools`, a call that has tools of its own also offers the context tools, and answers them in at most
    `max_rounds` hidden rounds. The target itself is not changed, so its retries and fallbacks resend the view.
    """
    if max_rounds < 1:
        raise SettingsError("Bad ctxfold setting. max_rounds: needs at least 1; tools=False makes no hidden rounds")
    if isinstance(target, _Wrapped):
        target, compressor = target._target, compressor or target._compressor
    return cast(_Target, _Wrapped(target, compressor or Compressor(), max_rounds if tools else 0))


@dataclass(eq=False)
class _Wrapped:
    _target: Any
    _compressor: Compressor
    _max_rounds: int

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_target"), name)  # `copy` asks before it has set any field

    def completion(self, model: str, messages: list[Any], **arguments: Any) -> Any:
        return run_blocking(_SdkRelay(self, {"model": model, "messages": messages, **arguments}, blocking=True).reply())

    async def acompletion(self, model: str, messages: list[Any], **arguments: Any) -> Any:
        return await _SdkRelay(self, {"model": model, "messages": messages, **arguments}, blocking=False).reply()


class _SdkRelay(LiteLLMRelay):
    def __init__(self, llm: _Wrapped, body: Json, *, blocking: bool) -> None:
        self._target, self._hides_usage = llm._target, False
        host, tools = Host(), False
        try:
            model = Deployments(body, router=llm._target)
            if model.is_a_proxy:
                body["extra_headers"] = {**(body.get("extra_headers") or {}), "x-ctxfold": "off"}
            host, tools = model.host(), bool(llm._max_rounds) and not model.reason_against_tools("chat")
        except Exception:
            _log.warning("ctxfold could not read a call's model or tools, and used only its settings", exc_info=True)
        turn = Turn(
            llm._compressor,
            body,
            "chat",
            tools,
            max_rounds=llm._max_rounds,
            host=host,
            conversation_id=body.get("litellm_session_id"),
            metadata=body.get("metadata"),
        )
        super().__init__(turn, llm._target, blocking=blocking)

    async def reply(self) -> Any:
        response = await super().reply()
        if len(self.costs) > 1:  # then it is a copy, and the last round's log keeps its own
            response._hidden_params = {**response._hidden_params, "response_cost": sum(self.costs)}
        return response

    async def send(self, view: View) -> Any:
        request = self.request_for(view)
        # Unless a stream asks for the provider's usage, LiteLLM may give its own guess.
        if request.get("stream") and request.get("stream_options") is None and not view.report.observed:
            self._hides_usage = True
            try:
                return await self._completed({**request, "stream_options": {"include_usage": True}})
            except Exception as error:
                if "stream_options" not in str(error):  # some servers refuse what they do not know
                    raise
        return await self._completed(request)

    async def _completed(self, request: Json) -> Any:
        return self._target.completion(**request) if self.blocking else await self._target.acompletion(**request)

    async def take(self, reply: Reply) -> Next:
        return await super().take(self.billed(reply, getattr(self.response, "logging_obj", None), prices=True))

    def stream(self, chunks: AsyncGenerator[Any, None]) -> "_SdkStream":
        return _SdkStream(self, (chunk async for chunk in chunks if not (self._hides_usage and _is_only_usage(chunk))))


@dataclass(eq=False)
class _SdkStream(Iterator[Any], AsyncIterator[Any]):
    """Stands in for LiteLLM's stream, which can be read with `for` and with `async for`."""

    _relay: _SdkRelay
    _chunks: AsyncGenerator[Any, None]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Callers tell a stream from a reply with `isinstance`."""
        return type(self._relay.response)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._relay.response, name)

    def __next__(self) -> Any:
        self._relay.blocking = True
        try:
            return run_blocking(anext(self._chunks))
        except StopAsyncIteration:
            raise StopIteration from None

    async def __anext__(self) -> Any:
        return await anext(self._chunks)


def _is_only_usage(chunk: Any) -> bool:
    says = (choice.finish_reason or any(choice.delta.model_dump().values()) for choice in chunk.choices)
    return bool(getattr(chunk, "usage", None)) and not any(says)
