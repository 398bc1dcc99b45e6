"""ctxfold for programs that call `litellm.completion` or a `Router` themselves."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, Self, TypeVar, cast

from ctxfold import Compressor, View
from ctxfold.adapter import Reply, Turn
from ctxfold.dialects import Json
from ctxfold_litellm import refusals
from ctxfold_litellm.models import Model
from ctxfold_litellm.replies import SPLICES
from ctxfold_litellm.replies.base import part, plain

_Target = TypeVar("_Target")

_log = logging.getLogger("ctxfold")


def wrap(target: _Target, compressor: Compressor | None = None) -> _Target:
    """The `litellm` module or a `Router`, with a `completion` and an `acompletion` that compress.

    The target itself is not changed, so its retries and fallbacks resend the view and never compress it again.
    """
    if isinstance(target, _Wrapped):
        target, compressor = target._target, compressor or target._compressor
    return cast(_Target, _Wrapped(target, compressor or Compressor()))


class _Wrapped(Generic[_Target]):
    def __init__(self, target: _Target, compressor: Compressor) -> None:
        self._target: Any = target
        self._compressor = compressor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def completion(self, model: str, messages: list[Any], **arguments: Any) -> Any:
        turn = self._turn({"model": model, "messages": messages, **arguments})
        view = turn.prepare()
        try:
            response = self._target.completion(**view.request)
        except Exception as error:
            if not (mended := refusals.mended(turn, view, error)):
                raise
            view, response = mended, self._target.completion(**mended.request)
        return _Recording(turn, view, response, arguments).result()

    async def acompletion(self, model: str, messages: list[Any], **arguments: Any) -> Any:
        turn = self._turn({"model": model, "messages": messages, **arguments})
        turn.loop = asyncio.get_running_loop()
        view = await asyncio.to_thread(turn.prepare)
        try:
            response = await self._target.acompletion(**view.request)
        except Exception as error:
            if not (mended := await asyncio.to_thread(refusals.mended, turn, view, error)):
                raise
            view, response = mended, await self._target.acompletion(**mended.request)
        return await asyncio.to_thread(_Recording(turn, view, response, arguments).result)

    def _turn(self, body: Json) -> Turn:
        if _lacks_usage(body):
            body["stream_options"] = {"include_usage": True}
        compressor = self._compressor.with_metadata(body.get("metadata"))
        try:
            model = Model.named(body["model"], router=self._target if hasattr(self._target, "get_model_list") else None)
            if any(str(entry["model"]).startswith("litellm_proxy/") for entry in model.entries):
                body["extra_headers"] = {**(body.get("extra_headers") or {}), "x-ctxfold": "off"}
            compressor = model.fitted(compressor, body)
        except Exception:
            _log.warning("ctxfold could not read the model's window and prices, and used its settings", exc_info=True)
        return Turn(compressor, body, "chat", conversation_id=body.get("litellm_session_id"))


def _lacks_usage(arguments: Json) -> bool:
    """Unless a stream asks for the provider's usage, LiteLLM may give its own guess."""
    return bool(arguments.get("stream")) and arguments.get("stream_options") is None


class _Recording:
    """Records a call's usage: at once, or as the stream that it stands in for ends."""

    def __init__(self, turn: Turn, view: View, response: Any, arguments: Json) -> None:
        self._turn, self._view, self._response = turn, view, response
        self._splice = SPLICES["chat"](frozenset(), turn.body)
        self._hides_usage = _lacks_usage(arguments)
        self._is_recorded = False

    def result(self) -> Any:
        if isinstance(self._response, Iterator | AsyncIterator):
            return self
        self._record(streamed=False)
        return self._response

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Callers tell a stream from a reply with `isinstance`."""
        return type(self._response)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._response, name)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            while not self._shows(chunk := next(self._response)):
                pass
            return chunk
        except Exception:
            self._record(streamed=True)
            raise

    async def __anext__(self) -> Any:
        try:
            while not self._shows(chunk := await anext(self._response)):
                pass
            return chunk
        except Exception:
            await asyncio.to_thread(self._record, streamed=True)
            raise

    def _shows(self, chunk: Any) -> bool:
        next(self._splice.feed(chunk))
        if not (self._hides_usage and part(chunk, "usage")):
            return True
        return any(choice.finish_reason or any(plain(choice.delta).values()) for choice in chunk.choices)

    def _record(self, *, streamed: bool) -> None:
        if self._is_recorded:
            return
        self._is_recorded = True
        try:
            taken = self._splice.end_round() if streamed else self._splice.read(self._response)
            self._turn.receive(self._view, taken or Reply([]))
        except Exception:
            _log.warning("ctxfold could not record a call's usage", exc_info=True)
