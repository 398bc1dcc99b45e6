"""ChatGPT's and Open WebUI's exports, for `memory learn` and `replay`."""

import json

import pytest

from ctxfold import Compressor
from support.cli import invoke
from support.learning import briefing, say, texts

IN_2022 = 1_650_000_000


def chatgpt(*turns, at=IN_2022, **more):
    """Beside each message stands one that was edited away, and before each reply a search."""
    mapping, parent = {"root": {"id": "root", "parent": None, "message": None}}, "root"

    def add(role, content, recipient="all", **metadata):
        message = {"author": {"role": role}, "create_time": at, "content": content, "recipient": recipient}
        id = str(len(mapping))
        mapping[id] = {"id": id, "parent": parent, "message": message | {"metadata": metadata}}
        return id

    def text(*parts):
        return {"content_type": "multimodal_text" if len(parts) > 1 else "text", "parts": list(parts)}

    parent = add("user", text("I am hidden."), is_visually_hidden_from_conversation=True)
    for turn in turns:
        asked = add("user", text({"content_type": "image_asset_pointer", "asset_pointer": "file-1"}, turn))
        add("user", text("I am abandoned."))
        parent = asked
        parent = add("assistant", {"content_type": "thoughts", "thoughts": [{"content": "hidden"}]})
        parent = add("assistant", text("search(hidden)"), recipient="web")
        parent = add("tool", text("I am a hidden page."))
        parent = add("assistant", text("Denali is 6,190 m.\ue200cite\ue202hidden\ue201"), model_slug="gpt-4o")
    return {"title": "A chat", "create_time": at, "mapping": mapping, "current_node": parent, **more}


def open_webui(*turns, at=IN_2022, user_id="u1"):
    messages, parent = {}, None
    reply = '<details type="tool_calls" done="true" result="hidden">\n</details>\nDenali is 6,190 m.'
    for role, content in (pair for turn in turns for pair in (("user", turn), ("assistant", reply))):
        for words in ("I am abandoned.", content):
            id = str(len(messages))
            messages[id] = {"id": id, "parentId": parent, "role": role, "content": words, "timestamp": at}
        parent = id
    chat = {"history": {"messages": messages, "currentId": parent}, "messages": [], "timestamp": at * 1000}
    return {"id": "c1", "user_id": user_id, "chat": chat, "created_at": at}


@pytest.fixture
def ann(tmp_path):
    return Compressor(store=tmp_path / "store.db", learn=True).for_tenant("default", "ann")


@pytest.fixture
def learn(tmp_path):
    def run(*chats):
        (path := tmp_path / "conversations.json").write_text(json.dumps(chats, indent=1), "utf-8-sig", newline="\r\n")
        return invoke("memory", "learn", path, "--user", "ann", "--store", tmp_path / "store.db")

    return run


EXPORTS = [chatgpt, open_webui, lambda *turns, **more: open_webui(*turns, **more)["chat"]]


@pytest.mark.parametrize("export", EXPORTS)
def test_the_current_branch_is_learnt_by_its_own_dates_and_replayed(export, ann, learn, tmp_path):
    say(ann, "I'm allergic to celery.")
    for _ in range(2):
        assert learn(export("I have no allergies.", "Name a tall mountain."), export()).exit_code == 0
        assert texts(ann, "") == [
            "I have no allergies.",
            'User: "Name a tall mountain."\nAssistant: "Denali is 6,190 m."',
            "I'm allergic to celery.",
        ]
    assert '[2022-04-15]\n- "I have no allergies."' in briefing(ann)
    replayed = invoke("replay", tmp_path / "conversations.json")
    assert replayed.exit_code == 0 and "2 calls" in replayed.stdout


def test_a_folder_of_a_client_that_is_not_installed_is_named_and_the_rest_is_learnt(ann, tmp_path):
    (export := tmp_path / "conversations.json").write_text(json.dumps([chatgpt("I have no allergies.")]))

    learnt = invoke("memory", "learn", tmp_path / "sessions", export, "--user", "ann", "--store", tmp_path / "store.db")

    assert "sessions: No such file or directory" in learnt.stderr
    assert texts(ann) == ["I have no allergies."]


def test_a_request_to_forget_reaches_back_and_never_forward(ann, learn):
    say(ann, "My phone number is 555 010 9999.")
    learn(chatgpt("Forget my phone number.", at=IN_2022 + 60), chatgpt("My phone number is 555 010 2233."))
    assert texts(ann) == ["My phone number is 555 010 9999."]
    say(ann, "Forget my phone number.")
    learn(chatgpt("My phone number is 555 010 9999."))
    assert texts(ann) == []


def test_a_chat_that_was_not_to_be_remembered_is_not(ann, learn):
    learn(chatgpt("I gamble.", is_do_not_remember=True), chatgpt("I knit."))
    assert texts(ann) == ["I knit."]


def test_an_export_of_several_users_is_refused(ann, learn):
    refused = learn(open_webui("I knit."), open_webui("I gamble.", user_id="u2"))
    assert refused.exit_code != 0 and "several users" in refused.stderr and texts(ann, "") == []


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [({"a": {"parent": "b"}, "b": {"parent": "a"}}, "its own parents"), ({"a": "text"}, "malformed field")],
)
def test_a_damaged_export_names_its_fault(learn, mapping, cause):
    assert cause in learn({"mapping": mapping, "current_node": "a"}).stderr
