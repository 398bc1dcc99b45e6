"""A write from memory never reaches the client, unless the reply is streamed to it."""

import pytest
from litellm_adapter.agents import READ, Chat, Messages, Responses, new_key, source

from support.provider import Call, Reply

BLIND = Reply("From memory.", [Call("write", {"path": "f0.py", "content": "limit = 5"}), READ], thinking="Surely")
MENDED = Reply(
    "With the file.", [Call("write", {"path": "f0.py", "content": f"{source(0)}\nlimit = 5"})], thinking="Oh"
)


def agent_of(kind, proxy, **options):
    agent = kind(proxy.url, key=new_key(metadata={"ctxfold": {"budget": 8_000}}), tools=("read", "write"), **options)
    agent.recall([source(number) for number in range(24)])
    return agent


@pytest.mark.parametrize("kind", [Chat, Messages, Responses])
def test_the_client_gets_only_the_second_reply(kind, provider, proxy):
    provider.reset([BLIND, MENDED, "Done."])
    agent = agent_of(kind, proxy)

    answer = agent.send()

    first, second = provider.exchanges
    assert source(0) not in first.prompt.text and "value_0_59" in second.prompt.results[0]
    assert (answer.text, [name for _, name in answer.calls]) == ("With the file.", ["write"])
    assert answer.input == first.tokens + second.tokens
    agent.answer(answer, "Written.")
    assert not provider.rejected and "From memory." in provider.exchanges[-1].prompt.text


def test_a_stream_is_not_held(provider, proxy):
    provider.reset([BLIND])
    assert [name for _, name in agent_of(Chat, proxy, stream=True).send().calls] == ["write", "read"]
