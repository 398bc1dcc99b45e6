"""Tables aligned with spaces (ps, docker, kubectl, gh): no padding, and a column that never varies stated once."""

import re

from ctxfold.filters.output import Line, Output, adjacent

_HEADER = re.compile(r" *[A-Z%][A-Z0-9%_/()+.-]*+(?:\s++[A-Z%][A-Z0-9%_/()+.-]*+){2,}+ *")
_INDENTED = re.compile(r"(?<!\S) ++[^\s\d]")
_MIN_ROWS = 5


def compact(output: Output) -> bool:
    if not any(map(_is_header, output.unclaimed())):
        return False
    found = False
    below: list[Line] = []  # up to the next header
    for run in reversed(adjacent(line for line in output.unclaimed() if not line.blank)):
        start = next((at for at, line in enumerate(run) if _is_header(line)), len(run))
        table = run[start:]
        is_whole = len(table) > _MIN_ROWS and not _goes_on(table[0], below) and not _is_outline(table)
        if is_whole and (cells := _by_position(table) or _by_spaces(table)):
            _lay_out(table, cells)
            found = True
        below = [] if table else below
        below += run[:start]
    return found


def _is_header(line: Line) -> bool:
    """Only padding tells the names of columns from a title in capitals."""
    return _HEADER.fullmatch(line.text) is not None and "  " in line.text.rstrip()


def _is_outline(table: list[Line]) -> bool:
    """Whether words in the first or last column are indented, which may say what a row is a part of."""
    header = table[0].text.rstrip()
    starts = table[0].indent, header.rfind(" ") + 1
    return any(_INDENTED.match(line.text, start) for line in table[1:] for start in starts)


def _goes_on(header: Line, below: list[Line]) -> bool:
    """Whether rows after a gap still stand under this header, whose columns must then stay where they are."""
    spaced = ([header, line] for line in below if "  " in line.text.strip())
    return any(_by_position(pair) or _by_spaces(pair) for pair in spaced)


def _by_position(table: list[Line]) -> list[list[str]] | None:
    """Cells of a table whose columns all start under their headings. Cells may be empty or hold spaces."""
    starts = [0, *(gap.end() for gap in re.finditer(r"(?<=\S) {2,}(?=\S)", table[0].text))]
    if len(starts) < 3 or any(line.text[start - 2 : start].strip() for line in table for start in starts[1:]):
        return None
    spans = list(zip(starts, [*starts[1:], None], strict=True))
    return [[line.text[start:end].strip() for start, end in spans] for line in table]


def _by_spaces(table: list[Line]) -> list[list[str]] | None:
    """Cells of a table like that of ps: one word each, under its heading, until a last column of free text."""
    headings = list(re.finditer(r"\S+", table[0].text))
    rows = [line.text.split(None, len(headings) - 1) for line in table]
    if any(len(row) != len(headings) for row in rows):
        return None
    last = headings[-1].start()
    if any(len(line.text[:last].split()) < len(headings) - 1 and line.text[last - 1 : last] == " " for line in table):
        return None  # an empty cell would pull the others out of their columns
    aligned = sum(len(line.text) - len(row[-1]) == last for line, row in zip(table, rows, strict=True))
    return rows if aligned >= len(rows) * 0.7 else None


def _lay_out(table: list[Line], cells: list[list[str]]) -> None:
    columns = list(zip(*cells, strict=True))
    constant = [column for column in columns[:-1] if len(set(column[1:])) == 1]
    varying = [column for column in columns[:-1] if len(set(column[1:])) > 1] + columns[-1:]
    separator = " " if all(cell and " " not in cell for column in varying[:-1] for cell in column) else "\t"
    for line, row in zip(table, zip(*varying, strict=True), strict=True):
        line.text = separator.join(row)
    if constant:
        values = ", ".join(f"{name}={value}" for name, value, *_ in constant)
        table[0].text = f"[all {len(table) - 1} rows below: {values}]\n{table[0].text}"
