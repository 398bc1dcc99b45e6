"""The chat memory."""

import asyncio
import inspect
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.memory import BaseMemory, ChatMemoryBuffer, Memory
from llama_index.core.storage.chat_store import BaseChatStore
from llama_index.core.tools import BaseTool
from llama_index.core.utils import get_tokenizer
from pydantic import PrivateAttr, model_serializer

from ctxfold import Compressor, SettingsError, StoreError, adapter
from ctxfold_llamaindex import _arguments, _handover, _history, _host, _revival
from ctxfold_llamaindex._conversation import Conversation
from ctxfold_llamaindex._handover import plain
from ctxfold_llamaindex._llm import CtxfoldLLM
from ctxfold_llamaindex._stored import StoredChat
from ctxfold_llamaindex._tools import context_tools

_UNREACHABLE = (
    "This process cannot reach the chat history of a CtxfoldMemory restored from a Context. "
    "Build that memory again and pass it as `memory=`."
)

_log = logging.getLogger("ctxfold")


class CtxfoldMemory(BaseMemory):
    """A chat memory whose `get` gives a compressed view, and whose `get_all` gives the whole history."""

    _conversation: Conversation | None = PrivateAttr(None)
    _description: dict[str, Any] = PrivateAttr(default_factory=dict)

    def __init__(
        self,
        *,
        compressor: Compressor | None = None,
        session_id: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        token_limit: int | None = None,
        chat_history: Sequence[ChatMessage] | None = None,
        llm: LLM | None = None,
        memory: BaseMemory | None = None,
        chat_store: Any = None,
        chat_store_key: str | None = None,
        context_tools: bool = False,
        tokenizer_fn: object = None,
        **memory_options: Any,
    ) -> None:
        """docs/llamaindex.md explains the arguments. `memory_options` are those of LlamaIndex's `Memory`."""
        super().__init__()
        _arguments.check_kinds(compressor=compressor, llm=llm, memory=memory)
        if None not in (session_id, chat_store_key) and session_id != chat_store_key:
            raise SettingsError("session_id and chat_store_key both name the history: give only one")
        chosen = compressor or (llm.compressor if isinstance(llm, CtxfoldLLM) else None)
        scoped = _scoped(chosen or Compressor(), tenant, user, token_limit)
        key = chat_store_key if session_id is None else session_id
        keeper = _users_keeper(memory, chat_store, key, token_limit, memory_options)
        if key is None:
            key = getattr(keeper, "session_id", None) or getattr(keeper, "chat_store_key", None) or str(uuid.uuid4())
        host = _host.host_for(llm) if llm else adapter.Host()
        if keeper is None:
            keeper = StoredChat.from_defaults(scoped, str(key))
        self._conversation = Conversation(
            scoped, str(key), keeper, host, token_limit, chosen is not None, isinstance(llm, CtxfoldLLM), context_tools
        )
        _revival.register(self._conversation)
        if chat_history is not None:
            self.set(list(chat_history))

    @classmethod
    def from_defaults(cls, first: str | Sequence[ChatMessage] | None = None, /, **kwargs: Any) -> Self:
        """Takes the constructor's arguments. `first` is `Memory`'s session id or `ChatMemoryBuffer`'s history."""
        named: dict[str, Any] = {"session_id" if isinstance(first, str) else "chat_history": first}
        return cls(**kwargs) if first is None else cls(**named, **kwargs)

    @classmethod
    def class_name(cls) -> str:
        return "CtxfoldMemory"

    @property
    def session_id(self) -> str:
        return self._ctxfold_conversation.session_id

    @property
    def chat_store_key(self) -> str:
        return self.session_id

    @property
    def token_limit(self) -> int:
        conversation = self._ctxfold_conversation
        return adapter.budget_of(conversation.compressor, conversation.host)

    @property
    def tokenizer_fn(self) -> Callable[[str], list[Any]]:
        """SimpleChatEngine tells `get` the size of its system prompt only if the memory has this."""
        return get_tokenizer()

    def tools(self) -> list[BaseTool]:
        """The context tools, to give to the agent. From now on this memory's views refer to them."""
        conversation = self._ctxfold_conversation
        conversation.has_tools = True
        return context_tools(conversation.compressor, conversation.host)

    def get(self, input: str | None = None, initial_token_count: int = 0, **kwargs: Any) -> list[ChatMessage]:
        conversation = self._ctxfold_conversation
        history = _history.read(conversation.keeper, input, kwargs)
        ticket = conversation.hand_out(history, input, initial_token_count, None)
        _handover.note_in_context(ticket)
        return ticket.messages()

    async def aget(self, input: str | None = None, initial_token_count: int = 0, **kwargs: Any) -> list[ChatMessage]:
        conversation, loop = self._ctxfold_conversation, asyncio.get_running_loop()
        history = await _history.aread(conversation.keeper, input, kwargs)
        ticket = await asyncio.to_thread(conversation.hand_out, history, input, initial_token_count, loop)
        _handover.note_in_context(ticket)
        return await asyncio.to_thread(ticket.messages)

    def get_all(self) -> list[ChatMessage]:
        return _copies(self._ctxfold_conversation.keeper.get_all())

    async def aget_all(self) -> list[ChatMessage]:
        return await asyncio.to_thread(_copies, await self._ctxfold_conversation.keeper.aget_all())

    def put(self, message: ChatMessage) -> None:
        self.put_messages([message])

    async def aput(self, message: ChatMessage) -> None:
        await self.aput_messages([message])

    def put_messages(self, messages: list[ChatMessage]) -> None:
        with self._writing() as conversation:
            conversation.keeper.put_messages(_copies(messages))
        conversation.note_stored(messages)

    async def aput_messages(self, messages: list[ChatMessage]) -> None:
        with self._writing() as conversation:
            await conversation.keeper.aput_messages(await asyncio.to_thread(_copies, messages))
        await asyncio.to_thread(conversation.note_stored, messages)

    def set(self, messages: list[ChatMessage]) -> None:
        with self._writing() as conversation:
            conversation.keeper.set(_copies(messages))

    async def aset(self, messages: list[ChatMessage]) -> None:
        with self._writing() as conversation:
            await conversation.keeper.aset(await asyncio.to_thread(_copies, messages))

    def reset(self) -> None:
        with self._writing() as conversation:
            conversation.keeper.reset()

    async def areset(self) -> None:
        with self._writing() as conversation:
            await conversation.keeper.areset()

    @model_serializer(mode="plain")
    def custom_model_dump(self) -> dict[str, Any]:  # type: ignore[override]
        described = _revival.described(self._conversation) if self._conversation else self._description
        return {**described, "class_name": self.class_name()}

    @classmethod
    def from_dict(cls, data: dict[str, Any], **kwargs: Any) -> Self:
        """The history is looked for on first use, by when the program may have built its memory again."""
        memory = cls.model_construct()
        memory._description = {**data, **kwargs}
        return memory

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    def __bool__(self) -> bool:
        """An agent replaces a false memory with the one that was passed to `run`."""
        if self._found() is None:
            _log.warning(_UNREACHABLE)
        return self._conversation is not None

    def _found(self) -> Conversation | None:
        self._conversation = self._conversation or _revival.revived(self._description)
        return self._conversation

    @property
    def _ctxfold_conversation(self) -> Conversation:
        if (conversation := self._found()) is None:
            raise StoreError(_UNREACHABLE)
        return conversation

    @contextmanager
    def _writing(self) -> Iterator[Conversation]:
        try:
            yield self._ctxfold_conversation
        except Exception as error:
            # Streaming chat engines write from a thread or task of their own, where an exception can go unseen.
            cause = error if isinstance(error, StoreError) else type(error).__name__
            _log.error("ctxfold could not store the chat history: %s", cause)
            raise


def _copies(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    return [plain(message) for message in messages]


def _scoped(compressor: Compressor, tenant: str | None, user: str | None, token_limit: int | None) -> Compressor:
    if tenant is not None or user is not None:
        compressor = compressor.for_tenant(compressor.tenant if tenant is None else tenant, user)
    try:
        return compressor if token_limit is None else compressor.with_settings(budget=token_limit)
    except SettingsError as error:
        raise SettingsError(str(error).replace("budget", "token_limit")) from None


def _users_keeper(
    memory: BaseMemory | None, chat_store: Any, key: str | None, token_limit: int | None, options: dict[str, Any]
) -> BaseMemory | None:
    """The memory to keep the history in, if the arguments ask for a place other than ctxfold's store."""
    _arguments.refuse_unknown(options.keys() - inspect.signature(Memory.from_defaults).parameters.keys())
    if memory is not None:
        if chat_store is not None or options:
            raise SettingsError(f"memory: already has its own {', '.join(options) or 'chat_store'}")
        return memory._ctxfold_conversation.keeper if isinstance(memory, CtxfoldMemory) else memory
    if isinstance(chat_store, BaseChatStore):
        return ChatMemoryBuffer.from_defaults(chat_store=chat_store, chat_store_key=key or "chat_history", **options)
    if chat_store is None and not options:
        return None
    limit: dict[str, Any] = {"token_limit": token_limit} if token_limit else {}
    return Memory.from_defaults(session_id=key, chat_store=chat_store, **limit, **options)
