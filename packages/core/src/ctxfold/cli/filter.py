"""`ctxfold filter`."""

import sys
from typing import Annotated

import typer

from ctxfold.shell.output import Stream


def filter_stdin(
    command: Annotated[
        str | None, typer.Option("--command", "-c", help="The command that printed the input; picks the filter.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Leave the input as it is.")] = False,
) -> None:
    """Filter standard input."""
    stream = Stream(sys.stdin.fileno(), sys.stdout.fileno(), command, holding=not raw)
    try:
        while stream.read():
            pass
    finally:
        stream.release()
