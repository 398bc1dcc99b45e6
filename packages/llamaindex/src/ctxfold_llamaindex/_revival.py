"""A `Context` turns its memory into JSON between runs. This finds the conversation again, or rebuilds it."""

import hashlib
import threading
import uuid
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from cachetools import LRUCache

from ctxfold import Compressor
from ctxfold_llamaindex import _core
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
        "compressor": _core.portable(conversation.compressor),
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
    compressor = _core.rebuilt(description["compressor"])
    session_id = description["session_id"]
    keeper = StoredChat.from_defaults(chat=_core.chat_of(compressor, session_id))
    conversation = Conversation(compressor, session_id, keeper, **{option: description[option] for option in _OPTIONS})
    if _place(conversation) != place:
        return None
    register(conversation)
    return conversation


def _place(conversation: Conversation) -> str | None:
    """Identifies a history that outlives the process."""
    if not isinstance(conversation.keeper, StoredChat) or not (store := _store(conversation.compressor)):
        return None
    scope = _core.scope_of(conversation.compressor)
    return hashlib.sha256(ascii([store, scope.tenant, scope.user, conversation.session_id]).encode()).hexdigest()


def _store(compressor: Compressor) -> str:
    url = _core.database_of(compressor).url
    if url.get_backend_name() == "sqlite":
        return f"sqlite:///{url.database}" if url.database else ""
    return repr([url.host, url.port, url.database, url.query.get("options")])
