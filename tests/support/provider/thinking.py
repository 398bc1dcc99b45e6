"""Signatures that bind Anthropic thinking to its prefix.

A signature has two halves. The seal covers the thinking's text, the tools, the system prompt and all earlier messages
without their thinking. The link names the thinking block that came before, so a gap in the middle shows.
Claude 4 and DeepSeek sign the text alone.
"""

import hashlib
import re

from . import anthropic_prompt
from .cache import prefix_digests
from .model import Rejected

HALF = 24
NO_LINK = "0" * HALF


def binds_thinking(body):
    return not re.search(r"deepseek|claude-\w+-4", body.get("model", ""))


def sign_thinking(body, text, *, redacted=False):
    """The thinking block that opens the assistant's reply to `body`."""
    blocks = anthropic_prompt.blocks(body)
    prefix = prefix_digests(block for block in blocks if block.kind != "thinking")[-1]
    link = next((block.opaque[:HALF] for block in reversed(blocks) if block.kind == "thinking"), NO_LINK)
    if not binds_thinking(body):
        prefix, link = "", NO_LINK
    if redacted:
        return {"type": "redacted_thinking", "data": _seal(prefix, "") + link}
    return {"type": "thinking", "thinking": text, "signature": _seal(prefix, text) + link}


def check_thinking(body):
    if (body.get("thinking") or {}).get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block":
        return
    opening, located = anthropic_prompt.opening(body), anthropic_prompt.located(body)
    prefixes = prefix_digests(opening + [block for _, block in located if block.kind != "thinking"])
    length, previous, bound = len(opening), None, binds_thinking(body)
    for path, block in located:
        if block.kind != "thinking":
            length += 1
            continue
        seal, link = block.opaque[:HALF], block.opaque[HALF:]
        if seal != _seal(prefixes[length] if bound else "", block.text):
            raise Rejected(f"{path}: Invalid `signature` in `thinking` block. The block or its prefix was modified.")
        if bound and previous not in (None, link):
            raise Rejected(
                f"{path}: Invalid `signature` in `thinking` block. Earlier thinking was removed or restored."
            )
        previous = seal


def _seal(prefix, text):
    return hashlib.sha256(f"{prefix}{text!r}".encode()).hexdigest()[:HALF]
