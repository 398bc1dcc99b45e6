"""What Anthropic's Messages API refuses."""

from itertools import groupby

from .content import parts, tool_blocks
from .model import Rejected
from .thinking import check_thinking

MAX_BREAKPOINTS = 4


def validate(body, rules):
    messages = body["messages"]
    if not messages:
        raise Rejected("messages: at least one message is required")
    for number, message in enumerate(messages):
        _check_role(number, message["role"], rules)
        if not message["content"] and (message["role"], number) != ("assistant", len(messages) - 1):
            raise Rejected(
                f"messages.{number}: all messages must have non-empty content except for the optional final "
                "assistant message"
            )
    names = [block.name for block in tool_blocks(body)]
    if len(set(names)) < len(names):
        raise Rejected("tools: Tool names must be unique.")
    _check_parts(body)
    _check_pairing(messages)
    check_thinking(body)


def _check_role(number, role, rules):
    if role == "system" and not (rules.system_messages and number):
        raise Rejected(
            'messages: Unexpected role "system". The Messages API accepts a top-level `system` parameter, '
            'not "system" as an input message role.'
        )
    if role not in ("user", "assistant", "system"):
        raise Rejected(f"messages.{number}.role: Input should be 'user' or 'assistant'")
    if number == 0 and role != "user":
        raise Rejected('messages: first message must use the "user" role')


def _check_parts(body):
    everything = [*(body.get("tools") or []), *parts(body.get("system"))]
    for part in (part for message in body["messages"] for part in parts(message["content"])):
        nested = part.get("content") if part["type"] == "tool_result" else None
        everything += [*(nested if isinstance(nested, list) else []), part]
    for part in everything:
        kind = part.get("type")
        if kind == "text" and not part["text"]:
            raise Rejected("messages: text content blocks must be non-empty")
        if kind == "text" and part["text"].isspace():
            raise Rejected("messages: text content blocks must contain non-whitespace text")
        if kind == "tool_use" and not isinstance(part["input"], dict):
            raise Rejected("messages: tool_use.input: Input should be a valid dictionary")
        if kind in ("thinking", "redacted_thinking") and part.get("cache_control"):
            raise Rejected(f"messages: {kind}.cache_control: Extra inputs are not permitted")
    lifetimes = [part["cache_control"].get("ttl", "5m") for part in [*everything, body] if part.get("cache_control")]
    if len(lifetimes) > MAX_BREAKPOINTS:
        raise Rejected(f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}.")
    if "5m" in lifetimes and "1h" in lifetimes[lifetimes.index("5m") :]:
        raise Rejected("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block")


def _check_pairing(messages):
    waiting, asked_at, seen = [], 0, set()
    # The API joins consecutive messages of one role into a turn.
    for role, group in groupby(enumerate(messages), key=lambda pair: pair[1]["role"]):
        turn = [(number, part) for number, message in group for part in parts(message["content"])]
        for number, part in turn:
            if part["type"] != "tool_result":
                _require_answered(waiting, asked_at)
            elif role == "user" and part["tool_use_id"] in waiting:
                waiting.remove(part["tool_use_id"])
            else:
                raise Rejected(
                    f"messages.{number}: unexpected `tool_use_id` found in `tool_result` blocks: "
                    f"{part['tool_use_id']}. Each `tool_result` block must have a corresponding `tool_use` block "
                    "in the previous message."
                )
        _require_answered(waiting, asked_at)
        for number, part in turn:
            if part["type"] == "tool_use":
                if role != "assistant":
                    raise Rejected(f"messages.{number}: `tool_use` blocks can only be in `assistant` messages")
                if part["id"] in seen:
                    raise Rejected(f"messages.{number}: `tool_use` ids must be unique")
                seen.add(part["id"])
                waiting.append(part["id"])
                asked_at = number
    _require_answered(waiting, asked_at)


def _require_answered(waiting, number):
    if waiting:
        raise Rejected(
            f"messages.{number}: `tool_use` ids were found without `tool_result` blocks immediately after: "
            f"{', '.join(waiting)}. Each `tool_use` block must have a corresponding `tool_result` block in the "
            "next message."
        )
