"""The context tools. They read the history of the run that calls them, so one set serves a shared agent."""

import asyncio
from typing import Any

from llama_index.core.agent.react.types import ObservationReasoningStep
from llama_index.core.llms import ChatMessage, MessageRole
from llama_index.core.tools import BaseTool, FunctionTool
from llama_index.core.workflow import Context

from ctxfold import Compressor
from ctxfold_llamaindex import _react
from ctxfold_llamaindex._dialect import DIALECT
from ctxfold_llamaindex._history import History
from ctxfold_llamaindex._request import HEAD
from ctxfold_llamaindex._schemas import tool_from


def context_tools(compressor: Compressor) -> list[BaseTool]:
    schemas = [] if compressor.settings.observe else compressor.tool_schemas()
    return [_tool(compressor, schema["function"]) for schema in schemas]


def _tool(compressor: Compressor, schema: dict[str, Any]) -> FunctionTool:
    async def run(ctx: Context, **arguments: Any) -> str:
        return await _answer(compressor, schema["name"], arguments, ctx)

    return tool_from(schema, run)


async def _answer(compressor: Compressor, name: str, arguments: dict[str, Any], ctx: Context) -> str:
    memory = await ctx.store.get("memory", default=None)
    if memory is None:
        return f"Error: {name} works only in an agent that has a memory. Do not retry."
    head = [HEAD]
    if conversation := getattr(memory, "_ctxfold_conversation", None):
        stored = await conversation.keeper.aget_all()
        compressor, head = (conversation.wrapper, head) if conversation.wrapper else (conversation.compressor, [])
    else:  # the model's references count from the start of what this memory shows
        stored = await memory.aget(input=await ctx.store.get("user_msg_str", default=None))
    running = await _running_turn(ctx)

    def answer() -> str:
        history = [*head, *_react.unpacked([*History.of(stored).messages, *running])]
        return compressor.call_tool(name, arguments, history, dialect=DIALECT)

    return await asyncio.to_thread(answer)


async def _running_turn(ctx: Context) -> list[ChatMessage]:
    """What FunctionAgent and ReActAgent hold back from memory until the run ends."""
    reasoning = [
        ChatMessage(
            step.get_content(),
            role=MessageRole.USER if isinstance(step, ObservationReasoningStep) else MessageRole.ASSISTANT,
        )
        for step in await ctx.store.get("current_reasoning", default=[])
    ]
    if reasoning:  # the call that is being answered has no observation yet
        reasoning[-1] = _react.ActionMessage.model_construct(**vars(reasoning[-1]))
    return await ctx.store.get("scratchpad", default=[]) or reasoning
