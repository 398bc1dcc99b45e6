"""OpenAI Responses, where each call, result and piece of reasoning is an item of its own."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxfold.providers.dialects import blocks
from ctxfold.providers.dialects.base import Json, WireDialect, as_json, overlaid, without
from ctxfold.providers.dialects.model import Call, Edit, Message, Result
from ctxfold.providers.models import Model

_ARGUMENTS = ("arguments", "input", "action", "operation", "code")


class Responses(WireDialect):
    name = "responses"
    history_key = "input"
    system_key = "instructions"
    shows_server_calls = True

    def read(self, native: Any) -> Message:
        item = as_json(native)
        message = self._read(item)
        # A gateway that serves Claude on this API takes its breakpoints on an item or on a part.
        marks = blocks.breakpoints_of(item)
        return replace(message, breakpoints=marks) if marks else message

    def _read(self, item: Json) -> Message:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            role: Any = "system" if item["role"] == "developer" else item["role"]
            return Message(role, blocks.text_of(item.get("content")), opaque=blocks.opaque_of(item.get("content")))
        if kind == "reasoning":
            if (thinking := _bridged_thinking(item)) is not None:
                return Message("assistant", thinking=thinking)
            summary = "\n".join(part.get("text", "") for part in blocks.listed(item.get("summary")))
            return Message("assistant", reasoning=blocks.sealed(item.get("encrypted_content")) or summary)
        if kind.endswith("_output") or kind == "mcp_approval_response":
            return Message("tool", results=(_result(item),))
        if (kind.endswith("_call") or kind == "program") and item.get("call_id"):
            arguments = blocks.as_text(next((item[key] for key in _ARGUMENTS if key in item), ""))
            call = Call(item["call_id"], item.get("name") or kind, arguments, blocks.caller_of(item))
            return Message("assistant", calls=(call,))
        # Compactions and kinds yet to come may stand for anything, so they are never folded.
        is_reply = kind.endswith("_call") or kind in ("mcp_approval_request", "item_reference")
        return Message("assistant" if is_reply else "system", opaque=(blocks.opaque(item),))

    def edit(self, native: Any, edit: Edit) -> Json | None:
        item = as_json(native)
        if edit.drop_thinking and item.get("type") == "reasoning":
            return None
        key = "output" if "output" in item else "content"
        if _is_shell_output(item) and (edit.results or edit.append):
            text = blocks.edited(_result(item).text, Edit(edit.results, append=edit.append))
            telling = next(filter(_has_failed, item["output"]), item["output"][-1])
            return {**item, "output": [{**as_json(telling), "stdout": text, "stderr": ""}]}
        if not _is_content(item.get(key)):
            return item
        return {**item, key: blocks.edited(item[key], edit, "input_text")}

    def without_reasoning(self, native: Any, reader: Model) -> Json | None:
        """An item's id ties it to the reasoning that it came with."""
        item = as_json(native)
        if item.get("type") == "reasoning":
            return None
        is_whole = item.get("type", "message") in ("message", "function_call", "custom_tool_call")
        return without(item, "id") if is_whole else item

    def with_calls(self, native: Any, calls: Mapping[str, Call]) -> Json:
        item = as_json(native)
        call = calls.get(item["call_id"]) if item.get("type") == "function_call" else None
        return {**item, "name": call.name, "arguments": call.arguments} if call else item

    def with_breakpoint(self, native: Any, cache_control: Mapping[str, Any]) -> Json:
        return {**as_json(native), "cache_control": dict(cache_control)}

    def marked(self, native: Any, cache_control: Mapping[str, Any]) -> list[Any] | None:
        is_fit = as_json(native).get("type", "message") in ("message", "function_call_output")
        return [self.with_breakpoint(native, cache_control)] if is_fit else None

    def history(self, body: Json) -> list[Any]:
        items = body.get("input") or ()
        return [self.message("user", items)] if isinstance(items, str) else list(items)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}

    def tool_search(self, model: Model) -> Json | None:
        is_direct = model.name.removeprefix("openai/").startswith("gpt-")
        return {"type": "tool_search"} if model.defers_tools and is_direct else None

    def with_effort(self, body: Json, effort: str) -> Json:
        return {**body, "reasoning": {**(body.get("reasoning") or {}), "effort": effort}}

    def without_thinking(self, history: Sequence[Any]) -> list[Any]:
        """LiteLLM carries signed thinking in reasoning items, not always in a form that we can read."""
        return [item for item in history if as_json(item).get("type") != "reasoning"]

    def results(self, answers: Mapping[str, str]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call, "output": text} for call, text in answers.items()]

    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        # An item's id ties it to its reasoning, so it is the stored one that counts.
        return overlaid(reply, [without(item, "id") for item in visible], "call_id")

    def replayable(self, reply: list[Json], body: Json) -> list[Json]:
        """Reasoning that the provider neither stored nor handed over cannot go back, nor can ids that refer to it."""
        lost = [item for item in reply if item.get("type") == "reasoning" and not item.get("encrypted_content")]
        if not lost or self.is_stored(body):
            return reply
        return [without(item, "id") for item in reply if item not in lost]

    def continues_on_server(self, body: Json) -> bool:
        return bool(self.continued_id(body) or body.get("conversation"))

    def replies_later(self, body: Json) -> bool:
        return bool(body.get("background"))

    def is_stored(self, body: Json) -> bool:
        return body.get("store") is not False

    def continued_id(self, body: Json) -> str | None:
        return body.get("previous_response_id") or None

    def continuing(self, body: Json, reply_id: str, answers: Mapping[str, str]) -> Json:
        return {**body, "previous_response_id": reply_id, "input": [*self.results(answers), *self.history(body)]}


def _bridged_thinking(item: Json) -> str | None:
    """LiteLLM carries Anthropic's signed blocks as JSON, where OpenAI has ciphertext."""
    try:
        return blocks.thinking_of(json.loads(item.get("encrypted_content") or ""))
    except (ValueError, AttributeError):
        return None


def _is_content(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all("type" in as_json(part) for part in value))


def _is_shell_output(item: Json) -> bool:
    return item.get("type") == "shell_call_output" and bool(item.get("output")) and not _is_content(item["output"])


def _has_failed(run: Any) -> bool:
    return as_json(as_json(run).get("outcome") or {}).get("exit_code") != 0


def _result(item: Json) -> Result:
    output, call_id = item.get("output"), item.get("call_id") or ""
    if _is_content(output):
        return blocks.result_of(call_id or item.get("id") or "", output)
    if _is_shell_output(item):
        streams = (as_json(run).get(stream) for run in item["output"] for stream in ("stdout", "stderr"))
        return Result(call_id, "\n".join(filter(None, streams)), any(map(_has_failed, item["output"])))
    block = blocks.opaque(item)
    if isinstance(output, dict) and output.get("type") == "computer_screenshot":
        block = replace(block, nature="image", native={**output, "type": "input_image"})  # as a function may return it
    return Result(call_id, "", attached=(block,), exact=True)
