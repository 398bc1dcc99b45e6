"""Makes a request fit for the model that routing chose."""

from collections.abc import Sequence
from typing import Any

from ctxfold.dialects import Dialect, Edit, Json, WireDialect
from ctxfold.dialects.anthropic import Anthropic
from ctxfold.dialects.base import as_json
from ctxfold.dialects.chat import Chat
from ctxfold.dialects.responses import Responses
from ctxfold.report import Route
from ctxfold.transcript.transcript import Transcript

_CHAT_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "reasoning_items")


def without_foreign_reasoning(
    natives: Sequence[Any], transcript: Transcript, dialect: Dialect[Any], since: int, model: str
) -> list[Any]:
    """The history without the reasoning from before the last switch; None where nothing of a message is left.

    Reasoning is signed or encrypted for the model that wrote it. The chosen model's own, from an earlier phase,
    goes too: thinking may be taken from the start of a history, but not from its middle.
    A dialect whose reasoning `Edit(drop_thinking=True)` does not remove defines `without_reasoning(message)`.
    """
    kept = list(natives)
    for index, message in enumerate(transcript.messages[:since]):
        if message.role != "assistant":
            continue
        if hasattr(dialect, "without_reasoning"):
            kept[index] = dialect.without_reasoning(kept[index])
        elif isinstance(dialect, Responses):
            kept[index] = _plain_item(as_json(kept[index]))
        elif message.thinking is not None:
            kept[index] = dialect.edit(kept[index], Edit(drop_thinking=True))
        # DeepSeek is the one that refuses a history without this field.
        if isinstance(dialect, Chat) and kept[index] is not None and "deepseek" not in model.lower():
            kept[index] = _without(as_json(kept[index]), _CHAT_REASONING)
    return kept


def redirect(request: Json, route: Route, dialect: WireDialect) -> None:
    if route.model:
        request["model"] = route.model
    if not route.effort:
        return
    if isinstance(dialect, Anthropic | Responses):
        key = "output_config" if isinstance(dialect, Anthropic) else "reasoning"
        request[key] = {**(request.get(key) or {}), "effort": route.effort}
    else:
        request["reasoning_effort"] = route.effort


def _plain_item(item: Json) -> Json | None:
    """An item's id ties it to the reasoning that it came with."""
    if item.get("type") == "reasoning":
        return None
    is_whole = item.get("type", "message") in ("message", "function_call", "custom_tool_call")
    return _without(item, ("id",)) if is_whole else item


def _without(message: Json, keys: tuple[str, ...]) -> Json:
    return message if message.keys().isdisjoint(keys) else {k: v for k, v in message.items() if k not in keys}
