"""The ledger and routing, through the proxy."""

import json
import uuid

import pytest
from litellm_adapter.agents import READ, SEARCH, Chat, Messages, new_key, source

from support.ledger import output_of
from support.provider import Call, Reply

EDIT = Call("edit", {"path": "b.py"})


def billed(provider):
    exchanges = [exchange for exchange in provider.exchanges if exchange.usage]
    return {
        "calls": len(exchanges),
        "input": sum(exchange.tokens for exchange in exchanges),
        "cache_read": sum(exchange.cached_tokens for exchange in exchanges),
        "cache_write": sum(exchange.written_tokens for exchange in exchanges),
        "output": sum(map(output_of, exchanges)),
    }


@pytest.mark.parametrize("model", ["gpt", "claude"])
def test_the_ledgers_totals_are_the_providers(model, connect, provider, proxy):
    provider.reset([Reply("Looking.", [SEARCH], thinking="Search"), READ, "Done."])
    team = uuid.uuid4().hex
    agent = connect(model=model, key=new_key(team_id=team))
    if model == "claude":
        agent.options["tools"][0]["cache_control"] = {"type": "ephemeral"}
    agent.options["tools"][0].get("function", agent.options["tools"][0])["description"] = source(9, 120)
    agent.recall(map(source, range(3)))
    agent.answer(agent.send(), source(3))

    total, expected = proxy.ledger(f"team:{team}", 3)["total"], billed(provider)
    assert {name: total["measured"][name] for name in expected} == expected
    assert expected["cache_read"]
    assert total["retrieval_rounds"] == 1
    assert total["estimated"]["charged"]["retrieval"] > 0 > total["estimated"]["saved"]
    assert total["tasks"]["finished"] == 1


def test_a_stream_is_measured_though_its_client_asked_for_no_usage(provider, proxy):
    provider.reset([SEARCH, "Done."])
    team = uuid.uuid4().hex
    agent = Chat(proxy.url, key=new_key(team_id=team))
    question = [{"role": "user", "content": "Find it"}]
    chunks = list(agent.client.chat.completions.create(messages=question, stream=True, **agent.options))

    assert not any(chunk.usage for chunk in chunks)
    measured = proxy.ledger(f"team:{team}", 2)["total"]["measured"]
    assert measured.items() >= billed(provider).items()


def test_metadata_and_headers_name_a_task_and_its_outcome(kind, provider, proxy):
    team = uuid.uuid4().hex
    key = new_key(team_id=team)
    kind(proxy.url, key=key).say("One", metadata={"ctxfold_task": "login", "ctxfold_outcome": "failed"})
    kind(proxy.url, key=key).say("Two", extra_headers={"x-ctxfold-task": "logout"})

    rows = proxy.ledger(f"team:{team}", 2, "--by", "task")["rows"]
    assert {row["task"]: row["tasks"]["finished"] for row in rows} == {"login": 0, "logout": 1}
    assert "ctxfold_" not in json.dumps(provider.bodies)


def test_routing_explores_cheaply_and_builds_without_the_other_models_reasoning(connect, provider):
    provider.reset([Reply("", [SEARCH], thinking="Explore"), Reply("", [EDIT], thinking="Now edit"), "Done."])
    cheap = "haiku" if connect.func is Messages else "cheap"
    agent = connect(key=new_key(team_id=f"to-{cheap}"), tools=["read", "edit"])

    answer = agent.say("Fix it")
    assert agent.headers["x-ctxfold-phase"] == "explore"
    agent.answer(answer, "Edited.")

    small, large = ("claude-haiku-4-5", "claude-sonnet-4-5") if cheap == "haiku" else ("gpt-4.1-mini", "gpt-4.1")
    assert [exchange.prompt.model for exchange in provider.exchanges] == [small, small, large]
    assert "thinking" not in {block.kind for block in provider.exchanges[-1].prompt.blocks}
    assert agent.headers["x-ctxfold-phase"] == "build"


@pytest.mark.parametrize("limit", [{"models": ["gpt"]}, {"team_models": ["gpt"]}], ids=["key", "team"])
def test_routing_never_reaches_a_model_that_the_caller_may_not_use(limit, kind, provider, proxy):
    provider.reset([SEARCH, "Done."])
    kind(proxy.url, model="gpt", key=new_key(team_id="to-cheap", **limit)).say("Look around")
    assert [exchange.prompt.model for exchange in provider.exchanges] == ["gpt-4.1"] * 2


def test_routing_leaves_a_model_whose_budget_is_spent(provider, proxy):
    budget = {"cheap": {"budget_limit": 1e-9, "time_period": "1d"}}
    agent = Chat(proxy.url, key=new_key(team_id="to-cheap", model_max_budget=budget))
    agent.say("Look around")
    proxy.spend(agent.alias, 1)
    agent.say("Look further")
    assert [exchange.prompt.model for exchange in provider.exchanges] == ["gpt-4.1-mini", "gpt-4.1"]


def test_a_routed_models_own_guardrails_apply(kind, provider, proxy):
    kind(proxy.url, model="gpt", key=new_key(team_id="to-guarded")).say("Try hunter2")
    assert (provider.exchanges[0].prompt.model, provider.exchanges[0].prompt.user) == ("gpt-4.1-nano", "Try [MASKED]")
