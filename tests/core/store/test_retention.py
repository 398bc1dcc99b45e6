import subprocess
import sys
import time

import pytest
from sqlalchemy import MetaData, select

from ctxfold import Compressor
from ctxfold.store.chats import ChatLog
from ctxfold.store.experience import ExperienceRows
from ctxfold.store.rounds import RoundHead, Rounds
from support.cli import invoke
from support.ledger import DAY, Clock, stats

NOT_ANYONES = {"ctxfold_schema", "ctxfold_chores", "ctxfold_owners"}
NEVER_EXPIRE = ("notes", "shelves", "note_terms", "term_counts", "note_vectors", "chats", "totals", "outputs")


@pytest.fixture
def clock(store_url, monkeypatch):
    """It starts 40 days ago, so that the commands find old data."""
    monkeypatch.setenv("CTXFOLD_STORE", store_url)
    return Clock(time.time() - 40 * DAY)


def contents(compressor, flush=True):
    """Every row of every table that the store has, known to this test or not."""
    if flush:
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
    compressor.record_usage(view, {"prompt_tokens": 100}, reply=[{"role": "assistant", "content": "The build ran."}])
    return view


def fill(compressor, word):
    runtime, history = compressor._runtime, [{"role": "user", "content": f"Build the {word} tracker."}]
    for _ in range(2):
        converse(compressor, history, f"{word} once more\n" * 400)
    runtime.originals.keep(word, runtime.settings.clock())
    Rounds(runtime.database, runtime.scope).put(word, RoundHead(word, 1), word, runtime.settings.clock())
    ExperienceRows(runtime.database, runtime.scope).write(word, {"pauses": 1}, runtime.settings.clock())
    ChatLog(runtime.database, runtime.scope, "session").append([word])
    compressor.call_tool("ctx_remember", {"text": f"The mascot is {word}"}, history)
    compressor.flush()
    compressor.memory.search(word)


@pytest.fixture
def compressor(clock):
    return Compressor(
        clock=clock, remember=True, learn=True, trace=True, embedder=lambda texts: [[len(text), 1.0] for text in texts]
    )


@pytest.mark.parametrize("options", [("--tenant", "acme"), ("--tenant", "acme", "--user", "ann")])
@pytest.mark.sampled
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


def test_a_forgotten_user_leaves_the_tenants_totals(compressor, clock):
    for user, calls in ((None, 1), ("bob", 2), ("ann", 4), ("ann", 8)):
        for number in range(calls):
            converse(compressor.for_tenant("acme", user), [{"role": "user", "content": f"{calls} {number}"}], "ok")
        clock.now += DAY * (calls == 4)
    assert [row["calls"] for row in stats()["rows"]] == [7, 8] and stats("--user", "ann")["total"]["calls"] == 12
    invoke("prune")
    assert "ledger totals" in invoke("forget", "--tenant", "acme", "--user", "ann").output
    assert [(row["calls"], row["measured"]["cost"]) for row in stats()["rows"]] == [(3, 300)]
    assert stats("--user", "ann")["total"]["calls"] == 0 and stats("--user", "bob")["total"]["calls"] == 2


def test_a_reply_that_comes_after_forget_brings_nothing_back(compressor):
    with compressor.task("fix"):
        view = compressor.compress([{"role": "user", "content": "Hello"}])
        invoke("forget", "--tenant", "default")
        compressor.record_usage(view, {"prompt_tokens": 100})
    assert not any(contents(compressor).values())


@pytest.mark.parametrize("options", [(), ("--tenant", ""), ("--tenant", "default", "--user", ""), ("--key", " ")])
def test_forget_needs_names(options):
    assert invoke("forget", *options).exit_code == 2


def test_prune_takes_idle_text_and_leaves_notes_chats_and_totals(compressor):
    fill(compressor.with_settings(single_user=True), "quokka")
    before = contents(compressor)
    assert "nothing" in invoke("prune", "--days", 41).output and contents(compressor) == before
    listed = "conversations 1, hidden rounds 1, learnt 1, originals 1, route records 1, ledger rows 2, traced calls 2"
    assert listed in invoke("prune").output
    kept = {f"ctxfold_{name}": before[f"ctxfold_{name}"] for name in NEVER_EXPIRE}
    assert all(before.values()) and {name: rows for name, rows in contents(compressor).items() if rows} == kept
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


@pytest.mark.parametrize("observe", [False, True])
def test_shell_output_stays_while_any_tenants_conversation_mentions_it(compressor, clock, observe):
    shell = compressor._runtime.originals
    ref = shell.keep("build log", clock())
    clock.now += 20 * DAY
    theirs = compressor.for_tenant("acme").with_settings(observe=observe)
    converse(theirs, [{"role": "user", "content": "Go."}], f"[Filtered by ctxfold. All 9 lines: ctxfold show {ref}]")
    invoke("prune")
    assert shell.get(ref) == "build log" and theirs._runtime.originals.get(ref) is None


def test_expiry_happens_by_itself_and_a_resent_history_rebuilds(compressor, clock):
    histories = [[{"role": "user", "content": f"Task {number}"}] for number in range(45)]
    sent = [converse(compressor, history, "the same line\n" * 100).messages for history in histories]
    compressor.flush()
    clock.now += 31 * DAY
    converse(compressor, [{"role": "user", "content": "Something new"}], "ok")
    deadline = time.monotonic() + 60
    while len(contents(compressor, flush=False)["ctxfold_decisions"]) > 1:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert compressor.compress(histories[0], tools=True).messages == sent[0]


def test_a_variants_shorter_retention_expires_nobody_elses(compressor, clock):
    converse(compressor, [{"role": "user", "content": "Keep this"}], "ok")
    clock.now += 3 * DAY
    converse(compressor.for_tenant("hasty").with_settings(retention_days=1), [{"role": "user", "content": "Hi"}], "ok")
    assert len(contents(compressor)["ctxfold_decisions"]) == 2


@pytest.mark.slow
def test_a_script_that_exits_at_once_expires_too():
    compressor = Compressor(clock=Clock(time.time() - 40 * DAY))
    converse(compressor, [{"role": "user", "content": "Old"}], "ok")
    (old,) = contents(compressor)["ctxfold_decisions"]
    script = "import ctxfold; ctxfold.Compressor().compress([{'role': 'user', 'content': 'New'}])"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert old not in contents(compressor)["ctxfold_decisions"]


def test_a_store_in_memory_expires_and_keeps_no_ledger():
    clock = Clock()
    compressor = Compressor(store="memory", clock=clock)
    for text in ("Old", "New"):
        clock.now += 31 * DAY
        with compressor.task(text):
            converse(compressor, [{"role": "user", "content": text}], "ok")
        compressor.flush()  # in a month, the expiry that a call starts has ended
    assert {name: len(rows) for name, rows in contents(compressor).items() if rows} == {"ctxfold_decisions": 1}
