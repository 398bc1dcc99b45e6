"""How LangChain's prebuilt agents look to a callback.

Only their nodes may be rewritten. A hand-built node might return its input, and so store the view as the history.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import ensure_config

_CREATE_AGENT = "langchain_create_agent"


def has_middleware(name: str | None, inputs: Mapping[str, Any]) -> bool:
    return name == "model" and "ctxfold_middleware" in inputs


def history_key(name: str | None, inputs: Mapping[str, Any], metadata: Mapping[str, Any]) -> str | None:
    """Where the messages are, if this run is the model node of a prebuilt agent."""
    node = metadata.get("langgraph_node")
    if name == node == "model" and _is_create_agent(metadata):
        keys = ["messages"]
    elif (name, node) == ("call_model", "agent") and "remaining_steps" in inputs:  # create_react_agent
        keys = ["llm_input_messages", "messages"]
    else:
        return None
    return next((key for key in keys if inputs.get(key)), None)


def _is_create_agent(metadata: Mapping[str, Any]) -> bool:
    """Any graph that an agent's tool runs inherits the agent's mark, so there it takes a name of its own."""
    outer = ensure_config()["metadata"]
    inherited = all(outer.get(key) == metadata.get(key) for key in ("ls_integration", "lc_agent_name"))
    return metadata.get("ls_integration") == _CREATE_AGENT and not inherited


def with_invalid_calls_answered(history: Sequence[Any]) -> list[BaseMessage]:
    """If `create_agent` has to answer a malformed call itself, it overwrites the stored history with its input."""
    messages = convert_to_messages(history)
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    complete = []
    for message in messages:
        complete.append(message)
        for call in message.invalid_tool_calls if isinstance(message, AIMessage) else ():
            if (call_id := call.get("id")) is not None and call_id not in answered:
                answered.add(call_id)
                text = "This call was not run: its arguments were malformed or cut short."
                complete.append(ToolMessage(text, tool_call_id=call_id, name=call.get("name"), status="error"))
    return complete
