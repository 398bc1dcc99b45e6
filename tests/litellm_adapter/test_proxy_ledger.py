"""The ledger and routing, through the proxy."""

import json
import uuid
from functools import partial

import httpx
import pytest
from litellm_adapter.agents import API_ERRORS, BRIDGE_WARNING, READ, SEARCH, Chat, Messages, new_key, source
from litellm_adapter.proxy_process import wait_for
from prometheus_client.parser import text_string_to_metric_families

from support.ledger import output_of
from support.provider import Call, Reply, count_text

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
@pytest.mark.filterwarnings(BRIDGE_WARNING)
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


def test_the_spend_log_ties_hidden_rounds_to_the_clients_call(connect, provider, proxy):
    provider.reset([SEARCH, "Found."])
    agent = connect(key=new_key(metadata={"spend_logs_metadata": {"cost_centre": "shop"}}))
    agent.recall([source(0)] * 6)
    agent.send()

    rows = sorted(proxy.spend(agent.alias, 2), key=lambda row: row["prompt_tokens"])
    first, hidden = (row["spend_logs_metadata"]["ctxfold"] for row in rows)
    assert first["client_call_id"] == hidden["client_call_id"] == agent.headers["x-litellm-call-id"]
    assert len({row["litellm_call_id"] for row in rows}) == 2
    assert (first["round"], hidden["round"], first["mode"]) == (0, 1, "on")
    assert first["tokens_after"] == pytest.approx(provider.exchanges[0].tokens, rel=0.15)
    assert [row["saved"] for row in rows] == [first["tokens_before"] - first["tokens_after"], 0]
    assert [row["spend_logs_metadata"]["cost_centre"] for row in rows] == ["shop"] * 2
    assert "client_call_id" not in json.dumps(provider.bodies)


def counters(proxy, team):
    page = httpx.get(f"{proxy.url}/metrics/", trust_env=False).text
    samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    labels = {"model": "openai/gpt-4.1", "team": team, "mode": "on"}
    return {sample.name.removeprefix("ctxfold_"): sample.value for sample in samples if sample.labels == labels}


@pytest.mark.slow
def test_every_call_that_lacks_text_is_flagged_for_the_operator(provider, proxy):
    team = uuid.uuid4().hex
    agent = Chat(proxy.url, key=new_key(team_id=team, metadata={"ctxfold": {"budget": 5_000, "tools": False}}))
    agent.say("Hello")
    assert agent.headers["x-ctxfold-tokens-lost"] == "0"
    agent.recall(map(source, range(12)))
    agent.send()
    agent.say("Go on.")

    before, after, lost = (int(agent.headers[f"x-ctxfold-tokens-{name}"]) for name in ("before", "after", "lost"))
    assert lost == pytest.approx(before - after, rel=0.1)
    ours = counters(proxy, team)
    assert (ours["calls_total"], ours["folds_total"], ours["lossy_calls_total"]) == (3, 1, 2)


@pytest.mark.slow
def test_prometheus_has_our_figures(provider, proxy):
    provider.reset([SEARCH, "Found."])
    team = uuid.uuid4().hex
    agent = Chat(proxy.url, key=new_key(team_id=team, metadata={"ctxfold": {"budget": 5_000}}))
    agent.recall(map(source, range(12)))
    agent.send()

    ours = counters(proxy, team)
    assert ours["lossy_calls_total"] == 0
    assert (ours["calls_total"], ours["hidden_rounds_total"], ours["folds_total"]) == (2, 1, 1)
    assert ours["tokens_after_total"] == pytest.approx(billed(provider)["input"], rel=0.15)
    assert ours["tokens_before_total"] == pytest.approx(12 * count_text(source(5)), rel=0.15)


def test_a_fallback_is_priced_on_the_model_that_answered(connect, provider, proxy):
    provider.reset(lambda prompt: Reply("Down", status=503) if prompt.model == "gpt-4o" else "Fine.")
    team = uuid.uuid4().hex
    agent = connect(model="flaky", key=new_key(team_id=team))
    agent.say(source(0))

    (row,) = proxy.ledger(f"team:{team}", 1, "--by", "model")["rows"]
    assert row["model"] == "anthropic/claude-sonnet-4-5"
    assert row["measured"]["cost"] == pytest.approx(proxy.spend(agent.alias, 1)[0]["response_cost"], rel=0.01)


@pytest.mark.splices
@pytest.mark.parametrize("rounds", [1, 2])
def test_the_ledger_has_the_spend_logs_cost_for_a_fallback_with_its_own_prices(rounds, connect, provider, proxy):
    script = iter([SEARCH, "Fine."][-rounds:])
    provider.reset(lambda prompt: Reply("Down", status=503) if prompt.model == "gpt-4o" else next(script))
    team = uuid.uuid4().hex
    agent = connect(model="shaky", key=new_key(team_id=team))
    agent.say(source(0))

    spent = pytest.approx(sum(row["response_cost"] for row in proxy.spend(agent.alias, rounds)))
    wait_for(lambda: proxy.ledger(f"team:{team}", rounds)["total"]["measured"]["cost"] == spent)
    if rounds > 1 and not agent.stream:
        assert float(agent.headers["x-litellm-response-cost"]) == spent


def test_a_request_that_is_kept_from_the_loggers_is_priced_all_the_same(connect, provider, proxy):
    provider.reset(lambda prompt: Reply("Down", status=503) if prompt.model == "gpt-4o" else "Fine.")
    team = uuid.uuid4().hex
    answer = connect(model="shaky", key=new_key(team_id=team), extra_body={"no-log": True}).say("Hello")

    spent = pytest.approx(answer.input * 7e-6 + answer.output * 9e-6)
    wait_for(lambda: proxy.ledger(f"team:{team}", 1)["total"]["measured"]["cost"] == spent)


def test_a_reply_that_a_guardrail_blocks_is_priced_all_the_same(kind, provider, proxy):
    provider.reset(lambda prompt: Reply("Down", status=503) if prompt.model == "gpt-4o" else "Unspeakable.")
    team = uuid.uuid4().hex
    agent = kind(proxy.url, model="shaky", key=new_key(team_id=team), extra_body={"guardrails": ["last"]})
    agent.recall([source(0)])
    with pytest.raises(API_ERRORS):
        agent.send()

    last = provider.exchanges[-1]
    spent = last.tokens * 7e-6 + output_of(last) * 9e-6
    assert proxy.ledger(f"team:{team}", 1)["total"]["measured"]["cost"] == pytest.approx(spent)


@pytest.mark.sampled
def test_a_reply_from_the_response_cache_is_no_call_and_keys_are_told_apart(connect, provider, proxy):
    team = uuid.uuid4().hex
    keys = [new_key(team_id=team), new_key(team_id=team)]
    for asked in range(1, 4):
        agent = connect(key=keys[0], extra_body={"cache": {"use-cache": True}})
        assert agent.say(f"Hello from {team}", metadata={"ctxfold_key": "another"}).text == "OK"
        proxy.spend(agent.alias, asked)
    other = connect(key=keys[1])
    other.say("Hello")

    read = partial(proxy.ledger, f"team:{team}", 2, "--by", "key")
    wait_for(lambda: all(row["measured"]["calls"] for row in read()["rows"]))
    rows = read()["rows"]
    assert len(provider.exchanges) == 2
    assert {row["key"]: row["measured"]["calls"] for row in rows} == {agent.alias: 1, other.alias: 1}
