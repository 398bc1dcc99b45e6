"""A `Context` turns its memory into JSON between runs. This finds the conversation again, or rebuilds it."""

from typing import Any
from weakref import WeakValueDictionary

from ctxfold import adapter
from ctxfold.adapter import Host, Model, handoff
from ctxfold_llamaindex._conversation import Conversation
from ctxfold_llamaindex._stored import StoredChat

_OPTIONS = ("token_limit", "has_own_compressor", "expects_wrapper", "has_tools")

_alive: WeakValueDictionary[str, Conversation] = WeakValueDictionary()


def register(conversation: Conversation) -> None:
    _alive[conversation.name] = _alive[_place(conversation) or conversation.name] = conversation


def described(conversation: Conversation) -> dict[str, Any]:
    """It holds no message and no password."""
    # A Context may hold the only reference to its memory, and lets go of it while it is JSON.
    handoff.leave(conversation.name, conversation, most=256)
    return {
        "name": conversation.name,
        "place": _place(conversation),
        "compressor": adapter.described(conversation.compressor),
        "window": conversation.host.facts.window,
        "reply_tokens": conversation.host.reply_tokens,
        "session_id": conversation.session_id,
        **{option: getattr(conversation, option) for option in _OPTIONS},
    }


def revived(description: dict[str, Any]) -> Conversation | None:
    """None if this process cannot reach the history."""
    place = description["place"]
    found = _alive.get(description["name"]) or _alive.get(place or "")
    if found or not place:
        return found
    compressor = adapter.rebuilt(description["compressor"])
    session_id = description["session_id"]
    keeper = StoredChat.from_defaults(compressor, session_id)
    host = Host(facts=Model(window=description.get("window")), reply_tokens=description.get("reply_tokens"))
    conversation = Conversation(
        compressor, session_id, keeper, host, **{option: description[option] for option in _OPTIONS}
    )
    if _place(conversation) != place:
        return None
    register(conversation)
    return conversation


def _place(conversation: Conversation) -> str | None:
    return conversation.keeper.history.place if isinstance(conversation.keeper, StoredChat) else None
