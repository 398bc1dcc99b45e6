"""Folds that the model asks for. The tool only answers; the next call finds that answer in the history and folds."""

import re
from collections.abc import Iterable

from ctxfold.actions.context_tools import Compress, parsed
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.transcript import Step

REMINDER = (
    "[ctxfold: older steps are about to be folded into short notes. To keep what you have learned, call ctx_compress "
    "with your own notes. Otherwise just carry on; do not mention this.]"
)

_ACCEPTED = re.compile(r"Steps (\d{1,9})-(\d{1,9}) are folded\.")


def acceptance(first: int, last: int) -> str:
    return f"Steps {first}-{last} are folded. Your notes stay in view, and ctx_decompress returns any exact text."


def requested_in(steps: Iterable[Step]) -> set[int]:
    return {
        number
        for step in steps
        for exchange in step.exchanges
        if (accepted := _accepted(exchange))
        for number in range(int(accepted[1]), min(int(accepted[2]) + 1, step.number))
    }


def notes_written_in(exchange: Exchange) -> str:
    arguments = parsed(Compress, exchange.call.arguments) if _accepted(exchange) else None
    return arguments.notes if isinstance(arguments, Compress) else ""


def _accepted(exchange: Exchange) -> re.Match[str] | None:
    is_ours = exchange.call.name == "ctx_compress"
    return _ACCEPTED.search(exchange.result.text[:200]) if is_ours else None
