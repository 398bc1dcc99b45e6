"""An agent's tools for a folder of Python code. They are no sandbox: the tests run whatever the agent wrote."""

import os
import subprocess
import sys
from pathlib import Path

from langchain_core.tools import BaseTool, tool

_TIMEOUT = 60
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "TEMP", "TMPDIR")  # and so no API key


def run_pytest(project: Path, *arguments: str) -> tuple[bool, str]:
    """Whether the tests passed, and what they printed."""
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    environment.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTHONDONTWRITEBYTECODE="1")
    command = [sys.executable, "-m", "pytest", "--color=no", *arguments]
    try:
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        return False, f"Error: the tests were stopped after {_TIMEOUT} seconds."
    return done.returncode == 0, done.stdout + done.stderr


def tools_for(project: Path) -> list[BaseTool]:
    def found(path: str) -> Path | None:
        file = (project / path).resolve()
        return file if file.is_relative_to(project.resolve()) and file.is_file() else None

    @tool
    def read_file(path: str) -> str:
        """Read a file, with line numbers."""
        if not (file := found(path)):
            return f"Error: the project has no file {path}."
        lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
        return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))

    @tool
    def edit_file(path: str, old: str, new: str) -> str:
        """Replace a piece of text in a file."""
        if not (file := found(path)):
            return f"Error: the project has no file {path}."
        text = file.read_text(encoding="utf-8", errors="replace")
        if text.count(old) != 1:
            return f"Error: the text occurs {text.count(old)} times in {path}."
        file.write_text(text.replace(old, new), encoding="utf-8")
        return f"Edited {path}."

    @tool
    def pytest(arguments: str) -> str:
        """Run the tests."""
        return run_pytest(project, *arguments.split())[1]

    return [read_file, edit_file, pytest]
