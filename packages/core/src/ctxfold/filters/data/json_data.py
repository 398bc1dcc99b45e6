"""JSON and JSON Lines: no padding and keys stated once; above the cap, a sample. The result is still JSON."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ctxfold.filters.data.records import needs_sampling, sample
from ctxfold.filters.lines.logs import is_log
from ctxfold.filters.overflow import CAP, clip
from ctxfold.filters.page import LONG_LINE, Page
from ctxfold.filters.result import VERBATIM, Filtered

_CONFIG_KEYS = frozenset({"$schema", "compilerOptions", "devDependencies", "scripts"})
_PLACE_KEYS = frozenset({"file", "filename", "filePath", "path", "line", "location", "range"})
_MIN_ROWS = 3
_EMBEDDED = 200  # characters
_TABLE_OVERHEAD = 40  # characters
_MANY_KEYS = 200


class _Number(str):
    """A number as it was written: 1.10 and 1e400 do not survive a float."""


def compact(page: Page) -> Filtered | None:
    if not page.text.lstrip().startswith(("{", "[")):
        return None
    try:
        documents = list(_documents(page.text))
        if len(documents) > 1 and is_log(page.lines):
            return None
        value = documents[0] if len(documents) == 1 else documents
        is_file = page.intent.file_kind and len(page.text) <= CAP  # an object in a file is there to be edited
        if isinstance(value, dict) and (is_file or (_CONFIG_KEYS & value.keys() and not page.intent.shell)):
            return Filtered(page.text, VERBATIM)
        writer = _Writer(page)
        text = writer.write_all(documents)
        if len(text) > CAP and not page.lossless:
            writer = _Writer(page, longest_string=LONG_LINE)
            text = writer.write_all(documents)
    except (ValueError, RecursionError):
        return None
    return Filtered(text + "\n" * page.text.endswith("\n"), "json", writer.lossy)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a repeated key would be lost")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_Number, parse_int=_Number, parse_constant=_Number)
_quote = json.JSONEncoder(ensure_ascii=False).encode


def _documents(text: str) -> Iterator[Any]:
    at = 0
    while True:
        while at < len(text) and text[at] in " \t\r\n":
            at += 1
        if at == len(text):
            return
        value, at = _DECODER.raw_decode(text, at)
        yield value


class _Writer:
    def __init__(self, page: Page, longest_string: int | None = None) -> None:
        self._page = page
        self._longest_string = longest_string
        self.lossy = False

    def write_all(self, documents: list[Any]) -> str:
        """JSON Lines stay one value to a line, unless they make a table or a sample."""
        if len(documents) > 1 and (table := self._list(documents)).startswith("{"):
            return table
        return "\n".join(map(self.write, documents))

    def write(self, value: Any) -> str:
        if isinstance(value, _Number):
            return value
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, list):
            return self._list(value)
        if not isinstance(value, dict):
            return _quote(value)
        if len(value) >= _MIN_ROWS and _are_records(list(value.values()), "(key)"):
            return self._list([{"(key)": key, **record} for key, record in value.items()])
        if self._longest_string and len(value) > _MANY_KEYS:
            self.lossy = True
            value = {**dict(islice(value.items(), _MANY_KEYS)), "(more keys cut)": _Number(len(value) - _MANY_KEYS)}
        return "{" + ",".join(f"{_quote(key)}:{self.write(member)}" for key, member in value.items()) + "}"

    def _string(self, text: str) -> str:
        """A document that was put in a string is written as itself, without the escapes."""
        if len(text) > _EMBEDDED and text.startswith(('{"', '[{"')):
            with suppress(ValueError):
                return f'{{"(JSON in a string)":{self.write(_DECODER.decode(text))}}}'
        shown = clip(text, self._longest_string) if self._longest_string else text
        self.lossy |= shown != text
        return _quote(shown)

    def _list(self, items: list[Any]) -> str:
        if len(items) >= _MIN_ROWS and all(isinstance(item, list) and item for item in items):
            numbered = [(number, record) for number, inner in enumerate(items) for record in inner]
            if _are_records([record for _, record in numbered], "(list)") and len(numbered) <= _MANY_KEYS:
                return self._whole([{"(list)": _Number(at), **record} for at, record in numbered], sampled=False)
        if needs_sampling(self._page, len(items), CAP + 1):  # only then is the size worth measuring
            records = [dict(_leaves(item)) for item in items]
            size = sum(len(value) + 3 for record in records for value in record.values())
            if needs_sampling(self._page, len(items), size) and (size > CAP or not _are_findings(items)):
                chosen = sample(records)
                self.lossy = True
                shown = self._whole([items[index] for index in chosen.indexes], sampled=True)
                counts = json.dumps(chosen.counts, ensure_ascii=False, separators=(",", ":"))
                return f'{{"note":{_quote(chosen.note)},"counts_in_all":{counts},\n"sample":{shown}}}'
        return self._whole(items, sampled=False)

    def _whole(self, items: list[Any], *, sampled: bool) -> str:
        if len(items) >= _MIN_ROWS and all(isinstance(item, dict) for item in items):
            columns = _columns(items)
            shared = {path[0] for path in columns}
            extras = [{key: value for key, value in item.items() if key not in shared} for item in items]
            saved = sum(len(path[-1]) + 3 for path in columns) * (len(items) - 1)
            if saved > _TABLE_OVERHEAD and len(columns) * len(items) >= sum(map(len, extras)):
                return self._table(columns, extras, sampled=sampled)
        return "[" + ",".join(map(self.write, items)) + "]"

    def _table(self, columns: dict[tuple[str, ...], list[Any]], extras: list[dict[str, Any]], *, sampled: bool) -> str:
        """Keys that only some records have follow their row as an object."""
        cells = {".".join(path): [self.write(value) for value in values] for path, values in columns.items()}
        # What holds for the rows of a sample need not hold for the rest.
        same = {} if sampled else {name: values[0] for name, values in cells.items() if len(set(values)) == 1}
        names = [name for name in cells if name not in same]
        rows = [
            "[" + ",".join([*(cells[name][at] for name in names), *([self.write(extra)] if extra else [])]) + "]"
            for at, extra in enumerate(extras)
        ]
        heading = ",".join(map(_quote, names + ["(other keys)"] * any(extras)))
        shared = ",".join(f"{_quote(name)}:{value}" for name, value in same.items())
        opening = f'"in_every_row":{{{shared}}},' if same else ""
        return f'{{{opening}"columns":[{heading}],"rows":[\n' + ",\n".join(rows) + "]}"


def _are_findings(items: list[Any]) -> bool:
    """A linter's report, of which every record is an error."""
    first = items[0]
    return isinstance(first, dict) and bool(first.keys() & {"message", "messages"} and first.keys() & _PLACE_KEYS)


def _are_records(values: list[Any], new_key: str) -> bool:
    """Whether objects have enough in common to pay for a table with one more column."""
    return _share_keys(values) and new_key not in values[0] and sum(len(key) + 3 for key in values[0]) > _TABLE_OVERHEAD


def _share_keys(values: list[Any]) -> bool:
    first = values[0]
    return (
        isinstance(first, dict)
        and bool(first)
        and all(isinstance(v, dict) and v.keys() == first.keys() for v in values)
    )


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


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _leaves(member, f"{path}.{key}" if path else key)
    elif value is not None and value != "" and value != []:
        yield path or "value", value if isinstance(value, str) else _quote(value)
