"""JSON, JSON Lines and Python's `repr`: no padding and keys stated once; where there is no room for all, a sample.

JSON stays JSON, and a `repr` stays a Python expression.
"""

from itertools import islice
from typing import Any

from ctxfold.filters.data.passages import excerpt
from ctxfold.filters.data.records import FEW_RECORDS, room_for, sample, size_of
from ctxfold.filters.data.values import Raw, from_json, from_repr, leaves, quoted, written
from ctxfold.filters.data.web_page import room_for_text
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
_MANY_ADDRESSES = 4  # columns
_LEAST_EXCERPT = 400  # tokens


def compact(page: Page) -> Filtered | None:
    if not page.text.lstrip().startswith(("{", "[")):
        return None
    as_json = from_json(page.text)
    documents = as_json or from_repr(page.text)
    if not documents or (len(documents) > 1 and is_log(page.lines)):
        return None
    value = documents[0] if len(documents) == 1 else documents
    is_file = page.intent.file_kind and len(page.text) <= CAP  # an object in a file is there to be edited
    if isinstance(value, dict) and (is_file or (_CONFIG_KEYS & value.keys() and not page.intent.shell)):
        return Filtered(page.text, VERBATIM)
    try:
        text = whole = TightWriter().write_all(documents)
        if len(text) > LONG_LINE and not page.lossless:
            text = _Sampler(page, whole).write_all(documents)
        if len(text) > CAP and not page.lossless:
            text = _Sampler(page, whole, longest_string=LONG_LINE).write_all(documents)
    except RecursionError:
        return None
    if not as_json and text == whole and page.intent.shell:  # a programmer may copy it into a test
        return None
    return Filtered(text + "\n" * page.text.endswith("\n"), "json", lossy=text != whole)


class TightWriter:
    """Writes every value, as tightly as it can."""

    def write_all(self, documents: list[Any]) -> str:
        """JSON Lines stay one value to a line, unless they make a table or a sample."""
        if len(documents) > 1 and (table := self._list(documents)).startswith("{"):
            return table
        return "\n".join(map(self.write, documents))

    def write(self, value: Any) -> str:
        if isinstance(value, list):
            return self._list(value)
        if isinstance(value, dict):
            return self._list(records) if (records := keyed_records(value)) else self._object(value)
        return self._string(value) if type(value) is str else written(value)

    def rows(self, items: list[Any], *, are_all: bool) -> str:
        """Of a part of a list, each record is written in full, on a line of its own."""
        if len(items) >= _MIN_ROWS and all(isinstance(item, dict) for item in items):
            columns = _columns(items)
            shared = {path[0] for path in columns}
            extras = [{key: value for key, value in item.items() if key not in shared} for item in items]
            saved = sum(len(path[-1]) + 3 for path in columns) * (len(items) - 1)
            if saved > _TABLE_OVERHEAD and len(columns) * len(items) >= sum(map(len, extras)):
                return self._table(columns, extras, are_all=are_all)
        return "[" + ("," if are_all else ",\n").join(map(self.write, items)) + "]"

    def _object(self, members: dict[str, Any]) -> str:
        return "{" + ",".join(f"{quoted(key)}:{self.write(member)}" for key, member in members.items()) + "}"

    def _string(self, text: str) -> str:
        """A document that was put in a string is written as itself, without the escapes."""
        if len(text) > _EMBEDDED and text.startswith(('{"', '[{"')) and len(inner := from_json(text) or []) == 1:
            return f'{{"(JSON in a string)":{self.write(inner[0])}}}'
        return quoted(self._text(text))

    def _text(self, text: str) -> str:
        return text

    def _list(self, items: list[Any]) -> str:
        if len(items) >= _MIN_ROWS and all(isinstance(item, list) and item for item in items):
            numbered = [(number, record) for number, inner in enumerate(items) for record in inner]
            if _are_records([record for _, record in numbered], "(list)") and len(numbered) <= _MANY_KEYS:
                return self.rows([{"(list)": Raw(at), **record} for at, record in numbered], are_all=True)
        return self.rows(items, are_all=True)

    def _table(self, columns: dict[tuple[str, ...], list[Any]], extras: list[dict[str, Any]], *, are_all: bool) -> str:
        """Keys that only some records have follow their row as an object."""
        cells = {".".join(path): [self.write(value) for value in values] for path, values in columns.items()}
        # What holds for the rows of a sample need not hold for the rest.
        same = {name: values[0] for name, values in cells.items() if are_all and len(set(values)) == 1}
        patterns = _patterns({name: values for name, values in cells.items() if name not in same})
        names = [name for name in cells if name not in same and name not in patterns]
        rows = [
            "[" + ",".join([*(cells[name][at] for name in names), *([self.write(extra)] if extra else [])]) + "]"
            for at, extra in enumerate(extras)
        ]
        heading = ",".join(map(quoted, names + ["(other keys)"] * any(extras)))
        opening = "".join(
            f'"{title}":{written({name: Raw(value) for name, value in stated.items()})},'
            for title, stated in (("in_every_row", same), ("made_from_<column>", patterns))
            if stated
        )
        return f'{{{opening}"columns":[{heading}],"rows":[\n' + ",\n".join(rows) + "]}"


class _Sampler(TightWriter):
    """Gives each long list, and each page's text, its share of the room."""

    def __init__(self, page: Page, whole: str, longest_string: int | None = None) -> None:
        self._page = page
        self._whole = whole
        self._longest_string = longest_string

    def _object(self, members: dict[str, Any]) -> str:
        if self._longest_string and len(members) > _MANY_KEYS:
            members = {**dict(islice(members.items(), _MANY_KEYS)), "(more keys cut)": Raw(len(members) - _MANY_KEYS)}
        return super()._object(members)

    def _text(self, text: str) -> str:
        need = self._page.need
        if need.topics and len(text) > LONG_LINE and " " in text:
            size = size_of(text)
            share = min(len(text) / len(self._whole), 1)
            room = room_for_text(size / share, need.room)
            if room and size > _LEAST_EXCERPT * 2:
                return excerpt(text, need.topics(), max(room * share, _LEAST_EXCERPT), None)
        return clip(text, self._longest_string) if self._longest_string else text

    def _list(self, items: list[Any]) -> str:
        if len(items) <= FEW_RECORDS:
            return super()._list(items)
        whole = TightWriter().write(items)
        room = room_for(self._page, len(items), whole, min(len(whole) / len(self._whole), 1))
        if room is None or (len(whole) <= min(CAP, self._page.need.room * 5) and _are_findings(items)):
            return super()._list(items)
        chosen = sample([dict(leaves(item)) for item in items], room / size_of(whole))
        # A record is shown whole or not at all, unless that still leaves too much.
        shown = (self if self._longest_string else TightWriter()).rows(
            [items[at] for at in chosen.indexes], are_all=False
        )
        return f'{{"note":{quoted(chosen.note)},"counts_in_all":{written(chosen.counts)},\n"sample":{shown}}}'


def keyed_records(members: dict[str, Any]) -> list[dict[str, Any]]:
    """An object whose values are alike, as a list. Empty for any other."""
    alike = len(members) >= _MIN_ROWS and _are_records(list(members.values()), "(key)")
    return [{"(key)": key, **record} for key, record in members.items()] if alike else []


def _patterns(cells: dict[str, list[str]]) -> dict[str, str]:
    """APIs give each record a dozen addresses that differ only in its name. The shortest of them stays written out."""
    addresses = [name for name, values in cells.items() if values[0].startswith('"http') and "<" not in values[0]]
    if not _MANY_ADDRESSES <= len(addresses) <= len(cells) <= _MANY_KEYS:
        return {}
    keys = {name: [value.strip('"') for value in values] for name, values in cells.items() if name not in addresses}
    found = {}
    for name in sorted(addresses, key=lambda name: len(cells[name][0]))[1:]:
        for key, parts in keys.items():
            around = cells[name][0].split(parts[0]) if parts[0] and quoted(key) == f'"{key}"' else []
            if len(around) > 1 and all(
                part.join(around) == cell for part, cell in zip(parts, cells[name], strict=True)
            ):
                found[name] = f"<{key}>".join(around)
                break
    return found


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
