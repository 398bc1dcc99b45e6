"""Serves a client that knows nothing of the context tools: call, answer them, call again, and give it one reply."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ctxfold.adapter.refusals import Refusals, without_refused_thinking
from ctxfold.adapter.turn import CLOSING, Next, Turn
from ctxfold.engine.receipt import Receipt
from ctxfold.engine.runtime import Faults, in_thread
from ctxfold.ledger.writer import writer
from ctxfold.providers.dialects.model import Reply
from ctxfold.providers.replies import SPLICES
from ctxfold.report import Report
from ctxfold.view import View

_T = TypeVar("_T")


class Relay(ABC):
    """For one request in a wire format. A host writes `send`, and may override the methods that follow it.

    No fault of ctxfold's stops the reply. A `blocking` relay never waits for an event loop: see `run_blocking`.
    """

    assemble: Callable[[list[Any]], Any] | None = None
    """Makes a whole reply of a chat stream's chunks, for a host that adds fields of its own to them."""

    def __init__(self, turn: Turn, *, blocking: bool = False) -> None:
        self.turn = turn
        self.blocking = blocking
        self.view: View
        self.response: Any
        """The latest round's view, and its reply or stream."""
        self._faults = Faults()
        self._is_previewed = False

    async def preview(self) -> View | None:
        """What the first round would send, for a host that may yet refuse the request. None after a fault."""
        view = await self._attempt(self.wait(self.turn.preview))
        self._is_previewed = view is not None
        return view

    async def reply(self) -> Any:
        """The client's reply, or what `stream` makes of its chunks."""
        turn = self.turn
        view = await self._attempt(self.wait(turn.issue if self._is_previewed else turn.prepare))
        await self._call(view or View([], Report(failed="no view"), turn.body))
        if view is None:
            return self.response
        wire, ours = turn._wire, frozenset() if view.report.observed else turn._hidden_tools
        typed = bool(ours) and wire.asks_for_structure(turn.body)
        self._splice = splice = SPLICES[wire.name](turn.body, ours, typed=typed, assemble=self.assemble)
        if isinstance(self.response, Iterator | AsyncIterator):
            return self.stream(self._chunks())
        while True:
            step, _ = await self._settled(partial(splice.read, self.response))
            splice.typed |= turn._has_objected  # a reply that was held back must not be shown
            if step != "again" or not await self._ask_again():
                return self._faults.attempt(partial(splice.joined, "" if step == "done" else CLOSING)) or self.response

    @abstractmethod
    async def send(self, view: View) -> Any:
        """Send `view.request` to the provider."""

    def stream(self, chunks: AsyncGenerator[Any, None]) -> Any:
        """What the client iterates over."""
        return chunks

    async def may_continue(self, view: View) -> bool:
        """Called before each hidden round's successor is sent. It may raise an error for the client."""
        return True

    async def take(self, reply: Reply) -> Next:
        """Hand a round's reply to the turn."""
        return await self.wait(self.turn.receive, self.view, reply)

    async def wait(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """Run work that may wait for the store."""
        return work(*arguments) if self.blocking else await in_thread(work, *arguments)

    @staticmethod
    def cost_recorder(view: View) -> Callable[[float], None] | None:
        """Takes a round's cost in dollars, from a host that learns it only later. It may wait for the store."""
        entry = isinstance(view._receipt, Receipt) and view._receipt.entry
        return partial(writer.set_cost, entry) if entry else None

    async def _attempt(self, work: Awaitable[_T]) -> _T | None:
        """None after a fault."""
        with self._faults.survived():
            return await work
        return None

    async def _chunks(self) -> AsyncGenerator[Any, None]:
        splice, attempt = self._splice, self._faults.attempt
        while True:
            stream = self.response
            async for chunk in _unblocked(stream) if self.blocking else stream:
                shown: list[Any] | None = attempt(partial(list, splice.feed(chunk, holds_calls=self.turn._holds_calls)))
                for piece in [chunk] if shown is None else shown:
                    yield piece
            step, waiting = await self._settled(splice.end_round)
            for piece in waiting:
                yield piece
            if step != "again" or not await self._ask_again():
                break
            if not self.blocking and hasattr(stream, "aclose"):
                await stream.aclose()
        for piece in attempt(lambda: list(splice.tail("" if step == "done" else CLOSING))) or ():
            yield piece

    async def _settled(self, read: Callable[[], Reply | None]) -> tuple[Next, list[Any]]:
        """What follows a round, and the chunks that waited for its end."""
        turn, attempt = self.turn, self._faults.attempt
        reply = attempt(read) or Reply()
        step = await self._attempt(self.take(reply))
        step = step or ("close" if attempt(lambda: turn._awaits_us(reply.messages)) else "done")
        translations = attempt(lambda: turn._for_host(reply.messages)) or {}
        return step, attempt(lambda: self._splice.settle(translations, is_answer=step == "done")) or []

    async def _ask_again(self) -> bool:
        view = await self._attempt(self.wait(self.turn.prepare))
        if view is None or not await self.may_continue(view):
            return False
        await self._call(view)
        self._splice.begin_round()
        return True

    async def _call(self, view: View) -> None:
        refusals = Refusals()
        while True:
            try:
                self.response, self.view = await self.send(view), view
                return
            except Exception as error:
                if (other := await self._attempt(self._mended(view, error, refusals))) is None:
                    raise
                view = other

    async def _mended(self, refused: View, error: Exception, refusals: Refusals) -> View | None:
        if not refusals.should_retry(error, refused):
            return without_refused_thinking(self.turn._wire, refused, error)
        self.turn.host = replace(self.turn.host, refused_limit=refusals.limit)
        view = await self.wait(self.turn.prepare)
        return view if view.report.tokens_after < refused.report.tokens_after else None


def run_blocking(work: Awaitable[_T]) -> _T:
    """The result of a blocking relay's `reply()`, or of `anext` on its chunks, without an event loop."""
    try:
        next(work.__await__())
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise RuntimeError("A blocking relay waited for an event loop")


async def _unblocked(stream: Iterator[Any]) -> AsyncIterator[Any]:
    for chunk in stream:
        yield chunk
