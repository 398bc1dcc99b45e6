"""Run a command as if ctxfold were not there, except for what it prints."""

import errno
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from ctxfold.cli.hooks.output import MAX_HELD, shorten

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_CHUNK = 2**16
_TICK = 0.05
_PATIENCE = 0.5  # seconds that output stays held after a signal, or behind what looks like a prompt
_PROMPT_ENDINGS = (b"?", b":", b">", b"]", b")", b"$", b"#")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_STOPPING = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP")
_FORWARDED = (*_STOPPING, "SIGUSR1", "SIGUSR2")


def run(command: list[str], *, raw: bool = False) -> int:
    """Run a command, print its filtered output, and return its exit code or die of its signal."""
    if os.name != "posix":
        print("ctxfold: `run` needs Linux, macOS or WSL. Pipe into `ctxfold filter` instead.", file=sys.stderr)
        return 126
    try:
        if raw or sys.__stdout__ is None or sys.__stderr__ is None:  # closed, as by 2>&-: a pipe would take its number
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
            _started(lambda words: os.execvp(words[0], words), command)
        child = _Child(command)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        shell_line = missing and (" " in command[0] or "=" in command[0] or command[0] == "cd")
        hint = " (for a shell line, use: ctxfold run -- sh -c 'LINE')" if shell_line else ""
        print(f"ctxfold: {command[0]}: {'command not found' if missing else error.strerror}{hint}", file=sys.stderr)
        return 127 if missing else 126
    code = child.finish()
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    return code


def _started(start: Callable[[list[str]], subprocess.Popen[bytes]], command: list[str]) -> subprocess.Popen[bytes]:
    if not command[0]:
        raise FileNotFoundError
    try:
        return start(command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # A script with no #! line, which shells and `env` hand to sh.
        return start(["/bin/sh", "-c", 'exec "$@"', "sh", *command])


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
        self._holding &= len(self.held) <= MAX_HELD
        return bool(chunk) and (self._holding or self._flush())

    def release(self, *, filtered: bool = True) -> None:
        if self.held and filtered:
            shown = shorten(self.held.decode(errors="surrogateescape"), self._command)
            self.held = bytearray(shown, "utf-8", "surrogateescape")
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


class _Child:
    def __init__(self, command: list[str]) -> None:
        # Streams bound for one place share one pipe, which keeps their lines in order.
        targets = [_STDOUT] if os.path.sameopenfile(_STDOUT, _STDERR) else [_STDOUT, _STDERR]
        pipes = [os.pipe() for _ in targets]
        line = shlex.join(command)
        self._streams = [Stream(source, target, line) for (source, _), target in zip(pipes, targets, strict=True)]
        self._open = list(self._streams)
        self._signals: list[int] = []
        self._stopped_at: float | None = None
        for number in (signal.Signals[name] for name in _FORWARDED):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda number, _: self._signals.append(number))
        self._process = _started(
            lambda words: subprocess.Popen(words, stdout=pipes[0][1], stderr=pipes[-1][1], close_fds=False), command
        )
        for _, sink in pipes:
            os.close(sink)

    def finish(self) -> int:
        heard_at = time.monotonic()
        while self._process.poll() is None:
            self._forward_signals()
            if self._read():
                heard_at = time.monotonic()
            if self._stopped_at is not None and time.monotonic() > self._stopped_at + _PATIENCE:
                self._release()  # SIGKILL may be next
            elif time.monotonic() > heard_at + _PATIENCE and self._shows_prompt():
                self._release(filtered=False)
        deadline = time.monotonic() + _PATIENCE
        while self._open and self._read() and time.monotonic() < deadline:
            pass
        self._release()
        for stream in self._open:
            # Something that the command left running still has the pipe. It must neither block us nor lose its reader.
            subprocess.Popen(["cat"], stdin=stream.source, stdout=stream.target, stderr=subprocess.DEVNULL)
        return self._process.returncode or int(any(stream.failed for stream in self._streams))

    def _read(self) -> bool:
        if not self._open:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_TICK)
            return False
        ready = select.select(self._open, [], [], _TICK)[0]
        for stream in ready:
            if not stream.read():
                self._open.remove(stream)
                os.close(stream.source)
        return bool(ready)

    def _release(self, *, filtered: bool = True) -> None:
        for stream in self._streams:
            stream.release(filtered=filtered)

    def _shows_prompt(self) -> bool:
        tails = (stream.held[-80:].rstrip(b" ") for stream in self._streams)
        return os.isatty(_STDIN) and any(tail.endswith(_PROMPT_ENDINGS) for tail in tails)

    def _forward_signals(self) -> None:
        while self._signals:
            received = signal.Signals(self._signals.pop(0))
            if received.name in _STOPPING and self._stopped_at is None:
                self._stopped_at = time.monotonic()
            # A terminal has sent Ctrl-C to the command too, and a second one would cut its clean-up short.
            if not (received.name in _FROM_KEYBOARD and _in_foreground()):
                self._process.send_signal(received)


def _in_foreground() -> bool:
    for descriptor in (_STDIN, _STDOUT, _STDERR):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
