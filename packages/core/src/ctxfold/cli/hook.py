"""`ctxfold hook`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from ctxfold.shell import claude_settings

app = typer.Typer(no_args_is_help=True, help="Filter the output of Claude Code's shell commands.")

Project = Annotated[
    bool, typer.Option("--project", help="Use this folder's .claude/settings.local.json, not your own settings.")
]


@app.command()
def install(project: Project = False) -> None:
    """Add the hook to Claude Code's settings."""
    file = _settings_file(project)
    changed = claude_settings.install(file)
    typer.echo(f"Installed in {file}. It applies to new sessions." if changed else f"Already installed in {file}.")
    if claude_settings.disables_hooks(file):
        typer.echo("That file sets disableAllHooks, so the hook will not run.", err=True)
    if not shutil.which("ctxfold"):
        typer.echo("ctxfold is not on PATH, so the agent cannot run `ctxfold show` to see an original.", err=True)


@app.command()
def uninstall(project: Project = False) -> None:
    """Remove the hook from Claude Code's settings."""
    file = _settings_file(project)
    typer.echo(f"Removed from {file}." if claude_settings.uninstall(file) else f"Not installed in {file}.")


def _settings_file(project: bool) -> Path:
    return claude_settings.local_file(Path.cwd()) if project else claude_settings.user_file()
