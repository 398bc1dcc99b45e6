"""Hold a command's output back, then print it filtered, with a reference to the original."""

import os
import select
import sys
from contextlib import suppress

import ctxfold

MAX_HELD = 64 * 2**20
_CHUNK = 2**16
_FOOTER = "[Filtered by ctxfold. All {lines} lines: ctxfold show {ref}]\n"
_FOOTER_ROOM = len(_FOOTER) + 20


def decode(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def shorten(text: str, command: str | None) -> str:
    """The filtered text, or on any failure the text itself: output is never cut unless it is stored."""
    try:
        from ctxfold.ledger import runs  # a command with no output should not pay for loading it

        filtered = ctxfold.filter_output(text, command)
        shown = _with_reference(filtered.text, text) if filtered.lossy else filtered.text
    except Exception as error:
        print(f"ctxfold: output left unfiltered: {error}".splitlines()[0], file=sys.stderr)
        return text
    runs.record(command, filtered.filter, text, shown)
    return shown


def _with_reference(shortened: str, text: str) -> str:
    if len(shortened) + _FOOTER_ROOM >= len(text):
        return text
    from ctxfold.shell.originals import keep  # only output that is cut pays for opening the store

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
