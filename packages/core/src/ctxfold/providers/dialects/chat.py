"""OpenAI Chat Completions, with the fields that LiteLLM, DeepSeek and OpenRouter add to it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctxfold.providers.dialects import blocks
from ctxfold.providers.dialects.base import Json, WireDialect, as_json, overlaid, without
from ctxfold.providers.dialects.model import Call, Edit, Message
from ctxfold.providers.models import Model

_REASONING = ("reasoning", "reasoning_details", "reasoning_items")
_BESIDE = (*_REASONING, "reasoning_content", "thinking_blocks")


class Chat(WireDialect):
    name = "chat"

    def read(self, native: Any) -> Message:
        message = as_json(native)
        role, content = message["role"], message.get("content")
        breakpoints = blocks.breakpoints_of(message)
        if role in ("tool", "function"):
            result = blocks.result_of(message.get("tool_call_id") or "", content)
            return Message("tool", results=(result,), breakpoints=breakpoints)
        text, opaque = blocks.text_of(content), blocks.opaque_of(content)
        name = str(message.get("name") or "")
        if role != "assistant":
            is_system = role in ("system", "developer")
            return Message("system" if is_system else "user", text, opaque=opaque, breakpoints=breakpoints, name=name)
        calls = [*map(as_json, message.get("tool_calls") or ())]
        if message.get("function_call"):
            calls.append({"function": message["function_call"]})
        # LiteLLM keeps these blocks of Claude's beside the message, and puts them back when it is sent.
        opaque += blocks.opaque_of((message.get("provider_specific_fields") or {}).get("compaction_blocks"))
        thinking, reasoning = blocks.thinking_of(content), ""
        if not message.keys().isdisjoint(_BESIDE):
            thinking = thinking if (signed := blocks.thinking_beside(message)) is None else signed
            plain = message.get("reasoning_content") or message.get("reasoning") or ""  # the fields repeat each other
            reasoning = blocks.text_of_details(message.get("reasoning_details")) or str(plain)
        return Message(
            "assistant",
            text,
            calls=tuple(map(_call, calls)),
            opaque=opaque,
            thinking=thinking,
            reasoning="" if thinking else reasoning,
            breakpoints=breakpoints,
            name=name,
        )

    def edit(self, native: Any, edit: Edit) -> Json | None:
        message = dict(as_json(native))
        message["content"] = blocks.edited(message.get("content"), edit)
        if edit.drop_thinking:
            message = blocks.without_thinking_beside({**message, "content": message["content"] or None})
            if extras := message.get("provider_specific_fields"):
                message["provider_specific_fields"] = without(extras, "thinking_blocks")
            if not (message["content"] or message.get("tool_calls")):
                return None
        return message

    def without_reasoning(self, native: Any, reader: Model) -> Json | None:
        if (kept := super().without_reasoning(native, reader)) is None:
            return None
        # This one is plain text, and DeepSeek refuses a history without it.
        plain = () if "deepseek" in reader.name.lower() else ("reasoning_content",)
        return without(as_json(kept), *_REASONING, *plain)

    def with_calls(self, native: Any, calls: Mapping[str, Call]) -> Json:
        message = as_json(native)
        if message["role"] != "assistant":
            call = calls.get(message.get("tool_call_id", ""))
            return {**message, "name": call.name} if call and message.get("name") else message
        return {**message, "tool_calls": [_as(as_json(own), calls) for own in message["tool_calls"]]}

    def with_breakpoint(self, native: Any, cache_control: Mapping[str, Any]) -> Json:
        message = as_json(native)
        if message["role"] == "tool":  # Claude wants it on the result, not inside it
            return {**message, "cache_control": dict(cache_control)}
        return {**message, "content": blocks.with_breakpoint(message["content"], cache_control)}

    def marked(self, native: Any, cache_control: Mapping[str, Any]) -> list[Any] | None:
        message = as_json(native)
        is_fit = message["role"] == "tool" or (
            blocks.takes_breakpoint(message.get("content")) and not message.get("tool_calls")
        )
        return [self.with_breakpoint(message, cache_control)] if is_fit else None

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}

    def asks_for_several_replies(self, body: Json) -> bool:
        return body.get("n") not in (None, 1)

    def with_effort(self, body: Json, effort: str) -> Json:
        return {**body, "reasoning_effort": effort}

    def results(self, answers: Mapping[str, str]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call, "content": text} for call, text in answers.items()]

    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        message = dict(reply[0])
        if theirs := [call for shown in visible for call in shown.get("tool_calls") or ()]:
            message["tool_calls"] = overlaid(message["tool_calls"], theirs, "id")
        marks = blocks.breakpoints_of(without(visible[-1], "tool_calls"))
        if marks and message.get("content"):
            message["content"] = blocks.with_breakpoint(message["content"], marks[-1])
        return [message]


def _as(own: Json, calls: Mapping[str, Call]) -> Json:
    if not (call := calls.get(own["id"])):
        return own
    return {**own, "function": {**as_json(own["function"]), "name": call.name, "arguments": call.arguments}}


def _call(call: Json) -> Call:
    function = as_json(call.get("function") or call.get("custom") or {})
    arguments = blocks.as_text(function.get("arguments", function.get("input")) or "")
    return Call(call.get("id") or "", function.get("name") or "", arguments, blocks.caller_of(call))
