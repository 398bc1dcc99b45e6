"""Accessibility trees, laid out tightly. Every element stays, with its reference, name and state."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ctxfold.actions.browser import trees_in

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NAME = re.compile(rf"(?:\[\w+\] |uid=\w+ |<changed> )?[A-Za-z-]+ ({_QUOTED})")
_TEXT = re.compile(rf"StaticText ({_QUOTED})")
_NO_NAME = re.compile(r"^((?:\[\w+\] )?[A-Za-z]+) ''")
_TEXT_ROLE = re.compile(r"^(uid=\w+) StaticText(?= )")
_ALWAYS_CLICKABLE = re.compile(r"^((?:<changed> )?(?:link|button)\b.*\]) \[cursor=pointer\](?=:|$)")
_OPENS = re.compile(r"(?<=\]):$|(?<=\"):$|^([a-z]+):$")
_VALUE = re.compile(rf"(?:{_QUOTED}|[^:'\"])*+: (.*)")
_ADDRESS = re.compile(r"/url: .*|\burl=\"[^\"]*\"")
_TABLE_ROW = re.compile(r"(?:\[\w+\] |uid=\w+ )?'?row\b")
_ROWS = re.compile(r"(?:\[\w+\] |uid=\w+ )?(?:row|listitem|paragraph|heading|article|LayoutTableRow)\b")
_STATE = re.compile(rf"\[(?:checked|selected|pressed)\]|\b(?:value|checked|selected)=(?:{_QUOTED}|True)| checked\b")
_ROLE = re.compile(r"(?:\[\w+\] |uid=\w+ )?([A-Za-z]+)")
_MAX_DEPTH = 200


@dataclass
class _TreeNode:
    indent: str
    text: str
    children: list["_TreeNode"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return found[1][1:-1] if (found := _NAME.match(self.text)) else ""


def compact(text: str) -> str | None:
    """None if the text holds no tree. What stands around one is left as it is."""
    trees = trees_in(text)
    lines = text.split("\n")
    for start, end in reversed(trees):
        lines[start:end] = (line for node in _parsed(lines[start:end]) for line in _laid_out(node, node.indent))
    return "\n".join(lines) if trees else None


def readable(lines: list[str]) -> list[str]:
    """What a tree says, without its references and controls: one line for each row, item or paragraph."""
    return [line for node in _parsed(lines) for line in _sentences(node) if line]


def _parsed(lines: list[str]) -> list[_TreeNode]:
    root = _TreeNode("", "")
    path = [root]
    for line in lines:
        text = line.lstrip(" \t")
        node = _TreeNode(line[: len(line) - len(text)], text.removesuffix("\r"))
        while len(path) > 1 and (len(path[-1].indent) >= len(node.indent) or len(path) > _MAX_DEPTH):
            path.pop()
        path[-1].children.append(node)
        path.append(node)
    if lines[0].lstrip().startswith("- "):  # in other notations, a dash is the page's own text
        _without_dashes(root)
    return root.children


def _without_dashes(node: _TreeNode) -> None:
    node.text = node.text.removeprefix("- ")
    for child in node.children:
        _without_dashes(child)


def _laid_out(node: _TreeNode, indent: str) -> Iterator[str]:
    """An element's text and address join its line, unless its name already says the same."""
    while node.text == "generic:" and len(node.children) == 1:  # a wrapper with no reference says nothing
        node = node.children[0]
    line = _ALWAYS_CLICKABLE.sub(r"\1", _TEXT_ROLE.sub(r"\1", _NO_NAME.sub(r"\1", node.text)))
    line = _OPENS.sub(r"\1", line) if node.children else line
    children = [child for child in node.children if not _is_echo(child, node)]
    if children and children[0].text.startswith("/url: ") and not children[0].children:
        line += f" {children.pop(0).text}"
    below: list[str] = []
    texts_follow = False
    for child in children:
        text = None if child.children else _TEXT.fullmatch(child.text)
        if text and texts_follow:
            below[-1] += f" {text[1]}"
        elif text:
            below.append(f"{child.indent}{text[1]}")
        else:
            below += _laid_out(child, child.indent)
        texts_follow = text is not None
    if len(below) == 1 and not _VALUE.match(line):
        line, below = f"{line} > {below[0].lstrip()}", []
    yield indent + line
    yield from below


def _is_echo(child: _TreeNode, parent: _TreeNode) -> bool:
    """Whole words only: `5` under a link named `15 items` is no echo."""
    text = None if child.children else _TEXT.fullmatch(child.text)
    return text is not None and (len(text[1]) == 2 or f" {text[1][1:-1].strip()} " in f" {parent.name} ")


def _sentences(node: _TreeNode) -> list[str]:
    value = _VALUE.match(node.text)
    own = "" if _ADDRESS.match(node.text) else " ".join(filter(None, [node.name, value and value[1]]))
    if not (own or re.match(r"\[|uid=|/|[a-z]+\b(?: \[|:|$)|ref=|<changed>", node.text)):
        own = node.text
    own = re.sub(r"^\*?\[\d+\]\*?<[^>]*>|/>$", "", own or (node.text if "]<" in node.text[:12] else ""))
    states = _STATE.findall(_NAME.sub("", node.text[: value.start(1) if value else None], count=1))
    role = found[1] if (found := _ROLE.match(node.text)) else ""
    # Without its role, a state would pass for that of the next name.
    own = " ".join([own or (role if states else ""), *states]).strip()
    if _TABLE_ROW.match(node.text) and len(node.children) > 1:  # an empty cell keeps the next in its column
        return [" | ".join(" ".join(filter(None, _sentences(cell))) for cell in node.children)]
    inner = [line for child in node.children for line in _sentences(child) if line and f" {line} " not in f" {own} "]
    if role == "deletion" and (struck := " ".join(filter(None, [own, *inner]))):
        return [f"<del>{struck}</del>"]
    if _ROWS.match(node.text):
        return [" | ".join(filter(None, [own, *inner]))]
    return [own, *inner]
