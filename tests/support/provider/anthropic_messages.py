"""Anthropic Messages: replies, streams and errors."""

import json

from .anthropic_prompt import blocks
from .anthropic_rules import validate
from .content import deltas, sse
from .model import Rejected
from .thinking import sign_thinking

__all__ = ["blocks", "error_body", "events", "respond", "stream_error", "too_long", "validate"]

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def too_long(tokens, window):
    return Rejected(f"prompt is too long: {tokens} tokens > {window} maximum")


def error_body(error):
    return {"type": "error", "error": {"type": ERROR_TYPES.get(error.status, "api_error"), "message": error.message}}


def stream_error(position):
    return sse(error_body(Rejected("Overloaded", status=529)))


def respond(body, reply, usage, serial):
    content = [sign_thinking(body, reply.thinking)] if reply.thinking else []
    if reply.loads:
        id_, references = f"srvtoolu_{serial}", [{"type": "tool_reference", "tool_name": name} for name in reply.loads]
        found = {"type": "tool_search_tool_search_result", "tool_references": references}
        query = {"query": " ".join(reply.loads)}
        content.append({"type": "server_tool_use", "id": id_, "name": "tool_search_tool_bm25", "input": query})
        content.append({"type": "tool_search_tool_result", "tool_use_id": id_, "content": found})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for at, call in enumerate(reply.calls):
        call_id = call.id or f"toolu_{serial}_{at}"
        content.append({"type": "tool_use", "id": call_id, "name": call.name, "input": json.loads(call.json)})
    return {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cached - usage.written,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.written,
            "output_tokens": usage.output,
        },
    }


def events(body, message):
    start = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield sse({"type": "message_start", "message": start})
    yield sse({"type": "ping"})
    for index, block in enumerate(message["content"]):
        empty, changes = _streamed(block)
        yield sse({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        for change in changes:
            yield sse({"type": "content_block_delta", "index": index, "delta": change})
        yield sse({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield sse({"type": "message_delta", "delta": stop, "usage": message["usage"]})
    yield sse({"type": "message_stop"})


def _streamed(block):
    """The fields that a block starts without, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in deltas(block["text"])]
    if block["type"] == "thinking":
        changes = [{"type": "thinking_delta", "thinking": piece} for piece in deltas(block["thinking"])]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*changes, signature]
    if "input" not in block:
        return {}, []
    pieces = ["", *deltas(json.dumps(block["input"]) if block["input"] else "")]
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
