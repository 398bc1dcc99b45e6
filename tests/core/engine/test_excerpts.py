"""The file text that a fold keeps must be true, or say that it may not be."""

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
    ["The user denied this operation.", "User rejected the tool call", '{"success": false, "reason": "read-only"}'],
)
def test_a_refused_edit_is_not_applied(answer):
    text = folded_after(("edit", RAISE, answer))
    assert f"--- lines 1-7 ---\n{SOURCE}" in text and "Edit of net.py: failed" in text


@pytest.mark.parametrize("answer", ["Updated orders/rejected.py.", "Updated:\n1  raise Denied('not allowed')"])
def test_a_refusals_words_in_a_path_or_in_code_are_no_refusal(answer):
    assert "--- lines 1-7 ---\nTIMEOUT = 99" in folded_after(("edit", RAISE, answer))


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
