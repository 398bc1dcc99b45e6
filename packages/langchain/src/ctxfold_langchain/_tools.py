"""The context tools, for `create_agent` or a `ToolNode`."""

from typing import Annotated, Any

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool

from ctxfold import Compressor, CtxfoldError
from ctxfold.adapter import Json
from ctxfold_langchain._call import split_system, turn_behind
from ctxfold_langchain._dialect import DIALECT
from ctxfold_langchain._setup import Caller, Identity, compressor_from, first_in


def context_tools(compressor: Compressor | None = None, *, identity: Identity | None = None) -> list[BaseTool]:
    """`ctx_search`, `ctx_decompress` and the rest, or none if the compressor only observes.

    They read the history from the graph's `messages`.
    """
    chosen = compressor_from(compressor, {})
    schemas = [] if chosen.settings.observe else chosen.tool_schemas()
    return [_tool(chosen, identity, schema["function"]) for schema in schemas]


def _tool(compressor: Compressor, identity: Identity | None, schema: Json) -> BaseTool:
    name = schema["name"]

    # A ToolNode fills in a parameter named `runtime`. The core checks the rest, and tells the model what to mend.
    def run(runtime: Annotated[Any, InjectedToolArg] = None, **arguments: Any) -> str:
        if not hasattr(runtime, "state"):
            raise CtxfoldError(f"{name} reads the graph's messages, so it must run in create_agent or a ToolNode")
        caller = Caller.of(compressor, runtime.config, identity)
        _, history = split_system(convert_to_messages(_messages_in(runtime.state, name)))
        # References count the steps that the model was sent, which a prompt or a middleware may have added to.
        at = max((at for at, message in enumerate(history) if isinstance(message, AIMessage)), default=0)
        if history and (turn := turn_behind(caller, history[at])):
            return turn.answer(name, arguments, history[at:])
        return caller.compressor.call_tool(name, arguments, history, dialect=DIALECT)

    return StructuredTool(name=name, description=schema["description"], args_schema=schema["parameters"], func=run)


def _messages_in(state: Any, name: str) -> Any:
    messages = state if isinstance(state, list) else first_in([state], "messages")
    if messages is None:
        raise CtxfoldError(f"{name} reads the history from the graph's state, which has no `messages`")
    return messages
