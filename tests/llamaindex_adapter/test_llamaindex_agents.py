import asyncio
import json
import sqlite3
import threading
from contextlib import closing

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.memory import Memory, StaticMemoryBlock
from llama_index.core.storage.chat_store import SimpleChatStore
from llama_index.core.tools import FunctionTool, RetrieverTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from pydantic import BaseModel

from ctxfold import Compressor
from ctxfold.store import Database
from ctxfold.text import tokens
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory
from support.llamaindex_claude import Anthropic
from support.provider import Call, Reply

from .scenario import (
    AGENTS,
    NOTE,
    RULE,
    Passages,
    long_chat,
    newest,
    playing,
    prose,
    read_file,
    reads,
    rewrites,
    serial,
)


def paired(kind, openai, compressor, **options):
    memory = CtxfoldMemory.from_defaults(compressor=compressor, session_id="s")
    llm = CtxfoldLLM(openai, compressor=compressor)
    return kind(llm=llm, tools=[read_file, *memory.tools()], **options), memory


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.slow
async def test_sixty_steps_stay_in_budget_and_lose_nothing(kind, provider, openai, reports):
    recovery = [Call("ctx_search", {"query": "serial of part3.txt"}), Call("ctx_decompress", {"ref": "r3"})]
    provider.reset(playing([*reads(60), *recovery, "Done."]), window=20_000)
    compressor = Compressor(budget=20_000, on_report=reports.append)
    agent, memory = paired(kind, openai, compressor, system_prompt="Be brief.", streaming=False)

    await agent.run(RULE, memory=memory, max_iterations=100)

    assert len(provider.exchanges) == len(reports) == 63
    assert max(exchange.tokens for exchange in provider.exchanges) <= 20_000 < reports[-1].tokens_before / 2
    assert all(RULE in exchange.prompt.text for exchange in provider.exchanges)
    assert rewrites(provider) == [at for at, report in enumerate(reports) if report.fold]
    folded, searched, recovered = provider.exchanges[-3:]
    assert serial("part3.txt") not in folded.prompt.text
    assert "r3" in newest(searched)
    assert read_file("part3.txt") in newest(recovered)
    stored = "\n".join(message.content or "" for message in CtxfoldMemory(session_id="s").get_all())
    assert all(read_file(f"part{number}.txt") in stored for number in range(1, 61))


@pytest.mark.parametrize("system_prompt", [None, "Be brief."])
@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.sampled
async def test_folds_and_references_survive_the_move_into_memory(kind, system_prompt, provider, openai, reports):
    provider.reset(playing([*reads(9), "Read.", Call("ctx_decompress", {"ref": "r2"}), "Done."]), window=6_000)
    compressor = Compressor(budget=6_000, on_report=reports.append)
    agent, memory = paired(kind, openai, compressor, system_prompt=system_prompt)

    await agent.run(RULE, memory=memory)
    await agent.run("Show part2 again.", memory=memory)

    assert any(report.fold for report in reports[:10])
    assert 10 not in rewrites(provider)
    assert read_file("part2.txt") in newest(provider.exchanges[-1])
    assert [report.conversation_id for report in reports] == ["s"] * 12


async def test_under_the_wrapper_a_memory_shows_what_was_sent_and_decides_nothing(provider, openai, reports, tmp_path):
    def worker():
        llm = CtxfoldLLM(openai, Compressor(budget=6_000, store=tmp_path / "s.db", on_report=reports.append))
        return llm, CtxfoldMemory(session_id="s", llm=llm)

    def decisions():
        with closing(sqlite3.connect(tmp_path / "s.db")) as store:
            return store.execute("SELECT * FROM ctxfold_decisions").fetchall()

    provider.reset(playing([*reads(9), "Read."]))
    llm, memory = worker()
    agent = FunctionAgent(llm=llm, tools=[read_file, *llm.tools()], system_prompt=prose("system", 120))
    await agent.run(RULE, memory=memory)
    sent, decided = [one["content"] or "" for one in provider.bodies[-1]["messages"][1:]], decisions()

    for reader in (memory, worker()[1]):
        assert [message.content for message in reader.get()] == [*sent, "Read."]
        assert reader.get(input="What is the serial of part2.txt?")[0].content.startswith(RULE)
    assert any(report.fold for report in reports) and len(reports) == 10
    assert decisions() == decided


async def test_a_memory_decides_again_once_its_agent_has_no_wrapper(provider, openai, reports):
    compressor = Compressor(budget=3_000, on_report=reports.append)
    memory = CtxfoldMemory(compressor=compressor, chat_history=long_chat(12))
    provider.reset(window=3_000)

    for llm in (CtxfoldLLM(openai), openai, openai, openai):
        await FunctionAgent(llm=llm).run("Go on.", memory=memory)

    assert len(reports) == 4 and 3 not in rewrites(provider)


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.sampled
async def test_memory_alone_folds_earlier_runs_and_counts_only_model_calls(kind, provider, openai, reports):
    provider.reset(playing([*reads(8), "Read.", Call("ctx_decompress", {"ref": "r2"}), "Done."]))
    memory = CtxfoldMemory(compressor=Compressor(on_report=reports.append), token_limit=3_000)
    agent = kind(llm=openai, tools=[read_file, *memory.tools()])

    await agent.run(RULE, memory=memory)
    memory.get()
    await agent.run("Show part2 again.", memory=memory)

    running, folded, recovered = provider.exchanges[-3:]
    assert serial("part2.txt") in running.prompt.text
    assert serial("part2.txt") not in folded.prompt.text
    assert RULE in folded.prompt.text
    assert serial("part2.txt") in newest(recovered)
    assert len(reports) == len(provider.exchanges)


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.sampled
async def test_the_wrapper_alone_works_with_the_default_memory(kind, provider, openai):
    provider.reset(playing([*reads(9), "Read.", Call("ctx_decompress", {"ref": "r2"}), "Done."]), window=6_000)
    llm, memory = CtxfoldLLM(openai, Compressor(budget=6_000)), Memory.from_defaults()
    agent = kind(llm=llm, tools=[read_file, *llm.tools()])

    await agent.run(RULE, memory=memory)
    await agent.run("Show part2 again.", memory=memory)

    assert serial("part2.txt") not in provider.exchanges[-2].prompt.text
    assert read_file("part2.txt") in newest(provider.exchanges[-1])


@pytest.mark.parametrize("kind", AGENTS)
async def test_the_model_folds_into_its_own_notes(kind, provider, openai):
    provider.reset(playing([*reads(4), Call("ctx_compress", {"notes": "Parts 1-4 hold no bug."}), "Done."]))
    agent, memory = paired(kind, openai, Compressor())

    await agent.run(RULE, memory=memory)

    assert "Parts 1-4 hold no bug." in provider.exchanges[-1].prompt.text
    assert provider.exchanges[-1].prompt.assistant_turns == 3  # with those that carry the summary and the excerpts


@pytest.mark.parametrize("kind", AGENTS)
async def test_a_json_result_is_compacted_on_arrival(kind, provider, openai, reports):
    rows = json.dumps([{"id": number, "state": "open"} for number in range(60)], indent=2)
    provider.reset(playing([Call("orders"), "Done."]))
    tool = FunctionTool.from_defaults(lambda: rows, name="orders")

    await kind(llm=CtxfoldLLM(openai, Compressor(on_report=reports.append)), tools=[tool]).run(RULE)

    sent = newest(provider.exchanges[-1])
    assert [output.filter for output in reports[-1].outputs] == ["json"]
    assert len(sent) < len(rows) / 2
    assert sent.startswith("Observation: ") == (kind is ReActAgent)


async def test_a_run_that_waits_for_a_person_resumes_from_json(provider, openai):
    async def confirm(ctx: Context) -> str:
        """Ask the user."""
        return (await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(), "confirm")).response

    provider.reset([*reads(9), Call("confirm"), Call("ctx_decompress", {"ref": "r2"}), "Done."], window=6_000)
    memory = CtxfoldMemory(token_limit=6_000)
    agent = FunctionAgent(llm=CtxfoldLLM(openai), tools=[read_file, confirm, *memory.tools()], streaming=False)
    run = agent.run(RULE, memory=memory)
    async for event in run.stream_events():
        if isinstance(event, InputRequiredEvent):
            break
    saved = json.dumps(run.ctx.to_dict())
    await run.cancel_run()

    run = agent.run(ctx=Context.from_dict(agent, json.loads(saved)))
    run.ctx.send_event(HumanResponseEvent(response="yes"))
    await run

    assert read_file("part2.txt") in newest(provider.exchanges[-1])
    assert memory.get_all()[-1].content == "Done."


@pytest.mark.parametrize("kind", AGENTS)
async def test_a_protected_path_is_never_shortened(kind, provider, openai):
    provider.reset(playing([*reads(2), *reads(2), "Done."]))
    agent, memory = paired(kind, openai, Compressor(protected_paths=["part1.txt"]))

    await agent.run(RULE, memory=memory)

    sent = provider.exchanges[-1].prompt.text
    assert (sent.count(serial("part1.txt")), sent.count(serial("part2.txt"))) == (2, 1)


async def test_a_handoff_keeps_the_history_and_its_references(provider, openai):
    handoff = Call("handoff", {"to_agent": "writer", "reason": "All read."})
    provider.reset(playing([*reads(9), handoff, Call("ctx_decompress", {"ref": "r2"}), "Done."]), window=6_000)
    llm, memory = CtxfoldLLM(openai), CtxfoldMemory(token_limit=6_000)
    tools = [read_file, *memory.tools()]
    agents = [FunctionAgent(name=name, description=name, llm=llm, tools=tools) for name in ("reader", "writer")]

    await AgentWorkflow(agents, root_agent="reader").run(RULE, memory=memory)

    assert read_file("part2.txt") in newest(provider.exchanges[-1])
    assert len(memory.get_all()) == 1 + 2 * 11 + 1


async def test_a_shared_agent_keeps_tenants_apart(provider, openai):
    def model(prompt):
        return "Done." if prompt.results else Call("ctx_search", {"query": "password"})

    provider.reset(model)
    compressor = Compressor()
    llm = CtxfoldLLM(openai, compressor)
    agent = FunctionAgent(llm=llm, tools=llm.tools())
    for tenant in ("acme", "umbrella"):
        compressor.for_tenant(tenant).memory.add(f"Billing runs on the {tenant} cluster.")

    await asyncio.gather(
        *(
            agent.run(f"Where does billing run? Password {name}.", memory=CtxfoldMemory(tenant=name, session_id="s"))
            for name in ("acme", "umbrella")
        )
    )

    assert len(provider.exchanges) == 4
    for exchange in provider.exchanges:
        assert ("acme" in exchange.prompt.text) != ("umbrella" in exchange.prompt.text)
        assert "cluster" in exchange.prompt.system


async def test_a_memory_that_names_only_the_user_keeps_the_wrappers_tenant(provider, openai):
    compressor = Compressor()
    compressor.memory.add("Billing runs on the default cluster.")
    compressor.for_tenant("acme", "u1").memory.add("Billing runs on the acme cluster.")
    agent = FunctionAgent(llm=CtxfoldLLM(openai, compressor.for_tenant("acme")))

    await agent.run("Where does billing run?", memory=CtxfoldMemory(user="u1"))

    assert "acme cluster" in provider.exchanges[0].prompt.text
    assert "default cluster" not in provider.exchanges[0].prompt.text


@pytest.mark.parametrize("entry", ["memory", "llm", "both"])
@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.sampled
async def test_the_opening_memory_comes_once_and_holds_still(kind, entry, provider, openai, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Run make lint before a commit.\n")
    provider.reset(playing([*reads(1), "Read.", "Done."]))
    compressor = Compressor(project=tmp_path)
    compressor.memory.add(NOTE)
    memory = Memory.from_defaults() if entry == "llm" else CtxfoldMemory(compressor=compressor)
    agent = kind(llm=openai if entry == "memory" else CtxfoldLLM(openai, compressor), tools=[read_file])

    await agent.run("How are billing invoices rounded?", memory=memory)
    await agent.run("Thanks.", memory=memory)

    for exchange in provider.exchanges:
        assert (exchange.prompt.text.count(NOTE), exchange.prompt.text.count("make lint")) == (1, 1)
    assert rewrites(provider) == []
    assert NOTE not in str(await memory.aget_all())


async def test_a_passage_retrieved_again_is_sent_once(provider, openai):
    provider.reset(playing([Call("docs", {"input": "a b"}), Call("docs", {"input": "b c"}), "Done."]))
    memory = CtxfoldMemory()
    docs = RetrieverTool.from_defaults(Passages(), name="docs", description="Search")

    await FunctionAgent(llm=CtxfoldLLM(openai), tools=[docs, *memory.tools()]).run(RULE, memory=memory)

    assert [provider.exchanges[-1].prompt.text.count(prose(name, 20)) for name in "abc"] == [1, 1, 1]


async def test_parallel_calls_fold_whole(provider, openai):
    provider.reset([*(Reply(calls=reads(3, 3 * step)) for step in range(5)), "Done."], window=7_000)
    agent, memory = paired(FunctionAgent, openai, Compressor(budget=7_000))

    await agent.run(RULE, memory=memory)

    assert rewrites(provider)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("blocks", [[], [StaticMemoryBlock(name="style", static_content="Be brief.")]])
async def test_agent_state_stays_for_its_run_and_out_of_the_history(blocks, wrapped, provider, openai):
    options = {"memory_blocks": blocks, "insert_method": "user"} if blocks else {}
    memory, llm = CtxfoldMemory(**options), CtxfoldLLM(openai) if wrapped else openai
    Compressor().memory.add(NOTE)
    agent = FunctionAgent(llm=llm, tools=[read_file], initial_state={"plan": "gold"})
    provider.reset([*reads(2), "Read."] * 2)

    for words in ("How are billing invoices rounded?", RULE):
        await agent.run(words, memory=memory)

    counts = {tuple(map(sent.prompt.text.count, ("gold", NOTE, "Be brief."))) for sent in provider.exchanges}
    assert counts == {(1, 1, len(blocks))}
    assert "gold" not in str(memory.get() + memory.get_all())


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("with_note", [False, True])
@pytest.mark.sampled
async def test_claude_accepts_thinking_that_it_signed_over_an_agents_state(with_note, wrapped, provider):
    model = Anthropic("claude-sonnet-5-5", base_url=provider.url, api_key="test", thinking_dict={"type": "adaptive"})
    llm = CtxfoldLLM(model) if wrapped else model
    if with_note:
        Compressor().memory.add(NOTE)
    agent = FunctionAgent(llm=llm, tools=[read_file], initial_state={"plan": "gold"})
    provider.reset([*(Reply(calls=[call], thinking="Hm.") for call in reads(2)), Reply("Read.", thinking="So.")] * 2)

    for words in ("How are billing invoices rounded?", RULE):
        await agent.run(words, memory=CtxfoldMemory(llm=llm, session_id="s"))

    assert [sent.prompt.text.count("gold") for sent in provider.exchanges] == [1, 1, 1, 2, 2, 2]
    assert NOTE not in str(CtxfoldMemory(session_id="s").get_all())


async def test_an_agents_state_takes_no_replys_place_in_a_chat_store(provider):
    llm = Anthropic("claude-sonnet-5-5", base_url=provider.url, api_key="test", thinking_dict={"type": "adaptive"})
    agent = FunctionAgent(llm=llm, tools=[read_file], initial_state={"plan": "gold"})
    memory = CtxfoldMemory(llm=llm, chat_store=SimpleChatStore())
    provider.reset([Reply(calls=reads(1), thinking="Hm."), Reply("Read.", thinking="So.")] * 2)

    for words in ("Read it.", "Again."):
        await agent.run(words, memory=memory)

    assert [message.role for message in memory.get_all()] == ["user", "assistant", "tool", "assistant"] * 2
    assert [sent.prompt.text.count("gold") for sent in provider.exchanges] == [1, 1, 2, 2]


async def test_structured_output_is_made_from_the_view(provider, openai):
    class Verdict(BaseModel):
        safe: bool

    provider.reset([*reads(9), "Safe.", Call("Verdict", {"safe": True})], window=6_000)
    agent, memory = paired(FunctionAgent, openai, Compressor(budget=6_000), output_cls=Verdict)

    assert (await agent.run(RULE, memory=memory)).structured_response == {"safe": True}


async def test_the_event_loop_never_waits_for_the_store_or_a_count(provider, openai, monkeypatch):
    provider.reset(playing([*reads(2), Call("ctx_status"), "Done."]))
    agent, memory = paired(ReActAgent, openai, Compressor(budget=5_000))
    threads = {"transaction": set(), "count": set()}

    def spy(real, used):
        return lambda *given, **more: used.add(threading.current_thread()) or real(*given, **more)

    for owner, name in ((Database, "transaction"), (tokens, "count")):
        monkeypatch.setattr(owner, name, spy(getattr(owner, name), threads[name]))

    await memory.aset(long_chat(20))
    await agent.run("Go on.", memory=memory)
    await memory.areset()

    assert all(used and threading.current_thread() not in used for used in threads.values())


async def test_an_agent_without_the_wrapper_gets_notes_and_recall_after_a_handoff(provider, openai):
    llm = CtxfoldLLM(openai, Compressor(budget=3_000))
    llm.compressor.memory.add(NOTE)
    first = FunctionAgent(name="first", description="Routes.", llm=llm)
    second = FunctionAgent(name="second", description="Answers.", llm=openai)
    provider.reset([Call("handoff", {"to_agent": "second", "reason": "Yours."}), "Done."])

    memory = CtxfoldMemory(llm=llm)
    await AgentWorkflow([first, second], root_agent="first").run("How are billing invoices rounded?", memory=memory)

    assert [sent.prompt.text.count(NOTE) for sent in provider.exchanges] == [1, 1]
