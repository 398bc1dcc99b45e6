"""The rounds of one request, each screened, sent, logged and limited as the proxy does a client's own call."""

import asyncio
import contextvars
import copy
import logging
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

import litellm
from fastapi import HTTPException
from litellm.exceptions import APIError, RateLimitError
from litellm.integrations.custom_guardrail import CustomGuardrail

from ctxfold import Compressor, View
from ctxfold.adapter import Json, Next, Reply, Turn, in_thread, record_owner
from ctxfold_litellm.proxy import figures, internals
from ctxfold_litellm.proxy.internals import Auth, ClientRequest
from ctxfold_litellm.relay import LiteLLMRelay

_CLIENT_LEFT = 499
_PROMPT = ("messages", "input", "system", "instructions")
_T = TypeVar("_T")

_log = logging.getLogger("ctxfold")
# LiteLLM needs the event loop's own threads for every call, so a slow store must not fill those.
_threads = ThreadPoolExecutor(32, "ctxfold")
_unfinished: set[Future[object]] = set()


class ProxyRelay(LiteLLMRelay):
    def __init__(self, turn: Turn, auth: Auth, call_type: str, client: ClientRequest, timeout: float) -> None:
        super().__init__(turn, internals.router())
        self._auth, self._call_type, self._client, self._timeout = auth, call_type, client, timeout

    async def admitted(self, own: Json) -> Json | None:
        """The client's `own` request, once the limiter has admitted it at the size of the view.

        None if another hook edits the prompt on the way, since that edit cannot be carried back to the history.
        """
        view, sized = await self.preview(), (*_PROMPT, "tools")
        if not view or view.report.observed or view.report.tokens_after >= view.report.tokens_before:
            return None
        passed = await internals.through_limits(self._auth, own | _copy_of(view.request, sized), self._call_type)
        if any(passed.get(key) != view.request.get(key) for key in sized):
            return None
        self._client.relay = self
        return {key: own[key] if key in sized else passed[key] for key in passed if key in own or key not in sized}

    async def serve(self, data: Json, arguments: Json) -> Any:
        """`data` is the proxy's own record of the request, and `arguments` are for its router."""
        self._data, self._arguments = data, arguments
        self._metadata_key = "litellm_metadata" if "litellm_metadata" in data else "metadata"
        self._metadata = _copied(data.get(self._metadata_key) or {})  # the router writes into the original
        self._own = {key: value for key, value in data.items() if value != self.turn.body.get(key)}
        """What goes into each round besides the view. At first: what hooks changed after the turn was made."""
        if self._auth.user_id and self.turn.compressor.tenant.startswith("key:"):  # so that `forget --user` finds it
            _in_background(record_owner, self.turn.compressor, self._auth.user_id)
        response = await self.reply()
        if self.turn.rounds and self.costs:
            self._client.headers["x-litellm-response-cost"] = str(sum(self.costs))
        return response

    async def send(self, view: View) -> Any:
        report, request = view.report, {**self.request_for(view), **self._own}
        self._client.headers |= figures.headers_of(report)
        has_new_text = report.added_memory or self.turn.restored or self.turn.rounds
        if not report.observed and (has_new_text or request["model"] != self._data["model"]):
            request |= await self._screened(request)
        holder = self._own if self.turn.rounds else self._data
        metadata = request[self._metadata_key] = holder.setdefault(self._metadata_key, {})
        figures.add_to_log(metadata, report, self.turn.rounds, self._data["litellm_call_id"])
        log = self._data["litellm_logging_obj"]
        if messages := request.get("messages"):
            log.update_messages(messages)  # counted if the provider reports no usage
        if record := self.cost_recorder(view):
            internals.CostListener(log, partial(_in_background, record))
        return await (await internals.route(data=request, **self._arguments))

    def stream(self, chunks: AsyncGenerator[Any, None]) -> Any:
        return internals.SplicedStream(self._with_errors_reported(chunks), lambda: self.response)

    async def may_continue(self, view: View) -> bool:
        """Makes the next call one of its own, in the spend log and for the key's limits."""
        try:
            internals.finish_log(self._data)
            if await self._client.request.is_disconnected():
                raise HTTPException(_CLIENT_LEFT, "The client has disconnected")
            # The budget that was reserved for the request is settled by its first call.
            metadata = _copied(self._metadata)
            metadata.pop("user_api_key_budget_reservation", None)
            if "user_api_key_auth" in metadata:
                metadata["user_api_key_auth"] = self._auth.model_copy(update={"budget_reservation": None})
            self._own |= {self._metadata_key: metadata, "litellm_call_id": str(uuid.uuid4())}
            # If this call fails or the client leaves, the proxy settles whichever log it finds in the request.
            log = internals.start_log(self._call_type, {**view.request, **self._own})
            self._own["litellm_logging_obj"] = self._data["litellm_logging_obj"] = log
            await internals.count_request(self._auth, view.request)
        except HTTPException as error:
            if error.status_code == _CLIENT_LEFT:
                raise
            raise RateLimitError(str(error.detail), llm_provider="", model=view.request["model"]) from error
        except Exception:
            _log.warning("ctxfold made no further call, since it could not have been counted", exc_info=True)
            return False
        return True

    async def take(self, reply: Reply) -> Next:
        is_routine, log = self.turn.is_routine(reply), self._data["litellm_logging_obj"]
        # Pricing takes milliseconds, so the ledger waits for the spend log. But the header that sums rounds cannot,
        # and a log that waits for an output guardrail is dropped if that blocks the reply.
        can_wait = is_routine and not getattr(log, "defer_async_logging", True)
        reply = self.billed(reply, log, prices=not (can_wait or isinstance(self.response, AsyncIterator)))
        if not reply.cached:
            figures.count(self.view.report, self.turn.rounds, reply.model, self._auth.team_id)
        if not is_routine:
            return await super().take(reply)
        # Any wait here lets LiteLLM do its logging first, which holds up the reply by milliseconds.
        _in_background(self.turn.receive, self.view, reply)
        return "done"

    async def wait(self, work: Callable[..., _T], *arguments: Any) -> _T:
        try:
            return await asyncio.wait_for(in_thread(work, *arguments, threads=_threads), self._timeout)
        except Exception as error:
            self._client.headers["x-ctxfold"] = "failed"
            if isinstance(error, TimeoutError):
                error.add_note(f"ctxfold waited {self._timeout:g} s for its own work or its store")
            raise

    async def _screened(self, request: Json) -> Json:
        """The prompt of a request after the input guardrails, which have seen only the client's own."""
        if not any(isinstance(callback, CustomGuardrail) for callback in litellm.callbacks):
            return {}
        prompt = _copy_of(request, _PROMPT)
        # LiteLLM gives a guardrail no text of a Responses tool result, so those that we wrote pose as user messages.
        sent = {item["call_id"]: item["output"] for _, item in _results(self._data)}
        ours = {at: item for at, item in _results(prompt) if item["output"] != sent.get(item["call_id"])}
        for at, item in ours.items():
            prompt["input"][at] = {"role": "user", "content": item["output"]}
        probe = {**request, **prompt, self._metadata_key: _copied(self._metadata)}
        probe = await internals.through_guardrails(self._auth, probe, self._call_type)
        for at, item in ours.items():
            probe["input"][at] = {**item, "output": probe["input"][at]["content"]}
        return {key: probe[key] for key in prompt}

    async def _with_errors_reported(self, chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        """In mid-stream the proxy drops the connection for a guardrail's HTTPException, but reports other errors."""
        try:
            async for chunk in chunks:
                yield chunk
        except HTTPException as error:
            if error.status_code == _CLIENT_LEFT:
                raise
            raise APIError(error.status_code, str(error.detail), "", self._data["model"]) from error
        finally:
            await chunks.aclose()


async def finish_work(compressor: Compressor, timeout: float) -> None:
    """Waits until what the answered requests left to do is in the store."""

    def finish() -> None:
        wait(_unfinished.copy())
        compressor.flush()

    try:
        await asyncio.wait_for(in_thread(finish, threads=_threads), timeout)
    except Exception:
        _log.warning("ctxfold could not store its last calls within %g s of the proxy's stop", timeout, exc_info=True)


def _in_background(work: Callable[..., object], *arguments: Any) -> None:
    _unfinished.add(future := _threads.submit(contextvars.copy_context().run, work, *arguments))
    future.add_done_callback(_unfinished.discard)


def _copied(metadata: Json) -> Json:
    return {key: copy.copy(value) if isinstance(value, dict | list) else value for key, value in metadata.items()}


def _copy_of(request: Json, keys: tuple[str, ...]) -> Json:
    return copy.deepcopy({key: request[key] for key in keys if key in request})


def _results(request: Json) -> list[tuple[int, Any]]:
    items = enumerate(request["input"] if isinstance(request.get("input"), list) else ())
    calls = ((at, item) for at, item in items if isinstance(item, dict) and "call_id" in item)
    return [(at, item) for at, item in calls if isinstance(item.get("output"), str | list)]
