import json

import pytest

from ctxfold import Compressor
from support.conversation import DIALECTS, Conversation, bare, numbered, source_file
from support.provider import count_text


def started(dialect="chat", **settings):
    return Conversation(Compressor(store="memory", **settings), dialect).user("Review the shop.")


def test_the_schemas_are_small_and_remember_is_opt_in():
    schemas = Compressor().tool_schemas()
    assert [tool["function"]["name"] for tool in schemas] == [
        "ctx_compress",
        "ctx_decompress",
        "ctx_search",
        "ctx_status",
    ]
    assert count_text(json.dumps(schemas)) <= 320
    assert Compressor(remember=True).tool_schemas("anthropic")[-1]["name"] == "ctx_remember"
    assert Compressor().call_tool("ctx_remember", {"text": "Tabs."}, []).startswith("Error: there is no tool")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.sampled
def test_the_models_notes_appear_once_through_later_folds(dialect):
    talk = started(dialect, budget=12_000).explore(4)
    assert talk.use("ctx_compress", {"notes": "Rounding is half-even."}).startswith("Steps 1-4 are folded.")
    assert talk.send().report.fold == "requested"
    talk.explore(40, "more")
    assert len(talk.folds) > 2
    assert {json.dumps(view.request).count("Rounding is half-even.") for view in talk.views[5:]} == {1}


@pytest.mark.parametrize(
    "arguments",
    [
        {"notes": "n", "start": 2, "end": 3},
        {"notes": "n", "start": 3, "end": 2},
        {"Notes": ["n"], "start": "s2", "end": "3", "other": 1},
        json.dumps(json.dumps({"notes": "n", "start": 2, "end": 3})),
    ],
)
def test_a_range_is_accepted_in_the_forms_that_models_send(arguments):
    assert started().explore(4).ask("ctx_compress", arguments).startswith("Steps 2-3 are folded.")


def test_a_range_folds_only_itself_and_only_once():
    talk = started().explore(4)
    talk.use("ctx_compress", {"notes": "n", "start": 2, "end": 3})
    results = [message["content"] for message in talk.send().messages if message["role"] == "tool"]
    assert [results[0], results[3]] == [numbered(source_file("module0")), numbered(source_file("module3"))]
    assert bare(results[1]).startswith("[Folded; in step 2: see r2 below]\n[Steps 2-3, folded")
    assert "steps 2-3 are folded already" in talk.ask("ctx_compress", {"notes": "n", "start": 2, "end": 3})


def test_the_step_that_is_calling_is_not_folded():
    talk = started().explore(2).call("ctx_compress", {"notes": "n"}, "")
    talk.history.pop()
    assert talk.ask("ctx_compress", {"notes": "n"}).startswith("Steps 1-2 are folded.")


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("ctx_compress", {}, 'notes: Field required. Call ctx_compress like this: {"notes"'),
        ("ctx_compress", {"notes": "n", "start": 70, "end": 80}, "Steps 1-2 can be folded"),
        ("ctx_decompress", {"ref": "r99"}, "Do not retry"),
        ("ctx_decompress", {"ref": "../../etc"}, "Do not retry"),
        ("ctx_decompress", {"ref": "r1", "lines": "top"}, '"lines": "40-80"'),
        ("ctx_decompress", {"ref": "r1", "lines": "900-950"}, "r1 has lines 1-80"),
        ("ctx_decompress", {"ref": "r1", "page": 10**12}, "there is 1 page"),
        ("ctx_search", "{not json", '{"query": "tenant header"}'),
        ("ctx_search", [1], '{"query": "tenant header"}'),
        ("ctx_nothing", {}, "The context tools are ctx_compress"),
    ],
)
def test_wrong_arguments_are_told_how_to_correct_themselves(name, arguments, advice):
    answer = started().explore(2).ask(name, arguments)
    assert answer.startswith("Error") and advice in answer


def test_lines_are_the_files_own_numbers():
    talk = started().read("a.py", numbered("alpha\nbeta\ngamma", first=101), offset=101)
    assert talk.ask("ctx_decompress", {"ref": "R1", "lines": [103, 102]}) == "102\tbeta\n103\tgamma"


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.sampled
def test_search_finds_a_folded_detail_and_its_reference_restores_it(dialect):
    log = "\n".join(f"worker {number} is idle" for number in range(300)).replace(
        "171 is idle", "171 holds lease Ação-77f"
    )
    talk = started(dialect, budget=5_000).call("shell", {"command": "status"}, log).explore(30)
    talk.send()
    assert "Ação-77f" not in talk.text
    hit = bare(talk.ask("ctx_search", {"query": 'which worker holds "lease"?'})).split("\n")[1:4]
    assert hit == ["r1, result:", "  from `status`", "  line 172: worker 171 holds lease Ação-77f"]
    assert talk.ask("ctx_decompress", {"ref": "r1", "lines": 172}) == "worker 171 holds lease Ação-77f"


def test_search_reaches_only_the_history_in_hand():
    talk = started().call("shell", {"command": "env"}, "the launch code is heron")
    talk.send()
    colleague = Conversation(talk.compressor).user("Review the shop.")
    assert colleague.ask("ctx_search", {"query": "heron"}).startswith("Nothing")
    assert colleague.ask("ctx_decompress", {"ref": "r1"}).startswith("Error")


def test_status_numbers_the_steps_that_can_be_folded():
    lines = started(budget=20_000).explore(3).ask("ctx_status", None).split("\n")
    assert "of 20,000 tokens" in lines[0] and lines[1].startswith("Steps 1-3 can be folded")
    assert lines[3].startswith("2: read_file(path=shop/module1.py)")


def test_words_that_are_fetched_back_keep_their_speakers_and_the_lines_that_a_search_gives():
    talk = started().reply("Shall I refund it?")
    talk.history += [
        {"role": "user", "name": "alice", "content": "I approve."},
        {"role": "user", "name": "bob", "content": "I object."},
        {"role": "system", "content": "Bob has left."},
    ]
    talk.reply("Noted.").explore(1)
    spoken = "[user alice u2]\nI approve.\n\n[user bob u2]\nI object.\n\n[system u2]\nBob has left."
    assert bare(talk.ask("ctx_decompress", {"ref": "u2"})) == spoken
    assert "line 5: I object." in talk.ask("ctx_search", {"query": "object"})
    assert talk.ask("ctx_decompress", {"ref": "u2", "lines": 5}) == "I object."
    assert talk.ask("ctx_decompress", {"ref": "u1"}) == "Review the shop."


def test_a_call_that_is_fetched_back_names_the_agent_that_made_it():
    talk = started().call("refund", {"order": 17}, "Done.")
    talk.history[-2]["name"] = "billing"
    talk.explore(1)
    assert "[call of refund by billing, step 1]" in talk.ask("ctx_decompress", {"ref": "s1"})
