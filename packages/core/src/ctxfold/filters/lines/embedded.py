"""Data inside other output: JSON after a notice or broken off, and YAML strings wrapped with backslashes."""

import re
from itertools import pairwise

from ctxfold.filters import Filtered
from ctxfold.filters.data import json_data
from ctxfold.filters.output import Line, Output, adjacent, replace, sections

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_LINE = re.compile(
    rf"[ \t]++(?:({_STRING}): )?((?:{_STRING}|-?\d[\d.eE+-]*+|true|false|null|\[\]|\{{\}}|[\]}}]),?|[\[{{])"
)
_JSON_BLOCK = re.compile(r"^[\[{]\Z"), re.compile(rf"^(?:{_JSON_LINE.pattern}|[\]}}])\Z")
_WRAPPED_STRING = re.compile(r'^[ -]*+[\w.-]++: "(?:[^"\\]++|\\.)*+\\\Z')
_CONTINUED = re.compile(r'^ ++(?:[^"\\]++|\\.)*+[\\"]\Z')
_MIN_LINES = 8


def compact_json(output: Output) -> bool:
    if "tests" in output.families or not ("{\n" in output.text or "[\n" in output.text):
        return False  # in a test run, the layout of a value is part of a comparison
    found = [_closed(block) for run in adjacent(output.editable()) for block in sections(run, _JSON_BLOCK)]
    blocks = [(block, new) for block in found if len(block) >= _MIN_LINES and (new := _tight(output, block))]
    if output.overflows(sum(len(new.text) for _, new in blocks)):
        return False
    changed = [new for block, new in blocks if replace(block, new.text)]
    output.lossy |= any(new.lossy for new in changed)
    return bool(changed)


def _closed(block: list[Line]) -> list[Line]:
    """From a bracket at the margin to the one that closes it, or to the last line that reads as JSON."""
    return next((block[:size] for size, line in enumerate(block, 1) if line.text in ("}", "]")), block)


def _tight(output: Output, block: list[Line]) -> Filtered | None:
    if not block[-1].indent:
        return json_data.compact(output.with_text("\n".join(line.text for line in block)))
    members = (member for line in block[1:] if (member := _JSON_LINE.fullmatch(line.text)))
    parts = [f"{one[1]}:{one[2]}" if one[1] else one[2] for one in members]
    if any(part[-1] not in ",[{" and following[0] not in "]}" for part, following in pairwise(parts)):
        return None  # without commas, values would run together
    return Filtered(block[0].text + "".join(parts))


def join_yaml_strings(output: Output) -> bool:
    """Put each wrapped YAML string on one line, so that escapes no longer split its words."""
    if "\\\n " not in output.text or "tests" in output.families:
        return False
    found = False
    for run in adjacent(output.unclaimed()):
        for first, *others in sections(run, (_WRAPPED_STRING, _CONTINUED)):
            if count := next((count for count, line in enumerate(others, 1) if line.text.endswith('"')), 0):
                pieces = (re.sub(r"^ +(?:\\(?= ))?", "", line.text[:-1]) for line in others[:count])
                found |= replace([first, *others[:count]], first.text[:-1] + "".join(pieces) + '"')
                first.exact = False  # the size cap still applies
    return found
