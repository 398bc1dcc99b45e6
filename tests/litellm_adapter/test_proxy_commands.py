"""The command line, given the config.yaml of a proxy that is running."""

import uuid

import pytest
from litellm_adapter.agents import SEARCH, Chat, new_key, source
from litellm_adapter.proxy_process import wait_for

from support.cli import invoke


@pytest.fixture
def command(proxy):
    def run(*arguments):
        result = invoke(*arguments, "--config", proxy.folder / "config.yaml")
        assert result.exit_code == 0 and str(proxy.folder / "store.db") in result.output, result.output
        return result.stdout

    return run


@pytest.mark.parametrize("in_team", [True, False], ids=["a team's key", "a key of their own"])
def test_a_person_is_erased_as_an_end_user_and_as_a_keys_owner(in_team, command, provider, proxy):
    owner, customer, team = (f"{name}|{uuid.uuid4().hex}" for name in ("zoe", "cust", "shop"))
    key = new_key(user_id=owner, team_id=team if in_team else None)
    for number, user in enumerate([customer, "laptop", ""]):
        provider.reset([SEARCH, "Found."])
        Chat(proxy.url, key=key, user=user).say(f"Find {number} for {team}")
    wait_for(lambda: "ledger rows 6" in command("forget", "--user", owner, "--dry-run"))

    assert "rounds 1" in command("forget", "--user", customer)
    assert "rounds 2" in command("forget", "--user", owner)
    assert all(command("forget", "--user", one).startswith("Nothing matched") for one in (owner, customer))


def test_the_spend_logs_id_opens_the_call(command, provider, proxy):
    agent = Chat(proxy.url, key=new_key(team_id="traced"))
    agent.recall([source(0)] * 2)
    agent.send()
    proxy.ledger("team:traced", 1)
    (row,) = proxy.spend(agent.alias, 1)
    assert "value_0_7" in command("inspect", row["spend_logs_metadata"]["ctxfold"]["id"], "--full")


def test_the_control_group_goes_out_untouched_and_is_measured(provider, proxy):
    arms, key = [], new_key(team_id="trial", user_id="ann")
    for number in range(10):
        agent = Chat(proxy.url, key=key, extra_headers={"x-litellm-session-id": f"s{number}"})
        agent.recall([source(0)] * 2)
        agent.send()
        arms.append(agent.headers["x-ctxfold"])
    sent = [(exchange.prompt.text.count(source(0)), len(exchange.prompt.tools)) for exchange in provider.exchanges]
    assert set(zip(arms, sent, strict=True)) == {("held_out", (2, 1)), ("on", (1, 5))}
    assert proxy.ledger("team:trial", 10)["total"]["measured"]["calls"] == 10
