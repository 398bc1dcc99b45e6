"""Whether adding the context tools would change what a request means."""

from ctxfold.actions.context_tools import TOOLS
from ctxfold.dialects import Json, named
from ctxfold.dialects.base import as_json
from ctxfold.dialects.tools import is_web_tool, names_in


def reason_against_tools(body: Json, dialect: str) -> str | None:
    wire = named(dialect)
    if not body.get("tools"):
        return "no client tools"
    tools = [as_json(tool) for tool in body["tools"]]
    if all(map(is_web_tool, tools)):  # beside any function, LiteLLM drops Gemini's
        return "only web tools"
    if not names_in(tools).isdisjoint(TOOLS):
        return "name taken"
    # With "none" ours cannot be called either, and taking them away would void the cache and signed thinking.
    if wire.tool_choice(body) not in ("auto", "none"):
        return "tool choice"
    if wire.asks_for_structure(body):
        return "structured output"
    if wire.asks_for_several_replies(body):
        return "several choices"
    if wire.continues_on_server(body) or wire.replies_later(body):
        return "server-side history"
    if any(wire.read(last).role == "assistant" for last in wire.history(body)[-1:]):
        return "prefilled reply"
    return None
