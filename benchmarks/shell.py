"""The time that `ctxfold run` and the Claude Code hook add to a command: python benchmarks/shell.py"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CTXFOLD = str(Path(sys.executable).with_name("ctxfold"))
RUNS = 21
TARGET_MS = 100


class Milliseconds(NamedTuple):
    wall: float
    cpu: float


def clocks() -> Milliseconds:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Milliseconds(time.perf_counter() * 1000, (children.ru_utime + children.ru_stime) * 1000)


def minus(first: Milliseconds, second: Milliseconds) -> Milliseconds:
    return Milliseconds(first.wall - second.wall, first.cpu - second.cpu)


def median_time(command: list[str], stdin: bytes = b"") -> Milliseconds:
    times = []
    for _ in range(RUNS):
        started = clocks()
        subprocess.run(command, input=stdin, capture_output=True, check=True)
        times.append(minus(clocks(), started))
    return Milliseconds(*map(statistics.median, zip(*times, strict=True)))


def added_by_run(command: list[str]) -> Milliseconds:
    return minus(median_time([CTXFOLD, "run", "--", *command]), median_time(command))


def hook_event(name: str, folder: str) -> Milliseconds:
    call = {"tool_name": "Bash", "tool_input": {"command": "pytest -q"}, "tool_response": {"stdout": "3 passed"}}
    event = json.dumps({"hook_event_name": name, "cwd": folder, **call}).encode()
    return median_time([CTXFOLD, "hook", "handle"], event)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CTXFOLD_STORE=f"sqlite:///{folder}/store.db", CLAUDE_CONFIG_DIR=folder)
        # Bytecode is cached, as in an ordinary install.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=folder)
        figures = {
            "run -- true": added_by_run(["true"]),
            "run, output read by the filters and kept": added_by_run(["cat", __file__]),
            "run, output cut and stored": added_by_run(["seq", "100000"]),
            "hook, before a command": hook_event("PreToolUse", folder),
            "hook, after a short output": hook_event("PostToolUse", folder),
        }
    print(f"Added time, median of {RUNS} runs. The target for `true` is {TARGET_MS} ms.")
    for name, figure in figures.items():
        print(f"{name:42}{figure.wall:6.0f} ms wall{figure.cpu:6.0f} ms CPU")
    return figures["run -- true"].wall > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
