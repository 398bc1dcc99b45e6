"""What programs do with LlamaIndex's own memories, with only the class changed."""

import gc
import json
import weakref

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import (
    BaseMemoryBlock,
    ChatMemoryBuffer,
    FactExtractionMemoryBlock,
    Memory,
    StaticMemoryBlock,
    VectorMemory,
)
from llama_index.core.storage.chat_store import SimpleChatStore
from llama_index.core.workflow import Context

from ctxfold import Compressor, SettingsError, StoreError
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory, _conversation
from support.cli import invoke

from .scenario import RULE, long_chat
from .test_llamaindex_memory import forget_this_process, said


class Inbox(BaseMemoryBlock[str]):
    name: str = "inbox"
    received: list[str] = []  # noqa: RUF012 (pydantic copies it)

    async def _aget(self, messages=None, **options):
        return f"{len(self.received)} messages were flushed."

    async def _aput(self, messages):
        self.received += [message.content for message in messages]


def turn(number):
    return [ChatMessage(f"Is shelf {number} full?"), ChatMessage(f"Shelf {number} has room.", role="assistant")]


def turns(count):
    return [message for number in range(count) for message in turn(number)]


@pytest.mark.parametrize(
    "options",
    [
        {"memory_blocks": [StaticMemoryBlock(name="style", static_content="Be brief.")]},
        {"token_flush_size": 500, "chat_history_token_ratio": 0.01},
        {"insert_method": "user", "table_name": "chats", "async_database_uri": None},
        {"secondary_memory_sources": []},
    ],
)
@pytest.mark.sampled
def test_no_option_switches_persistence_off(options):
    CtxfoldMemory.from_defaults(session_id="s", **options).put_messages(turns(40))
    assert CtxfoldMemory.from_defaults(session_id="s", **options).get_all() == turns(40)
    assert CtxfoldMemory.from_defaults(session_id="s").get_all() == turns(40)


async def test_blocks_get_what_llamaindex_would_flush_and_nothing_twice_after_a_restart(store_url):
    ours, theirs, sizes = Inbox(), Inbox(), {"token_limit": 1_000, "chat_history_token_ratio": 0.05}
    reference = Memory.from_defaults(memory_blocks=[theirs], token_flush_size=20, **sizes)
    for number in range(12):
        compressor = Compressor(store=store_url)
        memory = CtxfoldMemory(
            compressor=compressor, session_id="s", memory_blocks=[ours], token_flush_size=20, **sizes
        )
        for one in (memory, reference):
            await one.aput_messages(turn(number))

    assert ours.received == theirs.received != []
    head, *rest = await memory.aget()
    assert f"{len(ours.received)} messages were flushed." in head.content
    assert rest == await memory.aget_all() == turns(12)
    assert "chat messages 24" in invoke("forget", "--store", store_url, "--tenant", "default", "--dry-run").output

    await memory.areset()
    ours.received.clear()
    await memory.aput_messages(turns(12))
    assert ours.received[0] == turn(0)[0].content


async def test_facts_are_extracted_from_what_is_flushed(provider, openai):
    provider.reset(lambda prompt: "<facts><fact>Stocks shelves</fact></facts>" if "<facts>" in prompt.text else "OK")
    blocks = [FactExtractionMemoryBlock(name="facts", llm=openai, priority=1)]
    memory = CtxfoldMemory.from_defaults(
        token_limit=30_000, chat_history_token_ratio=0.002, token_flush_size=500, memory_blocks=blocks
    )
    await memory.aput_messages(turns(8))

    await FunctionAgent(llm=openai).run("What is my job?", memory=memory)

    assert any("<fact>Stocks shelves</fact>" in sent.prompt.system for sent in provider.exchanges)


async def test_a_database_that_was_named_holds_the_history(tmp_path):
    place = {"session_id": "s", "async_database_uri": f"sqlite+aiosqlite:///{tmp_path}/own.db", "table_name": "chats"}
    await CtxfoldMemory.from_defaults(**place).aput_messages(turns(2))
    assert await Memory.from_defaults(**place).aget_all() == turns(2)
    assert CtxfoldMemory(session_id="s").get_all() == []


@pytest.mark.parametrize("options", [{}, {"insert_method": "user"}])
def test_blocks_can_be_changed_while_it_runs(options):
    memory = CtxfoldMemory.from_defaults(session_id="s", chat_history=turns(1), **options)

    memory.memory_blocks.append(StaticMemoryBlock(name="pinned", static_content="Aisle 4 is closed."))
    assert "Aisle 4 is closed." in str(memory.get())
    memory.memory_blocks = [block for block in memory.memory_blocks if block.name != "pinned"]
    memory.put_messages(turn(1))

    assert memory.get() == CtxfoldMemory(session_id="s").get_all() == turns(2)


async def test_a_restored_context_never_goes_on_without_its_blocks(provider, openai):
    agent, blocks = FunctionAgent(llm=openai), [StaticMemoryBlock(name="style", static_content="Be brief.")]
    context = Context(agent)
    await agent.run(RULE, ctx=context, memory=CtxfoldMemory(session_id="s", memory_blocks=blocks))
    saved, described = context.to_dict(), (await context.store.get("memory")).to_dict()
    forget_this_process()
    with pytest.raises(StoreError, match="Build that memory again"):
        CtxfoldMemory.from_dict(described).get()

    memory = CtxfoldMemory(session_id="s", memory_blocks=blocks)
    await agent.run("Go on.", ctx=Context.from_dict(agent, saved), memory=memory)

    assert RULE in provider.exchanges[-1].prompt.text and "Be brief." in provider.exchanges[-1].prompt.system


def test_a_saved_memory_keeps_its_functions_and_lets_go_of_its_messages(openai, reports):
    memory = CtxfoldMemory(compressor=Compressor(on_report=reports.append), chat_history=turns(1))
    held = weakref.ref(memory._conversation)
    saved = memory.to_dict()
    del memory
    gc.collect()

    assert held() is None
    engine = SimpleChatEngine.from_defaults(llm=openai, memory=CtxfoldMemory.from_dict(saved))
    engine.chat("Go on.")
    assert (len(engine.chat_history), len(reports)) == (4, 1)


@pytest.mark.parametrize("options", [{}, {"token_flush_size": 10, "chat_history_token_ratio": 0.7}])
async def test_a_small_limit_gives_the_newest_turns(options, caplog):
    _conversation._warn_of_small_limit.cache_clear()
    memory = CtxfoldMemory.from_defaults(token_limit=50, **options)
    await memory.aput_messages(turns(30))

    assert await memory.aget() == turns(30)[-4:]
    assert memory.get(initial_token_count=45) == turns(30)[-2:]
    assert await memory.aget_all() == turns(30)
    assert memory.get_token_count() <= memory.token_limit == 50
    assert "only the newest turns" in caplog.text
    memory.token_limit = 5_000
    assert memory.get() == turns(30)


async def test_a_small_limit_holds_under_the_wrapper_too(provider, openai):
    llm = CtxfoldLLM(openai)
    memory = CtxfoldMemory(llm=llm, token_limit=50, chat_history=turns(30))
    await FunctionAgent(llm=llm, tools=memory.tools()).run("Go on.", memory=memory)
    sent = [message["content"] for message in provider.bodies[0]["messages"]]
    assert sent == [*(message.content for message in turns(30)[-4:]), "Go on."]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.sampled
def test_a_summarize_prompt_has_the_llm_write_the_summaries(wrapped, provider, openai):
    provider.reset(lambda prompt: "They went through the ledgers." if prompt.system == "Sum it up." else "OK")
    memory = CtxfoldMemory.from_defaults(
        chat_history=long_chat(20),
        llm=openai,
        token_limit=4_000,
        summarize_prompt="Sum it up.",
        count_initial_tokens=True,
        tokenizer_fn=str.split,
    )

    SimpleChatEngine.from_defaults(llm=CtxfoldLLM(openai) if wrapped else openai, memory=memory).chat("Go on.")

    assert "They went through the ledgers." in provider.exchanges[-1].prompt.text
    assert memory.get_all()[:-2] == long_chat(20)


@pytest.mark.parametrize("given", ["llm", "summarize_prompt"])
def test_either_alone_calls_no_model(given, provider, openai):
    options = {"llm": openai} if given == "llm" else {"summarize_prompt": "Sum it up."}
    assert RULE in str(CtxfoldMemory(chat_history=long_chat(20), token_limit=2_000, **options).get())
    assert not provider.exchanges


@pytest.mark.parametrize("options", [{}, {"token_flush_size": 10}])
def test_the_chat_store_is_live_and_can_be_saved(options, tmp_path):
    memory = CtxfoldMemory.from_defaults(chat_store_key="ann", **options)
    chats = memory.chat_store
    memory.put_messages(turns(3))

    assert chats.get_keys() == ["ann"]
    assert chats.delete_last_message("ann") == turns(3)[-1]
    assert (chats.delete_message("ann", 4), chats.delete_message("ann", 9)) == (turns(3)[4], None)
    chats.persist(persist_path=str(tmp_path / "chats.json"))

    for copy in (
        SimpleChatStore.from_persist_path(str(tmp_path / "chats.json")),
        SimpleChatStore.from_json(chats.json()),
    ):
        assert copy.get_messages("ann") == memory.get_all() == turns(2)
    chats.add_message("bob", ChatMessage("Hello."))
    assert (chats.delete_messages("ann"), memory.get(), len(chats.get_messages("bob"))) == (turns(2), [], 1)


def test_a_saved_string_opens_as_a_copy_on_another_machine(monkeypatch):
    memory = CtxfoldMemory.from_defaults(chat_history=long_chat(20), token_limit=2_000)
    saved = memory.to_string()
    forget_this_process()
    monkeypatch.setenv("CTXFOLD_STORE", "memory")

    copy = CtxfoldMemory.from_string(f"\ufeff{saved}\r\n")
    copy.put(ChatMessage("Go on."))

    assert copy.get_all() == [*memory.get_all(), ChatMessage("Go on.")]
    assert copy.get_token_count() <= copy.token_limit == 2_000
    assert CtxfoldMemory.from_string(saved).get_all() == ChatMemoryBuffer.from_string(saved).get_all() == long_chat(20)


def test_your_own_chat_store_is_the_memorys():
    chats = SimpleChatStore()
    assert CtxfoldMemory(chat_store=chats).chat_store is chats


def test_a_saved_string_keeps_its_owner(openai, reports):
    saved = CtxfoldMemory(tenant="acme", user="ann").to_string()
    memory = CtxfoldMemory.from_string(saved, compressor=Compressor(on_report=reports.append))
    SimpleChatEngine.from_defaults(llm=openai, memory=memory).chat("Hello.")
    assert (reports[0].tenant, reports[0].user) == ("acme", "ann")


def test_what_a_buffer_saved_opens_in_each_of_its_forms():
    messages = [{"role": "user", "content": "Hello."}]
    chats = {"store": {"ann": messages, "bob": []}, "class_name": "SimpleChatStore"}
    summarising = {"llm": {"model": "gpt-4o"}, "summarize_prompt": "Sum it up.", "count_initial_tokens": False}
    for saved in ({"chat_history": messages}, {"chat_store": chats, "chat_store_key": "ann", **summarising}):
        assert said(CtxfoldMemory.from_string(json.dumps({**saved, "token_limit": 3_000}))) == ["Hello."]
    with pytest.raises(SettingsError, match="holds no messages"):
        CtxfoldMemory.from_string(json.dumps({"session_id": "s", "class_name": "Memory"}))


async def test_a_view_that_is_passed_back_does_not_replace_the_history(openai):
    memory = CtxfoldMemory(token_limit=2_000, chat_history=long_chat(20))
    await FunctionAgent(llm=openai).run("Go on.", memory=memory, chat_history=memory.get())
    SimpleChatEngine.from_defaults(llm=openai, memory=memory).chat("And then?", chat_history=memory.get())
    assert said(memory) == [*(message.content for message in long_chat(20)), "Go on.", "OK", "And then?", "OK"]

    memory.set([*memory.get()[:-1], ChatMessage("Better.", role="assistant")])
    assert said(memory) == [*(message.content for message in long_chat(20)), "Go on.", "OK", "And then?", "Better."]

    memory.set(memory.get()[-2:])
    assert said(memory) == ["And then?", "Better."]


@pytest.mark.parametrize("chat_store", [None, SimpleChatStore()])
def test_an_earlier_view_sets_the_history_back(chat_store):
    memory = CtxfoldMemory(token_limit=2_000, chat_store=chat_store, chat_history=long_chat(20))
    earlier = memory.get()
    memory.put_messages(turns(1))

    memory.set(earlier)

    assert memory.get_all() == long_chat(20)


def test_secondary_memories_add_to_the_system_message():
    vectors = VectorMemory.from_defaults(embed_model=MockEmbedding(embed_dim=4))
    vectors.set([ChatMessage("Aisle 4 is closed.")])
    primary = ChatMemoryBuffer.from_defaults(turns(1))
    memory = CtxfoldMemory.from_defaults(primary_memory=primary, secondary_memory_sources=[vectors])

    head, *rest = memory.get("Which aisle is closed?")

    assert "Aisle 4 is closed." in head.content and rest == turns(1)
    assert memory.primary_memory is primary


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"vector_store": None, "retriever_kwargs": {}}, "VectorMemoryBlock"),
        ({"sql_store": None}, "as chat_store"),
        ({"chat_store": SimpleChatStore(), "memory_blocks": []}, "AsyncDBChatStore"),
    ],
)
def test_what_cannot_be_swapped_says_what_to_use(arguments, advice):
    with pytest.raises(SettingsError, match=advice):
        CtxfoldMemory.from_defaults(**arguments)


def test_a_field_that_the_historys_holder_lacks_says_what_to_use():
    with pytest.raises(AttributeError, match=r"in a ChatMemoryBuffer.*memory="):
        _ = CtxfoldMemory(chat_store=SimpleChatStore()).memory_blocks
