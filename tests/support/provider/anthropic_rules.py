"""What Anthropic's Messages API refuses."""

from itertools import groupby

from .content import loaded_tools, parts, tool_blocks
from .model import Rejected
from .thinking import binds_thinking, check_thinking

MAX_BREAKPOINTS = 4


def validate(body, rules):
    messages = body["messages"]
    if not messages:
        raise Rejected("messages: at least one message is required")
    for number, message in enumerate(messages):
        _check_role(number, message["role"], rules)
        if message["role"] == "system":
            _check_system_place(messages, number)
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
    _check_server_calls(messages)
    _check_loaded(body)
    check_thinking(body)
    _check_thinking_came_back(body, rules)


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


def _check_system_place(messages, number):
    others = [at for at, message in enumerate(messages) if message["role"] != "system"]
    before = next((messages[at]["role"] for at in reversed(others) if at < number), None)
    after = next((messages[at]["role"] for at in others if at > number), "assistant")
    if (before, after) != ("user", "assistant"):
        raise Rejected(
            f"messages.{number}: role 'system' must follow a 'user' message, and precede an 'assistant' message or "
            "end the array"
        )


def _check_result(inner):
    kinds = {part["type"] for part in inner}
    if "tool_reference" in kinds and len(kinds) > 1:
        raise Rejected("Tool definitions/code execution functions cannot be mixed with other content")
    if "search_result" in kinds and len(kinds) > 1:
        raise Rejected("if any blocks in a tool result are of type `search_result`, all blocks must be of that type")
    if any(part.get("cache_control") for part in inner):
        raise Rejected(
            "cache_control may not be specified within `tool_result.content`. Instead, place it directly on "
            "`tool_result`"
        )


def _check_server_calls(messages):
    """A call that the API runs itself may end in the next reply, and the model's program may call tools meanwhile."""
    running, of_programs = [], set()
    for number, message in enumerate(messages):
        for part in parts(message["content"]):
            kind, caller = part["type"], (part.get("caller") or {}).get("tool_id")
            if running and message["role"] == "user" and kind != "tool_result":
                raise Rejected(f"messages.{number}: `{running[0]}` was found without a corresponding result block")
            if caller and caller not in running:
                raise Rejected(f"messages.{number}: source tool `{caller}` not found for tool use block")
            if caller:
                of_programs.add(part.get("id"))
            if part.get("cache_control") and (caller or part.get("tool_use_id") in of_programs):
                raise Rejected(f"messages.{number}: blocks of calls from code execution cannot have `cache_control`")
            if kind in ("server_tool_use", "mcp_tool_use"):
                running.append(part["id"])
            elif kind.endswith("_tool_result"):
                if part["tool_use_id"] not in running:
                    raise Rejected(f"messages.{number}: unexpected `tool_use_id` found in `{kind}` blocks")
                running.remove(part["tool_use_id"])


def _check_loaded(body):
    offered = {tool.get("name") for tool in body.get("tools") or []}
    if missing := loaded_tools(body["messages"]) - offered:
        raise Rejected(f"Tool reference '{min(missing)}' not found in available tools")


def _check_thinking_came_back(body, rules):
    """DeepSeek wants it with every call; Claude, where it is not bound, at the start of the running tool loop."""
    replies, in_loop = [], []
    for message in body["messages"]:
        kinds = [part["type"] for part in parts(message["content"])]
        if "tool_use" in kinds:
            replies.append(kinds)
            in_loop.append(kinds)
        elif message["role"] == "user" and "tool_result" not in kinds:
            in_loop = []
    thinks = (body.get("thinking") or {}).get("type") == "enabled" and not binds_thinking(body)
    for kinds in replies if rules.deepseek else in_loop[:1] if thinks else []:
        if not {"thinking", "redacted_thinking"} & set(kinds):
            raise Rejected(f"Expected `thinking` or `redacted_thinking`, but found `{kinds[0]}`.")


def _check_parts(body):
    everything = [*(body.get("tools") or []), *parts(body.get("system"))]
    for part in (part for message in body["messages"] for part in parts(message["content"])):
        nested = part.get("content") if part["type"] == "tool_result" else None
        inner = nested if isinstance(nested, list) else []
        _check_result(inner)
        everything += [*inner, part]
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
    last = everything[-1].get("cache_control") if everything else None
    if last and body.get("cache_control") and lifetimes[-1] != lifetimes[-2]:
        raise Rejected("cache_control: the last block already has a breakpoint with another ttl")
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
