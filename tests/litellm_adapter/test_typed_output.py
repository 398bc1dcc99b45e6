"""Requests whose reply a program parses: a required tool call, or a response format."""

import json

import pytest
from litellm_adapter.agents import READ, SEARCH, Chat, Messages, Responses, assert_each_extends_the_last, source

from support.provider import Reply

SCHEMA = {"type": "object", "properties": {"value": {"type": "integer"}}, "additionalProperties": False}
FORMATS = {
    Chat: {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}},
    Messages: {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    Responses: {"text": {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}}},
}


def test_a_required_call_is_the_clients_even_at_the_cap(connect, provider):
    provider.reset(lambda prompt: SEARCH if "ctx_search" in prompt.tools else READ)
    agent = connect(tool_choice={"type": "any"} if connect.func is Messages else "required")
    agent.recall([source(0)])

    assert [name for _, name in agent.send().calls] == ["read"]

    assert [exchange.prompt.tool_choice for exchange in provider.exchanges] == ["required"] * 4
    assert "value_0_7 = compute(217)" in provider.exchanges[-1].prompt.text


@pytest.mark.splices
def test_a_typed_reply_holds_only_the_last_rounds_text(connect, provider):
    looking = Reply('{"value": 0}', [SEARCH], thinking="Search")
    provider.reset([looking, Reply('{"value": 217}', thinking="Found"), '{"value": 1}'])
    agent = connect(**FORMATS[connect.func])
    agent.recall([source(0)])

    answer = agent.send()

    assert json.loads(answer.text) == {"value": 217}
    assert not any(word in repr([agent.events, answer.raw]) for word in ("ctx_", ": 0}"))
    agent.say("And the next?")
    assert_each_extends_the_last(provider)
