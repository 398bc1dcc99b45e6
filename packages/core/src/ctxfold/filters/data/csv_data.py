"""CSV, TSV and tables drawn with bars: whole while there is room, then the header and a sample of rows as written."""

import csv
import re
from dataclasses import dataclass
from typing import NamedTuple

from ctxfold.filters.data.records import room_for, sample, size_of
from ctxfold.filters.lines.logs import is_log
from ctxfold.filters.page import Page
from ctxfold.filters.result import Filtered

_MIN_ROWS = 10
_LONGEST_HEADING = 60
_RULE = re.compile(r"[-+|:= ]*-{3}[-+|:= ]*\r?")
_COUNT = re.compile(r"\(?\d+ rows?\b[^|,]*")


class Row(NamedTuple):
    cells: list[str]
    text: str


@dataclass(frozen=True)
class Table:
    names: list[str]
    """The header's, or 1, 2, 3 if the first line is a row like the others."""
    heading: list[str]
    rows: list[Row]
    footer: list[str]

    def records(self) -> list[dict[str, str]]:
        return [{name: cell for name, cell in zip(self.names, row.cells, strict=True) if cell} for row in self.rows]


def compact(page: Page) -> Filtered | None:
    table = read(page.text)
    if table is None or (is_log(page.lines) and not all(name.replace(" ", "_").isidentifier() for name in table.names)):
        return None
    room = room_for(page, len(table.rows), page.text)
    if room is None:
        return Filtered(page.text, "csv") if table.heading else None
    chosen = sample(table.records(), room / size_of(page.text))
    counts = [
        f"[{name if table.heading else f'column {name}'}, counted over all records: "
        f"{', '.join(f'{value} ({count})' for value, count in values.items())}]"
        for name, values in chosen.counts.items()
    ]
    # Whether the first line is a header is a guess, and the total depends on it.
    guess = "" if len(table.heading) > 1 else f"; line 1 is counted as {'the header' if table.heading else 'a record'}"
    shown = [f"[{chosen.note}{guess}]", *table.heading, *(table.rows[at].text for at in chosen.indexes), *table.footer]
    return Filtered("\n".join([*shown, *counts]) + "\n", "csv", lossy=True)


def read(text: str) -> Table | None:
    lines = text.removeprefix("\ufeff").strip("\r\n").split("\n")
    footer = [lines.pop()] if _COUNT.fullmatch(lines[-1]) else []
    if len(lines) < _MIN_ROWS:
        return None
    rule = [lines.pop(1)] if _RULE.fullmatch(lines[1]) else []
    rows = _rows(lines) if rule or not lines[0].startswith(" ") else None
    if not rows or len(rows) < _MIN_ROWS:
        return None
    if rule or _is_header(rows):
        names = rows[0].cells if len(set(rows[0].cells)) == len(rows[0].cells) else _numbers(rows[0])
        return Table(names, [rows[0].text, *rule], rows[1:], footer)
    is_prose = ", " in rows[0].text or "; " in rows[0].text or "\t" in rows[0].text
    return None if is_prose else Table(_numbers(rows[0]), [], rows, footer)


def _numbers(row: Row) -> list[str]:
    return [str(place) for place in range(1, len(row.cells) + 1)]


def _is_header(rows: list[Row]) -> bool:
    """A heading is short, is no number, and does not come again in its column."""
    header = rows[0].cells
    if any(cell[:1].isdigit() or len(cell) > _LONGEST_HEADING for cell in header) or len(set(header)) < len(header):
        return False
    return not any(cell and cell == name for row in rows[1:] for cell, name in zip(row.cells, header, strict=True))


def _rows(lines: list[str]) -> list[Row] | None:
    """None unless all have the same three or more cells."""
    delimiter = max(",\t;|", key=lines[0].count)
    is_drawn = delimiter == "|"
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=delimiter, quotechar=None if is_drawn else '"', strict=True
    )
    inner = slice(1, -1) if lines[0].startswith("|") and lines[0].rstrip().endswith("|") else slice(None)
    rows: list[Row] = []
    start = 0
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                cells = [cell.strip() for cell in cells[inner]] if is_drawn else cells
                if len(cells) < 3 or (rows and len(cells) != len(rows[0].cells)):
                    return None
                rows.append(Row(cells, "\n".join(lines[start : reader.line_num])))
            start = reader.line_num
    except csv.Error:
        return None
    return rows
