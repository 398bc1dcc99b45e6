"""What a command says about how its output may be treated."""

import re
from dataclasses import dataclass

from ctxfold.actions.shell import Invocation, Pipeline, files_read, operands, pipelines, prints_file_text

SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "ack", "git grep"})
_WINDOWS = frozenset({"head", "sed"})
_ONE_TEST = re.compile(r"\S+\.py::|-run\b|--testNamePattern")
_CONTEXT_OPTION = re.compile(r"-[a-zA-Z]*[ABC]\d*$|-\d+$|--(?:after-|before-)?context|--passthru")
_GO_BETWEENS = frozenset(
    {"docker", "docker-compose", "podman", "kubectl", "oc", "ssh", "vagrant", "adb", "wsl", "pwsh", "powershell", "cmd"}
    | {"echo", "printf"}
)
_INNER_READ = re.compile(r"(?:^|[ (`])(?:cat|nl|sed -n|Get-Content|type) [^|]*$")
_SCRIPTS = {
    "python": re.compile(r"print\((?:open|(?:pathlib\.)?Path)\([^()]*\)\.read(?:_text)?\("),
    "node": re.compile(r"console\.log\((?:fs|require\([^()]*\))\.readFileSync\("),
    "perl": re.compile(r"^-l?(?:ne print\b|pe )"),
}
_RECURSIVE = re.compile(r"-[a-zA-Z]*[rR]|--recursive")
_FILE_URL = re.compile(r"https?://(?:raw\.|gist\.)|https?://\S+/raw/")
_LOG_FILE = re.compile(r"\.(?:log|out|err)(?:\.\d+)?(?:\.gz)?$|(?:^|/)logs?/[^.]+$", re.I)
_DATA_FILE = re.compile(r"\.(?:jsonl|ndjson|csv|tsv|json|xml)$", re.I)


@dataclass(frozen=True)
class Intent:
    shell: bool = False
    programs: frozenset[str] = frozenset()
    """What started each pipeline, alone and with its first operand: "git" and "git log"."""
    arguments: frozenset[str] = frozenset()
    """The last part of each argument that is a path, and the others whole."""
    file_text: bool = False
    """Some of the output is the text of files."""
    file_kind: str | None = None
    """Either "log" or "data", if the output is nothing but a file that programs write and nobody edits."""
    windowed: bool = False
    """The caller chose a range of lines, as with `head`, or named one test."""
    tailed: bool = False
    """The caller asked for the end, which is often only a guard against length."""
    selected: bool = False
    """The caller chose the lines of every pipeline by a pattern."""

    def runs(self, *programs: str) -> bool:
        return not self.programs.isdisjoint(programs)

    def only_runs(self, *programs: str) -> bool:
        return {name.split()[0] for name in self.programs} <= {"echo", *(name.split()[0] for name in programs)}

    def names(self, word: str) -> bool:
        return word in self.arguments


def intent_of(command: str | None) -> Intent:
    if command is None:
        return Intent()
    found = pipelines(command)
    programs = {name for pipeline in found for name in _names(pipeline.steps[0])}
    for pipeline in found:
        if any(step.program in {"xargs", "find"} and SEARCHERS & set(step.arguments) for step in pipeline.steps):
            programs.add("grep")
    steps = [step for pipeline in found for step in pipeline.steps]
    printing = [pipeline for pipeline in found if pipeline.steps[0].program not in {"echo", "printf"}]
    return Intent(
        shell=True,
        programs=frozenset(programs),
        arguments=frozenset(word.rpartition("/")[2] for pipeline in found for word in pipeline.steps[0].arguments),
        file_text=any(prints_file_text(one) or _shows_code(one) or _reads_indirectly(one) for one in found),
        file_kind=_file_kind(command, found),
        windowed=any(step.program in _WINDOWS or any(map(_ONE_TEST.match, step.arguments)) for step in steps),
        tailed=any(step.program == "tail" for step in steps),
        selected=bool(printing) and all(any(map(_selects, pipeline.steps)) for pipeline in printing),
    )


def _names(step: Invocation) -> set[str]:
    words = step.arguments[2:] if step.arguments[:1] in {("-C",), ("-c",)} else step.arguments
    verb = next((word for word in words if not word.startswith("-")), "")
    return {step.program, f"{step.program} {verb}"}


def _selects(step: Invocation) -> bool:
    """`grep -v` only takes noise out."""
    inverted = any(re.fullmatch(r"-[a-zA-Z]*v[a-zA-Z]*|--invert-match", word) for word in step.arguments)
    return bool(_names(step) & SEARCHERS) and not inverted


def _shows_code(pipeline: Pipeline) -> bool:
    """A search with context lines, like a blame, is a way to read a file."""
    return "git blame" in _names(pipeline.steps[0]) or any(
        _names(step) & SEARCHERS and any(_CONTEXT_OPTION.match(word) for word in step.arguments)
        for step in pipeline.steps
    )


def _reads_indirectly(pipeline: Pipeline) -> bool:
    """A file in a container, an archive or a repository, on another host, or with some of its lines left out."""
    first, *later = pipeline.steps
    words = " ".join(first.arguments)
    if _LOG_FILE.search(words) or not all(_names(step) & (SEARCHERS | _WINDOWS | {"tail", "tr"}) for step in later):
        return False
    if first.program in _GO_BETWEENS:
        return _INNER_READ.search(words[-2000:]) is not None
    if first.program in {"curl", "wget"}:
        return any(map(_FILE_URL.match, first.arguments)) and not _DATA_FILE.search(words)
    return (
        first.program in {"type", "pr"}
        or (first.program == "unzip" and "-p" in first.arguments)
        or (_copies_lines(first) and not _DATA_FILE.search(first.stdin or words))
        or (bool(later) and not any(map(_selects, later)) and prints_file_text(Pipeline((first,), pipeline.folder)))
    )


def _copies_lines(step: Invocation) -> bool:
    """Programs that print files in one of their uses."""
    if step.program in _SCRIPTS:
        return _SCRIPTS[step.program].search(" ".join(step.arguments)[:2000]) is not None
    if step.program == "cut":
        return any(word.startswith(("-c", "-b")) for word in step.arguments)
    if step.program in {"grep", "egrep", "fgrep"}:
        return not _selects(step) and len(operands(step)) == 2 and not any(map(_RECURSIVE.match, step.arguments))
    return step.program in {"tr", "expand"} and not _LOG_FILE.search(step.stdin or "")


def _file_kind(command: str, found: list[Pipeline]) -> str | None:
    readers = [pipeline for pipeline in found if prints_file_text(pipeline) or _shows_code(pipeline)]
    paths = files_read(command) if len(readers) == 1 else []
    if paths and all(_LOG_FILE.search(path) for path in paths):
        return "log"
    return "data" if len(paths) == len(found) == 1 and _DATA_FILE.search(paths[0]) else None
