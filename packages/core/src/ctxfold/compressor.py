"""The one object that programs and adapters use."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

from ctxfold.caches import replace
from ctxfold.engine.call import ModelCall
from ctxfold.engine.context_tools import answer, dialect_of, note_asker, runtime_of_asker
from ctxfold.engine.learning import learner
from ctxfold.engine.people import user_named_in
from ctxfold.engine.receipt import issued
from ctxfold.engine.request import prepare_request
from ctxfold.engine.runtime import Runtime, in_thread
from ctxfold.errors import SettingsError
from ctxfold.history.actions.context_tools import schemas
from ctxfold.ledger import tasks
from ctxfold.ledger.holdout import arm_of
from ctxfold.ledger.writer import writer
from ctxfold.memory import Memory
from ctxfold.providers import dialects
from ctxfold.providers.dialects import Dialect
from ctxfold.providers.dialects.model import Reply
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.text import tokens
from ctxfold.view import Host, View


class Compressor:
    """Makes a smaller view of a history before each model call. Safe to share between threads.

    Keyword arguments are the settings in docs/reference/settings.md.
    """

    def __init__(self, *, budget: int | None = None, store: Any = None, **settings: Any) -> None:
        loaded = Settings.load(budget=budget, store=store, **settings)
        self._runtime = Runtime(loaded, Database(loaded.store), loaded.retention_days)
        _ = self.memory  # an embedder that cannot work fails here, not in a request
        if loaded.download_vocabulary:
            tokens.download_vocabulary()

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    @property
    def memory(self) -> Memory:
        """All that is stored for this tenant and user. With no user, conversations get only what is shared."""
        return Memory(self._runtime.database, self._runtime.scope, self.settings)

    @property
    def tenant(self) -> str:
        return self._runtime.scope.tenant

    @property
    def user(self) -> str:
        """Empty if none was named."""
        return self._runtime.scope.user

    def for_tenant(self, tenant: str, user: str | None = None) -> Self:
        """The same compressor, with everything that it stores and reads scoped to a tenant and user."""
        if not str(tenant or "").strip() or "\0" in f"{tenant}{user}":
            raise SettingsError("tenant: needs a name, and neither it nor the user may hold a NUL character")
        return self._with(scope=Scope(str(tenant), "" if user is None else str(user)), names_a_person=None)

    def for_request(self, body: Mapping[str, Any]) -> Self:
        """The same compressor, for the user that a request names in `user`, `metadata.user_id` or `safety_identifier`.

        A user that was given to `for_tenant` stands.
        """
        user = "" if self.user or self._runtime.names_a_person is not None else user_named_in(body)
        return self.for_tenant(self.tenant, user) if user else self

    def with_settings(self, **changes: Any) -> Self:
        """The same compressor with some settings changed. It keeps the store's connection and the caches."""
        settings = self.settings.replace(**changes)
        other = self._with(settings=settings)
        if settings.store != self.settings.store:
            other = other._with(database=Database(settings.store), retention_days=settings.retention_days)
        if changes.keys() & {"embedder", "embedding_model"}:
            _ = other.memory
        return other

    def with_metadata(self, metadata: Mapping[str, Any] | None) -> Self:
        """The same compressor, for a request whose metadata may hold `ctxfold_task` and `ctxfold_outcome`."""
        return self._with(label=tasks.label_in(metadata))

    def routed(self, allowed: Callable[[str], bool] = lambda model: True) -> Self:
        """The same compressor with the `routing` setting in force, for a caller that acts on `Report.route`.

        A phase whose model is not `allowed` stays with the model that the call asks for.
        """
        return self._with(allowed=allowed)

    def task(self, name: str) -> AbstractContextManager[tasks.Task]:
        """Count the calls made inside a `with` block as one task."""
        return tasks.running(name, writer.end_task)

    def flush(self) -> None:
        """Wait until the ledger is written and all learning is done. A normal exit does so too."""
        learner.flush()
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
        if isinstance(messages, str | bytes | Mapping):
            raise TypeError("messages must be a list of messages; for a request body, use compress_request")
        host = host or Host(memory_in="user" if dialect == "anthropic" else "system")
        history, reader = list(messages), _dialect(dialect)
        runtime = self._for_call(history, reader, conversation_id)._runtime
        prepared = ModelCall(runtime, history, reader, bool(tools), host).prepare()
        return issued(runtime, prepared, reader, conversation_id)

    async def acompress(
        self,
        messages: Sequence[Any],
        *,
        tools: bool = False,
        conversation_id: str | None = None,
        dialect: str | Dialect[Any] = "chat",
        host: Host | None = None,
    ) -> View:
        return await in_thread(
            lambda: self.compress(messages, tools=tools, conversation_id=conversation_id, dialect=dialect, host=host)
        )

    def compress_request(
        self, body: Mapping[str, Any], dialect: str = "chat", *, tools: bool = False, conversation_id: str | None = None
    ) -> View:
        """The view of a request body, in `View.request`. `tools` adds the context tools, which the caller runs."""
        wire = dialects.named(dialect)
        runtime = self._for_call(body, wire, conversation_id)._runtime
        prepared = prepare_request(runtime, dict(body), wire, tools, Host())
        if tools and not self.user:
            note_asker(runtime, prepared)
        return issued(runtime, prepared, wire, conversation_id)

    async def acompress_request(
        self, body: Mapping[str, Any], dialect: str = "chat", *, tools: bool = False, conversation_id: str | None = None
    ) -> View:
        return await in_thread(
            lambda: self.compress_request(body, dialect, tools=tools, conversation_id=conversation_id)
        )

    def record_usage(
        self,
        view: View,
        usage: Any,
        *,
        reply: Sequence[Any] = (),
        retrieval: bool = False,
        model: str | None = None,
        cached: bool = False,
        cost: float | None = None,
    ) -> None:
        """Take the provider's own figures for a view.

        `reply` is the model's answer, as the messages that the next history will hold. It tells this conversation
        from others that open with the same words, so that each keeps the memory that it started with, and it
        tells the ledger whether a task ended. A reply that calls only the context tools is charged to ctxfold;
        `retrieval` says the same without one. `model` is the model that really answered, `cached` says that a
        response cache did, and `cost` is what the caller knows the call to have cost, in dollars.
        """
        if view._receipt:
            view._receipt.settle(
                Reply(reply, usage, model=str(model or ""), cached=cached, cost=cost), retrieval=retrieval
            )

    def tool_schemas(self, dialect: str = "chat") -> list[dict[str, Any]]:
        return schemas(dialects.named(dialect), self.settings)

    def call_tool(
        self, name: str, arguments: Any, messages: Sequence[Any], *, dialect: str | Dialect[Any] | None = None
    ) -> str:
        """The answer to a context tool's call. `messages` is the history, not the view.

        To reach the memory of a user that the request named, call this on `for_request(body)`.
        """
        history = list(messages)
        reader = _dialect(dialect or dialect_of(history))
        runtime = runtime_of_asker(self._runtime.serving(), arguments, history, reader)
        return answer(runtime, name, arguments, history, reader)

    def _with(self, **changes: Any) -> Self:
        other = copy.copy(self)
        other._runtime = replace(self._runtime, **changes)
        return other

    def _for_call(self, request: Any, dialect: Dialect[Any], conversation_id: str | None) -> Self:
        """Every model call starts here. `request` is a body or a list of messages."""
        named = self.for_request(request) if isinstance(request, Mapping) else self
        runtime = named._runtime.serving()
        settings, arm = runtime.settings, runtime.arm
        if settings.holdout and not (settings.observe or arm):  # in the control group, it only observes
            arm = arm_of(settings.holdout, runtime.scope, conversation_id, request, dialect)
            settings = settings.model_copy(update={"observe": bool(arm and arm.held_out)})
        return named if settings is named.settings else named._with(arm=arm, settings=settings)


def _dialect(dialect: str | Dialect[Any]) -> Dialect[Any]:
    return dialects.named(dialect) if isinstance(dialect, str) else dialect
