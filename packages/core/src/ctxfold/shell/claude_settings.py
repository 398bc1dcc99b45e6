"""Claude Code's settings files: adding and removing the hook, and reading permission rules."""

import copy
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ctxfold.errors import CtxfoldError

Json = dict[str, Any]

REPORT_EXIT = 'echo "Exit code $?"'
_RULE = f"Bash({REPORT_EXIT})"
_HANDLER = "-P -m ctxfold.cli hook handle"  # -P: a project's own modules must not shadow ours
_EVENTS = ("PreToolUse", "PostToolUse")


def user_file() -> Path:
    return Path(os.getenv("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "settings.json"


def local_file(project: Path) -> Path:
    return project / ".claude" / "settings.local.json"


def install(file: Path) -> bool:
    """Return whether the file changed."""
    return _edit(file, _add)


def uninstall(file: Path) -> bool:
    return _edit(file, _remove)


def disables_hooks(file: Path) -> bool:
    return _read(file).get("disableAllHooks") is True


def may_report_exit(project: Path) -> bool:
    """Whether `REPORT_EXIT` runs unasked. Otherwise appending it would hold up a command that the user allows."""
    files = (user_file(), project / ".claude" / "settings.json", local_file(project))
    permissions = [_read(file).get("permissions", {}) for file in files]
    limits = [rule for rules in permissions for kind in ("deny", "ask") for rule in rules.get(kind, [])]
    if any(fnmatchcase(_RULE, rule.replace(":*)", "*)")) for rule in limits):
        return False
    return any(_RULE in rules.get("allow", []) for rules in permissions)


def _add(settings: Json) -> None:
    command = f"{shlex.quote(sys.executable)} {_HANDLER}"
    for event in _EVENTS:
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        ours = [hook for group in groups for hook in group.get("hooks", []) if _is_ours(hook)]
        for hook in ours:
            hook["command"] = command
        if not ours:
            groups.append({"matcher": "Bash", "hooks": [{"type": "command", "command": command}]})
    allowed = settings.setdefault("permissions", {}).setdefault("allow", [])
    if _RULE not in allowed:
        allowed.append(_RULE)


def _remove(settings: Json) -> None:
    for event in _EVENTS:
        groups = settings.get("hooks", {}).get(event, [])
        for group in [group for group in groups if any(map(_is_ours, group.get("hooks", [])))]:
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                _discard(settings, "hooks", event, group)
    if _RULE in settings.get("permissions", {}).get("allow", []):
        _discard(settings, "permissions", "allow", _RULE)


def _discard(settings: Json, section: str, key: str, entry: object) -> None:
    """Remove an entry, and the containers that it leaves empty."""
    settings[section][key].remove(entry)
    if not settings[section][key]:
        del settings[section][key]
    if not settings[section]:
        del settings[section]


def _is_ours(hook: Json) -> bool:
    return str(hook.get("command")).endswith(_HANDLER)


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise CtxfoldError(f"Cannot read {file}, so it was left as it is: {error}") from None


def _edit(file: Path, change: Callable[[Json], None]) -> bool:
    before = _read(file)
    after = copy.deepcopy(before)
    try:
        change(after)
    except (AttributeError, TypeError):
        raise CtxfoldError(f"{file} was left as it is: its hooks or permissions have an unexpected shape.") from None
    if after != before:
        try:
            _write(file.resolve(), after)  # through a link, as dotfile managers make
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
        shutil.copy2(file, _unused_backup(file))
    draft.replace(file)


def _unused_backup(file: Path) -> Path:
    number = 1
    while (backup := file.with_name(f"{file.name}.ctxfold-{number}.bak")).exists():
        number += 1
    return backup
