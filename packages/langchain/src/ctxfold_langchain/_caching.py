"""Writes cache breakpoints as each integration with Claude wants them, and takes them back if they would do harm."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage

from ctxfold.adapter import Json, blocks
from ctxfold_langchain._dialect import lifts_breakpoints, role_of
from ctxfold_langchain._setup import on_every_run

# By `_llm_type`.
_ANTHROPIC = ("anthropic-chat", "anthropic-bedrock-chat", "anthropic-mantle-chat")
_VERTEX = "anthropic-chat-vertexai"
_CONVERSE = "amazon_bedrock_converse_chat"
BEDROCK_INVOKE = "amazon_bedrock_chat"

_MOST = 4


class _Ours(dict[str, Any]):
    """A breakpoint that knows the content that it is in, and what that was without it."""

    integration: str
    content: list[Any]
    unmarked: list[Json]


def marker_for(integration: str) -> Callable[[BaseMessage, Mapping[str, Any]], list[BaseMessage] | None] | None:
    return partial(_marked, integration) if integration in (*_ANTHROPIC, _VERTEX, _CONVERSE, BEDROCK_INVOKE) else None


def _marked(integration: str, message: BaseMessage, cache_control: Mapping[str, Any]) -> list[BaseMessage] | None:
    content, ours = blocks.listed(message.content), _Ours(cache_control)
    if role_of(message) == "assistant" or not _takes_breakpoint(integration, content):
        return None
    if integration == BEDROCK_INVOKE and cache_control.get("ttl", "5m") != "5m":
        return None  # it drops the lifetime from some blocks, and a short-lived breakpoint must not precede a long one
    if integration == _CONVERSE:
        ours["type"] = "default"
        marked = [*content, {"cachePoint": ours}]
    elif isinstance(message, ToolMessage) and not (integration in _ANTHROPIC and lifts_breakpoints()):
        # These would leave a block's breakpoint inside the result, where Claude refuses it.
        failed = {"is_error": True} if message.status == "error" and integration != BEDROCK_INVOKE else {}
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content, **failed}
        marked = [{**result, "cache_control": ours}]
    else:
        marked = [*content[:-1], {**content[-1], "cache_control": ours}]
    ours.integration, ours.content, ours.unmarked = integration, marked, content
    on_every_run(_Guard)
    return [message.model_copy(update={"content": marked})]


def _takes_breakpoint(integration: str, content: list[Json]) -> bool:
    """Also after LangChain's own form of a PDF, from which the other integrations drop it, and after Bedrock's JSON."""
    last = content[-1] if content and integration in (*_ANTHROPIC, _CONVERSE) else {}
    return last.get("mime_type") == "application/pdf" or last.get("type") == "json" or blocks.takes_breakpoint(content)


class _Guard(BaseCallbackHandler):
    """Middleware that runs after ours may add breakpoints of its own, or fall back on another provider. A callback
    is the only place that sees the request as it is then."""

    run_inline = True
    ignore_llm = ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        parameters = kwargs.get("invocation_params") or {}
        parts = (block for message in messages[0] if isinstance(message.content, list) for block in message.content)
        held = [(block, mark) for block in parts if isinstance(block, dict) for mark in blocks.breakpoints_of(block)]
        ours = [(block, control) for block, control in held if isinstance(control, _Ours)]
        if ours and (ours[0][1].integration != parameters.get("_type") or _are_refused(held, parameters)):
            for block, control in ours:
                block.pop("cache_control", None)  # the block may have been moved into another message
                control.content[:] = control.unmarked


def _are_refused(held: list[tuple[Json, Mapping[str, Any]]], parameters: Mapping[str, Any]) -> bool:
    """There may be four, and the longer-lived must come first. The request's own falls on the last message's."""
    tools = (tool for tool in parameters.get("tools") or () if isinstance(tool, Mapping))
    last = blocks.breakpoints_of(parameters)
    controls = [*blocks.breakpoints_of(*tools), *(control for _, control in held), *last]
    is_long = [control.get("ttl") == "1h" for control in controls]
    return (
        len(controls) > _MOST or is_long != sorted(is_long, reverse=True) or bool(last and is_long[-1] != is_long[-2])
    )
