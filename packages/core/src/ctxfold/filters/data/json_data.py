"""JSON, JSON Lines and Python's `repr`: no padding and keys stated once; where there is no room for all, a sample.

JSON stays JSON, and a `repr` stays a Python expression. Whatever has another shape than the original says so itself.
"""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from operator import eq
from typing import Any

from ctxfold.filters import VERBATIM, Filtered
from ctxfold.filters.data import html_page, web_page
from ctxfold.filters.data.records import FEW_RECORDS, Raw, sample
from ctxfold.filters.lines.logs import is_log
from ctxfold.filters.output import LONG_LINE, Output
from ctxfold.filters.overflow import clip

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_REPR = re.compile(r"\[\s*[({]|\{\s*'")
_DECIMAL = re.compile(r"(?:decimal\.)?Decimal\('([^']*)'\)")
_DATE = re.compile(r"datetime\.date(?:time)?\((\d+), (\d+), (\d+)(?:, (\d+), (\d+)(?:, (\d+))?)?\)")
_CONFIG_KEYS = frozenset({"$schema", "compilerOptions", "devDependencies", "scripts"})
_MIN_ROWS = 3
_EMBEDDED = 200  # characters
_TABLE_OVERHEAD = 120  # characters
_LONG_KEYS = 40  # characters in a record
_MANY_KEYS = 200
_MANY_ADDRESSES = 4  # columns
_LEAST_EXCERPT = 400  # tokens
_A_LIST = "a list of objects"

quoted = json.JSONEncoder(ensure_ascii=False).encode


def compact(output: Output) -> Filtered | None:
    if not output.text.lstrip().startswith(("{", "[")):
        return None
    as_json = from_json(output.text)
    documents = as_json or from_repr(output.text)
    if not documents or (len(documents) > 1 and is_log(output.lines)):
        return None
    value = documents[0] if len(documents) == 1 else documents
    is_file = output.intent.file_kind and not output.overflows()  # an object in a file is there to be edited
    if isinstance(value, dict) and (is_file or (_CONFIG_KEYS & value.keys() and not output.intent.shell)):
        return Filtered(output.text, VERBATIM)
    try:
        text = whole = TightWriter().write_all(documents)
        if not (output.lossless or output.context.fits(text)):
            text = _Sampler(output, whole).write_all(documents)
            if output.overflows(len(text)) and not output.context.fits(text[: len(text) * 3 // 4]):
                text = _Sampler(output, whole, longest_string=LONG_LINE).write_all(documents)
    except RecursionError:
        return None
    if not as_json and text == whole and output.intent.shell:  # a programmer may copy it into a test
        return None
    return Filtered(text + "\n" * output.text.endswith("\n"), "json", lossy=text != whole)


def from_json(text: str) -> list[Any] | None:
    """The documents that a text consists of, with every number as it was written."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=Raw, parse_int=Raw, parse_constant=Raw)
    documents: list[Any] = []
    end = 0
    try:
        while start := _NOT_SPACE.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            documents.append(value)
    except (ValueError, RecursionError):
        return None
    return documents


def from_repr(text: str) -> list[Any] | None:
    """Like `from_json`, for a list or dict that Python printed. Nothing is evaluated."""
    if not _REPR.match(text := text.strip()) or "\r" in text:
        return None
    try:
        source = text.encode()
        starts = [0, 0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]
        value = _from_syntax(ast.parse(text, mode="eval").body, source, starts)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return [value] if isinstance(value, list | dict) else None


def _from_syntax(node: ast.expr, source: bytes, starts: list[int]) -> Any:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.List | ast.Tuple):
        items = [_from_syntax(item, source, starts) for item in node.elts]
        return items if isinstance(node, ast.List) else tuple(items)
    if isinstance(node, ast.Dict):
        keys = [key.value for key in node.keys if isinstance(key, ast.Constant) and isinstance(key.value, str)]
        if len(keys) == len(node.keys):
            members = (_from_syntax(member, source, starts) for member in node.values)
            return _unique(list(zip(keys, members, strict=True)))
    start, end = starts[node.lineno] + node.col_offset, starts[node.end_lineno or 0] + (node.end_col_offset or 0)
    return Raw(source[start:end].decode())


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a repeated key would be lost")
    return members


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """A record's values as text, by dotted name, without the empty ones. A row with no names has 1, 2, 3."""
    if isinstance(value, list | tuple) and not path:
        value = {str(place): cell for place, cell in enumerate(value, 1)}
    if isinstance(value, dict):
        for key, member in value.items():
            yield from leaves(member, f"{path}.{key}" if path else key or " ")
    elif text := as_text(value):
        yield path or "value", text


def as_text(value: Any) -> str:
    """A value as text: empty for null and empty containers, and still `Raw` for a number."""
    if isinstance(value, Raw) and value.endswith(")"):  # an SQL driver's dates and decimals, as people compare them
        if date := _DATE.fullmatch(value):
            year, month, day, hour, minute, second = (int(part or 0) for part in date.groups())
            return f"{year:04}-{month:02}-{day:02}" + f" {hour:02}:{minute:02}:{second:02}" * bool(date[4])
        if decimal := _DECIMAL.fullmatch(value):
            return Raw(decimal[1])
    if value in (None, "", [], {}) or (isinstance(value, Raw) and value == "None"):
        return ""
    return value if isinstance(value, str) else written(value)


def written(value: Any) -> str:
    """A value as JSON or Python, without padding and with no other change."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{quoted(key)}:{written(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, tuple):
        return f"({','.join(map(written, value))}{',' * (len(value) == 1)})"
    return value if isinstance(value, Raw) else quoted(value)


class TightWriter:
    """Writes every value, as tightly as it can."""

    def write_all(self, documents: list[Any]) -> str:
        """Write a series of documents, one to a line unless they make a table or a sample."""
        return self._records(documents, "a series of separate JSON documents") or "\n".join(map(self.write, documents))

    def write(self, value: Any) -> str:
        if isinstance(value, list):
            table = self._records(value, _A_LIST) or self._table_of_lists(value)
            return table or f"[{','.join(map(self.write, value))}]"
        if isinstance(value, dict):
            table = self._records(keyed_records(value), "an object that holds an object under each (key)")
            return table or self._object(value)
        if type(value) is not str:
            return written(value)
        if len(value) > _EMBEDDED and value.startswith(('{"', '[{"')) and len(inner := from_json(value) or []) == 1:
            return f'{{"(JSON in a string)":{self.write(inner[0])}}}'  # which needs no escapes
        return quoted(self._text(value))

    def rows(self, items: list[Any], original: str) -> str:
        """Write some records out of many, each in full and on a line of its own: as a table, if that pays."""
        return self._table(items, original, are_all=False) or "[" + ",\n".join(map(self.write, items)) + "]"

    def _object(self, members: dict[str, Any]) -> str:
        return "{" + ",".join(f"{quoted(key)}:{self.write(member)}" for key, member in members.items()) + "}"

    def _text(self, text: str) -> str:
        return text

    def _records(self, items: list[Any], original: str) -> str:
        """Items in another shape than the `original` one, or empty if they keep theirs."""
        return self._table(items, original)

    def _table_of_lists(self, items: list[Any]) -> str:
        if len(items) < _MIN_ROWS or not all(isinstance(item, list) and item for item in items):
            return ""
        if sum(map(len, items)) > _MANY_KEYS or not _are_records([one for inner in items for one in inner], "(list)"):
            return ""
        records = [{"(list)": Raw(at), **record} for at, inner in enumerate(items) for record in inner]
        return self._table(records, "a list of lists of objects, numbered in (list)")

    def _table(self, items: list[Any], original: str, *, are_all: bool = True) -> str:
        """Records as a table, or empty if that saves too little. Keys that only some have follow their row."""
        if len(items) < _MIN_ROWS or not all(isinstance(item, dict) for item in items):
            return ""
        columns = _columns(items)
        shared = {path[0] for path in columns}
        extras = [{key: value for key, value in item.items() if key not in shared} for item in items]
        saved = sum(len(path[-1]) + 3 for path in columns) * (len(items) - 1)
        if saved <= _TABLE_OVERHEAD or len(columns) * len(items) < sum(map(len, extras)):
            return ""
        nesting = ", nested at the dots" * any(len(path) > 1 for path in columns)
        cells = {".".join(path): [self.write(value) for value in values] for path, values in columns.items()}
        # What holds for the rows of a sample need not hold for the rest.
        same = {name: values[0] for name, values in cells.items() if are_all and len(set(values)) == 1}
        patterns = _patterns({name: values for name, values in cells.items() if name not in same})
        names = [name for name in cells if name not in same and name not in patterns]
        rows = [
            "[" + ",".join([*(cells[name][at] for name in names), *([self.write(extra)] if extra else [])]) + "]"
            for at, extra in enumerate(extras)
        ]
        notice = f'"(shown as a table)":"the original is {original}{nesting}"'
        heading = ",".join(map(quoted, names + ["(other keys)"] * any(extras)))
        opening = "".join(
            f'"{title}":{written({name: Raw(value) for name, value in stated.items()})},'
            for title, stated in (("in_every_row", same), ("made_from_<column>", patterns))
            if stated
        )
        return f'{{{notice},{opening}"columns":[{heading}],"rows":[\n' + ",\n".join(rows) + "]}"


@dataclass
class _Sampler(TightWriter):
    """Gives each long list, and each page's text, its share of the room."""

    output: Output
    whole: str
    longest_string: int | None = None

    def _object(self, members: dict[str, Any]) -> str:
        if self.longest_string and len(members) > _MANY_KEYS:
            members = {**dict(islice(members.items(), _MANY_KEYS)), "(more keys cut)": Raw(len(members) - _MANY_KEYS)}
        return super()._object(members)

    def _text(self, text: str) -> str:
        if len(text) > LONG_LINE and " " in text and not self.longest_string:
            room = max(int(self.output.context.room * min(len(text) / len(self.whole), 1)), _LEAST_EXCERPT)
            context = replace(self.output.context, room=room)
            return text if context.fits(text) else web_page.shortened(html_page.text_of(text) or text, context, None)
        return clip(text, self.longest_string) if self.longest_string else text

    def _records(self, items: list[Any], original: str) -> str:
        text = TightWriter().write(items) if len(items) > FEW_RECORDS else ""
        if not (chosen := sample(self.output, items, leaves, text, len(self.whole))):
            return super()._records(items, original)
        # A record is shown whole or not at all, unless that still leaves too much.
        shown = (self if self.longest_string else TightWriter()).rows([items[at] for at in chosen.indexes], original)
        note = f"{chosen.note}; the original is {'a list' if original == _A_LIST else original}"
        totals = f'"counts_in_all":{written(chosen.counts)},"sums_of_all":{written(chosen.sums)}'
        return f'{{"note":{quoted(note)},{totals},\n"sample":{shown}}}'


def keyed_records(members: dict[str, Any]) -> list[dict[str, Any]]:
    """An object whose values are alike, as a list. Empty for any other."""
    alike = len(members) >= _MIN_ROWS and _are_records(list(members.values()), "(key)")
    return [{"(key)": key, **record} for key, record in members.items()] if alike else []


def _patterns(cells: dict[str, list[str]]) -> dict[str, str]:
    """Templates for the columns of URLs that differ only in another column's value. The shortest stays written out."""
    addresses = [name for name, values in cells.items() if values[0].startswith('"http') and "<" not in values[0]]
    if not _MANY_ADDRESSES <= len(addresses) <= len(cells) <= _MANY_KEYS:
        return {}
    keys = {name: [value.strip('"') for value in values] for name, values in cells.items() if name not in addresses}
    found = {}
    for name in sorted(addresses, key=lambda name: len(cells[name][0]))[1:]:
        for key, parts in keys.items():
            around = cells[name][0].split(parts[0]) if parts[0] and quoted(key) == f'"{key}"' else []
            if len(around) > 1 and all(map(eq, (part.join(around) for part in parts), cells[name])):
                found[name] = f"<{key}>".join(around)
                break
    return found


def _are_records(values: list[Any], new_key: str) -> bool:
    """Whether objects have enough in common to pay for a table with one more column."""
    return _share_keys(values) and new_key not in values[0] and sum(len(key) + 3 for key in values[0]) > _LONG_KEYS


def _share_keys(values: list[Any]) -> bool:
    return all(isinstance(value, dict) and value and value.keys() == values[0].keys() for value in values)


def _columns(records: list[dict[str, Any]]) -> dict[tuple[str, ...], list[Any]]:
    """The values of the keys that all records have. Objects of one shape are spread into dotted columns."""
    columns: dict[tuple[str, ...], list[Any]] = {}
    dotted = any("." in key for key in records[0])
    for key in records[0]:
        if all(key in record for record in records):
            values = [record[key] for record in records]
            if not dotted and _share_keys(values) and not any("." in inner for inner in values[0]):
                columns.update({(key, *path): inner for path, inner in _columns(values).items()})
            else:
                columns[key,] = values
    return columns
