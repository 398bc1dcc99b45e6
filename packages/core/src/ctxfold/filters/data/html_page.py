"""A fetched web page: its text, links and form fields, without markup, styles and scripts."""

import re
from html.parser import HTMLParser

from ctxfold.filters.page import Page
from ctxfold.filters.result import VERBATIM, Filtered

_OPENING = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)\b", re.I)
_TEMPLATE = re.compile(r"\{%|<%|<\?php")
_UNCLOSED = re.compile(r"<[^<>]*+<")
_HIDDEN = frozenset({"script", "style", "svg", "template"})
_BLOCKS = re.compile(
    "address|article|aside|blockquote|br|d[dlt]|details|div|figure|footer|form|h[1-6r]|header|li|main|nav|[ou]l|option"
    "|p|pre|section|summary|table|title|tr"
)
_MIN_SIZE = 8000
_MIN_TEXT = 200
_MAX_UNCLOSED = 2000  # the standard parser can take quadratic time over tags that never close


def to_text(page: Page) -> Filtered | None:
    if not _OPENING.match(page.text):
        return None
    if page.lossless or len(page.text) < _MIN_SIZE or _TEMPLATE.search(page.text):
        return Filtered(page.text, VERBATIM)
    if len(_UNCLOSED.findall(page.text)) > _MAX_UNCLOSED:
        return None
    reader = _Reader()
    reader.feed(page.text)
    reader.close()
    text = reader.text()
    if len(text) < _MIN_TEXT:  # a page that scripts fill in: the markup is all there is
        return None
    return Filtered(f"[text of an HTML page; markup, styles and scripts cut]\n{text}\n", "html", lossy=True)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._words: list[str] = []
        self._hidden_by: str | None = None
        self._preformatted = False
        self._link: str | None = None

    def text(self) -> str:
        self._end_line()
        return "\n".join(self._lines)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden_by:
            return
        attributes = {name: value for name, value in attrs if value}
        if _BLOCKS.fullmatch(tag):
            self._end_line()
        if tag in _HIDDEN:
            self._hidden_by = tag
        elif tag == "pre":
            self._preformatted = True
        elif tag == "a" and not self._preformatted:
            self._link = attributes.get("href")
        elif tag in {"td", "th"} and any(word.strip() for word in self._words):
            self._words.append(" | ")
        elif re.fullmatch(r"h[1-6]", tag):
            self._words.append("#" * int(tag[1]) + " ")
        elif tag == "img" and "alt" in attributes:
            self._words.append(f" [image: {attributes['alt']}] ")
        elif tag in {"form", "input", "select", "textarea"}:
            names = ("action", "method", "type", "name", "value")
            self._words.append(
                f" [{tag}{''.join(f' {name}={attributes[name]}' for name in names if name in attributes)}] "
            )

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_by:
            self._hidden_by = None if tag == self._hidden_by else self._hidden_by
            return
        if tag == "a" and self._link and not self._link.startswith(("#", "javascript:", "data:")):
            self._words.append(f" ({self._link}) ")
            self._link = None
        if _BLOCKS.fullmatch(tag):
            self._end_line()
        self._preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._words.append(data)

    def _end_line(self) -> None:
        text = "".join(self._words)
        if text.strip():
            self._lines.append(text.strip("\n") if self._preformatted else " ".join(text.split()))
        self._words = []
