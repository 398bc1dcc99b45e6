"""One logged call, whoever wrote it, and its messages in a dialect. A provider's own shape stays as it is."""

import json
import re
from dataclasses import dataclass
from typing import Any, TypeGuard

from ctxfold.cli.replay.conversation import Recording, Unreadable, billed
from ctxfold.cli.replay.readers import frameworks
from ctxfold.providers import dialects
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.usage import Billed

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_SAID = {"content", "tool_calls", "function_call", "refusal", "audio"}
_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_OPENING = {"chat": ("tools",), "anthropic": ("system", "tools"), "responses": ("instructions", "tools")}


@dataclass
class LoggedCall:
    body: Json
    """The request, with its messages, in any shape, under `messages` or `input`."""
    response: Any = None
    time: float | None = None
    reported: Billed | None = None
    """Usage that the log keeps beside the response."""

    @property
    def messages(self) -> Any:
        sent = self.body.get("messages") or self.body.get("input")
        if are_messages(packed := unpacked(sent)):
            return packed
        is_cut_short = isinstance(packed, str) and re.match(r'\s*(?:\[\s*\{|\{\s*"messages")', packed)
        is_a_prompt = isinstance(sent, str) and self.response is not None and not is_cut_short
        return [{"role": "user", "content": sent}] if is_a_prompt else sent

    @property
    def billed(self) -> Billed | None:
        response = self.response if isinstance(self.response, dict) else {}
        usage = response.get("usage") or response.get("usage_metadata")
        return billed(usage, response.get("model") or self.body.get("model")) or self.reported

    @property
    def reply(self) -> list[Json]:
        match self.response:
            case {"choices": [{"message": message}, *_]} | {"generations": [[{"message": message}, *_], *_]}:
                return [message]
            case {"generations": [{"message": message}, *_]}:
                return [message]
            case {"output": list(items)} | {"messages": list(items)} | list(items):
                is_blocks = all(item.get("type") in ("text", "tool_use", "thinking") for item in items)
                return [{"role": "assistant", "content": items}] if items and is_blocks else items
            case {"type": "message", "content": content}:
                return [{"role": "assistant", "content": content}]
            case {"role": _} | {"type": _}:
                return [self.response]
            case str(text) if text:
                return [{"role": "assistant", "content": text}]
        return []


def unpacked(value: Any) -> Any:
    """Databases and tracers keep JSON as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


def are_messages(values: Any) -> TypeGuard[list[Json]]:
    return (
        isinstance(values, list)
        and all(isinstance(value, dict) and ("role" in value or "type" in value) for value in values)
        and any(frameworks.recognises(value) or ("role" in value and _SAID & value.keys()) for value in values)
    )


def recording_of(body: Json, messages: list[Json]) -> Recording:
    """`body` is the request that held the messages, if there was one."""
    found, is_converted = Recording("chat"), False
    for number, message in enumerate(messages, 1):
        if usage := frameworks.billed_for(message, body.get("model")):
            found.billed[len(found.messages)] = usage
        plain = frameworks.as_chat(message) if frameworks.recognises(message) else [message]
        found.messages += [_with_plain_role(one, number) for one in plain]
        is_converted |= plain[0] is not message
    if not is_converted:
        found.dialect = _dialect(body, found.messages)
    found.opening = {key: body[key] for key in ("model", *_OPENING[found.dialect]) if body.get(key)}
    system = body.get("system") or body.get("instructions")
    if found.dialect == "chat" and system:
        found.messages.insert(0, {"role": "system", "content": system})
        found.billed = {at + 1: usage for at, usage in found.billed.items()}
    for number, message in enumerate(found.messages, 1):
        if fault := _misreading(message, found.dialect):
            raise Unreadable(f"message {number} is in a shape that replay does not know: {fault}")
    return found


def _with_plain_role(message: Json, number: int) -> Json:
    """A role that passed unrecognised would drop a call from the figures without a word."""
    if "role" not in message:
        return message
    role = str(message["role"]).strip().lower()
    if role not in _ROLES:
        raise Unreadable(f"message {number} has the role {message['role']!a}, not one of {', '.join(_ROLES)}")
    return {**message, "role": role}


def _dialect(body: Json, messages: list[Json]) -> str:
    """The messages decide, since any kind may stand under `input`."""
    blocks = {block.get("type") for message in messages for block in _blocks(message)}
    if any(message.get("role") in ("tool", "function") or message.get("tool_calls") for message in messages):
        return "chat"
    if any("role" not in message for message in messages) or blocks & {"input_text", "output_text"}:
        return "responses"
    if "system" in body or blocks & _ANTHROPIC_BLOCKS:
        return "anthropic"
    return "responses" if "input" in body and "messages" not in body and not blocks else "chat"


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return content if isinstance(content, list) else []


def _misreading(message: Json, dialect: str) -> str | None:
    """The dialects let unknown things through, which here would hide tool calls and their results from the figures."""
    if "role" not in message:
        is_item = dialect == "responses" and re.search("_|^(reasoning|compaction)$", str(message["type"]))
        return None if is_item else f"it has no role, and the type {message['type']!a}"
    if not _SAID & message.keys() or isinstance(message.get("content"), dict):
        return "its content is neither text nor a list of blocks"
    if others := [key for key in message if re.fullmatch("tool_?(Calls|Invocations|Results|CallId)", key)]:
        return f"it has the field {others[0]}"
    if any("type" not in block for block in _blocks(message)):
        return "a block has no type"
    read = dialects.named(dialect).read(message)
    if not all(call.name for call in read.calls):
        return "a tool call has no function name"
    hidden = (block.kind for block in read.blocks if block.nature == "unknown")
    return next((f"a block has the type {kind!a}" for kind in hidden if re.match("tool|function", kind)), None)
