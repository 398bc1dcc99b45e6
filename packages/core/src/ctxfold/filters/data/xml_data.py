"""XML: no indentation; a test report without its passes; where there is no room, a sample of the repeated elements."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from xml.parsers import expat

from ctxfold.filters import VERBATIM, Filtered
from ctxfold.filters.data.records import FEW_RECORDS, sample
from ctxfold.filters.output import Output
from ctxfold.text.pack import grouped

_INDENTATION = re.compile(r"(?<=>\n)[ \t]+(?=<)")
_TAG = re.compile(rb"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_OF_A_TEST_CASE = frozenset(
    {"name", "classname", "class", "file", "line", "time", "timestamp", "assertions", "status", "result", "outcome"}
)
_MAX_DEPTH = 200


@dataclass
class _Element:
    name: str
    attributes: dict[str, str]
    start: int
    end: int = 0
    text: list[str] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)


_Edit = tuple[int, int, str]


def compact(output: Output) -> Filtered | None:
    text = output.text.lstrip()
    if not text.startswith("<") or "<!ENTITY" in text:
        return None
    data = text.encode("utf-8", "surrogatepass")  # the parser rejects what was not UTF-8
    root = _parse(data)
    if root is None:
        return None
    is_report = root.name in {"testsuites", "testsuite"}
    if not is_report and output.intent.file_kind and not output.overflows():
        return Filtered(output.text, VERBATIM)  # a pom.xml or strings.xml is there to be edited
    fits = output.lossless or output.context.fits(_INDENTATION.sub("", text))
    edits = sorted(_without_passes(root) if is_report else () if fits else _sampled(root, output, data))
    if not edits and not output.intent.shell:  # without a command, it may well be a file
        return Filtered(output.text, VERBATIM)
    parts, position = [], 0
    for start, end, note in edits:
        kept = data[position:start].decode()
        parts += [kept if kept.strip() else "", f"<!-- {note} -->" if note else ""]
        position = end
    text = "".join(parts) + data[position:].decode()
    if "<![CDATA[" not in text and "xml:space" not in text:
        text = _INDENTATION.sub("", text)
    return Filtered(text, "xml", lossy=bool(edits))


def _parse(data: bytes) -> _Element | None:
    """The root element, or None. Elements know their byte offsets, so that what stays is the original text."""
    parser = expat.ParserCreate("utf-8")
    stack = [_Element("", {}, 0)]

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(stack) > _MAX_DEPTH:
            raise expat.ExpatError("nested too deeply")
        stack.append(_Element(name, attributes, parser.CurrentByteIndex))
        stack[-2].children.append(stack[-1])

    def end(_name: str) -> None:
        element = stack.pop()
        tag = _TAG.match(data, element.start)
        if not (tag and tag[0].endswith(b"/>")):
            tag = _TAG.match(data, parser.CurrentByteIndex)
        element.end = tag.end() if tag else len(data)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: stack[-1].text.append(text)
    try:
        parser.Parse(data, True)
    except expat.ExpatError:
        return None
    return stack[0].children[0]


def _without_passes(element: _Element) -> Iterator[_Edit]:
    for passed, members in groupby(element.children, key=_is_pass):
        run = list(members)
        if passed and len(run) > 1:
            yield run[0].start, run[-1].end, f"{len(run)} passing testcase elements cut"
        for child in run:
            yield from _without_passes(child)


def _is_pass(element: _Element) -> bool:
    verdicts = {element.attributes.get(name, "passed").lower() for name in ("status", "result", "outcome")}
    is_bare = not element.children and not "".join(element.text).strip()
    is_known = element.attributes.keys() <= _OF_A_TEST_CASE  # any other may hold the verdict
    return element.name == "testcase" and is_bare and is_known and verdicts <= {"run", "completed", "passed"}


def _sampled(element: _Element, output: Output, data: bytes) -> Iterator[_Edit]:
    for name, members in groupby(element.children, key=lambda child: child.name):
        run = list(members)
        are_records = len(run) > FEW_RECORDS and not "".join(element.text).strip()
        text = data[run[0].start : run[-1].end].decode() if are_records else ""
        if text and (chosen := sample(output, run, _fields, text, len(output.text))):
            sums = "".join(f"; sum of {field or name} in all: {total}" for field, total in chosen.sums.items())
            yield run[0].start, run[0].start, f"{name}: {chosen.note}{sums}".replace("--", "- -")
            kept = set(chosen.indexes)
            yield from ((child.start, child.end, "") for index, child in enumerate(run) if index not in kept)
        else:
            for child in run:
                yield from _sampled(child, output, data)


def _fields(element: _Element) -> Iterator[tuple[str, str]]:
    """A record's values by path. Those of a repeated element are joined, so that none passes for the only one."""
    return ((path, " | ".join(filter(None, values))) for path, values in grouped(_values(element, "")).items())


def _values(element: _Element, path: str) -> Iterator[tuple[str, str]]:
    yield from ((f"{path}@{name}", value) for name, value in element.attributes.items())
    yield path, "".join(element.text).strip()
    for child in element.children:
        yield from _values(child, f"{path}/{child.name}")
