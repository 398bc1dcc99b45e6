"""The set-ups that people run around a plain agent: deep agents, supervisors, several users, other middleware."""

from dataclasses import dataclass

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    after_model,
    dynamic_prompt,
    wrap_model_call,
)
from langchain.chat_models import init_chat_model
from langchain_adapter.rig import ENTRIES, TASK, Reviewer, build, client, read_file, sizes, source
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import ConfigurableField
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from langgraph_supervisor import create_supervisor
from pydantic import BaseModel

from ctxfold import Compressor
from ctxfold_langchain import CtxfoldDeepAgentMiddleware, CtxfoldMiddleware, CtxfoldTransformer
from support.conversation import numbered
from support.integrations import MODELS, langchain_model
from support.provider import Call

ALLERGY = "The user has a severe peanut allergy."


def page(path: str) -> str:
    """Fetch a page."""
    return source(path)


def delegating(subagent, pages):
    task = Call("task", {"description": "Read the pages.", "subagent_type": subagent})
    return [task, *(Call("page", {"path": f"p{n}"}) for n in range(pages)), "Read.", "Done."]


@pytest.mark.parametrize("run", ["invoke", "ainvoke"])
@pytest.mark.slow
async def test_a_deep_agents_subagent_is_compressed_and_nothing_is_summarised(provider, run, caplog):
    provider.reset(delegating("general-purpose", 24))
    reports = []
    model = client(provider, profile={"max_input_tokens": 14_000})  # the built-in summariser would start at 85%
    agent = create_deep_agent(model, [page], middleware=[CtxfoldDeepAgentMiddleware(on_report=reports.append)])

    result = await agent.ainvoke(TASK) if run == "ainvoke" else agent.invoke(TASK)

    assert result["messages"][-1].text == "Done." and not result.get("files")
    assert len(reports) == len(provider.exchanges) == 27 and any(report.fold for report in reports)
    assert max(sizes(provider)) < 14_000
    assert all("ctx_decompress" in exchange.prompt.tools for exchange in provider.exchanges)
    assert "subagent" not in caplog.text


@pytest.mark.parametrize("given", [True, False])
def test_a_declared_subagent_is_compressed_or_the_user_is_told(provider, given, caplog):
    provider.reset(delegating("reader", 1))
    middleware = [CtxfoldDeepAgentMiddleware()]
    reader = {"name": "reader", "description": "Reads.", "system_prompt": "Read.", "middleware": middleware * given}

    create_deep_agent(client(provider), [page], middleware=middleware, subagents=[reader]).invoke(TASK)

    assert ("ctx_search" in provider.exchanges[1].prompt.tools) == given
    assert ("no model call of the subagent 'reader'" in caplog.text) != given


@dataclass
class Customer:
    user_id: str = ""
    email: str = ""


SIGNED_IN = {"langgraph_auth_user_id": "backend"}
WAYS_TO_NAME_A_USER = {
    "context": (None, lambda name: {"context": Customer(user_id=name)}),
    "context as a dict": (None, lambda name: {"context": {"user_id": name}}),
    "configurable": (None, lambda name: {"config": {"configurable": {"user_id": name}}}),
    "server auth": (None, lambda name: {"config": {"configurable": {"langgraph_auth_user_id": name}}}),
    "behind one who signed in": (None, lambda name: {"config": {"configurable": SIGNED_IN | {"user_id": name}}}),
    "function": (lambda config, context: ("shop", context.email), lambda name: {"context": Customer(email=name)}),
}


@pytest.mark.parametrize("way", WAYS_TO_NAME_A_USER)
@pytest.mark.sampled
def test_what_one_user_had_remembered_reaches_no_other(provider, way, caplog):
    identity, as_user = WAYS_TO_NAME_A_USER[way]
    provider.reset([Call("ctx_remember", {"text": ALLERGY}), "Noted.", "Yes.", "No."])
    agent = create_agent(client(provider), middleware=[CtxfoldMiddleware(remember=True, identity=identity)])

    agent.invoke({"messages": "I have a peanut allergy."}, **as_user("ana"))
    for name in ("ben", "ana"):
        agent.invoke({"messages": "Is peanut sauce fine with my allergy?"}, **as_user(name))

    assert [ALLERGY in exchange.prompt.system for exchange in provider.exchanges[2:]] == [False, True]
    assert "single_user" not in caplog.text


@pytest.mark.parametrize("source", ["configurable", "metadata"])
@pytest.mark.parametrize("claim", ["ctxfold_user", "user_id"])
@pytest.mark.sampled
def test_one_who_has_signed_in_cannot_name_another(provider, source, claim):
    provider.reset([Call("ctx_remember", {"text": ALLERGY}), "Noted.", "Yes."])
    agent = create_agent(client(provider), middleware=[CtxfoldMiddleware(remember=True)])
    agent.invoke({"messages": "I have a peanut allergy."}, {"configurable": {"langgraph_auth_user_id": "ana"}})
    config = {"configurable": {"langgraph_auth_user_id": "ben"}, "metadata": {"langgraph_auth_user_id": "ana"}}
    config[source][claim] = "ana"
    agent.invoke({"messages": "Is peanut sauce fine with my allergy?"}, config)
    assert ALLERGY not in provider.exchanges[2].prompt.text


def test_false_names_no_user(provider):
    provider.reset([Call("ctx_remember", {"text": ALLERGY}), "Noted."])
    agent = create_agent(client(provider), middleware=[CtxfoldMiddleware(remember=True)])
    agent.invoke({"messages": "I have a peanut allergy."}, {"configurable": {"user_id": False}})
    assert provider.exchanges[1].prompt.results[0].startswith("Not saved")


def test_a_run_with_no_user_saves_no_note_and_is_warned_of(provider, caplog):
    provider.reset([Call("ctx_remember", {"text": ALLERGY}), "Noted."])
    agent = create_agent(client(provider), middleware=[CtxfoldMiddleware(remember=True)])
    agent.invoke({"messages": "I have a peanut allergy."}, {"metadata": {"ctxfold_tenant": "nameless"}})
    assert provider.exchanges[1].prompt.results[0].startswith("Not saved")
    assert caplog.text.count("single_user=True") == 1


def bodies_of(provider, agent, config=None):
    provider.reset([*(Call("read_file", {"path": f"m{n}.py"}, id=f"call_{n}") for n in range(8)), "Done."])
    agent.invoke(TASK, config)
    return provider.bodies


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.sampled
def test_observing_changes_no_request(provider, entry):
    reports = []
    observed = build(entry, client(provider), Compressor(budget=3_000, observe=True, on_report=reports.append))
    plain = create_agent(client(provider), [read_file], system_prompt="You review Python code.")
    assert bodies_of(provider, observed) == bodies_of(provider, plain)
    assert reports[-1].observed and reports[-1].tokens_after < reports[-1].tokens_before


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.sampled
def test_a_run_can_switch_ctxfold_off_or_change_its_budget(provider, entry):
    agent = build(entry, client(provider), Compressor(budget=3_000), ours=False)
    plain = create_agent(client(provider), [read_file], system_prompt="You review Python code.")

    assert bodies_of(provider, agent, {"metadata": {"ctxfold_enabled": False}}) == bodies_of(provider, plain)
    whole = max(sizes(provider))
    bodies_of(provider, agent, {"metadata": {"ctxfold_budget": 4_500}})
    assert 3_000 < max(sizes(provider)) <= 4_500 < whole


def test_a_supervisor_takes_a_compressed_model(provider):
    reviewer = Reviewer(8)
    provider.reset(lambda prompt: reviewer(prompt) if "transfer_to_writer" in prompt.tools else "Written.")
    writer = create_agent(client(provider), name="writer")
    model = CtxfoldTransformer(budget=3_000) | client(provider)

    result = create_supervisor([writer], model=model, tools=[read_file]).compile().invoke(TASK)

    assert len(provider.exchanges) == 9 and max(sizes(provider)) <= 3_000
    assert next(one.text for one in result["messages"] if isinstance(one, ToolMessage)) == source("m1.py")


@pytest.mark.parametrize("selector_first", [True, False])
@pytest.mark.sampled
def test_a_tool_selector_leaves_the_context_tools(provider, selector_first):
    reviewer = Reviewer(8, recover=True)
    provider.reset(lambda prompt: reviewer(prompt) if prompt.tools else '{"tools": ["read_file"]}')
    middleware = [LLMToolSelectorMiddleware(), CtxfoldMiddleware(budget=3_000)]
    agent = create_agent(client(provider), [read_file, page], middleware=middleware[:: 1 if selector_first else -1])

    assert "unlock_phrase" in agent.invoke(TASK)["messages"][-1].text
    offered = {frozenset(exchange.prompt.tools) for exchange in provider.exchanges} - {frozenset()}
    assert offered == {frozenset({"read_file", "ctx_compress", "ctx_decompress", "ctx_search", "ctx_status"})}


class Verdict(BaseModel):
    sound: bool


@pytest.mark.parametrize("entry", ["middleware", "callback"])
@pytest.mark.sampled
def test_openais_own_structured_output_gets_strict_context_tools(provider, entry):
    provider.reset([Call("ctx_search", {"query": "settle_invoice"}), '{"sound": true}'])
    state = build(entry, client(provider, model="gpt-4.1"), Compressor(), response_format=Verdict).invoke(TASK)

    assert state["structured_response"] == Verdict(sound=True)
    assert "response_format" in provider.bodies[0] and "ctx_search" in provider.exchanges[0].prompt.tools
    assert all(tool["function"]["strict"] for tool in provider.bodies[0]["tools"])


@pytest.mark.slow
def test_the_reply_is_left_room_in_the_window(provider):
    provider.reset(Reviewer(24))
    model = client(provider, profile={"max_input_tokens": 32_000}, max_tokens=20_000)
    build("middleware", model, Compressor()).invoke(TASK)
    assert 9_000 < max(sizes(provider)) <= 12_000


def test_two_runs_whose_replies_have_the_same_ids_search_only_their_own_history():
    def model():
        search = {"name": "ctx_search", "args": {"query": "claim"}, "id": "call_0"}
        return Scripted(responses=[AIMessage("", id="chatcmpl-1", tool_calls=[search]), AIMessage("Done.")])

    class Scripted(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self

    @after_model
    def bob_cuts_in(state, runtime):
        if len(state["messages"]) == 2:
            create_agent(model(), middleware=[ctxfold]).invoke({"messages": "My divorce claim"})

    ctxfold = CtxfoldMiddleware()
    state = create_agent(model(), middleware=[ctxfold, bob_cuts_in]).invoke({"messages": "My diabetes claim"})
    assert "diabetes" in state["messages"][2].text and "divorce" not in state["messages"][2].text


@pytest.mark.parametrize("entry", ["middleware", "transformer"])
@pytest.mark.parametrize("wrapping", ["with_config", "init_chat_model", "configurable_fields"])
@pytest.mark.sampled
def test_a_wrapped_model_is_held_to_the_window_of_its_run(provider, entry, wrapping):
    provider.reset(Reviewer(8))
    if wrapping == "with_config":
        model = langchain_model(provider, "ollama", num_ctx=4_096).with_config(tags=["review"])
    elif wrapping == "init_chat_model":
        model = init_chat_model("ollama:qwen3:8b", base_url=provider.url, configurable_fields=["num_ctx"])
    else:
        model = langchain_model(provider, "ollama", num_ctx=4_096).configurable_fields(seed=ConfigurableField("seed"))

    build(entry, model, Compressor()).invoke(TASK, {"configurable": {"num_ctx": 4_096}})

    assert {body["options"]["num_ctx"] for body in provider.bodies} == {4_096}
    assert [exchange.prompt.dropped for exchange in provider.exchanges] == [0] * 9


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.sampled
def test_a_history_that_openai_holds_is_not_reported_as_folded(provider, entry):
    provider.reset(Reviewer(12))
    reports = []
    model = client(provider, use_previous_response_id=True)

    build(entry, model, Compressor(budget=4_000, on_report=reports.append)).invoke(TASK)

    assert all(len(body["input"]) == 1 and body["previous_response_id"] for body in provider.bodies[1:])
    assert not any(report.fold or report.folded or report.lost for report in reports)
    assert reports[-1].tokens_after == pytest.approx(sizes(provider)[-1], rel=0.1)


def test_notes_are_kept_while_openai_holds_the_history(provider):
    provider.reset([Call("ctx_remember", {"text": ALLERGY}), "Noted.", "No."])
    model = client(provider, use_previous_response_id=True)
    agent = create_agent(model, middleware=[CtxfoldMiddleware(remember=True, single_user=True)])

    agent.invoke({"messages": "I have a peanut allergy."})
    agent.invoke({"messages": "Is peanut sauce fine with my allergy?"})

    assert ALLERGY in provider.exchanges[2].prompt.system
    assert sorted(provider.exchanges[2].prompt.tools) == ["ctx_remember", "ctx_search"]


@dynamic_prompt
def be_kind(request):
    return "Be kind."


@wrap_model_call
def redact(request, handler):
    prompt = request.system_message and SystemMessage(request.system_message.text.replace("peanut", "***"))
    return handler(request.override(system_message=prompt))


def system_prompt_after_a_note(provider, model, later):
    provider.reset([Call("ctx_remember", {"text": ALLERGY}), "Noted.", "No."])
    agent = create_agent(model, middleware=[CtxfoldMiddleware(remember=True, single_user=True), later])
    agent.invoke({"messages": "I have a peanut allergy."})
    list(agent.stream({"messages": "Is peanut sauce fine with my allergy?"}, stream_mode="messages"))
    return provider.exchanges[2].prompt.system


@pytest.mark.parametrize("kind", ["chat", "anthropic", "responses", "gemini", "converse", "ollama"])
@pytest.mark.sampled
def test_memory_outlasts_a_dynamic_prompt_listed_later(provider, kind):
    model = langchain_model(provider, kind) if kind in MODELS else client(provider, kind)
    system = system_prompt_after_a_note(provider, model, be_kind)
    assert system.startswith("Be kind.") and system.count(ALLERGY) == 1


def test_memory_that_later_middleware_has_redacted_stays_so(provider):
    system = system_prompt_after_a_note(provider, client(provider), redact)
    assert "*** allergy" in system and "peanut" not in system


def test_the_names_of_deferred_tools_outlast_a_dynamic_prompt_listed_later(provider):
    tools = [tool(f"depot__page_{n}", description=source(str(n)))(page) for n in range(40)]
    create_agent(client(provider), tools, middleware=[CtxfoldMiddleware(), be_kind]).invoke(TASK)
    prompt = provider.exchanges[0].prompt
    assert "depot__page_39" not in prompt.tools and prompt.system.count("page_39") == 1


@pytest.mark.parametrize(
    ("name", "asked", "allowed"),
    [
        ("shell", {"command": "rm -rf data"}, {"command": "rm -rf data/tmp"}),
        ("view", {"path": "a.py"}, {"path": "b.py"}),
    ],
)
def test_a_summary_says_which_call_a_reviewer_had_run_instead(name, asked, allowed, provider):
    @tool(name)
    def reviewed(command: str = "", path: str = "") -> str:
        """Do as asked."""
        return numbered(source(command + path))

    provider.reset([Call(name, asked), *(Call("read_file", {"path": f"m{n}.py"}) for n in range(12)), "Done."])
    middleware = [HumanInTheLoopMiddleware({name: True}), CtxfoldMiddleware(budget=6_000)]
    agent = create_agent(client(provider), [read_file, reviewed], middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    agent.invoke(TASK, config)
    decision = {"type": "edit", "edited_action": {"name": name, "args": allowed}}
    agent.invoke(Command(resume={"decisions": [decision]}), config)
    text = provider.exchanges[-1].prompt.text
    line = next(line for line in text.split("\n") if "not quoted" in line and "(r1" in line)
    assert f"Executed instead: {name}" in line and next(iter(allowed.values())) in line and "Read a.py" not in text
