"""OpenAI Responses, where each call, result and piece of reasoning is an item of its own."""

import json
from typing import Any

from ctxfold.dialects import blocks
from ctxfold.dialects.base import Json, WireDialect, as_json
from ctxfold.dialects.model import Call, Edit, Message, Result


class Responses(WireDialect):
    history_key = "input"
    system_key = "instructions"

    def read(self, native: Any) -> Message:
        item = as_json(native)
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
        if kind.endswith("_call") and item.get("call_id"):
            arguments = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            return Message("assistant", calls=(Call(item["call_id"], item.get("name") or kind, text),))
        if kind.endswith("_call") or kind in ("mcp_approval_request", "item_reference"):
            return Message("assistant", opaque=(blocks.opaque(item),))
        # Compactions and kinds yet to come may stand for anything, so they are never folded.
        return Message("system", opaque=(blocks.opaque(item),))

    def edit(self, native: Any, edit: Edit) -> Json | None:
        item = as_json(native)
        if edit.drop_thinking and item.get("type") == "reasoning":
            return None
        key = "output" if "output" in item else "content"
        if _is_shell_output(item) and (edit.results or edit.append):
            text = blocks.edited(_result(item).text, edit.results.get(0), edit.append)
            telling = next(filter(_has_failed, item["output"]), item["output"][-1])
            return {**item, "output": [{**as_json(telling), "stdout": text, "stderr": ""}]}
        if not _is_content(item.get(key)):
            return item
        return {**item, key: blocks.edited(item[key], edit.results.get(0, edit.text), edit.append, "input_text")}

    def history(self, body: Json) -> list[Any]:
        items = body.get("input") or ()
        return [self.message("user", items)] if isinstance(items, str) else list(items)

    def continues_on_server(self, body: Json) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}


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
        return Result(call_id or item.get("id") or "", blocks.text_of(output), attached=blocks.opaque_of(output))
    if _is_shell_output(item):
        streams = (as_json(run).get(stream) for run in item["output"] for stream in ("stdout", "stderr"))
        return Result(call_id, "\n".join(filter(None, streams)), any(map(_has_failed, item["output"])))
    return Result(call_id, "", attached=(blocks.opaque(item),))
