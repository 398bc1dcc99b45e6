"""Dialects read native messages into the neutral model, and apply the core's edits to copies of them."""

from ctxfold.dialects.anthropic import Anthropic
from ctxfold.dialects.base import Dialect, Json, WireDialect
from ctxfold.dialects.chat import Chat
from ctxfold.dialects.model import Call, Edit, Message, Result
from ctxfold.dialects.responses import Responses
from ctxfold.errors import SettingsError

__all__ = ["Call", "Dialect", "Edit", "Json", "Message", "Result", "WireDialect", "named"]

_DIALECTS: dict[str, WireDialect] = {dialect.name: dialect for dialect in (Chat(), Anthropic(), Responses())}


def named(name: str) -> WireDialect:
    if name not in _DIALECTS:
        *others, last = (f'"{known}"' for known in _DIALECTS)
        raise SettingsError(f"dialect: {name!r} is not one of {', '.join(others)} or {last}")
    return _DIALECTS[name]
