"""What browsers show to agents: a page as a tree of elements, each with a reference to act on, or as a screenshot."""

import re
from typing import NamedTuple

# One element to a line: Playwright and agent-browser; BrowserGym and WebArena; Chrome DevTools; browser-use.
_REFERENCED = re.compile(
    r"- (?:<changed> )?'?[a-z]+\b.{0,2000}?[\[ ]ref=[a-z\d]+\b|- ref=\w+ \[unchanged\]"
    r"|\[[a-zA-Z]{0,3}\d+\] [A-Za-z]+ ['\"]|uid=\d+_\d+ [A-Za-z]|\*?\[\d+\]\*?<[a-z]"
)
# Every result in view is searched for this, which is fastest where a pattern starts with rare characters.
_QUICK_SIGN = re.compile(r"[=\]](?:(?<=ref=)|(?<=uid=)\d|(?<=\d\])(?: [A-Za-z]+ ['\"]|\*?<))")
_ROOT = re.compile(r"RootWebArea ['\"]|- (?:<changed> )?(?!Page |\[)[a-z']")
_ROLE = re.compile(
    r"\b(?:link|button|textbox|heading|StaticText|generic|combobox|paragraph|listitem)\b|<(?:a|button)\b"
)
_ACTION = re.compile(
    r"(?:<action>\s*(?:`{3}\w*\s+|`{1,3})?|```(?:\w+\n)?\s*|^Action: *|\A\s*|pyautogui\."
    r"|[\"'](?:action|action_type)[\"']: ?\[?\{?[\"'])"
    r"(?:\w*click\w*|tap|fill|type\w*|write|input_text|press|hotkey|hover|scroll\w*|select_option|drag\w*|swipe|goto"
    r"|go_\w+|navigate|new_tab|tab_\w+|noop|wait|screenshot)(?:\(| \[|[\"']|`)",
    re.M,
)
_FEWEST_ELEMENTS = 5
_LONGEST_TEXT_RUN = 30  # lines at the margin between two elements of browser-use


class Tree(NamedTuple):
    """A range of lines."""

    start: int
    end: int


def trees_in(text: str) -> list[Tree]:
    lines = text.split("\n") if _QUICK_SIGN.search(text) else []
    trees, at = [], 0
    while at < len(lines):
        end = _end_of_tree(lines, at) if _is_node(lines[at]) else at + 1
        elements = [line for line in lines[at:end] if _REFERENCED.match(line.lstrip())] if end > at + 1 else []
        if len(elements) >= _FEWEST_ELEMENTS and any(map(_ROLE.search, elements)):
            trees.append(Tree(at, end))
        at = end
    return trees


def is_action(text: str) -> bool:
    """Whether an agent's words act on a screen, as `click("227")` does."""
    return _ACTION.search(text[-2_000:]) is not None


def _is_node(line: str) -> bool:
    return bool(_REFERENCED.match(line.lstrip()) or _ROOT.match(line.lstrip()))


def _end_of_tree(lines: list[str], start: int) -> int:
    """Where a tree ends. Text without a reference is indented, but browser-use also has it at the margin."""
    reach = _LONGEST_TEXT_RUN if re.match(r"\s*\*?\[\d+\]\*?<", lines[start]) else 0
    end = at = start + 1
    while at < len(lines) and at - end <= reach:
        if _is_node(lines[at]) or (at == end and lines[at][:1] in (" ", "\t") and lines[at].strip()):
            end = at + 1
        at += 1
    return end
