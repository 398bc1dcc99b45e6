"""One line of notes for the calls that had one subject. Outcomes are quoted from the output, never composed."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ctxfold.actions.lines import one_line
from ctxfold.filters.signals import is_trouble
from ctxfold.folding.block import quoted
from ctxfold.folding.outline import definitions
from ctxfold.transcript.exchange import Exchange

_MOST_NAMES = 40
_MOST_FILES = 10
_MOST_OUTCOMES = 3
_SCANNED_LINES = 400
_HIT = re.compile(r"^(?:\./)?([^\s:]{1,200}\.\w{1,8}|[^\s:]{1,200}/[^\s:]{1,80})(:|$)", re.M)
_VERDICT = re.compile(r"\b\d+ (?:passed|failed|passing|failing|errors?|problems?)\b|^(?:OK|FAILED|PASS|FAIL|ok)\b")
_CAUSE = re.compile(r"\w(?:Error|Exception)\b ?[:(]|\berror(?:\[\w+\]| \w+)?:|^(?:FAIL(?:ED)?\b|fatal:|panic:)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def of_call(exchange: Exchange) -> str:
    """Nothing of its result but whether it failed."""
    if exchange.kind == "edit" and not exchange.failed:
        return _edited([exchange])
    return f"{exchange.described(140)}{': failed' if exchange.failed else ''} ({exchange.ref})"


def of_reads(reads: Sequence[Exchange]) -> str:
    paths = reads[0].paths
    seen: set[int] = set()
    names: dict[str, int | None] = {}
    for read in reads:
        lines = read.body_lines()
        seen.update(filter(None, lines.numbers))
        names |= {name: lines.numbers[at] for at, name in definitions(lines.bare, paths[0])}
    outline = _some([f"{name} {number}" if number else name for name, number in names.items()], _MOST_NAMES)
    starts, ends = (sorted(number for number in seen if number + side not in seen) for side in (-1, 1))
    spans = [f"{start}-{end}" for start, end in zip(starts, ends, strict=True)]
    where = f" {_some(spans, 6)}" if spans and len(paths) == 1 else ""
    return f"Read {_paths(paths)}{where} ({_refs(reads)}){': ' + outline if outline else ''}"


def _edited(edits: Sequence[Exchange]) -> str:
    changes = [change for edit in edits for change in edit.changes]
    names = {name: None for change in changes for _, name in definitions(change.new.split("\n"), change.path)}
    verb = "Wrote" if changes[-1].old is None else "Edited"
    steps = _some(list(dict.fromkeys(edit.step_ref for edit in reversed(edits))), 4)
    return f"{verb} {_paths(edits[0].paths)} ({steps}){': ' + _some(list(names), _MOST_NAMES) if names else ''}"


def of_edits(edits: Sequence[Exchange]) -> str:
    line = _edited(edits)
    # A shell command may write a file and run it.
    ran = edits[-1].command is not None and "*** Begin Patch" not in edits[-1].command
    return f"{line}; {_outcome(edits[-1])}" if ran and edits[-1].envelope.body.strip() else line


def of_searches(searches: Sequence[Exchange]) -> str:
    search = searches[-1]
    hits = _HIT.findall(search.envelope.body)
    files = Counter(path for path, _ in hits)
    if len(files) < 2:
        return of_runs(searches)
    asked = search.described(140) if search.query is None else quoted(search.query, 140)
    amount = f"{len(hits)} hits in {len(files)} files" if len(hits) > len(files) else f"{len(files)} files"
    return f"Searched {asked} ({_refs(searches)}): {amount}: {_paths([path for path, _ in files.most_common()])}"


def of_runs(runs: Sequence[Exchange]) -> str:
    shown = runs if len(runs) <= _MOST_OUTCOMES else [runs[0], *runs[1 - _MOST_OUTCOMES :]]
    times = f", {len(runs)} times" if len(shown) < len(runs) else ""
    last = runs[-1]
    call = f"Edit of {_paths(last.paths)}" if last.kind == "edit" and last.command is None else last.described(200)
    return f"{call}{times}: {'; then '.join(map(_outcome, shown))}"


def _outcome(run: Exchange) -> str:
    body = run.whole_text if run.result.attached else run.envelope.body
    ends = body if len(body) < 60_000 else f"{body[:30_000]}\n{body[-30_000:]}"
    lines = [line for raw in _COLOUR.sub("", ends).split("\n") if (line := raw.strip("=-_ \t\r"))]
    scanned = lines[-_SCANNED_LINES:]
    verdict = next((line for line in reversed(scanned[-12:]) if _VERDICT.search(line)), None)
    if sum(map(len, lines)) <= 240:
        quotes = [" | ".join(lines)] if lines else []
    elif run.failed or verdict:
        causes = list(dict.fromkeys(line for line in scanned if _CAUSE.search(line)))[-2:]
        if run.failed and not causes:
            causes = [next((line for line in lines[:_SCANNED_LINES] if is_trouble(line)), lines[-1])]
        quotes = list(dict.fromkeys([*causes, *filter(None, [verdict])]))
    else:
        quotes = [lines[0], *[line for line in scanned[1:] if _CAUSE.search(line)][-1:]]
    parts = [f"exit {run.envelope.exit_code}" if run.envelope.exit_code else "failed"] if run.failed else []
    parts += [quoted(quote, 240) for quote in quotes]
    size = f", from {len(lines)} lines" if sum(map(len, lines)) > 240 and len(lines) > 1 and ends is body else ""
    return f"{', '.join(parts) or 'no text'} ({run.ref}{size})"


def _paths(paths: Sequence[str]) -> str:
    return _some(
        [one_line(path, 200) for path in paths[: _MOST_FILES + 1]] + list(paths[_MOST_FILES + 1 :]), _MOST_FILES
    )


def _refs(exchanges: Iterable[Exchange]) -> str:
    return ", ".join([exchange.ref for exchange in exchanges][-6:])


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
