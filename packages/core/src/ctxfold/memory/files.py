"""A project's instruction files: finding them, and fitting them into a budget."""

import logging
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctxfold.caches import remembered
from ctxfold.memory.block import file_part
from ctxfold.text import tokens
from ctxfold.text.pack import pack
from ctxfold.text.passages import Passage, joined, passages
from ctxfold.text.search import Ranker
from ctxfold.text.terms import terms_of

LARGEST_BYTES = 512 * 1024
CHANCE = 20  # fewer characters can stand in a prompt by chance

_LONGEST_PATH = 4_096
_GAP_TOKENS = 4
_FOOTER = "[Parts are left out; read the file for the rest.]"
_RULE = re.compile(
    r"\b(?:always|never|must|do not|don['’]t|avoid|required|forbidden|important|sempre|nunca|devem?|não use)\b"
    r"|必须|禁止|不要|必ず",
    re.I,
)
_RULES_HEADING = re.compile(
    r"\b(?:rules?|conventions?|guidelines|constraints|style|regras|convenções)\b|规则|规范", re.I
)

_log = logging.getLogger("ctxfold")


class File(NamedTuple):
    name: str
    """Its path from the repository root."""
    path: Path
    text: str

    @property
    def key(self) -> str:
        """A conversation gets one file from each folder."""
        return f"file:{os.path.dirname(self.name) or '.'}"

    def size(self, excerpt: str) -> int:
        """The tokens that an excerpt takes in the block."""
        return tokens.count(file_part(self.name, excerpt)) + 1 if excerpt else 0

    def fitted(self, query: str, prompt: str, share: int) -> tuple[str, str]:
        """An excerpt of no greater `size` than its share, and the reason for it."""
        budget = share - self.size(" ")
        text, reason = self.excerpt(query, prompt, budget)
        if (size := self.size(text)) > share:  # escaping made it longer
            return self.excerpt(query, prompt, budget * share // size // 2)
        return text, reason

    def excerpt(self, query: str, prompt: str, budget: int) -> tuple[str, str]:
        """Standing rules, then what the query is about; and the reason. The model already has `prompt`, squeezed."""
        if squeezed(self.text) in prompt:
            return ("", "already in the prompt")
        parts = _parts(self.text)
        content = [at for at, part in enumerate(parts) if part.wording]
        fresh = [at for at in content if parts[at].wording not in prompt]
        if fresh == content and len(self.text) <= budget * 16 and tokens.count(self.text) <= budget:
            return (self.text, "whole")
        if not fresh:
            return ("", "already in the prompt" if content else "over the budget")
        ranker = Ranker.over([parts[at].terms for at in content], query)
        ranked = sorted(fresh, key=lambda at: (not parts[at].is_rule, -ranker.score(parts[at].terms)))
        room = budget - tokens.count(_FOOTER) - 2 * _GAP_TOKENS
        chosen = pack(ranked, lambda at: parts[at].tokens, lambda at: parts[at].passage.needs, room, gap=_GAP_TOKENS)
        if not chosen:
            return ("", "over the budget")
        kept, count = joined(self.text, [part.passage for part in parts], chosen), len(set(chosen) & set(fresh))
        if count == len(fresh):
            return (kept, "the parts that the prompt lacks")
        return (f"{kept}\n\n{_FOOTER}", f"{count} of {len(content)} parts: standing rules, then the best matches")


def instructions(project: Path, paths: Collection[str] = (), *, own: bool = True) -> list[File]:
    """The project's `own`, from the repository root down, then those on the way to the paths.

    A request names the paths, so any outside the project are ignored.
    """
    if not (own or paths):
        return []
    root = root_of(project)
    folders = _down(root, project) if own else []
    for path in dict.fromkeys(path for path in paths if len(path) <= _LONGEST_PATH):
        with suppress(OSError, ValueError, RuntimeError):
            folders += _down(project, (project / path).resolve())[1:]
    files: list[File | None] = []
    for folder in filter(os.path.isdir, dict.fromkeys(folders)):
        # Codex takes the first of its two names; Claude Code reads both of its places.
        agents = _first(root, folder, "AGENTS.override.md", "AGENTS.md")
        files += [agents] if agents else [_first(root, place, "CLAUDE.md") for place in (folder, folder / ".claude")]
    return list({file.key: file for file in files if file}.values())


def root_of(folder: Path) -> Path:
    """That of its repository, or else the folder itself."""
    return next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), folder)


def _first(root: Path, folder: Path, *names: str) -> File | None:
    try:
        present = sorted(os.listdir(folder)) if folder.is_dir() else []
        for path in (folder / found for name in names for found in present if found.lower() == name.lower()):
            # A link that leaves the repository could send any file on the machine to the provider.
            if path.is_file() and path.resolve().is_relative_to(root) and (text := _read(path)):
                return File(path.relative_to(root).as_posix(), path, text)
    except (OSError, ValueError) as error:
        _log.warning("ctxfold left out the instructions in %s: %s", folder, error)
    return None


def _down(top: Path, bottom: Path) -> list[Path]:
    """Raises `ValueError` unless the one lies within the other."""
    parts = bottom.relative_to(top).parts[:64]
    return [top.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]


def _read(path: Path) -> str:
    if path.stat().st_size > LARGEST_BYTES:
        raise ValueError(f"{path.name} is larger than {LARGEST_BYTES // 1024} KiB")
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:
        raise ValueError(f"{path.name} holds NUL bytes: save it as UTF-8")
    return text.strip()


class Part(NamedTuple):
    passage: Passage
    wording: str
    """What a prompt that has this part would hold. Empty for a heading or a blank."""
    tokens: int
    terms: list[str]
    is_rule: bool


def squeezed(text: str) -> str:
    return " ".join(text.split())


@remembered()
def _parts(text: str) -> tuple[Part, ...]:
    parts: list[Part] = []
    title = ""
    for passage in passages(text):
        own = text[passage.start : passage.end]
        title = own if passage.kind == "heading" else title
        needed = (parts[at].passage for at in passage.needs)
        above = "".join(text[one.start : one.end] for one in needed if one.kind != "heading")
        is_rule = bool(_RULES_HEADING.search(title) or _RULE.search(title + above + own))
        wording = "" if passage.kind == "heading" else squeezed(own)
        if 0 < len(wording) < CHANCE:  # a short part counts only together with its heading
            wording = squeezed(f"{title} {wording}")
        parts.append(Part(passage, wording, tokens.count(own), terms_of(f"{title}\n{own}"), is_rule))
    return tuple(parts)
