import datetime
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold import Compressor
from ctxfold.memory import transfer
from ctxfold.memory.notebook import new_note
from support.cli import ctxfold, invoke

DAY = datetime.date(2026, 1, 2)
BY_HAND = """\
# Team notes

<!-- Keep these short. -->

## Backend
- Money is in cents.
* Run the checks with:
  ```sh
  make check

  make lint
  ```
1. Queues are durable.
   - Even in staging.

We deploy on
Tuesdays.

Never commit:

- secrets
- build output

---
- Die Größe zählt.
"""
READ = [
    "Money is in cents.",
    "Run the checks with:\n```sh\nmake check\n\nmake lint\n```",
    "Queues are durable.\n- Even in staging.",
    "We deploy on\nTuesdays.",
    "Never commit:\n\n- secrets\n- build output",
    "Die Größe zählt.",
]


def memory(*arguments):
    result = invoke("memory", *arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def refused(*arguments):
    result = invoke("memory", *arguments)
    assert result.exit_code == 1
    return result.stderr


def texts(*options):
    return [json.loads(line)["text"] for line in memory("list", "--json", *options).splitlines()]


def test_a_notes_life_on_the_command_line(store_url):
    scope = ("--store", store_url, "--tenant", "acme")
    old = memory("add", "Packages come from npm.", *scope).strip()
    new = memory("add", "Packages come from pnpm.", "--replaces", old, "--pin", *scope).strip()
    [note] = Compressor(store=store_url).for_tenant("acme").memory.notes()
    assert memory("search", "package", *scope) == f"{new}  {note.date}  [cli, pinned]  Packages come from pnpm.\n"
    assert texts("--store", store_url) == []
    memory("pin", new, "--off", *scope)
    assert "[cli]" in memory("list", *scope)
    assert f"no note {old}" in refused("forget", old, *scope)
    memory("forget", new, *scope)
    assert texts(*scope) == []


def test_user_and_project_narrow_a_note(repository):
    memory("add", "Mine", "--user", "ana")
    memory("add", "Ours", "--project", repository)
    assert (texts(), texts("--user", "ana"), texts("--project", repository)) == ([], ["Mine"], ["Ours"])
    assert "is not a folder" in refused("list", "--project", repository / "absent")
    assert "ends with its own process" in refused("add", "Lost", "--store", "memory")


@pytest.mark.parametrize("name", ["notes.md", "notes.JSONL"])
@pytest.mark.sampled
def test_an_export_carries_everything_to_another_store(name, tmp_path):
    source, file, other = Compressor().memory, tmp_path / name, f"sqlite:///{tmp_path}/other.db"
    source.add("Use pnpm --> always.", pinned=True, source="a --> b", replaces=source.add("Use npm."))
    for text in READ:
        source.add(text)
    memory("export", file)
    assert memory("import", file, "--store", other) == "7 added, 0 already known, 0 out of date.\n"
    assert memory("import", file, "--store", other) == "0 added, 7 already known, 0 out of date.\n"
    assert set(Compressor(store=other).memory.notes()) == set(source.notes())
    assert memory("export", "--store", other) == memory("export")


@given(st.lists(st.text("ab -*#>`~1.:=<!\n\t[]", min_size=1, max_size=30).filter(str.strip), max_size=4))
@pytest.mark.slow
def test_markdown_keeps_any_text(given_texts):
    tidy = ["\n".join(line.rstrip() for line in text.strip().split("\n")) for text in given_texts]
    notes = [new_note(text, DAY, "api") for text in tidy]
    assert transfer.read(transfer.to_markdown(notes), markdown=True, today=DAY, source="import") == notes


@pytest.mark.parametrize(
    "saved",
    [BY_HAND, "\ufeff" + BY_HAND.replace("\n", "\r\n"), "\n\n" + BY_HAND.replace("\n", "  \n").replace(" ", "\xa0")],
    ids=["clean", "windows", "spaces"],
)
def test_markdown_written_by_hand(saved, tmp_path):
    (file := tmp_path / "notes.md").write_bytes(saved.encode())
    memory("import", file)
    assert texts() == READ


@pytest.mark.slow
def test_json_lines_as_other_programs_write_them():
    lines = '\ufeff{"Text": "One", "pinned": "TRUE", "date": "2026-01-02T09:00:00Z", "id": 7}\r\n\r\n'
    lines += '{"text": "Two", "source": null, "score": 1}'
    assert ctxfold("memory", "import", "-", "--format", "jsonl", stdin=lines.encode()).returncode == 0
    one, two = Compressor().memory.notes()
    assert (one.text, one.pinned, one.date, two.text, two.source) == ("One", True, DAY, "Two", "import")


def test_rewording_a_note_in_the_file_replaces_it(tmp_path):
    file = tmp_path / "notes.md"
    memory("add", "We deploy on Tuesdays.")
    for old, new in (("Tuesdays", "Fridays"), ("Fridays", "Tuesdays")):
        file.write_text(memory("export").replace(old, new))
        memory("import", file)
        assert texts() == [f"We deploy on {new}."]


def test_an_old_file_does_not_undo_a_later_change(tmp_path):
    then, now = Compressor(clock=lambda: 0).memory, Compressor().memory
    first = then.add("Use npm.")
    memory("export", tmp_path / "first.md")
    second = then.add("Use pnpm.", replaces=first)
    memory("export", tmp_path / "second.md")
    assert memory("import", tmp_path / "first.md") == "0 added, 0 already known, 1 out of date.\n"
    now.add("Use npm.", replaces=second)
    assert memory("import", tmp_path / "second.md") == "0 added, 0 already known, 1 out of date.\n"
    assert texts() == ["Use npm."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "Fine"}\n{"text": ', "line 2: Not valid JSON"),
        ("a.jsonl", b'{"text": "Fine"}\n\n{"note": "x"}', "line 3: text: Field required"),
        ("a.jsonl", b'[{"text": "x"}]', "line 1: Expected one JSON object"),
        ("a.jsonl", b'{"text": "x", "date": "01/02/2026"}', "date: write '01/02/2026' as YYYY-MM-DD"),
        ("a.md", b"- Fine\n- " + b"long " * 900, "line 2: The note has 4,499 characters"),
        ("a.md", b"- Fine <!-- ctxfold {pinned} -->", "line 1: Not valid JSON"),
        ("a.md", "- café".encode("cp1252"), "save it as UTF-8"),
        ("a.md", "- cafe".encode("utf-16-le"), "save it as UTF-8"),
        ("a.csv", b"text\nFine", "--format"),
    ],
    ids=range(9),
)
@pytest.mark.sampled
def test_a_faulty_file_imports_nothing(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert message in refused("import", tmp_path / name)
    assert texts() == []


def test_files_that_cannot_be_opened(tmp_path):
    assert "Cannot read" in refused("import", tmp_path / "absent.md")
    assert "Cannot write" in refused("export", tmp_path / "absent/notes.md")


def test_preview_shows_what_a_conversation_gets_and_why(repository):
    (repository / "AGENTS.md").write_text("Run make check before a commit.")
    memory("add", "Answer in British English.", "--pin")
    memory("add", "Stripe webhooks are idempotent.")
    memory("add", "Add nothing to the legacy folder.")
    prompt = "Add a Stripe webhook"
    block, _, reasons = memory("preview", prompt, "--project", repository).partition("\n\n")
    system = Compressor(project=repository).compress([{"role": "user", "content": prompt}]).messages[0]
    assert system["content"].strip() == block
    assert reasons.splitlines()[:-1] == [
        "in   Answer in British English.  (pinned)",
        "in   Stripe webhooks are idempotent.  (shares stripe, webhook)",
        "in   AGENTS.md  (whole)",
        "out  Add nothing to the legacy folder.  (too weak: shares add)",
    ]
    assert memory("preview", prompt, "--tenant", "other").startswith("Nothing would be injected.")
