"""A fetched web page: its text, links and form fields, without markup, styles and scripts.

The HTML-to-Markdown libraries that we tried lose form state, list numbers or the columns under a spanning cell.
"""

import re
from dataclasses import replace

from ctxfold.filters import VERBATIM, Filtered
from ctxfold.filters.data import web_page
from ctxfold.filters.data.html_tree import BLOCKS, Tag, formula, parsed
from ctxfold.filters.output import Output

_PROLOGUE = r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.{0,500}?-->\s*+){0,3}+"
_DOCUMENT = re.compile(rf"{_PROLOGUE}<(?:!doctype html|html)\b", re.I | re.S)
_FRAGMENT = re.compile(r"\s*+(?:<!--.{0,500}?-->\s*+){0,3}+<[a-z][a-z1-6]*+[\s>]", re.I | re.S)
_OF_HTML_ONLY = re.compile(r"</(?:div|span|p|td|li|a|h[1-6])>", re.I)
_TEMPLATE = re.compile(r"\{%|<%|<\?php")
# The style sheet is not read, so a class that may strike text out or hide it is quoted, and the model judges.
_TELLING_CLASS = re.compile(
    r"(?<!\S)(?:(?:\S*-)?(?:line-through|strike(?:-?through)?)|hidden|hide|d-none|is-hidden)(?!\S)", re.I
)
_BY_SCREEN_SIZE = re.compile(r"\b(?:sm|md|lg|xl):|\bd-(?:sm|md|lg|xl)")
_YES_OR_NO = re.compile(r"(?<!\S)\S*\b(?:check(?:mark)?|tick|cross|times|xmark)\b\S*")
_KEEPS_SPACES = re.compile(r"white-space\s*:\s*(?:pre|break-spaces)")
_LINE_CLASS = re.compile(r"(?<!\S)(?:\w+-)?line(?!\S)")
_GUTTER_CLASS = re.compile(r"line-?n[ou]|gutter|\bln\b", re.I)
_NOT_TEXT = frozenset({"script", "style"})
# What stands before and after an element whose meaning is not in its text.
_SIGNS = {
    **{tag: (f"<{tag}>", f"</{tag}>") for tag in ("sup", "sub", "ins", "del", "rt", "dialog")},
    **dict.fromkeys(("s", "strike"), ("<del>", "</del>")),
    **dict.fromkeys(("text", "label"), (" ", " ")),
    "q": ('"', '"'),
    "blockquote": ("> ", ""),
}
_CONTROLS = frozenset({"form", "input", "select", "optgroup", "option", "textarea", "button", "progress", "meter"})
_STATED = ("action", "method", "type", "name", "label", "value", "max", "placeholder")
_FLAGS = ("checked", "selected", "disabled", "readonly", "required", "multiple")
_ARIA_STATES = ("aria-checked", "aria-selected", "aria-pressed", "aria-disabled")
_OF_A_TABLE = ("table", "thead", "tbody", "tfoot", "tr", "td", "th")
_CELL_ROLES = ("cell", "gridcell", "columnheader", "rowheader")
_ICONS = ("img", "i", "svg")
_LONGEST_NAME = 60
_MIN_SIZE = 8000
_MIN_TEXT = 200
_MAX_SPAN = 100

# Stand-ins, until all other space is tidied away. For preformatted text: a space, the end of a line, the edge of an
# element that takes a line of its own, and the two sides of an element that is a number.
_SPACE, _KEPT, _EDGE, _NUMBER, _NUMBER_END, _GUTTER_END = "\x00", "\x01", "\x02", "\x03", "\x04", "\x05"
_NO_STAND_INS = dict.fromkeys(range(6))
_LEADING_NUMBER = re.compile(rf"^{_SPACE}*+{_NUMBER}({_SPACE}*+(\d++){_SPACE}*+)([{_NUMBER_END}{_GUTTER_END}])", re.M)
_INNER_ITEM = re.compile(rf"(?<=\n)(?={_SPACE}*(?:-|\w{{1,3}}\.) )")
_LINE_START = re.compile(rf"[ {_SPACE}]*+(?:#{{1,6}} |[-|>] |\d{{1,3}}\. )?+")
_PARAGRAPH = re.compile(rf"[^\d|#{_SPACE}-][^{_KEPT}]{{150,}}+")
_HARD_INDENT = re.compile(r"[ \n\t]*+(\xa0[\xa0 ]++)(?=\S)")
_LIST_STYLES = {"decimal": "1", "lower-alpha": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*+:\s*+([\w-]+)")
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_FENCE = "```"


def to_text(output: Output) -> Filtered | None:
    """Turn HTML into text. A template, or a fragment that was not fetched, may be there to edit and stays if it
    fits."""
    if not _is_html(output.text):
        return None
    is_page = (output.context.is_fetched or _DOCUMENT.match(output.text)) and not _TEMPLATE.search(output.text)
    if output.lossless or len(output.text) < _MIN_SIZE or (not is_page and output.fits):
        return Filtered(output.text, VERBATIM)
    text = text_of(output.text)
    if text is None:
        return None
    return Filtered(text if output.fits else web_page.shortened(text, output.context, first_line=1), "html", lossy=True)


def text_of(html: str) -> str | None:
    """The text of a page. None if it is not HTML, or if scripts fill it in and the markup is all there is."""
    try:
        text = _tidy(_written(parsed(html.replace("\r\n", "\n")))) if _is_html(html) else ""
    except RecursionError:
        return None
    return f"[text of an HTML page; markup, styles and scripts cut]\n{text}\n" if len(text) >= _MIN_TEXT else None


def _is_html(text: str) -> bool:
    if _DOCUMENT.match(text):
        return True
    start = text[:200_000]
    return _FRAGMENT.match(start) is not None and len(_OF_HTML_ONLY.findall(start)) * 2 > start.count("</")


def _tidy(text: str) -> str:
    lines = (re.sub(" +", " ", line).strip(" ") for line in text.split("\n"))
    # A blank line lets a paragraph be kept or left as one.
    spaced = (line + "\n" * bool(_PARAGRAPH.fullmatch(line)) for line in lines if line)
    return "\n".join(spaced).removesuffix("\n").replace(_SPACE, " ").translate(_NO_STAND_INS)


def _written(node: Tag | str, preformatted: bool = False) -> str:
    if isinstance(node, str):
        text = node.translate(_NO_STAND_INS)
        if preformatted:
            return text.replace("\xa0", " ").replace(" ", _SPACE).replace("\n", f"{_KEPT}\n")
        indent = _HARD_INDENT.match(text)
        return re.sub(r"\s+", " ", _SPACE * len(indent[1]) + text[indent.end() :] if indent else text)
    if node.name in _NOT_TEXT:
        return f" ${_written(node.text)}$ " if node.attributes.get("type", "").startswith("math/tex") else ""
    if node.name == "math":
        return f" {formula(node)} "
    if node.name == "table":
        text = _table(node, preformatted)
    elif preformatted:
        return _in_code(node)
    elif _is_row_by_role(node):
        text = f"\n| {' | '.join(_on_one_line(_written(cell)) for cell in node.inner())} |\n"
    elif node.name == "pre":
        code = _code(node)
        text = f"{_FENCE}\n{code}{_KEPT}\n{_FENCE}" if code.strip(f"{_SPACE}{_KEPT}\n") else ""
    elif _keeps_spaces(node):
        text = _decorated(node, _code(node))
    else:
        if node.name in ("td", "li"):
            _name_icon(node)
        if node.name == "ol":
            _number_items(node)
        text = _decorated(node, _joined([_written(child) for child in _without_drawn_formulas(node)]))
    text = _as_styled(node, text) if text.strip() else text
    return f"\n{text}\n" if BLOCKS.fullmatch(node.name) else text


def _name_icon(node: Tag) -> None:
    """Give an icon without a label its file's or class's name, where it may say yes or no: as all that a cell holds,
    or at the start of an item."""
    first: Tag | str = node
    while isinstance(first, Tag) and first.name not in _ICONS and first.children:
        first = next((child for child in first.children if isinstance(child, Tag) or child.strip()), "")
        if isinstance(first, Tag) and first.name == "a":
            return
    if not isinstance(first, Tag) or first.name not in (*_ICONS, "span"):
        return
    if not (node if node.name == "td" else first).text.strip():
        given = first.attributes.get
        file = "" if given("src", "").startswith("data:") else given("src", "").partition("?")[0].rpartition("/")[2]
        if not (given("alt") or given("title") or _YES_OR_NO.search(given("class", ""))):
            first.attributes["title"] = (file or given("class", ""))[:_LONGEST_NAME]


def _is_row_by_role(node: Tag) -> bool:
    if node.attributes.get("role") != "row" or any(isinstance(one, str) and one.strip() for one in node.children):
        return False
    return any(cell.attributes.get("role") in _CELL_ROLES for cell in node.inner())


def _without_drawn_formulas(node: Tag) -> list[Tag | str]:
    """A node's children, without the visual copy of a MathML formula, whose parts are out of order."""
    children = node.inner()
    if len(children) == 2 and any(child.name == "math" or child.inner("math") for child in children):
        drawn = [one for one in children if one.attributes.get("aria-hidden") == "true" and not one.inner("math")]
        return [child for child in node.children if not any(child is one for one in drawn[:1] if one.name != "math")]
    return node.children


def _keeps_spaces(node: Tag) -> bool:
    given = node.attributes.get
    if node.name == "code":
        return "\n" in node.text or bool(node.inner("br"))
    if len(lines := node.inner("div")) > 1 and all("line" in line.attributes.get("class", "") for line in lines):
        texts = [line.text for line in lines]  # an editor's lines, whose style sheet keeps their spaces
        if any(text.startswith(("  ", "\t", "\xa0")) for text in texts) and "\n" not in node.text:
            return True
    is_line_of_code = node.name == "td" and "code" in re.split(r"[\s_-]", given("class", "")) and not node.inner("div")
    is_styled_so = _KEEPS_SPACES.search(given("style", "")) is not None
    return node.name == "textarea" or is_styled_so or (is_line_of_code and not node.inner("pre"))


def _code(node: Tag) -> str:
    """Code line for line. A line's number is set off with a bar, so that it is not read as part of the code."""
    text = "".join(_written(child, preformatted=True) for child in node.children)
    text = re.sub(rf"{_EDGE}++(?={_KEPT}\n|\Z)|(?:\A|(?<=\n)){_EDGE}++", "", re.sub(f"{_EDGE}+", _EDGE, text))
    text = text.replace(_EDGE, f"{_KEPT}\n").removeprefix(f"{_KEPT}\n").removesuffix(f"{_KEPT}\n")
    found = list(_LEADING_NUMBER.finditer(text))
    are_consecutive = all(int(one[2]) == int(found[0][2]) + at for at, one in enumerate(found))
    joins = str.isalnum if len(found) > 1 and are_consecutive else str.isdigit
    is_gutter = any(
        one[3] == _GUTTER_END or joins(text[one.end() : one.end() + 2].lstrip(_NUMBER)[:1]) for one in found
    )
    return _LEADING_NUMBER.sub(r"\1│", text) if is_gutter else text


def _in_code(node: Tag) -> str:
    if node.name == "br":
        return f"{_KEPT}\n"
    text, classes = "".join(_written(child, True) for child in node.children), node.attributes.get("class", "")
    if re.fullmatch(rf"{_SPACE}*+[0-9]{{1,9}}{_SPACE}*+", text) and not _LINE_CLASS.search(classes):
        text = _NUMBER + text + (_GUTTER_END if _GUTTER_CLASS.search(classes) else _NUMBER_END)
    elif text and node.is_hidden:
        text = f"<hidden>{text}</hidden>"
    elif text and node.name in ("sup", "sub", "ins", "del", "s"):
        text = text.join(_SIGNS[node.name])
    return f"{_EDGE}{text}{_EDGE}" if BLOCKS.fullmatch(node.name) or _LINE_CLASS.search(classes) else text


def _joined(parts: list[str]) -> str:
    """Join texts, with a space between digits: a style sheet may be all that sets `$49` and `99` apart."""
    joined = [""]
    for part in filter(None, parts):
        joined += [" "] * (joined[-1][-1:].isdigit() and part[0].isdigit()) + [part]
    return "".join(joined)


def _decorated(node: Tag, text: str) -> str:
    name, attributes = node.name, node.attributes
    label = attributes.get("aria-label") or attributes.get("alt") or attributes.get("title")
    if name in ("i", "span", "svg") and (icon := _YES_OR_NO.search(attributes.get("class", ""))):
        label = label or icon[0]
    if name == "img" or (label and not text.strip()):  # an icon may be all that a cell says
        text = f" [image: {' '.join(label.split())}] " if label else ""
    elif (meaning := attributes.get("aria-label")) and not any(map(str.isalnum, text)):
        text += f" [{' '.join(meaning.split())}] "  # five stars are drawn, and a style sheet fills two of them
    if states := [f"{state[5:]}={attributes[state]}" for state in _ARIA_STATES if state in attributes]:
        text = f" [{' '.join(states)}] {text}"
    if name in _CONTROLS:
        stated = [f"{key}={' '.join(attributes[key].split())}" for key in _STATED if attributes.get(key)]
        return f" [{' '.join([name, *stated, *(flag for flag in _FLAGS if flag in attributes)])}] {text} "
    if not text.strip():
        return text
    if name == "a":
        return _link(text, "".join(attributes.get("href", "").split()))
    if name == "sup" and re.fullmatch(r"\[\w{1,9}\]", text):  # a footnote is plain without the tags
        return text
    if re.fullmatch(r"h[1-6]", name):
        return f"{'#' * int(name[1])} {' '.join(text.split())}"
    if name == "li":
        return f"{attributes.get('(mark)', '-')} {_INNER_ITEM.sub(_SPACE * 2, text.lstrip())}"
    before, after = _SIGNS.get(name, ("", ""))
    return _marked(text, before, after) if before == "<del>" and "\n" in text else before + text + after


def _link(text: str, target: str) -> str:
    if not target or target.startswith(("#", "javascript:", "data:")):
        return text
    words = text.strip()
    if "\n" in words:  # a card, with headings and paragraphs of its own
        return f"{text.rstrip()} [→]({target})\n"
    return text.replace(words, f"[{words}]({target})", 1)


def _as_styled(node: Tag, text: str) -> str:
    classes = node.attributes.get("class", "")
    if "line-through" in node.attributes.get("style", "") and not text.startswith("<del>"):
        text = _marked(text, "<del>", "</del>")
    if node.is_hidden and not any(text.strip() == formula(math) for math in node.inner("math")):
        return _marked(text, "<hidden>", "</hidden>")
    if (telling := _TELLING_CLASS.search(classes)) and not _BY_SCREEN_SIZE.search(classes):
        return _marked(text, f'<span class="{telling[0]}">', "</span>")
    return text


def _marked(text: str, before: str, after: str) -> str:
    """Wrap each line in tags, so that an excerpt cannot lose them. Code gets one mark above its fence."""
    lines, in_code = [], False
    for line in text.split("\n"):
        start = found.end() if (found := _LINE_START.match(line)) else 0
        if line.strip(" ") == _FENCE:
            line, in_code = line if in_code else f"{before}the code below{after}\n{line}", not in_code
        elif not in_code and line[start:].strip() and not (line.startswith(before, start) and line.count(before) == 1):
            words = line[start:].removesuffix(" |") if line.startswith("| ") else line[start:].rstrip(" ")
            line = f"{line[:start]}{before}{words}{after}{line[start + len(words) :]}"
        lines.append(line)
    return "\n".join(lines)


def _number_items(node: Tag) -> None:
    items, step = [item for item in node.inner("li") if not item.is_hidden], -1 if "reversed" in node.attributes else 1
    number = node.number("start", len(items) if step < 0 else 1)
    styled = _LIST_STYLE.search(node.attributes.get("style", ""))
    style = _LIST_STYLES.get(styled[1]) if styled else node.attributes.get("type", "1")
    for item in items:
        number = item.number("value", number)
        if style in ("a", "A") and 1 <= number <= 26:
            item.attributes["(mark)"] = f"{chr(ord(style) + number - 1)}."
        elif style in ("i", "I") and 1 <= number < 40:
            numeral = "x" * (number // 10) + _ROMAN_UNITS[number % 10]
            item.attributes["(mark)"] = f"{numeral if style == 'i' else numeral.upper()}."
        elif style == "1":
            item.attributes["(mark)"] = f"{number}."
        number += step


def _table(table: Tag, preformatted: bool) -> str:
    """A table as Markdown. Empty cells stay, and a spanning one leaves an arrow in each place that it covers."""
    lines: list[str] = []
    covered: dict[int, int] = {}  # column: how many more rows
    rows = _rows(table)
    is_layout = sum(isinstance(row, Tag) for row in rows) == 1
    for row in rows:
        if row is None:
            covered = {}
            continue
        if isinstance(row, str):
            lines.append(row)
            continue
        cells: list[str] = []
        aside = ""
        above, covered = covered, {column: left - 1 for column, left in covered.items() if left > 1}
        for cell in row.inner("td", "th"):
            text = _code(cell) if preformatted else _written(cell)
            if cell.is_hidden:  # it takes up no column
                aside += f" {text}"
                continue
            while len(cells) in above:
                cells.append("↑")
            width, height = min(max(cell.number("colspan", 1), 1), _MAX_SPAN), cell.number("rowspan", 1) or len(rows)
            covered |= dict.fromkeys(range(len(cells), len(cells) + width) if height > 1 else (), height - 1)
            cells += [text, *["←"] * (width - 1)]
        cells += ["↑" * (column in above) for column in range(len(cells), max(above, default=-1) + 1)]
        cells[-1:] = ["".join(cells[-1:]) + aside]
        if preformatted:  # a row to each line of code
            cells = ["│".join(filter(None, cells)) + _KEPT]
        elif is_layout and any(f"{_KEPT}\n" in cell for cell in cells):
            cells = cells[1:] if len(cells) > 1 and _is_gutter(cells[0]) else cells
        elif len(cells) > 1:
            cells = [f"| {' | '.join(map(_on_one_line, cells))} |"]
        lines.append(_as_styled(row, "\n".join(cells)))
    return "\n" + "\n".join(lines) + "\n"


def _is_gutter(cell: str) -> bool:
    numbers = _tidy(cell).replace(_FENCE, "").replace("│", "").split()
    return bool(numbers) and numbers == [str(number) for number in range(1, len(numbers) + 1)]


def _on_one_line(cell: str) -> str:
    cell = cell.replace(f"\n{_FENCE}\n", " ").replace(f"{_KEPT}\n", "<br>").replace("|", "\\|")
    return " ".join(re.sub(r"(?<=\d) *+\n\s*+(?=\d|- \d)", "<br>", cell).split())  # 1 over 200 is not 1 200


def _rows(part: Tag) -> list[Tag | str | None]:
    """The rows, and the text of whatever else stands in a table. None ends a group of rows, which no cell outspans."""
    found: list[Tag | str | None] = []
    for child in _unwrapped(part):
        if isinstance(child, str):
            found.append(_written(child))
        elif child.name == "tr" and (row := replace(child, children=_unwrapped(child))).inner("td", "th"):
            others = [one for one in row.children if isinstance(one, str) or one.name not in ("td", "th")]
            found += [row, *map(_written, others)]
        elif child.name in ("thead", "tbody", "tfoot"):
            found += [_as_styled(child, _table(child, False))] if child.is_hidden else [None, *_rows(child), None]
        else:
            found.append(_written(child))
    return found


def _unwrapped(part: Tag) -> list[Tag | str]:
    """The children of a table or a row. A browser takes rows and cells out of a form or the like around them."""
    found: list[Tag | str] = []
    for child in part.children:
        if isinstance(child, Tag) and child.name not in _OF_A_TABLE and child.inner(*_OF_A_TABLE[1:]):
            found += [replace(child, children=[]), *_unwrapped(child)]
        else:
            found.append(child)
    return found
