"""Anthropic Messages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxfold.providers.dialects import blocks
from ctxfold.providers.dialects.base import Json, WireDialect, as_json, in_call_order, overlaid
from ctxfold.providers.dialects.model import Call, Edit, Message, Result, Role
from ctxfold.providers.models import Model


class Anthropic(WireDialect):
    name = "anthropic"
    system_key = "system"
    shows_server_calls = True

    def read(self, native: Any) -> Message:
        message = as_json(native)
        content = blocks.listed(message.get("content"))
        results = [block for block in content if block.get("type") == "tool_result"]
        role: Role = message["role"] if message["role"] in ("assistant", "system") else "tool" if results else "user"
        return Message(
            role,
            blocks.text_of(content),
            calls=tuple(_call(block) for block in content if block.get("type") == "tool_use"),
            results=tuple(map(_result, results)),
            opaque=blocks.opaque_of(content, known=("tool_use", "tool_result")),
            thinking=blocks.thinking_of(content),
            breakpoints=blocks.breakpoints_of(*content),
        )

    def edit(self, native: Any, edit: Edit) -> Json | None:
        message = as_json(native)
        content = message.get("content")
        if isinstance(content, list) and (edit.results or edit.attach or edit.drop_images):
            content = blocks.listed(content)
            places = (at for at, block in enumerate(content) if block.get("type") == "tool_result")
            for slot, at in enumerate(places):
                old, attach = content[at].get("content"), {0: edit.attach.get(slot, ())}
                new = blocks.edited(old, Edit(text=edit.results.get(slot), drop_images=edit.drop_images, attach=attach))
                content[at] = content[at] if new is old else {**content[at], "content": new}
        content = blocks.edited(content, replace(edit, results={}, attach={}))
        return {**message, "content": content} if content else None

    def without_results(self, native: Any) -> Json:
        own = (block for block in blocks.listed(as_json(native)["content"]) if block.get("type") != "tool_result")
        return {"role": "user", "content": [blocks.without_breakpoint(block) for block in own]}

    def only_results(self, native: Any) -> Json:
        message = as_json(native)
        results = [block for block in blocks.listed(message["content"]) if block["type"] == "tool_result"]
        return {**message, "content": results}

    def joined(self, native: Any, words: Any) -> Json:
        message = as_json(native)
        return {**message, "content": [*blocks.listed(message["content"]), *blocks.listed(words["content"])]}

    def with_calls(self, native: Any, calls: Mapping[str, Call]) -> Json:
        def changed(block: Json) -> Json:
            call = calls.get(block["id"]) if block.get("type") == "tool_use" else None
            return {**block, "name": call.name, "input": call.values} if call else block

        message = as_json(native)
        return {**message, "content": [*map(changed, blocks.listed(message["content"]))]}

    def with_breakpoint(self, native: Any, cache_control: Mapping[str, Any]) -> Json:
        return {**native, "content": blocks.with_breakpoint(native["content"], cache_control)}

    def marked(self, native: Any, cache_control: Mapping[str, Any]) -> list[Any] | None:
        message = as_json(native)
        # A system message among the others may be hidden later, which changes the prefix up to it.
        is_fit = message["role"] != "system" and blocks.takes_breakpoint(message["content"])
        return [self.with_breakpoint(message, cache_control)] if is_fit else None

    def marked_system(self, system: Any, cache_control: Mapping[str, Any]) -> Any:
        return blocks.with_breakpoint(system, cache_control) if blocks.takes_breakpoint(system) else system

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    def tool_search(self, model: Model) -> Json | None:
        is_direct = model.name.removeprefix("anthropic/").startswith("claude-") and "@" not in model.name
        search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
        return search if model.defers_tools and is_direct else None

    def forbidding_calls(self, body: Json) -> Json:
        return {**body, "tool_choice": {"type": "none"}}

    def with_effort(self, body: Json, effort: str) -> Json:
        return {**body, "output_config": {**(body.get("output_config") or {}), "effort": effort}}

    def results(self, answers: Mapping[str, str]) -> list[Json]:
        content = [{"type": "tool_result", "tool_use_id": call, "content": text} for call, text in answers.items()]
        return [{"role": "user", "content": content}]

    def with_answers(self, results: list[Json], answers: Mapping[str, str], calls: Sequence[str]) -> list[Json]:
        parts = [part for message in (*results, *self.results(answers)) for part in blocks.listed(message["content"])]
        return [{"role": "user", "content": in_call_order(parts, calls)}]

    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        shown = [block for message in visible for block in blocks.listed(message["content"])]
        calls = [block for block in shown if block.get("type") == "tool_use"]
        content = overlaid(blocks.listed(reply[0]["content"]), calls, "id")
        marks = blocks.breakpoints_of(*shown)
        if marks and content and not blocks.breakpoints_of(*content) and content[-1]["type"] not in blocks.THINKING:
            content = blocks.with_breakpoint(content, marks[-1])
        return [{**reply[0], "content": content}] if content else []


def _call(block: Json) -> Call:
    arguments = json.dumps(block.get("input", {}), ensure_ascii=False)
    return Call(block["id"], block["name"], arguments, blocks.caller_of(block))


def _result(block: Json) -> Result:
    content, status = block.get("content"), block.get("status")
    failed = bool(block.get("is_error")) or status == "failed"
    return blocks.result_of(block["tool_use_id"], content, failed, interim=status == "running")
