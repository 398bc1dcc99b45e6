"""CSV and TSV: whole at ordinary size; above the cap, the header and a sample of rows as they were written."""

import csv

from ctxfold.filters.data.records import needs_sampling, sample
from ctxfold.filters.lines.logs import is_log
from ctxfold.filters.page import Page
from ctxfold.filters.result import Filtered

_MIN_ROWS = 10
_LONGEST_HEADING = 60


def compact(page: Page) -> Filtered | None:
    lines = [line.text for line in page.lines if line.text.strip()]
    if len(lines) < _MIN_ROWS or not (table := _read(page.text.split("\n"), lines[0])):
        return None
    (header, heading), *rows = table
    if any(cell[:1].isdigit() or len(cell) > _LONGEST_HEADING for cell in header) or len(set(header)) < len(header):
        return None
    if page.lines[0].indent or (
        is_log(page.lines) and not all(cell.replace(" ", "_").isidentifier() for cell in header)
    ):
        return None
    if not needs_sampling(page, len(rows), len(page.text)):
        return Filtered(page.text, "csv")
    chosen = sample([{name: cell for name, cell in zip(header, cells, strict=True) if cell} for cells, _ in rows])
    counts = [
        f"[{name}, counted over all records: {', '.join(f'{value} ({count})' for value, count in values.items())}]"
        for name, values in chosen.counts.items()
    ]
    shown = [f"[{chosen.note}]", heading, *(rows[index][1] for index in chosen.indexes), *counts]
    return Filtered("\n".join(shown) + "\n", "csv", lossy=True)


def _read(lines: list[str], first: str) -> list[tuple[list[str], str]] | None:
    """Each row's cells and its text, if all rows have the same three or more cells."""
    delimiter = max(",\t;", key=first.count)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, strict=True)
    table: list[tuple[list[str], str]] = []
    start = 0
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                if len(cells) < 3 or (table and len(cells) != len(table[0][0])):
                    return None
                table.append((cells, "\n".join(lines[start : reader.line_num])))
            start = reader.line_num
    except csv.Error:
        return None
    return table
