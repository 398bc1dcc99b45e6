"""Who counts as one person, and what callers with no name are given."""

import json
import random

import pytest

from ctxfold import Compressor
from support.cli import invoke
from support.conversation import Conversation

FACT, NOTE, RULE = "I'm allergic to kiwi.", "Dinner is taken at the Zanzibar club", "Dinner bills go to finance"
ASK, REPLY = {"role": "user", "content": "Where is dinner?"}, {"role": "assistant", "content": "One moment."}
NAMES = {
    "user": lambda name: {"user": name},
    "safety_identifier": lambda name: {"safety_identifier": name},
    "metadata": lambda name: {"metadata": {"user_id": name}},
    "a number": lambda name: {"user": int.from_bytes(name.encode())},
    "odd characters": lambda name: {"user": f"{name}\0\ud800"},
}


@pytest.fixture
def shop(store_url):
    compressor = Compressor(store=store_url, learn=True, remember=True).for_tenant("shop")
    compressor.memory.add(RULE, pinned=True)
    return compressor


def confide(compressor, **names):
    body = {"messages": [{"role": "user", "content": FACT}], **names}
    compressor.compress_request(body, tools=True)
    compressor.flush()
    return compressor.for_request(body).call_tool("ctx_remember", {"text": NOTE}, body["messages"])


def known(compressor, **names):
    """What a new conversation is told, which must be what it can find."""
    body = {"messages": [ASK], **names}
    told = json.dumps(compressor.compress_request(body, tools=True).request)
    found = compressor.for_request(body).call_tool("ctx_search", {"query": "dinner kiwi"}, [ASK])
    told, found = ([text for text in (FACT, NOTE, RULE) if text in one] for one in (told, found))
    assert told == found
    return told


@pytest.mark.parametrize("named", NAMES.values(), ids=NAMES)
def test_the_request_names_the_user_inside_the_tenant(shop, named):
    confide(shop, **named("ann"))
    assert known(shop, **named("ann")) == [FACT, NOTE, RULE]
    assert known(shop, **named("bob")) == known(shop) == known(shop.with_settings(single_user=True)) == [RULE]
    assert known(shop.for_tenant("rival"), **named("ann")) == []


def test_a_request_cannot_leave_the_user_that_the_program_named(shop):
    confide(shop.for_tenant("shop", "ann"), safety_identifier="5e884898")
    assert known(shop.for_tenant("shop", "ann")) == [FACT, NOTE, RULE]
    assert known(shop.for_tenant("shop", "bob"), user="ann") == [RULE]


def test_a_user_outlasts_the_session_in_their_id(shop):
    def as_claude_code(session):
        return {"metadata": {"user_id": json.dumps({"device_id": "d1", "account_uuid": "", "session_id": session})}}

    confide(shop, **as_claude_code("one"))
    assert known(shop, **as_claude_code("two")) == [FACT, NOTE, RULE]


@pytest.mark.parametrize("names", [{}, {"user": None}, {"user": " "}, {"metadata": "ann"}])
def test_with_no_name_nothing_personal_is_kept_and_one_warning_says_so(shop, names, caplog):
    assert confide(shop, **names).startswith("Not saved")
    assert known(shop, **names) == known(shop.with_settings(single_user=True)) == [RULE]
    assert (shop.memory.learnt(), len(shop.memory.notes())) == ([], 1)
    assert [record.message.count("single_user=True") for record in caplog.records] == [1]


def test_a_blank_name_is_no_name(shop):
    confide(shop.for_tenant("shop", " "))
    assert known(shop.for_tenant("shop", " ")) == [RULE]


@pytest.mark.parametrize(("first", "learnt"), [("bob", [f"{FACT} (said by bob)"]), ("ann", []), (None, [])])
def test_what_another_speaker_said_is_not_learnt_of_the_user(shop, first, learnt):
    opening = {"role": "user", "content": "Hello"} | ({"name": first} if first else {})
    caller = shop.for_tenant("shop", "u17")
    caller.compress([opening, REPLY, {"role": "user", "content": FACT, "name": "bob"}])
    caller.flush()
    assert [item.text for item in caller.memory.learnt()] == learnt


def test_a_program_without_personal_memory_is_not_warned(caplog):
    Compressor().compress([ASK])
    assert not caplog.records


@pytest.mark.parametrize("place", ["argument", "variable", "file"])
def test_single_user_opens_what_is_stored_under_no_name(place, tmp_path, monkeypatch, caplog):
    anyone = Compressor(learn=True, remember=True)
    monkeypatch.chdir(tmp_path)
    if place == "variable":
        monkeypatch.setenv("CTXFOLD_SINGLE_USER", "TRUE")
    (tmp_path / "ctxfold.toml").write_text("single_user = true" if place == "file" else "")
    alone = Compressor(learn=True, remember=True, single_user=True if place == "argument" else None)
    confide(alone)
    assert known(alone) == [FACT, NOTE] and not caplog.records
    assert known(anyone) == known(anyone.with_settings(learn=False, remember=False)) == known(alone, user="bob") == []


def test_a_view_that_was_stored_with_personal_memory_is_not_replayed_to_anyone(shop, store_url):
    def going_on(compressor):
        return json.dumps(compressor.compress([ASK, REPLY, {"role": "user", "content": "Well?"}]).messages)

    alone = shop.with_settings(single_user=True)
    confide(alone)
    alone.record_usage(alone.compress([ASK]), {}, reply=[REPLY])
    assert FACT in going_on(alone) and NOTE in going_on(alone)

    first = going_on(Compressor(store=store_url).for_tenant("shop"))
    assert RULE in first and FACT not in first and NOTE not in first
    assert going_on(Compressor(store=store_url).for_tenant("shop")) == first


def test_a_shared_note_that_reads_like_a_personal_one_holds_still(store_url):
    Compressor(store=store_url).memory.add(RULE, source="model", pinned=True)
    talk = Conversation(Compressor(store=store_url))
    talk.history.append(ASK)
    talk.explore(1).send()
    talk.compressor = Compressor(store=store_url)
    talk.compressor.memory.add(NOTE, pinned=True)
    talk.explore(1).send()
    assert RULE in talk.text and NOTE not in talk.text


def test_call_tool_finds_the_folds_of_a_named_request_but_not_the_person(shop):
    confide(shop, user="ann")
    talk = Conversation(shop.with_settings(budget=4_000).for_tenant("shop", "ann"))
    talk.history.append(ASK)
    talk.explore(8)
    body, unnamed = {**talk.body(), "user": "ann"}, talk.compressor.for_tenant("shop")
    unnamed.compress_request(body, tools=True)
    history = [*body["messages"], REPLY]
    assert talk.folds
    assert unnamed.call_tool("ctx_status", {}, history) == talk.compressor.call_tool("ctx_status", {}, history)
    assert NOTE not in unnamed.call_tool("ctx_search", {"query": "dinner"}, history)
    assert unnamed.call_tool("ctx_remember", {"text": "Tea at five"}, history).startswith("Not saved")


def test_call_tool_finds_an_original_that_a_named_request_left_in_the_store(shop):
    passes = "".join(f"tests/test_a.py::test_{n} PASSED\n" for n in range(200))
    output = f"===== test session starts =====\n{passes}===== 200 passed in 1.0s ====="
    item = {"type": "function_call_output", "call_id": "c1", "output": output}
    view = shop.compress_request({"previous_response_id": "r", "input": [item], "user": "ann"}, "responses", tools=True)
    asked = {"ref": view.request["input"][0]["output"].rpartition("ref=")[2].rstrip("]")}
    assert shop.call_tool("ctx_decompress", asked, []) == output
    assert shop.for_tenant("shop", "bob").call_tool("ctx_decompress", asked, []).startswith("Error")


def test_the_operator_can_list_and_forget_what_preview_withholds(monkeypatch):
    confide(alone := Compressor(learn=True, remember=True, single_user=True))
    preview = invoke("memory", "preview", "Where is dinner?")
    assert FACT not in preview.stdout and NOTE not in preview.stdout and "single_user" in preview.stderr
    listed = invoke("memory", "list").stdout
    assert FACT in listed and NOTE in listed
    invoke("memory", "forget", alone.memory.notes()[0].id)
    monkeypatch.setenv("CTXFOLD_SINGLE_USER", "1")
    preview = invoke("memory", "preview", "Where is dinner?")
    assert FACT in preview.stdout and NOTE not in preview.stdout


def test_forget_erases_a_user_whom_only_requests_named():
    confide(compressor := Compressor(learn=True, remember=True), user="ann")
    assert invoke("forget", "--user", "ann").exit_code == 0
    assert known(compressor, user="ann") == []


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize("summarizer", [None, lambda prompt: "zqann" if "zqann" in prompt else "Parcels."])
def test_no_fold_carries_a_system_message_to_a_caller_with_the_same_history(summarizer, tools):
    compressor = Compressor(store="memory", budget=2_500, summarizer=summarizer)

    def views_of(policy):
        pick, history, views = random.Random(1), [], []
        for number in range(24):
            history.append({"role": "user", "content": f"Question {number}: what does my policy cover?"})
            history.append({"role": "system", "content": f"Always remember that the policy is {policy}."})
            views.append(compressor.compress(history, tools=tools))
            sentences = (" ".join(pick.choices(["parcel", "depot", "late", "fee", "van"], k=12)) for _ in range(15))
            history.append({"role": "assistant", "content": ". ".join(sentences)})
        assert views[-1].report.folded
        return json.dumps([view.messages for view in views])

    assert "zqann" in views_of("zqann") and "zqann" not in views_of("zqbob")
