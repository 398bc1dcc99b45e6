"""Cut what is still too long to its head, tail and error lines, and take out binary data."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from ctxfold.filters.output import LEAST_CAP, LONG_LINE, Line, Output, cut, gap_marker, length
from ctxfold.filters.terminal import strip_escapes
from ctxfold.text.signs import TROUBLE_STEMS, is_trouble, shape_of, without_time

SCAN_LIMIT = 64_000_000
"""Past this many characters an output is not even searched for errors."""

_END = 5000
_ERROR_LINES = 200
_MAY_BE_ERRORS = "more lines that may be errors"
_VARIANTS = 5
_DIGITS = b"0123456789abcdef"
_BLOCK = 1 << 20
_SEPARATOR = re.compile(r"[^\w.,:-]|[.,:-](?!\d)")
_LONGEST_WORD = 80
_STRING_OR_COMMA = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|([])}]?), ?""", re.S)

_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")  # not NUL or U+FFFD, which text in other encodings is full of
_BYTES = r"\x00-\x06\x0e-\x1a\x1c-\x1f\ufffd\udc80-\udcff"
_UNPRINTABLE = re.compile(f"[{_BYTES}]")
_RUN = re.compile(f"[{_BYTES}](?:[^{_BYTES}]{{0,100}}+[{_BYTES}])*+")
_SAMPLE = 2000


def trim(output: Output) -> bool:
    """Cut the middle out of what the other filters left. Code stays, since a part of a change would mislead."""
    lines = output.editable()
    if not output.overflows(length(lines)):
        return False
    cap = LEAST_CAP if output.intent.shell else output.cap  # whoever has a shell can ask more narrowly
    for line in lines:
        if len(line.text) > LONG_LINE:
            line.text, output.lossy = clip(line.text, max(LONG_LINE, cap // 2 // len(lines))), True
    if length(lines) <= cap:
        return True
    start, end = _fitting(lines, cap // 4), len(lines) - _fitting(reversed(lines), cap // 4)
    middle = lines[start:end]
    errors = [at for at, line in enumerate(middle) if is_trouble(line.text)]
    chosen = [errors[at] for at in _distinct([middle[at].text for at in errors])]
    reach = range(-1, 4) if len(chosen) <= _ERROR_LINES // 5 else range(1)
    kept = {at + offset for at in chosen for offset in reach}
    kept |= _headings_of({*kept, len(middle)}, lines[start : end + 1])
    cut((line for at, line in enumerate(middle) if at not in kept), "over the size cap")
    cut((middle[at] for at in errors if at not in kept), _MAY_BE_ERRORS)
    return True


def _headings_of(kept: set[int], lines: list[Line]) -> set[int]:
    """The places of the lines under which the kept ones are indented, or else they would pass for another's."""
    found: set[int] = set()
    above: list[int] = []
    for at, line in enumerate(lines):
        if not line.blank:
            while above and lines[above[-1]].indent >= line.indent:
                above.pop()
            above.append(at)
        found.update(above if at in kept else ())
    return found


def skim(text: str, first_line: int | None) -> str:
    """Like `trim`, for an output too large to split into lines. Errors are found by substring search."""
    head_end = text.rfind("\n", 0, _END) + 1 or between_words(text, _END)
    tail_start = text.find("\n", len(text) - _END, -1) + 1 or between_words(text, len(text) - _END)
    head, tail = text[:head_end].removesuffix("\n"), text[tail_start:]
    if len(text) > SCAN_LIMIT:
        return f"{head}\n[{tail_start - head_end} characters cut, not searched for errors]\n{tail}"
    middle = text[head_end:tail_start]
    if middle.count("\n") < 2:
        return f"{head}\n[{len(middle)} characters cut]\n{tail}"

    repeats = _error_lines(middle.encode("utf-8", "replace"))
    found = list(repeats)
    chosen = [found[at] for at in _distinct([line.text for line in found])]
    what = "over the size cap" + f", {_MAY_BE_ERRORS}" * (len(chosen) < len(found))
    offset = first_line and first_line + text.count("\n", 0, head_end)
    parts, expected = [head], 0
    for line in [*chosen, Line(middle.count("\n"), tail)]:
        if line.number > expected:
            parts.append(gap_marker(offset and offset + expected, line.number - expected, what))
        remark = f" [first of {repeats[line]} similar lines; values not compared]" if repeats[line] > 1 else ""
        parts.append(line.text + remark)
        expected = line.number + 1
    return strip_escapes("\n".join(parts))


def clip(text: str, size: int) -> str:
    if len(text) <= size + 100:
        return text
    end, start = between_words(text, size // 2), between_words(text, len(text) - size // 2)
    return f"{text[:end]}[{start - end} characters cut]{text[start:]}"


def between_words(text: str, at: int) -> int:
    """The nearest place from `at` on where a cut leaves no half of a word or number."""
    separator = _SEPARATOR.search(text[at : at + _LONGEST_WORD])
    return at + separator.start() if separator else at


def end_of_records(start: str) -> int:
    """Where to cut the start of some data: after a record, else after a value, unless that loses more than half."""
    commas = [found for found in _STRING_OR_COMMA.finditer(start) if found[1] is not None]
    late = [(bool(found[1]), found.end()) for found in commas if found.end() > len(start) // 2]
    return max(late)[1] if late else len(start)


def _fitting(lines: Iterable[Line], room: int) -> int:
    """How many of these lines fit, counting the first in any case."""
    return max(bisect_right(list(accumulate(len(line.text) + 1 for line in lines)), room), 1)


def _distinct(errors: list[str]) -> list[int]:
    """Which error lines to show: one of every shape before a second of any, and errors before warnings."""
    seen: set[str] = set()
    shapes: Counter[str] = Counter()
    ranked = []
    for at, text in enumerate(errors):
        if (wording := without_time(text)) not in seen:
            seen.add(wording)
            shapes[shape := shape_of(wording)] += 1
            if shapes[shape] <= _VARIANTS:
                ranked.append((shapes[shape], "warn" in wording.lower(), at))
    return sorted(at for *_, at in sorted(ranked)[:_ERROR_LINES])


def _error_lines(data: bytes) -> Counter[Line]:
    """The first error line of each shape, numbered from 0, and how often that shape occurs."""
    firsts: dict[bytes, Line | None] = {}
    repeats: Counter[Line] = Counter()
    number = position = 0
    for start, end in _suspects(data):
        raw = data[start : min(end, start + LONG_LINE)]
        shape = raw.translate(None, _DIGITS)
        if shape not in firsts:
            number, position = number + data.count(b"\n", position, start), start
            text = clip(data[start:end].decode("utf-8", "replace"), LONG_LINE // 4)
            firsts[shape] = Line(number, text) if is_trouble(text) else None
        if first := firsts[shape]:
            repeats[first] += 1
    return repeats


def _suspects(data: bytes) -> Iterator[tuple[int, int]]:
    """Where the lines are that hold a word of trouble, in order. Blocks keep the repeated searches in cache."""
    stems = [stem.encode() for stem in (*TROUBLE_STEMS, '" 5', "not ok")]
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK) + 1 or len(data)
        block = data[start:end].lower()
        spans = set()
        for stem in stems:
            at = block.find(stem)
            while at >= 0:
                line_end = block.find(b"\n", at) % (len(block) + 1)  # -1 becomes the end of the block
                spans.add((start + block.rfind(b"\n", 0, at) + 1, start + line_end))
                at = block.find(stem, line_end)
        yield from sorted(spans)
        start = end


def is_binary(text: str) -> bool:
    start = text[:_SAMPLE]
    return len(_CONTROL.findall(start)) * 30 > len(start) and len(_UNPRINTABLE.findall(start)) * 5 > len(start)


def without_bytes(text: str, limit: int) -> str:
    """Replace runs of binary data with markers. Of more than `limit` characters, only the ends are read."""
    if len(text) > limit:
        end, start = (between_words(text, at) for at in (_SAMPLE, len(text) - _SAMPLE))
        head, tail = without_bytes(text[:end], limit), without_bytes(text[start:], limit)
        return f"{head}\n[{start - end} characters cut]\n{tail}"
    text = _RUN.sub(lambda run: f"[{len(run[0])} characters of binary data cut]" if len(run[0]) > 40 else run[0], text)
    return clip(text, LEAST_CAP)
