"""Finding and reading the instruction files of a project."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

LARGEST_BYTES = 512 * 1024

_LONGEST_PATH = 4_096
_log = logging.getLogger("ctxfold")


class File(NamedTuple):
    name: str
    """Its path from the repository root."""
    path: Path
    text: str


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), folder)

    def own_folders(self) -> list[Path]:
        """From the repository root down to the project."""
        return _down(self.root, self.folder)

    def subfolders(self, paths: Iterable[str]) -> list[Path]:
        """Those that lead to the paths. A request names the paths, so any outside the project are ignored."""
        folders: dict[Path, None] = {}
        for path in (path for path in paths if len(path) <= _LONGEST_PATH):
            try:
                target = (self.folder / path).resolve()
            except (OSError, ValueError, RuntimeError):
                continue
            if target.is_relative_to(self.folder):
                folders.update(dict.fromkeys(filter(os.path.isdir, _down(self.folder, target)[1:])))
        return list(folders)

    def files_in(self, folder: Path) -> dict[str, File]:
        """By key. Codex takes the first of its two names; Claude Code reads both of its places."""
        if file := self._first(folder, "AGENTS.override.md", "AGENTS.md"):
            return {self._key(folder): file}
        places = (folder, folder / ".claude")
        return {self._key(place): file for place in places if (file := self._first(place, "CLAUDE.md"))}

    def _key(self, folder: Path) -> str:
        return f"file:{folder.relative_to(self.root).as_posix()}"

    def _first(self, folder: Path, *names: str) -> File | None:
        try:
            present = sorted(os.listdir(folder)) if folder.is_dir() else []
            for path in (folder / found for name in names for found in present if found.lower() == name.lower()):
                # A link that leaves the repository could send any file on the machine to the provider.
                if path.is_file() and path.resolve().is_relative_to(self.root) and (text := _read(path)):
                    return File(path.relative_to(self.root).as_posix(), path, text)
        except (OSError, ValueError) as error:
            _log.warning("ctxfold left out the instructions in %s: %s", folder, error)
        return None


def _down(top: Path, bottom: Path) -> list[Path]:
    parts = bottom.relative_to(top).parts[:64]
    return [top.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]


def _read(path: Path) -> str:
    if path.stat().st_size > LARGEST_BYTES:
        raise ValueError(f"{path.name} is larger than {LARGEST_BYTES // 1024} KiB")
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:
        raise ValueError(f"{path.name} holds NUL bytes: save it as UTF-8")
    return text.strip()
