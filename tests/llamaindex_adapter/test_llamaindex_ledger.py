"""What the ledger makes of LlamaIndex's calls."""

import asyncio

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine
from llama_index.core.instrumentation.dispatcher import instrument_tags
from llama_index.llms.openai import OpenAIResponses

from ctxfold import Compressor
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory
from support.ledger import measured, reported, stats, tasks

from .scenario import AGENTS, RULE, Passages, ask, long_chat, playing, read_file, reads


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("protocol", ["chat", "responses"])
@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.sampled
async def test_an_agents_totals_equal_the_providers(kind, protocol, streaming, provider, openai):
    provider.reset(playing([*reads(3), "Done."]))
    responses = OpenAIResponses("gpt-4o", api_base=provider.openai_url, api_key="test", max_retries=0)
    llm = CtxfoldLLM(openai if protocol == "chat" else responses)

    await kind(llm=llm, tools=[read_file], streaming=streaming).run(RULE, memory=CtxfoldMemory(session_id="s"))

    assert {bool(body.get("stream")) for body in provider.bodies} == {streaming}
    assert measured() == reported(provider)
    assert measured()["cache_read"]
    assert tasks() == {"s #1": (4, 1, 0)}


@pytest.mark.slow
async def test_a_chat_engines_totals_equal_the_providers(provider, openai):
    llm = CtxfoldLLM(openai)
    memory = CtxfoldMemory(llm=llm, chat_history=long_chat(4))
    engine = CondensePlusContextChatEngine.from_defaults(Passages(), llm=llm, memory=memory)

    for mode in ("chat", "achat", "stream_chat", "astream_chat"):
        await ask(engine, mode, mode)

    assert measured() == reported(provider)
    assert stats()["total"]["calls"] == 8
    assert stats()["total"]["tasks"]["finished"] == 4


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.sampled
async def test_a_block_or_the_tags_name_the_task(wrapped, provider, openai):
    compressor = Compressor()
    agent = FunctionAgent(llm=CtxfoldLLM(openai, compressor) if wrapped else openai)

    async def in_block(name, outcome):
        with compressor.task(name) as task:
            for words in ("First", "Second"):
                await agent.run(f"{words} {name}", memory=CtxfoldMemory(compressor=compressor))
            task.outcome = outcome

    async def tagged(name, **tags):
        with instrument_tags({"ctxfold_task": name, **tags}):
            await agent.run(name, memory=CtxfoldMemory(compressor=compressor))

    await asyncio.gather(
        in_block("a", "done"), in_block("b", "failed"), tagged("c"), tagged("d", ctxfold_outcome=False)
    )

    assert tasks() == {"a": (2, 1, 0), "b": (2, 0, 1), "c": (1, 1, 0), "d": (1, 0, 1)}
