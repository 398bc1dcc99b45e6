"""Choose the filters for an output, and hold them to the rules that all of them share."""

from collections.abc import Sequence

from ctxfold.filters.command import files_read
from ctxfold.filters.result import VERBATIM, Filter, Filtered


def dispatch(text: str, command: str | None, *, lossless: bool, filters: Sequence[Filter]) -> Filtered:
    return Filtered(text, VERBATIM if command and files_read(command) else None)
