"""Whether adding the context tools would change what a request means."""

from ctxfold.actions.context_tools import TOOLS
from ctxfold.dialects import Json, named
from ctxfold.dialects.base import as_json
from ctxfold.tools.schemas import name_of

_WEB_TOOLS = ("websearch", "webfetch", "googlesearch", "enterprisewebsearch", "urlcontext")


def reason_against_tools(body: Json, dialect: str) -> str | None:
    wire = named(dialect)
    if not body.get("tools"):
        return "no client tools"
    tools = [as_json(tool) for tool in body["tools"]]
    if all(map(_is_web_tool, tools)):  # beside any function, LiteLLM drops Gemini's
        return "only web tools"
    in_namespaces = [as_json(inner) for tool in tools for inner in tool.get("tools") or ()]
    if any(name_of(tool) in TOOLS for tool in (*tools, *in_namespaces)):
        return "name taken"
    choice = body.get("tool_choice") or "auto"
    # With "none" ours cannot be called either, and taking them away would void the cache and signed thinking.
    if (choice.get("type") if isinstance(choice, dict) else choice) not in ("auto", "none"):
        return "tool choice"
    if _asks_for_structure(body):
        return "structured output"
    if body.get("n") not in (None, 1):
        return "several choices"
    if wire.continues_on_server(body) or body.get("background"):
        return "server-side history"
    if any(wire.read(last).role == "assistant" for last in wire.history(body)[-1:]):
        return "prefilled reply"
    return None


def _is_web_tool(tool: Json) -> bool:
    """Gemini's have no type, and are named by their key: `{"googleSearch": {}}`."""
    kind = str(tool.get("type") or ("" if name_of(tool) else next(iter(tool), "")))
    return kind.replace("_", "").lower().startswith(_WEB_TOOLS)


def _asks_for_structure(body: Json) -> bool:
    formats = [body.get("response_format"), body.get("output_format")]
    formats += [(body.get(holder) or {}).get("format") for holder in ("text", "output_config")]
    return any(wanted and not (isinstance(wanted, dict) and wanted.get("type") == "text") for wanted in formats)
