"""Agents that write their calls as text and get the output back as a user message.

Both halves must have the shape: a person who pastes a log after being told to run a command is still a person.
"""

import json
import re

from ctxfold.dialects import Call

_OBSERVATION = re.compile(
    r"\s*(?:<(?:returncode|output|observation|tool_response|tool_result|tool_output|function_results?)\b"
    r"|(?:observation|tool (?:output|result|response)|execution (?:result|output|logs)[^:\n]*|exitcode):"
    r"|\[\w+[^\]\n]*\] Result:|[^\n<]{0,60}<command>)",
    re.I,
)
_SHELL_PROMPT = re.compile(r"\(Current directory: [^\n]*\)\s*bash-\$\s*\Z")
_REACT = re.compile(r"^\**Action ?\d*\**:\** *(\w[^\n]*?)[ \r]*(?:\n+\**Action Input\**:\** *(.*))?$", re.M | re.S)
_FENCE = re.compile(r"^```(\w*)[^\n]*\n(.*?)\n```[ \t\r]*$", re.M | re.S)
_TAG = re.compile(r"<([a-z]\w{2,40})(?:=([\w.-]+))?>(.*)</\1>\s*\Z", re.S)
_PARAMETER = re.compile(r"<(\w+)(?:=(\w+))?>\n?(.*?)\n?</\1>", re.S)
_OBJECT = re.compile(r'\{\s*"')
_SCRIPTS = ("python", "py", "javascript", "js", "json", "sql")
_LONGEST_REPLY = 100_000


def looks_like_output(text: str) -> bool:
    return bool(_OBSERVATION.match(text) or _SHELL_PROMPT.search(text[-500:]))


def call_answered_by(reply: str, answer: str) -> tuple[Call, str] | None:
    """The call written in an assistant's reply and the prose before it, if `answer` is that call's output."""
    if len(reply) > _LONGEST_REPLY or not looks_like_output(answer):
        return None
    if react := _REACT.search(reply):
        name, _, inline = react[1].partition("[")
        return Call("", name[:60], (react[2] or inline.removesuffix("]")).strip()), reply[: react.start()]
    if reply.rstrip().endswith(">") and (tag := _TAG.search(reply)):
        values = {name or kind: value for kind, name, value in _PARAMETER.findall(tag[3])}
        return Call("", tag[2] or tag[1], json.dumps(values) if values else tag[3].strip()), reply[: tag.start()]
    if fences := list(_FENCE.finditer(reply)):
        language, code = fences[-1].groups()
        values = {"code" if language in _SCRIPTS else "command": code}
        return Call("", language or "bash", json.dumps(values)), reply[: fences[-1].start()]
    if bare := _OBJECT.search(reply) if reply.rstrip().endswith("}") else None:
        return Call("", "action", reply[bare.start() :].strip()), reply[: bare.start()]
    return None
