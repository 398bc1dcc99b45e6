import time

import pytest
from sqlalchemy import MetaData, select

from ctxfold import Compressor
from ctxfold.store.chats import Chat
from ctxfold.store.rounds import Head, Rounds
from support.cli import invoke
from support.ledger import DAY, Clock, stats

NOT_ANYONES = {"ctxfold_schema", "ctxfold_chores"}


@pytest.fixture
def clock(store_url, monkeypatch):
    """It starts 40 days ago, so that the commands find old data."""
    monkeypatch.setenv("CTXFOLD_STORE", store_url)
    return Clock(time.time() - 40 * DAY)


def contents(compressor):
    """Every row of every table that the store has, known to this test or not."""
    compressor.flush()
    tables = MetaData()
    with compressor._runtime.database.transaction() as connection:
        tables.reflect(connection)
        return {
            name: sorted(map(repr, connection.execute(select(table))))
            for name, table in tables.tables.items()
            if name not in NOT_ANYONES
        }


def converse(compressor, history, result):
    call = {"id": f"c{len(history)}", "function": {"name": "bash", "arguments": '{"command": "make"}'}}
    history += [{"role": "assistant", "tool_calls": [call]}]
    history += [{"role": "tool", "tool_call_id": call["id"], "content": result}]
    view = compressor.compress(history, tools=True)
    compressor.record_usage(view, {"prompt_tokens": 100})
    return view


def fill(compressor, word):
    runtime, history = compressor._runtime, [{"role": "user", "content": word}]
    for _ in range(2):
        converse(compressor, history, f"{word} once more\n" * 400)
    runtime.originals.keep(word, runtime.settings.clock())
    Rounds(runtime.database, runtime.scope).put(word, Head(word, 1), word, runtime.settings.clock())
    Chat(runtime.database, runtime.scope, "session").append([word])
    compressor.call_tool("ctx_remember", {"text": f"The password is {word}"}, history)
    compressor.memory.search(word)


@pytest.fixture
def compressor(clock):
    return Compressor(clock=clock, remember=True, embedder=lambda texts: [[len(text), 1.0] for text in texts])


@pytest.mark.parametrize("options", [("--tenant", "acme"), ("--tenant", "acme", "--user", "ann")])
def test_forget_leaves_nothing_of_theirs_and_all_of_the_others(compressor, options):
    fill(compressor.for_tenant("other", "ann"), "heron")
    colleague = compressor.for_tenant("acme", "bob")
    if "--user" in options:
        fill(colleague, "otter")
    others = contents(compressor)
    fill(compressor.for_tenant("acme", "ann"), "quokka")
    if "--user" not in options:
        fill(colleague, "otter")
        compressor.for_tenant("acme").memory.add("Shared by every quokka")
    assert not [name for name, rows in contents(compressor).items() if rows == others[name]]

    assert "notes" in invoke("forget", *options).output
    assert contents(compressor) == others
    if path := compressor._runtime.database.path:
        assert not [file for file in path.parent.glob("store.db*") if b"quokka" in file.read_bytes()]


def test_a_reply_that_comes_after_forget_brings_nothing_back(compressor):
    with compressor.task("fix"):
        view = compressor.compress([{"role": "user", "content": "Hello"}])
        invoke("forget", "--tenant", "default")
        compressor.record_usage(view, {"prompt_tokens": 100})
    assert not any(contents(compressor).values())


@pytest.mark.parametrize("options", [(), ("--tenant", ""), ("--tenant", "default", "--user", "")])
def test_forget_needs_names(options):
    assert invoke("forget", *options).exit_code == 2


def test_prune_takes_idle_text_and_leaves_notes_chats_and_totals(compressor):
    fill(compressor, "quokka")
    before = contents(compressor)
    assert "nothing" in invoke("prune", "--days", 41).output and contents(compressor) == before
    assert "conversations 1, hidden rounds 1, originals 1, ledger rows 2" in invoke("prune").output
    expired = {f"ctxfold_{name}": [] for name in ("decisions", "rounds", "originals", "calls")}
    assert contents(compressor) == before | expired
    assert stats()["total"]["calls"] == 2
    assert "retention_days" in invoke("prune", "--days", 0).output


def test_a_conversation_in_use_keeps_its_oldest_rows_and_its_originals(compressor, clock):
    originals = compressor._runtime.originals
    mentioned, unmentioned = originals.keep("build log", clock()), originals.keep("other log", clock())
    history = [{"role": "user", "content": "Build it."}]
    converse(compressor, history, f"[Filtered by ctxfold. All 9 lines: ctxfold show {mentioned}]")
    for _ in range(2):
        converse(compressor, history, f"line {clock()}\n" * 400)
        clock.now += 20 * DAY
    sent = converse(compressor, history, "ok").messages
    rows = contents(compressor)["ctxfold_decisions"]
    invoke("prune")
    assert contents(compressor)["ctxfold_decisions"] == rows and len(rows) == 4
    assert (originals.get(mentioned), originals.get(unmentioned)) == ("build log", None)
    assert Compressor(clock=clock).compress(history, tools=True).messages == sent


def test_expiry_happens_by_itself_and_a_resent_history_rebuilds(compressor, clock):
    histories = [[{"role": "user", "content": f"Task {number}"}] for number in range(45)]
    sent = [converse(compressor, history, "the same line\n" * 100).messages for history in histories]
    compressor.flush()
    clock.now += 31 * DAY
    converse(compressor, [{"role": "user", "content": "Something new"}], "ok")
    assert len(contents(compressor)["ctxfold_decisions"]) == 1
    assert compressor.compress(histories[0], tools=True).messages == sent[0]


def test_a_variants_shorter_retention_expires_nobody_elses(compressor, clock):
    converse(compressor, [{"role": "user", "content": "Keep this"}], "ok")
    clock.now += 3 * DAY
    converse(compressor.for_tenant("hasty").with_settings(retention_days=1), [{"role": "user", "content": "Hi"}], "ok")
    assert len(contents(compressor)["ctxfold_decisions"]) == 2
