"""OpenAI Responses."""

import time

from .chat import check_tool_count, error_body
from .content import content_blocks, deltas, part_block, result_block, sse, tool_blocks
from .model import Block, Rejected

__all__ = ["blocks", "error_body", "events", "items", "respond", "stream_error", "too_long", "validate"]

CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")
AFTER = "_after_"  # joins an item's id to that of the reasoning it came with, so checking needs no state


def items(body):
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def blocks(body):
    found = tool_blocks(body) + content_blocks("system", body.get("instructions"))
    for item in items(body):
        kind = item.get("type", "message")
        if kind == "message":
            found += content_blocks(item["role"], item["content"])
        elif kind in CALLS:
            arguments = item["arguments" if kind == "function_call" else "input"]
            found.append(Block("assistant", "call", arguments, item["name"], item["call_id"]))
        elif kind in OUTPUTS:
            is_read = not (item.get("caller") or {}).get("caller_id")  # else it goes to the model's program
            found.append(result_block(item["call_id"], item["output"] if is_read else ""))
        elif kind == "reasoning":
            summary = "\n".join(part["text"] for part in item["summary"])
            found.append(Block("assistant", "thinking", summary, opaque=item.get("encrypted_content") or ""))
        else:
            found.append(part_block("tool" if kind.endswith("_output") else "assistant", item))
    return found


def validate(body, rules):
    given = items(body)
    if not given:
        raise Rejected('One of "input" or "previous_response_id" must be provided.', code="missing_required_parameter")
    check_tool_count(body)
    _check_references(given)
    waiting, seen = [], set()
    for before, item, after in zip([{}, *given], given, [*given[1:], {}], strict=False):
        kind = item.get("type", "message")
        _check_reasoning(before, item, after)
        if item.get("id") and item["id"] in seen:
            raise Rejected(f"Duplicate item found with id {item['id']}.", param="input")
        seen.add(item.get("id"))
        if kind == "message":
            _check_text_types(item)
        elif kind in CALLS:
            waiting.append(item["call_id"])
        elif kind in OUTPUTS:
            if item["call_id"] not in waiting:
                message = f"No tool call found for function call output with call_id {item['call_id']}."
                raise Rejected(message, param="input")
            waiting.remove(item["call_id"])
    if waiting:
        raise Rejected(f"No tool output found for function call {waiting[0]}.", param="input")


def _check_references(given):
    known = set()
    for item in given:
        kind = item.get("type", "message")
        named = [(item.get("caller") or {}).get("caller_id"), item.get("approval_request_id")]
        named += [item.get("call_id")] if kind.endswith("_output") and kind not in OUTPUTS else []
        if missing := [name for name in named if name and name not in known]:
            raise Rejected(f"Item of type '{kind}' refers to '{missing[0]}', which is not in the input.", param="input")
        known |= {item.get("id"), item.get("call_id")}


def _check_reasoning(before, item, after):
    kind, name = item.get("type", "message"), item.get("id") or ""
    follower = after.get("type", "")
    if kind == "reasoning" and not (
        after.get("role") == "assistant"
        or follower in ("reasoning", "program", "mcp_approval_request")
        or follower.endswith("_call")
    ):
        message = f"Item '{name}' of type 'reasoning' was provided without its required following item."
        raise Rejected(message, param="input")
    reasoning = name.partition(AFTER)[2]
    if reasoning and before.get("id") != reasoning:
        message = f"Item '{name}' of type '{kind}' was provided without its required 'reasoning' item: '{reasoning}'."
        raise Rejected(message, param="input")


def _check_text_types(message):
    expected = "output_text" if message["role"] == "assistant" else "input_text"
    for part in message["content"] if isinstance(message["content"], list) else []:
        if part["type"].endswith("text") and part["type"] != expected:
            raise Rejected(f"Invalid value: '{part['type']}'. Expected '{expected}'.", code="invalid_value")


def too_long(tokens, window):
    return Rejected(
        "Your input exceeds the context window of this model. Please adjust your input and try again.",
        code="context_length_exceeded",
        param="input",
    )


def stream_error(position):
    error = {"code": "server_error", "message": "The server had an error while processing your request.", "param": None}
    return sse({"type": "error", "sequence_number": position, **error, "error": {"type": "server_error", **error}})


def respond(body, reply, usage, serial):
    output = []
    if reply.loads:
        found = [tool for tool in body["tools"] if tool.get("name") in reply.loads]
        search = {"type": "tool_search_call", "id": f"tsc_{serial}", "arguments": {"query": " ".join(reply.loads)}}
        loaded = {"type": "tool_search_output", "id": f"tso_{serial}", "tools": found}
        output += [{**item, "execution": "server"} for item in (search, loaded)]
    if reply.text or not reply.calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}]
        output.append({"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content})
    for at, call in enumerate(reply.calls):
        ids = {"id": f"fc_{serial}_{at}", "call_id": call.id or f"call_{serial}_{at}"}
        output.append({"type": "function_call", **ids, "name": call.name, "arguments": call.json})
    output = [{**item, "status": "completed"} for item in output]
    if reply.thinking:
        output[0]["id"] += f"{AFTER}rs_{serial}"
        summary = [{"type": "summary_text", "text": reply.thinking}]
        reasoning = {"type": "reasoning", "id": f"rs_{serial}", "summary": summary}
        if "reasoning.encrypted_content" in (body.get("include") or []):
            reasoning["encrypted_content"] = f"encrypted-{serial}"
        output.insert(0, reasoning)
    return {
        "id": f"resp_{serial}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": body["model"],
        "instructions": body.get("instructions"),
        "previous_response_id": body.get("previous_response_id"),
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "output": output,
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        },
    }


def events(body, response):
    for number, (kind, fields) in enumerate(_events(response)):
        yield sse({"type": f"response.{kind}", "sequence_number": number, **fields})


def _events(response):
    started = {**response, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(response["output"]):
        empty, stream = STREAMS.get(item["type"], ({}, lambda *_: ()))
        yield "output_item.added", {"output_index": index, "item": {**item, **empty}}
        yield from stream(item, {"output_index": index, "item_id": item["id"]})
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _message_events(item, place):
    part, place = item["content"][0], {**place, "content_index": 0}
    yield "content_part.added", {**place, "part": {**part, "text": ""}}
    yield from (("output_text.delta", {**place, "delta": piece, "logprobs": []}) for piece in deltas(part["text"]))
    yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**place, "part": part}


def _reasoning_events(item, place):
    part, place = item["summary"][0], {**place, "summary_index": 0}
    yield "reasoning_summary_part.added", {**place, "part": {**part, "text": ""}}
    yield from (("reasoning_summary_text.delta", {**place, "delta": piece}) for piece in deltas(part["text"]))
    yield "reasoning_summary_text.done", {**place, "text": part["text"]}
    yield "reasoning_summary_part.done", {**place, "part": part}


def _call_events(item, place):
    yield from (("function_call_arguments.delta", {**place, "delta": piece}) for piece in deltas(item["arguments"]))
    yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}


STREAMS = {
    "message": ({"content": [], "status": "in_progress"}, _message_events),
    "reasoning": ({"summary": []}, _reasoning_events),
    "function_call": ({"arguments": "", "status": "in_progress"}, _call_events),
}
