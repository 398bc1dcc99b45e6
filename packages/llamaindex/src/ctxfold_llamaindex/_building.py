"""What a memory is built from: checked arguments, or the JSON that it was saved as.

That is a description which only names its history, for a `Context`, or a copy with all its messages.
"""

import inspect
import logging
import uuid
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from llama_index.core.llms import LLM
from llama_index.core.memory import BaseMemory, ChatMemoryBuffer, Memory, SimpleComposableMemory
from llama_index.core.memory.types import DEFAULT_CHAT_STORE_KEY
from llama_index.core.storage.chat_store import BaseChatStore, SimpleChatStore
from pydantic import PositiveInt, TypeAdapter, ValidationError

from ctxfold import Compressor, SettingsError
from ctxfold.adapter import Host, Model, described, handoff, rebuilt
from ctxfold_llamaindex._conversation import Conversation
from ctxfold_llamaindex._history import FlushQueue, StoredChat, as_saved, stored_chat_of

_KINDS = {
    "compressor": (Compressor, "a ctxfold.Compressor"),
    "llm": (LLM, "a LlamaIndex LLM"),
    "memory": (BaseMemory, "a LlamaIndex memory"),
}
_LIMIT: TypeAdapter[int | None] = TypeAdapter(PositiveInt | None)
_OPTIONS = {
    *inspect.signature(Memory.from_defaults).parameters,
    *("chat_store", "memory", "primary_memory", "secondary_memory_sources"),
}
_VECTORS = (
    "CtxfoldMemory recalls by itself. To search by meaning, give it Compressor(embedder=...); "
    "to keep your vector store, memory_blocks=[VectorMemoryBlock(...)]"
)
_INSTEAD = {
    **dict.fromkeys(("vector_store", "vector_index", "embed_model", "index_kwargs", "retriever_kwargs"), _VECTORS),
    "sql_store": "give it as chat_store",
}
_OWN = ("session_id", "token_limit", "has_own_compressor", "expects_wrapper", "has_tools", "stated_window")
_HOST = ("model", "reply_tokens")
_FACTS = ("window", "window_is_guess", "provider")

_alive: WeakValueDictionary[str, Conversation] = WeakValueDictionary()


def check_kinds(**arguments: object) -> None:
    for name, value in arguments.items():
        kind, needed = _KINDS[name]
        if value is not None and not isinstance(value, kind):
            raise SettingsError(f"{name}: needs {needed}, not {type(value).__name__}")


def checked_limit(token_limit: object) -> int | None:
    try:
        return _LIMIT.validate_python(token_limit)
    except ValidationError:
        raise SettingsError(f"token_limit: needs a whole number above 0, not {token_limit!r}") from None


def refuse_unknown(names: set[str]) -> None:
    if names:
        hint = next((_INSTEAD[name] for name in _INSTEAD if name in names), "ctxfold's settings go to the Compressor")
        raise SettingsError(f"{', '.join(sorted(names))}: no such argument; {hint}")


def holder_for(compressor: Compressor, key: str | None, token_limit: int | None, given: dict[str, Any]) -> BaseMemory:
    """The memory that holds the history. It is in ctxfold's store, unless the `given` arguments name another place."""
    refuse_unknown(given.keys() - _OPTIONS)
    options = {name: value for name, value in given.items() if value is not None}
    if "primary_memory" in options or "secondary_memory_sources" in options:
        others = options.pop("secondary_memory_sources", None)
        options |= {"memory": options.pop("primary_memory")} if "primary_memory" in options else {}
        return SimpleComposableMemory.from_defaults(holder_for(compressor, key, token_limit, options), others)
    if (memory := options.pop("memory", None)) is not None:
        if options:
            raise SettingsError(f"memory: already has its own {', '.join(options)}")
        inner = getattr(memory, "_conversation", None)
        holder: BaseMemory = inner.holder if isinstance(inner, Conversation) else memory
        return holder
    if isinstance(chats := options.get("chat_store"), BaseChatStore):
        if unfit := ", ".join(sorted(options.keys() - {"chat_store"})):
            raise SettingsError(f"{unfit}: needs an AsyncDBChatStore as chat_store, or no chat_store")
        return ChatMemoryBuffer.from_defaults(chat_store=chats, chat_store_key=key or _unnamed_key(compressor, chats))
    key = str(uuid.uuid4() if key is None else key)
    if not options.keys() & {"chat_store", "async_database_uri", "async_engine"}:
        stored = StoredChat.from_defaults(compressor, key)
        if not options:
            return stored
        options["chat_store"] = FlushQueue(chat=stored)
    options |= {"token_limit": token_limit} if token_limit else {}
    chats = options.pop("chat_store", None)  # older releases do not take it as an argument
    built = Memory.from_defaults(session_id=key, **options)
    built.sql_store = chats or built.sql_store
    return built


def _unnamed_key(compressor: Compressor, chats: BaseChatStore) -> str:
    """LlamaIndex has one key for all who give none, which is right only where they are one person."""
    if compressor.settings.single_user and compressor.tenant == "default" and not compressor.user:
        return DEFAULT_CHAT_STORE_KEY
    if isinstance(chats, SimpleChatStore) and DEFAULT_CHAT_STORE_KEY in chats.store:
        logging.getLogger("ctxfold").warning(
            "CtxfoldMemory was given no key, so it starts a new history. "
            'To open the one that this chat store holds, pass chat_store_key="chat_history".'
        )
    return str(uuid.uuid4())


def registered(conversation: Conversation) -> Conversation:
    _alive[conversation.name] = _alive[_place(conversation) or conversation.name] = conversation
    return conversation


def description_of(conversation: Conversation) -> dict[str, Any]:
    """It holds no message and no password."""
    # A Context may hold the only reference to its memory, and lets go of it while it is JSON. What is left here
    # is a copy without the last run's messages.
    handoff.leave(conversation.name, replace(conversation), most=256)
    return {
        "name": conversation.name,
        "place": _place(conversation),
        "has_blocks": bool(getattr(conversation.holder, "memory_blocks", None)),
        "compressor": described(conversation.compressor),
        **{name: getattr(conversation.host, name) for name in _HOST},
        **{name: getattr(conversation.host.facts, name) for name in _FACTS},
        **{name: getattr(conversation, name) for name in _OWN},
    }


def described_by(description: dict[str, Any]) -> Conversation | None:
    """Find the conversation in this process, or rebuild it. None if its history or memory blocks are out of reach."""
    name, place = description["name"], description["place"]
    if name not in _alive and (left := handoff.find(Conversation, name)):
        return registered(replace(left))
    if (found := _alive.get(name) or _alive.get(place or "")) or not place or description.get("has_blocks"):
        return found
    compressor = rebuilt(description["compressor"])
    holder = StoredChat.from_defaults(compressor, description["session_id"])
    if holder.history.place != place:
        return None
    own, host, facts = ({key: description[key] for key in keys & description.keys()} for keys in (_OWN, _HOST, _FACTS))
    return registered(Conversation(compressor, holder=holder, host=Host(facts=Model(**facts), **host), **own))


def copy_of(conversation: Conversation) -> dict[str, Any]:
    """In the format of LlamaIndex's buffers."""
    compressor, key = conversation.compressor, conversation.session_id
    budget = compressor.settings.budget if "budget" in compressor.settings.model_fields_set else None
    return {
        "chat_store": as_saved({key: conversation.holder.get_all()}),
        "chat_store_key": key,
        "token_limit": conversation.token_limit or budget,
        "tenant": None if compressor.tenant == "default" else compressor.tenant,
        "user": compressor.user or None,
    }


def arguments_in(copy: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a memory that holds a saved copy. Early buffers saved a bare `chat_history`."""
    key = copy.get("chat_store_key", DEFAULT_CHAT_STORE_KEY)
    saved = {"store": {key: copy["chat_history"]}} if "chat_history" in copy else copy.get("chat_store")
    if not isinstance(saved, dict) or "store" not in saved:
        raise SettingsError(
            "This saved memory holds no messages. "
            "Build a CtxfoldMemory with its session_id, and the chat_store or database that has them."
        )
    kept = {name: copy.get(name) for name in ("token_limit", "tenant", "user", "summarize_prompt")}
    return {**kept, "chat_store": SimpleChatStore(store=saved["store"]), "chat_store_key": key}


def _place(conversation: Conversation) -> str | None:
    return stored.history.place if (stored := stored_chat_of(conversation.holder)) else None
