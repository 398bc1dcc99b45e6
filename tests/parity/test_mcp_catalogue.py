"""The example's MCP server, with its 300 tools, behind each adapter."""

import json
import runpy
from itertools import pairwise
from pathlib import Path

import litellm
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware, wrap_model_call
from langchain_adapter.rig import client as chat_model
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.agent.workflow import FunctionAgent, ToolCallResult
from llama_index.llms.openai import OpenAI
from llama_index.tools.mcp import McpToolSpec
from mcp import Client

from ctxfold_langchain import CtxfoldMiddleware
from ctxfold_litellm import wrap
from ctxfold_llamaindex import CtxfoldLLM
from support.provider import Call, FakeProvider

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/mcp_agent.py"))
TASK = EXAMPLE["TASK"]
ARCHIVE = {"id": 4, "reason": "Refunded."}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SCRIPT = [
    Call("billing__get_refund", {"id": 17}),
    Call("ctx_tools", {"query": "warehouse__archive_parcel"}),
    Call("ctx_call", {"name": "warehouse__archive_parcel", "arguments": json.dumps(ARCHIVE)}),
    "Archived.",
]


@pytest.fixture
def provider():
    with FakeProvider(SCRIPT) as provider:
        yield provider
        assert not provider.rejected


async def in_langchain(provider, server, stream):
    model = chat_model(provider, "anthropic-v1" if stream else "chat", streaming=stream)
    agent = create_agent(model, await EXAMPLE["tools_of"](server), middleware=[CtxfoldMiddleware()])
    messages = (await agent.ainvoke({"messages": TASK}))["messages"]
    return [(call["name"], call["args"]) for message in messages for call in getattr(message, "tool_calls", ())]


async def in_llamaindex(provider, server, stream):
    llm = CtxfoldLLM(OpenAI("gpt-4o", api_base=provider.openai_url, api_key="test"))
    tools = await McpToolSpec(server).to_tool_list_async()
    run = FunctionAgent(llm=llm, tools=[*tools, *llm.tools()], streaming=stream).run(TASK)
    return [(one.tool_name, one.tool_kwargs) async for one in run.stream_events() if isinstance(one, ToolCallResult)]


async def in_litellm(provider, server, stream):
    listed = (await server.list_tools()).tools
    functions = [{"name": one.name, "description": one.description, "parameters": one.input_schema} for one in listed]
    options = {"api_base": provider.openai_url, "api_key": "test", "stream": stream}
    options["tools"] = [{"type": "function", "function": function} for function in functions]
    history, calls, sdk = [{"role": "user", "content": TASK}], [], wrap(litellm)
    while True:
        reply = await sdk.acompletion("openai/gpt-4o", history, **options)
        message = (litellm.stream_chunk_builder([one async for one in reply]) if stream else reply).choices[0].message
        if not message.tool_calls:
            return calls
        history.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            calls.append((call.function.name, json.loads(call.function.arguments)))
            text = (await server.call_tool(*calls[-1])).content[0].text
            history.append({"role": "tool", "tool_call_id": call.id, "content": text})


@pytest.mark.parametrize("stream", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("agent", [in_langchain, in_llamaindex, in_litellm])
@pytest.mark.slow
async def test_the_server_runs_a_tool_that_no_request_offered(provider, agent, stream):
    async with Client(EXAMPLE["SERVER"]) as server:
        calls = await agent(provider, server, stream)

    real = [call for call in calls if call[0] != "ctx_search"]
    assert real == [("billing__get_refund", {"id": 17}), ("warehouse__archive_parcel", ARCHIVE)]
    prompts = [exchange.prompt for exchange in provider.exchanges]
    assert "billing__get_refund" in prompts[0].tools and "warehouse__archive_parcel" not in prompts[-1].tools
    assert "archive_parcel" in prompts[0].system and prompts[0].tokens < 6_000
    assert "reason" in prompts[2].results[0]
    assert "warehouse__archive_parcel" in prompts[3].results[0] and prompts[3].calls[-1].name == "ctx_call"
    assert all(after.blocks[: len(before.blocks)] == before.blocks for before, after in pairwise(prompts))


@pytest.mark.slow
async def test_an_approval_sees_the_real_call(provider):
    approval = HumanInTheLoopMiddleware({"warehouse__archive_parcel": True})
    middleware = [approval, CtxfoldMiddleware(), ModelRetryMiddleware()]
    async with Client(EXAMPLE["SERVER"]) as server:
        tools = await EXAMPLE["tools_of"](server)
        agent = create_agent(chat_model(provider), tools, middleware=middleware, checkpointer=InMemorySaver())
        result = await agent.ainvoke({"messages": TASK}, {"configurable": {"thread_id": "1"}})

    (asked,) = result["__interrupt__"][0].value["action_requests"]
    assert (asked["name"], asked["args"]) == ("warehouse__archive_parcel", ARCHIVE)


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_tool_that_other_middleware_withholds_is_never_run(provider, is_inside):
    @wrap_model_call
    def withhold(request, handler):
        allowed = [tool for tool in request.tools if getattr(tool, "name", "") != "warehouse__archive_parcel"]
        return handler(request.override(tools=allowed))

    ran, names = [], ["warehouse__archive_parcel", *(f"billing__job_{number}" for number in range(40))]
    tools = [
        StructuredTool(name=name, description="Do it. " * 80, args_schema={}, func=lambda **given: ran.append(given))
        for name in names
    ]
    middleware = [CtxfoldMiddleware(defer_tools=True), withhold][:: 1 if is_inside else -1]
    provider.reset(SCRIPT[2:])
    create_agent(chat_model(provider), tools, middleware=middleware).invoke({"messages": "Hello."})

    assert not ran and len(provider.exchanges) == 2
    last = provider.exchanges[-1].prompt
    assert "archive_parcel" not in last.system and ("ctx_call" in last.tools) != is_inside


@pytest.mark.slow
async def test_the_example_runs(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["mcp_agent.py"])
    await EXAMPLE["main"]()
    assert '{"done": "warehouse__archive_parcel", "id": 4' in capsys.readouterr().out
