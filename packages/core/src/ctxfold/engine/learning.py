"""Learns from each call's new messages, since no host says when a conversation has ended.

A thread does so while the model is answering. A caller that needs its user's lessons stored, or finds the thread far
behind, learns them itself. So nothing is dropped under load, and nobody waits for another user's lessons.
"""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import ref

from ctxfold.caches import Cache
from ctxfold.engine.folding.summarizer import answer_of
from ctxfold.engine.runtime import Runtime, waiting_loop
from ctxfold.errors import StoreError
from ctxfold.forks import Lock, after_fork, may_be_terminated
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Dialect
from ctxfold.report import Report
from ctxfold.store import Database, Scope
from ctxfold.store.database import PAUSE_SECONDS

if TYPE_CHECKING:
    from ctxfold.memory.learning.lesson import Lesson
    from ctxfold.memory.learning.record import Reading
    from ctxfold.memory.learning.statements import Heard

_MOST_WAITING = 50  # each holds its whole history
_MOST_PROPOSALS = 1_000
_PATIENCE_SECONDS = 60  # for a store that fails
_KEPT_READINGS = 5_000
_SUMMARIZER_THREADS = 4
_SHORTEST_PROPOSABLE = 12  # characters

_log = logging.getLogger("ctxfold")


@dataclass(frozen=True)
class Learning:
    """Hands a call's history, and later its reply, to the learner."""

    runtime: Runtime
    transcript: Transcript
    dialect: Dialect[Any]
    system: str
    loop: asyncio.AbstractEventLoop | None = field(default_factory=waiting_loop.get)

    def take(self, report: Report, reply: Sequence[Any] = ()) -> None:
        """Never raises."""
        from ctxfold.memory.learning.lesson import Lesson
        from ctxfold.memory.learning.places import place_of

        settings, transcript = self.runtime.settings, self.transcript
        try:
            if reply:
                transcript = transcript.continued(map(self.dialect.read, reply))
                if not transcript.steps or transcript.steps[-1].unanswered:  # the next call brings its results too
                    return
            source = f"conversation {report.conversation_id}" if report.conversation_id else f"call {report.id}"
            ask = self._ask if settings.summarizer else None
            place = place_of(settings, transcript, self.system)
            learner.submit(Lesson(self.runtime.notebook, transcript, place, settings.clock(), source, ask=ask))
        except Exception:
            _log.warning("ctxfold could not learn from a call", exc_info=True)

    def settle(self, report: Report, reply: Sequence[Any]) -> None:
        """When this returns, what the user said is stored, so the process may end."""
        learner.finish(self.runtime.database, self.runtime.scope)
        if reply:
            self.take(report, reply)
            if not _is_on_event_loop():  # which should not wait for the store just for the reply's sake
                learner.finish(self.runtime.database, self.runtime.scope)

    def _ask(self, prompt: str) -> str:
        settings = self.runtime.settings
        loop = self.loop if self.loop and self.loop.is_running() else None
        return answer_of(settings.summarizer, prompt, settings.summarizer_timeout, loop) if settings.summarizer else ""


@dataclass(eq=False)
class _Queue:
    """One user's lessons, each with its deadline. Their order matters, since a later one may correct an earlier."""

    lessons: deque[tuple["Lesson", float]] = field(default_factory=deque)
    turn: Lock = field(default_factory=Lock)


class Learner:
    def __init__(self) -> None:
        self._reset()
        after_fork(self._reset)

    def _reset(self) -> None:
        # Python waits for a pool's threads at exit.
        self._reader = ThreadPoolExecutor(1, "ctxfold-learning")
        self._proposers = ThreadPoolExecutor(_SUMMARIZER_THREADS, "ctxfold-proposals")
        self._lock = Lock()
        self._queues: dict[tuple[Database, Scope], _Queue] = {}
        self._waiting = 0
        self._proposals: set[Future[None]] = set()
        self._retry: threading.Timer | None = None
        self._readings: Cache[object, Reading] = Cache(most=_KEPT_READINGS)

    def submit(self, lesson: "Lesson") -> None:
        owner = lesson.notebook.database, lesson.notebook.scope
        with self._lock:
            queue = self._queues.get(owner) or self._queues.setdefault(owner, _Queue())
            queue.lessons.append((lesson, monotonic() + _PATIENCE_SECONDS))
            self._waiting += 1
        if self._waiting <= _MOST_WAITING and not may_be_terminated():
            with suppress(RuntimeError):  # the interpreter is shutting down
                self._reader.submit(self.finish, *owner)
                return
        self.finish(*owner)

    def finish(self, database: Database, scope: Scope, *, last_try: bool = False) -> None:
        """Store what this user has said so far. If the store fails, it is tried again later."""
        if (queue := self._queues.get((database, scope))) is None:
            return
        for _ in range(len(queue.lessons)):  # a user who keeps talking holds nobody up
            with queue.turn:
                if not (queue.lessons and self._tried(*queue.lessons[0], last_try)):
                    return
                with self._lock:
                    queue.lessons.popleft()
                    self._waiting -= 1
                    if not queue.lessons:
                        del self._queues[database, scope]

    def flush(self) -> None:
        for owner in self._queues.copy():
            self.finish(*owner, last_try=True)
        wait(self._proposals.copy())

    def _tried(self, lesson: "Lesson", deadline: float, last_try: bool) -> bool:
        """Whether the lesson is done with. A caller may be waiting, so a store that has just failed is not asked."""
        try:
            self._learn(replace(lesson, notebook=replace(lesson.notebook, urgent=not last_try)))
        except Exception as error:
            if isinstance(error, StoreError) and not last_try and monotonic() < deadline and self._will_retry(error):
                return False
            _warn(error)
        return True

    def _will_retry(self, error: StoreError) -> bool:
        with self._lock, suppress(RuntimeError):  # the interpreter is shutting down
            if self._retry is None:
                _log.warning("ctxfold cannot store what it learns, and will try again: %s", error)
                timer = threading.Timer(PAUSE_SECONDS, self._try_again)
                timer.daemon = True
                timer.start()
                self._retry = timer
            return True
        return False

    def _try_again(self) -> None:
        self._retry = None
        for owner in self._queues.copy():
            self.finish(*owner)

    def _learn(self, lesson: "Lesson") -> None:
        hashes, where = lesson.transcript.hashes, (ref(lesson.notebook.database), lesson.place)
        # Words that another conversation has said before are being said anew, so the last message is always read.
        before = next(filter(None, (self._readings.get((where, hash)) for hash in reversed(hashes[:-1]))), None)
        reading, heard = lesson.learn(before)
        self._readings.put((where, hashes[-1]), reading)
        for one in heard if lesson.ask else ():
            if lesson.is_new(one.index) and (one.to_forget or len(one.words) >= _SHORTEST_PROPOSABLE):
                self._propose(replace(lesson, notebook=replace(lesson.notebook, urgent=False)), one)

    def _propose(self, lesson: "Lesson", heard: "Heard") -> None:
        if len(self._proposals) >= _MOST_PROPOSALS:
            _log.warning("ctxfold learnt from a message without the summarizer, which is too far behind")
            return
        try:
            job = self._proposers.submit(_take_proposals, lesson, heard)
        except RuntimeError:  # the interpreter is shutting down
            _take_proposals(lesson, heard)
        else:
            self._proposals.add(job)
            job.add_done_callback(self._proposals.discard)


def _take_proposals(lesson: "Lesson", heard: "Heard") -> None:
    try:
        lesson.take_proposals(heard)
    except Exception as error:
        _warn(error)


def _warn(error: Exception) -> None:
    # Any other error's message could quote the conversation.
    cause = error if isinstance(error, StoreError) else type(error).__name__
    _log.warning("ctxfold could not learn from a call: %s", cause)


def _is_on_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


learner = Learner()
