import base64
import copy
import gc
import io
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import (
    AudioBlock,
    ChatMessage,
    ImageBlock,
    TextBlock,
    ThinkingBlock,
    ToolCallBlock,
    VideoBlock,
)
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.memory import ChatMemoryBuffer, Memory, StaticMemoryBlock
from llama_index.core.storage.chat_store import SimpleChatStore
from llama_index.core.workflow import Context

from ctxfold import Compressor, SettingsError, StoreError
from ctxfold.adapter import handoff
from ctxfold.store import chats
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory, _building
from support.cli import invoke
from support.provider import Call

from .scenario import RULE, long_chat, newest, playing, read_file, reads, rewrites

PNG = b"\x89PNG\r\n\x1a\n\xff"


def said(memory):
    return [message.content for message in memory.get_all()]


def forget_this_process():
    for cache in (_building._alive, handoff._left, handoff._cached):
        cache.clear()


def test_messages_come_back_from_the_store_unchanged(store_url):
    messages = [
        ChatMessage([TextBlock(text="NUL \0, half \ud83d, CRLF\r\n"), ImageBlock(image=b"\x89PNG\r\n\x1a\n\xff")]),
        ChatMessage([ImageBlock(url="https://example.com/a.png")], additional_kwargs={"name": "é", "n": [1, None]}),
        ChatMessage(
            [
                ThinkingBlock(content="Hm", additional_information={"signature": "x"}),
                ToolCallBlock(tool_call_id="c", tool_name="f", tool_kwargs='{"a": 1}'),
            ],
            role="assistant",
        ),
        ChatMessage("", role="tool", additional_kwargs={"tool_call_id": "c"}),
    ]
    CtxfoldMemory(compressor=Compressor(store=store_url), session_id="s", chat_history=messages)

    memory = CtxfoldMemory(compressor=Compressor(store=store_url), session_id="s")

    assert memory.get_all() == memory.get() == messages


@pytest.mark.parametrize("kind", [ImageBlock, AudioBlock, VideoBlock])
def test_a_history_opens_after_a_file_that_it_names_is_gone(kind, tmp_path):
    (upload := tmp_path / "upload.png").write_bytes(PNG)
    messages = [ChatMessage([TextBlock(text="What is this?"), kind(path=upload)])]
    memory = CtxfoldMemory(chat_history=messages)
    upload.unlink()

    assert memory.get_all() == memory.get() == messages


@pytest.mark.parametrize("holder", [CtxfoldMemory, ChatMemoryBuffer])
@pytest.mark.parametrize("is_on_disk", [False, True])
async def test_an_image_may_be_an_open_file(is_on_disk, holder, tmp_path, provider, openai, caplog):
    (upload := tmp_path / "upload.png").write_bytes(PNG)
    agent, memory = FunctionAgent(llm=CtxfoldLLM(openai)), holder.from_defaults()

    with upload.open("rb") if is_on_disk else io.BytesIO(PNG) as file:
        await agent.run(ChatMessage([ImageBlock(image=file, image_mimetype="image/png")]), memory=memory)
        await agent.run("And its colour?", memory=memory)

    assert [str(body).count(base64.b64encode(PNG).decode()) for body in provider.bodies] == [1, 1]
    assert not caplog.records


def test_a_memory_sees_what_another_worker_wrote(store_url):
    one, other = (CtxfoldMemory(compressor=Compressor(store=store_url), chat_store_key="s") for _ in range(2))
    one.put(ChatMessage("a"))
    assert said(other) == ["a"]
    one.put(ChatMessage("b"))
    assert said(other) == ["a", "b"]
    one.set([ChatMessage("c")])
    assert said(other) == ["c"]
    other.get_all()[0].content = "edited"
    assert said(other) == ["c"]
    one.reset()
    assert said(other) == []


@pytest.mark.parametrize(
    "edit",
    [
        lambda message: setattr(message, "role", "user"),
        lambda message: setattr(message, "blocks", []),
        lambda message: setattr(message.blocks[0], "text", "edited"),
        lambda message: message.blocks.reverse(),
        lambda message: message.blocks[1].tool_kwargs["paths"].append("b.py"),
        lambda message: message.additional_kwargs["tags"].clear(),
        lambda message: message.additional_kwargs.update(cache_control={"type": "ephemeral"}),
    ],
)
def test_an_edit_of_one_view_reaches_neither_the_next_nor_the_history(edit):
    call = ToolCallBlock(tool_call_id="c", tool_name="read", tool_kwargs={"paths": ["a.py"]})
    messages = [
        ChatMessage("Read it."),
        ChatMessage([TextBlock(text="Reading."), call], role="assistant", additional_kwargs={"tags": ["x"]}),
        ChatMessage("pass", role="tool", additional_kwargs={"tool_call_id": "c"}),
    ]
    memory = CtxfoldMemory(chat_history=messages)
    for _ in range(3):
        view = memory.get()
        assert view == memory.get_all() == messages
        edit(view[1])


def test_a_later_view_copies_only_its_new_messages_and_its_ends():
    turns = [ChatMessage(f"Turn {n}", role="assistant" if n % 2 else "user") for n in range(8)]
    memory = CtxfoldMemory(chat_history=turns[:6])
    memory.get()
    earlier = memory.get()
    memory.put_messages(turns[6:])

    later = memory.get()

    assert later == turns
    assert [old is new for old, new in zip(earlier, later, strict=False)] == [False, True, True, True, True, False]


def test_concurrent_writes_stay_whole(store_url):
    memories = [CtxfoldMemory(compressor=Compressor(store=store_url), session_id="s") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: memories[n % 4].put_messages([ChatMessage(f"{n}")] * 3), range(20)))

    texts = said(memories[0])
    assert texts[::3] == texts[1::3] == texts[2::3]
    assert sorted(map(int, texts[::3])) == list(range(20))


def test_histories_are_scoped_and_erased_by_tenant_and_user(store_url):
    compressor, owners = Compressor(store=store_url), [("a", "u1"), ("a", "u2"), ("a", None), ("b", "u1")]
    memories = [CtxfoldMemory(compressor=compressor, tenant=t, user=u, session_id="s") for t, u in owners]
    for memory, owner in zip(memories, owners, strict=True):
        memory.put_messages([ChatMessage(str(owner))] * 2)
    assert [said(memory) for memory in memories] == [[str(owner)] * 2 for owner in owners]

    for user, left in ((["--user", "u1"], [0, 2, 2, 2]), ([], [0, 0, 0, 2])):
        assert invoke("forget", "--store", store_url, "--tenant", "a", *user).exit_code == 0
        assert [len(memory.get()) for memory in memories] == left


def test_a_history_that_cannot_be_stored_or_read_is_an_error(tmp_path, caplog):
    (tmp_path / "store.db").write_text("not a database, " * 100)
    memory = CtxfoldMemory(compressor=Compressor(store=tmp_path / "store.db"))

    for action in (lambda: memory.put(ChatMessage("a")), memory.get, memory.reset):
        with pytest.raises(StoreError, match="not a database"):
            action()
    assert "could not store the chat history" in caplog.text


def test_a_failed_write_behind_a_stream_is_not_silent(provider, openai, monkeypatch, caplog):
    append = chats.ChatLog.append

    def refuse(chat, messages):
        if messages[0]["role"] == "assistant":
            raise StoreError("disk full")
        append(chat, messages)

    monkeypatch.setattr(chats.ChatLog, "append", refuse)
    monkeypatch.setattr("threading.excepthook", lambda arguments: None)
    response = SimpleChatEngine.from_defaults(llm=openai, memory=CtxfoldMemory()).stream_chat("Hello")
    response.write_response_to_history_thread.join()

    assert "could not store the chat history: disk full" in caplog.text


def test_a_message_that_is_not_json_is_refused_and_replaces_nothing():
    memory = CtxfoldMemory(chat_history=[ChatMessage("kept")])
    with pytest.raises(StoreError, match="not JSON"):
        memory.set([ChatMessage("a", additional_kwargs={"handle": object()})])
    assert said(memory) == ["kept"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"token_limit": 0}, "token_limit"),
        ({"session_id": " "}, "session_id"),
        ({"session_id": "a\0"}, "session_id"),
        ({"session_id": "a", "chat_store_key": "b"}, "chat_store_key"),
        ({"tenant": ""}, "tenant"),
        ({"budget": 5_000}, "budget"),
        ({"memory": ChatMemoryBuffer.from_defaults(), "chat_store": SimpleChatStore()}, "chat_store"),
    ],
)
def test_a_bad_argument_is_named(arguments, named):
    with pytest.raises(SettingsError, match=named):
        CtxfoldMemory.from_defaults(**arguments)


def test_the_first_argument_is_what_either_of_llamaindexs_memories_takes_there():
    assert CtxfoldMemory.from_defaults("s").session_id == "s"
    assert said(CtxfoldMemory.from_defaults([ChatMessage("a")])) == ["a"]


def test_memories_without_a_session_id_share_nothing():
    CtxfoldMemory().put(ChatMessage("a"))
    assert CtxfoldMemory().get() == []


@pytest.mark.parametrize("place", ["chat_store", "buffer", "memory"])
@pytest.mark.sampled
async def test_a_history_stays_where_the_user_keeps_it(place, provider, openai):
    provider.reset(window=3_000)
    history, store = long_chat(12), SimpleChatStore()
    if place == "memory":
        theirs = Memory.from_defaults(token_limit=1_000)
    else:
        theirs = ChatMemoryBuffer.from_defaults(chat_store=store, chat_store_key="k", token_limit=1_000)
    await theirs.aput_messages(history)
    given = {"chat_store": store, "chat_store_key": "k"} if place == "chat_store" else {"memory": theirs}
    memory = CtxfoldMemory.from_defaults(token_limit=3_000, **given)

    await FunctionAgent(llm=openai).run("Go on.", memory=memory)

    assert RULE in provider.exchanges[0].prompt.text
    assert [one.content for one in await theirs.aget_all()] == [*(one.content for one in history), "Go on.", "OK"]
    assert CtxfoldMemory(session_id=memory.session_id).get_all() == []


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.sampled
async def test_memory_blocks_reach_the_model_where_they_belong(role, wrapped, provider, openai, reports):
    provider.reset(window=4_000)
    block = StaticMemoryBlock(name="profile", static_content="The user prefers tabs.")
    compressor = Compressor(budget=4_000, on_report=reports.append)
    memory = CtxfoldMemory(compressor=compressor, memory_blocks=[block], insert_method=role, token_limit=4_000)
    await memory.aput_messages(long_chat(12))
    agent = FunctionAgent(llm=CtxfoldLLM(openai) if wrapped else openai)

    for words in ("Go on.", "And then?"):
        await agent.run(words, memory=memory)
        prompt = provider.exchanges[-1].prompt
        assert prompt.text.count("prefers tabs") == 1
        assert "prefers tabs" in getattr(prompt, role)
        assert prompt.user.endswith(words) and RULE in prompt.text

    assert [bool(report.fold) for report in reports] == [True, False]


@pytest.mark.parametrize("given", [{}, {"chat_store": SimpleChatStore()}])
@pytest.mark.slow
async def test_a_reused_context_keeps_the_memory_that_nobody_else_holds(given, provider, openai, reports):
    agent = FunctionAgent(llm=openai)
    context, compressor = Context(agent), Compressor(store="memory", on_report=reports.append)

    await agent.run(RULE, ctx=context, memory=CtxfoldMemory(compressor=compressor, **given))
    gc.collect()
    await agent.run("Go on.", ctx=context)

    assert said(await context.store.get("memory")) == [RULE, "OK", "Go on.", "OK"]
    assert len(reports) == 2


@pytest.mark.slow
async def test_a_serialised_context_carries_on_after_a_restart(store_url, provider, openai, monkeypatch):
    def start():
        llm = CtxfoldLLM(openai)
        return FunctionAgent(llm=llm, tools=[read_file, *llm.tools()])

    provider.reset(playing([*reads(9), "Read.", Call("ctx_decompress", {"ref": "r2"}), "Done."]), window=6_000)
    agent = start()
    context, compressor = Context(agent), Compressor(store=store_url, budget=6_000).for_tenant("acme", "u1")
    await agent.run(RULE, ctx=context, memory=CtxfoldMemory(compressor=compressor, session_id="s"))
    saved = json.dumps(context.to_dict())

    forget_this_process()
    if store_url.startswith("postgres"):
        assert "postgresql:" not in saved
        monkeypatch.setenv("CTXFOLD_STORE", store_url)
    agent = start()
    await agent.run("Show part2 again.", ctx=Context.from_dict(agent, json.loads(saved)))

    assert rewrites(provider) and 10 not in rewrites(provider)
    assert read_file("part2.txt") in newest(provider.exchanges[-1])
    assert said(CtxfoldMemory(compressor=compressor, session_id="s"))[-1] == "Done."


def test_a_restored_memory_still_knows_its_model(openai):
    openai.model = "gpt-5"  # LlamaIndex's table has 400,000, of which only 272,000 may be input
    memory = CtxfoldMemory(llm=openai)
    described, host = memory.to_dict(), memory._conversation.host
    forget_this_process()
    assert CtxfoldMemory.from_dict(described)._conversation.host == host


RESUME = """
import asyncio, json, sys
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI
from ctxfold_llamaindex import CtxfoldLLM

async def main():
    agent = FunctionAgent(llm=CtxfoldLLM(OpenAI("gpt-4o", api_base=sys.argv[1], api_key="test")))
    print(await agent.run("And then?", ctx=Context.from_dict(agent, json.load(sys.stdin))))

asyncio.run(main())
"""


@pytest.mark.slow
async def test_another_process_carries_on_with_the_same_bytes(provider, openai):
    provider.reset(window=3_000)
    agent = FunctionAgent(llm=CtxfoldLLM(openai))
    context = Context(agent)
    await agent.run("Go on.", ctx=context, memory=CtxfoldMemory(token_limit=3_000, chat_history=long_chat(12)))

    command = [sys.executable, "-c", RESUME, provider.openai_url]
    done = subprocess.run(command, input=json.dumps(context.to_dict()), capture_output=True, text=True)

    assert done.stdout == "OK\n", done.stderr
    assert (len(provider.exchanges), rewrites(provider)) == (2, [])


async def test_after_a_restart_a_users_own_store_is_taken_from_the_run(provider, openai, caplog):
    agent, own = FunctionAgent(llm=openai), {"chat_store": SimpleChatStore(), "chat_store_key": "k"}
    context = Context(agent)
    await agent.run(RULE, ctx=context, memory=CtxfoldMemory(**own))
    saved, lost = context.to_dict(), (await context.store.get("memory")).to_dict()

    forget_this_process()
    await agent.run("Go on.", ctx=Context.from_dict(agent, saved), memory=CtxfoldMemory(**own))

    assert RULE in provider.exchanges[-1].prompt.text
    with pytest.raises(StoreError, match="Build that memory again"):
        CtxfoldMemory.from_dict(lost).get()


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_share_the_history(clone):
    memory = CtxfoldMemory()
    clone(memory).put(ChatMessage("a"))
    assert clone(memory.get()) == memory.get_all() == [ChatMessage("a")]
