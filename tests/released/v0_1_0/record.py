"""Made the files beside it, run from a checkout of ctxfold 0.1.0 (df1f60e) as `PYTHONPATH=tests python record.py`."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from llama_index.core.llms import ChatMessage

from ctxfold import Compressor
from ctxfold.rounds.turn import Round, Turn
from ctxfold_llamaindex import CtxfoldMemory
from support.conversation import DIALECTS, Conversation, numbered, source_file

HERE = Path(__file__).resolve().parent
NOW = 1_790_000_000.0
# As the proxy named them: a key's owner, two end users of that key, a colleague, and an end user of a key with no team.
PROXY = [("team:x", user) for user in ("zoe", "zoe/laptop", "zoe/cust-42", "ben")] + [(f"key:{'a' * 64}", "cust-42")]
TESTS = (
    "".join(f"tests/test_cart.py::test_total_{n} PASSED [{n}%]\n" for n in range(30)) + "=== 30 passed in 0.2s ===\n"
)


def command(*arguments, stdin=""):
    words = [sys.executable, "-m", "ctxfold.cli", *arguments]
    return subprocess.run(words, input=stdin, capture_output=True, text=True, check=True).stdout


def converse(compressor, dialect):
    talk = Conversation(compressor, dialect, thinking=True).user("Round the cart's totals. Never touch the ledger.")
    for number in range(7):
        talk.read(f"shop/part{number}.py", numbered(source_file(f"part{number}", 7)), said=f"Part {number} next.")
    talk.call("bash", {"command": "pytest -v"}, TESTS)
    talk.read("shop/part6.py", numbered(source_file("part6", 7)))
    talk.reply("The totals are rounded.").user("Which day do invoices go out?").send()
    for view in talk.views:
        compressor.record_usage(view, {"prompt_tokens": view.report.tokens_after, "completion_tokens": 20})
    assert talk.folds
    return {"dialect": dialect, "body": talk.body(), "sent": talk.views[-1].messages}


def hide_a_round(compressor):
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
    body = {"model": "gpt-test", "tools": tools, "messages": [{"role": "user", "content": "How full are you?"}]}
    call = {"id": "call_1", "type": "function", "function": {"name": "ctx_status", "arguments": "{}"}}
    replies = [{"role": "assistant", "content": None, "tool_calls": [call]}, {"role": "assistant", "content": "Empty."}]
    turn = Turn(compressor, body, "chat", tools=True, max_rounds=3)
    for reply in replies:
        turn.take(turn.view(), Round([reply], {"prompt_tokens": 400, "completion_tokens": 10}))
    body["messages"] += [replies[-1], {"role": "user", "content": "Thanks."}]
    return {"history": body["messages"], "restored": Turn(compressor, body, "chat", True, 3)._restored_history()}


os.chdir(tempfile.mkdtemp())
shutil.copy(HERE / "ctxfold.toml", ".")
base = Compressor(clock=lambda: NOW).with_settings(project=None)
acme = base.for_tenant("acme")
ann = base.for_tenant("acme", "ann")
acme.memory.add("Money is stored in integer cents.", pinned=True, source="style guide")
acme.memory.add("Invoices go out on Fridays.", replaces=acme.memory.add("Invoices go out on Mondays."))
acme.memory.add("The migrations were written for the tenant_id column.")
acme.memory.add("As configurações de produção ficam no cofre.")
ann.call_tool("ctx_remember", {"text": "Ann is allergic to peanuts."}, [{"role": "user", "content": "Hello"}])

with ann.task("round-totals"):
    conversations = [converse(ann, dialect) for dialect in DIALECTS]
rounds = hide_a_round(ann)
for tenant, user in PROXY:
    theirs = base.for_tenant(tenant, user)
    theirs.call_tool("ctx_remember", {"text": f"The parcel of {user} is late."}, [{"role": "user", "content": "Hi"}])
    theirs.record_usage(theirs.compress([{"role": "user", "content": "Where is my parcel?"}]), {"prompt_tokens": 50})
chat = CtxfoldMemory.from_defaults(compressor=ann, session_id="ticket-17")
chat.put_messages(
    [ChatMessage(role="user", content="Où est mon colis ?"), ChatMessage(role="assistant", content="Ici.")]
)
base.flush()

ref = command("filter", "-c", "pytest -v", stdin=TESTS).split()[-1].strip("]")
for name in ("notes.md", "notes.jsonl"):
    command("memory", "export", str(HERE / name), "--tenant", "acme", "--user", "ann")
expected = {
    "now": NOW,
    "conversations": conversations,
    "rounds": rounds,
    "original": {"ref": ref, "text": TESTS},
    "stats": json.loads(command("stats", "--json", "--by", "tenant")),
}
(HERE / "expected.json").write_text(
    "{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in expected.items()) + "\n}\n"
)
(HERE / "store.sql").write_text("\n".join(sqlite3.connect("store.db").iterdump()) + "\n")
