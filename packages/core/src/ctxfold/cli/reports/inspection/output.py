"""A traced conversation as text for a terminal, as JSON, and as a page that holds each text and each row once."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from ctxfold.cli.reports.document import Cells, Grid, counted, joined, moment, printable, share
from ctxfold.cli.reports.inspection.conversation import GAP, PIECE, VERDICTS, Explained, Inspected, Search, TracedCall
from ctxfold.cli.reports.page import write_template
from ctxfold.cli.reports.terminal import Printer
from ctxfold.ledger.tracing.rows import Row, TracedMessage, keys, parts_of
from ctxfold.providers.dialects import Json, named

_LINES, _WIDTH, _MESSAGES = 12, 300, 4


def timeline(inspected: Inspected, limit: int) -> Grid:
    """The last `limit` calls; 0 for all."""

    def row(call: TracedCall) -> Cells:
        facts, (billed, cached, _) = call.facts, call.facts.get("usage") or (0, 0, 0)
        sizes = facts["tokens_before"], facts["tokens_after"], share(cached / billed if billed else None)
        return str(call.number), facts["id"], call.events, moment(call.at or 0), *sizes

    headings = ["Call", "Id", "Events", "Time (UTC)", "History", "View", "Cache hit"]
    return Grid("Calls", headings, list(map(row, inspected.calls[-limit:])), words=4)


def verdicts(inspected: Inspected, search: Search) -> Grid:
    spans, numbered = defaultdict(list), enumerate(search.verdicts(inspected), 1)
    for verdict, run in groupby(numbered, key=lambda one: one[1]):
        numbers = [str(number) for number, _ in run]
        spans[verdict].append("-".join(dict.fromkeys([numbers[0], numbers[-1]])))
    rows = [[text, ", ".join(spans[verdict])] for verdict, text in VERDICTS.items() if verdict in spans]
    return Grid("Could the model see it?", ["The phrase was", "At calls"], rows, words=2)


def print_call(printer: Printer, inspected: Inspected, number: int, full: bool, search: Search | None) -> None:
    """With a `search`, only the messages and lines that hold the phrase."""
    call, rows = inspected.calls[number - 1], _rows_at(inspected, number)
    sizes = f"{call.facts['tokens_before']:,} tokens in the history, {call.facts['tokens_after']:,} in the view"
    printer.line(f"Call {number} of {len(inspected.calls)} in {inspected.name}: {joined(', ', sizes, call.events)}.")
    for remark in call.remarks():
        printer.line(remark)
    if search:
        rows = [one for one in rows if any(map(search.finds, (*one.row.history, *one.row.view)))]
    for one in rows if full or search else _with_unchanged_joined(rows):
        why = "; ".join(text + (f", {-saved:+,} tokens" if saved else "") for _, text, saved in one.reasons)
        size = sum(message.tokens for message in one.row.view)
        printer.line("")
        printer.line(f"{one.heading}: {why or f'unchanged, {size:,} tokens'}", "bold" if why else "")
        if why or full or search:
            sides = {"History": one.row.history, "View": one.row.view} if why else {"Both": one.row.view}
            printer.console.print(_beside(sides, full, search))
    if call.reply and not search:
        printer.console.print("", _beside({"Reply": call.reply}, full, None), sep="\n")


def request_text(request: Json, dialect_name: str) -> Iterator[str]:
    """A whole view, for `ctxfold replay --show`."""
    dialect = named(dialect_name)
    system = [{"role": "system", "content": text} for text in [request.get(dialect.system_key or "")] if text]
    for message in map(dialect.read, [*system, *dialect.history(request)]):
        yield f"\n--- {message.role} ---"
        for label, text in parts_of(message):
            yield joined("\n", label and f"[{label}]", label != "reasoning" and text)


def as_json(inspected: Inspected, number: int, search: Search | None) -> dict[str, Any]:
    rows = [
        {
            "message": row.number or None,
            "since_call": since,
            "reasons": [{"kind": kind, "text": text, "saved": saved} for kind, text, saved in reasons],
            "history": [one._asdict() for one in row.history],
            "view": [one._asdict() for one in row.view],
        }
        for row, reasons, since in _rows_at(inspected, number)
    ]
    calls = [{"call": call.number, "at": call.at, **call.facts} for call in inspected.calls]
    for call, verdict in zip(calls, search.verdicts(inspected) if search else (), strict=False):
        call["search"] = verdict
    reply = [one._asdict() for one in inspected.calls[number - 1].reply]
    return {"conversation": inspected.name, "calls": calls, "call": number, "rows": rows, "reply": reply}


def write_page(conversations: Sequence[Inspected], file: Path, option: str, **opening: object) -> None:
    """The page opens at the `call` and `search` of `opening`, unless its address names others."""
    messages: dict[str, Any] = {}

    def kept(side: Sequence[TracedMessage]) -> Sequence[str]:
        messages.update((one.key, one._asdict()) for one in side if one.key not in messages)
        return keys(side)

    def row(one: Explained) -> dict[str, Any]:
        sides = {"number": one.row.number, "history": kept(one.row.history), "view": kept(one.row.view)}
        return {"heading": one.heading, "since": one.since, "reasons": one.reasons, "verdicts": one.verdicts, **sides}

    def call(one: TracedCall) -> dict[str, Any]:
        figures = {name: one.facts.get(name) for name in ("fold", "round", "tokens_before", "tokens_after")}
        rows = {"length": one.length, "changed": list(one.changed.items()), "reply": kept(one.reply)}
        return {"events": one.events, "remarks": list(one.remarks()), **figures, **rows}

    listed = [{"name": c.name, "calls": [*map(call, c.calls)], "rows": [*map(row, c.rows)]} for c in conversations]
    searching = {"verdicts": list(VERDICTS.items()), "gap": GAP, "piece": PIECE}
    data = {"conversations": listed, "messages": messages, "opening": opening, **searching}
    script = "".join(files(__package__).joinpath(name).read_text("utf-8") for name in ("compare.js", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    write_template("inspection/page.html", file, option, data=data, script=script, digest=digest)


def _rows_at(inspected: Inspected, number: int) -> list[Explained]:
    return next(islice(inspected.by_call(inspected.rows), number - 1, None))


def _with_unchanged_joined(rows: Sequence[Explained]) -> Iterator[Explained]:
    for is_unchanged, group in groupby(rows, key=lambda one: one.row.number > 0 and not one.reasons):
        run = list(group)
        messages = tuple(message for one in run for message in one.row.view)
        yield from [run[0]._replace(row=Row(run[0].row.number, messages, messages))] if is_unchanged else run


def _beside(sides: Mapping[str, Sequence[TracedMessage]], full: bool, search: Search | None) -> Table:
    """Unless `full`, only the first few lines that hold the phrase, or else that the other side lacks."""

    def lines(side: Sequence[TracedMessage], other: Sequence[TracedMessage]) -> Iterator[Text]:
        is_edit = len(side) == len(other) == 1 and side != other
        common = {line for _, text in other[0].parts for line in text.splitlines()} if is_edit else set()
        for one in side if full else side[:_MESSAGES]:
            yield Text(printable(joined(", ", one.role, *one.title.split("\n"), counted(one.tokens, "token"))), "cyan")
            is_list = one.role.endswith("tools")  # of hundreds, perhaps
            for label, text in [("", "\n".join(text for _, text in one.parts))] if is_list else one.parts:
                every = text.splitlines()
                chosen = search.excerpts(text) if search else [line for line in every if line not in common]
                shown = every if full else [line[:_WIDTH] + "…" * (len(line) > _WIDTH) for line in chosen[:_LINES]]
                if about := joined(", ", label, shown != every and f"extracts of {counted(len(every), 'line')}"):
                    yield Text(printable(f"[{about}]"), "dim")
                yield from (Text(printable(line)) for line in shown)
        if not full and len(side) > _MESSAGES:
            yield Text(f"… {counted(len(side) - _MESSAGES, 'more message')}", "dim")

    table = Table(*(Column(heading, ratio=1, overflow="fold") for heading in sides), box=box.SQUARE, expand=True)
    found = [[one for one in side if not search or search.finds(one)] for side in sides.values()]
    table.add_row(*map(Text("\n").join, map(lines, found, reversed(found))))
    return table
