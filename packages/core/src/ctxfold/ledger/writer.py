"""The thread that writes the ledger and expires old data, so that no request waits for either."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from ctxfold.errors import StoreError
from ctxfold.forks import Lock, after_fork, may_be_terminated
from ctxfold.ledger.entry import CallRecord, RequestOutline
from ctxfold.ledger.posting import post
from ctxfold.ledger.tasks import Task
from ctxfold.store import Database, retention
from ctxfold.store.ledger import Ledger

_TICK_SECONDS = 0.1
_IDLE_TICKS = 100
_RETRY_SECONDS = 15
_BATCH = 20  # requests queue behind a transaction on SQLite, so each is short
_MOST_QUEUED = 250  # each holds its prompt, and is lost if the process is killed
_MOST_WAITING = 20_000  # for a store that fails
_EXPIRY_CHECK_SECONDS = 3_600
_EXPIRY_AT_EXIT_SECONDS = 0.25  # so that a store used only by short scripts expires too

_log = logging.getLogger("ctxfold")


@dataclass
class _Backlog:
    """What one store has yet to take."""

    items: dict[CallRecord, None] = field(default_factory=dict)
    retry_at: float = 0
    failing: bool = False
    overflowed: bool = False
    expiry: Iterator[object] | None = None


class _Refused(Exception):
    """Carries an error past `Database.transaction`, which would otherwise pause the store for requests too."""


class Writer:
    def __init__(self) -> None:
        self._reset()
        after_fork(self._reset)  # a child must not write its parent's entries again

    def _reset(self) -> None:
        self._queue: deque[CallRecord] = deque()
        self._backlogs: dict[Database, _Backlog] = {}
        self._expiry_checked: WeakKeyDictionary[Database, float] = WeakKeyDictionary()
        self._starting = Lock()
        self._writing = Lock()
        self._running = False

    def submit(self, entry: CallRecord) -> None:
        with self._starting:
            self._queue.append(entry)
            crowded = len(self._queue) > _MOST_QUEUED or may_be_terminated()
            start, self._running = not self._running, True
        if start:
            try:
                # Not a daemon: Python then waits for it at exit, even in a worker that skips `atexit`.
                if not threading.main_thread().is_alive():
                    raise RuntimeError("the interpreter is shutting down")
                threading.Thread(target=self._run, name="ctxfold-ledger", daemon=False).start()
            except RuntimeError:
                self._running, crowded = False, True
        if crowded:
            self._write_all(patient=True)

    def set_cost(self, entry: CallRecord, dollars: float) -> None:
        entry.logged_cost = dollars
        if entry.response and not entry.response.cost:  # a response that is yet to come submits the entry itself
            self.submit(entry)

    def end_task(self, task: Task) -> None:
        if task._last_call:
            self.submit(replace(task._last_call, ending=task.outcome, seen=RequestOutline(), recorder=None))

    def flush(self) -> None:
        """Write all that has been submitted, and finish any expiry that is under way."""
        with self._writing:
            self._write_all(patient=False)
            while self._expire_a_little():
                pass

    def _run(self) -> None:
        idle = 0
        while True:
            time.sleep(_TICK_SECONDS)
            exiting = not threading.main_thread().is_alive()
            idle = 0 if self._queue or self._backlogs else idle + 1
            self._write_all(patient=not exiting)
            until = time.monotonic() + (_EXPIRY_AT_EXIT_SECONDS if exiting else _TICK_SECONDS / 10)
            while self._expire_a_little() and time.monotonic() < until:
                pass
            with self._starting:
                if not self._queue and (exiting or idle > _IDLE_TICKS):
                    self._running = False
                    return

    def _write_all(self, patient: bool) -> None:
        with self._writing:
            for _ in range(len(self._queue)):
                with _logged("record a call"):
                    self._take(self._queue.popleft())
            for database, backlog in list(self._backlogs.items()):
                if not patient or time.monotonic() >= backlog.retry_at:
                    self._write(database, backlog)
                if not (backlog.items or backlog.expiry):
                    del self._backlogs[database]

    def _take(self, entry: CallRecord) -> None:
        backlog = self._backlogs.setdefault(entry.database, _Backlog())
        # No command can read a store in memory, so a ledger there would only grow.
        is_readable = entry.database.path or not entry.database.is_sqlite
        if backlog.failing and len(backlog.items) >= _MOST_WAITING and entry not in backlog.items:
            if not backlog.overflowed:
                _log.warning("ctxfold leaves calls out of its ledger until the store works again")
            backlog.overflowed = True
        elif is_readable:
            entry.outline()
            if backlog.failing:  # a trace holds the whole prompt, which is too much to keep waiting
                entry.recorder = None
            backlog.items[entry] = None
        if entry.at - self._expiry_checked.get(entry.database, -_EXPIRY_CHECK_SECONDS) >= _EXPIRY_CHECK_SECONDS:
            self._expiry_checked[entry.database] = entry.at
            backlog.expiry = backlog.expiry or retention.when_due(entry.database, entry.retention_days, entry.at)

    def _write(self, database: Database, backlog: _Backlog) -> None:
        items, size = deque(backlog.items), _BATCH
        while items:
            batch = [items[at] for at in range(min(size, len(items)))]
            try:
                _commit(database, batch)
            except Exception as error:
                cause = error.__cause__ if isinstance(error, _Refused | StoreError) else error
                if isinstance(error, StoreError) or _is_the_stores_fault(cause):
                    if not backlog.failing:
                        reason = error if isinstance(error, StoreError) else getattr(cause, "orig", cause)
                        _log.warning("ctxfold cannot write its ledger, and will try again: %s", reason)
                    backlog.failing, backlog.retry_at = True, time.monotonic() + _RETRY_SECONDS
                    backlog.expiry = None
                    return
                if len(batch) > 1:
                    size = 1  # to find the entry at fault
                    continue
                _log.warning("ctxfold left a call out of its ledger", exc_info=cause)
            for _ in batch:
                del backlog.items[items.popleft()]
            time.sleep(0)  # lets a waiting request take the store
        backlog.failing = backlog.overflowed = False

    def _expire_a_little(self) -> bool:
        with self._writing:
            busy = [backlog for backlog in self._backlogs.values() if backlog.expiry]
            for backlog in busy:
                steps, backlog.expiry = backlog.expiry, None
                with _logged("expire old data"), suppress(StopIteration):
                    next(steps or iter(()))
                    backlog.expiry = steps
            return bool(busy)


def _commit(database: Database, batch: Sequence[CallRecord]) -> None:
    with database.transaction() as connection:
        try:
            ledger = Ledger(connection)
            for entry in batch:
                post(ledger, entry)
            ledger.close()
        except Exception as error:
            raise _Refused from error
    for entry in batch:
        entry.written = True


def _is_the_stores_fault(error: BaseException | None) -> bool:
    return isinstance(error, DBAPIError) and not isinstance(error, DataError | IntegrityError)


@contextmanager
def _logged(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _log.warning("ctxfold could not %s: %s", doing, error, exc_info=not isinstance(error, StoreError))


writer = Writer()
