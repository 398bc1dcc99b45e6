"""Claude Code lets a hook replace the output only of a command that succeeded, and failing runs save the most.

So a test, build or lint command first gets `|| echo "Exit code $?"`. The command itself stays in front, where the
user's permission rules match it as before.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from ctxfold.cli.hooks.output import MAX_HELD, Json, is_ours, saved_output, shorten
from ctxfold.errors import CtxfoldError

_REPORT_EXIT = 'echo "Exit code $?"'
_SUFFIX = f" || {_REPORT_EXIT}"
RULE = f"Bash({_REPORT_EXIT})"
EVENTS = ("PreToolUse", "PostToolUse")
PROJECT_FILE = ".claude/settings.local.json"

_MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
_PROFILES = Path("/Library/Managed Preferences")
_EXIT_LINE = re.compile(r"Exit code \d+\s*\Z")
_INLINE_LIMIT = 30_000  # characters; Claude Code moves longer output to a file
_PLAIN = r"""(?:(?!\ 2>&1)[\w ./:=@%+,*~\[\]-]|'[^'\n]*'|"[^"\n$`\\]*")++"""
_PART = re.compile(rf"({_PLAIN})(?: 2>&1 *)?")
_CHAIN = re.compile(rf"{_PART.pattern}(?:&&{_PART.pattern})*")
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


def user_file() -> Path:
    return Path(os.getenv("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "settings.json"


def read_settings(file: Path) -> Any:
    try:
        return json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise CtxfoldError(f"Cannot read {file}, so it was left as it is: {error}") from None


def respond(event: Json) -> Json | None:
    name, tool_input = event["hook_event_name"], event["tool_input"]
    if event["tool_name"] != "Bash" or tool_input.get("run_in_background") or name not in EVENTS:
        return None
    if name == "PreToolUse":
        change = _before(tool_input, Path(os.getenv("CLAUDE_PROJECT_DIR") or event["cwd"]))
    else:
        change = _after(tool_input["command"], event["tool_response"], event["cwd"])
    return change and {"hookSpecificOutput": {"hookEventName": name, **change}}


def _before(tool_input: Json, project: Path) -> Json | None:
    from ctxfold.history.actions.shell.parser import Command  # the other clients should not pay for loading it

    line = tool_input["command"].strip()
    if not _CHAIN.fullmatch(line) or _INTERACTIVE.search(line) or is_ours(line):
        return None
    parts = [part.strip() for part in _PART.findall(line)]
    steps = [step for pipeline in Command(line).printing for step in pipeline]
    is_check = any(_CHECK.match(" ".join((step.program, *step.arguments))) for step in steps)
    if is_check and all(parts) and _rules_allow_suffix(line, parts, project):
        return {"updatedInput": {**tool_input, "command": line + _SUFFIX}}
    return None


def _after(command: str, response: Json, folder: str) -> Json | None:
    if any(response.get(key) for key in ("isImage", "interrupted", "backgroundTaskId")):
        return None
    saved = response.get("persistedOutputPath")  # `stdout` is then only the start
    output = saved_output(saved) if saved else response["stdout"]
    if output is None or is_ours(command, output):
        return None
    status = ""
    if command.endswith(_SUFFIX) and (exit_line := _EXIT_LINE.search(output)):
        # It goes first, as Claude Code itself reports a failure, and out of any filter's reach.
        status, output = exit_line[0].strip() + "\n", output[: exit_line.start()]
        if re.search(r"(?:^|&&) *cd ", command):  # without the suffix, a failure would have undone it
            status += f"The shell is now in {folder}\n"
    shown = shorten(output, command.removesuffix(_SUFFIX), cut_at=_INLINE_LIMIT if saved else MAX_HELD)
    if shown == output and not status:
        return None
    if len(shown) <= _INLINE_LIMIT:
        response = {key: value for key, value in response.items() if not key.startswith("persistedOutput")}
    return {"updatedToolOutput": {**response, "stdout": status + shown}}


def _rules_allow_suffix(line: str, parts: list[str], project: Path) -> bool:
    """Rules are matched against each part of a line, which the suffix leaves alone, and against the whole of it."""
    files = [user_file(), user_file().with_name("remote-settings.json")]
    files += [project / ".claude/settings.json", project / PROJECT_FILE]
    files += [file for folder in _MANAGED for name in ("*.json", "*.d/*.json") for file in folder.glob(name)]
    permissions: list[Json] = [read_settings(file).get("permissions", {}) for file in files]
    allowed = [rule for rules in permissions for rule in rules.get("allow", [])]
    limits = [rule for rules in permissions for kind in ("deny", "ask") for rule in rules.get(kind, [])]
    if RULE not in allowed or any(_matches(rule, _REPORT_EXIT) for rule in limits):
        return False
    if [line] == parts:
        return True
    started_with = _rules_of_the_session()
    return started_with is not None and not any(
        _matches(rule, line) and not any(_matches(rule, part) for part in parts)
        for rule in (*allowed, *limits, *started_with)
    )


def _rules_of_the_session() -> list[str] | None:
    """Those on the client's command line. None if there may be some that cannot be read."""
    import subprocess  # few commands get this far

    if not (process := os.getenv("CLAUDE_PID")) or any(_PROFILES.glob("**/com.anthropic.claudecode.plist")):
        return None
    words = subprocess.run(["ps", "-ww", "-o", "args=", "-p", process], capture_output=True, text=True).stdout
    if not words or re.search(r"--(?:managed-)?settings\b", words):
        return None
    return re.findall(r"Bash\([^()]*\)", words)


def _matches(rule: str, command: str) -> bool:
    if not (found := re.fullmatch(r"Bash\((.*)\)", rule, re.S)):
        return False
    pattern = re.sub(r"[: ]\*$", "*", " ".join(found[1].split()))
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), " ".join(command.split())))
