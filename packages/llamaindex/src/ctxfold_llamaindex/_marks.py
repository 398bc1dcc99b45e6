"""Marks the messages that a memory hands out, so that the whole history can be found from them.

Agents and engines copy and reformat what `get` returns, and some providers are sent all of `additional_kwargs`.
So the mark is a private attribute, which no provider sees.
"""

import copy
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple, Self

from llama_index.core.llms import ChatMessage, MessageRole

from ctxfold_llamaindex._conversation import MemoryView
from ctxfold_llamaindex._history import History
from ctxfold_llamaindex._messages import StoredMessage, copies, values


class _Marked(ChatMessage):
    _view: MemoryView | None = None

    def format_vars(self, **kwargs: Any) -> Self:
        return self  # context engines treat the history as a template, which would fill in a user's "{query_str}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChatMessage) and vars(self) == vars(other)

    def __reduce_ex__(self, protocol: object) -> Any:
        return copy.copy, tuple(copies([self]))


# A chat engine's first `get` has no message to mark. A list, so that it can be emptied from a copy of the context.
_empty_views: ContextVar[list[MemoryView]] = ContextVar("ctxfold_empty_views")


class _Lent(NamedTuple):
    """A marked copy of a stored message. It is unedited while its `fields` equal the `original` ones."""

    message: ChatMessage
    fields: list[dict[str, Any]]
    original: list[dict[str, Any]]
    source: ChatMessage
    """Kept alive, since its id is the key."""


class Lender:
    """Hands out one memory's views. Like LlamaIndex's buffers it gives the same objects again, but never edited."""

    def __init__(self) -> None:
        self._lent: dict[int, _Lent] | None = None
        self._mark: dict[str, Any] = {}

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)()

    def handed_out(self, view: MemoryView, *, is_next_round: bool) -> list[ChatMessage]:
        """Marked copies of a view's messages. Call this in the context of the caller of `get`."""
        _empty_views.set([] if view.messages else [view])
        newest = [view.newest] if is_next_round and view.newest else view.messages[-1:]
        # Those at the ends are always new, so that an earlier view is still found from its own messages.
        messages = copies([*view.messages[:-1][:1], *newest], _Marked, {"_view": view})
        self._mark["_view"] = view
        messages[1:1] = self._copies(view.messages[1:-1])
        view.newest = messages[-1] if messages and not view.question else None
        return copies(view.history.head) + messages

    def _copies(self, sources: list[ChatMessage]) -> list[ChatMessage]:
        if (known := self._lent) is None:  # a server's memory is often asked only once
            self._lent = {}
            return copies(sources, _Marked, self._mark)
        messages, kept = [], {}
        for source in sources:
            if (lent := known.get(id(source))) and lent.fields == lent.original:
                message, kept[id(source)] = lent.message, lent
            else:
                (message,) = copies([source], _Marked, self._mark)
                if type(source) is StoredMessage:
                    original = [{**vars(source), "blocks": message.blocks.copy()}, *map(vars, source.blocks)]
                    kept[id(source)] = _Lent(message, [vars(message), *map(vars, message.blocks)], original, source)
            messages.append(message)
        self._lent = kept
        return messages


def as_history(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """What to store for messages that may be a view with another ending: that must not replace what it stands for."""
    if view := next(filter(None, map(_view_of, messages)), None):
        shown, stored = values([*view.history.head, *view.messages]), view.history.stored
        same = sum(takewhile(bool, map(eq, shown, values(messages))))
        kept = len(stored) - len(shown[same:])
        if same > len(view.history.head) and values(stored[kept:]) == shown[same:]:
            messages = [*stored[:kept], *messages[same:]]
    return copies(messages)


def traced(prompt: Sequence[ChatMessage]) -> tuple[History, MemoryView | None]:
    """A prompt with the whole history in place of a memory's view, and that view."""
    start, view = next(((at, found) for at, one in enumerate(prompt) if (found := _view_of(one))), (0, None))
    if view is None:
        empty = _empty_views.get([])
        if empty and empty[0] is empty[0].conversation.latest and prompt and prompt[-1].content == empty[0].question:
            return replace(empty[0].history, head=list(prompt[:-1]), messages=[prompt[-1]]), empty.pop()
        return History.of(prompt), None
    end = start + len(view.messages)
    if (stored := _history_for(prompt[start:end], view)) is None:
        return History.of(copies(prompt)), view
    return History(list(prompt[:start]), [*stored, *prompt[end:]], view.history.user_blocks), view


def _view_of(message: ChatMessage) -> MemoryView | None:
    return (message.__pydantic_private__ or {}).get("_view")  # as an attribute, it takes ten times as long


def _history_for(given: Sequence[ChatMessage], view: MemoryView) -> list[ChatMessage] | None:
    """None if the caller has changed more of the view than the user's newest message."""
    stored, before, after = view.history.messages, values(view.messages), values(given)
    if before == after:
        return stored
    if before[:-1] != after[:-1] or _view_of(given[-1]) is not view or stored[-1].role != MessageRole.USER:
        return None
    return [*stored[:-1], *(view.with_agent_state(given[-1]) or copies(given[-1:]))]
