"""What users stored with 0.1.0 opens whole. The files in v0_1_0/ are never made again: a failure here is a break."""

import json
import shutil

import pytest

from ctxfold import Compressor
from ctxfold.adapter.hidden_rounds import HiddenRounds
from ctxfold_llamaindex import CtxfoldMemory
from support.cli import invoke
from support.conversation import Conversation
from support.ledger import stats
from support.provider import check
from support.released import EXPECTED, FOLDER, restore

NOTES = [json.loads(line) for line in (FOLDER / "notes.jsonl").read_text(encoding="utf-8").splitlines()]
ANNS = ("--tenant", "acme", "--user", "ann")


@pytest.fixture
def ann(store_url, tmp_path, monkeypatch):
    restore(store_url)
    shutil.copy(FOLDER / "ctxfold.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTXFOLD_STORE", store_url)
    return Compressor(clock=lambda: EXPECTED["now"] + 10).for_tenant("acme", "ann")


def holds(found, wanted):
    """Later releases may add keys."""
    if isinstance(wanted, dict):
        return {key: holds(found.get(key), value) for key, value in wanted.items()}
    return found


def exported():
    return [json.loads(line) for line in invoke("memory", "export", "--format", "jsonl", *ANNS).stdout.splitlines()]


def test_conversations_go_on_byte_for_byte(ann):
    roomy = ann.with_settings(budget=100_000)  # on an empty store, this one would not fold at all
    for recorded in EXPECTED["conversations"]:
        dialect, body, sent = recorded["dialect"], recorded["body"], recorded["sent"]
        assert "folded" in json.dumps(sent)
        key = "input" if dialect == "responses" else "messages"
        more = [{"role": "assistant", "content": "On Fridays."}, {"role": "user", "content": "Thanks."}]
        for added in ([], more):
            view = roomy.compress_request({**body, key: body[key] + added}, dialect, tools=True)
            assert (view.report.failed, view.report.fold) == (None, None)
            assert json.dumps(view.messages) == json.dumps(sent + added)
            check(dialect, view.request)


def test_an_old_fold_gives_its_text_back_and_is_folded_further(ann):
    body = EXPECTED["conversations"][0]["body"]
    assert "def part0_step_6(" in ann.call_tool("ctx_decompress", {"ref": "r1"}, body["messages"])
    talk = Conversation(ann.with_settings(budget=6_000))
    talk.history, talk.calls = body["messages"][1:], 100
    talk.explore(8).send()
    assert talk.folds and not any(view.report.failed for view in talk.views)
    assert "part0.py" in talk.text and "Never touch the ledger." in talk.text


def test_notes_are_listed_and_found(ann):
    assert [holds(found, wanted) for found, wanted in zip(exported(), NOTES, strict=True)] == NOTES
    for query, word in {
        "write a migration": "migrations",
        "tenantId": "tenant_id",
        "configuracao producao": "cofre",
        "invoice": "Fridays",
        "peanut": "peanuts",
    }.items():
        assert [word in note.text for note in ann.memory.search(query, limit=1)] == [True], query
    assert not ann.for_tenant("acme", "ben").memory.search("peanuts")
    assert ann.memory.add("Invoices go out on Fridays").id == NOTES[2]["id"]


def test_chats_hidden_rounds_and_originals_come_back(ann):
    chat = CtxfoldMemory.from_defaults(compressor=ann, session_id="ticket-17").get_all()
    assert [(message.role, message.content) for message in chat] == [
        ("user", "Où est mon colis ?"),
        ("assistant", "Ici."),
    ]
    history, restored = EXPECTED["rounds"]["history"], EXPECTED["rounds"]["restored"]
    assert HiddenRounds(ann._runtime, history, "chat").restored() == restored != history
    assert invoke("show", EXPECTED["original"]["ref"]).stdout == EXPECTED["original"]["text"]


def test_the_ledger_keeps_its_figures_and_goes_on(ann):
    def counts(figures):
        """Without the costs, whose unit follows the prices that are known."""
        measured = {name: count for name, count in figures["measured"].items() if name != "cost"}
        estimated = {name: count for name, count in figures["estimated"].items() if name.startswith("tokens_")}
        return {"calls": figures["calls"], "folds": figures["folds"], "measured": measured, "estimated": estimated}

    before, now = EXPECTED["stats"], stats("--by", "tenant")
    assert holds(now["total"], counts(before["total"])) == counts(before["total"])
    assert {row["tenant"]: row["calls"] for row in now["rows"]} == {r["tenant"]: r["calls"] for r in before["rows"]}
    assert holds(now["shell"][0], before["shell"][0]) == before["shell"][0]
    by_model = {row["model"]: row["measured"] for row in stats("--by", "model", *ANNS)["rows"]}
    for model, price in {"gpt-test": 1, "claude-test": 5}.items():  # as in ctxfold.toml, where output counts 4
        used = by_model[model]
        assert used["cost"] == pytest.approx((used["input"] + 4 * used["output"]) * price / 1e6, abs=1e-4)

    ann.record_usage(ann.compress_request(EXPECTED["conversations"][0]["body"], tools=True), {"prompt_tokens": 7})
    ann.flush()
    assert stats()["total"]["measured"]["input"] == before["total"]["measured"]["input"] + 7


@pytest.mark.parametrize("name", ["notes.md", "notes.jsonl"])
def test_exported_notes_import(name):
    assert invoke("memory", "import", FOLDER / name, *ANNS).exit_code == 0
    assert [holds(found, wanted) for found, wanted in zip(exported(), NOTES, strict=True)] == NOTES


def test_the_settings_file_means_the_same(tmp_path, monkeypatch):
    shutil.copy(FOLDER / "ctxfold.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CTXFOLD_STORE")
    settings = Compressor().settings
    assert (settings.budget, settings.store, settings.project) == (3_000, f"sqlite:///{tmp_path}/store.db", tmp_path)
    assert (settings.prices.cache_read, settings.prices.cache_write, settings.prices.output) == (0.25, 1, 4)
    assert dict(settings.model_prices) == {"gpt-test": 1, "claude-test": 5}
    assert (settings.protected_tools, settings.protected_paths) == (("skill", "load_*"), ("CONTRACT.md", "specs/*"))
    assert (settings.routing.models, settings.routing.build.tools) == (("gpt-test",), ("edit_*", "write_file"))
    assert (settings.remember, settings.memory_budget, settings.retention_days) == (True, 500, 90)
