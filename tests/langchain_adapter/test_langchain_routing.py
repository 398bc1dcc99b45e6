"""Routing by phase in the middleware."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_adapter.rig import SYSTEM, TASK, build, client, read_file, sizes
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from langchain_openai import AzureChatOpenAI

from ctxfold import Compressor, SettingsError
from ctxfold_langchain import CtxfoldMiddleware
from support.ledger import cache, stats
from support.provider import Call, Reply

RULES = {
    "explore": {"model": "small", "effort": "low", "tools": ["read_file"]},
    "build": {"effort": "high", "tools": ["edit"]},
    "return_after": 2,
}
THOUGHTS = ("explored", "edited", "built")


@tool
def edit() -> str:
    """Edit a file."""
    return "Edited."


def there_and_back():
    def read(number, thinking):
        return Reply("Reading." * (number % 2), [Call("read_file", {"path": f"m{number}.py"})], thinking)

    return [
        *(read(number, "explored") for number in (1, 2)),
        Reply(calls=[Call("edit")], thinking="edited"),
        *(read(number, "built") for number in (3, 4)),
        read(5, "explored"),
        "Done.",
    ]


def routed_agent(model, *before, after=(), **options):
    middleware = [*before, CtxfoldMiddleware(**{"routing": RULES, **options}), *after]
    return create_agent(model, [read_file, edit], system_prompt=SYSTEM, middleware=middleware)


def effort_of(body):
    return body.get("reasoning_effort") or (body.get("reasoning") or body.get("output_config") or {}).get("effort")


def thoughts_in(body):
    return [word for word in THOUGHTS if word in json.dumps(body)]


@pytest.mark.parametrize("kind", ["chat", "anthropic", "anthropic-v1", "responses", "responses-v0", "responses-v1"])
@pytest.mark.sampled
async def test_each_phase_gets_its_model_its_effort_and_only_its_own_reasoning(provider, kind):
    provider.reset(there_and_back())
    model = client(provider, kind, streaming=kind.endswith("v1"))
    if kind.startswith("responses"):
        model.store = None  # item ids are sent only when the provider stores the items

    state = await routed_agent(model).ainvoke(TASK)

    small, large = ("small", "low"), ("claude-test" if "anthropic" in kind else "gpt-test", "high")
    assert [(body["model"], effort_of(body)) for body in provider.bodies] == [small] * 3 + [large] * 2 + [small] * 2
    assert [len(exchange.prompt.calls) for exchange in provider.exchanges] == list(range(7))
    if kind != "chat":
        explored = ["explored"]
        assert list(map(thoughts_in, provider.bodies)) == [[], explored, explored, [], ["built"], [], explored]
        assert all(word in str(state["messages"]) for word in THOUGHTS)
    assert {row["model"]: row["calls"] for row in stats("--by", "model")["rows"]} == {"small": 5, large[0]: 2}


@pytest.mark.parametrize(("own", "other"), [("anthropic", "responses"), ("anthropic", "chat"), ("chat", "anthropic")])
@pytest.mark.sampled
def test_a_phase_can_go_to_another_provider(provider, own, other):
    provider.reset(there_and_back())
    caching = AnthropicPromptCachingMiddleware(unsupported_model_behavior="ignore")

    routed_agent(client(provider, own), caching, models={"small": client(provider, other)}).invoke(TASK)

    assert [exchange.protocol for exchange in provider.exchanges] == [other] * 3 + [own] * 2 + [other] * 2
    assert [len(exchange.prompt.calls) for exchange in provider.exchanges] == list(range(7))
    foreign = [exchange.body for exchange in provider.exchanges if exchange.protocol != "anthropic"]
    assert "cache_control" not in json.dumps(foreign)


def test_the_ledger_charges_a_switch_to_routing(provider):
    provider.reset(there_and_back())
    routed_agent(client(provider)).invoke(TASK)
    assert [drop["cause"] for drop in cache()["drops"]] == ["routing", "routing"]


def test_the_budget_fits_the_smaller_model_and_folds_meet_switches(provider):
    provider.reset(there_and_back(), window=3_000)
    small = client(provider, "anthropic", profile={"max_input_tokens": 5_000}, max_tokens=2_000)
    routed_agent(client(provider, "anthropic"), models={"small": small}).invoke(TASK)
    assert max(sizes(provider)) <= 3_000
    assert stats()["total"]["folds"]


def test_a_renamed_model_keeps_to_its_own_limits(provider):
    large, small = (
        ChatAnthropic(model=name, base_url=provider.url, api_key="test", streaming=True)
        for name in ("claude-opus-4-6", "claude-haiku-4-5")
    )
    routed_agent(large, routing={"explore": {"model": small.model}}).invoke(TASK)
    assert provider.bodies[0]["model"] == small.model
    assert provider.bodies[0]["max_tokens"] == small.max_tokens < large.max_tokens


def test_the_effort_joins_other_reasoning_options(provider):
    model = client(provider, reasoning={"effort": "medium", "summary": "auto"})
    routed_agent(model).invoke(TASK)
    assert provider.bodies[0]["reasoning"] == {"effort": "low", "summary": "auto"}
    assert model.reasoning["effort"] == "medium"


def test_a_fallback_listed_later_is_not_routed(provider):
    provider.reset([Reply(status=500), "Done."])
    fallback = ModelFallbackMiddleware(client(provider, model="spare"))
    routed_agent(client(provider), after=[fallback]).invoke(TASK)
    assert [body["model"] for body in provider.bodies] == ["small", "spare"]


def test_a_deployment_is_not_renamed_and_says_so_once(provider, caplog):
    provider.reset(there_and_back())
    options = {"azure_endpoint": provider.url, "api_key": "test", "api_version": "2025-01-01"}

    routed_agent(AzureChatOpenAI(azure_deployment="main", model="large", **options)).invoke(TASK)

    assert {body["model"] for body in provider.bodies} == {"large"}
    assert [row["model"] for row in stats("--by", "model")["rows"]] == ["large"]
    assert caplog.text.count("`models=`") == 1


def test_a_model_without_an_effort_answers_all_the_same(caplog):
    class Plain(GenericFakeChatModel):
        def bind_tools(self, tools, *, tool_choice=None):
            return self

    agent = routed_agent(Plain(messages=iter(["Done."])), routing={"explore": {"effort": "low"}})
    assert agent.invoke(TASK)["messages"][-1].text == "Done."
    assert "Plain has no `reasoning_effort`" in caplog.text


@pytest.mark.parametrize("entry", ["callback", "transformer"])
def test_entry_points_that_cannot_switch_models_do_not_route(provider, entry):
    reports = []
    build(entry, client(provider), Compressor(routing=RULES, on_report=reports.append)).invoke(TASK)
    assert (provider.bodies[0]["model"], effort_of(provider.bodies[0]), reports[0].route) == ("gpt-test", None, None)


def test_wrong_models_fail_at_construction(provider):
    with pytest.raises(SettingsError, match="'small' needs a chat model, not str"):
        CtxfoldMiddleware(routing=RULES, models={"small": "openai:gpt-test"})
    with pytest.raises(SettingsError, match="names no model 'smal'"):
        CtxfoldMiddleware(routing=RULES, models={"smal": client(provider)})
