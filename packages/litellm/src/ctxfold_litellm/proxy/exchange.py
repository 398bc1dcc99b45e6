"""Serves one request: compress, call, answer the context tools, call again, and give the client one reply."""

import asyncio
import contextvars
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fastapi import HTTPException
from litellm.exceptions import APIError, RateLimitError

from ctxfold import Report, View
from ctxfold.adapter import CLOSING, Next, Reply, Turn
from ctxfold_litellm import refusals
from ctxfold_litellm.proxy.seam import Client
from ctxfold_litellm.proxy.stream import SplicedStream
from ctxfold_litellm.proxy.upstream import Upstream
from ctxfold_litellm.replies import SPLICES
from ctxfold_litellm.replies.base import changed, part

_CLIENT_LEFT = 499
_T = TypeVar("_T")

_log = logging.getLogger("ctxfold")
# LiteLLM needs the event loop's own threads for every call, so a slow store must not fill those.
_threads = ThreadPoolExecutor(32, "ctxfold")


class Exchange:
    def __init__(self, turn: Turn, upstream: Upstream, client: Client, timeout: float) -> None:
        self._turn = turn
        self._upstream = upstream
        self._client = client
        self._timeout = timeout
        self._splice = SPLICES[str(turn.dialect)](turn.hidden_tools, turn.body)
        self._view: View

    async def reply(self) -> Any:
        view = await self._off_loop(self._turn.prepare)
        if view is None:
            return await self._uncompressed()
        response = await self._call(view)
        if isinstance(response, AsyncIterator):
            return SplicedStream(response, self._streamed)
        return await self._whole(response)

    async def _uncompressed(self) -> Any:
        self._client.headers = {"x-ctxfold": "failed"}
        body = self._turn.body
        try:
            return await self._upstream.call(body)
        except Exception as error:
            # The client's thinking was signed over the view, which this request is not.
            mended = _guarded(refusals.without_refused_thinking, self._turn, View([], Report(), body), error)
            if mended is None:
                raise
        return await self._upstream.call(mended.request)

    async def _whole(self, response: Any) -> Any:
        costs: list[float | None] = []
        while (step := await self._take(_guarded(self._splice.read, response))) == "again":
            cost = _guarded(self._upstream.cost, response)
            if (following := await self._next_round()) is None:
                break
            response = following
            costs.append(cost)
        joined = _guarded(self._splice.joined, "" if step == "done" else CLOSING) or response
        if not costs:
            return joined
        total = sum(filter(None, [*costs, _guarded(self._upstream.cost, response)]))
        return _guarded(_with_cost, joined, total) or joined

    async def _streamed(self, stream: SplicedStream) -> AsyncGenerator[Any, None]:
        while True:
            async for chunk in stream.current:
                shown: list[Any] | None = _guarded(list, self._splice.feed(chunk))
                for piece in [chunk] if shown is None else shown:
                    yield piece
            step = await self._take(_guarded(self._splice.end_round))
            if step != "again" or (following := await self._next_stream()) is None:
                break
            await stream.close_round()
            stream.current = following
        for piece in _guarded(list, self._splice.tail("" if step == "done" else CLOSING)) or ():
            yield piece

    async def _take(self, taken: Reply | None) -> Next:
        taken = taken or Reply([])
        if _guarded(self._turn.is_routine, taken):
            # Any wait here lets LiteLLM do its logging first, which holds up the reply by milliseconds.
            _threads.submit(contextvars.copy_context().run, _guarded, self._turn.receive, self._view, taken)
            return "done"
        step = await self._off_loop(self._turn.receive, self._view, taken)
        return step or ("close" if _guarded(self._turn.awaits_us, taken.messages) else "done")

    async def _next_round(self) -> Any:
        """None if a fault of ours rules it out."""
        _guarded(self._upstream.end_round)
        if await self._client.request.is_disconnected():
            raise HTTPException(_CLIENT_LEFT, "The client has disconnected")
        view = await self._off_loop(self._turn.prepare)
        if view is None:
            return None
        try:
            await self._upstream.begin_round(view.request)
        except RateLimitError:
            raise
        except Exception:
            _log.warning("ctxfold made no further call, since it could not have been counted", exc_info=True)
            return None
        return await self._call(view)

    async def _next_stream(self) -> Any:
        """In mid-stream the proxy drops the connection for a guardrail's HTTPException, but reports other errors."""
        try:
            return await self._next_round()
        except HTTPException as error:
            if error.status_code == _CLIENT_LEFT:
                raise
            raise APIError(error.status_code, str(error.detail), "", self._turn.body["model"]) from error

    async def _call(self, view: View) -> Any:
        try:
            return await self._send(view)
        except Exception as error:
            if not refusals.is_mendable(error):
                raise
            if (mended := await self._off_loop(refusals.mended, self._turn, view, error)) is None:
                raise
        return await self._send(mended)

    async def _send(self, view: View) -> Any:
        self._view, report, request = view, view.report, view.request
        self._client.headers |= {
            "x-ctxfold": "failed" if report.failed else "observed" if report.observed else "on",
            "x-ctxfold-tokens-before": str(report.tokens_before),
            "x-ctxfold-tokens-after": str(report.tokens_after),
        }
        if report.route:
            self._client.headers["x-ctxfold-phase"] = report.route.phase
        has_new_text = report.added_memory or self._turn.restored or self._turn.rounds
        if not report.observed and (has_new_text or request["model"] != self._turn.body["model"]):
            request = await self._upstream.screened(request)
        return await self._upstream.call(request)

    async def _off_loop(self, work: Callable[..., _T], *arguments: Any) -> _T | None:
        """None if the work fails or takes too long."""
        job = asyncio.wrap_future(_threads.submit(contextvars.copy_context().run, work, *arguments))
        try:
            async with asyncio.timeout(self._timeout):
                return await job
        except TimeoutError:
            _log.warning("ctxfold carried on after waiting %g s for its own work or its store", self._timeout)
        except Exception:
            _log.warning("ctxfold carried on after a fault", exc_info=True)
        self._client.headers["x-ctxfold"] = "failed"
        return None


def _guarded(work: Callable[..., _T], *arguments: Any) -> _T | None:
    try:
        return work(*arguments)
    except Exception:
        _log.warning("ctxfold carried on after a fault", exc_info=True)
        return None


def _with_cost(response: Any, cost: float) -> Any:
    """For the proxy's cost header. Each round's own cost has gone to the spend log."""
    hidden = {**(part(response, "_hidden_params") or {}), "response_cost": cost}
    if isinstance(response, dict):
        return {**response, "_hidden_params": hidden}
    response = changed(response)
    response._hidden_params = hidden
    return response
