"""What one call does, told from its name and the shape of its arguments. Unsure means "other"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ctxfold.caches import cached_property
from ctxfold.history.actions.changes import Change, edits, patched, plain_keys
from ctxfold.history.actions.context_tools import TOOLS, lookup_in
from ctxfold.history.actions.files import FILE_NAME, ends_like, joined, may_cover
from ctxfold.history.actions.names import Verb, names_a_read, skills_loaded, verb_in, words_of
from ctxfold.history.actions.shell import effects, parser, reads
from ctxfold.providers.dialects import Call
from ctxfold.text.markers import one_line

Kind = Literal["context", "skill", "edit", "read", "search", "plan", "run", "other"]

OWN_TOOLS = tuple(TOOLS)
_PATH_KEY = re.compile(r"(?:target|absolute|relative|notebook)?(?:path|file|filepath|filename)s?")
_VERB_KEYS = ("command", "action", "operation")
_QUERY_KEYS = ("pattern", "query", "regex", "glob", "searchterm")
_SOUGHT_KEYS = ("text", "content", "term", "keyword", "search", "find")
_START_KEYS = ("offset", "startline", "start", "viewrange", "linestart")
_STORE_KEYS = ("owner", "repo", "repository", "projectid", "bucket")
_REVISION_KEYS = ("ref", "branch", "sha", "revision", "commit")
_TRIAL_KEYS = ("dryrun", "preview", "checkonly")
_PLANNERS = ("todo write", "todowrite", "write todos", "update plan", "update todo list", "manage todo list")
_OF_A_PLAN = frozenset({"todos", "todolist", "plan", "explanation", "operation", "merge"})
_GONE_IN_A_PATCH = re.compile(r"^\*\*\* (?:Delete|Update(?=.*\n\*\*\* Move to: )) File: (.+)", re.M)
_RANGE_KEY = re.compile(r"line|range|offset|limit|start|end$|head|tail|page|max")


@dataclass(frozen=True, eq=False)
class Action:
    call: Call

    @cached_property
    def kind(self) -> Kind:
        if self.call.name.startswith("ctx_") and lookup_in(self.call.name, self.call.values):
            return "skill"  # a tool's schema is kept as a skill is
        if self.call.name in OWN_TOOLS:
            return "context"
        if self.changes:
            return "edit"
        if self.skills:
            return "skill"
        if self.paths:
            return "read"
        if self.command is not None:
            printing = self.shell.printing
            return "search" if printing and printing[0][0].is_one_of(reads.SEARCHING_OR_LISTING) else "run"
        return "plan" if self.plan else "other" if self.query is None else "search"

    @cached_property
    def values(self) -> dict[str, Any]:
        return plain_keys(self.call.values)

    @cached_property
    def command(self) -> str | None:
        return parser.command_of(self.call.values)

    @cached_property
    def shell(self) -> parser.Command:
        """Its command, parsed. A call that is not to a shell has no steps."""
        return parser.Command(self.command or "")

    @property
    def texts(self) -> list[str]:
        """The arguments that are strings."""
        return [value for value in self.values.values() if isinstance(value, str)]

    @property
    def workdir(self) -> str:
        folder = self.values.get("workdir") or self.values.get("cwd")
        return folder if isinstance(folder, str) else ""

    @cached_property
    def changes(self) -> list[Change]:
        """The edits that it spells out. See `overwrites` for the rest."""
        if any(self.values.get(key) in (True, "true") for key in _TRIAL_KEYS):
            return []
        if self.verb not in ("read", "search") and (changes := patched([self.command, *self.values.values()])):
            return changes
        if self.command is not None:
            return effects.changes_made(self.shell)
        if len(self.given_paths) != 1:
            return []
        return edits(self.given_paths[0], self._operation, self.verb, self.values)

    @property
    def may_send_text(self) -> bool:
        """Whether `changes` could hold text. It is told without parsing a command, which takes far longer."""
        return self.command is None or "<<" in self.command or "*** Begin Patch" in self.call.arguments

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The files that it changed or read."""
        if self.changes:
            return tuple(dict.fromkeys(change.path for change in self.changes))
        if self.command is not None:
            # What git prints of a file is its text in some commit, which must not pass for the present one.
            is_past = any(reads.files_printed([one]) for one in self.shell.printing if one[0].program == "git")
            return () if is_past else self.given_paths
        return self.given_paths if self.verb == "read" and self.query is None else ()

    @cached_property
    def given_paths(self) -> tuple[str, ...]:
        """The files that a command prints, or the paths among a tool's arguments, whatever it does with them.

        A request's path is no file's. Two repositories, branches or buckets may share a path, so theirs goes in front.
        """
        if self.command is not None:
            return tuple(reads.files_printed(self.shell.printing))
        store = "".join(f"{name}/" for key in _STORE_KEYS if (name := self.values.get(key)))
        if store and (revision := next(filter(None, map(self.values.get, _REVISION_KEYS)), None)):
            store = f"{revision}:/{store}"
        given = [value for key, value in self.values.items() if _PATH_KEY.fullmatch(key) and value]
        paths = given[0] if given and isinstance(given[0], list) else given[:1]
        return () if "method" in self.values else tuple(store + path for path in paths if isinstance(path, str))

    @cached_property
    def verb(self) -> Verb | None:
        return verb_in(self._operation) if self.command is None else "run"

    @cached_property
    def query(self) -> str | None:
        keys = _QUERY_KEYS + _SOUGHT_KEYS if self.verb == "search" else _QUERY_KEYS
        return next((self.values[key] for key in keys if isinstance(self.values.get(key), str)), None)

    @cached_property
    def plan(self) -> list[dict[str, Any]]:
        """The items of the agent's own to-do list, if the call is known to set it. Tickets have a status too."""
        if " ".join(words_of(self.call.name)) not in _PLANNERS or not self.values.keys() <= _OF_A_PLAN:
            return []
        lists = (value for value in self.values.values() if isinstance(value, list))
        return next((items for items in lists if all(type(item) is dict and "status" in item for item in items)), [])

    @cached_property
    def skills(self) -> tuple[str, ...]:
        """The names of the skills that it loads."""
        return () if self.changes else skills_loaded(self.call.name, self.values, self.paths)

    @cached_property
    def stretch(self) -> reads.Stretch | None:
        """Where its output stands in the file, if that output is nothing but adjacent lines of one file."""
        if self.kind not in ("read", "skill") or len(self.paths) != 1:
            return None
        if self.command is not None:
            runs_a_script = any(one[0].program in ("source", ".") for one in self.shell.pipelines)  # it may print too
            return None if runs_a_script else reads.stretch_printed(self.shell.printing)
        limits = {key: value for key, value in self.values.items() if value and _RANGE_KEY.search(key)}
        start = next((limits[key] for key in _START_KEYS if key in limits), None)
        start = start[0] if isinstance(start, list) else start
        if start is None and limits.keys() <= {"limit", "endline", "head", "maxlines"}:
            return reads.Stretch(1, whole=not limits)
        return reads.Stretch(start if isinstance(start, int) and start > 0 else None)

    @property
    def asks_for_numbers(self) -> bool:
        """Whether its command numbers the lines that it prints."""
        return any(reads.numbers_lines(step) for pipeline in self.shell.printing for step in pipeline)

    @property
    def reads_whole_file(self) -> bool:
        return self.stretch is not None and self.stretch.whole

    @cached_property
    def overwritten(self) -> list[str]:
        """Patterns for the files that it may have changed in a way that `changes` does not show."""
        return self._overwritten()

    @cached_property
    def only_reads(self) -> bool:
        """Whether it is known to leave the world as it is. Any other call may have changed what earlier ones show."""
        if self.kind in ("context", "skill", "plan") and self.command is None:
            return True
        if self.changes or self.overwritten:
            return False
        if self.command is not None:
            return bool(self.shell.steps) and all(map(effects.only_reads, self.shell.steps))
        return names_a_read(self._operation) and str(self.values.get("method") or "get").lower() == "get"

    @cached_property
    def removed(self) -> list[str]:
        """Patterns for the files that it sets out to delete or move away."""
        gone = _GONE_IN_A_PATCH.findall("\n".join([*self.texts, self.command or ""]))
        if self.command is not None:
            return gone + [pattern for step in self.shell.steps for pattern in effects.removed(step)]
        return gone or (self.overwritten if self.verb == "move" else [])

    @cached_property
    def moves_to(self) -> str:
        """The folder in which its command ends, if it changes folder. Some shells stay there, and some do not."""
        return self.shell.ends_in if self.command and not self.workdir else ""

    def located(self, path: str, shell_folder: str = "") -> str:
        """One of its paths, joined to the folder in which it was told to run, or else to the one its shell is in."""
        return joined(self.workdir or (shell_folder if self.command else ""), path)

    def overwrites(self, path: str) -> bool:
        """Whether it may have changed this file in a way that `changes` does not show."""
        return any(may_cover(pattern, path) for pattern in self.overwritten)

    def concerns(self, patterns: Sequence[str]) -> bool:
        """Whether it reads, changes or is given a file whose path ends like one of these."""
        paths = self.paths or self.given_paths
        paths += tuple(map(self.located, paths))
        return any(ends_like(path, pattern) for pattern in patterns for path in paths)

    def described(self, limit: int) -> str:
        """The call, on one line."""
        if self.command is not None:
            return f"`{one_line(' ⏎ '.join(self.command[: limit * 4].strip().splitlines()), limit)}`"
        values = ", ".join(f"{key}={one_line(str(value), limit // 2)}" for key, value in self.call.values.items())
        return one_line(f"{self.call.name}({values})", limit)

    @cached_property
    def _operation(self) -> str:
        """The tool's name or, for an editor tool, the argument that says what to do."""
        named = (self.values.get(key) for key in _VERB_KEYS)
        return next((name for name in named if isinstance(name, str) and name.isidentifier()), self.call.name)

    def _overwritten(self) -> list[str]:
        moved = re.findall(r"^\*\*\* Move to: (.+)", "\n".join([*self.texts, self.command or ""]), re.M)
        if self.command is not None or moved:
            return [*moved, *effects.overwritten(self.shell.pipelines)]
        if self.kind != "other" or self.verb in ("read", "search"):
            return []
        if isinstance(code := self.values.get("code"), str) and not self.given_paths:
            return effects.files_written(code)
        if self.verb == "run":
            return []
        # An unknown tool, or one that moves files or takes a diff, may change whatever it names.
        named = [text for text in self.texts if FILE_NAME.fullmatch(text)]
        diffed = (path for text in self.texts for path in re.findall(r"^\+\+\+ (?:b/)?(\S+)", text, re.M))
        return [*named, *diffed, *(self.given_paths if self.verb else ())]
