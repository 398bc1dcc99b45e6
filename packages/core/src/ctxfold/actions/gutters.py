"""Line numbers on every tenth line only. A full gutter costs about a fifth of a read's tokens.

The numbers that stay always end in an arrow, since a tab or a space could be taken for the file's indentation.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ctxfold.actions.lines import Lines, unnumbered
from ctxfold.actions.names import verb_in

HEADING = "[Only every 10th line shows its number, as N→]"
_EVERY = 10
_FEWEST = 16  # numbers to drop before the heading has paid for itself twice
_NUMBER = re.compile(r"([0-9]{1,7})→")
_LIKE_A_GUTTER = re.compile(r"\s*\d+[→\t:|]")
_LINE_KEY = re.compile(
    r"(?:start|end|first|last|from|to|insert|at|after|before|target)?lines?(?:n[ou]\w*|start|end|range)?"
)


def thinned(lines: Lines) -> str | None:
    """None where there is little to gain, or where the numbers could not all be worked out again."""
    numbers = [None, *lines.numbers, None]
    shown: list[str] = []
    dropped = 0
    for raw, bare, before, number, after in zip(lines.raw, lines.bare, numbers, numbers[1:], numbers[2:], strict=False):
        if number is None:
            if _LIKE_A_GUTTER.match(raw):
                return None
            shown.append(raw)
            continue
        text = bare + "\r" * raw.endswith("\r")
        is_inside = before == number - 1 and after == number + 1
        if is_inside and number % _EVERY and not _LIKE_A_GUTTER.match(text):
            shown.append(text)
            dropped += 1
        else:
            shown.append(f"{number}→{text}")
    if dropped < _FEWEST:
        return None
    shown.insert(next(at for at, number in enumerate(lines.numbers) if number is not None), HEADING)
    text = "\n".join(shown)
    again = filled(text)
    return text if again and again[1:] == lines[1:] else None


def filled(text: str) -> Lines | None:
    """The lines of a thinned text, each with its number. None for any other text."""
    if HEADING not in text:
        return None
    raw, bare, numbers = unnumbered(text.replace(HEADING + "\n", "", 1))
    bare = list(bare)
    last_at, last = -1, None
    for at, line in enumerate(bare):
        if found := _NUMBER.match(line):
            number = int(found[1])
            start = last_at + 1 if last is not None and number - last == at - last_at else at
            numbers[start : at + 1] = range(number - (at - start), number + 1)
            bare[at] = line[found.end() :]
            last_at, last = at, number
    return Lines(raw, bare, numbers)


def addresses_lines(name: str, keys: Iterable[str]) -> bool:
    """Whether a tool with these parameters edits files by line number."""
    plain = {key.lower().replace("_", "") for key in keys}
    numbered = any(map(_LINE_KEY.fullmatch, plain)) or plain >= {"start", "end"}
    brings_text = any(key.startswith(("new", "replace")) for key in plain)
    return numbered and (brings_text or verb_in(name) in ("edit", "write", "move"))


def parameters_in(schema: Any) -> Iterator[str]:
    """The names of a tool's parameters, at any depth and in any provider's shape."""
    if isinstance(schema, Mapping):
        if isinstance(properties := schema.get("properties"), Mapping):
            yield from map(str, properties)
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from parameters_in(part)
