"""Folded text that the model is about to miss comes back at the tail, in a tool's result."""

import pytest

from ctxfold import Compressor
from ctxfold.engine.folding.copies import Copy
from support.conversation import DIALECTS, Conversation, all_text, numbered, source_file

CART = source_file("cart", 60)
LINE = "    amount_41 = ledger.balance_of(order.cart_account) * 44"  # line 166
NOT_FOUND = "Error: String to replace not found in file."
TRACE = 'Traceback (most recent call last):\n  File "/srv/shop/cart.py", line 166, in run\nTypeError: bad operand'


def folded(dialect="chat", *before, store="memory", **options):
    talk = Conversation(Compressor(store=store, budget=8_000), dialect, **options).user("Fix the cart.")
    talk.read("shop/cart.py", numbered(CART))
    for call in before:
        talk.call(*call)
    while talk.send() and (LINE in talk.text or not talk.views[-1].report.fold):
        talk.explore(1, prefix=f"other{talk.calls}_")
    return talk


def newest(talk):
    return all_text(talk.send().messages[-1])


def edit(old, result=NOT_FOUND, new="pass"):
    return "edit", {"path": "shop/cart.py", "old_string": old, "new_string": new}, result


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.sampled
def test_a_failed_edit_gets_the_lines_that_it_meant_and_they_stay_as_sent(dialect, tmp_path):
    talk = folded(dialect, store=tmp_path / "store.db", thinking=True)
    before = talk.views[-1].messages
    shown = newest(talk.call(*edit("amount_41 = ledger.balance(order.cart_account) * 44")))
    assert "\n".join(CART.split("\n")[159:171]) in shown and "lines 160-172 of shop/cart.py" in shown
    assert NOT_FOUND in shown and talk.views[-1].messages[: len(before)] == before
    sent = talk.views[-1].messages
    talk.compressor = Compressor(store=tmp_path / "store.db", budget=8_000)
    again = newest(talk.call(*edit("amount_41 = ledger.balance(order.cart_account) * 44")))
    assert talk.views[-1].messages[: len(sent)] == sent and "Brought back" not in again


def test_a_failed_patch_gets_the_text_with_the_agents_own_edits():
    talk = folded("chat", edit("cart adjustment 41", "ok", "late fee"))
    hunk = f"@@\n {LINE}\n-    return settle(order)\n+    pass"
    patch = f"*** Begin Patch\n*** Update File: shop/cart.py\n{hunk}\n*** End Patch"
    shown = newest(talk.call("apply_patch", {"input": patch}, "apply_patch verification failed: no such lines"))
    assert LINE in shown and 'reason="late fee"' in shown and "adjustment 41" not in shown


def test_a_file_is_put_together_once_and_then_follows_new_edits(monkeypatch):
    talk, reads, read = folded(), [], Copy.read
    assert "cart adjustment 55" in newest(talk.call(*edit("amount_55 = ledger.balance(order.cart_account) * 58")))
    monkeypatch.setattr(Copy, "read", lambda *given: reads.append(given) or read(*given))
    talk.call(*edit("cart adjustment 41", "ok", "late fee")).send()
    shown = newest(talk.call(*edit(LINE + " + 1")))
    assert 'reason="late fee"' in shown and not reads and not talk.views[-1].report.fold


def test_a_branch_is_not_shown_an_edit_that_another_branch_made():
    talk = folded()
    talk.call(*edit("amount_55 = ledger.balance(order.cart_account) * 58")).send()
    shared = list(talk.history)
    talk.call(*edit("cart adjustment 41", "ok", "late fee"))
    assert "late fee" in newest(talk.call(*edit(LINE + " + 1")))
    talk.history[:] = shared
    shown = newest(talk.call(*edit(LINE + " + 2")))
    assert "cart adjustment 41" in shown and "late fee" not in shown


def test_text_that_may_have_changed_says_so_and_is_not_found_by_number():
    talk = folded("chat", ("bash", {"command": "git checkout main"}, ""))
    assert "Brought back" not in newest(talk.call("bash", {"command": "python -m shop"}, TRACE))
    assert "may have changed since" in newest(talk.call(*edit(LINE + " + 1")))


@pytest.mark.parametrize(
    "output", [TRACE, "shop/cart.py:166:5: error: unsupported operand", "FAILED: cart_step_41 returned None"]
)
def test_an_error_that_names_folded_code_gets_it(output):
    shown = newest(folded().call("bash", {"command": "make check"}, output))
    assert output in shown and LINE in shown and len(shown) < 2_000


@pytest.mark.parametrize(
    "call",
    [
        ("grep", {"pattern": "error"}, "shop/cart.py:166: error"),
        ("bash", {"command": "git status"}, "modified: shop/cart.py"),
        ("bash", {"command": "make"}, "lib/cart.py:166: error: another file of that name"),
        ("check", {}, '{"error": "shop/cart.py:166 is wrong"}'),
        edit("nothing of the kind was ever there"),
        edit(LINE, "ok"),
    ],
)
@pytest.mark.sampled
def test_nothing_is_added_without_a_reason(call):
    assert "Brought back" not in newest(folded().call(*call))


def test_many_errors_stay_within_a_small_allowance():
    errors = "\n".join(f"shop/cart.py:{line}: error: no" for line in range(1, 240, 20))
    talk = folded()
    before = talk.views[-1].report.added_tools
    assert 300 < talk.call("bash", {"command": "make"}, errors).send().report.added_tools - before <= 820


@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
@pytest.mark.parametrize(
    ("words", "wanted"),
    [("Warum ist cart_step_41 so langsam?", LINE), ("Is that LedgerError back?", "LedgerError: account 7 is frozen")],
)
@pytest.mark.sampled
def test_what_the_user_names_comes_with_the_next_result_and_never_in_their_voice(dialect, words, wanted):
    log = "".join(f"checking {word}\n" for word in CART.split()[:90]) + "LedgerError: account 7 is frozen"
    later = "".join(f"all is well with account {n * 7919}\n" for n in range(30))
    talk = folded(
        dialect, ("bash", {"command": "audit"}, log), *[("bash", {"command": "audit"}, later)] * 3, thinking=True
    )
    asked = newest(talk.reply("Done.").user(words))
    assert words in asked and "ctx_decompress ref=r" in asked and wanted not in asked
    assert wanted in newest(talk.call("bash", {"command": "pwd"}, "/srv"))


def test_what_the_user_names_while_a_tool_runs_comes_with_that_tools_result():
    talk = folded().call("bash", {"command": "pwd"}, "/srv").user("Stop, look at shop/cart.py:166 first.")
    *_, result, words = talk.send().messages
    assert LINE in result["content"] and words["content"] == "Stop, look at shop/cart.py:166 first."
