"""Decides whether a read keeps a number on every line."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ctxfold.actions.gutters import addresses_lines, parameters_in
from ctxfold.dialects.tools import name_of
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.transcript import Transcript

_LOOK_BACK = 100  # steps
_NUMBERED_EDIT = re.compile(r"@@ -\d+|:start_line:|\bsed [^|;&]{0,20}-\w*i\b[^|;&]{0,20}?['\" ]\d+(?:,\d+)? ?[acdis]")
_BUILT_IN_EDITOR = re.compile(r"text_editor_\d")  # Anthropic's has no schema, and inserts by line


def needs_every_number(read: Exchange, transcript: Transcript, offered: Sequence[Mapping[str, Any]]) -> bool:
    """An agent that miscounts a line would edit the wrong one, so any sign of editing by number settles it."""
    if read.command is not None or not read.call.id:
        return True  # it asked for the numbers, or its tools are described only in prose
    if "editor" in read.call.name.lower() or any(map(_edits_by_number, offered)):
        return True
    earlier = (one for step in transcript.steps[max(read.step - _LOOK_BACK, 0) : read.step] for one in step.exchanges)
    return any(map(_edited_by_number, earlier))


def _edits_by_number(tool: Mapping[str, Any]) -> bool:
    name = name_of(dict(tool)) or ""
    return bool(_BUILT_IN_EDITOR.match(str(tool.get("type")))) or addresses_lines(name, parameters_in(tool))


def _edited_by_number(exchange: Exchange) -> bool:
    if exchange.kind not in ("edit", "other"):
        return False
    return addresses_lines(exchange.call.name, exchange.values) or bool(
        _NUMBERED_EDIT.search(exchange.call.arguments, 0, 500)
    )
