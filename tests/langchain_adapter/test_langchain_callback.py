"""Where the callback rewrites, where it says that it cannot, and how it gets on with the other entry points."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_adapter.rig import ENTRIES, SECRET, TASK, Reviewer, build, client, graph, read_file, sizes, source
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent

from ctxfold import Compressor
from ctxfold_langchain import CtxfoldCallback, CtxfoldMiddleware, CtxfoldTransformer, context_tools
from support.provider import Call


def warnings(caplog):
    """Other than those of a loss, which these small budgets force on a model without the context tools."""
    logged = (record.getMessage() for record in caplog.records if record.name == "ctxfold")
    return [text for text in logged if "left out" not in text]


def with_callback(**settings):
    return {"callbacks": [CtxfoldCallback(**{"budget": 3_000, **settings})]}


@pytest.mark.filterwarnings("ignore:create_react_agent")
@pytest.mark.parametrize("create", [create_agent, create_react_agent])
def test_one_line_shrinks_requests_and_names_no_tool(provider, recorded, caplog, monkeypatch, create):
    monkeypatch.setenv("CTXFOLD_BUDGET", "3000")
    provider.reset(Reviewer(7), window=3_000)

    state = create(client(provider), [read_file]).invoke(TASK, {"callbacks": [CtxfoldCallback()]})

    assert state["messages"][4].content == source("m2.py")
    assert "ctx_" not in provider.exchanges[-1].prompt.text
    assert recorded == sizes(provider)
    assert not warnings(caplog)


def test_it_finds_the_context_tools_on_the_agent(provider):
    provider.reset(Reviewer(8, recover=True))
    compressor = Compressor(budget=3_000)
    agent = create_agent(client(provider), [read_file, *context_tools(compressor)])
    state = agent.invoke(TASK, {"callbacks": [CtxfoldCallback(compressor)]})
    assert "ctx_decompress" in provider.exchanges[8].prompt.text
    assert SECRET in state["messages"][-1].text


def test_a_new_callback_for_each_turn_still_allows_for_the_system_prompt(provider):
    reports = []
    agent = create_agent(client(provider), system_prompt="Be exact. " * 500, checkpointer=InMemorySaver())
    for _ in range(2):
        agent.invoke(TASK, {**with_callback(on_report=reports.append), "configurable": {"thread_id": "t"}})
    assert reports[1].tokens_after == pytest.approx(sizes(provider)[1], rel=0.05)


@pytest.mark.parametrize("place", ["bare call", "on the model", "hand-built graph"])
def test_it_warns_once_where_it_cannot_rewrite(provider, recorded, caplog, place):
    for _ in range(2):
        if place == "bare call":
            client(provider).invoke("Hello", with_callback())
        elif place == "on the model":
            create_agent(client(provider, **with_callback())).invoke(TASK)
        else:
            graph(client(provider), [read_file]).invoke(TASK, with_callback())
    [warning] = warnings(caplog)
    assert "CtxfoldTransformer" in warning
    assert "CtxfoldMiddleware" in warning
    assert recorded == []


def test_it_warns_of_a_tenant_that_it_cannot_see(provider, caplog):
    create_agent(client(provider)).invoke(TASK, {**with_callback(), "configurable": {"ctxfold_tenant": "acme"}})
    [warning] = warnings(caplog)
    assert 'config["metadata"]' in warning


def test_an_agent_inside_a_graph_is_rewritten(provider):
    provider.reset(Reviewer(6), window=3_000)
    outer = StateGraph(MessagesState).add_node("worker", create_agent(client(provider), [read_file]))
    state = outer.add_edge(START, "worker").compile().invoke(TASK, with_callback())
    assert state["messages"][4].content == source("m2.py")


@pytest.mark.parametrize("named_agent", [True, False])
def test_in_a_tool_only_a_named_agent_is_rewritten(provider, caplog, named_agent):
    model, reviewer = client(provider), Reviewer(6)
    inner = (
        create_agent(model, [read_file], name="reader")
        if named_agent
        else graph(model.bind_tools([read_file]), [read_file])
    )

    @tool
    def delegate() -> str:
        """Hand the review on."""
        return inner.invoke(TASK)["messages"][-1].text

    def script(prompt):
        return reviewer(prompt) if "read_file" in prompt.tools else "Done." if prompt.results else Call("delegate")

    provider.reset(script)
    create_agent(model, [delegate]).invoke(TASK, with_callback())
    assert (max(sizes(provider)) <= 3_000) is named_agent
    assert len(warnings(caplog)) == (not named_agent)


@pytest.mark.parametrize("entry", ["callback", "middleware"])
def test_a_malformed_call_does_not_put_the_view_in_the_history(provider, entry):
    reads = [Call("read_file", {"path": f"m{step}.py"}) for step in range(1, 7)]
    provider.reset([*reads, Call("read_file", "{not json"), reads[0], "Done."], window=3_000)
    agent = build(entry, client(provider), Compressor(budget=3_000))
    state = agent.invoke(TASK)
    before = list(state["messages"])
    assert before[-1].invalid_tool_calls

    state = agent.invoke({"messages": [*before, "Try again."]})

    assert state["messages"][: len(before)] == before
    assert state["messages"][-1].text == "Done."


@pytest.mark.parametrize(
    ("first", "second", "is_async"),
    [
        *((entry, "callback", is_async) for entry in ENTRIES for is_async in (False, True)),
        ("transformer", "middleware", False),
    ],
)
@pytest.mark.sampled
async def test_two_entry_points_compress_and_record_once(provider, recorded, caplog, first, second, is_async):
    provider.reset(Reviewer(3), window=2_000)
    reports = []
    compressor = Compressor(budget=2_000, on_report=reports.append)
    if second == "callback":
        agent, config = build(first, client(provider), compressor), {"callbacks": [CtxfoldCallback(compressor)]}
    else:
        transformer = CtxfoldTransformer(compressor, tools=[read_file, *context_tools(compressor)])

        @wrap_model_call
        def early(request, handler):
            return handler(request.override(messages=transformer.invoke(request.messages)))

        middleware = [early, CtxfoldMiddleware(compressor)]
        agent, config = create_agent(client(provider), [read_file], middleware=middleware), {}

    state = await agent.ainvoke(TASK, config) if is_async else agent.invoke(TASK, config)

    assert len(state["messages"]) == 8
    assert len(reports) == 4
    assert all(report.added_tools for report in reports)
    assert recorded == sizes(provider)
    assert not warnings(caplog)
