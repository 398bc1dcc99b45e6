"""A script in place of the demo's model."""

import re
from collections.abc import Generator, Sequence
from typing import Any

from demo_cache import MODEL
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

Script = Generator[AIMessage, list[BaseMessage], None]

SURCHARGE = re.compile(r"island costs (\d+) cents")


def repair() -> Script:
    """The steps are fixed, but the island surcharge is not in the script: it must come from what the model is sent."""
    yield _call("I'll start with the contract.", "read_file", path="CONTRACT.md")
    yield _call("", "pytest", arguments="-v")
    for path in ("tests/test_parcel_prices.py", "parcels/money.py", "parcels/invoice.py", "parcels/weight.py"):
        yield _call("", "read_file", path=path)
    yield _call(
        "An exact half kilogram is charged twice, so I'll round up instead of adding one.",
        "edit_file",
        path="parcels/weight.py",
        old="math.floor(grams / GRAMS_PER_UNIT) + 1",
        new="math.ceil(grams / GRAMS_PER_UNIT)",
    )
    yield _call("", "read_file", path="parcels/weight.py")
    yield _call("", "pytest", arguments="-v")
    yield _call("", "read_file", path="parcels/zones.py")
    yield _call(
        "zone_of ignores lower case.",
        "edit_file",
        path="parcels/zones.py",
        old="if country in",
        new="if country.upper() in",
    )
    yield _call("", "read_file", path="parcels/zones.py")
    yield _call("", "pytest", arguments="-v")
    shown = yield _call("", "read_file", path="parcels/quote.py")
    if not SURCHARGE.search(_text(shown)):
        shown = yield _call("The island surcharge is no longer in view.", "ctx_search", query="island delivery cents")
        ref = re.findall(r"\br\d+", shown[-1].text)[0]
        shown = yield _call("", "ctx_decompress", ref=ref, lines="23-28")
    cents = SURCHARGE.findall(_text(shown))[0]
    yield _call("", "edit_file", path="parcels/quote.py", old="ISLAND_CENTS = 0", new=f"ISLAND_CENTS = {cents}")
    shown = yield _call("", "pytest", arguments="-v")
    yield AIMessage(
        f"The island surcharge is now {cents} cents. Tests: {re.findall(r'=+ (.*) in ', shown[-1].text)[-1]}."
    )


class ScriptedModel(BaseChatModel):
    """No language model: it plays a script under Claude's name, and keeps each request as a Chat Completions body."""

    script: Any
    model: str = MODEL.name
    requests: list[dict[str, Any]] = Field(default_factory=list)

    @property
    def _llm_type(self) -> str:
        return "anthropic-chat"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(one) for one in tools])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        reply = self.script.send(messages if self.requests else None)
        self.requests.append({"tools": options["tools"], "messages": [_as_chat(message) for message in messages]})
        for call in reply.tool_calls:
            call["id"] = f"call_{len(self.requests)}"
        return ChatResult(generations=[ChatGeneration(message=reply)])


def _as_chat(message: BaseMessage) -> dict[str, Any]:
    """LangChain's conversion drops a breakpoint."""
    marks = [
        block["cache_control"] for block in message.content if isinstance(block, dict) and "cache_control" in block
    ]
    return convert_to_openai_messages(message) | ({"cache_control": marks[-1]} if marks else {})


def _call(said: str, name: str, **arguments: str) -> AIMessage:
    return AIMessage(said, tool_calls=[{"name": name, "args": arguments, "id": None}])


def _text(messages: list[BaseMessage]) -> str:
    return "\n".join(message.text for message in messages)
