"""Decides whether an agent can do without some of a file's line numbers.

One that miscounts would edit, comment on or break at the wrong line. So every tool must be known to take no line
number, and whatever is not listed here may take one.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ctxfold.caches import remembered
from ctxfold.history.actions.action import OWN_TOOLS
from ctxfold.history.actions.names import verb_in, words_of
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects.tools import is_web_tool, name_of

_LOOK_BACK = 100  # steps
_NUMBERED_EDIT = re.compile(r"@@ -\d+|\bsed [^|;&]{0,20}-\w*i\b[^|;&]{0,20}?['\" ]\d+(?:,\d+)? ?[acdis]")
_FILES = frozenset({"path", "paths", "file", "files", "filename", "filepath"})
_WORDS = """
    absolute relative dir directory notebook cell source old new string str text content contents replace all
    pattern glob include exclude ignore regex query search type output mode head limit max results pages
    command cmd args cwd workdir timeout ms shell bash session chars justification tokens filter
    url urls allowed blocked domains format prompt description title subject summary plan step explanation
    todos task id status priority active form owner metadata add blocks by question header label preview
    answers annotations notes subagent agent model name resume turns team skill tool thought reason message
    server uri cron delay seconds
"""
_PLAIN = _FILES.union(_WORDS.split())
"""What parameters are called that hold a file, a search, a command, an address, a plan or a question."""
_OF_A_READER = _PLAIN | {"offset", "start", "end", "range", "context", "view", "tail", "a", "b", "c"}
_WINDOW = re.compile(r"(?<=start)_?line|(?<=end)_?line|line_?(?=start|end|range)", re.I)
_PLACE = re.compile(r"(?:file|path|name)[>}]?:[<{]?line", re.I)
_BUILT_IN = re.compile(r"bash_\d|(?:local_)?shell$|tool_search|apply_patch$")


def can_spare_numbers(exchange: Exchange, transcript: Transcript, tools: str) -> bool:
    """Whether no tool takes a line number, and no call so far has used one. `tools` are the definitions, as JSON.

    Calls say nothing of tools that were never called. So without definitions only Claude Code's count, whose
    transcripts hold none.
    """
    call = exchange.call
    is_claude_code = call.name in ("Read", "Edit", "Write") and "file_path" in call.values
    if not (call.id and (_work_by_text(tools) if tools else is_claude_code)):
        return False
    steps = transcript.steps[max(exchange.step - _LOOK_BACK, 0) : exchange.step]
    earlier = [one for step in steps for one in step.exchanges if one.call.name not in OWN_TOOLS]
    if any(one.command and _NUMBERED_EDIT.search(one.command, 0, 500) for one in earlier):
        return False
    return bool(tools) or all(_takes_no_line(one.call.name, tuple(_keys(one.call.values))) for one in earlier)


@remembered()
def _work_by_text(definitions: str) -> bool:
    """Whether one of these tools edits by quoting text, and none can take a line number. An agent that only reads may
    well be there to cite lines."""
    tools = json.loads(definitions)
    quoting = (_words(_parameters(tool)) >= {"old", "new"} or _takes_patches(tool) for tool in tools)
    return all(map(_is_known, tools)) and any(quoting)


def _is_known(tool: Mapping[str, Any]) -> bool:
    if is_web_tool(tool) or _BUILT_IN.match(str(tool.get("type"))) or _takes_patches(tool):
        return True
    if not (_has_parameters(tool) and _takes_no_line(name_of(tool) or "", tuple(_parameters(tool)))):
        return False
    return not any(_PLACE.search(str(part.get("description"))) for part in _schemas(tool))


@remembered()
def _takes_no_line(name: str, keys: tuple[str, ...]) -> bool:
    verb = verb_in(name)
    if verb in ("read", "search"):  # a miscount would only shift the window
        return all(_are_among(_OF_A_READER, _WINDOW.sub("", key)) for key in keys)
    words = _words(keys)
    # What else is given a file and some text, such as a comment, may name a line in that text.
    may_cite = not words.isdisjoint(_FILES) and not words <= _FILES | {"name"}
    is_understood = not may_cite or verb in ("write", "move") or words >= {"old", "new"} or "cell" in words
    return is_understood and all(_are_among(_PLAIN, key) for key in keys)


def _takes_patches(tool: Mapping[str, Any]) -> bool:
    """Whether a tool takes patches in OpenAI's format, which unlike a unified diff has no line numbers."""
    is_described = name_of(tool) == "apply_patch" and "*** Begin Patch" in json.dumps(tool)
    return is_described or tool.get("type") == "apply_patch"


def _are_among(known: frozenset[str], key: str) -> bool:
    return key.isascii() and bool(words := words_of(key)) and known.issuperset(words)


def _words(keys: Iterable[str]) -> set[str]:
    return {word for key in keys for word in words_of(key)}


def _schemas(schema: Any) -> Iterator[Mapping[str, Any]]:
    """Every object in a definition, at any depth and in any provider's shape."""
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _schemas(part)


def _has_parameters(schema: Any) -> bool:
    return any(isinstance(part.get("properties"), dict) or "$ref" in part for part in _schemas(schema))


def _parameters(tool: Mapping[str, Any]) -> Iterator[str]:
    """The names of a tool's parameters that take a free value. For a list of objects, those of their fields."""
    for part in _schemas(tool):
        properties = part.get("properties")
        for key, schema in properties.items() if isinstance(properties, dict) else ():
            is_choice = isinstance(schema, dict) and ("enum" in schema or schema.get("type") == "boolean")
            if not (is_choice or _has_parameters(schema)):
                yield str(key)


def _keys(arguments: dict[str, Any]) -> Iterator[str]:
    """Like `_parameters`, for the arguments of a call."""
    for part in _schemas(arguments):
        for key, value in part.items():
            if not isinstance(value, bool) and next(_schemas(value), None) is None:
                yield str(key)
