"""Reading an Anthropic Messages request."""

import json
from dataclasses import replace

from .content import content_blocks, part_block, parts, result_block, tool_blocks
from .model import Block


def opening(body):
    return tool_blocks(body) + content_blocks("system", body.get("system"))


def located(body):
    """Each block of the messages, after the path by which an error names it."""
    found, of_programs = [], set()
    for number, message in enumerate(body["messages"]):
        for position, part in enumerate(parts(message["content"])):
            block = _block(message["role"], part)
            if (part.get("caller") or {}).get("tool_id"):
                of_programs.add(block.id)
            elif block.kind == "result" and block.id in of_programs:  # the model never reads it
                block = replace(block, text="", opaque=block.text)
            found.append((f"messages.{number}.content.{position}", block))
    return found


def blocks(body):
    return opening(body) + [block for _, block in located(body)]


def _block(role, part):
    marked = bool(part.get("cache_control"))
    match part["type"]:
        case "thinking":
            return Block(role, "thinking", part["thinking"], opaque=part["signature"], breakpoint=marked)
        case "redacted_thinking":
            return Block(role, "thinking", opaque=part["data"], breakpoint=marked)
        case "tool_use":
            arguments = json.dumps(part["input"], sort_keys=True, ensure_ascii=False)
            return Block(role, "call", arguments, part["name"], part["id"], breakpoint=marked)
        case "tool_result":
            return result_block(part["tool_use_id"], part.get("content"), marked=marked, failed=part.get("is_error"))
    return part_block(role, part)
