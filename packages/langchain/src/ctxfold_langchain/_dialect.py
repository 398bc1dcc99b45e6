"""LangChain's messages, read and edited as they are: a round trip through another format would lose fields."""

import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from packaging.version import Version

from ctxfold.adapter import Call, Dialect, Edit, Json, Message, Model, Result, Role, blocks

# Blocks that repeat what `tool_calls` and `invalid_tool_calls` hold.
_CALLS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call")
_COPIES = ("tool_calls", "function_call")  # of `tool_calls`, in `additional_kwargs`
_REASONING_EXTRAS = ("thinking_blocks", "reasoning", "reasoning_details", "__openai_function_call_ids__")
# Which integrations send `reasoning_content` back, and which drop even a reasoning block.
_SEND_REASONING, _DROP_REASONING = ("ollama", "litellm", "openrouter"), ("deepseek", "groq", "xai")
_READ_EXTRAS = ("reasoning", "reasoning_details", "reasoning_content", "thinking_blocks")
_ROLES: dict[str, Role] = {
    "system": "system",
    "SystemMessageChunk": "system",
    "developer": "system",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "assistant": "assistant",
    "tool": "tool",
    "ToolMessageChunk": "tool",
    "function": "tool",
}


class LangChain(Dialect[BaseMessage]):
    def read(self, native: BaseMessage) -> Message:
        role, content = role_of(native), blocks.listed(native.content)
        text, breakpoints = blocks.text_of(content), blocks.breakpoints_of(*content)
        content = [block for block in content if "cachePoint" not in block]
        if role == "assistant":
            return _reply(native, content, text, breakpoints)
        if role == "tool":
            failed = isinstance(native, ToolMessage) and native.status == "error"
            result = blocks.result_of(getattr(native, "tool_call_id", ""), content, failed)
            return Message(role, results=(result,), breakpoints=breakpoints)
        opaque = blocks.opaque_of(content)
        if any(block.kind == "mcp_approval_response" for block in opaque):  # valid only beside its request
            return Message("tool", results=(Result("", text, attached=opaque, exact=True),), breakpoints=breakpoints)
        return Message(role, text, opaque=opaque, breakpoints=breakpoints, name=native.name or "")

    def edit(self, native: BaseMessage, edit: Edit) -> BaseMessage | None:
        content = blocks.edited(native.content, edit)
        extras = native.additional_kwargs
        if edit.drop_thinking:
            if isinstance(content, list):
                content = [block for block in blocks.listed(content) if _signed(block, native) is None] or ""
            extras = blocks.without_thinking_beside(extras)
            if not (content or _calls(native)):
                return None
        return native.model_copy(update={"content": content, "additional_kwargs": extras})

    def without_reasoning(self, native: BaseMessage, reader: Model) -> BaseMessage | None:
        """A reply as another model may see it. Item ids go too, since they tie it to its reasoning."""
        content = native.content
        if isinstance(content, list):
            kept = (block for block in blocks.listed(content) if not _is_one_models(block, native))
            content = [_without_item_id(block) for block in kept] or ""
        if not (content or _calls(native)):
            return None
        extras = {key: value for key, value in native.additional_kwargs.items() if key not in _REASONING_EXTRAS}
        return native.model_copy(update={"content": content, "additional_kwargs": extras, "id": None})

    def message(self, role: str, text: str) -> BaseMessage:
        return (
            SystemMessage(text) if role == "system" else AIMessage(text) if role == "assistant" else HumanMessage(text)
        )

    def with_calls(self, native: BaseMessage, calls: Mapping[str, Call]) -> BaseMessage:
        if not isinstance(native, AIMessage):
            call = calls.get(getattr(native, "tool_call_id", ""))
            return native.model_copy(update={"name": call.name}) if call and native.name else native
        content = native.content
        changes = {
            "content": content if isinstance(content, str) else [_as(block, calls) for block in content],
            "tool_calls": [_as(call, calls) for call in native.tool_calls],
            "additional_kwargs": {key: value for key, value in native.additional_kwargs.items() if key not in _COPIES},
        }
        return native.model_copy(update=changes)

    def with_breakpoint(self, native: BaseMessage, cache_control: Mapping[str, Any]) -> BaseMessage:
        if isinstance(native, ToolMessage) and not lifts_breakpoints():
            return native
        return native.model_copy(update={"content": blocks.with_breakpoint(native.content, cache_control)})

    def comparable(self, natives: Sequence[BaseMessage]) -> Iterable[object]:
        """Not the messages themselves: an artifact may be huge, or impossible to copy or compare."""
        return (
            (
                fields["type"],
                fields["content"],
                fields["name"],
                fields.get("role"),
                fields.get("tool_calls"),
                fields.get("invalid_tool_calls"),
                fields.get("tool_call_id"),
                fields.get("status"),
                (extras := fields["additional_kwargs"]) and [*map(extras.get, _READ_EXTRAS)],
            )
            for fields in map(vars, natives)
        )


DIALECT = LangChain()


def with_unique_ids(message: BaseMessage) -> BaseMessage:
    """Some servers give all of a reply's calls one id, and deferred calls are translated by id."""
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    if len({call["id"] for call in calls}) == len(calls):
        return message
    return message.model_copy(
        update={"tool_calls": [{**call, "id": f"call_{uuid.uuid4().hex[:24]}"} for call in calls]}
    )


@cache
def lifts_breakpoints() -> bool:
    """Whether langchain-anthropic moves a breakpoint out of a result's content, where Claude refuses it."""
    try:
        return Version(version("langchain-anthropic")) >= Version("1.3.4")
    except PackageNotFoundError:
        return True


def role_of(message: BaseMessage) -> Role:
    return _ROLES.get(message.__dict__.get("role") or message.type, "user")


def _reply(native: BaseMessage, content: list[Json], text: str, breakpoints: tuple[Mapping[str, Any], ...]) -> Message:
    extras = native.additional_kwargs
    signed = [found for block in content if (found := _signed(block, native)) is not None]
    thinking = "\n".join(signed) if signed else blocks.thinking_beside(extras)
    rest = [block for block in content if _signed(block, native) is None]
    items = [block for block in rest if block.get("type") == "reasoning"]
    if isinstance(extras.get("reasoning"), dict):  # output_version="v0"
        items.append(extras["reasoning"])
    reasoning = "\n".join(map(_reasoning, items)) or ("" if thinking else extras.get("reasoning_content") or "")
    provider = native.response_metadata.get("model_provider")
    if reasoning and provider not in _SEND_REASONING and (not items or provider in _DROP_REASONING):
        reasoning = "…"  # it takes no room, but stays with its step, since a subclass may send it
    return Message(
        "assistant",
        text,
        calls=_calls(native),
        opaque=blocks.opaque_of(rest, known=(*_CALLS, "reasoning")),
        thinking=thinking,
        reasoning=reasoning,
        breakpoints=breakpoints,
        name=native.name or "",
    )


def _calls(message: BaseMessage) -> tuple[Call, ...]:
    if not isinstance(message, AIMessage):
        return ()
    callers = {
        block.get("call_id") or block.get("id"): blocks.caller_of({**(block.get("extras") or {}), **block})
        for block in blocks.listed(message.content)
        if block.get("type") in _CALLS
    }
    valid = (
        Call(
            call["id"] or "",
            call["name"],
            json.dumps(call["args"], ensure_ascii=False, default=str),
            callers.get(call["id"], ""),
        )
        for call in message.tool_calls
    )
    invalid = (Call(call["id"] or "", call["name"] or "", call["args"] or "") for call in message.invalid_tool_calls)
    return (*valid, *invalid)


def _as(own: Any, calls: Mapping[str, Call]) -> Any:
    """A call or its block, in whichever provider's format, as the one in `calls` that has its id."""
    is_call = isinstance(own, dict) and own.get("type", "tool_call") in _CALLS
    if not (call := calls.get(own.get("call_id") or own.get("id") or "") if is_call else None):
        return own
    forms = {"args": call.values, "input": call.values, "arguments": call.arguments, "partial_json": call.arguments}
    return {**own, "name": call.name, **{key: value for key, value in forms.items() if key in own}}


def _signed(block: Json, message: BaseMessage) -> str | None:
    """The text of thinking that is bound to its prefix: Anthropic's own block, or its standard or Bedrock form."""
    kind = block.get("type")
    if kind == "non_standard":
        return blocks.thinking_of([block.get("value") or {}])
    if kind == "reasoning_content":
        return str((block.get(kind) or {}).get("text", ""))
    if kind == "reasoning" and message.response_metadata.get("model_provider") in ("anthropic", "bedrock_converse"):
        return str(block.get("reasoning", ""))
    return blocks.thinking_of([block])


def _is_one_models(block: Json, message: BaseMessage) -> bool:
    """Reasoning, or a call in its provider's format: any integration rebuilds those from `tool_calls`."""
    kinds = ("reasoning", "tool_use", "function_call", "tool_call")
    return block.get("type") in kinds or _signed(block, message) is not None


def _without_item_id(block: Json) -> Json:
    is_whole = block.get("type") in ("text", "refusal", "custom_tool_call")
    return {key: value for key, value in block.items() if key != "id"} if is_whole else block


def _reasoning(block: Json) -> str:
    encrypted = block.get("encrypted_content") or (block.get("extras") or {}).get("encrypted_content")
    summary = "\n".join(part.get("text", "") for part in blocks.listed(block.get("summary")))
    return blocks.sealed(encrypted) or summary or str(block.get("reasoning", ""))
