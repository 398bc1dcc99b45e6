"""Lines that say again what was just said: cycles, reprinted blocks, and the frames of other people's code."""

import re

from ctxfold.filters.output import Output, adjacent, cut, length, replace, sections

_LONGEST_CYCLE = 40  # lines
_WORTH_COUNTING = 200  # characters
_REPRINT = 12  # lines
_FAILURE_LINE = re.compile(r"E |>|___|\s*+(?:[●✖✕×]|FAIL|not ok|\w*(?:Error|Exception)\b)")
_LIBRARY_FRAME = re.compile(
    r"\s+at .*(?:node_modules/|node:|\(<anonymous>\)|\(internal/)"
    r"|\s+at (?:java\.base/|(?:java|javax|jdk|sun|kotlin|scala|junit|System|Microsoft|Xunit|NUnit)\."
    r"|org\.(?:junit|springframework|gradle|hibernate|eclipse\.jetty|apache\.(?:maven|catalina|coyote|tomcat))\.)"
    r"|\s+(?:❯ (?:\S+ )?\S*node_modules/|\S[^(]*\(node:[\w/]+:\d+:\d+\)$)"
    r"|\s+(?:at /rustc/|\d+: <?(?:std|core|alloc|test|__rustc)::)"
    r"|\s+(?:from |# )?/\S*/(?:gems|lib/ruby)/\S+:\d+:in "
)
_PYTHON_LIBRARY_FRAME = re.compile(
    r'  File "(?:[^"]*[/\\](?:site-packages|dist-packages|lib/python[\d.]+)[/\\]|<frozen )'
)
_FRAME_SOURCE = re.compile(" {4}")
_DEEP = 6  # frames


def collapse_cycles(output: Output) -> bool:
    """Count a line, or a group of lines, that repeats exactly. Nothing is lost."""
    found = False
    for run in adjacent(output.unclaimed()):
        texts = [line.text for line in run]
        if len(set(texts)) == len(texts):
            continue
        at = 0
        while at < len(texts):
            period, times = _cycle_at(texts, at)
            again = run[at + period : at + period * times]
            if times >= 3 and length(again) >= _WORTH_COUNTING:
                what = "line" if period == 1 else f"{period} lines"
                found |= replace(again, f"[previous {what} repeated {times - 1} more times]")
            at += period * times if times >= 3 else 1
    return found


def _cycle_at(texts: list[str], at: int) -> tuple[int, int]:
    """The shortest group starting here that comes at least three times in a row: its length, and how often."""
    window = texts[at + 1 : at + 1 + _LONGEST_CYCLE]
    if texts[at] in window:
        for period in (period for period, text in enumerate(window, 1) if text == texts[at]):
            cycle, times = texts[at : at + period], 1
            while texts[at + period * times : at + period * (times + 1)] == cycle:
                times += 1
            if times >= 3:
                return period, times
    return 1, 1


def drop_reprints(output: Output) -> bool:
    """In a test run, cut a long block that was printed before down to its ends and error lines."""
    if output.lossless or "tests" not in output.families:
        return False
    lines = output.unclaimed()
    texts = [line.text for line in lines]
    seen: dict[tuple[str, ...], int] = {}
    at, found = 0, False
    while at + _REPRINT <= len(lines):
        earlier = seen.setdefault(tuple(texts[at : at + _REPRINT]), at)
        size = 0
        while earlier + size < at and at + size < len(texts) and texts[earlier + size] == texts[at + size]:
            size += 1
        if size >= _REPRINT:
            inner = [line for line in lines[at : at + size] if not line.blank][1:-1]
            cut((line for line in inner if not _FAILURE_LINE.match(line.text)), "as printed above")
            found = True
        at += size if size >= _REPRINT else 1
    return found


def drop_library_frames(output: Output) -> bool:
    """Cut runs of frames inside libraries. The one that raised stays, and in Python the one that was called."""
    if output.lossless:
        return False
    lines = output.unclaimed()
    frames = (line for line in lines if _LIBRARY_FRAME.match(line.text))
    dropped = [line for run in adjacent(frames) if len(run) > 2 for line in run[1:]]
    for run in adjacent(line for frame in sections(lines, (_PYTHON_LIBRARY_FRAME, _FRAME_SOURCE)) for line in frame):
        starts = [at for at, line in enumerate(run) if line.text.startswith("  File ")]
        if len(starts) >= _DEEP:
            dropped += run[starts[1] : starts[-2]]
    cut(dropped, "library frames")
    return bool(dropped)
