"""Hidden rounds in both databases. Each turn has a compressor of its own, as another worker would."""

import json

import pytest
from litellm_adapter.agents import NOWHERE, Chat, source

from ctxfold import Compressor
from ctxfold.adapter import Reply, Turn

QUESTION = {"role": "user", "content": "Find it"}
ANSWER = {"role": "assistant", "content": "Found it."}
THANKS = {"role": "user", "content": "Thanks"}


@pytest.fixture
def turn(store_url):
    compressors = []

    def new(*messages, tenant="acme"):
        compressors.append(Compressor(store=store_url).for_tenant(tenant))
        body = {"model": "m", "messages": list(messages), "tools": [{"type": "function", "function": {"name": "read"}}]}
        return Turn(compressors[-1], body, "chat", tools=True, max_rounds=3)

    yield new
    compressors[-1].flush()


def answer(turn, *queries):
    for query in queries:
        function = {"name": "ctx_search", "arguments": json.dumps({"query": query})}
        call = {"role": "assistant", "tool_calls": [{"id": query, "type": "function", "function": function}]}
        assert turn.receive(turn.prepare(), Reply([call])) == "again"
    view, last = turn.prepare(), Reply([ANSWER])
    if not turn.is_routine(last):  # the hook does not wait for a routine one, so it must store nothing
        assert turn.receive(view, last) == "done"


def searches(turn):
    view = turn.prepare()
    assert not view.report.failed
    return [message["tool_call_id"] for message in view.messages if message["role"] == "tool"]


def test_another_worker_puts_the_rounds_back_for_that_tenant_only(turn):
    answer(turn(QUESTION), "one", "two")
    answer(turn(QUESTION, ANSWER, THANKS), "three")
    assert searches(turn(QUESTION, ANSWER, THANKS, ANSWER, THANKS)) == ["one", "two", "three"]
    assert searches(turn(QUESTION, ANSWER, THANKS, tenant="other")) == []


@pytest.mark.parametrize("again", [[], ["second"]])
def test_a_regenerated_reply_inherits_nothing(again, turn):
    answer(turn(QUESTION), "first")
    answer(turn(QUESTION), *again)
    assert searches(turn(QUESTION, ANSWER, THANKS)) == again


def test_nor_does_one_later_in_a_conversation(turn):
    answer(turn(QUESTION, ANSWER, THANKS), "first")
    answer(turn(QUESTION, ANSWER, THANKS))
    assert searches(turn(QUESTION, ANSWER, THANKS, ANSWER, THANKS)) == []


def test_rounds_that_a_conversation_has_used_are_not_replaced(turn):
    answer(turn(QUESTION), "first")
    assert searches(turn(QUESTION, ANSWER, THANKS)) == ["first"]
    answer(turn(QUESTION), "second")
    assert searches(turn(QUESTION, ANSWER, THANKS)) == ["first"]


def test_an_edited_reply_loses_its_rounds(turn):
    answer(turn(QUESTION), "first")
    assert searches(turn(QUESTION, {**ANSWER, "content": "Lost it."}, THANKS)) == []


@pytest.mark.parametrize("ratios", [(1, 1.02), (1.19, 1.22)])
def test_workers_that_measured_the_tokenizer_a_little_differently_fold_alike(ratios):
    def view_after(ratio):
        compressor, agent = Compressor(budget=8_000, store="memory"), Chat(NOWHERE)
        agent.recall(map(source, range(4)))
        view = compressor.compress(agent.history)
        compressor.record_usage(view, {"prompt_tokens": int(view.report.tokens_after * ratio)})
        agent.history = []
        agent.recall(map(source, range(10, 30)))
        return compressor.compress(agent.history).messages

    assert view_after(ratios[0]) == view_after(ratios[1]) != view_after(1.6)
