"""Hold a command's output back, then print it filtered, with a reference to the original."""

import os
import re
import select
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import ctxfold

Json = dict[str, Any]

MAX_HELD = 64 * 2**20
_CHUNK = 2**16
_BYTES_IN_A_TOKEN = 6  # at most, with the leeway that filters take
_FOOTER = "[Filtered by ctxfold. All {lines} lines: ctxfold show {ref}]\n"
_UNFILTERED = "ctxfold: output left unfiltered: "
_FOOTER_ROOM = len(_FOOTER) + 20


def decode(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def shorten(text: str, command: str | None, *, room: int = MAX_HELD, cut_at: int = MAX_HELD) -> str:
    """The filtered text, or the text itself on any failure or if more than `room` bytes would be left.

    Output is never cut unless it is stored. What the client would cut, at `cut_at` bytes, is better cut here.
    """
    try:
        from ctxfold.cli.hooks import runs  # a command with no output should not pay for loading it

        filtered = ctxfold.filter_output(text, command)
        if len(filtered.text.encode(errors="replace")) > cut_at:
            filtered = ctxfold.filter_output(text, command, room=max(min(room, cut_at) // _BYTES_IN_A_TOKEN, 1))
        if len(filtered.text.encode(errors="replace")) + _FOOTER_ROOM > room:
            shown = text
        else:
            shown = _with_reference(filtered.text, text) if filtered.lossy else filtered.text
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


def _with_reference(shortened: str, text: str) -> str:
    if len(shortened) + _FOOTER_ROOM >= len(text):
        return text
    from ctxfold.cli.hooks.originals import keep  # only output that is cut pays for opening the store

    footer = _FOOTER.format(lines=text.removesuffix("\n").count("\n") + 1, ref=keep(text))
    return shortened.removesuffix("\n") + "\n" + footer


class Stream:
    """Copies one file descriptor to another: held back until `release`, and as it comes after that."""

    def __init__(self, source: int, target: int, command: str | None, *, holding: bool = True) -> None:
        self.source = source
        self.target = target
        self.held = bytearray()
        self.failed = False
        self._command = command
        self._holding = holding

    def fileno(self) -> int:
        return self.source

    def read(self) -> bool:
        """Take in what is ready. False at the end of the input, or once nobody reads the target."""
        chunk = os.read(self.source, _CHUNK)
        self.held += chunk
        if len(self.held) > MAX_HELD:
            self._holding = False
        return bool(chunk) and (self._holding or self._flush())

    def release(self, *, filtered: bool = True) -> None:
        if self.held and filtered:
            self.held = bytearray(encode(shorten(decode(self.held), self._command)))
        self._holding = False
        self._flush()

    def _flush(self) -> bool:
        pending, self.held = memoryview(self.held), bytearray()
        while pending:
            try:
                pending = pending[os.write(self.target, pending) :]
            except BlockingIOError:  # Node.js hands its children non-blocking pipes
                select.select([], [self.target], [])
            except BrokenPipeError:
                return False
            except OSError as error:  # a full disk, or a terminal that has gone
                self.failed = True
                with suppress(OSError):
                    print(f"ctxfold: cannot write the output: {error.strerror}", file=sys.stderr)
                return False
        return True
