"""The hooks of Codex, Gemini CLI and OpenCode, on events shaped as the real clients send them."""

import json
import re

import pytest

from ctxfold.cli.hooks.clients import codex, gemini_cli, opencode
from ctxfold.cli.hooks.originals import original
from support.cli import ctxfold, invoke

CUT = "Warning: truncated output (original token count: 9000)\n" + "test_totals.py::test_total PASSED\n" * 200


def original_of(shown):
    return original(re.search(r"ctxfold show (\w+)", shown)[1])


@pytest.mark.parametrize("client", ["codex", "Gemini", "opencode"])
def test_install_is_idempotent_and_reversible(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Installed" in invoke("hook", "install", client, "--project").stdout
    (file,) = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert client.lower() in file.parts[len(tmp_path.parts)] and "allow" not in file.read_text()
    assert "Already" in invoke("hook", "install", client, "--project").stdout
    assert "Removed" in invoke("hook", "uninstall", client, "--project").stdout
    assert not file.exists() or json.loads(file.read_text()) == {}
    file.write_text("// the user's own")
    for command in ("install", "uninstall"):
        assert invoke("hook", command, client, "--project").exit_code == 1
    assert file.read_text() == "// the user's own"


@pytest.fixture
def codex_event(tmp_path):
    def build(seen, **run):
        item = {"type": "CommandExecution", "id": "call_1", "aggregated_output": seen, "exit_code": 1, **run}
        records = [{"type": "session_meta"}, {"payload": {"item": item}}, {"payload": {"item": {"id": "call_10"}}}]
        (tmp_path / "rollout.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return {
            "hook_event_name": "PostToolUse",
            "tool_name": "Bash",
            "tool_use_id": "call_1",
            "tool_input": {"command": "pytest -v"},
            "tool_response": seen,
            "transcript_path": str(tmp_path / "rollout.jsonl"),
        }

    return build


@pytest.mark.slow
def test_codex_gets_the_exit_code_and_what_it_had_cut(codex_event, suite_output):
    event = codex_event(CUT, aggregated_output=suite_output)
    reason = json.loads(ctxfold("hook", "handle", "codex", stdin=json.dumps(event).encode()).stdout)["reason"]
    assert reason.startswith("Process exited with code 1\nOutput:\n") and original_of(reason) == suite_output


def test_codex_keeps_its_own_result_where_ours_would_say_less(codex_event, suite_output):
    assert codex(codex_event(suite_output, exit_code=None)) is None
    assert codex(codex_event(suite_output) | {"transcript_path": None}) is None
    assert codex(codex_event(CUT, aggregated_output=f"{CUT}... command output truncated for persistence")) is None


def test_rows_are_sampled_only_where_codex_had_cut_them(codex_event):
    rows = "id,shop,total\n" + "".join(f"{n},north,2.50\n" for n in range(1500))
    assert codex(codex_event(rows)) is None
    assert "[total, summed over all records: 3750.00]" in codex(codex_event(CUT, aggregated_output=rows))["reason"]


def test_gemini_cli_gets_an_error_only_for_a_failure(suite_output):
    def respond(status):
        response = {"llmContent": f"Output: {suite_output}\n{status}Process Group PGID: 7"}
        event = {"hook_event_name": "AfterTool", "tool_name": "run_shell_command", "tool_response": response}
        return gemini_cli(event | {"tool_input": {"command": "pytest -v"}})

    assert respond("") is None
    reason = respond("Exit Code: 1\n")["reason"]
    assert reason.endswith("]\nExit Code: 1\nProcess Group PGID: 7") and original_of(reason) == suite_output


def test_opencode_gets_the_whole_output_filtered_if_that_is_shorter(suite_output, tmp_path):
    def respond(seen, code=1):
        metadata = {"exit": code, "truncated": True, "outputPath": str(tmp_path / "saved")}
        return opencode({"args": {"command": "pytest -v"}, "output": seen, "metadata": metadata})

    (tmp_path / "saved").write_text(suite_output)
    assert original_of(respond(suite_output[-5_000:])["output"]) == suite_output
    assert respond(suite_output[-100:]) is None and respond(suite_output, code=None) is None
