"""The hook answers the context tools, and the client sees one ordinary reply."""

import pytest
from litellm_adapter.agents import (
    API_ERRORS,
    BRIDGE_WARNING,
    READ,
    SEARCH,
    Chat,
    Messages,
    Responses,
    assert_each_extends_the_last,
    new_key,
    source,
)

from ctxfold.adapter import CLOSING
from support.ledger import output_of
from support.provider import Call, Reply


@pytest.mark.splices
def test_hidden_rounds_are_one_reply_and_stay_in_the_conversation(connect, provider, proxy):
    looking = Reply("Looking.", [SEARCH], thinking="Search first")
    provider.reset([looking, Call("ctx_decompress", {"ref": "r1"}), Reply("It is 217.", thinking="Found"), "Bye."])
    agent = connect()
    agent.recall([source(0)])

    answer = agent.send()

    assert (answer.text, answer.calls) == ("Looking.\n\nIt is 217.", [])
    assert answer.stop in ("stop", "end_turn", None)
    assert "ctx_" not in repr([agent.events, answer.raw])
    assert source(0) in provider.exchanges[2].prompt.results[0]
    assert answer.input == sum(exchange.tokens for exchange in provider.exchanges)
    assert answer.output == sum(map(output_of, provider.exchanges))
    logged = sorted(row["prompt_tokens"] for row in proxy.spend(agent.alias, 3))
    assert logged == [exchange.tokens for exchange in provider.exchanges]

    agent.say("Thanks")
    assert_each_extends_the_last(provider)
    assert provider.exchanges[-1].prompt.text.count("Looking.") == 1


@pytest.mark.splices
def test_a_mixed_turn_shows_only_the_clients_calls(connect, provider):
    provider.reset([Reply("Both.", [SEARCH, READ, Call("ctx_status")], thinking="Two things"), READ, "Done."])
    agent = connect()
    agent.recall([source(0)])

    answer = agent.send()
    assert [name for _, name in answer.calls] == ["read"]
    assert answer.stop in ("tool_calls", "tool_use", None)
    agent.answer(agent.answer(answer, "b = 2"), "b = 3")

    second = provider.exchanges[1].prompt
    assert [call.name for call in second.calls] == ["read", "ctx_search", "read", "ctx_status"]
    assert len(second.results) == 3 and "value_0_7 = compute(217)" in second.results[0]
    assert_each_extends_the_last(provider)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("kind", "model"), [(Chat, "claude"), (Messages, "gpt"), (Responses, "claude")])
@pytest.mark.filterwarnings(BRIDGE_WARNING)
def test_rounds_work_where_litellm_translates_between_apis(kind, model, stream, proxy, provider):
    provider.reset([Reply("Looking.", [SEARCH], thinking="Search"), Reply("", [SEARCH, READ], thinking="So"), "Done."])
    agent = kind(proxy.url, model=model, stream=stream)
    agent.recall([source(0)])

    answer = agent.send()
    assert (answer.text, [name for _, name in answer.calls]) == ("Looking.", ["read"])
    assert "ctx_" not in repr([agent.events, answer.raw])
    assert answer.input == sum(exchange.tokens for exchange in provider.exchanges)
    assert agent.answer(answer, "b = 2").text == "Done."
    assert_each_extends_the_last(provider)
    assert len(proxy.spend(agent.alias, 3)) == 3


def test_a_chat_stream_from_a_responses_model_has_one_list_of_reasoning_items(provider, proxy):
    provider.reset([Reply("Looking.", [SEARCH], thinking="Search"), Reply("Found.", thinking="So"), "Bye."])
    agent = Chat(proxy.url, model="bridged", stream=True)
    (item,) = agent.say("Find it").raw.choices[0].message.reasoning_items
    assert item["summary"][0]["text"] == "So"
    agent.say("Thanks")
    assert_each_extends_the_last(provider)


@pytest.mark.parametrize(
    ("kind", "model", "stream", "said"),
    [(Chat, "gpt", False, ""), (Chat, "gpt", True, "Looking."), (Responses, "claude", False, "Looking.")],
)
def test_a_conversation_goes_on_after_an_empty_last_round(kind, model, stream, said, provider, proxy):
    provider.reset([Reply(said, [SEARCH]), "", "Bye."])
    agent = kind(proxy.url, model=model, stream=stream)
    assert agent.say("Find it").text == said
    assert agent.say("Well?").text == "Bye."
    assert_each_extends_the_last(provider)


def test_a_client_that_forbids_calls_for_one_request_keeps_its_prefix(kind, provider, proxy):
    provider.reset([Reply("", [SEARCH], thinking="Search"), Reply("", [READ], thinking="Read"), "Done."])
    agent = kind(proxy.url)
    agent.answer(agent.say("Find it"), "b = 2", tool_choice={"type": "none"} if kind is Messages else "none")
    assert provider.exchanges[-1].prompt.tool_choice == "none"
    assert_each_extends_the_last(provider)


def test_at_the_cap_the_model_must_answer(connect, provider):
    provider.reset(lambda prompt: "My best guess." if prompt.tool_choice == "none" else SEARCH)
    assert connect().say("Find it").text == "My best guess."
    assert [exchange.prompt.tool_choice for exchange in provider.exchanges] == ["auto", "auto", "auto", "none"]
    assert_each_extends_the_last(provider)


@pytest.mark.splices
def test_a_model_that_ignores_the_cap_still_ends_in_text(connect, provider):
    provider.reset([SEARCH] * 4 + ["Here it is."])
    agent = connect()
    answer = agent.say("Find it")
    assert (answer.text, answer.calls) == (CLOSING, [])
    assert agent.say("Continue").text == "Here it is."
    assert_each_extends_the_last(provider)


def test_the_model_can_fold_its_own_history(connect, provider):
    provider.reset([Call("ctx_compress", {"notes": "All the files compute values."}), "Folded.", "Bye."])
    agent = connect(key=new_key(metadata={"ctxfold": {"preset": "lean"}}))
    agent.recall(map(source, range(24)))
    agent.send()
    agent.say("Thanks")
    first, second, third = provider.exchanges
    assert second.tokens < first.tokens * 0.6
    assert third.prompt.blocks[: len(second.prompt.blocks)] == second.prompt.blocks


def test_an_upstream_error_in_a_hidden_round_reaches_the_client(connect, provider, proxy):
    provider.reset([Reply("Looking.", [SEARCH]), Reply("Slow down", status=429)])
    agent = connect()
    with pytest.raises(API_ERRORS, match="Slow down"):
        agent.say("Find it")
    assert agent.stream or agent.headers["content-type"] == "application/json"
    assert [row["prompt_tokens"] for row in proxy.spend(agent.alias, 1)] == [provider.exchanges[0].tokens]


def test_a_stream_that_breaks_in_a_hidden_round_is_an_error(kind, provider, proxy):
    provider.reset([SEARCH, Reply("A long answer that never ends " * 5, fail_after=6)])
    with pytest.raises(API_ERRORS):
        kind(proxy.url, stream=True).say("Find it")
    assert len(provider.exchanges) == 2


def test_hidden_rounds_count_toward_the_request_limit(connect, provider):
    provider.reset(lambda prompt: SEARCH)
    with pytest.raises(API_ERRORS, match="Rate limit exceeded"):
        connect(key=new_key(rpm_limit=2, max_parallel_requests=1)).say("Find it")
    assert len(provider.exchanges) == 2


def test_hidden_rounds_count_toward_the_token_limit_and_the_cost(kind, provider, proxy):
    provider.reset([SEARCH, SEARCH, "Found.", "Bye."])
    agent = kind(proxy.url, key=new_key(key_alias=f"metered-{kind.__name__}", tpm_limit=1_000_000))
    answer = agent.say("Find it")
    costs = [row["response_cost"] for row in proxy.spend(f"metered-{kind.__name__}", 3)]
    assert float(agent.headers["x-litellm-response-cost"]) == pytest.approx(sum(costs))
    assert max(costs) < sum(costs) / 2  # no round is logged at the price of all

    control = kind(proxy.url, key=new_key(tpm_limit=1_000_000))
    provider.reset()
    remaining = []
    for client in (control, agent):
        client.history = []
        client.say("Hello")
        remaining.append(int(client.headers["x-ratelimit-api_key-remaining-tokens"]))
    assert remaining[0] - remaining[1] == answer.input + answer.output


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_continues_by_id_gets_our_answers_added(stream, provider, proxy):
    provider.reset([SEARCH, Reply("", [SEARCH, READ]), "Done."])
    agent = Responses(proxy.url, stream=stream)
    answer = agent.say("Find it")
    agent.history = []
    assert agent.answer(answer, "b = 2", previous_response_id=answer.raw.id).text == "Done."
    assert [call.name for call in provider.exchanges[-1].prompt.calls] == ["ctx_search", "ctx_search", "read"]


def test_spliced_streams_are_numbered_without_gaps(provider, proxy):
    script = [Reply("Looking.", [SEARCH]), Reply("Found.", [SEARCH, READ])]
    provider.reset(script * 3)
    responses, messages, chat = (kind(proxy.url, stream=True) for kind in (Responses, Messages, Chat))
    for agent in (responses, messages, chat):
        agent.say("Find it")

    assert [event.sequence_number for event in responses.events] == list(range(len(responses.events)))
    assert [event.output_index for event in responses.events if event.type.endswith("item.done")] == [0, 1, 2]
    kinds = [event.type for event in messages.events]
    assert [kinds.count(f"message_{part}") for part in ("start", "delta", "stop")] == [1, 1, 1]
    assert [event.index for event in messages.events if event.type == "content_block_start"] == [0, 1, 2]
    choices = [choice for chunk in chat.events for choice in chunk.choices]
    assert len({chunk.id for chunk in chat.events}) == 1
    assert [choice.finish_reason for choice in choices if choice.finish_reason] == ["tool_calls"]
    assert {call.index for choice in choices for call in choice.delta.tool_calls or ()} == {0}
