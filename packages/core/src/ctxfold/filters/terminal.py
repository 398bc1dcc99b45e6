"""Reduce what was written for a terminal to what a terminal would show."""

import re
from itertools import pairwise

from ctxfold.filters.output import Line, Output, merge
from ctxfold.history.actions.intent import Intent
from ctxfold.history.actions.shell.reads import SEARCHERS
from ctxfold.text.signs import is_trouble

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][AB0]|[78=>M])")
_LINE_START = re.compile(r"\x1b\[[01]?G")
_FORWARD = re.compile(r"\x1b\[\d{0,4}[CG]")
_BACK = re.compile(r"\x1b\[(\d{0,4})D")
_ELSEWHERE = re.compile(r"(?<=[^\n])\x1b\[[\d;]{0,9}[ABEFHdf]")
_LINK = re.compile(r"\x1b\]8;[^;\x1b]{0,99};(https?:[^\x07\x1b]{1,2000})(?:\x07|\x1b\\)([^\x1b\n]{0,500})")
_RED, _GREEN = r"\x1b\[(?:\d;)?[39]1m", r"\x1b\[(?:\d;)?[39]2m"
_MEANT = re.compile(rf"{_RED}[^\x1b\n]{{0,500}}\S\x1b\[0?m{_GREEN}\S|\x1b\[(?:\d;)?9m")  # old by new; struck out
_HUNK = re.compile(r"^(?:\x1b\[[\d;]*m)?@@ -\d", re.M)
_UNSIGNED_CHANGE = re.compile(rf"^(?![-+@])[^\x1b\n]*+(?:{_RED}|{_GREEN})(?![-+|/\\]| [-+])[^\x1b\n]", re.M)
_HEADER_ENDING_IN_CR = re.compile(r"[^,;\t\r%]*+(?:[,;\t][^,;\t\r%]*+)++\r")  # rows, which no meter overwrites
_METER = re.compile(r"\d ?%|\d/\d|\d ?[kKMG]i?B|\d:\d\d|[\u2800-\u28ff█━]|^\W*$")
_PROGRESS = re.compile(r"[█▉▊▋▌▍▎▏━╸╺░▒▓#=>.|/\\\s\d\u2800-\u28ff-]+")
_BAR = re.compile(r"[█▉▊▋▌▍▎▏━╸╺░▒▓]{8,}")
_SURELY_A_METER = re.compile(r"[\u2800-\u28ff█━]|\d%\|[ #\d▏▎▍▌▋▊▉]{5}|[#=]{5}")
_PERCENT = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d{1,9})?) ?%")
_DRAWN_METER = re.compile(r"(.{0,200}?) *(\d{1,3})%\|[█▉▊▋▌▍▎▏# \d]{5,}\| ")


def is_word_diff(text: str, intent: Intent) -> bool:
    """Whether only colour tells old words from new ones. Without it, 30 changed to 60 would read as 3060."""
    asked = any(word.startswith(("--color-words", "--word-diff")) for word in intent.arguments)
    if asked or "\x1b" not in text or intent.runs(*SEARCHERS):
        return asked
    hunk = _HUNK.search(text)
    return bool(_MEANT.search(text) or (hunk and _UNSIGNED_CHANGE.search(text, hunk.end())))


def escapes_are_content(text: str, intent: Intent) -> bool:
    """Whether escape codes belong to the files shown, as in a diff or a search that is not itself in colour."""
    if "\x1b" not in text or text.startswith("\x1b") or "\n\x1b" in text:
        return False
    in_colour = any(word.startswith("--colo") and "never" not in word for word in intent.arguments)
    return "\n@@ -" in text or (intent.runs(*SEARCHERS) and not in_colour)


def strip_escapes(text: str) -> str:
    """Drop colour codes and a byte order mark, and read CRLF, or a table's CR, as LF where every line ends so."""
    text = text.removeprefix("\ufeff")
    if "\x1b" in text:
        # Cursor moves and links become plain text, so that words do not run together and addresses stay.
        text = _BACK.sub(lambda back: "\b" * min(int(back[1] or 1), 200), _LINE_START.sub("\r", text))
        text = _ELSEWHERE.sub("\r", _FORWARD.sub(" ", text))
        text = _LINK.sub(lambda link: link[2] if link[1] in link[2] else f"{link[2]} ({link[1]})", text)
        text = _ESCAPE.sub("", text)
    if "\r\n" in text and text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")
    if _HEADER_ENDING_IN_CR.match(text) and "\n" not in text:
        text = text.replace("\r", "\n")
    return text


def settle(output: Output) -> bool:
    """Apply backspaces, and keep the last state of each progress meter."""
    if not any(sign in output.text for sign in ("\b", "\r", "%|")):
        return False
    redrawn = False
    for line in output.editable():
        if "\b" in line.text:
            line.text, redrawn = _apply_backspaces(line.text), True
        if "\r" in line.text:
            redrawn |= _keep_last_states(output, line)
    for line, following in pairwise(output.unclaimed()):
        state, next_state = _DRAWN_METER.match(line.text), _DRAWN_METER.match(following.text)
        advances = state and next_state and state[1] == next_state[1] and int(state[2]) <= int(next_state[2])
        if advances and "\n" not in line.text and not is_trouble(line.text):
            merge([line])
            redrawn = True
    return redrawn


def _apply_backspaces(text: str) -> str:
    shown: list[str] = []
    for character in text:
        if character != "\b":
            shown.append(character)
        elif shown:
            shown.pop()
    return "".join(shown)


def _keep_last_states(output: Output, line: Line) -> bool:
    """Keep the last state of each meter in a line, and any message that a meter overwrote."""
    states = [state.rstrip() for state in line.text.split("\r") if state.strip()]
    kept = [state for state, following in pairwise(states) if not _superseded(state, following)] + states[-1:]
    if len(kept) < len(states) and not (_SURELY_A_METER.search(line.text) or _rises_to_full(states)):
        # Some formats end each record with a carriage return, and their records look like a counter's states.
        if not (output.intent.shell and output.overflows(len(output.text))):
            return False
        kept, output.lossy = [f"[{len(states) - len(kept)} overwritten lines cut]", *kept], True
    line.text = "\n".join(_BAR.sub("█", state) for state in kept)
    return True


def _rises_to_full(states: list[str]) -> bool:
    shares = [float(share[1]) for state in states if (share := _PERCENT.search(state))]
    return shares[-1:] == [100] and shares == sorted(shares)


def _superseded(state: str, following: str) -> bool:
    if state == following:
        return True
    if not _METER.search(state) or is_trouble(state):
        return False
    label, next_label = (_PROGRESS.sub("", one[:200]).partition("[")[0] for one in (state, following))
    return label[:8] == next_label[:8] or next_label.startswith(label) or not label.strip("%")
