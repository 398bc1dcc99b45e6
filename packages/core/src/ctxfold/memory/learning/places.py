"""Which project a conversation is in, and which projects' rules reach it."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctxfold.history.transcript.transcript import Transcript
from ctxfold.memory.files import root_of
from ctxfold.memory.learning import cues
from ctxfold.settings import Settings

_FOLDER = re.compile(
    r"<cwd>([^<\n]{1,500})</cwd>|^[^\w\n]*+(?:(?:primary|current) )?working directory: *(\S.{0,500})"
    r"|\b(?:work(?:ing|space)|project|repo(?:sitory)?) (?:directory|folder|root|path)(?: is|:){1,2} [`'\"]?"
    r"((?:/|[A-Z]:[\\/])[^\n`'\"<]{0,500})",
    re.I | re.M,
)
_PATH = re.compile(r"(?<![\w:/.<])(?:~?/|[A-Z]:\\)[\w.-]{1,100}(?:[/\\][\w.-]{1,100}){1,20}")
_WORKTREE = re.compile(r"/(?:\.\w{1,20}/|\.)worktrees/.+")
_HOME = re.compile(r"(?:[A-Za-z]:)?(?:/(?:home|Users)(?:/[^/]+)?|/root|/tmp|/workspaces?)?")


class Place(NamedTuple):
    project: str = ""
    """The `project` setting, or else the folder that a coding client names."""
    checkout: str = ""
    """The same or, for a worktree, its main checkout. What is learnt is filed under this."""
    prompt: str = ""
    """Stands for a project that cannot be told: a hash of the paths in the system prompt, or else of its words."""
    is_work: bool = False
    folder: str = ""
    """Where the client ran. Paths are kept relative to this."""

    @classmethod
    def of(cls, settings: Settings, folder: str = "", system: str = "") -> "Place":
        project = str(settings.project or folder)
        paths = sorted(set(_PATH.findall(system))) if not project else []
        words = "" if project else "\n".join(paths) or re.sub(r"\d", "", system)
        prompt = hashlib.sha256(words.encode(errors="replace")).hexdigest()[:12]
        # A folder that a request names is on this machine only if the program serves one person.
        checkout = _main_checkout(project) if project and (settings.project or settings.single_user) else ""
        is_work = bool(project or paths or len(cues.OF_CODE.findall(system.replace("`", ""))) > 1)
        return cls(project, checkout or _without_worktree(project), prompt, is_work, folder or project)

    def is_reached_from(self, project: str, prompt: str) -> bool:
        """Whether a rule of that project holds here. One said in a home folder holds for none of those below it."""
        if not (project and self.project):
            return project == self.project and prompt in ("", self.prompt)
        theirs = _plain(_without_worktree(project))
        ours = [_plain(self.project), _plain(self.checkout)]
        return theirs in ours or (not _HOME.fullmatch(theirs) and any(one.startswith(f"{theirs}/") for one in ours))


def place_of(settings: Settings, transcript: Transcript, system: str = "", folder: str = "") -> Place:
    """`system` is the system prompt where it is not among the messages, and `folder` one that was recorded."""
    opening = transcript.messages[: transcript.steps[0].start if transcript.steps else None]
    texts = [system, *(one.text for one in opening if one.role == "system" or one.text.lstrip().startswith("<"))]
    if not folder and (found := next(filter(None, map(_FOLDER.search, texts)), None)):
        folder = found[1] or found[2] or found[3].partition(". ")[0].rstrip(". \r")
        folder = folder.strip().replace("\0", "").encode(errors="replace").decode()
    return Place.of(settings, folder, "\n".join([system, transcript.system_text()]).strip())


def _without_worktree(project: str) -> str:
    found = _WORKTREE.search(plain := _plain(project))
    return project[: found.start()] if found and not _HOME.fullmatch(plain[: found.start()]) else project


def _main_checkout(project: str) -> str:
    """In a worktree, `.git` is a file that points into the main checkout."""
    with suppress(OSError, ValueError):
        root = root_of(folder := Path(project))
        if (root / ".git").is_file():
            with (root / ".git").open(encoding="utf-8") as file:
                main, found, _ = file.readline(4_096).removeprefix("gitdir: ").partition("/.git/worktrees/")
            return str((root / main).resolve() / folder.relative_to(root)) if found else ""
    return ""


def _plain(path: str) -> str:
    return path.replace("\\", "/").rstrip("/")
