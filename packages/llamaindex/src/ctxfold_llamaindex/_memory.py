"""The chat memory."""

import asyncio
import json
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.memory import BaseMemory, Memory, SimpleComposableMemory
from llama_index.core.tools import BaseTool
from llama_index.core.utils import get_tokenizer
from pydantic import PrivateAttr, model_serializer

from ctxfold import Compressor, SettingsError, StoreError, adapter
from ctxfold.adapter import in_thread
from ctxfold_llamaindex import _building, _history, _integrations, _marks
from ctxfold_llamaindex._conversation import Conversation
from ctxfold_llamaindex._dialect import DIALECT
from ctxfold_llamaindex._history import FlushQueue, SessionStore, StoredChat, stored_chat_of
from ctxfold_llamaindex._llm import CtxfoldLLM
from ctxfold_llamaindex._messages import copies, is_reply
from ctxfold_llamaindex._tools import context_tools

_Input = str | ChatMessage | None

_OWN_FIELDS = {"session_id", "token_limit", "tokenizer_fn"}
_HOLDERS_FIELDS = {*Memory.model_fields, *SimpleComposableMemory.model_fields, "chat_store"} - _OWN_FIELDS
_UNREACHABLE = (
    "This process cannot reach the chat history or memory blocks of a CtxfoldMemory restored from a Context. "
    "Build that memory again and pass it as `memory=`."
)

_log = logging.getLogger("ctxfold")


class CtxfoldMemory(BaseMemory):
    """A chat memory whose `get` gives a compressed view, and whose `get_all` gives the whole history."""

    _state: Conversation | dict[str, Any]
    """After `from_dict`, only a description until the memory is used."""
    _lender: _marks.Lender = PrivateAttr(default_factory=_marks.Lender)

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
        chat_store_key: str | None = None,
        context_tools: bool = False,
        summarize_prompt: str | None = None,
        tokenizer_fn: object = None,
        count_initial_tokens: object = None,
        **options: Any,
    ) -> None:
        """The manual explains the arguments. `options` are `memory`, or those of LlamaIndex's memories."""
        super().__init__()
        _building.check_kinds(compressor=compressor, llm=llm, memory=options.get("memory"))
        if None not in (session_id, chat_store_key) and session_id != chat_store_key:
            raise SettingsError("session_id and chat_store_key both name the history: give only one")
        wrapper, model = (llm, llm.llm) if isinstance(llm, CtxfoldLLM) else (None, llm)
        scoped = compressor or (wrapper.compressor if wrapper else Compressor())
        if tenant is not None or user is not None:
            scoped = scoped.for_tenant(scoped.tenant if tenant is None else tenant, user)
        key, limit = chat_store_key if session_id is None else session_id, _building.checked_limit(token_limit)
        holder = _building.holder_for(scoped, key, limit, options)
        primary = getattr(holder, "primary_memory", holder)
        key = key or getattr(primary, "session_id", None) or getattr(primary, "chat_store_key", None)
        conversation = Conversation(
            scoped,
            str(key or uuid.uuid4()),
            holder,
            _integrations.host_for(model) if model else adapter.Host(),
            limit,
            has_own_compressor=bool(compressor or wrapper),
            expects_wrapper=bool(wrapper),
            has_tools=context_tools,
            summarizer=_summarizer(model, summarize_prompt) if model and summarize_prompt else None,
            stated_window=model.metadata.context_window if model else None,
        )
        if wrapper:
            conversation.hand_over(wrapper.compressor, conversation.host, _integrations.parameters(wrapper.llm, {}))
        self._state = _building.registered(conversation)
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
        return self._conversation.session_id

    chat_store_key = session_id

    @property
    def token_limit(self) -> int:
        conversation = self._conversation
        return conversation.token_limit or adapter.budget_of(conversation.compressor, conversation.host)

    @token_limit.setter
    def token_limit(self, value: int) -> None:
        self._conversation.set_limit(_building.checked_limit(value))
        if isinstance(holder := self._conversation.holder, Memory):
            holder.token_limit = self.token_limit

    @property
    def tokenizer_fn(self) -> Callable[[str], list[Any]]:
        """SimpleChatEngine tells `get` the size of its system prompt only if the memory has this."""
        return get_tokenizer()

    def __getattr__(self, name: str) -> Any:
        """`chat_store`, `memory_blocks` and the like are those of the memory that holds the history."""
        if name not in _HOLDERS_FIELDS:
            return super().__getattr__(name)  # type: ignore[misc]
        if name == "chat_store" and (stored := stored_chat_of(self._conversation.holder)):
            return SessionStore(chat=stored)
        return getattr(self._holder_with(name), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _HOLDERS_FIELDS:
            setattr(self._holder_with(name), name, value)
        else:
            super().__setattr__(name, value)

    def tools(self) -> list[BaseTool]:
        """The context tools, to give to the agent. From now on this memory's views refer to them."""
        self._conversation.has_tools = True
        return context_tools(self._conversation.compressor, self._conversation.host)

    def get(self, input: _Input = None, initial_token_count: int = 0, **kwargs: Any) -> list[ChatMessage]:
        conversation, text = self._conversation, input.content if isinstance(input, ChatMessage) else input
        history = _history.read(conversation.holder, text, kwargs)
        return self._lender.handed_out(conversation.view(history, text, initial_token_count), is_next_round=bool(text))

    async def aget(self, input: _Input = None, initial_token_count: int = 0, **kwargs: Any) -> list[ChatMessage]:
        conversation, text = self._conversation, input.content if isinstance(input, ChatMessage) else input
        history = await _history.aread(conversation.holder, text, kwargs)
        view = await in_thread(conversation.view, history, text, initial_token_count)
        return self._lender.handed_out(view, is_next_round=bool(text))

    def get_token_count(self) -> int:
        return sum(DIALECT.read(message).tokens for message in self.get())

    def get_all(self) -> list[ChatMessage]:
        return copies(self._conversation.holder.get_all())

    async def aget_all(self) -> list[ChatMessage]:
        return await asyncio.to_thread(copies, await self._conversation.holder.aget_all())

    def put(self, message: ChatMessage) -> None:
        self.put_messages([message])

    async def aput(self, message: ChatMessage) -> None:
        await self.aput_messages([message])

    def put_messages(self, messages: list[ChatMessage]) -> None:
        with self._writing() as holder:
            holder.put_messages(copies(messages))
        self._conversation.note_stored(messages)

    async def aput_messages(self, messages: list[ChatMessage]) -> None:
        with self._writing() as holder:
            await holder.aput_messages(copies(messages))
        if any(map(is_reply, messages)):
            await asyncio.to_thread(self._conversation.note_stored, messages)

    def set(self, messages: list[ChatMessage]) -> None:
        with self._writing() as holder:
            holder.set(_marks.as_history(messages))

    async def aset(self, messages: list[ChatMessage]) -> None:
        with self._writing() as holder:
            await holder.aset(await asyncio.to_thread(_marks.as_history, messages))

    def reset(self) -> None:
        with self._writing() as holder:
            holder.reset()

    async def areset(self) -> None:
        with self._writing() as holder:
            await holder.areset()

    @model_serializer(mode="plain")
    def custom_model_dump(self) -> dict[str, Any]:  # type: ignore[override]
        description = self._state if isinstance(self._state, dict) else _building.description_of(self._state)
        return {**description, "class_name": self.class_name()}

    @classmethod
    def from_dict(cls, data: dict[str, Any], **kwargs: Any) -> Self:
        """The history is looked for on first use, by when the program may have built its memory again."""
        if "place" not in data:
            return cls(**{**_building.arguments_in(data), **kwargs})
        memory = cls.model_construct()
        memory._state = {**data, **kwargs}
        return memory

    def to_string(self) -> str:
        """Unlike `to_dict`, which only names the history, this holds all of it."""
        return json.dumps(_building.copy_of(self._conversation))

    @classmethod
    def from_string(cls, json_str: str, **kwargs: Any) -> Self:
        """Also opens what LlamaIndex's buffers saved. `kwargs` go to the constructor."""
        return cls.from_dict(json.loads(json_str.removeprefix("\ufeff")), **kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    def __bool__(self) -> bool:
        """An agent replaces a false memory with the one that was passed to `run`."""
        try:
            return bool(self._conversation)
        except StoreError as error:
            _log.warning("%s", error)
            return False

    @property
    def _conversation(self) -> Conversation:
        if not isinstance(state := self._state, dict):
            return state
        if not (found := _building.described_by(state)):
            raise StoreError(_UNREACHABLE)
        self._state = found
        return found

    def _holder_with(self, field: str) -> BaseMemory:
        conversation = self._conversation
        if isinstance(stored := conversation.holder, StoredChat) and field in Memory.model_fields:
            compressor, key, limit = conversation.compressor, conversation.session_id, conversation.token_limit
            conversation.holder = _building.holder_for(compressor, key, limit, {"chat_store": FlushQueue(chat=stored)})
        if not hasattr(holder := conversation.holder, field):
            raise AttributeError(
                f"{field}: this history is in a {type(holder).__name__}, which has none. "
                "Use get_all() and set() for its messages, or wrap a memory that has one: CtxfoldMemory(memory=...)"
            )
        return holder

    @contextmanager
    def _writing(self) -> Iterator[BaseMemory]:
        try:
            yield self._conversation.holder
        except Exception as error:
            # Streaming chat engines write from a thread or task of their own, where an exception can go unseen.
            cause = error if isinstance(error, StoreError) else type(error).__name__
            _log.error("ctxfold could not store the chat history: %s", cause)
            raise


def _summarizer(llm: LLM, instruction: str) -> Callable[[str], str]:
    def summarize(prompt: str) -> str:
        messages = [ChatMessage(instruction, role=llm.metadata.system_role), ChatMessage(prompt)]
        return llm.chat(messages).message.content or ""

    return summarize
