"""What the ledger makes of LangChain's calls."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelResponse, wrap_model_call
from langchain_adapter.rig import ENTRIES, TASK, Reviewer, build, client, source
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from ctxfold import Compressor
from ctxfold_langchain import CtxfoldMiddleware, CtxfoldTransformer
from support.ledger import measured, reported, stats, tasks
from support.provider import Reply

CACHED = {"cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind", ["chat", "anthropic", "responses"])
@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.sampled
def test_totals_equal_the_providers(provider, entry, kind, streaming):
    provider.reset(Reviewer(3))
    model = client(provider, kind, model_kwargs=CACHED if kind == "anthropic" else {})
    agent = build(entry, model, Compressor())

    list(agent.stream(TASK, stream_mode="messages" if streaming else "values"))

    assert {bool(body.get("stream")) for body in provider.bodies} == {streaming}
    assert measured() == reported(provider)
    assert measured()["cache_read"] and bool(measured()["cache_write"]) == (kind == "anthropic")
    assert list(tasks().values()) == [(4, 1, 0)]


async def test_totals_of_a_plain_chain_equal_the_providers(provider):
    provider.reset(lambda prompt: source(prompt.user))
    chain = ChatPromptTemplate(["Write {part}."]) | CtxfoldTransformer() | client(provider) | StrOutputParser()

    chain.invoke({"part": 1})
    await chain.ainvoke({"part": 2})
    list(chain.stream({"part": 3}))
    assert [part async for part in chain.astream({"part": 4})]
    chain.batch([{"part": 5}, {"part": 6}])
    await chain.abatch([{"part": 7}, {"part": 8}])

    assert measured() == reported(provider)
    assert stats()["total"]["calls"] == stats()["total"]["tasks"]["finished"] == 8


def test_a_retried_call_counts_once(provider):
    provider.reset([Reply(status=500), "Done."])
    (CtxfoldTransformer() | client(provider).with_retry(wait_exponential_jitter=False)).invoke("Hello")
    assert (stats()["total"]["calls"], measured()["input"]) == (1, provider.exchanges[1].tokens)


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.sampled
async def test_a_block_or_the_metadata_names_the_task(provider, entry):
    compressor = Compressor()
    agent = build(entry, client(provider), compressor)

    with compressor.task("sync"):
        agent.invoke({"messages": "a"})
        agent.batch([{"messages": "b"}, {"messages": "c"}])
    with compressor.task("async") as task:
        await agent.ainvoke({"messages": "d"})
        task.outcome = "failed"
    configs = [{"metadata": {"ctxfold_task": "e"}}, {"metadata": {"ctxfold_task": "f", "ctxfold_outcome": False}}]
    await agent.abatch([{"messages": "e"}, {"messages": "f"}], configs)

    assert tasks() == {"sync": (3, 1, 0), "async": (1, 0, 1), "e": (1, 1, 0), "f": (1, 0, 1)}


def test_the_rounds_of_a_paused_turn_are_all_counted(provider):
    @wrap_model_call
    def continuing(request, handler):
        paused = handler(request).result
        return ModelResponse([*paused, *handler(request.override(messages=[*request.messages, *paused])).result])

    provider.reset(["Searching.", "Done."])
    create_agent(client(provider, "anthropic"), middleware=[CtxfoldMiddleware(), continuing]).invoke(TASK)

    assert len(provider.exchanges) == 2 and measured() == reported(provider)
