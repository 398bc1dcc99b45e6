"""Read HTML into a tree, with the end tags that browsers supply, and write its MathML as TeX."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

BLOCKS = re.compile(
    "address|article|aside|blockquote|br|caption|center|d[dlt]|details|dialog|div|fieldset|figcaption|figure|footer"
    "|form|h[1-6r]|header|legend|li|main|nav|[ou]l|p|pre|section|summary|table|title|tr"
)

_UNCLOSED = re.compile(r"<[^<>]*+<")
_NOT_DISPLAYED = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_STREAMED = re.compile(r"S:\w+")  # React sends a page's content hidden under such an id, and then moves it in place
_EMPTY = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
# An element whose end tag may be left out: what its start closes, and what shields an outer one from that.
_IMPLIED_ENDS = {
    "li": ({"li"}, {"ul", "ol"}),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, {"dl"})),
    **dict.fromkeys(("td", "th"), ({"td", "th"}, {"table"})),
    "tr": ({"tr"}, {"table"}),
    **dict.fromkeys(("thead", "tbody", "tfoot"), ({"thead", "tbody", "tfoot"}, {"table"})),
    "option": ({"option"}, {"select"}),
}
_MAX_UNCLOSED = 2000  # the standard parser can take quadratic time over tags that never close
_MAX_DEPTH = 200

_FORMS = {
    ("mfrac", 2): r"\frac{0}{1}",
    ("mroot", 2): r"\sqrt[{1}]{0}",
    **dict.fromkeys((("msup", 2), ("mover", 2)), "{0}^{1}"),
    **dict.fromkeys((("msub", 2), ("munder", 2)), "{0}_{1}"),
    **dict.fromkeys((("msubsup", 3), ("munderover", 3)), "{0}_{1}^{2}"),
}
_SEQUENCES = frozenset({"math", "mrow", "mstyle", "mpadded", "mtd"})
_SIGNS = frozenset({"mi", "mn", "mo", "ms", "mtext", "mspace"})


@dataclass
class Tag:
    name: str
    attributes: dict[str, str]
    children: list["Tag | str"] = field(default_factory=list)

    def number(self, name: str, default: int) -> int:
        value = self.attributes.get(name, "").strip()
        return int(value) if re.fullmatch(r"-?[0-9]{1,9}", value) else default

    def inner(self, *names: str) -> list["Tag"]:
        """The elements right inside: those of these names, or all."""
        return [child for child in self.children if isinstance(child, Tag) and (not names or child.name in names)]

    @property
    def text(self) -> str:
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    @property
    def is_hidden(self) -> bool:
        given = self.attributes.get
        hidden = given("hidden") not in (None, "until-found") and not _STREAMED.fullmatch(given("id", ""))
        hidden |= self.name == "template" and "shadowrootmode" not in self.attributes
        return hidden or _NOT_DISPLAYED.search(given("style", "")) is not None


def parsed(html: str) -> Tag:
    """The tree of a page. Raises RecursionError if it is too tangled to read."""
    if len(_UNCLOSED.findall(html)) > _MAX_UNCLOSED:
        raise RecursionError
    parser = _Parser()
    parser.feed(html)
    parser.close()
    return parser.root


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.root = Tag("", {})
        self._open = [self.root]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _IMPLIED_ENDS:
            self._close(*_IMPLIED_ENDS[tag])
        if self._open[-1].name == "p" and tag != "br" and BLOCKS.fullmatch(tag):
            self._open.pop()
        element = Tag(tag, {name: value or "" for name, value in attrs})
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


def formula(math: Tag) -> str:
    """A `<math>` element as TeX: the author's own if the page holds it."""
    notes = (note for part in math.inner("semantics") for note in part.inner("annotation"))
    source = next((note.text for note in notes if note.attributes.get("encoding", "").endswith("tex")), None)
    return f"${' '.join((source or math.attributes.get('alttext') or _tex(math)).split())}$"


def _tex(node: Tag) -> str:
    name, given = node.name, node.attributes.get
    if name in _SIGNS or not node.inner():
        sign = node.text.strip().replace("{", r"\{").replace("}", r"\}")
        return rf"\sqrt{{{sign}}}" if name == "msqrt" else sign
    parts = [_tex(child) for child in node.inner()]
    groups = [f"{{{part}}}" for part in parts]
    if name == "mfrac" and given("linethickness", "1").rstrip("pxtem").strip("0.") == "":
        return "{" + r" \atop ".join(groups) + "}"  # a binomial coefficient is no fraction
    if form := _FORMS.get((name, len(parts))):
        return form.format(*groups)
    match name:
        case "semantics":
            return parts[0]
        case "msqrt":
            return rf"\sqrt{{{' '.join(parts)}}}"
        case "mfenced":
            return given("open", "(") + f" {given('separators', ',')[:1]} ".join(parts) + given("close", ")")
        case "mtable":
            return r"\begin{matrix} " + r" \\ ".join(parts) + r" \end{matrix}"
        case "mtr":
            return " & ".join(parts)
    return " ".join(parts) if name in _SEQUENCES else f"\\{name}{''.join(groups)}"
