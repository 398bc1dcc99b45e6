"""Reduce what was written for a terminal to what a terminal would show."""

import re
from itertools import pairwise

from ctxfold.filters.page import Page, merge
from ctxfold.filters.signals import is_trouble

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][AB0]|[78=>M])")
_LINE_START = re.compile(r"\x1b\[[01]?G")
_HEADER_ENDING_IN_CR = re.compile(r"[^,;\t\r%]*+(?:[,;\t][^,;\t\r%]*+)++\r")  # rows, which no meter overwrites
_METER = re.compile(r"\d ?%|\d/\d|\d ?[kKMG]i?B|\d:\d\d|[\u2800-\u28ff█━]|^\W*$")
_PROGRESS = re.compile(r"[█▉▊▋▌▍▎▏━╸╺░▒▓#=>.|/\\\s\d\u2800-\u28ff-]+")
_BAR = re.compile(r"[█▉▊▋▌▍▎▏━╸╺░▒▓]{8,}")
_PERCENTAGE = re.compile(r"\d%\|")


def strip_escapes(text: str) -> str:
    """Drop colour codes and a byte order mark, and read CRLF, or a table's CR, as LF where every line ends so."""
    text = text.removeprefix("\ufeff")
    if "\x1b" in text:
        text = _ESCAPE.sub("", _LINE_START.sub("\r", text))
    if "\r\n" in text and text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")
    if _HEADER_ENDING_IN_CR.match(text) and "\n" not in text:
        text = text.replace("\r", "\n")
    return text


def settle(page: Page) -> bool:
    """Apply backspaces, and keep the last state of each progress meter."""
    if not any(sign in page.text for sign in ("\b", "\r", "%|")):
        return False
    redrawn = False
    for line in page.shown():
        if line.exact:
            continue
        if "\b" in line.text:
            line.text, redrawn = _apply_backspaces(line.text), True
        if "\r" in line.text:
            line.text, redrawn = _last_states(line.text), True
    for line, following in pairwise(page.unclaimed()):
        same_meter = _PERCENTAGE.search(line.text) and _label(line.text) == _label(following.text)
        if same_meter and not is_trouble(line.text):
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


def _last_states(text: str) -> str:
    """A message that a meter overwrote is kept: a terminal would have hidden it."""
    states = [state.rstrip() for state in text.split("\r") if state.strip()]
    kept = [state for state, following in pairwise(states) if not _superseded(state, following)] + states[-1:]
    return "\n".join(_BAR.sub("█", state) for state in kept)


def _superseded(state: str, following: str) -> bool:
    if state == following:
        return True
    if not _METER.search(state) or is_trouble(state):
        return False
    label, next_label = _label(state), _label(following)
    return label[:8] == next_label[:8] or next_label.startswith(label) or not label.strip("%")


def _label(state: str) -> str:
    return _PROGRESS.sub("", state[:200]).partition("[")[0]
