"""Where a history is held: in ctxfold's store, behind LlamaIndex's interfaces, or in any memory. And reading it."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import fsspec  # type: ignore[import-untyped]
from llama_index.core.base.llms.types import ChatMessage, ContentBlock, MessageRole
from llama_index.core.memory import BaseMemory, Memory
from llama_index.core.storage.chat_store import BaseChatStore, SimpleChatStore
from llama_index.core.storage.chat_store.base_db import AsyncDBChatStore, MessageStatus
from pydantic import ConfigDict, Field, model_serializer
from pydantic_core import to_jsonable_python

from ctxfold import Compressor, StoreError
from ctxfold.adapter import StoredHistory
from ctxfold_llamaindex._dialect import DIALECT, is_speech
from ctxfold_llamaindex._messages import StoredMessage, changed, copies, is_system

# Opens the history that CtxfoldLLM compresses, in place of however many system messages. It also keeps the wrapper's
# decisions apart from those of a memory alone, which sees neither the system prompt nor the tools.
HEAD = ChatMessage(role=MessageRole.SYSTEM)

_ACTIVE, _ARCHIVED = MessageStatus.ACTIVE, MessageStatus.ARCHIVED


@dataclass(frozen=True)
class History:
    head: list[ChatMessage]
    """System messages and memory blocks. They may change on any call, so no fold depends on them."""
    messages: list[ChatMessage]
    user_blocks: list[ContentBlock] = field(default_factory=list)
    """Memory blocks that belong in the newest user message."""
    stored: Sequence[ChatMessage] = ()
    """The messages as their memory held them. A chat store goes on adding to the list that it gave."""

    @classmethod
    def of(cls, messages: Sequence[ChatMessage]) -> Self:
        head = list(takewhile(is_system, messages))
        return cls(head, list(messages[len(head) :]), stored=list(messages))

    def fixed_text(self) -> str:
        blocks = [block for message in self.head for block in message.blocks] + self.user_blocks
        return "\n".join(block.text for block in blocks if block.block_type == "text" and block.text)

    def newest_turns(self, room: int) -> Self:
        """The whole turns that fit, and the last one in any case."""
        start, room = len(self.messages), room - DIALECT.read(ChatMessage(self.fixed_text())).text_tokens
        for at in reversed(range(start)):
            room -= DIALECT.read(self.messages[at]).tokens
            if room < 0 and start < len(self.messages):
                break
            if at == 0 or self.messages[at].role == MessageRole.USER:
                start = at
        return replace(self, messages=self.messages[start:])

    def with_user_blocks(self, view: list[ChatMessage]) -> list[ChatMessage]:
        """`view` with those blocks put before the last of the user's words in this history."""
        if not self.user_blocks:
            return view
        words = next((one.content for one in reversed(self.messages) if is_speech(one)), None)
        for at, message in reversed(list(enumerate(view))):
            if words and is_speech(message) and words in (message.content or ""):
                return [*view[:at], changed(message, blocks=[*self.user_blocks, *message.blocks]), *view[at + 1 :]]
        return [*view, ChatMessage(self.user_blocks)]


class StoredChat(BaseMemory):
    """One session's messages. It reads each once and gives the same objects again, so copy what you hand out."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    compressor: Compressor
    session_id: str
    history: StoredHistory[Any]
    """Messages, and integers that say how many have gone to memory blocks, so that none goes twice after a restart."""

    @classmethod
    def from_defaults(cls, compressor: Compressor, session_id: str) -> Self:  # type: ignore[override]
        history = StoredHistory(compressor, session_id, dump=_dumped, load=_loaded)
        return cls(compressor=compressor, session_id=session_id, history=history)

    def read(self) -> tuple[list[ChatMessage], int]:
        """The messages, and how many of them have been flushed."""
        entries = self.history.read()
        flushed = max((entry for entry in entries if type(entry) is int), default=0)
        return [entry for entry in entries if type(entry) is not int], flushed

    def flush(self, count: int) -> list[ChatMessage]:
        messages, flushed = self.read()
        oldest = messages[flushed : flushed + count]
        self.history.append([flushed + len(oldest)])
        return copies(oldest)

    def remove(self, part: slice) -> list[ChatMessage]:
        messages, flushed = self.read()
        removed, flushed = messages[part], flushed - sum(at < flushed for at in range(len(messages))[part])
        if removed:
            del messages[part]
            self.history.replace([*messages, flushed] if flushed else messages)
        return copies(removed)

    def get(self, input: str | None = None, **kwargs: Any) -> list[ChatMessage]:
        return self.get_all()

    def get_all(self) -> list[ChatMessage]:
        return [entry for entry in self.history.read() if type(entry) is not int]

    def put(self, message: ChatMessage) -> None:
        self.history.append([message])

    def put_messages(self, messages: list[ChatMessage]) -> None:
        self.history.append(messages)

    def set(self, messages: list[ChatMessage]) -> None:
        self.history.replace(messages)

    def reset(self) -> None:
        self.history.replace([])


class SessionStore(BaseChatStore):
    """A memory's `chat_store`. Keys are the sessions of its tenant and user; it lists and saves the memory's own."""

    chat: StoredChat = Field(repr=False)

    @classmethod
    def class_name(cls) -> str:
        return SimpleChatStore.class_name()  # what it is loaded as

    @property
    def store(self) -> dict[str, list[ChatMessage]]:
        return {self.chat.session_id: messages} if (messages := copies(self.chat.get_all())) else {}

    def get_keys(self) -> list[str]:
        return list(self.store)

    def get_messages(self, key: str) -> list[ChatMessage]:
        return copies(self._session(key).get_all())

    def set_messages(self, key: str, messages: list[ChatMessage]) -> None:
        self._session(key).set(messages)

    def add_message(self, key: str, message: ChatMessage) -> None:
        self._session(key).put(message)

    def delete_messages(self, key: str) -> list[ChatMessage] | None:
        return self._session(key).remove(slice(None)) or None

    def delete_message(self, key: str, idx: int) -> ChatMessage | None:
        return next(iter(self._session(key).remove(slice(idx, idx + 1 or None))), None)

    def delete_last_message(self, key: str) -> ChatMessage | None:
        return self.delete_message(key, -1)

    def persist(self, persist_path: str = "chat_store.json", fs: Any = None) -> None:
        """`fs` is an fsspec file system."""
        text = self.to_json()  # before the file is emptied
        with (fs or fsspec.filesystem("file", auto_mkdir=True)).open(persist_path, "w", encoding="utf-8") as file:
            file.write(text)

    @model_serializer(mode="plain")
    def custom_model_dump(self) -> dict[str, Any]:  # type: ignore[override]
        return as_saved(self.store)

    def _session(self, key: str) -> StoredChat:
        return StoredChat.from_defaults(self.chat.compressor, key)


class FlushQueue(AsyncDBChatStore):
    """One history, for a `Memory` that archives its oldest messages as it flushes them to its blocks."""

    chat: StoredChat = Field(repr=False)

    async def get_keys(self) -> list[str]:
        return [self.chat.session_id]

    async def get_messages(
        self, key: str, status: MessageStatus | None = _ACTIVE, limit: int | None = None, offset: int | None = None
    ) -> list[ChatMessage]:
        messages, flushed = await asyncio.to_thread(self.chat.read)
        found = messages[_part(status, flushed)][offset:][:limit]
        return copies(found) if status else found  # `Memory` edits those that it flushes or sends

    async def count_messages(self, key: str, status: MessageStatus | None = _ACTIVE) -> int:
        return len(await self.get_messages(key, status))

    async def add_message(self, key: str, message: ChatMessage, status: MessageStatus = _ACTIVE) -> None:
        await self.chat.aput(message)

    async def add_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = _ACTIVE) -> None:
        await self.chat.aput_messages(messages)

    async def set_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = _ACTIVE) -> None:
        await self.chat.aset(messages)

    async def archive_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return await asyncio.to_thread(self.chat.flush, n)

    async def delete_message(self, key: str, idx: int) -> ChatMessage | None:
        return await SessionStore(chat=self.chat).adelete_message(key, idx)

    async def delete_messages(self, key: str, status: MessageStatus | None = None) -> None:
        _, flushed = await asyncio.to_thread(self.chat.read)
        await asyncio.to_thread(self.chat.remove, _part(status, flushed))

    async def delete_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return await asyncio.to_thread(self.chat.remove, slice(n))


def read(holder: BaseMemory, input: str | None, options: dict[str, Any]) -> History:
    stored, window = holder.get_all(), holder.get(input=input, **options) if _adds_content(holder) else []
    active = holder.get_all(_ACTIVE) if window and isinstance(holder, Memory) else None
    return _with_additions(History.of(stored), window, active)


async def aread(holder: BaseMemory, input: str | None, options: dict[str, Any]) -> History:
    stored, window = await holder.aget_all(), await holder.aget(input=input, **options) if _adds_content(holder) else []
    active = await holder.aget_all(_ACTIVE) if window and isinstance(holder, Memory) else None
    return _with_additions(History.of(stored), window, active)


def stored_chat_of(holder: BaseMemory) -> StoredChat | None:
    """None if that memory keeps its history outside ctxfold's store."""
    if type(holder) is StoredChat:
        return holder
    return holder.sql_store.chat if isinstance(holder, Memory) and isinstance(holder.sql_store, FlushQueue) else None


def as_saved(store: dict[str, list[ChatMessage]]) -> dict[str, Any]:
    """What `SimpleChatStore` loads. Its own serialiser fails under recent versions of pydantic."""
    messages = {key: [*map(_dumped, history)] for key, history in store.items()}
    return {"store": messages, "class_name": SimpleChatStore.class_name()}


def _adds_content(holder: BaseMemory) -> bool:
    # A buffer's `get` only trims, and the summarising buffer's overwrites the history.
    if type(holder) is StoredChat or hasattr(holder, "chat_store"):
        return False
    return not isinstance(holder, Memory) or bool(holder.memory_blocks)


def _with_additions(history: History, window: list[ChatMessage], active: list[ChatMessage] | None) -> History:
    """`window` is what the memory itself would send, and `active` the stored messages that it was made from."""
    if active is None:
        return replace(history, head=head) if (head := History.of(window).head) else history
    added = len(window) - len(active)
    head, user_blocks = [*window[:added], *history.head], list[ContentBlock]()
    for sent, kept in zip(window[added:], active, strict=False):
        if blocks := sent.blocks[: len(sent.blocks) - len(kept.blocks)]:
            if is_system(sent):
                head.insert(0, ChatMessage(blocks, role=sent.role))
            else:
                user_blocks = blocks
    return replace(history, head=head, user_blocks=user_blocks)


def _part(status: MessageStatus | None, flushed: int) -> slice:
    return slice(flushed if status == _ACTIVE else None, flushed if status == _ARCHIVED else None)


def _loaded(value: Any) -> ChatMessage | int:
    if isinstance(value, int):
        return value
    # LlamaIndex refuses the path of a file that is gone, such as an upload, and the whole history with it.
    paths = [block["block_type"] != "document" and block.pop("path", None) for block in value["blocks"]]
    # Its older releases also refuse the `url=None` that they write for audio.
    blocks = [{name: item for name, item in block.items() if item is not None} for block in value["blocks"]]
    message = StoredMessage.model_validate({**value, "blocks": blocks})
    for block, path in zip(message.blocks, paths, strict=False):
        if path:
            vars(block)["path"] = Path(path)
    return message


def _dumped(message: ChatMessage | int) -> Any:
    if isinstance(message, int):
        return message
    fields = message.model_dump()
    fields["additional_kwargs"].pop("images", None)  # already among the blocks, where loading would add them again
    try:
        for block in fields["blocks"]:
            if details := block.get("additional_information"):  # Gemini signs its thinking in raw bytes
                block["additional_information"] = to_jsonable_python(details, bytes_mode="base64")
        # Not pydantic's own JSON, which refuses the lone surrogates of badly decoded tool output.
        return json.loads(json.dumps(fields, default=to_jsonable_python))
    except (TypeError, ValueError) as error:
        raise StoreError(f"Cannot store a {message.role.value} message, since it is not JSON: {error}") from error
