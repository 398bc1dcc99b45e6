"""A shared proxy learns only about a caller whom it can name."""

import uuid

import pytest
from litellm_adapter.agents import Messages, new_key
from litellm_adapter.proxy_process import wait_for


def named(kind, name):
    return {"metadata": {"user_id": name}} if kind is Messages else {"user": name}


@pytest.mark.parametrize("in_team", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_only_a_named_user_is_learnt_about_and_briefed(in_team, kind, provider, proxy):
    team, food = uuid.uuid4().hex, "kiwi"
    key = new_key(key_alias="learning", key_name=team, **({"team_id": team, "user_id": "owner"} if in_team else {}))
    provider.reset(["OK"] * 1_000)
    kind(proxy.url, key=key).say("I'm allergic to celery.")
    kind(proxy.url, key=key, **named(kind, "ann")).say(f"I'm allergic to {food}.")

    def prompt_of(**who):
        # A new conversation each time, since one that has opened keeps the briefing that it got.
        kind(proxy.url, key=key, **who).say(f"Suggest a dinner for table {len(provider.exchanges)}")
        return provider.exchanges[-1].prompt.text

    wait_for(lambda: food in prompt_of(**named(kind, "ann")))
    assert "celery" not in prompt_of(**named(kind, "ann"))
    assert "allergic" not in prompt_of() + prompt_of(**named(kind, "bob"))
    assert not provider.rejected
