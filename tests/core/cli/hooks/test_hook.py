import json
import os
import re
import subprocess

import pytest

from ctxfold.cli.hooks import claude_code
from ctxfold.cli.hooks.originals import original
from support.cli import invoke

SUFFIX = ' || echo "Exit code $?"'
THEIRS = {
    "model": "größer",
    "permissions": {"allow": ["Bash(pytest *)"], "deny": ["Bash(rm *)"]},
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "audit"}]}]},
}


def respond(event):
    answer = claude_code.respond(event)
    return answer and {key: value for key, value in answer["hookSpecificOutput"].items() if key != "hookEventName"}


@pytest.fixture
def event(claude_settings, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    invoke("hook", "install")

    def build(command, response=None, **tool_input):
        return {
            "hook_event_name": "PostToolUse" if response else "PreToolUse",
            "cwd": str(tmp_path),
            "tool_name": "Bash",
            "tool_input": {"command": command, **tool_input},
            "tool_response": response,
        }

    return build


def test_install_is_idempotent_backed_up_and_reversible(claude_settings):
    saved = b"\xef\xbb\xbf" + json.dumps(THEIRS, indent=4).replace("\n", "\r\n").encode()
    claude_settings.write_bytes(saved)
    claude_settings.chmod(0o640)
    assert "Installed" in invoke("hook", "install").stdout
    installed = claude_settings.read_bytes()
    assert "Already installed" in invoke("hook", "install").stdout
    assert claude_settings.read_bytes() == installed
    assert claude_settings.stat().st_mode & 0o777 == 0o640
    assert [backup.read_bytes() for backup in claude_settings.parent.glob("*.bak")] == [saved]
    assert json.loads(installed)["permissions"]["allow"] == ["Bash(pytest *)", 'Bash(echo "Exit code $?")']
    assert "Removed" in invoke("hook", "uninstall").stdout
    assert json.loads(claude_settings.read_bytes()) == THEIRS
    assert "Not installed" in invoke("hook", "uninstall").stdout


def test_install_keeps_odd_text_and_says_if_hooks_are_off(claude_settings):
    claude_settings.write_text(json.dumps({"disableAllHooks": True, "note": "\ud83d"}))
    assert "disableAllHooks" in invoke("hook", "install").stderr
    assert json.loads(claude_settings.read_bytes())["note"] == "\ud83d"


def test_install_in_a_project_and_through_a_link(claude_settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke("hook", "install", "--project")
    assert not claude_settings.exists()
    (target := tmp_path / "dotfiles.json").write_text("")
    claude_settings.symlink_to(target)
    invoke("hook", "install")
    assert target.read_text() == (tmp_path / ".claude" / "settings.local.json").read_text()


@pytest.mark.parametrize("content", ['{"model": ', "[]", '{"hooks": []}', '{"permissions": {"allow": "Bash"}}'])
def test_settings_that_make_no_sense_are_left_alone(claude_settings, content):
    claude_settings.write_text(content)
    result = invoke("hook", "install")
    assert (result.exit_code, claude_settings.read_text()) == (1, content)
    assert str(claude_settings) in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        *(
            "pytest -q tests/a.py::test_b",
            "CI=1 npm run test:unit",
            "uv run pytest -k 'a && b'",
            "go test ./...",
            "make",
        ),
        *("cd api && pytest", "cd ~/api&&source .venv/bin/activate && pytest 2>&1", "ruff check . 2>&1 && mypy"),
    ],
)
def test_a_check_reports_its_exit_code_and_gets_no_permission_decision(event, command):
    assert respond(event(command, timeout=5)) == {"updatedInput": {"command": command + SUFFIX, "timeout": 5}}


@pytest.mark.parametrize(
    "command",
    [
        *("pytest > log", "pytest 2> log", "pytest < in", "pytest | tail", "pytest &", "pytest # note", "pytest \\"),
        *(
            "cd a || pytest",
            "pytest && ",
            "cd a && && pytest",
            "pytest; ls",
            "pytest\nls",
            "pytest $(cat x)",
            'pytest "`cat x`"',
            "pytest 'open",
        ),
        *("pytest --pdb", "jest --watchAll", "npm run dev", "rm -r pytest", "makeup", "ctxfold run --raw -- pytest"),
        *("pytest" + SUFFIX, ""),
    ],
)
def test_other_commands_run_as_typed(event, command):
    assert respond(event(command)) is None


def test_background_commands_are_left_alone(event, suite_output):
    assert respond(event("pytest", run_in_background=True)) is None
    assert respond(event("pytest -v", {"stdout": suite_output, "backgroundTaskId": "b1"})) is None


@pytest.mark.parametrize("rules", [{"deny": ["Bash(echo *)"]}, {"ask": ["Bash(echo:*)"]}])
def test_nothing_is_appended_that_a_rule_would_hold_up(event, tmp_path, rules):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"permissions": rules}))
    assert respond(event("pytest")) is None


@pytest.mark.parametrize("kind", ["allow", "ask", "deny"])
@pytest.mark.parametrize("rule", ["cd api && pytest -q 2>&1", "cd api && pytest:*", "cd * pytest *", "* 2>&1"])
def test_a_line_that_a_rule_names_as_a_whole_runs_as_typed(event, tmp_path, kind, rule):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"permissions": {kind: [f"Bash({rule})"]}}))
    assert respond(event("cd api && pytest -q 2>&1")) is None
    assert respond(event("cd web && make"))


def test_a_chain_runs_as_typed_if_the_sessions_own_rules_are_unknown(event, monkeypatch):
    monkeypatch.delenv("CLAUDE_PID")
    assert respond(event("cd api && pytest")) is None and respond(event("pytest"))


def test_nothing_is_appended_once_the_user_removes_our_rule(event, claude_settings):
    claude_settings.write_text("{}")
    assert respond(event("pytest")) is None


def test_output_is_filtered_whole_with_the_exit_code_first(event, suite_output, tmp_path):
    (saved := tmp_path / "saved.txt").write_text(suite_output + "Exit code 1\n")
    response = {"stdout": suite_output[:900], "stderr": "", "persistedOutputPath": str(saved)}
    shown = respond(event("pytest -v" + SUFFIX, response))["updatedToolOutput"]
    assert shown.keys() == {"stdout", "stderr"}
    assert shown["stdout"].startswith("Exit code 1\n")
    assert "1 failed, 199 passed" in shown["stdout"]
    assert original(re.search(r"ctxfold show (\w+)", shown["stdout"])[1]) == suite_output


@pytest.mark.parametrize("command", ["ctxfold show o0123456789ab", "ctxfold run --raw -- pytest -v", "cat out.txt"])
def test_retrieved_raw_and_file_text_are_not_filtered(event, suite_output, command):
    assert respond(event(command, {"stdout": suite_output})) is None


def test_the_installed_command_answers_and_never_blocks(event, claude_settings, tmp_path):
    command = json.loads(claude_settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    (tmp_path / "json.py").write_text("raise SystemExit('a module of the project was imported')")

    def hook(data):
        return subprocess.run(command, shell=True, input=data, cwd=tmp_path, text=True, capture_output=True, check=True)

    expected = {"hookEventName": "PreToolUse", "updatedInput": {"command": "pytest" + SUFFIX}}
    assert json.loads(hook(json.dumps(event("pytest"))).stdout) == {"hookSpecificOutput": expected}
    assert hook("not JSON").stdout == ""
