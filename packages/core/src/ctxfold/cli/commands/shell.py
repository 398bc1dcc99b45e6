"""The commands for filtering at the shell: `run`, `filter` and `show`."""

import re
import signal
import sys
from typing import Annotated

import typer

from ctxfold.cli.hooks import process
from ctxfold.errors import CtxfoldError


def run(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments, after --.")],
    raw: Annotated[bool, typer.Option("--raw", help="Leave the output as it is.")] = False,
) -> None:
    """Run a command and print its output filtered. Exit code, stdin and signals are the command's own."""
    raise typer.Exit(process.run(command, raw=raw))


def filter_stdin(
    command: Annotated[
        str | None, typer.Option("--command", "-c", help="The command that printed the input; picks the filter.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Leave the input as it is.")] = False,
) -> None:
    """Filter standard input."""
    if not (sys.stdin and sys.stdout):
        raise CtxfoldError("filter needs standard input and output, and one of them is closed.")
    stream = process.Stream(sys.stdin.fileno(), sys.stdout.fileno(), command, holding=not raw)
    # A timeout ends the whole pipeline; what has come so far must still be printed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while stream.read():
            pass
    finally:
        stream.release()
    raise typer.Exit(int(stream.failed))


def show(
    ref: Annotated[str, typer.Argument(help="The reference in a filtered output's last line.")],
    lines: Annotated[str | None, typer.Option("--lines", "-l", help="Only these lines: 40-80, 40- or 40.")] = None,
    pattern: Annotated[
        str | None, typer.Option("--pattern", "-p", help="Only lines that match this regular expression, numbered.")
    ] = None,
) -> None:
    """Print the original of a filtered output."""
    from ctxfold.cli.hooks.originals import original

    text = original(ref.strip(" ].").lower())  # often copied with the end of its line
    numbered = list(enumerate(re.findall(r"[^\n]*\n|[^\n]+", text), 1))
    if lines is not None:
        numbered = numbered[_line_range(lines, len(numbered))]
    if pattern is None:
        shown = [line for _, line in numbered]
    else:
        try:
            wanted = re.compile(pattern)
        except re.error as error:
            raise CtxfoldError(f"--pattern: {pattern!r} is not a regular expression: {error}.") from None
        shown = [f"{number}:{line}" for number, line in numbered if wanted.search(line.rstrip("\r\n"))]
        if not shown:
            raise CtxfoldError(f"None of the {len(numbered)} lines matches {pattern!r}.")
    sys.stdout.buffer.write("".join(shown).encode(errors="surrogateescape"))


def _line_range(lines: str, total: int) -> slice:
    bounds = re.fullmatch(r"\s*(\d+)\s*(?:([-:,])\s*+(\d*)\s*)?", lines)
    if not bounds:
        raise CtxfoldError(f"--lines: {lines!r} is not a range such as 40-80, 40- or 40.")
    first = int(bounds[1])
    first, last = sorted((first, int(bounds[3] or max(total, first)) if bounds[2] else first))
    if first > total or last < 1:
        raise CtxfoldError(f"--lines: the original has lines 1-{total}.")
    return slice(max(first - 1, 0), last)
