"""The context tools, for `create_agent` or a `ToolNode`."""

from collections.abc import Mapping
from typing import Annotated, Any

from langchain_core.messages import convert_to_messages
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool

from ctxfold import Compressor, CtxfoldError
from ctxfold.dialects import Json
from ctxfold_langchain._call import call_answered_by, last_reply, split_system
from ctxfold_langchain._compressors import Caller, compressor_from
from ctxfold_langchain._dialect import DIALECT


def context_tools(compressor: Compressor | None = None) -> list[BaseTool]:
    """`ctx_search`, `ctx_decompress` and the rest. They read the history from the graph's `messages`."""
    chosen = compressor_from(compressor, {})
    return [_tool(chosen, schema["function"]) for schema in chosen.tool_schemas()]


def _tool(compressor: Compressor, schema: Json) -> BaseTool:
    name = schema["name"]

    # A ToolNode fills in a parameter named `runtime`. The core checks the rest, and tells the model what to mend.
    def run(runtime: Annotated[Any, InjectedToolArg] = None, **arguments: Any) -> str:
        if not hasattr(runtime, "state"):
            raise CtxfoldError(f"{name} reads the graph's messages, so it must run in create_agent or a ToolNode")
        caller, scoped = Caller.of(runtime.config), compressor
        _, history = split_system(convert_to_messages(_messages_in(runtime.state, name)))
        # References count the steps that the model was sent, which a prompt or a middleware may have added to.
        if (last := last_reply(history)) and (call := call_answered_by(caller, last[1])):
            scoped, history = call.target.fitted(scoped), [*call.history, *history[last[0] :]]
        return caller.scoped(scoped).call_tool(name, arguments, history, dialect=DIALECT)

    return StructuredTool(name=name, description=schema["description"], args_schema=schema["parameters"], func=run)


def _messages_in(state: Any, name: str) -> Any:
    if isinstance(state, list):
        return state
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    if messages is None:
        raise CtxfoldError(f"{name} reads the history from the graph's state, which has no `messages`")
    return messages
