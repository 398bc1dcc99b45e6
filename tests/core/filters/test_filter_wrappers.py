"""What harnesses put around output, and what callers put around commands."""

import json

import pytest

from ctxfold import filter_output
from ctxfold.history.actions.envelope import unwrap
from ctxfold.history.actions.shell.parser import Command, command_of
from ctxfold.history.actions.shell.reads import files_printed

CODEX = "Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 1\nOriginal token count: 9\nOutput:\n"
WRAPPERS = {
    "codex header": (lambda body: CODEX + body, 1),
    "codex json": (lambda body: json.dumps({"output": body, "metadata": {"exit_code": 1}}), 1),
    "returncode": (lambda body: f"<returncode>1</returncode>\n<output>\n{body}</output>", 1),
    "exit code": (lambda body: f"Exit code 1\n{body}", 1),
    "trailer": (lambda body: f"{body}\n[The command completed with exit code 1.]", 1),
    "mcp": (lambda body: json.dumps({"content": [{"type": "text", "text": body}], "isError": True}), None),
    "mcp repr": (
        lambda body: f"meta=None content=[TextContent(type='text', text={body!r}, annotations=None)] isError=True",
        None,
    ),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_output_is_filtered_inside_its_envelope_and_still_shows_the_failure(recorded, name):
    wrap, exit_code = WRAPPERS[name]
    output, command = recorded("pytest")
    assert (unwrap(wrap(output)).body, unwrap(wrap(output)).exit_code) == (output, exit_code)
    text = filter_output(wrap(output), command).text
    assert "route_sorts" not in text
    assert "\nE   assert 41 == 42\n" in text
    assert unwrap(text).exit_code == 1 if exit_code else text.startswith("isError: true\n")


@pytest.mark.parametrize("name", WRAPPERS)
def test_file_text_keeps_its_envelope(recorded, name):
    wrapped = WRAPPERS[name][0](recorded("pytest")[0])
    assert filter_output(wrapped, "cat a.txt").text == wrapped


def test_line_numbers_count_the_header(recorded):
    output, command = recorded("bats")
    assert "[lines 7-36 cut: passing tests]" in filter_output(CODEX + output, command).text


def test_blocks_with_more_than_text_are_no_envelope():
    text = json.dumps([{"type": "text", "text": "a"}, {"type": "image", "data": "AA=="}])
    assert unwrap(text).body == text


@pytest.mark.parametrize(
    "command",
    ["cd app && grep -rn e .", "bash -lc 'rg -n e'", "LC_ALL=C timeout 5 grep -rn e . 2>&1 | tail -50", "uv run rg e"],
)
def test_a_program_is_found_behind_launchers(recorded, command):
    assert filter_output(recorded("grep")[0], command).text == filter_output(*recorded("grep")).text


@pytest.mark.parametrize(
    ("arguments", "command"),
    [
        ({"command": "ls -l"}, "ls -l"),
        ({"cmd": ["bash", "-lc", "ls | wc"]}, "ls | wc"),
        ({"Command": ["grep", "two words"]}, "grep 'two words'"),
        ({"command": "view", "path": "a.py"}, None),
        ({"command": 3, "query": "a"}, None),
    ],
)
def test_command_of(arguments, command):
    assert command_of(arguments) == command


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("cd src && sed -n '1,5p' a.py; head -n 3 '../b c.py'", ["src/a.py", "b c.py"]),
        ("git show HEAD:a.py", ["a.py"]),
        ("sed -i s/a/b/ a.py", []),
        ("cat a.py | wc -l", []),
        ("cat > a.py <<'END'\ncat b.py\nEND", []),
    ],
)
def test_files_read(command, files):
    assert files_printed(Command(command).printing) == files


@pytest.mark.parametrize("pipe", ["|\n", "| \r\n  ", "|& # the first ones\n\n", "| \\\n"])
def test_a_pipeline_goes_on_after_a_line_that_ends_in_a_pipe(pipe):
    pipelines = Command(f"cat a.py {pipe}sort\nls |").pipelines
    assert [[step.program for step in steps] for steps in pipelines] == [["cat", "sort"], ["ls"]]
