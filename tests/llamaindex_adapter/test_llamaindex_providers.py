"""What is particular to LlamaIndex's integrations for Gemini, Ollama and OpenAI-compatible servers."""

import asyncio
import base64
from itertools import product

import pytest
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent, ToolCallResult
from llama_index.core.base.llms.types import ChatMessage, TextBlock, ThinkingBlock, ToolCallBlock
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai import utils

from ctxfold import Compressor
from ctxfold.adapter import Edit
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory
from ctxfold_llamaindex._dialect import DIALECT
from support.integrations import llamaindex_llm
from support.provider import Call, Reply

from .scenario import NOTE, RULE, ask, long_chat, playing, read_file, reads, serial


def slow_reader(name, overtaken=None):
    async def read(path: str) -> str:
        if path == "slow.txt":
            await overtaken.wait()
            await asyncio.sleep(0.05)  # the other result is announced just before it is collected
        return read_file(path)

    return FunctionTool.from_defaults(read, name=name, description="Read a file.")


@pytest.mark.parametrize(
    ("server", "second", "wrapped"),
    [("ollama", "cat", True), ("ollama", "open", False), ("gemini", "open", True), ("gemini", "open", False)],
)
@pytest.mark.sampled
async def test_a_result_that_overtakes_another_stays_with_its_call(server, second, wrapped, provider):
    both = Reply(calls=[Call("cat", {"path": "slow.txt"}), Call(second, {"path": "quick.txt"})])
    provider.reset([both, "Read.", Call("ctx_decompress", {"ref": "r1"}), "Done."])
    model, memory = llamaindex_llm(provider, server), CtxfoldMemory()
    overtaken = asyncio.Event()
    tools = [slow_reader("cat", overtaken), slow_reader("open"), *memory.tools()]
    agent = FunctionAgent(llm=CtxfoldLLM(model) if wrapped else model, tools=tools)

    run = agent.run(RULE, memory=memory)
    async for event in run.stream_events():
        if isinstance(event, ToolCallResult):
            overtaken.set()
    await run
    await agent.run("Show the first again.", memory=memory)

    assert serial("quick.txt") in memory.get_all()[2].content
    sent = [block.text for block in provider.exchanges[2].prompt.blocks if block.kind == "result"]
    assert sent == [read_file("slow.txt"), read_file("quick.txt")]
    assert serial("slow.txt") in provider.exchanges[3].prompt.results[0]


@pytest.mark.slow
async def test_gemini_gets_a_tool_by_its_own_name_and_the_history_stays_as_it_was(provider):
    provider.reset([Call("files.read", {"path": "a"}), "Done."])
    history = [ChatMessage("One."), ChatMessage("Two.")]  # which the integration merges, in place
    memory = CtxfoldMemory(chat_history=history)

    await FunctionAgent(llm=CtxfoldLLM(llamaindex_llm(provider, "gemini")), tools=[slow_reader("files.read")]).run(
        "Three.", memory=memory
    )

    assert [list(exchange.prompt.tools) for exchange in provider.exchanges] == [["files.read"]] * 2
    assert [exchange.prompt.text.count("Two.") for exchange in provider.exchanges] == [1, 1]
    assert memory.get_all()[:2] == history


def test_geminis_signatures_can_be_stored_and_stay_with_their_blocks():
    signature = b"\xff\xfe signed"
    thought = ThinkingBlock(content="Hm", additional_information={"thought_signature": signature})
    blocks = [TextBlock(text="a"), thought, TextBlock(text="b"), ToolCallBlock(tool_call_id="f", tool_name="f")]
    reply = ChatMessage(blocks, role="assistant", additional_kwargs={"thought_signatures": [None, None, None, "call"]})

    (stored,) = CtxfoldMemory(chat_history=[reply]).get_all()

    assert base64.urlsafe_b64decode(stored.blocks[1].additional_information["thought_signature"]) == signature
    assert DIALECT.edit(stored, Edit(text="c")).additional_kwargs["thought_signatures"] == [None, None, "call"]


@pytest.mark.parametrize(
    ("server", "mode"),
    [*product(["vllm", "converse"], ["astream_chat", "stream_chat", "achat"]), ("gemini", "astream_chat")],
)
@pytest.mark.sampled
async def test_a_chat_shrinks_on_a_refusal_and_is_not_refused_again(mode, server, provider):
    provider.reset(lambda prompt: "OK", window=6_000)
    llm = CtxfoldLLM(llamaindex_llm(provider, server))
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=CtxfoldMemory(llm=llm, chat_history=long_chat(20)))

    for words in ("Go on.", "And then?"):
        assert await ask(engine, mode, words) == "OK"

    *refused, first, second = provider.exchanges
    assert refused == provider.rejected != [] and RULE in second.prompt.text and first.tokens > 2_000
    provider.reset()


@pytest.mark.parametrize(
    ("server", "options", "wrapped", "most"),
    [
        ("vllm", {"context_window": 6_000}, True, 6_000),
        ("ollama", {"context_window": 100_000, "additional_kwargs": {"num_ctx": 6_000}}, True, 6_000),
        ("ollama", {"context_window": 6_000}, False, 6_000),
        ("vllm", {}, False, None),
    ],
)
@pytest.mark.sampled
def test_a_window_counts_unless_it_is_a_placeholder(server, options, wrapped, most, provider):
    llm = llamaindex_llm(provider, server, "a-model-of-our-own", **options)
    llm = CtxfoldLLM(llm) if wrapped else llm

    SimpleChatEngine.from_defaults(llm=llm, memory=CtxfoldMemory(llm=llm, chat_history=long_chat(20))).chat("Go on.")

    (sent,) = provider.exchanges
    assert sent.tokens <= most if most else all(message.content in sent.prompt.text for message in long_chat(20))


@pytest.mark.parametrize(
    ("model", "in_table", "real"), [("house-7", 8_192, 8_192), ("gpt-4", 400_000, 8_192), ("gpt-4o", 8_192, 128_000)]
)
@pytest.mark.usefixtures("at_openai")
def test_a_memory_alone_trusts_a_table_unless_the_window_is_known(model, in_table, real, provider, openai, monkeypatch):
    monkeypatch.setitem(utils.ALL_AVAILABLE_MODELS, model, in_table)
    monkeypatch.setitem(utils.CHAT_MODELS, model, in_table)
    provider.reset(window=real)
    openai.model = model
    memory = CtxfoldMemory(llm=openai, chat_history=long_chat(30))

    SimpleChatEngine.from_defaults(llm=openai, memory=memory).chat("Go on.")

    (sent,) = provider.exchanges
    assert RULE in sent.prompt.text
    assert all(message.content in sent.prompt.text for message in long_chat(30)) == (real > 8_192)


@pytest.mark.slow
async def test_gemini_with_cached_content_gets_no_system_prompt_from_us(provider):
    compressor = Compressor()
    compressor.memory.add(NOTE)
    llm = CtxfoldLLM(llamaindex_llm(provider, "gemini", cached_content="cachedContents/handbook"), compressor)

    await llm.achat([ChatMessage("How are billing invoices rounded?")])

    assert "systemInstruction" not in provider.bodies[0] and NOTE in provider.exchanges[0].prompt.text


@pytest.mark.slow
async def test_a_model_without_function_calling_folds_and_recovers_in_a_react_agent(provider):
    provider.reset(playing([*reads(9), Call("ctx_decompress", {"ref": "r2"}), "Done."]), tools=False)
    llm = CtxfoldLLM(llamaindex_llm(provider, "ollama", "gemma3:12b", context_window=8_192))

    await ReActAgent(llm=llm, tools=[read_file, *llm.tools()]).run(RULE, memory=CtxfoldMemory(llm=llm))

    *_, folded, recovered = (exchange.prompt for exchange in provider.exchanges)
    assert serial("part2.txt") not in folded.text and serial("part2.txt") in recovered.text
    assert not any(exchange.prompt.dropped for exchange in provider.exchanges)
