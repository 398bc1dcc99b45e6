"""What a command says about how its output may be treated."""

import re

from ctxfold.history.actions import files
from ctxfold.history.actions.shell import effects
from ctxfold.history.actions.shell.parser import GO_BETWEENS, Command, Invocation, Pipeline
from ctxfold.history.actions.shell.reads import SEARCHERS, files_printed, prints_file_text

_WINDOWS = frozenset({"head", "sed"})
_LINE_FILTERS = SEARCHERS | _WINDOWS | {"tail", "tr"}
_ONE_TEST = re.compile(r"\S+\.py::|-run\b|--testNamePattern")
_CONTEXT_OPTION = re.compile(r"-[a-zA-Z]*[ABC]\d*$|-\d+$|--(?:after-|before-)?context|--passthru")
_INNER_READ = re.compile(r"(?:^|[ (`])(?:cat|nl|sed -n|Get-Content|type) [^|]*$")
# Whatever these print about a file that they are given, it is not the file.
_PROCESSORS = frozenset({"jq", "yq", "xmllint", "curl", "wget", "ruff", "eslint", "pytest", "sqlite3", "duckdb"})
_FILE_URL = re.compile(r"https?://(?:raw\.|gist\.)|https?://\S+/raw/")
_LOG_FILE = re.compile(r"\.(?:log|out|err)(?:\.\d+)?(?:\.gz)?$|(?:^|/)logs?/[^.]+$", re.I)
_DATA_FILE = re.compile(r"\.(?:jsonl|ndjson|csv|tsv|json|xml)$", re.I)


class Intent:
    def __init__(self, command: str | None, output: str = "") -> None:
        found = Command(command).printing if command else []
        steps = [step for pipeline in found for step in pipeline]
        self.shell = command is not None
        self.programs = {name for first, *_ in found for name in (first.program, first.verb)}
        """What started each pipeline, alone and with its first operand: "git" and "git log"."""
        if any(inner.is_one_of(SEARCHERS) for inner in map(Invocation.delegate, steps) if inner):
            self.programs.add("grep")
        self.arguments = {word.rpartition("/")[2] for first, *_ in found for word in first.arguments}
        """The last part of each argument that is a path, and the others whole."""
        readers = [pipeline for pipeline in found if prints_file_text(pipeline) or _shows_code(pipeline)]
        self.file_text = bool(readers) or any(map(_reads_indirectly, found))
        """Some of the output is the text of files."""
        if command and _PROCESSORS.isdisjoint(step.program for step in steps):
            self.file_text = self.file_text or files.may_be_named_in(command, output)
        self.file_kind = _file_kind(files_printed(readers), found) if len(readers) == 1 else None
        """Either "log" or "data", if the output is nothing but a file that programs write and nobody edits."""
        self.windowed = any(step.program in _WINDOWS or any(map(_ONE_TEST.match, step.arguments)) for step in steps)
        """The caller chose a range of lines, as with `head`, or named one test."""
        self.tailed = any(step.program == "tail" for step in steps)
        """The caller asked for the end, which is often only a guard against length."""
        speaking = [pipeline for pipeline in found if pipeline[0].program not in {"echo", "printf"}]
        self.selected = bool(speaking) and all(any(map(_selects, pipeline)) for pipeline in speaking)
        """The caller chose the lines of every pipeline by a pattern."""

    def runs(self, *programs: str) -> bool:
        return not self.programs.isdisjoint(programs)

    def only_runs(self, *programs: str) -> bool:
        return {name.split()[0] for name in self.programs} <= {"echo", *(name.split()[0] for name in programs)}

    def names(self, word: str) -> bool:
        return word in self.arguments


def _selects(step: Invocation) -> bool:
    """Whether a step chooses lines by a pattern. `grep -v` only takes noise out."""
    return step.is_one_of(SEARCHERS) and not step.has_option("v", "--invert-match")


def _shows_code(pipeline: Pipeline) -> bool:
    """Whether it is a blame, or a search with context lines: both are ways to read a file."""
    return pipeline[0].verb == "git blame" or any(
        step.is_one_of(SEARCHERS) and any(map(_CONTEXT_OPTION.match, step.options)) for step in pipeline
    )


def _reads_indirectly(pipeline: Pipeline) -> bool:
    """Whether it prints a file from a container, archive, repository or host, or with some lines left out."""
    first, *later = pipeline
    words = " ".join(first.arguments)
    if _LOG_FILE.search(words) or not all(step.is_one_of(_LINE_FILTERS) for step in later):
        return False
    if first.program in GO_BETWEENS or first.program in {"echo", "printf"}:
        return _INNER_READ.search(words[-2000:]) is not None
    if first.program in {"curl", "wget"}:
        return any(map(_FILE_URL.match, first.arguments)) and not _DATA_FILE.search(words)
    return (
        first.program in {"type", "pr"}
        or effects.may_print_a_file(effects.script_in(first))
        or (first.program == "unzip" and "-p" in first.arguments)
        or (_copies_lines(first) and not _DATA_FILE.search(first.stdin or words))
        or (bool(later) and not any(map(_selects, later)) and prints_file_text([first]))
    )


def _copies_lines(step: Invocation) -> bool:
    """Whether a program such as `cut` or `tr` is used in a way that prints a file's lines."""
    if step.program == "cut":
        return any(word.startswith(("-c", "-b")) for word in step.arguments)
    if step.program in {"grep", "egrep", "fgrep"}:
        return not _selects(step) and len(step.operands()) == 2 and not step.has_option("rR", "--recursive")
    return step.program in {"tr", "expand"} and not _LOG_FILE.search(step.stdin or "")


def _file_kind(paths: list[str], found: list[Pipeline]) -> str | None:
    if paths and all(_LOG_FILE.search(path) for path in paths):
        return "log"
    # What follows Get-Content in a pipeline is too varied to be sure that a sample would do.
    alone = len(paths) == len(found) == 1 and found[0][0].program not in {"get-content", "gc"}
    return "data" if alone and _DATA_FILE.search(paths[0]) else None
