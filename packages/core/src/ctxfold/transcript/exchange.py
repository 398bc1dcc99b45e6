"""A call with its result, and what the agent did by it. Tools are told apart by shape, since harnesses differ."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from ctxfold.actions import lines
from ctxfold.actions.changes import Change, changes_in, path_in, plain_keys, verb_of
from ctxfold.actions.envelope import Envelope, unwrap
from ctxfold.actions.shell import command_of, files_read
from ctxfold.actions.skills import skills_loaded
from ctxfold.dialects import Call, Result
from ctxfold.dialects.model import with_blocks
from ctxfold.transcript.checks import check_of

Kind = Literal["context", "skill", "edit", "read", "search", "plan", "run", "other"]

OWN_TOOLS = ("ctx_compress", "ctx_decompress", "ctx_search", "ctx_status", "ctx_remember")
_QUERY_KEYS = ("pattern", "query", "regex", "glob", "searchterm")
_RANGE_KEYS = ("offset", "startline", "start", "viewrange", "linestart", "limit", "endline")
_NOT_READING = re.compile(
    r"list|^ls$|delete|remove|move|rename|create|mkdir|run|exec|test|lint|copy|upload|send|request|http", re.I
)
_ASKING = re.compile(r"ask_?(?:user|human|follow|clarif)|user_?input|^(?:question|human|attempt_completion)$", re.I)
_SEARCHING = re.compile(r"(?:cd \S+ *(?:&&|;) *)?(?:rg|grep|git grep|ag|find|fd|ls|tree)\b")
_SED_RANGE = re.compile(r"\bsed -n ['\"]?(\d{1,7}),")
_WHOLE_FILE = re.compile(r"(?:cd \S+ *&& *)?(?:cat|nl)(?: -\w+)* [^\s|;&]+\s*")
_ERROR_OPENING = re.compile(
    r"\s*(?:OBSERVATION:\s*)?(?:<tool_use_error>|error\b|Traceback \(|fatal:|failed to|could not|no replacement"
    r"|apply_patch verification failed|the user doesn't want)",
    re.I,
)
_REFUSAL = re.compile(
    r"(?<![\w/.-])(?:denied|rejected|declined|cancell?ed|aborted|skipped|failed|not (?:allowed|permitted|found|applied)"
    r"|no match|unable to|cannot|did not)(?![\w/-]|\.\w)|[\"'](?:success|ok)[\"']: ?false|[\"']error[\"']: ?[\"'{t]",
    re.I,
)


@dataclass(frozen=True, eq=False)
class Exchange:
    call: Call
    result: Result
    step: int
    address: str
    """Its place among the results, such as `r14.2`."""
    index: int
    """Where the result's message stands in the history."""
    slot: int
    """Which of that message's results it is."""

    @cached_property
    def check(self) -> str:
        return check_of(self.call.name, self.result.text, *map(str, self.call.values.values()))

    @property
    def ref(self) -> str:
        """What the model passes to `ctx_decompress` to get the result."""
        return self.address + self.check

    @property
    def step_ref(self) -> str:
        """The same for the whole step, with its calls."""
        return f"s{self.step}{self.check}"

    @cached_property
    def values(self) -> dict[str, Any]:
        return plain_keys(self.call.values)

    @cached_property
    def command(self) -> str | None:
        return command_of(self.call.values)

    @cached_property
    def envelope(self) -> Envelope:
        return unwrap(self.result.text)

    @property
    def whole_text(self) -> str:
        return with_blocks(self.result.text, self.result.attached)

    @property
    def is_users_answer(self) -> bool:
        """Told by the tool's name or the harness's error flag, since any page can claim to quote the user."""
        refused = self.result.is_error and self.result.text.startswith("The user") and "said:" in self.result.text
        return refused or bool(_ASKING.search(self.call.name))

    @cached_property
    def changes(self) -> list[Change]:
        return changes_in(self.call.name, self.values, self.command)

    @cached_property
    def query(self) -> str | None:
        return next((self.values[key] for key in _QUERY_KEYS if isinstance(self.values.get(key), str)), None)

    @cached_property
    def plan(self) -> list[dict[str, Any]]:
        """The items of a to-do list that the call sets."""
        for value in self.values.values():
            if isinstance(value, list) and value and all(type(item) is dict and "status" in item for item in value):
                return value if re.search(r"todo|plan|task", self.call.name + " ".join(self.values), re.I) else []
        return []

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The files that it changed or read."""
        if self.changes:
            return tuple(dict.fromkeys(change.path for change in self.changes))
        if self.command is not None:
            return tuple(dict.fromkeys(files_read(self.command)))
        path = path_in(self.values)
        sends_data = "method" in self.values or any(isinstance(value, dict) for value in self.values.values())
        reads = self.query is None and not sends_data and not _NOT_READING.search(verb_of(self.call.name, self.values))
        return (path,) if path and reads else ()

    @cached_property
    def skills(self) -> tuple[str, ...]:
        """The names of the skills that it loads."""
        return () if self.changes else skills_loaded(self.call.name, self.values, self.paths)

    @cached_property
    def kind(self) -> Kind:
        if self.call.name in OWN_TOOLS:
            return "context"
        if self.changes:
            return "edit"
        if self.skills:
            return "skill"
        if self.paths:
            return "read"
        if self.command is not None:
            return "search" if _SEARCHING.match(self.command) else "run"
        return "plan" if self.plan else "other" if self.query is None else "search"

    @cached_property
    def failed(self) -> bool:
        code = self.envelope.exit_code
        if self.result.is_error or code is not None:
            return self.result.is_error or code != 0
        body = self.envelope.body
        if self.kind == "edit" and self.command is None and _REFUSAL.search(_opening(body)):
            return True
        return bool(_ERROR_OPENING.match(body)) and (self.kind not in ("read", "skill") or len(body) < 500)

    @cached_property
    def first_line(self) -> int | None:
        """For a read of one file, the line that it starts at, where the call tells."""
        if self.kind != "read" or len(self.paths) != 1:
            return None
        if self.command is None:
            start = next((self.values[key] for key in _RANGE_KEYS[:5] if self.values.get(key)), 1)
            start = start[0] if isinstance(start, list) else start
            return start if isinstance(start, int) and start > 0 else None
        alone = not re.search(r"[|;\n]|&&", re.sub(r"^cd \S+ *&&", "", self.command.strip()))
        if alone and (ranged := _SED_RANGE.search(self.command)):
            return int(ranged[1])
        return 1 if self.reads_whole_file else None

    @cached_property
    def reads_whole_file(self) -> bool:
        if self.command is not None:
            return self.kind == "read" and bool(_WHOLE_FILE.fullmatch(self.command))
        return self.kind == "read" and not any(self.values.get(key) for key in _RANGE_KEYS)

    def body_lines(self) -> lines.Lines:
        """The output, numbered as in the file where the gutter or the call tells."""
        found = lines.split(self.envelope.body)
        if self.first_line is None or any(found.numbers):
            return found
        count = len(found.raw) - (not found.raw[-1])  # a final line break starts no line
        return found._replace(numbers=[*range(self.first_line, self.first_line + count), None][: len(found.raw)])

    def described(self, limit: int) -> str:
        """The call, on one line."""
        if self.command is not None:
            return f"`{lines.one_line(' ⏎ '.join(self.command[: limit * 4].strip().splitlines()), limit)}`"
        values = ", ".join(f"{key}={lines.one_line(str(value), limit // 2)}" for key, value in self.call.values.items())
        return lines.one_line(f"{self.call.name}({values})", limit)


def _opening(body: str) -> str:
    """What a tool says about an edit, without the code that it may echo below."""
    start = body[:300].lstrip()
    return start if start.startswith("{") else start.partition("\n")[0]


def same_file(one: str, other: str) -> bool:
    """Whether two spellings can name one file: agents mix relative and absolute paths."""
    one, other = "/" + one.removeprefix("./").lstrip("/"), "/" + other.removeprefix("./").lstrip("/")
    return one.endswith(other) or other.endswith(one)
