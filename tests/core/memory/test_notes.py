import datetime
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from ctxfold import Compressor
from ctxfold.memory import NoteError
from ctxfold.store import Database, notes
from ctxfold.store.notes import erase


def texts(memory):
    return [note.text for note in memory.notes()]


def test_a_note_has_a_date_and_a_source_and_outlives_the_process(store_url):
    noon = datetime.datetime(2026, 3, 4, 12, tzinfo=datetime.UTC).timestamp()
    Compressor(store=store_url, clock=lambda: noon).memory.add("Invoices are numbered by year.", source="ADR 7")
    [note] = Compressor(store=store_url).memory.search("invoice")
    assert (note.text, str(note.date), note.source) == ("Invoices are numbered by year.", "2026-03-04", "ADR 7")


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("  Indented,  \nwith a hard break. ", "  Indented,  \nwith a hard break. "),
        ("\ufeffOne\r\ntwo\x00\x1b\ud800", "One\ntwo?"),
    ],
)
def test_only_line_ends_and_control_characters_change(compressor, given, kept):
    compressor.memory.add(given)
    assert texts(compressor.memory) == [kept]


def test_duplicates_collapse_and_keep_their_pin(compressor):
    memory = compressor.memory
    first = memory.add("We deploy on Tuesdays.", pinned=True)
    assert memory.add("  we DEPLOY on\ntuesdays") == first
    assert memory.notes() == [first]
    memory.add("We never deploy on Tuesdays.")
    assert len(memory.notes()) == 2


def test_a_replaced_note_is_gone_and_hands_on_its_pin(compressor):
    memory = compressor.memory
    old = memory.add("Packages come from npm.", pinned=True)
    new = memory.add("Packages come from pnpm.", replaces=old)
    assert memory.search("packages") == [new]
    assert (new.pinned, new.replaces) == (True, (old.id,))
    memory.add(old.text, replaces=new.id)
    assert texts(memory) == [old.text]


def test_replacing_in_a_project_or_for_a_user_leaves_the_note_to_others(store_url, repository):
    everywhere = Compressor(store=store_url)
    old = everywhere.memory.add("Packages come from npm.", pinned=True)
    for narrower in (Compressor(store=store_url, project=repository), everywhere.for_tenant("default", user="ana")):
        new = narrower.memory.add("Packages come from pnpm.", replaces=old)
        assert narrower.memory.notes() == narrower.memory.search("packages") == [new]
        assert old.text not in str(narrower.compress([{"role": "user", "content": "hi"}]).messages)
        assert everywhere.memory.notes() == [old]


def test_a_user_cannot_bring_back_what_the_tenant_replaced(compressor):
    new = compressor.memory.add("Use pnpm.", replaces=compressor.memory.add("Use npm."))
    with pytest.raises(NoteError, match=f"{new.id} has replaced"):
        compressor.for_tenant("default", user="ana").memory.add("Use npm.")


def test_forgetting_is_all_or_nothing(compressor):
    memory = compressor.memory
    note = memory.add("Staging is reset nightly.")
    with pytest.raises(NoteError, match="no note 000000000000"):
        memory.forget(note, "0" * 12)
    assert memory.search("staging") == [note]
    memory.forget(note.id.upper(), note)
    assert memory.search("staging") == memory.notes() == []


def test_tenants_users_and_projects_are_kept_apart(store_url, tmp_path):
    def memory(tenant, user=None, project=None):
        if project:
            (project := tmp_path / project).mkdir(exist_ok=True)
        return Compressor(store=store_url, project=project).for_tenant(tenant, user=user).memory

    shared = memory("acme").add("zebra shared")
    private = memory("acme", "ana").add("zebra private")
    local = memory("acme", project="shop").add("zebra local")
    for reader, seen in [
        (memory("acme"), {shared}),
        (memory("acme", "bo", "blog"), {shared}),
        (memory("acme", "ana", "shop"), {shared, private, local}),
        (memory("other", "ana", "shop"), set()),
    ]:
        assert set(reader.notes()) == set(reader.search("zebra")) == seen
    with pytest.raises(NoteError, match="no note"):
        memory("acme", "bo").forget(private)
    with pytest.raises(NoteError, match="whole tenant"):
        memory("acme", "ana").forget(shared)


def test_erasing_leaves_no_row_of_the_owner(store_url):
    root = Compressor(store=store_url, embedder=lambda texts: [[1.0, len(text)] for text in texts])
    owners = [root.for_tenant("acme"), root.for_tenant("acme", user="ana"), root.for_tenant("other", user="ana")]
    for number, owner in enumerate(owners):
        owner.memory.add(f"zebra {number}")
        owner.memory.search("zebra")
    database = Database(store_url)
    with database.transaction() as connection:
        assert erase(connection, "acme", "ana") == 1
    assert [texts(owner.memory) for owner in owners] == [["zebra 0"], ["zebra 0"], ["zebra 2"]]
    with database.transaction() as connection:
        assert (erase(connection, "acme", None), erase(connection, "other", None)) == (1, 1)
        for table in (notes.shelves, notes.notes, notes.postings, notes.counts, notes.vectors):
            assert connection.scalar(select(func.count()).select_from(table)) == 0


def test_workers_that_save_the_same_notes_together_store_each_once(store_url):
    ready = threading.Barrier(4)

    def work(_):
        memory = Compressor(store=store_url).memory
        ready.wait()
        return [memory.add(f"Queue {number} is durable.").id for number in range(8)]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(work, range(4))
    assert others == [first] * 3
    assert [note.id for note in Compressor(store=store_url).memory.notes()] == first


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" \n", {}, "empty"),
        (None, {}, "not NoneType"),
        ("x" * 4_001, {}, "limit is 4,000"),
        ("fine", {"source": " "}, "source"),
        ("fine", {"source": None}, "source"),
        ("fine", {"replaces": "the old one"}, "not a note's id"),
        ("fine", {"replaces": "0" * 12}, "no note"),
    ],
    ids=range(7),
)
def test_a_bad_note_is_refused_with_its_cause(text, options, message):
    memory = Compressor().memory
    with pytest.raises(NoteError, match=message):
        memory.add(text, **options)
    assert memory.notes() == []


def test_colour_codes_leave_nothing_behind(compressor):
    assert compressor.memory.add("\x1b[1;32mDeploy\x1b[0m on Tuesdays.").text == "Deploy on Tuesdays."
