"""What the hook answers to each coding client. It never runs, wraps, approves or denies a command.

An answer of None leaves the tool call as it is.
"""

import json
import os
import re
import sys

from ctxfold.cli.hooks import claude_code
from ctxfold.cli.hooks.output import Json, is_ours, saved_output, shorten

_CODEX_ROOM = 9_900  # bytes; Codex cuts the middle out of a hook's text beyond 2,500 tokens of four bytes
_ROLLOUT_TAIL = 2**20
_GEMINI_ROOM = 39_000  # Gemini CLI itself cuts output to 40,000 characters
_GEMINI_FAILURE = re.compile(
    r"(?P<head>(?:<untrusted_context>\n)?Output: )(?P<output>.*)\n"
    r"(?P<tail>Exit Code: -?[1-9]\d*(?:\n(?:Signal|Background PIDs|Process Group PGID): [^\n]*)*"
    r"(?:\n</untrusted_context>)?)",
    re.S,
)


def handle(client: str = "claude") -> None:
    """Answer the event on standard input."""
    responders = {"claude": claude_code.respond, "codex": codex, "gemini": gemini_cli, "opencode": opencode}
    try:
        if answer := responders[client](json.load(sys.stdin.buffer)):
            print(json.dumps(answer))
    except Exception as error:
        print(f"ctxfold: hook skipped: {error!r}", file=sys.stderr)


def codex(event: Json) -> Json | None:
    """Codex runs hooks outside its sandbox. After a command, `continue: false` shows the model our text instead."""
    if (event["hook_event_name"], event["tool_name"]) != ("PostToolUse", "Bash") or not (run := _recorded_run(event)):
        return None
    output = seen = event["tool_response"]
    if seen.startswith("Warning: truncated output"):
        output = run.get("aggregated_output")
        if not output or "output truncated for persistence" in output:  # the rollout has only a part too
            return None
    size = len(seen.encode(errors="replace"))
    shown = _shorter(output, event["tool_input"]["command"], min(size, _CODEX_ROOM), cut_at=size)
    if shown is None:
        return None
    reason = f"Process exited with code {run['exit_code']}\nOutput:\n{shown}"
    return {"continue": False, "stopReason": "ctxfold shortened the output", "reason": reason}


def _recorded_run(event: Json) -> Json | None:
    """Our text also replaces the exit code, which only the rollout of Codex's session tells us."""
    if not event.get("transcript_path"):
        return None
    with open(event["transcript_path"], "rb") as rollout:
        rollout.seek(max(rollout.seek(0, os.SEEK_END) - _ROLLOUT_TAIL, 0))
        lines = rollout.read().split(b"\n")[1:-1]
    for line in reversed(lines):
        if event["tool_use_id"].encode() in line:
            payload = json.loads(line).get("payload", {})
            run: Json = payload.get("item", payload)
            if event["tool_use_id"] in (run.get("id"), run.get("call_id")) and isinstance(run.get("exit_code"), int):
                return run
    return None


def gemini_cli(event: Json) -> Json | None:
    """Gemini CLI passes a hook's replacement to the model as an error, so only a command that failed gets one."""
    is_shell = (event["hook_event_name"], event["tool_name"]) == ("AfterTool", "run_shell_command")
    content = event["tool_response"]["llmContent"] if is_shell and not event["tool_response"].get("error") else None
    if not (isinstance(content, str) and (failure := _GEMINI_FAILURE.fullmatch(content))):
        return None
    shown = _shorter(failure["output"], event["tool_input"]["command"], _GEMINI_ROOM)
    # This denies the model the long text. The command has run already.
    return {"decision": "deny", "reason": f"{failure['head']}{shown.rstrip()}\n{failure['tail']}"} if shown else None


def opencode(event: Json) -> Json | None:
    """OpenCode takes plugins in JavaScript. Ours hands over each shell command that has finished."""
    metadata, seen = event["metadata"], event["output"]
    if metadata.get("exit") is None:  # it was stopped, and the output ends with OpenCode's own words on that
        return None
    output = saved_output(metadata["outputPath"]) if metadata.get("truncated") else seen
    shown = _shorter(output, event["args"]["command"], len(seen.encode(errors="replace")))
    return {"output": shown} if shown else None


def _shorter(text: str | None, command: str, room: int, cut_at: int | None = None) -> str | None:
    """What to show in place of a command's output, or None to leave it."""
    if text is None or is_ours(command, text):
        return None
    shown = shorten(text, command, room=room, cut_at=cut_at or room)
    return None if shown == text else shown
