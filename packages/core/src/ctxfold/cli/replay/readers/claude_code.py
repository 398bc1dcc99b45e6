"""Claude Code transcripts: a tree of rows, each with one block of a reply or one tool result."""

from ctxfold.cli.replay.conversation import HOUR, Recording, billed, time_of
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.usage import billed_in


def recognises(records: list[Json]) -> bool:
    return any(_is_message(record) for record in records)


def read(records: list[Json]) -> list[Recording]:
    # A subagent's rows are a conversation only in a file of their own.
    main = [row for row in records if not row.get("isSidechain")]
    parts: list[list[Json]] = [[]]
    for row in main if recognises(main) else records:
        if row.get("subtype") == "compact_boundary":
            parts.append([])
        parts[-1].append(_with_queued_words(row))
    return [_conversation(_last_branch(rows)) for rows in parts]


def _with_queued_words(row: Json) -> Json:
    """What the user types while the agent works is an attachment here, and reaches the model with the next results."""
    attached = row.get("attachment") or {}
    if attached.get("type") != "queued_command" or not attached.get("prompt"):
        return row
    return {**row, "type": "user", "message": {"role": "user", "content": attached["prompt"]}}


def _is_message(row: Json) -> bool:
    message = row.get("message")
    return row.get("type") in ("user", "assistant") and isinstance(message, dict) and "content" in message


def _blocks(row: Json) -> list[Json]:
    content = row["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _last_branch(rows: list[Json]) -> list[Json]:
    """The message rows, without those that the user rewound."""
    rows = list({row.get("uuid") or at: row for at, row in enumerate(rows)}.values())  # resuming repeats rows
    position = {row["uuid"]: at for at, row in enumerate(rows) if row.get("uuid")}
    at = max((at for at, row in enumerate(rows) if _is_message(row)), default=-1)
    branch = set()
    while at >= 0:
        branch.add(at)
        parent = rows[at].get("parentUuid", "")
        at = -1 if parent is None else min(position.get(parent, at - 1), at - 1)
    messages = {at: row for at, row in enumerate(rows) if _is_message(row)}
    # Parallel calls and their results hang beside the branch.
    replies = {row["message"].get("id") for at, row in messages.items() if at in branch} - {None}
    kept, calls = [], set[str]()
    for at, row in messages.items():
        answers = any(block.get("tool_use_id") in calls for block in _blocks(row))
        if at in branch or answers or row["message"].get("id") in replies:
            kept.append(row)
            calls.update(block["id"] for block in _blocks(row) if block.get("type") == "tool_use")
    return kept


def _conversation(rows: list[Json]) -> Recording:
    first = rows[0] if rows else {}
    conversation = Recording("anthropic", folder=str(first.get("cwd") or ""), delegated=bool(first.get("isSidechain")))
    messages = conversation.messages
    replies: dict[str, int] = {}
    for row in rows:
        recorded, blocks = row["message"], _blocks(row)
        if recorded.get("model") == "<synthetic>":  # the client's own notice, not a model's reply
            continue
        if billed_in(recorded.get("usage")).for_an_hour:
            conversation.cache_ttl = HOUR
        if recorded.get("id") in replies:
            messages[replies[recorded["id"]]]["content"] += blocks
        elif messages and messages[-1]["role"] == row["type"] and not recorded.get("id"):
            joined = messages.pop()["content"] + blocks
            joined.sort(key=lambda block: block.get("type") != "tool_result")
            conversation.add({"role": row["type"], "content": joined}, time_of(row))
        else:
            conversation.add({"role": row["type"], "content": blocks}, time_of(row))
            if recorded.get("id"):
                replies[recorded["id"]] = len(messages) - 1
        # Each row of a reply repeats its usage, with the output so far.
        if usage := billed(recorded.get("usage"), recorded.get("model")):
            conversation.billed[replies.get(recorded.get("id"), len(messages) - 1)] = usage
    return conversation
