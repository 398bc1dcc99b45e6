import json

import pytest

from ctxfold import Compressor, filter_output
from ctxfold.history.actions.action import Action
from ctxfold.history.actions.names import asks_user
from ctxfold.providers.dialects import Call
from support.conversation import Conversation, source_file

RECORDS = json.dumps([{"id": n, "name": f"crate {n}", "open": n % 2 == 0} for n in range(40)], indent=2)


def action(name, /, **values):
    return Action(Call("1", name, json.dumps(values)))


def shell(command):
    return action("bash", command=command)


def shown(name, arguments, *results, **settings):
    talk = Conversation(Compressor(store="memory", **settings)).user("Look.")
    for result in results:
        talk.call(name, arguments, result)
    return talk.send().messages[-1]["content"]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("find_in_file", {"path": "net.py", "text": "timeout"}, "search"),
        ("searchFileContent", {"file": "net.py", "content": "timeout"}, "search"),
        ("translate", {"path": "net.py", "text": "timeout"}, "other"),
        ("run_linter", {"path": "net.py", "content": "x = 1"}, "other"),
        ("rename_file", {"path": "net.py", "new_name": "web.py"}, "other"),
        ("get_file_info", {"path": "net.py"}, "other"),
        ("api_get", {"path": "/v1/orders"}, "other"),
        ("read_latest_file", {"path": "net.py"}, "read"),
        ("mcp__test-runner__get_pull_request_file", {"filePath": "net.py"}, "read"),
        ("readfile", {"filename": "net.py"}, "read"),
        ("read_multiple_files", {"paths": ["a.py", "b.py"]}, "read"),
        ("str_replace_editor", {"command": "view", "path": "net.py"}, "read"),
        ("save_note", {"path": "a.md", "text": "hi"}, "edit"),
        ("schreibe_datei", {"path": "a.md", "content": "hi"}, "other"),
        ("compare_file", {"path": "a.md", "content": "hi"}, "other"),
        ("create_pull_request_review_comment", {"path": "a.py", "body": "Rename this."}, "other"),
        ("edit_file", {"path": "a.py", "edits": [{"oldText": "a", "newText": "b"}], "dryRun": True}, "other"),
        ("edit_file", {"path": "a.py", "edits": [{"oldText": "a", "newText": "b"}], "dryRun": False}, "edit"),
        ("bash", {"command": "git show v1:a.py"}, "run"),
        ("find_and_replace", {"path": "a.md", "find": "a", "replace": "b"}, "edit"),
        ("Skill", {"skill": "deploy"}, "skill"),
        ("mcp__kit__load_skill", {"name": "deploy"}, "skill"),
        ("Read", {"file_path": ".claude/skills/deploy/SKILL.md"}, "skill"),
        ("bash", {"command": "cat skills/deploy/SKILL.md"}, "skill"),
        ("list_skills", {"team": "ops"}, "other"),
        ("get_employee_skills", {"name": "Zoe"}, "other"),
        ("write_file", {"path": "deploy/SKILL.md", "content": "Step 1"}, "edit"),
        ("bash", {"command": "cd src\nsudo rg -n tenant"}, "search"),
        ("bash", {"command": "pytest | tee run.log"}, "run"),
        ("bash", {"command": "cat >&2 <<'END'\nUsage: deploy\nEND"}, "run"),
        ("bash", {"command": "cat a.py >& copy.py"}, "run"),
    ],
)
def test_kind(name, values, kind):
    assert action(name, **values).kind == kind


@pytest.mark.parametrize(
    "command",
    [
        "sed -i s/a/b/ shop/cart.py",
        "sed -E -i 's/(a)/b/' shop/cart.py",
        "sed -i '' -e s/a/b/ -e s/c/d/ other.py shop/cart.py",
        "sed --in-place=.bak s/a/b/ shop/*.py",
        "cd shop && perl -0pi -e 's/a/b/' cart.py",
        "sudo -u web cp /tmp/new.py /srv/app/shop/cart.py",
        "cp /tmp/cart.py shop/",
        "sort new.py | tee shop/cart.py > /dev/null",
        "cat > /tmp/n.py <<'END'\nx = 1\nEND\ncp /tmp/n.py shop/cart.py",
        "cat > shop/cart.py <<END\nhome = '$HOME'\nEND",
        "echo x >> shop/cart.py",
        "generate >& shop/cart.py",
        "bash -c 'generate > shop/cart.py'",
        "rm -rf shop",
        "docker compose exec -T web sed -i s/a/b/ /app/shop/cart.py",
        "ssh build 'cd /srv && git pull'",
        "(cd docs && make); cp new.py shop/cart.py",
        "git -C . checkout main",
        "grep -rl a . | xargs sed -i s/a/b/",
        "find . -name '*.py' -exec sed -i s/a/b/ {} +",
        'for f in shop/*.py; do sed -i s/a/b/ "$f"; done',
        "uv run ruff format",
        "python - <<'END'\nopen('shop/cart.py', 'w').write('')\nEND",
        'pwsh -Command "Set-Content shop\\cart.py x"',
    ],
)
@pytest.mark.sampled
def test_after_a_change_that_cannot_be_followed_the_old_text_is_not_shown_as_current(command):
    talk = Conversation(Compressor(store="memory")).user("Fix the cart.").read("shop/cart.py", source_file("cart", 6))
    talk.call("bash", {"command": command}, "").use("ctx_compress", {"notes": "Changed."})
    talk.send()
    assert "cart adjustment 3" not in talk.text or "may have changed" in talk.text


@pytest.mark.parametrize(
    "command",
    [
        "cp shop/cart.py /tmp/backup.py",
        "sed -n 1,5p shop/cart.py 2>&1 > /dev/null",
        "echo 'cp a shop/cart.py; git checkout .'",
        "git checkout -b fix",
        "docker exec web cat shop/cart.py",
        "git commit -m 'merge and restore'",
        "ruff format --check",
        "sed -i s/a/b/ tests/cart.py",
        "cat > notes.md <<'END'\nrm shop/cart.py\nEND",
        "cat > shop/cart.py <<'END'\nx = '$HOME'\nEND",
    ],
)
def test_commands_that_leave_no_doubt(command):
    assert not shell(command).overwrites("shop/cart.py")


@pytest.mark.parametrize(
    ("command", "stretch"),
    [
        ("cat 'a b.py'", (1, True)),
        ("cd src && nl -ba a.py | sed -n '40,80p'", (40, False)),
        ("tail -n +7 a.py | head -3", (7, False)),
        ("tail -5 a.py", (None, False)),
        ("powershell.exe -NoProfile -Command Get-Content -Raw src\\a.py", (1, True)),
        ("sed -n '1,5p;40,45p' a.py", None),
        ("sed s/a/b/ a.py", None),
        ("cat a.py; git status", None),
        ("git show HEAD~3:a.py", None),
    ],
)
def test_which_lines_a_command_prints(command, stretch):
    assert shell(command).stretch == stretch


@pytest.mark.parametrize(
    "command",
    [
        "Get-Content f | Out-String",
        "(gc crates.dat -Raw)",
        "[IO.File]::ReadAllText('C:\\data\\crates')",
        '"C:\\Program Files\\PowerShell\\7\\pwsh.exe" -NoProfile -Command "Get-Content crates.json"',
        "cmd /c type crates.json",
        "ruby -e 'puts File.read(ARGV[0])' crates",
        "python3 - <<'END'\nwith open(name) as f:\n    print(f.read())\nEND",
        "iconv -t utf8 crates.json",
        "./my-viewer data/crates.json",
    ],
)
def test_what_may_be_a_file_stays_exact(command):
    assert filter_output(RECORDS, command).text == RECORDS


@pytest.mark.parametrize(
    "command", ["curl https://example.org/crates.json", "./export --config=app.json", "jq . a.json"]
)
def test_what_is_known_to_be_output_is_compacted(command):
    assert len(filter_output(RECORDS, command).text) < len(RECORDS) / 2


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("blob", {"key": "config/crates.json"}), ("zeige", {"path": "crates"}), ("python", {"code": "open(n).read()"})],
)
def test_what_an_unknown_tool_may_have_read_from_a_file_stays_exact(name, arguments):
    assert shown(name, arguments, RECORDS) == RECORDS


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_latest_file", {"path": "specs/api.md"}),
        ("get_pull_request_file", {"number": 4, "path": "specs/api.md"}),
        ("list_sections", {"file": "C:\\work\\specs\\api.md"}),
        ("shell", {"command": "cat api.md", "workdir": "/work/specs"}),
        ("shell", {"command": "git show v1:specs/api.md"}),
        ("get_file_contents", {"owner": "acme", "repo": "shop", "path": "specs/api.md"}),
    ],
)
def test_protected_paths_hold_for_any_tool(name, arguments):
    text = source_file("api")
    assert shown(name, arguments, text, text, protected_paths="specs/*") == text
    assert "same as in" in shown(name, arguments, text, text, protected_paths="other/*")


def test_only_a_tool_that_asks_the_user_speaks_for_them():
    asking = ["ask_user", "AskUserQuestion", "mcp__ui__ask_followup_question", "request_user_input", "askHuman"]
    others = ["get_task_users", "mask_user_data", "sanitize_user_input", "ask_user_database", "mcp__forum__question"]
    assert [name for name in asking + others if asks_user(name)] == asking


def test_a_subshell_keeps_its_folder_to_itself():
    assert shell("cd src; (cd lib && cat a.py); cat b.py").paths == ("src/lib/a.py", "src/b.py")


def test_two_repositories_do_not_share_a_file():
    assert action("get_file_contents", owner="acme", repo="shop", path="README.md").paths == ("acme/shop/README.md",)


@pytest.mark.parametrize(("command", "folder"), [("cd a && cd b", "a/b"), ("CD src", "src"), ("(cd a; make)", "")])
def test_the_folder_in_which_a_command_ends(command, folder):
    assert shell(command).moves_to == folder


def test_what_follows_an_inner_shell_stays_in_the_outer_folder():
    assert shell("bash -c 'cd web && make' | tee build.log").overwritten == ["build.log"]


@pytest.mark.parametrize("name", ["create_tasks", "assign_todos", "change_plan"])
def test_a_list_of_records_with_a_status_may_change_something(name):
    call = action(name, tasks=[{"title": "Refund 17", "status": "open"}])
    assert call.kind == "other" and not call.only_reads
