"""The time that `ctxfold run` and the Claude Code hook add to a command: python benchmarks/shell.py"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CTXFOLD = str(Path(sys.executable).with_name("ctxfold"))
RUNS = 21
TARGET_MS = 100


def milliseconds(command: list[str], stdin: bytes = b"") -> float:
    started = time.perf_counter()
    subprocess.run(command, input=stdin, capture_output=True, check=True)
    return (time.perf_counter() - started) * 1000


def added_by_run(command: list[str]) -> float:
    return statistics.median(
        milliseconds([CTXFOLD, "run", "--", *command]) - milliseconds(command) for _ in range(RUNS)
    )


def hook_event(name: str, folder: str) -> float:
    call = {"tool_name": "Bash", "tool_input": {"command": "pytest -q"}, "tool_response": {"stdout": "3 passed"}}
    event = json.dumps({"hook_event_name": name, "cwd": folder, **call}).encode()
    return statistics.median(milliseconds([CTXFOLD, "hook", "handle"], event) for _ in range(RUNS))


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CTXFOLD_STORE=f"sqlite:///{folder}/store.db", CLAUDE_CONFIG_DIR=folder)
        figures = {
            "run -- true": added_by_run(["true"]),
            "run, output read by the filters and kept": added_by_run(["cat", __file__]),
            "run, output cut and stored": added_by_run(["seq", "100000"]),
            "hook, before a command": hook_event("PreToolUse", folder),
            "hook, after a short output": hook_event("PostToolUse", folder),
        }
    print(f"Added time, median of {RUNS} runs. The target for `true` is {TARGET_MS} ms.")
    for name, figure in figures.items():
        print(f"{name:42}{figure:6.0f} ms")
    return figures["run -- true"] > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
