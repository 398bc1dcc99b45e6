"""Messages as the providers' APIs take them: one list, one request, or a log of requests."""

from typing import Any, TypeGuard

from ctxfold.dialects import Json
from ctxfold.replay.conversation import Recording
from ctxfold.replay.readers.records import Unreadable

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_OPENING = {"chat": ("tools",), "anthropic": ("system", "tools"), "responses": ("instructions", "tools")}


def read(records: list[Json]) -> list[Recording]:
    if _are_messages(records):
        return [_conversation({}, _with_plain_roles(records))]
    conversations: list[Recording] = []
    for number, record in enumerate(records, 1):
        body = next((record[key] for key in ("body", "request") if isinstance(record.get(key), dict)), record)
        messages = body.get("messages") or body.get("input")
        if not _are_messages(messages):
            raise _no_messages(number if conversations else None)
        messages = _with_plain_roles(messages)
        # In a log, each request repeats the one before it.
        if conversations and _extends(messages, conversations[-1].messages):
            conversations.pop()
        conversations.append(_conversation(body, messages))
    if not conversations:
        raise _no_messages(None)
    return conversations


def _no_messages(record: int | None) -> Unreadable:
    if record:
        return Unreadable(f"record {record} has no list of messages")
    return Unreadable("JSON, but not a list of messages, a request, a Claude Code transcript or a Codex rollout")


def _are_messages(values: Any) -> TypeGuard[list[Json]]:
    return (
        isinstance(values, list)
        and all(isinstance(value, dict) and ("role" in value or "type" in value) for value in values)
        and any("role" in value and "content" in value for value in values)
    )


def _with_plain_roles(messages: list[Json]) -> list[Json]:
    """A role that passed unrecognised would drop a call from the figures without a word."""
    plain = []
    for number, message in enumerate(messages, 1):
        if "role" in message:
            role = str(message["role"]).strip().lower()
            if role not in _ROLES:
                raise Unreadable(f"message {number} has the role {message['role']!a}, not one of {', '.join(_ROLES)}")
            message = {**message, "role": role}
        plain.append(message)
    return plain


def _extends(later: list[Json], earlier: list[Json]) -> bool:
    return len(later) > len(earlier) and all(
        _plain(old) == _plain(new) for old, new in zip(earlier, later, strict=False)
    )


def _plain(message: Json) -> Json:
    """A message without its cache breakpoints, which clients move from request to request."""
    content = message.get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {**message, "content": [{**block, "cache_control": None} for block in blocks]}


def _conversation(body: Json, messages: list[Json]) -> Recording:
    dialect = _dialect(body, messages)
    return Recording(dialect, messages, {key: body[key] for key in _OPENING[dialect] if body.get(key)})


def _dialect(body: Json, messages: list[Json]) -> str:
    contents = (message["content"] for message in messages if isinstance(message.get("content"), list))
    blocks = {block.get("type") for content in contents for block in content}
    if "input" in body and "messages" not in body:
        return "responses"
    if any("role" not in message for message in messages) or blocks & {"input_text", "output_text"}:
        return "responses"
    if any(message["role"] == "tool" or message.get("tool_calls") for message in messages):
        return "chat"
    return "anthropic" if "system" in body or blocks & _ANTHROPIC_BLOCKS else "chat"
