"""CSV, TSV and tables drawn with bars: whole while there is room, then the header and a sample of rows as written."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from ctxfold.caches import cached_property
from ctxfold.filters import Filtered
from ctxfold.filters.data import web_page
from ctxfold.filters.data.records import sample
from ctxfold.filters.lines.logs import is_log
from ctxfold.filters.output import Output
from ctxfold.text.pack import runs
from ctxfold.text.signs import shape_of

_MIN_ROWS = 10
_MARGIN = 8  # lines above or below a table
_COMPARED = 200  # rows
_LONGEST_HEADING = 100
_RULE = re.compile(r"(?=.*---)[-+|:= ]++\r?")
_COUNT = re.compile(r"\(?(\d{1,9}) rows?\b[^|,]*")
_YEAR = re.compile(r"(?:19|20)\d\d")
_NUMBER = re.compile(r"[-+$£€]{0,2}\d[\d.,]*+%?")
_FIGURE = re.compile(r"\W{0,3}\d")


class Row(NamedTuple):
    cells: list[str]
    text: str


@dataclass(frozen=True)
class Table:
    names: list[str]
    """The header's, or 1, 2, 3 if the first line is a row like the others."""
    heading: list[str]
    """All that stands above the first record."""
    rows: list[Row]
    footer: list[str]
    assumption: str
    """What was guessed of the layout, on which the numbers and the total of the records depend."""
    has_header: bool
    set_off: list[int]
    """The places of the rows that follow a gap or precede a rule."""

    @cached_property
    def breaks(self) -> list[int]:
        """The places of the rows that may head another part of the table, or another table: the few that are set off,
        or that have no number where nearly all others do."""
        count, columns = len(self.rows), zip(*(row.cells for row in self.rows), strict=True)
        numeric = [[_FIGURE.match(cell) is not None for cell in column] for column in columns]
        numeric = [column for column in numeric if sum(column) > count * 0.7]
        wordy = [at for at, figures in enumerate(zip(*numeric, strict=True)) if not any(figures)]
        return sorted({*wordy, *(self.set_off if len(self.set_off) * 2 < count else ())} - {count - 1})

    @property
    def doubt(self) -> str:
        numbers = ", ".join(str(at + 1) for at in self.breaks[:_MARGIN]) + ", …" * (len(self.breaks) > _MARGIN)
        return f"; counted as records, but perhaps headings of those after them: {numbers}" if numbers else ""


def compact(output: Output) -> Filtered | None:
    table = read(output.text)
    if table is None or (not table.has_header and is_log(output.lines)):
        return None
    text, chosen = output.text, None
    if not (output.lossless or output.fits):
        if table.rows[0].text.startswith("|") and (lighter := web_page.without_addresses(text, output.context)) != text:
            table, text = read(lighter) or table, web_page.NO_ADDRESSES + lighter
        chosen = sample(
            output, table.rows, lambda row: zip(table.names, row.cells, strict=True), text, len(text), table.breaks
        )
    if chosen is None:
        # With other lines around them, the rows may be a part of some program's report.
        is_all = table.has_header and len(table.heading) <= 3 and len(table.footer) <= 2
        return Filtered(text, "csv", lossy=text != output.text) if is_all or text != output.text else None
    label = "{}" if table.has_header else "column {}"
    totals = [
        f"[{label.format(name)}, counted over all records: "
        f"{', '.join(f'{value} ({count})' for value, count in values.items())}]"
        for name, values in chosen.counts.items()
    ]
    totals += [f"[{label.format(name)}, summed over all records: {total}]" for name, total in chosen.sums.items()]
    rows = (table.rows[at].text for at in chosen.indexes)
    shown = [f"[{chosen.note}{table.assumption}{table.doubt}]", *table.heading, *rows, *table.footer, *totals]
    return Filtered(web_page.NO_ADDRESSES * (text != output.text) + "\n".join(shown) + "\n", "csv", lossy=True)


def read(text: str) -> Table | None:
    lines = text.removeprefix("\ufeff").rstrip("\r\n").split("\n")
    delimiter = _delimiter(lines[:_COMPARED]) if len(lines) >= _MIN_ROWS else None
    found = delimiter and _rows(lines, delimiter)
    if not found or all(len(row.cells) < 2 for row in found):
        return None
    width = Counter(len(row.cells) for row in found if len(row.cells) > 1).most_common(1)[0][0]
    # A spreadsheet pads a title above the table with empty cells.
    above = list(takewhile(lambda row: len(row.cells) != width or not any(row.cells[1:]), found[:_MARGIN]))
    below = list(takewhile(lambda row: len(row.cells) != width, reversed(found[-_MARGIN:])))[::-1]
    body = found[len(above) : len(found) - len(below)]
    rule = [body.pop(1)] if len(body) > 1 and _RULE.fullmatch(body[1].text) else []
    set_off = {id(row) for over, row in pairwise(body) if not any(over.cells) and not _RULE.fullmatch(over.text)}
    set_off |= {id(row) for row, under in pairwise(body) if _RULE.fullmatch(under.text)}
    body = [row for row in body if any(row.cells)]
    if len(body) < _MIN_ROWS or any(len(row.cells) != width for row in body):
        return None
    header = body[0]
    has_header = bool(rule) or _is_header(body)
    if not has_header and (width < 3 or re.search(r"[,;] |\t", header.text) or (len(above) > 1 and below)):
        return None  # sentences, numbered lines, or some program's report with commas in its lines
    rows = body[has_header:]
    if rule and "-+-" in rule[0].text and not rule[0].text.startswith(("+", "|")):
        rows = _with_continuations(rows, len(rule[0].text.rstrip()))
    stated = next((int(count[1]) for row in below if (count := _COUNT.fullmatch(row.text.strip()))), None)
    if stated not in (None, len(rows)):
        return None
    line = sum(row.text.count("\n") + 1 for row in above) + 1
    assumption = "" if rule else f"; line {line} is counted as {'the header' if has_header else 'a record'}"
    if delimiter == "|" and stated is None and not all(row.cells[0] for row in rows):
        assumption += "; a line with an empty first cell is counted as a record of its own"
    heading = [row.text for row in [*above, *[header] * has_header, *rule]]
    names = _names(header.cells if has_header else [""] * width)
    apart = [at for at, row in enumerate(rows) if id(row) in set_off]
    return Table(names, heading, rows, [row.text for row in below], assumption, has_header, apart)


def _delimiter(lines: list[str]) -> str | None:
    """The sign that stands equally often in the most lines, if those are a tenth of all."""
    bare = re.sub(r'"[^"\n]*+"', "", "\n".join(lines)).split("\n")
    counts = Counter((sign, line.count(sign)) for sign in "|\t;," for line in bare if sign in line)
    return next((sign for (sign, _), alike in counts.most_common(1) if alike * 10 >= len(lines)), None)


def _names(cells: list[str]) -> list[str]:
    """Unique column names: an empty one becomes its place, and a repeated one gets its place, as in `name#3`."""
    names: dict[str, None] = {}
    for place, cell in enumerate(cells, 1):
        name = " ".join(cell.split()) or str(place)
        while name in names:
            name += f"#{place}"
        names[name] = None
    return list(names)


def _is_header(rows: list[Row]) -> bool:
    """Whether the first row is a header: its cells are short, and unlike the values under them."""
    columns = zip(*(row.cells for row in rows[1:_COMPARED]), strict=True)
    heads_numbers = comes_again = False
    for cell, values in zip(rows[0].cells, columns, strict=True):
        if len(cell) > _LONGEST_HEADING:
            return False
        if _YEAR.fullmatch(cell):
            if sum(_YEAR.fullmatch(value) is not None for value in values) * 2 > len(values):
                return False
        elif _NUMBER.fullmatch(cell) or (re.search(r"\d", cell) and _outline(cell) in map(_outline, values)):
            return False
        heads_numbers |= bool(cell) and sum(_NUMBER.fullmatch(value) is not None for value in values) * 2 > len(values)
        comes_again |= bool(cell) and cell in values
    return heads_numbers or (len(rows[0].cells) > 2 and not comes_again)


def _outline(cell: str) -> str:
    return re.sub(r"\d+", "0", cell) if cell[:1].isdigit() else shape_of(cell)


def _with_continuations(rows: list[Row], width: int) -> list[Row]:
    """Join the lines of each record. psql ends a line of a cell with + in place of padding, if the cell goes on."""
    unmarked = []
    for row in rows:
        raw = row.text.removesuffix("\r").split("|")
        marks = [part.endswith("+") for part in raw]
        marks[-1] &= len(row.text) >= width or raw[-1].endswith(" +") or not raw[-1].isascii()
        cells = [cell[:-1].rstrip() if mark else cell for cell, mark in zip(row.cells, marks, strict=False)]
        unmarked.append((cells, row.text, any(marks)))
    records = (zip(*lines, strict=True) for lines in runs(unmarked, lambda above, _: above[2]))
    return [
        Row(["\n".join(parts).strip() for parts in zip(*cells, strict=True)], "\n".join(texts))
        for cells, texts, _ in records
    ]


def _rows(lines: list[str], delimiter: str) -> list[Row] | None:
    """Split lines into cells. A rule and a blank line have none. None if the quoting is broken."""
    if delimiter == "|":
        return [Row([] if _RULE.fullmatch(line) else _drawn_cells(line), line) for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, strict=True, skipinitialspace=True)
    rows: list[Row] = []
    start = 0
    try:
        for cells in reader:
            rows.append(Row([cell.strip() for cell in cells], "\n".join(lines[start : reader.line_num])))
            start = reader.line_num
    except csv.Error:
        return None
    return rows


def _drawn_cells(line: str) -> list[str]:
    cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", line)]
    return cells[1:-1] if line.startswith("|") and line.rstrip().endswith("|") else cells
