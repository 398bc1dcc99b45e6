"""Whether adding the context tools would change what a request means."""

from ctxfold.dialects import Json, named
from ctxfold.dialects.base import as_json
from ctxfold.tools.arguments import TOOLS
from ctxfold.tools.schemas import name_of


def reason_against_tools(body: Json, dialect: str) -> str | None:
    wire = named(dialect)
    if not body.get("tools"):
        return "no client tools"
    if any(name_of(as_json(tool)) in TOOLS for tool in body["tools"]):
        return "name taken"
    choice = body.get("tool_choice") or "auto"
    if (choice.get("type") if isinstance(choice, dict) else choice) != "auto":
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


def _asks_for_structure(body: Json) -> bool:
    formats = [body.get("response_format"), body.get("output_format")]
    formats += [(body.get(holder) or {}).get("format") for holder in ("text", "output_config")]
    return any(wanted and not (isinstance(wanted, dict) and wanted.get("type") == "text") for wanted in formats)
