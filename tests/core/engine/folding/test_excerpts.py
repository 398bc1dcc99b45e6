"""The file text that a fold keeps must be true, or say that it may not be."""

import random
import re
from itertools import count, islice

import pytest

from ctxfold import Compressor
from support.conversation import Conversation, numbered

SOURCE = "TIMEOUT = 30\n\ndef fetch(url):\n    return old.get(url)\n\ndef push(url):\n    return old.post(url)"
RAISE = {"path": "net.py", "old_string": "TIMEOUT = 30", "new_string": "TIMEOUT = 99"}


def folded_after(*calls):
    talk = Conversation(Compressor(store="memory")).user("Fix net.py.").read("net.py", numbered(SOURCE))
    for call in calls:
        talk.call(*call)
    talk.use("ctx_compress", {"notes": "Carry on."})
    talk.send()
    return talk.text


@pytest.mark.parametrize(
    "answer",
    [
        "The user denied this operation.",
        "Tool execution was not approved.",
        "Änderung verworfen.",
        "Would have updated net.py.",
        "Successfully created an approval request for net.py",
        "File has been modified",
        '{"status": 409, "message": "updated"}',
        '{"written": -1}',
        "Replaced 0 occurrences in net.py",
        "Updated net.py\nRolled back, since the linter objects.",
        '{"success": false, "reason": "read-only"}',
        '{"success": true, "applied": false}',
        "",
    ],
)
@pytest.mark.parametrize("call", [("edit", RAISE), ("write_file", {"path": "net.py", "content": "TIMEOUT = 99"})])
def test_an_edit_without_evidence_of_success_is_quoted_and_not_applied(call, answer):
    text = folded_after((*call, answer))
    assert f"--- lines 1-7, may have changed since ---\n{SOURCE}" in text and "TIMEOUT = 99" not in text
    line = next(line for line in text.split("\n") if line.startswith("Edit of net.py: "))
    assert answer.replace("\n", " | ") in line and "Edited" not in text and "Wrote" not in text


@pytest.mark.parametrize(
    "answer",
    [
        "ok",
        "Updated file /srv/rejected/net.py",
        "Successfully wrote 1092 bytes to `net.py`.",
        '{"success": true, "path": "net.py"}',
        "Updated:\r\n1  raise Denied('not allowed')",
    ],
)
def test_a_confirmed_edit_is_applied(answer):
    assert "--- lines 1-7 ---\nTIMEOUT = 99" in folded_after(("edit", RAISE, answer))


@pytest.mark.parametrize(
    ("output", "is_written"),
    [("", True), ("Exit code 0\nran", True), ("Exit code 0\nbash: net.py: Keine Berechtigung", False), ("No.", False)],
)
def test_a_shell_writes_a_file_in_silence_or_with_a_clean_exit(output, is_written):
    text = folded_after(("bash", {"command": "cat > net.py <<'END'\nTIMEOUT = 99\nEND\n./check"}, output))
    assert ("Wrote net.py" in text, "---\nTIMEOUT = 99" in text) == (is_written, is_written)


@pytest.mark.parametrize(
    ("before", "after", "output", "is_written"),
    [
        ("cd /srv && ", "\n./check", "Exit code 0\nfine", True),
        ("make && ", "", "Exit code 0\n", True),
        ("make && ", "\necho done", "Exit code 0\ndone", False),
        ("test -f net.py || ", "", "", False),
        ("if [ ! -f net.py ]; then\n", "\nfi", "", False),
        ("cd /srv && ", "\necho done", "Exit code 0\nbash: cd: /srv: introuvable\ndone", False),
    ],
)
def test_a_write_that_the_shell_may_have_skipped_is_not_stated(before, after, output, is_written):
    command = f"{before}cat > net.py <<'END'\nif x || y; TIMEOUT = 99\nEND{after}"
    assert ("Wrote " in folded_after(("bash", {"command": command}, output))) == is_written


@pytest.mark.parametrize("refusal", ["No existe el archivo.", "Blocked by policy, see the handbook.\n" * 12])
def test_the_answer_to_a_read_is_not_numbered_as_the_files_text_without_evidence(refusal):
    text = folded_after(("read_file", {"path": "net.py", "offset": 40}, refusal))
    assert "lines 40" not in text and "net.py 40" not in text and refusal[:20] in text
    assert f"--- lines 1-7 ---\n{SOURCE}" in text


HITS = "".join(f"lib/other{n}.py:9:    limit = TIMEOUT * {n}\n" for n in range(12)) + "net.py:1:TIMEOUT = 30"


def test_hits_that_an_edit_has_replaced_go_and_the_others_are_marked():
    text = folded_after(("bash", {"command": "grep -rn TIMEOUT ."}, HITS), ("edit", RAISE, "ok"))
    assert "TIMEOUT = 30" not in text and "--- part of r2, may have changed since ---\nlib/other0.py" in text


@pytest.mark.parametrize(
    "call",
    [
        ("bash", {"command": "git rm -q net.py"}, ""),
        ("bash", {"command": "mv net.py web.py"}, ""),
        ("delete_file", {"path": "net.py"}, "Gelöscht."),
        ("apply_patch", {"input": "*** Begin Patch\n*** Delete File: net.py\n*** End Patch"}, "Done!"),
    ],
)
def test_a_file_that_is_gone_leaves_no_excerpt(call):
    assert "TIMEOUT = 30" not in folded_after(("bash", {"command": "grep -rn TIMEOUT ."}, HITS), call)


def test_replace_all_replaces_all():
    text = folded_after(("edit", {"path": "net.py", "old": "old.", "new": "new.", "replace_all": True}, "ok"))
    assert f"--- lines 1-7 ---\n{SOURCE.replace('old.', 'new.')}" in text


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("edit", {"path": "net.py", "old": "old.", "new": "new."}),
        ("edit_lines", {"path": "net.py", "start_line": 4, "end_line": 4, "content": "    pass"}),
        ("write_file", {"path": "net.py", "text": "close()", "append": True}),
        ("write_file", {"path": "net.py", "content": "close()", "mode": "a"}),
        ("str_replace_editor", {"command": "undo_edit", "path": "net.py"}),
        ("edit_file", {"target_file": "net.py", "code_edit": "# ... existing code ...\nclose()"}),
        ("shell", {"command": "git checkout -- ."}),
        ("shell", {"command": "cp /backup/old.py src/../net.py"}),
    ],
)
def test_a_change_that_cannot_be_followed_marks_the_copy(name, arguments):
    assert f"--- lines 1-7, may have changed since ---\n{SOURCE}" in folded_after((name, arguments, "Done."))


def test_a_request_to_an_api_path_is_not_noted_as_a_read():
    text = folded_after(("api", {"method": "POST", "path": "/refunds", "body": {"cents": 9}}, '{"id": "re_1"}'))
    assert "api(method=POST, path=/refunds" in text and "re_1" in text and "Read /refunds" not in text


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(3, 13))
def test_after_any_reads_and_edits_an_unmarked_excerpt_is_what_the_file_holds(seed):
    dice, checked = random.Random(seed), 0
    for _ in range(15):
        fresh = (f"value_{number} = compute({number})" for number in count())
        lines = list(islice(fresh, 60))
        talk = Conversation(Compressor(store="memory")).user("Fix net.py.")
        for turn in range(dice.randint(3, 8)):
            start = dice.randrange(len(lines) - 2)
            if turn < 2 or dice.random() < 0.4:
                shown = numbered("\n".join(lines[start : start + dice.randint(4, 40)]), first=start + 1)
                talk.call("read_file", {"path": "net.py", "offset": start + 1}, shown)
                continue
            old = lines[start : start + dice.randint(1, 9)]
            new = [*old[: dice.randint(0, 1)], *islice(fresh, dice.randint(1, 6))]
            lines[start : start + len(old)] = new
            edit = {"old_string": "\n".join(old), "new_string": "\n".join(new), "replace_all": dice.random() < 0.2}
            talk.call("edit", {"path": "net.py", **edit}, "ok")
        talk.use("ctx_compress", {"notes": "Carry on."})
        talk.send()
        for first, text in re.findall(r"^--- lines (\d+)-\d+ ---\n((?:value_.*\n?)+)", talk.text, re.M):
            assert text.splitlines() == lines[int(first) - 1 :][: len(text.splitlines())]
            checked += 1
    assert checked > 3


def cat(**where):
    return "bash", {"command": "cat conf.py", **where}


def from_github(**revision):
    return "get_file_contents", {"owner": "acme", "repo": "shop", "path": "conf.py", **revision}


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (cat(), ("bash", {"command": "cat web/conf.py"}), ["conf.py", "web/conf.py"]),
        (cat(workdir="/shop/api"), cat(workdir="/shop/web"), ["conf.py", "/shop/web/conf.py"]),
        (from_github(), from_github(ref="v1"), ["acme/shop/conf.py", "v1:/acme/shop/conf.py"]),
        (("bash", {"command": "cat /shop/web/conf.py"}), cat(), [None, "conf.py"]),
    ],
)
def test_one_files_text_is_never_shown_under_the_name_of_another(first, second, names):
    texts = [f"PORT = {port}\nHOST = 'host-{port}'" for port in (8001, 8002)]
    results = [f"Exit code 0\n{text}" if first[0] == "bash" else numbered(text) for text in texts]
    shown = folded_after((*first, results[0]), (*second, results[1]))
    for name, text in zip(names, texts, strict=True):
        assert f"=== {name} ===\n--- lines 1-2 ---\n{text}" in shown if name else f"---\n{text}" not in shown


def test_an_edit_under_a_longer_path_is_not_applied_but_marks_the_copy():
    text = folded_after(("edit", RAISE | {"path": "web/net.py"}, "ok"))
    assert f"=== net.py ===\n--- lines 1-7, may have changed since ---\n{SOURCE}" in text


LINES = [f"value_{number} = compute({number})" for number in range(1, 41)]


@pytest.mark.parametrize(
    ("command", "output", "first"),
    [
        ("sed -n 21,40p conf.py | cat -n", numbered("\n".join(LINES[20:]), "{:6}\t"), 21),
        ("nl -ba conf.py | tail -n 20", numbered("\n".join(LINES[20:]), "{:6}\t", 21), 21),
        ("tail -n 20 conf.py | nl -ba", numbered("\n".join(LINES[20:]), "{:6}\t"), None),
        ("cat conf.py", "\n".join([*LINES[:25], "value_2…90 tokens truncated…(35)", *LINES[35:]]), 1),
        ("cat conf.py", "\n".join([*LINES[:5], "[... output truncated ...]", *LINES[15:]]), None),
        ("source env.sh && cat conf.py", "\n".join(["Activated.", *LINES]), None),
    ],
    ids=range(6),
)
def test_an_excerpt_has_the_files_own_line_numbers_or_none(command, output, first):
    text = folded_after(("bash", {"command": command}, f"Exit code 0\n{output}")).partition("=== conf.py ===")[2]
    found = re.match(r"\n--- lines (\d+)-(\d+) ---\n", text)
    assert "value_23 = " in text and (found and int(found[1])) == first
    assert not found or text[found.end() :].startswith("\n".join(LINES[first - 1 : int(found[2])]))


def test_an_edit_by_a_pattern_is_not_applied_as_if_it_were_literal():
    text = folded_after(("edit", RAISE | {"new_string": r"\g<0>0", "use_regex": True}, "ok"))
    assert f"--- lines 1-7, may have changed since ---\n{SOURCE}" in text


def ran(command, output=""):
    return "bash", {"command": command}, f"Exit code 0\n{output}"


API, WEB = "def serve():\n    return 8001", "def render():\n    return 8002"


@pytest.mark.parametrize("first", ["conf.py", "/shop/conf.py"])
@pytest.mark.parametrize("move", ["cd web", "cd web && make", "pushd web", "(cd lib); cd ./web"])
def test_files_of_one_name_stay_apart_in_a_shell_that_may_keep_its_folder(first, move):
    text = folded_after(ran(f"cat {first}", API), ran(move), ran("sed -n 3,4p conf.py", WEB))
    assert f"=== {first} ===\n--- lines 1-2 ---\n{API}" in text
    assert f"web`) ===\n--- lines 3-4 ---\n{WEB}" in text and "conf.py 1-4" not in text


@pytest.mark.parametrize("move", ["(cd web && make)", "pushd web; make; popd", "cd web; make; cd -", "cd web; cd .."])
def test_a_command_that_comes_back_splits_no_file(move):
    text = folded_after(ran("cat conf.py", API), ran(move), ran("sed -n 3,4p conf.py", WEB))
    assert f"=== conf.py ===\n--- lines 1-4 ---\n{API}\n{WEB}" in text and "Read conf.py 1-4" in text


def test_a_write_after_a_change_of_folder_marks_the_file_that_it_may_have_replaced():
    text = folded_after(ran("cat conf.py", API), ran("cd web"), ran(f"cat > conf.py <<'END'\n{WEB}\nEND"))
    assert f"=== conf.py ===\n--- lines 1-2, may have changed since ---\n{API}" in text


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("pushd web > /dev/null; popd > /dev/null; cat conf.py", "conf.py"),
        ("cd web && cd - > /dev/null && cat conf.py", "conf.py"),
        ("cd web && cd && cat conf.py", "~/conf.py"),
        ("cd web && cat ~/conf.py", "~/conf.py"),
    ],
)
def test_a_file_is_not_named_after_a_folder_that_it_is_not_in(command, name):
    assert f"=== {name} ===\n" in folded_after(ran(command, API))


def edit(old, new):
    return "edit", {"path": "net.py", "old_string": old, "new_string": new}, "ok"


@pytest.mark.parametrize(
    ("later", "names"),
    [
        (edit("def retry():\n    pass", ""), ": class Pool"),
        (edit("retry", "retry_once"), ": class Pool"),
        (edit("class Pool:", "class Queue:"), ": retry, class Queue"),
        (edit("def retry():\n    pass", "def retry():\n    return 1"), ": retry, class Pool"),
        (("write_file", {"path": "net.py", "content": "def close():\n    pass"}, "ok"), ": close"),
        (ran("sed -i 3,4d net.py"), ""),
    ],
)
def test_a_line_on_several_edits_names_nothing_that_the_last_may_have_removed(later, names):
    text = folded_after(edit("TIMEOUT = 30", "def retry():\n    pass\nclass Pool:\n    size = 1"), later)
    assert re.findall(r"^(?:Edited|Wrote) net\.py \(.*\)(.*)", text, re.M) == [names]


@pytest.mark.parametrize(
    "call", [("get_policy", {}), ("read_file", {"path": "returns.md"}), ("bash", {"command": "./policy"})]
)
def test_an_excerpt_of_a_document_does_not_come_under_another_heading(call):
    def items(kind, count):
        return "".join(f"- The {kind} of series {n}, {'in any size and any colour, ' * 5}\n\n" for n in range(count))

    never = f"Never to be returned:\n\n{items('lamp', 8)}- Aurora_Headphones\n\n{items('chair', 8)}"
    talk = Conversation(Compressor(budget=4_000, store="memory")).user("Can I return my Aurora_Headphones?")
    talk.call(*call, f"May be returned:\n\n{items('kettle', 14)}{never}")
    seen = set()
    for number in range(20):
        talk.call("get_news", {"day": number}, items(f"news {number}", 6)).send()
        kept = talk.text.partition("[Kept from")[2]
        seen.add("The kettle" in kept)
        assert "- Aurora_Headphones" not in kept or "Never to be returned" in kept
    assert True in seen
