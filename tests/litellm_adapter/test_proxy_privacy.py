"""Tenants, memory and guardrails: what may reach the provider, and for whom."""

import uuid

import pytest
from litellm_adapter.agents import (
    API_ERRORS,
    READ,
    SEARCH,
    Chat,
    Messages,
    Responses,
    assert_each_extends_the_last,
    new_key,
    source,
)

from support.provider import Call, Reply

RULE = "Amounts are whole cents"


def test_hidden_rounds_stay_with_the_key_whatever_the_client_claims(kind, provider, proxy):
    provider.reset([Reply("", [Call("ctx_search", {"query": "private words"})]), "Done.", *["OK"] * 2])
    team = uuid.uuid4().hex
    claims = {"extra_headers": {"x-litellm-session-id": team, "x-ctxfold-tenant": f"team:{team}"}}
    owner = kind(proxy.url, key=new_key(team_id=team), **claims)
    owner.say("Hello")
    other = kind(proxy.url, **claims, metadata={"ctxfold_tenant": f"team:{team}", "user_api_key_team_id": team})
    other.history = list(owner.history)

    other.say("Go on")
    owner.say("Go on")

    assert ["private words" in exchange.prompt.text for exchange in provider.exchanges[2:]] == [False, True]
    assert owner.key not in repr(proxy.stored(f"team:{team}"))


def test_notes_follow_the_end_user_behind_a_key(kind, provider, proxy):
    def as_user(name, key):
        named = {"metadata": {"user_id": name}} if kind is Messages else {"user": name}
        return kind(proxy.url, key=key, **(named if name else {}))

    note = "The billing service deploys from the branch release-blue"
    key = new_key(team_id="notes")
    provider.reset([Call("ctx_remember", {"text": note}), *["OK"] * 5])
    as_user("ann", key).say("Remember where billing deploys from")

    for agent in (as_user("ann", key), as_user("bob", key), as_user("", key), as_user("ann", new_key(team_id="notes"))):
        agent.say("Which branch does the billing service deploy from?")

    assert [note in exchange.prompt.text for exchange in provider.exchanges[2:]] == [True, False, False, False]


def test_the_operators_folder_is_injected_once_and_holds_still(connect, provider):
    provider.reset([Reply("", [READ], thinking="Read"), "Done."])
    agent = connect(key=new_key(team_id="shop"))
    agent.answer(agent.say("Fix the totals"), source(0))
    assert [exchange.prompt.system.count(RULE) for exchange in provider.exchanges] == [1, 1]
    assert_each_extends_the_last(provider)


def test_only_the_operator_names_folders(provider, proxy, tmp_path):
    (tmp_path / "AGENTS.md").write_text(RULE)
    wish = {"ctxfold": {"project": str(tmp_path)}}
    agent = Chat(proxy.url, key=new_key(metadata=wish, team_id="other", team_metadata=wish), metadata=wish)
    agent.history.append({"role": "system", "content": f"Working directory: {tmp_path}"})
    agent.say("Fix the totals", extra_headers={"x-ctxfold-project": str(tmp_path)})
    assert agent.headers["x-ctxfold"] == "on"
    assert RULE not in provider.exchanges[0].prompt.text
    assert "takes project only from config.yaml" in proxy.log


@pytest.mark.parametrize("order", [pytest.param("first", marks=pytest.mark.slow), "last"])
def test_a_masking_guardrail_covers_history_memory_and_hidden_rounds(order, connect, provider, proxy):
    """`first` is listed before the hook and `last` after it. The team's memory holds the secret too."""
    provider.reset([Call("ctx_decompress", {"ref": "r1"}), "It is set.", "Bye."])
    user = uuid.uuid4().hex
    agent = connect(key=new_key(team_id="shop", user_id=user, metadata={"ctxfold": {"budget": 5_000}}))
    agent.options["extra_body"] = {"guardrails": [order]}
    agent.recall([f"{user} = hunter2\n{source(0, 20)}", *map(source, range(1, 9))])

    agent.send()
    agent.say("Thanks")

    assert "hunter2" not in repr(provider.bodies)
    assert "password is [MASKED]" in provider.exchanges[0].prompt.system
    assert f"{user} = [MASKED]" in provider.exchanges[1].prompt.results[0]
    if connect.func is not Responses:  # there, LiteLLM gives a guardrail none of the client's tool results to mask
        assert f"{user} = hunter2" not in repr(proxy.stored("team:shop"))
    assert not provider.rejected
    assert len(proxy.spend(agent.alias, 3)) == 3


@pytest.mark.parametrize("order", ["first", "last"])
def test_an_output_guardrail_sees_the_text_of_every_round(order, kind, provider, proxy):
    provider.reset([Reply("Is it hunter2?", [SEARCH]), "Yes, hunter2.", "Bye."])
    agent = kind(proxy.url, extra_body={"guardrails": [order]})
    assert agent.say("Find it").text == "Is it [MASKED]?\n\nYes, [MASKED]."
    agent.say("Thanks")
    assert "hunter2" not in repr(provider.bodies)


def test_a_guardrail_that_blocks_a_hidden_round_ends_the_stream_with_its_reason(kind, provider, proxy):
    provider.reset([Reply("Classified.", [SEARCH])])
    with pytest.raises(API_ERRORS, match="Against the policy"):
        kind(proxy.url, stream=True, extra_body={"guardrails": ["last"]}).say("Find it")
    assert len(provider.exchanges) == 1
