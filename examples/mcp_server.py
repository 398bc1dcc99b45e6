"""An MCP server over stdio with 300 tools: six operations on each of fifty kinds of a company's records."""

import asyncio
import json
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

DEPARTMENTS = {
    "billing": "invoice refund coupon subscription payout dispute mandate quote receipt tariff",
    "people": "employee vacancy applicant payslip absence review contract training badge shift",
    "sales": "lead account contact deal campaign territory forecast commission webinar competitor",
    "support": "ticket macro article survey escalation outage queue callback warranty complaint",
    "warehouse": "shipment pallet carrier supplier shelf stocktake recall dock forklift parcel",
}
FIELDS = {
    "id": {"type": "integer", "description": "The record's number, as shown in every list."},
    "query": {"type": "string", "description": "Words that the record's title or notes must hold."},
    "title": {"type": "string", "description": "A short title, which other departments see too."},
    "reason": {"type": "string", "description": "Why this is done. It is kept in the audit trail."},
}
OPERATIONS = {
    "get": ("Get one {} with all of its fields.", ["id"]),
    "search": ("Find each {} that matches some words, newest first.", ["query"]),
    "create": ("Create a new {} and return its number.", ["title"]),
    "rename": ("Give an existing {} another title.", ["id", "title"]),
    "approve": ("Approve a pending {}, so that it takes effect.", ["id", "reason"]),
    "archive": ("Archive a finished {}. It can still be searched.", ["id", "reason"]),
}
TOOLS = [
    types.Tool(
        name=f"{department}__{operation}_{record}",
        description=purpose.format(record),
        input_schema={"type": "object", "properties": {name: FIELDS[name] for name in needs}, "required": needs},
    )
    for department, records in DEPARTMENTS.items()
    for record in records.split()
    for operation, (purpose, needs) in OPERATIONS.items()
]


async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
    return types.ListToolsResult(tools=TOOLS)


async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    done = {"done": params.name, **(params.arguments or {})}
    return types.CallToolResult(content=[types.TextContent(type="text", text=json.dumps(done))])


async def main() -> None:
    server = Server("company", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
