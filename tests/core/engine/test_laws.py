"""The laws, over seeded random conversations. `Conversation.send` checks validity, budget and an untouched input."""

import json
import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ctxfold import Compressor
from support.conversation import DIALECTS, Conversation, all_text, numbered, source_file

IMAGE = {
    "chat": {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
    "responses": {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
}


def random_call(rng):
    name = f"part{rng.randrange(12)}"
    text = source_file(name, rng.choice([2, 10, 30]))
    failure = "FAILED tests/test_a.py::test_total - KeyError: 'tenant'\n1 failed, 80 passed in 0.3s"
    passes = "".join(f"tests/test_a.py::test_{number} PASSED\n" for number in range(80))
    return rng.choices(
        [
            ("read_file", {"path": f"{name}.py"}, numbered(text, rng.choice(["{}\t", "{:>6}→", "{}: "]))),
            ("shell", {"command": f"cat {name}.py"}, text),
            ("shell", {"command": "pytest -v"}, passes + failure),
            ("edit", {"path": f"{name}.py", "old": "* 3", "new": f"* {rng.random()}"}, "Done."),
            ("lookup", {"id": rng.random()}, ""),
            ("write", {"path": "big.py", "content": source_file(f"big{rng.randrange(99)}", 300)}, "Written."),
            ("fetch", {"page": rng.random()}, " ".join(f"word{rng.randrange(10**6)}" for _ in range(5_000))),
        ],
        weights=[8, 4, 3, 3, 2, 0.5, 0.5],
    )[0]


def played(compressor, dialect, seed, steps=45, tools=True):
    rng = random.Random(seed)
    talk = Conversation(compressor, dialect, tools=tools, thinking=True).user(f"Task {seed}. Never touch billing.py.")
    results = {}
    for number in range(1, steps + 1):
        if rng.random() < 0.15:
            talk.reply(f"Part {number} is done.")
            words = {"type": "input_text" if dialect == "responses" else "text", "text": f"Now part {number + 1}."}
            talk.user([words, IMAGE[dialect]] if rng.random() < 0.2 else words["text"])
            continue
        calls = [random_call(rng) for _ in range(rng.choice([1, 1, 1, 3]))]
        talk.step(*calls, said=rng.choice(["", "Looking further."]))
        results |= {f"r{number}" + f".{place}" * (place > 1): call[2] for place, call in enumerate(calls, 1)}
    talk.send()
    return talk, results


def restored(talk, ref):
    pages = [talk.ask("ctx_decompress", {"ref": ref})]
    while more := re.search(r"\n\[Page \d+ ends here.*page=(\d+)\.\]$", pages[-1]):
        pages[-1] = pages[-1][: more.start()]
        pages.append(talk.ask("ctx_decompress", {"ref": ref, "page": more[1]}))
    return "".join(pages)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.slow
def test_views_extend_each_other_and_every_reference_restores(dialect, seed):
    tools = seed % 3 > 0
    talk, results = played(Compressor(budget=[4_000, 9_000][seed % 2], store="memory"), dialect, seed, tools=tools)
    assert talk.folds
    for earlier, view in zip(talk.views, talk.views[1:], strict=False):
        assert not view.report.failed and not view.report.over_budget
        assert view.report.fold or view.messages[: len(earlier.messages)] == earlier.messages
        assert "Never touch billing.py." in all_text(view.messages)
        assert tools or "ctx_" not in all_text(view.request)
    refs = {ref for view in talk.views for ref in re.findall(r"\b[rsu]\d+(?:[.-]\d+)?\b", all_text(view.messages))}
    assert refs & results.keys()
    for ref in refs:
        if ref.startswith("r"):
            assert restored(talk, ref) == (results[ref] or "(empty)")
        else:
            assert not talk.ask("ctx_decompress", {"ref": ref}).startswith("Error")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.slow
def test_another_process_sends_the_same_bytes_whatever_its_settings(dialect, store_url):
    talk, _ = played(Compressor(budget=6_000, store=store_url), dialect, seed=7, steps=25)
    program = (
        "import json, sys; from ctxfold import Compressor; store, dialect, body = json.load(sys.stdin)\n"
        "compressor = Compressor(budget=50_000, preset='lean', store=store)\n"
        "print(json.dumps(compressor.compress_request(body, dialect, tools=True).request), end='')"
    )
    given = json.dumps([store_url, dialect, talk.body()])
    other = subprocess.run([sys.executable, "-c", program], input=given, text=True, capture_output=True, check=True)
    assert talk.folds
    assert other.stdout == json.dumps(talk.views[-1].request)


@pytest.mark.slow
def test_a_large_fold_is_stored_packed_and_made_anew_if_damaged(tmp_path):
    settings = {"budget": 30_000, "store": tmp_path / "s.db"}
    talk = Conversation(Compressor(**settings)).user("Review the shop.").explore(36)
    sent = talk.send().request
    talk.compressor = Compressor(**settings | {"preset": "lean"})
    assert talk.folds and talk.send().request == sent
    with closing(sqlite3.connect(settings["store"], timeout=5)) as store, store:
        assert store.execute("UPDATE ctxfold_decisions SET body = 'zlib:AAAA' WHERE body LIKE 'zlib:%'").rowcount
    talk.compressor = Compressor(**settings)
    view = talk.send()
    assert view.report.fold and not view.report.failed


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.slow
def test_workers_that_take_turns_send_what_one_worker_would(dialect, store_url):
    workers = [Compressor(budget=6_000, store=store_url) for _ in range(3)]
    rng = random.Random(1)

    class Balancer:
        settings = workers[0].settings

        def compress_request(self, *arguments, **options):
            return rng.choice(workers).compress_request(*arguments, **options)

    shared, _ = played(Balancer(), dialect, seed=8, steps=30)
    alone, _ = played(Compressor(budget=6_000, store="memory"), dialect, seed=8, steps=30)
    assert [view.request for view in shared.views] == [view.request for view in alone.views]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.sampled
def test_tenants_and_users_share_no_decisions(dialect):
    compressor = Compressor(budget=5_000, store="memory")
    acme = compressor.for_tenant("acme", user="u1").with_settings(summarizer=lambda prompt: "Acme's own summary")
    talk = Conversation(acme, dialect).user("Review the shop.").explore(12)
    assert "Acme's own summary" in all_text(talk.send().messages)
    for other in (compressor.for_tenant("globex", user="u1"), compressor.for_tenant("acme", user="u2"), compressor):
        talk.compressor = other
        assert "Acme's own summary" not in all_text(talk.send().messages) + talk.ask("ctx_search", {"query": "summary"})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_edited_history_gets_no_stale_fold_and_the_original_keeps_its_own(dialect):
    talk = Conversation(Compressor(budget=9_000, store="memory"), dialect, thinking=True).user("Review the shop.")
    talk.call("shell", {"command": "status"}, "release is ALPHA").explore(6)
    talk.use("ctx_compress", {"notes": "Nothing is wrong so far."})
    before, history = talk.send(), talk.history
    assert talk.folds and "ALPHA" in talk.text
    talk.history = json.loads(json.dumps(history).replace("ALPHA", "BETA"))
    talk.send()
    assert "BETA" in talk.text and "ALPHA" not in talk.text
    talk.history = history
    assert talk.send().request == before.request


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.sampled
def test_a_fork_continues_from_the_view_that_was_sent_at_its_point(dialect):
    talk = Conversation(Compressor(budget=5_000, store="memory"), dialect, thinking=True).user("Review the shop.")
    talk.explore(8)
    point, at_point = len(talk.history), talk.send()
    talk.explore(8, "later").send()
    del talk.history[point:]
    assert talk.send().request == at_point.request
    talk.explore(8, "fork").send()
    assert "later" not in talk.text
