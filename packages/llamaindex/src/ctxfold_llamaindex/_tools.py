"""The context tools. They read the history of the run that calls them, so one set serves a shared agent."""

import asyncio
import json
from functools import lru_cache
from typing import Any

from llama_index.core.agent.react.types import ObservationReasoningStep
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import BaseTool, FunctionTool, ToolMetadata
from llama_index.core.workflow import Context
from pydantic import BaseModel

from ctxfold import Compressor
from ctxfold.adapter import Host, Json, Turn
from ctxfold_llamaindex._conversation import Conversation
from ctxfold_llamaindex._dialect import DIALECT, Action, steps_of
from ctxfold_llamaindex._history import HEAD, History
from ctxfold_llamaindex._messages import built


def context_tools(compressor: Compressor, host: Host) -> list[BaseTool]:
    schemas = [] if compressor.settings.observe else compressor.tool_schemas()
    return [tool_from(compressor, host, schema["function"]) for schema in schemas]


def tool_from(compressor: Compressor, host: Host, schema: Json, *, strict: bool = False) -> FunctionTool:
    """OpenAI refuses a `strict` tool with an optional parameter, so there those may be null instead."""

    async def run(ctx: Context, **arguments: Any) -> str:
        return await _answer(compressor, host, schema["name"], arguments, ctx)

    parameters = schema["parameters"]
    if strict:
        required, fields = parameters.get("required", ()), parameters["properties"].items()
        properties = {name: field if name in required else {"type": [field["type"], "null"]} for name, field in fields}
        parameters = {**parameters, "properties": properties, "required": list(properties)}
    metadata = ToolMetadata(schema["description"], schema["name"], _model_with_schema(json.dumps(parameters)))
    return FunctionTool(async_fn=run, metadata=metadata)


def schema_of(tool: BaseTool) -> Json:
    """In OpenAI's form, but under the tool's own name, which `to_openai_tool` may alter."""
    metadata = tool.metadata
    parameters = _parameters(metadata.fn_schema) if type(metadata) is ToolMetadata else metadata.get_parameters_dict()
    function = {"name": metadata.get_name(), "description": metadata.description, "parameters": parameters}
    return {"type": "function", "function": function}


@lru_cache(maxsize=1024)
def _parameters(model: type[BaseModel] | None) -> Json:
    return ToolMetadata("", fn_schema=model).get_parameters_dict()  # pydantic would work it out on every call


@lru_cache(maxsize=32)
def _model_with_schema(schema: str) -> type[BaseModel]:
    """Integrations ask a model class for the schema. One that pydantic wrote would cost more tokens on every call."""

    class Arguments(BaseModel):
        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> Any:
            return json.loads(schema)

    return Arguments


async def _answer(compressor: Compressor, host: Host, name: str, arguments: Json, ctx: Context) -> str:
    memory = await ctx.store.get("memory", default=None)
    if memory is None:
        return f"Error: {name} works only in an agent that has a memory. Do not retry."
    head = [HEAD]
    if isinstance(conversation := getattr(memory, "_conversation", None), Conversation):
        latest = conversation.latest if conversation.is_too_small else None
        stored = latest.history.messages if latest else await conversation.holder.aget_all()
        compressor, host = conversation.wrapper or (conversation.compressor, conversation.host)
        head = head if conversation.wrapper else []
    else:  # the model's references count from the start of what this memory shows
        stored = await memory.aget(input=await ctx.store.get("user_msg_str", default=None))
    messages = [*History.of(stored).messages, *await _running_turn(ctx)]
    return await asyncio.to_thread(
        lambda: Turn(compressor, [*head, *steps_of(messages)], DIALECT, host=host).answer(name, arguments)
    )


async def _running_turn(ctx: Context) -> list[ChatMessage]:
    """What FunctionAgent and ReActAgent hold back from memory until the run ends."""
    reasoning = [
        ChatMessage(step.get_content(), role="user" if isinstance(step, ObservationReasoningStep) else "assistant")
        for step in await ctx.store.get("current_reasoning", default=[])
    ]
    if reasoning:  # the call that is being answered has no observation yet
        reasoning[-1] = built(Action, vars(reasoning[-1]))
    return await ctx.store.get("scratchpad", default=[]) or reasoning
