"""`ctxfold hook`: put the hook into a client's settings, and take it out.

Claude Code, Codex and Gemini CLI list their hooks in JSON of one shape. OpenCode gets a plugin, in a file of its own.
"""

import copy
import itertools
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ctxfold.cli.hooks.claude_code import EVENTS, PROJECT_FILE, RULE, read_settings, user_file
from ctxfold.cli.hooks.output import Json
from ctxfold.errors import CtxfoldError

_HANDLER = "-P -m ctxfold.cli hook handle"  # -P: a project's own modules must not shadow ours
_EVENTS = {"claude": EVENTS, "codex": ("PostToolUse",), "gemini": ("AfterTool",)}
_HEADING = "// Written by `ctxfold hook install opencode`, which replaces it. `uninstall` removes it.\n"
_PLUGIN = """import { execFile } from "node:child_process"

const [program, ...words] = %s

const ask = (event, cwd) =>
  new Promise((resolve) => {
    const child = execFile(program, words, { cwd, timeout: 30000 }, (error, answer) => resolve(error ? "" : answer))
    child.stdin.on("error", () => {}).end(JSON.stringify(event))
  })

export const Ctxfold = async ({ directory }) => ({
  "tool.execute.after": async (call, result) => {
    if (call.tool !== "bash") return
    try {
      const answer = await ask({ args: call.args, output: result.output, metadata: result.metadata }, directory)
      if (answer) result.output = JSON.parse(answer).output
    } catch {} // the output stays as it is
  },
})
"""

app = typer.Typer(no_args_is_help=True, help="Filter shell output in Claude Code, Codex, Gemini CLI or OpenCode.")


class ClientName(StrEnum):
    claude = "claude"
    codex = "codex"
    gemini = "gemini"
    opencode = "opencode"


Name = Annotated[ClientName, typer.Argument(metavar="[CLIENT]", case_sensitive=False, help=", ".join(ClientName))]
InProject = Annotated[bool, typer.Option("--project", help="For this folder only, not in your own settings.")]


@app.command()
def install(name: Name = ClientName.claude, project: InProject = False) -> None:
    """Add the hook to a client's settings."""
    file = _file(name, project)
    plugin = _HEADING + _PLUGIN % json.dumps([sys.executable, *_HANDLER.split(), name])
    changed = _set_plugin(file, plugin) if name == "opencode" else _edit(file, name, _add_hooks)
    typer.echo(f"Installed in {file}. It applies to new sessions." if changed else f"Already installed in {file}.")
    if name == "claude" and read_settings(file).get("disableAllHooks") is True:
        typer.echo("That file sets disableAllHooks, so the hook will not run.", err=True)
    if name == "gemini" and read_settings(file).get("hooksConfig", {}).get("enabled") is False:
        typer.echo("That file sets hooksConfig.enabled to false, so the hook will not run.", err=True)
    if name == "codex":
        typer.echo("Codex runs a hook only once you trust it: start Codex and review it under /hooks.", err=True)
    if not shutil.which("ctxfold"):
        typer.echo("ctxfold is not on PATH, so the agent cannot run `ctxfold show` to see an original.", err=True)


@app.command()
def uninstall(name: Name = ClientName.claude, project: InProject = False) -> None:
    """Remove the hook from a client's settings."""
    file = _file(name, project)
    changed = _set_plugin(file, None) if name == "opencode" else _edit(file, name, _remove_hooks)
    typer.echo(f"Removed from {file}." if changed else f"Not installed in {file}.")


def _file(client: str, in_project: bool) -> Path:
    """Where the hook is set up: for the user, or for the working folder."""
    if client == "claude":
        return Path.cwd() / PROJECT_FILE if in_project else user_file()
    variable, default, own, local = {
        "codex": ("CODEX_HOME", "~/.codex", "hooks.json", ".codex/hooks.json"),
        "gemini": ("GEMINI_CLI_HOME", "~", ".gemini/settings.json", ".gemini/settings.json"),
        "opencode": ("XDG_CONFIG_HOME", "~/.config", "opencode/plugins/ctxfold.js", ".opencode/plugins/ctxfold.js"),
    }[client]
    return Path.cwd() / local if in_project else Path(os.getenv(variable) or default).expanduser() / own


def _set_plugin(file: Path, plugin: str | None) -> bool:
    """Write OpenCode's plugin, or with None remove it. Returns whether that changed anything."""
    old = file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else None
    if old is not None and not old.lstrip().startswith(_HEADING):
        raise CtxfoldError(f"{file} was left as it is: ctxfold did not write it.")
    if plugin is None:
        file.unlink(missing_ok=True)
    elif plugin != old:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(plugin, encoding="utf-8")
    return plugin != old


def _add_hooks(settings: Json, client: str) -> None:
    command = f"{shlex.quote(sys.executable)} {_HANDLER} {client}".removesuffix(" claude")
    tool = "run_shell_command" if client == "gemini" else "Bash"
    for event in _EVENTS[client]:
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        ours = [hook for group in groups for hook in _ours_in(group)]
        for hook in ours:
            hook["command"] = command
        if not ours:
            groups.append({"matcher": tool, "hooks": [{"type": "command", "command": command}]})
    if client == "claude" and RULE not in settings.setdefault("permissions", {}).setdefault("allow", []):
        settings["permissions"]["allow"].append(RULE)


def _remove_hooks(settings: Json, client: str) -> None:
    for event in _EVENTS[client]:
        for group in list(filter(_ours_in, settings.get("hooks", {}).get(event, []))):
            group["hooks"] = [hook for hook in group["hooks"] if hook not in _ours_in(group)]
            if not group["hooks"]:
                _discard(settings, "hooks", event, group)
    if client == "claude" and RULE in settings.get("permissions", {}).get("allow", []):
        _discard(settings, "permissions", "allow", RULE)


def _ours_in(group: Json) -> list[Json]:
    return [hook for hook in group.get("hooks", []) if _HANDLER in str(hook.get("command"))]


def _discard(settings: Json, section: str, key: str, entry: object) -> None:
    """Remove an entry, and the containers that it leaves empty."""
    settings[section][key].remove(entry)
    if not settings[section][key]:
        del settings[section][key]
    if not settings[section]:
        del settings[section]


def _edit(file: Path, client: str, change: Callable[[Json, str], None]) -> bool:
    """Change a client's settings. Returns whether they differ now."""
    before = read_settings(file)
    after = copy.deepcopy(before)
    try:
        change(after, client)
        if after != before:
            _write(file.resolve(), after)  # through a link, as dotfile managers make
    except (AttributeError, TypeError):
        raise CtxfoldError(f"{file} was left as it is: its hooks or permissions have an unexpected shape.") from None
    except OSError as error:
        raise CtxfoldError(f"Cannot write {file}: {error.strerror}") from None
    return bool(after != before)


def _write(file: Path, settings: Json) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.{os.getpid()}.tmp")
    draft.touch(mode=0o600)  # settings can hold keys
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    draft.write_text(text, encoding="utf-8", errors="backslashreplace")  # half an emoji stays the escape that it was
    if file.exists():
        shutil.copymode(file, draft)
        backups = (file.with_name(f"{file.name}.ctxfold-{number}.bak") for number in itertools.count(1))
        shutil.copy2(file, next(backup for backup in backups if not backup.exists()))
    draft.replace(file)
