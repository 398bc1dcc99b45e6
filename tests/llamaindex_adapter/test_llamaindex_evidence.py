"""The control group, and the events for LlamaIndex's instrumentation."""

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler

from ctxfold import Compressor
from ctxfold_llamaindex import CtxfoldEvent, CtxfoldLLM, CtxfoldMemory

from .scenario import AGENTS, RULE, playing, read_file, reads


@pytest.fixture
def events(monkeypatch):
    heard = []

    class Handler(BaseEventHandler):
        def handle(self, event, **kwargs):
            heard.extend([event] if isinstance(event, CtxfoldEvent) else [])

    monkeypatch.setattr(get_dispatcher(), "event_handlers", [Handler()])
    return heard


@pytest.mark.parametrize("wrapped", [False, True])
async def test_each_call_is_an_event_in_the_agents_span(wrapped, provider, openai, reports, events):
    provider.reset(playing([*reads(2), "Done."]))
    compressor = Compressor(on_report=reports.append)
    agent = FunctionAgent(llm=CtxfoldLLM(openai, compressor) if wrapped else openai, tools=[read_file])

    await agent.run(RULE, memory=CtxfoldMemory(compressor=compressor))

    assert reports and [event.figures for event in events] == [report.as_metadata() for report in reports]
    assert all(event.span_id for event in events)
    assert not [event for event in events if "billing" in str(event.figures)]


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.sampled
async def test_a_held_out_conversation_sends_what_it_would_without_ctxfold(kind, provider, openai):
    async def sent(llm, tools, memory):
        provider.reset(playing([*reads(6), "Done."]))
        await kind(llm=llm, tools=[read_file, *tools], streaming=False).run(RULE, memory=memory)
        return [[(block.kind, block.text) for block in one.prompt.blocks] for one in provider.exchanges]

    llm = CtxfoldLLM(openai, Compressor(budget=4_000, holdout=1))
    llm.compressor.memory.add("Read every part twice.", pinned=True)
    assert llm.tools()
    assert await sent(llm, llm.tools(), CtxfoldMemory.from_defaults(llm=llm)) == await sent(openai, [], None)
