"""A command's output as the agent gets it: filtered, with a reference to the original."""

import re
import sys
from pathlib import Path
from typing import Any

import ctxfold

Json = dict[str, Any]

MAX_HELD = 64 * 2**20
_BYTES_IN_A_TOKEN = 6  # at most, with the leeway that filters take
_FOOTER = "[Filtered by ctxfold. All {lines} lines: ctxfold show {ref}]\n"
_UNFILTERED = "ctxfold: output left unfiltered: "
_FOOTER_ROOM = len(_FOOTER) + 20


def shorten(text: str, command: str | None, *, room: int = MAX_HELD, cut_at: int = MAX_HELD) -> str:
    """The filtered text, or the text itself on any failure or if more than `room` bytes would be left.

    Output is never cut unless it is stored. What the client would cut, at `cut_at` bytes, is better cut here.
    """
    try:
        from ctxfold.cli.hooks import runs  # a command with no output should not pay for loading it

        filtered = ctxfold.filter_output(text, command)
        if len(filtered.text.encode(errors="replace")) > cut_at:
            filtered = ctxfold.filter_output(text, command, room=max(min(room, cut_at) // _BYTES_IN_A_TOKEN, 1))
        shown = filtered.text
        gains_nothing = filtered.lossy and len(shown) + _FOOTER_ROOM >= len(text)
        if gains_nothing or len(shown.encode(errors="replace")) + _FOOTER_ROOM > room:
            shown = text
        elif filtered.lossy:
            from ctxfold.cli.hooks.originals import keep  # only output that is cut pays for opening the store

            footer = _FOOTER.format(lines=text.removesuffix("\n").count("\n") + 1, ref=keep(text))
            shown = shown.removesuffix("\n") + "\n" + footer
    except Exception as error:
        print(f"{_UNFILTERED}{error}".splitlines()[0], file=sys.stderr)
        return text
    runs.record(command, filtered.filter, text, shown)
    return shown


def is_ours(command: str, output: str = "") -> bool:
    """Output that is filtered already, or that was asked for whole. A sandbox can keep `run` from filtering."""
    return bool(re.search(r"\bctxfold\s+(?:run|show|filter)\b", command)) and (
        _UNFILTERED not in output or bool(re.search(r"\bctxfold\s+(?:show|\w+\s+--raw)\b", command))
    )


def saved_output(path: str) -> str | None:
    """Output that a client has moved to a file."""
    file = Path(path)
    return file.read_text(encoding="utf-8", errors="replace") if file.stat().st_size <= MAX_HELD else None
