"""The Claude Code hook. It never runs, wraps, approves or denies a command.

After a command, it replaces the output that the model sees. Claude Code allows that only if the command succeeded, and
failing test runs are where most is saved. So a lone test, build or lint command first gets `|| echo "Exit code $?"`.
The command itself stays in front, where the user's permission rules match it as before.
"""

import json
import os
import re
import sys
from pathlib import Path

from ctxfold.actions.shell import pipelines
from ctxfold.shell.claude_settings import REPORT_EXIT, Json, may_report_exit
from ctxfold.shell.output import MAX_HELD, shorten

_SUFFIX = f" || {REPORT_EXIT}"
_EXIT_LINE = re.compile(r"Exit code \d+\s*\Z")
_INLINE_LIMIT = 30_000  # characters; Claude Code moves longer output to a file
# A rule that spells out a compound command or a redirection would stop matching once something is appended.
_PLAIN_COMMAND = re.compile(r"""(?:[\w ./:=@%+,*\[\]-]|'[^'\n]*'|"[^"\n$`\\]*")++""")
_CHECK = re.compile(
    r"""(?: pytest | unittest | tox | nox | jest | vitest | mocha | rspec | phpunit | ctest
          | ruff | mypy | pyright | pylint | flake8 | tsc | eslint | golangci-lint | rubocop
          | gcc | g\+\+ | clang | rustc | make | mvn | gradlew?
          | node\ --test
          | (?:cargo|go|dotnet|swift|mix)\ (?:test|build|check|clippy|vet|nextest)
          | (?:npm|pnpm|yarn|bun)\ (?:run\ )?(?:test|build|lint|check|typecheck)\S*
        )(?:\ |$)""",
    re.VERBOSE,
)
_INTERACTIVE = re.compile(r"\bwatch|--pdb\b|--trace\b|--interactive\b|--inspect")


def handle() -> None:
    """Answer the event on standard input. Printing nothing leaves the tool call as it is."""
    try:
        event = json.load(sys.stdin.buffer)
        if change := respond(event):
            print(json.dumps({"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **change}}))
    except Exception as error:
        print(f"ctxfold: hook skipped: {error!r}", file=sys.stderr)


def respond(event: Json) -> Json | None:
    if event["tool_name"] != "Bash" or event["tool_input"].get("run_in_background"):
        return None
    if event["hook_event_name"] == "PreToolUse":
        return _before(event["tool_input"], Path(os.getenv("CLAUDE_PROJECT_DIR") or event["cwd"]))
    if event["hook_event_name"] == "PostToolUse":
        return _after(event["tool_input"]["command"], event["tool_response"])
    return None


def _before(tool_input: Json, project: Path) -> Json | None:
    command = tool_input["command"].strip()
    if _is_lone_check(command) and may_report_exit(project):
        return {"updatedInput": {**tool_input, "command": command + _SUFFIX}}
    return None


def _is_lone_check(command: str) -> bool:
    if not _PLAIN_COMMAND.fullmatch(command) or _INTERACTIVE.search(command) or _is_ours(command):
        return False
    steps = [step for pipeline in pipelines(command) for step in pipeline.steps]
    return len(steps) == 1 and bool(_CHECK.match(" ".join((steps[0].program, *steps[0].arguments))))


def _is_ours(command: str) -> bool:
    """Output that is filtered already, or that was asked for whole."""
    return bool(re.search(r"\bctxfold\s+(?:run|show|filter)\b", command))


def _after(command: str, response: Json) -> Json | None:
    if _is_ours(command) or any(response.get(key) for key in ("isImage", "interrupted", "backgroundTaskId")):
        return None
    output = response["stdout"]
    if saved := response.get("persistedOutputPath"):  # `stdout` is then only the start
        if Path(saved).stat().st_size > MAX_HELD:
            return None
        output = Path(saved).read_text(encoding="utf-8", errors="replace")
    status = ""
    if command.endswith(_SUFFIX) and (exit_line := _EXIT_LINE.search(output)):
        # It goes first, as Claude Code itself reports a failure, and out of any filter's reach.
        status, output = exit_line[0].strip() + "\n", output[: exit_line.start()]
    shown = shorten(output, command.removesuffix(_SUFFIX))
    if shown == output and not status:
        return None
    if len(shown) <= _INLINE_LIMIT:
        response = {key: value for key, value in response.items() if not key.startswith("persistedOutput")}
    return {"updatedToolOutput": {**response, "stdout": status + shown}}
