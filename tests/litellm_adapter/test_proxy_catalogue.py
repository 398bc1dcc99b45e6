"""A large catalogue stays out of the request, and the client still gets ordinary calls to its own tools."""

import json

import pytest
from litellm_adapter.agents import (
    BRIDGE_WARNING,
    SEARCH,
    Chat,
    Messages,
    Responses,
    assert_each_extends_the_last,
    source,
)

from support.provider import Call, Reply

THINGS = ("orchid", "kettle", "violin", "glacier", "comet")
VERBS = ("weigh", "paint", "ship", "insure", "auction", "polish", "lend")
TERMS = " The usual terms apply, and the office keeps a record of what was done, by whom and when." * 14
TASK, LOT = "Please paint violin 3.", {"path": "lots/Halley é"}
LOAD = Call("ctx_tools", {"query": "put a comet up for auction"})
RUN = Call("ctx_call", {"name": "comet__auction", "arguments": json.dumps(LOT)})
PAINT = Call("violin__paint", {"path": "3"})


def with_catalogue(agent):
    agent.options["tools"] = [
        agent.tool(f"{thing}__{verb}", description=f"{verb} a {thing}.{TERMS}") for thing in THINGS for verb in VERBS
    ]
    return agent


def calls_of(agent, answer):
    """Names and arguments, as the official SDK has put them together."""
    assert "ctx_" not in repr([agent.events, answer.raw]) and "defer_loading" not in repr(answer.raw.model_extra)
    if isinstance(agent, Messages):
        return [(block.name, block.input) for block in answer.raw.content if block.type == "tool_use"]
    if isinstance(agent, Responses):
        calls = [item for item in answer.raw.output if item.type == "function_call"]
    else:
        calls = [call.function for call in answer.raw.choices[0].message.tool_calls or ()]
    return [(call.name, json.loads(call.arguments)) for call in calls]


def load_and_call(agent, provider):
    wrong = Call("ctx_call", {"name": "comet__auction", "arguments": '{"path": 7}'})
    turns = [("Looking.", [LOAD]), ("", [wrong]), ("", [RUN]), ("", [RUN, LOAD, PAINT])]
    provider.reset([*(Reply(text, calls, thinking="Next") for text, calls in turns), "Sold."])

    first = with_catalogue(agent).say(TASK)
    assert (first.text, calls_of(agent, first)) == ("Looking.", [("comet__auction", LOT)])
    assert first.stop in ("tool_calls", "tool_use", None)
    second = agent.answer(first, "No bids.")
    assert calls_of(agent, second) == [("comet__auction", LOT), (PAINT.name, PAINT.arguments)]
    assert agent.answer(second, "Done.").text == "Sold."

    opening, loaded, refused, _, last = (exchange.prompt for exchange in provider.exchanges)
    assert PAINT.name in opening.tools and "comet__auction" not in last.tools
    assert opening.tokens < int(agent.headers["x-ctxfold-tokens-before"]) / 3
    assert f"auction a comet.{TERMS}" in loaded.results[0]
    assert "7 is not of type 'string'" in refused.results[0]
    assert [call.name for call in last.calls] == [call.name for _, calls in turns for call in calls]
    assert_each_extends_the_last(provider)


@pytest.mark.splices
@pytest.mark.sampled
def test_the_client_sees_only_real_calls(connect, provider):
    load_and_call(connect(model="haiku" if connect.func is Messages else "gpt"), provider)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("kind", "model"), [(Chat, "claude"), (Messages, "searching"), (Responses, "claude")])
@pytest.mark.filterwarnings(BRIDGE_WARNING)
def test_also_where_litellm_translates_between_apis(kind, model, stream, proxy, provider):
    load_and_call(kind(proxy.url, model=model, stream=stream), provider)


def test_a_call_that_needs_no_hidden_round_is_translated_too(connect, provider):
    provider.reset([RUN])
    agent = with_catalogue(connect(model="haiku" if connect.func is Messages else "gpt"))
    assert calls_of(agent, agent.say(TASK)) == [("comet__auction", LOT)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("kind", "model"), [(Messages, "claude"), (Responses, "searching")])
def test_a_provider_with_a_tool_search_loads_them_itself(kind, model, stream, proxy, provider):
    looking = Reply("", [SEARCH], thinking="Search", loads=["comet__auction"])
    provider.reset([looking, Reply("", [Call("comet__auction", LOT)], thinking="Sell"), "Sold."])
    agent = with_catalogue(kind(proxy.url, model=model, stream=stream))

    answer = agent.say(TASK)
    assert calls_of(agent, answer) == [("comet__auction", LOT)]
    assert agent.answer(answer, source(0)).text == "Sold."

    assert [call.name for call in provider.exchanges[-1].prompt.calls] == ["ctx_search", "comet__auction"]
    waiting = {tool["name"] for tool in provider.bodies[0]["tools"] if tool.get("defer_loading")}
    assert "comet__auction" in waiting and PAINT.name not in waiting
    assert "ctx_call" not in provider.exchanges[0].prompt.tools
    assert_each_extends_the_last(provider)


def test_but_not_if_a_fallback_has_none(proxy, provider):
    provider.reset([Reply("Down", status=503), RUN])
    agent = with_catalogue(Messages(proxy.url, extra_body={"fallbacks": ["gpt"]}))
    assert calls_of(agent, agent.say(TASK)) == [("comet__auction", LOT)]
    assert provider.exchanges[-1].prompt.model == "gpt-4.1" and "defer_loading" not in json.dumps(provider.bodies)


def test_our_tools_never_pass_a_fallbacks_limit(proxy, provider):
    provider.reset([Reply("Down", status=503), "Fine."])
    agent = Chat(proxy.url, model="claude", tools=[f"job_{at}" for at in range(127)], extra_body={"fallbacks": ["gpt"]})
    assert agent.say(TASK).text == "Fine."
