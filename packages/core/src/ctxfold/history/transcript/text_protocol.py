"""Agents that write their calls as text and get the output back as a user message.

Both halves must have the shape: a person who pastes a log after being told to run a command is still a person.
"""

import ast
import json
import re

from ctxfold.history.actions import browser
from ctxfold.providers.dialects import Call

_OBSERVATION = re.compile(
    r"\s*(?:<(?:returncode|output|observation|tool_response|tool_result|tool_output|function_results?)\b"
    r"|(?:observation|tool (?:output|result|response)|execution (?:result|output|logs)[^:\n]*|exitcode):"
    r"|call id: \S+\s*\n|\[\w[^\]\n]*\] Result:|[^\n<]{0,60}<command>)",
    re.I,
)
_LABEL = re.compile(
    r"\s*(?:(?:command|code|function|shell|search|tool) )?(?:output|results?|response|stdout|error):", re.I
)
_TO_A_PERSON = re.compile(r"\b(?:you|your|please|paste)\b|\?\s*\Z|(?:^|[.!:\n][^\S\n]*)(?:run|try|execute|use)\b", re.I)
_TO_ITSELF = re.compile(r"\b(?:I|let me|let's|thought)\b", re.I)
_LISTED_CALLS = re.compile(r"^Calling tools:\n(\[(?:(?!^Calling tools:\n).)*\])\s*\Z", re.M | re.S)
_FUNCTION = re.compile(r"^(?:\w+: *)?([A-Za-z_][\w.]{2,60})\((.*)\)\s*\Z", re.M)
_SHELL_PROMPT = re.compile(r"\(Current directory: [^\n]*\)\s*bash-\$\s*\Z")
_REACT = re.compile(
    r"^\**(?:Action|ACTION) ?\d*\**:\** *(\w(?:[^\n]*[^ \r\n])?)[ \r]*(?:\n+\**Action Input\**:\** *(.*))?$",
    re.M | re.S,
)
_FENCE = re.compile(r"^```(\w*+)[^\n]*\n(.*?)(\n```[ \t\r]*$|\Z)", re.M | re.S)
_LAST_TAG = re.compile(r"</([a-z]\w{2,40})>\s*\Z")
_PARAMETER = re.compile(r"<(\w+)(?:=(\w+))?>\n?(.*?)\n?(</\1>|\Z)", re.S)
_OBJECT = re.compile(r'\{\s*"')
_SCRIPTS = ("python", "py", "javascript", "js", "json", "sql")
_LONGEST_REPLY = 100_000


def looks_like_output(text: str) -> bool:
    return bool(_OBSERVATION.match(text) or _SHELL_PROMPT.search(text[-500:]))


def call_answered_by(reply: str, answer: str) -> tuple[Call, str] | None:
    """The call written in an assistant's reply and the prose before it, if `answer` is that call's output."""
    if browser.trees_in(answer) and browser.is_action(reply):
        return _call_in(reply[-_LONGEST_REPLY:]) or (Call("", "browser", reply.strip().rpartition("\n")[2]), reply)
    certain = looks_like_output(answer)
    if len(reply) > _LONGEST_REPLY or not (certain or _LABEL.match(answer)):
        return None
    found = _call_in(reply)
    return found if found and (certain or _is_for_a_program(reply, found[1])) else None


def _is_for_a_program(reply: str, prose: str) -> bool:
    """People write "Output:" too, but in answer to a reply that speaks to them or presents the code to them."""
    if "```" not in reply:
        return not _TO_A_PERSON.search(prose[-200:]) or not _FUNCTION.search(reply[-2_000:])
    presents = prose.rstrip().endswith((":", "：")) and not _TO_ITSELF.search(prose)
    return reply.rstrip().endswith("```") and not presents and not _TO_A_PERSON.search(prose)


def _listed_call(text: str) -> Call:
    """smolagents writes its calls as a Python literal. One result answers them all."""
    try:
        (function,) = (call["function"] for call in ast.literal_eval(text))
        given = function["arguments"]
        return Call("", str(function["name"]), json.dumps(given if isinstance(given, dict) else {"code": given}))
    except (ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
        return Call("", "tools", text)


def _call_in(reply: str) -> tuple[Call, str] | None:
    if listed := _LISTED_CALLS.search(reply):
        return _listed_call(listed[1]), reply[: listed.start()]
    if react := _REACT.search(reply):
        name, _, inline = react[1].partition("[")
        return Call("", name[:60], (react[2] or inline.removesuffix("]")).strip()), reply[: react.start()]
    end = _LAST_TAG.search(reply) if reply.rstrip().endswith(">") else None
    if end and (tag := re.search(rf"<({end[1]})(?:=([\w.-]+))?>(.*)", reply[: end.start()], re.S)):
        values = {name or kind: value for kind, name, value, closed in _PARAMETER.findall(tag[3]) if closed}
        return Call("", tag[2] or tag[1], json.dumps(values) if values else tag[3].strip()), reply[: tag.start()]
    if fences := [fence for fence in _FENCE.finditer(reply) if fence[3]]:
        language, code, _ = fences[-1].groups()
        values = {"code" if language in _SCRIPTS else "command": code}
        return Call("", language or "bash", json.dumps(values)), reply[: fences[-1].start()]
    if bare := _OBJECT.search(reply) if reply.rstrip().endswith("}") else None:
        return Call("", "action", reply[bare.start() :].strip()), reply[: bare.start()]
    if function := _FUNCTION.search(reply, max(len(reply) - 2_000, 0)):
        return Call("", function[1], function[2]), reply[: function.start()]
    return None
