"""The `ctxfold` command, as a process or in this one."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from typer import testing

from ctxfold.cli.app import app

CTXFOLD = str(Path(sys.executable).with_name("ctxfold"))
testing._get_command = cache(testing._get_command)  # building the parser costs more than most commands do


def ctxfold(*arguments, stdin=b"", **options):
    """Run the installed script. Output is bytes."""
    return subprocess.run([CTXFOLD, *arguments], input=stdin, capture_output=True, timeout=60, **options)


def invoke(*arguments):
    """Faster, for commands that need no process of their own. Output is text."""
    return testing.CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
