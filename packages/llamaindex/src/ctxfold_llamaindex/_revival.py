"""A `Context` turns its memory into JSON between runs. This finds the conversation again, or rebuilds it."""

import hashlib
import threading
import uuid
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from cachetools import LRUCache

from ctxfold import adapter
from ctxfold.adapter import Host, Model
from ctxfold_llamaindex._conversation import Conversation
from ctxfold_llamaindex._stored import StoredChat

_OPTIONS = ("token_limit", "has_own_compressor", "expects_wrapper", "has_tools")

_lock = threading.Lock()
_names: WeakKeyDictionary[Conversation, str] = WeakKeyDictionary()
_alive: WeakValueDictionary[str, Conversation] = WeakValueDictionary()
# A Context may hold the only reference to its memory, and lets go of it while it is JSON.
_described: LRUCache[str, Conversation] = LRUCache(256)


def register(conversation: Conversation) -> None:
    name = uuid.uuid4().hex
    with _lock:
        _names[conversation], _alive[name] = name, conversation
        if place := _place(conversation):
            _alive[place] = conversation


def described(conversation: Conversation) -> dict[str, Any]:
    """It holds no message and no password."""
    with _lock:
        name = _names[conversation]
        _described[name] = conversation
    return {
        "name": name,
        "place": _place(conversation),
        "compressor": adapter.described(conversation.compressor),
        "window": conversation.host.facts.window,
        "reply_tokens": conversation.host.reply_tokens,
        "session_id": conversation.session_id,
        **{option: getattr(conversation, option) for option in _OPTIONS},
    }


def revived(description: dict[str, Any]) -> Conversation | None:
    """None if this process cannot reach the history."""
    name, place = description["name"], description["place"]
    with _lock:
        found = _alive.get(name) or _alive.get(place or "")
    if found or not place:
        return found
    compressor = adapter.rebuilt(description["compressor"])
    session_id = description["session_id"]
    keeper = StoredChat.from_defaults(chat=adapter.chat_log(compressor, session_id))
    host = Host(facts=Model(window=description.get("window")), reply_tokens=description.get("reply_tokens"))
    conversation = Conversation(
        compressor, session_id, keeper, host, **{option: description[option] for option in _OPTIONS}
    )
    if _place(conversation) != place:
        return None
    register(conversation)
    return conversation


def _place(conversation: Conversation) -> str | None:
    """Identifies a history that outlives the process."""
    compressor = conversation.compressor
    if not isinstance(conversation.keeper, StoredChat) or not (store := adapter.store_identity(compressor)):
        return None
    place = [store, compressor.tenant, compressor.user, conversation.session_id]
    return hashlib.sha256(ascii(place).encode()).hexdigest()
