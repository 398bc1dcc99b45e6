"""The one object that programs and adapters use."""

import asyncio
import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self

from ctxfold import dialects
from ctxfold.dialects import Dialect
from ctxfold.dialects.usage import usage_of
from ctxfold.engine.answer import answer
from ctxfold.engine.call import ModelCall
from ctxfold.engine.request import request_view
from ctxfold.engine.runtime import Runtime
from ctxfold.errors import SettingsError
from ctxfold.ledger import tasks
from ctxfold.ledger.account import Account, end_task
from ctxfold.ledger.writer import writer
from ctxfold.memory import Memory
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.tools.schemas import schemas
from ctxfold.view import Host, View

_log = logging.getLogger("ctxfold")


class Compressor:
    """Makes a smaller view of a history before each model call. Safe to share between threads.

    Keyword arguments are the settings in docs/settings.md.
    """

    def __init__(self, *, budget: int | None = None, store: Any = None, **settings: Any) -> None:
        loaded = Settings.load(budget=budget, store=store, **settings)
        self._runtime = Runtime(loaded, Database(loaded.store))
        self._label = tasks.Label()
        self._retention_days = loaded.retention_days
        _ = self.memory  # an embedder that cannot work fails here, not in a request

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    @property
    def memory(self) -> Memory:
        return self._runtime.memory

    def for_tenant(self, tenant: str, user: str | None = None) -> Self:
        """The same compressor, with everything that it stores and reads scoped to a tenant and user."""
        if not str(tenant or "").strip() or "\0" in f"{tenant}{user}":
            raise SettingsError("tenant: needs a name, and neither it nor the user may hold a NUL character")
        return self._with(scope=Scope(str(tenant), "" if user is None else str(user)))

    def with_settings(self, **changes: Any) -> Self:
        """The same compressor with some settings changed. It keeps the store's connection and the caches."""
        settings = self.settings.replace(**changes)
        database = self._runtime.database if settings.store == self.settings.store else Database(settings.store)
        other = self._with(settings=settings, database=database)
        if database is not self._runtime.database:  # expiry covers a whole store, so no variant may hasten it
            other._retention_days = settings.retention_days
        if changes.keys() & {"embedder", "embedding_model"}:
            _ = other.memory
        return other

    def with_metadata(self, metadata: Mapping[str, Any] | None) -> Self:
        """The same compressor, for a request whose metadata may hold `ctxfold_task` and `ctxfold_outcome`."""
        other = copy.copy(self)
        other._label = tasks.label_in(metadata)
        return other

    def routed(self, allowed: Callable[[str], bool] = lambda model: True) -> Self:
        """The same compressor with the `routing` setting in force, for a caller that acts on `Report.route`.

        A phase whose model is not `allowed` stays with the model that the call asks for.
        """
        return self._with(allowed=allowed)

    def task(self, name: str) -> AbstractContextManager[tasks.Task]:
        """Count the calls made inside a `with` block as one task."""
        return tasks.running(name, end_task)

    def flush(self) -> None:
        """Wait until the ledger is written. A normal exit does so too."""
        writer.flush()

    def compress(
        self,
        messages: Sequence[Any],
        *,
        tools: bool = False,
        conversation_id: str | None = None,
        dialect: str | Dialect[Any] = "chat",
        host: Host | None = None,
    ) -> View:
        """The view of a whole history. `tools` says that the caller offers and runs the context tools."""
        call = self._call(messages, tools, dialect, host)
        return self._reported(call.view(), conversation_id, call.dialect)

    async def acompress(
        self,
        messages: Sequence[Any],
        *,
        tools: bool = False,
        conversation_id: str | None = None,
        dialect: str | Dialect[Any] = "chat",
        host: Host | None = None,
    ) -> View:
        call = self._call(messages, tools, dialect, host)
        call.loop = asyncio.get_running_loop()
        return await asyncio.to_thread(lambda: self._reported(call.view(), conversation_id, call.dialect))

    def compress_request(
        self, body: Mapping[str, Any], dialect: str = "chat", *, tools: bool = False, conversation_id: str | None = None
    ) -> View:
        """The view of a request body, in `View.request`. `tools` adds the context tools, which the caller runs."""
        return self._request(body, dialect, tools, conversation_id, None)

    async def acompress_request(
        self, body: Mapping[str, Any], dialect: str = "chat", *, tools: bool = False, conversation_id: str | None = None
    ) -> View:
        return await asyncio.to_thread(self._request, body, dialect, tools, conversation_id, asyncio.get_running_loop())

    def record_usage(self, view: View, usage: Any, *, reply: Sequence[Any] = (), retrieval: bool = False) -> None:
        """Take the provider's own figures for a view.

        `reply` is the model's answer, as the messages that the next history will hold. It tells this conversation
        from others that open with the same words, so that each keeps the memory that it started with, and it
        tells the ledger whether a task ended. A reply that calls only the context tools is charged to ctxfold;
        `retrieval` says the same without one.
        """
        try:
            report, figures = view.report, usage_of(usage)
            if view._account:
                view._account.settle(figures, reply, retrieval)
            if not report.observed:
                self._runtime.calibrate(report.model, report.tokens_after, figures.input)
            if reply and view._opening:
                call, state = view._opening
                call.bind(state, reply)
        except Exception:
            _log.warning("ctxfold could not record a call's usage", exc_info=True)

    def tool_schemas(self, dialect: str = "chat") -> list[dict[str, Any]]:
        return schemas(dialects.named(dialect), self.settings.remember)

    def call_tool(
        self, name: str, arguments: Any, messages: Sequence[Any], *, dialect: str | Dialect[Any] = "chat"
    ) -> str:
        """The answer to a context tool's call. `messages` is the history, not the view."""
        return answer(self._runtime, name, arguments, list(messages), _dialect(dialect))

    def _with(self, **changes: Any) -> Self:
        other = copy.copy(self)
        other._runtime = replace(self._runtime, **changes)
        return other

    def _call(self, messages: Sequence[Any], tools: bool, dialect: str | Dialect[Any], host: Host | None) -> ModelCall:
        if isinstance(messages, str | bytes | Mapping):
            raise TypeError("messages must be a list of messages; for a request body, use compress_request")
        host = host or Host(memory_in="user" if dialect == "anthropic" else "system")
        return ModelCall(self._runtime, list(messages), _dialect(dialect), bool(tools), host)

    def _request(
        self,
        body: Mapping[str, Any],
        dialect: str,
        tools: bool,
        conversation_id: str | None,
        loop: asyncio.AbstractEventLoop | None,
    ) -> View:
        wire, request = dialects.named(dialect), dict(body)
        try:
            view = request_view(self._runtime, request, wire, tools, loop)
        except Exception as error:
            _log.warning("ctxfold left a request unchanged after a fault", exc_info=True)
            view = View([], Report(failed=type(error).__name__), request)
        return self._reported(view, conversation_id, wire)

    def _reported(self, view: View, conversation_id: str | None, dialect: Dialect[Any]) -> View:
        label, block = tasks.in_force(self._label)
        report, account = replace(view.report, conversation_id=conversation_id, task=label.task or None), None
        try:
            if view.messages or report.failed:
                where = self._runtime.database, self._runtime.scope, self.settings
                account = Account(*where, self._retention_days, report, view._trace, dialect, label, block)
        except Exception:
            _log.warning("ctxfold could not record a call", exc_info=True)
        view = replace(view, report=report, _trace=None, _account=account)
        try:
            if self.settings.on_report:
                self.settings.on_report(view.report)
        except Exception:
            _log.warning("ctxfold's on_report callback failed", exc_info=True)
        return view


def _dialect(dialect: str | Dialect[Any]) -> Dialect[Any]:
    return dialects.named(dialect) if isinstance(dialect, str) else dialect
