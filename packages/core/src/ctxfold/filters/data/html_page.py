"""A fetched web page: its text, links and form fields, without markup, styles and scripts.

The HTML-to-Markdown libraries that we tried lose form state, list numbers or the columns under a spanning cell.
"""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from ctxfold.filters.page import Page
from ctxfold.filters.result import VERBATIM, Filtered

_OPENING = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?(?:<!--.{0,500}?-->\s*)?<(?:!doctype html|html)\b", re.I | re.S)
_TEMPLATE = re.compile(r"\{%|<%|<\?php")
_UNCLOSED = re.compile(r"<[^<>]*+<")
_NOT_DISPLAYED = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
# What the names of classes usually mean. The style sheet is not read, so such text is marked, never cut.
_STRUCK = re.compile(r"(?:^|\s|text-|price-+|decoration-)(?:line-through|strike(?:-?through)?)(?!\S)", re.I)
_HIDING = re.compile(r"(?<!\S)(?:hidden|hide|d-none|is-hidden)(?!\S)")
_BY_SCREEN_SIZE = re.compile(r":|\bd-(?:sm|md|lg|xl)")
_YES_OR_NO = re.compile(r"\S*\b(?:check(?:mark)?|tick|cross|times|xmark)\b\S*")
_STREAMED = re.compile(r"S:\w+")  # React sends a page's content hidden under such an id, and then moves it in place
_CODE = frozenset({"script", "style", "template"})
_EMPTY = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
_BLOCKS = re.compile(
    "address|article|aside|blockquote|br|caption|center|d[dlt]|details|dialog|div|fieldset|figcaption|figure|footer"
    "|form|h[1-6r]|header|legend|li|main|nav|[ou]l|p|pre|section|summary|table|title|tr"
)
# What stands before and after an element whose meaning is not in its text.
_SIGNS = {
    **{tag: (f"<{tag}>", f"</{tag}>") for tag in ("sup", "sub", "ins", "del", "rt", "dialog")},
    **{tag: (f"<{tag}>", f"</{tag}>") for tag in ("mfrac", "msup", "msub", "msubsup", "msqrt", "mroot")},
    **dict.fromkeys(("s", "strike"), ("<del>", "</del>")),
    **dict.fromkeys(("mi", "mn", "mo", "text", "label"), (" ", " ")),
    "q": ('"', '"'),
    "blockquote": ("> ", ""),
}
_CONTROLS = frozenset({"form", "input", "select", "option", "textarea", "button", "progress", "meter"})
_STATED = ("action", "method", "type", "name", "value", "max", "placeholder")
_FLAGS = ("checked", "selected", "disabled", "readonly", "required", "multiple")
_ARIA_STATES = ("aria-checked", "aria-selected", "aria-pressed", "aria-disabled")
# An element whose end tag may be left out: what its start closes, and what shields an outer one from that.
_IMPLIED_ENDS = {
    "li": ({"li"}, {"ul", "ol"}),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, {"dl"})),
    **dict.fromkeys(("td", "th"), ({"td", "th"}, {"table"})),
    "tr": ({"tr"}, {"table"}),
    "option": ({"option"}, {"select"}),
}
_MIN_SIZE = 8000
_MIN_TEXT = 200
_MAX_UNCLOSED = 2000  # the standard parser can take quadratic time over tags that never close
_MAX_DEPTH = 200
_MAX_SPAN = 100


def to_text(page: Page) -> Filtered | None:
    if not _OPENING.match(page.text):
        return None
    if page.lossless or len(page.text) < _MIN_SIZE or _TEMPLATE.search(page.text):
        return Filtered(page.text, VERBATIM)
    text = text_of(page.text)
    return Filtered(text, "html", lossy=True) if text else None


def text_of(html: str) -> str | None:
    """None for what is no page, and for a page that scripts fill in, where the markup is all there is."""
    if not _OPENING.match(html) or len(_UNCLOSED.findall(html)) > _MAX_UNCLOSED:
        return None
    parser = _Parser()
    try:
        parser.feed(html)
        parser.close()
        text = _tidy(_written(parser.root))
    except RecursionError:
        return None
    heading = "[text of an HTML page; markup, styles, scripts and hidden elements cut]"
    return f"{heading}\n{text}\n" if len(text) >= _MIN_TEXT else None


@dataclass
class _Tag:
    name: str
    attributes: dict[str, str]
    children: list["_Tag | str"] = field(default_factory=list)

    def number(self, name: str, default: int) -> int:
        value = self.attributes.get(name, "").strip()
        return int(value) if re.fullmatch(r"-?[0-9]{1,9}", value) else default

    def inner(self, *names: str) -> list["_Tag"]:
        return [child for child in self.children if isinstance(child, _Tag) and child.name in names and child.is_shown]

    @property
    def is_shown(self) -> bool:
        given = self.attributes.get
        hidden = given("hidden") not in (None, "until-found") and not _STREAMED.fullmatch(given("id", ""))
        return not (hidden or _NOT_DISPLAYED.search(given("style", "")) or self.name in _CODE)


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.root = _Tag("", {})
        self._open = [self.root]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _IMPLIED_ENDS:
            self._close(*_IMPLIED_ENDS[tag])
        if self._open[-1].name == "p" and tag != "br" and _BLOCKS.fullmatch(tag):
            self._open.pop()
        element = _Tag(tag, {name: value or "" for name, value in attrs})
        self._open[-1].children.append(element)
        if not _EMPTY.fullmatch(tag):
            self._open.append(element)
        if len(self._open) > _MAX_DEPTH:
            raise RecursionError

    def handle_endtag(self, tag: str) -> None:
        self._close({tag}, set() if tag == "table" else {"table"})

    def handle_data(self, data: str) -> None:
        self._open[-1].children.append(data)

    def _close(self, names: set[str], shields: set[str]) -> None:
        for depth in range(len(self._open) - 1, 0, -1):
            if self._open[depth].name in names:
                del self._open[depth:]
                return
            if self._open[depth].name in shields:
                return


# Preformatted text keeps its spaces and blank lines under these two stand-ins, while all others are tidied away.
_SPACE, _BLANK = "\x00", "\x01"
_INNER_ITEM = re.compile(rf"(?<=\n)(?={_SPACE}*(?:-|\w{{1,3}}\.) )")


def _tidy(text: str) -> str:
    lines = (re.sub(" +", " ", line).strip(" ") for line in text.split("\n"))
    return "\n".join(filter(None, lines)).replace(_SPACE, " ").replace(_BLANK, "")


def _written(node: _Tag | str, preformatted: bool = False) -> str:
    if isinstance(node, str):
        return node.replace(" ", _SPACE).replace("\n", f"{_BLANK}\n") if preformatted else re.sub(r"\s+", " ", node)
    if not node.is_shown:
        return ""
    if node.name == "table":
        return _table(node)
    if node.name == "ol":
        _number_items(node)
    parts = [_written(child, preformatted or node.name == "pre") for child in node.children]
    text = _decorated(node, "".join(parts) if preformatted or node.name == "pre" else _joined(parts), preformatted)
    text = _as_styled(node, text) if text.strip() else text
    return f"\n{text}\n" if _BLOCKS.fullmatch(node.name) else text


def _joined(parts: list[str]) -> str:
    """Styles that we cannot see may set `$49` and `99` apart, so digits of two elements never make one number."""
    joined = [""]
    for part in filter(None, parts):
        joined += [" "] * (joined[-1][-1:].isdigit() and part[0].isdigit()) + [part]
    return "".join(joined)


def _decorated(node: _Tag, text: str, preformatted: bool) -> str:
    name, attributes = node.name, node.attributes
    label = attributes.get("aria-label") or attributes.get("alt") or attributes.get("title")
    if name in ("i", "span", "svg") and (icon := _YES_OR_NO.search(attributes.get("class", ""))):
        label = label or icon[0]
    if name == "img" or (label and not text.strip()):  # an icon may be all that a cell says
        text = f" [image: {' '.join(label.split())}] " if label else ""
    if states := [f"{state[5:]}={attributes[state]}" for state in _ARIA_STATES if state in attributes]:
        text = f" [{' '.join(states)}] {text}"
    if name in _CONTROLS:
        stated = [f"{key}={' '.join(attributes[key].split())}" for key in _STATED if attributes.get(key)]
        return f" [{' '.join([name, *stated, *(flag for flag in _FLAGS if flag in attributes)])}] {text} "
    if not text.strip():
        return text
    if name == "a" and not preformatted:
        target = "".join(attributes.get("href", "").split())
        return (
            f"{text.rstrip()} ({target}) " if target and not target.startswith(("#", "javascript:", "data:")) else text
        )
    if re.fullmatch(r"h[1-6]", name):
        return f"{'#' * int(name[1])} {' '.join(text.split())}"
    if name == "li":
        return f"{attributes.get('(mark)', '-')} {_INNER_ITEM.sub(_SPACE * 2, text.lstrip())}"
    before, after = _SIGNS.get(name, ("", ""))
    return before + text + after


def _as_styled(node: _Tag, text: str) -> str:
    classes = node.attributes.get("class", "")
    if _HIDING.search(classes) and not _BY_SCREEN_SIZE.search(classes):
        return f"<hidden>{text.strip()}</hidden>"
    is_struck = "line-through" in node.attributes.get("style", "") or _STRUCK.search(classes)
    return f"<del>{text}</del>" if is_struck and not text.startswith("<del>") else text


def _number_items(node: _Tag) -> None:
    items, step = node.inner("li"), -1 if "reversed" in node.attributes else 1
    number = node.number("start", len(items) if step < 0 else 1)
    style = node.attributes.get("type", "1")
    for item in items:
        number = item.number("value", number)
        if style in ("a", "A") and 1 <= number <= 26:
            item.attributes["(mark)"] = f"{chr(ord(style) + number - 1)}."
        elif style == "1":
            item.attributes["(mark)"] = f"{number}."
        number += step


def _table(table: _Tag) -> str:
    """Every cell stays in its column: empty ones stay, and a spanning one leaves an arrow in each place it covers."""
    lines: list[str] = []
    covered: dict[int, int] = {}  # column: how many more rows
    for row in _rows(table):
        if isinstance(row, str):
            lines.append(row)
            continue
        cells: list[str] = []
        above, covered = covered, {column: left - 1 for column, left in covered.items() if left > 1}
        for cell in row.inner("td", "th"):
            while len(cells) in above:
                cells.append("↑")
            width, height = (min(max(cell.number(span, 1), 1), _MAX_SPAN) for span in ("colspan", "rowspan"))
            covered |= dict.fromkeys(range(len(cells), len(cells) + width) if height > 1 else (), height - 1)
            cells += [_written(cell), *["←"] * (width - 1)]
        cells += ["↑" * (column in above) for column in range(len(cells), max(above, default=-1) + 1)]
        if len(cells) > 1:
            flat = (" ".join(cell.replace("|", "\\|").split()) for cell in cells)
            cells = [f"| {' | '.join(flat)} |"]
        lines += cells
    return "\n" + "\n".join(lines) + "\n"


def _rows(part: _Tag) -> list[_Tag | str]:
    """The rows, and the text of whatever else stands in a table."""
    found: list[_Tag | str] = []
    for child in part.children:
        if isinstance(child, str) or not child.is_shown:
            found.append(_written(child))
        elif child.name == "tr" and child.inner("td", "th"):
            others = [one for one in child.children if isinstance(one, str) or one.name not in ("td", "th")]
            found += [child, *map(_written, others)]
        else:
            found += _rows(child) if child.name in ("thead", "tbody", "tfoot") else [_written(child)]
    return found
