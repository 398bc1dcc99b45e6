"""The connection to the store: opened on first use, migrated, and left alone for a while after a failure."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

from sqlalchemy import (
    ClauseElement,
    Connection,
    Engine,
    Executable,
    Insert,
    StaticPool,
    Table,
    create_engine,
    event,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError

from ctxfold.errors import StoreError
from ctxfold.forks import Lock, before_fork, working
from ctxfold.store.address import Address
from ctxfold.store.migrations import applied, migrate

WAIT_SECONDS = 2
PAUSE_SECONDS = 5
_LOCK_TIMEOUT = f"lock_timeout = '{WAIT_SECONDS}s'"
_CHECKPOINT_MILLISECONDS = 100
_POOLED = "behind a pooler"
_FAILURES = (SQLAlchemyError, sqlite3.Error, OSError)


@dataclass(frozen=True)
class Scope:
    """Whose data it is. Every row carries both, and every read names them."""

    tenant: str = "default"
    user: str = ""


class Outcome(NamedTuple):
    rows: Sequence[Any]
    changed: int


class Database:
    def __init__(self, store: str) -> None:
        self.address = Address(store)
        self.url, self.is_sqlite, self.path = self.address.url, self.address.is_sqlite, self.address.path
        self._engine: Engine | None = None
        self._process = os.getpid()
        self._opening = Lock()
        # Threads queue here: SQLite's own busy handler sleeps, and an in-memory store has one connection.
        self._turn: AbstractContextManager[Any] = Lock() if self.is_sqlite else working
        self._paused_until = 0.0
        self._failure = ""

    @contextmanager
    def transaction(self, *, urgent: bool = False, atomic: bool = True) -> Iterator[Connection]:
        """Commits on leaving; any failure is a `StoreError`.

        An `urgent` caller is serving a request. After a failure it is refused at once for a few seconds,
        so that a store that hangs delays one call rather than all of them.
        Statements that need not be `atomic` together save two round trips to PostgreSQL.
        """
        with self._turn, self._failing_as_store_error(), self._ready(urgent).connect() as connection:
            is_pooled = _POOLED in connection.info
            if not (atomic or self.is_sqlite or is_pooled):
                connection.execution_options(isolation_level="AUTOCOMMIT")
            with connection.begin():
                if is_pooled:
                    connection.exec_driver_sql(f"SET LOCAL {_LOCK_TIMEOUT}")
                yield connection

    def exists(self) -> bool:
        """Whether ctxfold has made a store here. Unlike any other use, asking does not make one."""
        if self.is_sqlite and not (self.path and self.path.exists()):
            return False
        engine = create_engine(self.url) if self.is_sqlite else self._postgresql()
        try:
            with self._failing_as_store_error(), engine.connect() as connection:
                return bool(applied(connection))
        finally:
            engine.dispose()

    def run(self, statement: ClauseElement, values: dict[str, Any], *, urgent: bool = True) -> Outcome:
        """One statement that every call makes. On SQLite, SQLAlchemy would take longer than the database."""
        if not self.is_sqlite:
            with self.transaction(urgent=urgent, atomic=False) as connection:
                result = connection.execute(cast(Executable, statement), values)
                return Outcome(result.all(), 0) if result.returns_rows else Outcome((), result.rowcount)
        sql, constants = _for_sqlite(statement)
        with self._turn:
            try:
                with _own_connection(self._ready(urgent)) as committing:
                    cursor = committing.execute(sql, constants | values)
                    return Outcome(cursor.fetchall(), cursor.rowcount)
            except _FAILURES as error:
                self._fail(error)

    def _ready(self, urgent: bool) -> Engine:
        if urgent and time.monotonic() < self._paused_until:
            raise StoreError(self._failure)
        return self._engine if self._engine and self._process == os.getpid() else self._opened()

    @contextmanager
    def _failing_as_store_error(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            self._fail(error)

    def _fail(self, error: Exception) -> NoReturn:
        self._failure = f"Cannot use the store {self.address}: {self.address.cause_of(error)}"
        if not isinstance(error, IntegrityError | DataError):
            self._paused_until = time.monotonic() + PAUSE_SECONDS
        # A logged traceback would show the driver's own words, and with them parts of the URL.
        raise StoreError(self._failure) from (error if self.is_sqlite else None)

    def peek(self, statement: ClauseElement, values: dict[str, Any]) -> Sequence[Any]:
        """Read a SQLite file that may not be written, as in a sandbox. Nothing is migrated."""
        assert self.path
        # Without a log there is no writer, and SQLite could not make the files by which readers meet one.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        uri = f"{self.path.as_uri()}?{mode}"
        with self._failing_as_store_error(), closing(sqlite3.connect(uri, uri=True)) as connection:
            return connection.execute(_for_sqlite(statement)[0], values).fetchall()

    def insert_new(self, table: Table) -> Insert:
        """An insert that leaves an existing row as it is: the first writer wins."""
        return _insert_new(table, self.is_sqlite)

    def empty_log(self, seconds: float) -> bool:
        """SQLite's write-ahead log keeps what was deleted. False if another connection needs it for all that time."""
        deadline = time.monotonic() + seconds
        while self.path:
            with self.transaction() as connection:
                # While SQLite itself waits, it keeps every writer out.
                connection.exec_driver_sql(f"PRAGMA busy_timeout={_CHECKPOINT_MILLISECONDS}")
                try:
                    is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")
            if not is_busy:
                break
            if time.monotonic() >= deadline:
                return False
            time.sleep(_CHECKPOINT_MILLISECONDS / 500)
        return True

    def _opened(self) -> Engine:
        with self._opening:
            if self._engine is None:
                engine = self._sqlite() if self.is_sqlite else self._postgresql()
                weakref.finalize(self, _close, engine, os.getpid())
                migrate(engine)
                self._engine = engine
                if self.path:
                    _files.add(engine)
            elif self._process != os.getpid() and (self.path or not self.is_sqlite):
                self._engine.dispose(close=False)  # a forked worker must not share its parent's connections
            self._process = os.getpid()
            return self._engine

    def _sqlite(self) -> Engine:
        if self.path:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Exclusive, because closing a file that SQLite has open would drop this process's locks on it.
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        arguments = {"timeout": WAIT_SECONDS, "check_same_thread": False}
        engine = create_engine(self.url, poolclass=StaticPool, connect_args=arguments, hide_parameters=True)
        event.listen(engine, "connect", _prepare_sqlite)
        return engine

    def _postgresql(self) -> Engine:
        limits = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": WAIT_SECONDS * 1000}
        arguments = {name: value for name, value in limits.items() if name not in self.url.query}
        engine = create_engine(
            self.url, connect_args=arguments, pool_pre_ping=True, pool_timeout=WAIT_SECONDS, hide_parameters=True
        )
        event.listen(engine, "connect", _prepare_postgresql)
        return engine


_files: weakref.WeakSet[Engine] = weakref.WeakSet()


def _close_files() -> None:
    """SQLite would believe that a child holds its parent's file locks, and lose what it writes once the parent ends."""
    for engine in list(_files):
        engine.dispose()


before_fork(_close_files)


@cache
def _insert_new(table: Table, is_sqlite: bool) -> Insert:
    if is_sqlite:
        return table.insert().prefix_with("OR IGNORE")
    from sqlalchemy.dialects.postgresql import insert

    return insert(table).on_conflict_do_nothing().execution_options(preserve_rowcount=True)


def _own_connection(engine: Engine) -> sqlite3.Connection:
    """A SQLite engine has one. Checking it out of the pool would take as long as a statement."""
    entry = cast(StaticPool, engine.pool).connection
    if entry.driver_connection is None:  # it was invalidated
        engine.raw_connection().close()
    return cast(sqlite3.Connection, cast(StaticPool, engine.pool).connection.driver_connection)


@lru_cache(maxsize=256)
def _for_sqlite(statement: ClauseElement) -> tuple[str, dict[str, Any]]:
    compiled = statement.compile(dialect=sqlite.dialect(paramstyle="named"))
    return str(compiled), dict(compiled.params or {})


def _close(engine: Engine, process: int) -> None:
    engine.dispose(close=process == os.getpid())


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            # The switch to WAL ignores the busy timeout when two processes open a new store together.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA secure_delete=ON")


def _prepare_postgresql(connection: Any, record: Any) -> None:
    # A pooler such as PgBouncer reports a process id of its own making. It may hand each transaction to another
    # server connection, where a prepared statement is missing and a lasting setting would reach other clients.
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid:
        connection.execute(f"SET {_LOCK_TIMEOUT}")
    else:
        connection.prepare_threshold = None
        record.info[_POOLED] = True
    connection.commit()
