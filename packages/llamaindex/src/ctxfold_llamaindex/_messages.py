"""The roles of messages, and fast copies of them: agents, memories and integrations edit what they are given."""

import base64
import copy
from collections.abc import Iterable
from functools import cache
from io import IOBase, TextIOBase
from typing import Any, TypeVar, get_args

from llama_index.core.base.llms.types import ChatMessage, ContentBlock, MessageRole, TextBlock
from pydantic import BaseModel

_Model = TypeVar("_Model", bound=BaseModel)

_SYSTEM_ROLES = {MessageRole.SYSTEM, MessageRole.DEVELOPER}
_RESULT_ROLES = {MessageRole.TOOL, MessageRole.FUNCTION}
_OTHER_THAN_REPLIES = {*_SYSTEM_ROLES, *_RESULT_ROLES, MessageRole.USER}
_BLOCKS = frozenset(get_args(get_args(ContentBlock)[0]))

# The slots' own setters take half as long as `object.__setattr__`, and whole histories are copied.
_set_fields, _set_names, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)


class StoredMessage(ChatMessage):
    """Loaded from ctxfold's store. Only copies are handed out, so it never changes."""


def is_system(message: ChatMessage) -> bool:
    return message.role in _SYSTEM_ROLES


def is_result(message: ChatMessage) -> bool:
    return message.role in _RESULT_ROLES


def is_reply(message: ChatMessage) -> bool:
    return message.role not in _OTHER_THAN_REPLIES


def built(kind: type[_Model], fields: dict[str, Any], private: dict[str, Any] | None = None) -> _Model:
    """Make a model from all of its fields, as pydantic's own copies do. `model_construct` takes ten times as long."""
    model = object.__new__(kind)
    _set_fields(model, fields)
    _set_names(model, _field_names(kind))
    _set_extra(model, None)
    _set_private(model, private)
    return model


def changed(model: _Model, **fields: Any) -> _Model:
    """A shallow copy with other values in those fields."""
    return built(type(model), {**vars(model), **fields}, model.__pydantic_private__)


def copies(
    messages: Iterable[ChatMessage], kind: type[ChatMessage] = ChatMessage, private: dict[str, Any] | None = None
) -> list[ChatMessage]:
    """Deep copies, of that class and with those private attributes."""
    made = []
    for one in messages:
        fields = one.__dict__
        blocks, extras = fields["blocks"].copy(), fields["additional_kwargs"]
        for at, own in enumerate(blocks):
            blocks[at] = built(TextBlock, own.__dict__.copy()) if type(own) is TextBlock else copied(own)
        fields = {"role": fields["role"], "additional_kwargs": copied(extras) if extras else {}, "blocks": blocks}
        made.append(built(kind, fields, private))
    return made


def values(messages: Iterable[ChatMessage]) -> list[list[object]]:
    """What to compare messages by: pydantic's `==` is slow, and tells their classes apart."""
    return [[one.role, one.additional_kwargs, *map(vars, one.blocks)] for one in messages]


def copied(value: Any) -> Any:
    """A deep copy. An open file, which may soon be closed, becomes its bytes in base64, as a block holds them."""
    kind = type(value)
    if kind is dict or kind is list:
        value = value.copy()
        for key, item in value.items() if kind is dict else enumerate(value):
            if type(item) is not str:
                value[key] = copied(item)
        return value
    if kind in _BLOCKS:
        return built(kind, copied(vars(value)))
    if isinstance(value, IOBase) and not isinstance(value, TextIOBase):
        value.seek(0)
        return base64.b64encode(value.read())
    return copy.deepcopy(value)


@cache
def _field_names(kind: type[BaseModel]) -> set[str]:
    return set(kind.model_fields)  # it is full, so the models that share it never change it
