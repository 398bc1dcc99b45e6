"""The `ctxfold` command, as a process or in this one."""

import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from ctxfold.cli.app import app

CTXFOLD = str(Path(sys.executable).with_name("ctxfold"))


def ctxfold(*arguments, stdin=b"", **options):
    """Run the installed script. Output is bytes."""
    return subprocess.run([CTXFOLD, *arguments], input=stdin, capture_output=True, timeout=60, **options)


def invoke(*arguments):
    """Faster, for commands that need no process of their own. Output is text."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
