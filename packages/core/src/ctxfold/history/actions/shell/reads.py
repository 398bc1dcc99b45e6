"""The files that a command prints, and which of their lines."""

import re
from typing import NamedTuple

from ctxfold.history.actions.shell.parser import Invocation, Pipeline

SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "ack", "git grep"})
SEARCHING_OR_LISTING = SEARCHERS | {"find", "fd", "ls", "tree", "get-childitem", "select-string"}
_GET_CONTENT = "-totalcount -head -tail -first -last -encoding -readcount -delimiter -erroraction"
# Programs that print a file's text, each with its options that take a value.
_READERS = {
    **dict.fromkeys(("cat", "tac", "less", "more", "zcat"), ""),
    **dict.fromkeys(("bat", "batcat"), "-r --line-range -l --language"),
    **dict.fromkeys(("head", "tail"), "-n -c --lines --bytes"),
    **dict.fromkeys(("get-content", "gc"), _GET_CONTENT),
    "nl": "-b -w -s -v -n -i",
    "sed": "-e -f --expression",
    "awk": "-F -v -f",
}
_KEEPING_ALL = frozenset({"-n", "-raw", "-path", "-literalpath", "-encoding"})  # options of cat and Get-Content
_PASSING_LINES_ON = frozenset(
    {"cut", "tee", "expand", "out-string", "out-host", "write-output", "select-object", "select"}
)


class Stretch(NamedTuple):
    """Adjacent lines of one file, unchanged but for a gutter."""

    first: int | None
    whole: bool = False


def files_printed(found: list[Pipeline]) -> list[str]:
    paths = (one[0].path_to(name) for one in found if prints_file_text(one) for name in _files_of(one[0]))
    return list(dict.fromkeys(paths))


def prints_file_text(pipeline: Pipeline) -> bool:
    """Whether a pipeline prints lines of files as they are, even of files that it does not name."""
    first, *later = pipeline
    if any(inner.program in _READERS for inner in map(Invocation.delegate, pipeline) if inner):
        return True
    keeps_lines = all(step.program in _READERS or step.program in _PASSING_LINES_ON for step in later)
    return keeps_lines and bool(_files_of(first))


def stretch_printed(found: list[Pipeline]) -> Stretch | None:
    """Which lines a command prints. None unless all its output is one stretch of one file as it stands now."""
    if len(found) != 1 or len(names := _files_of(found[0][0])) != 1 or re.search(r"[*?$]", names[0]):
        return None
    stretch = Stretch(1, whole=True)
    for step in found[0]:
        part = _stretch_kept(step)
        if part is None:
            return None
        first = stretch.first + part.first - 1 if stretch.first and part.first else None
        stretch = Stretch(first, stretch.whole and part.whole)
    return stretch


def numbers_lines(step: Invocation) -> bool:
    step = step.delegate() or step
    if step.program in {"cat", "pr"} or step.is_one_of(SEARCHERS):
        return step.has_option("n", "--number", "--line-number")
    printed = " ".join(step.arguments).partition("print")[2]  # `NR` before the `print` only chooses lines
    return step.program in {"nl", "bat", "batcat"} or (step.program == "awk" and "NR" in printed)


def renumbers(pipeline: Pipeline) -> bool:
    """Whether it numbers lines after some may have been left out, as `tail a.py | nl` does."""
    first = next((at for at, step in enumerate(pipeline) if numbers_lines(step)), 0)
    return any(_stretch_kept(step) != Stretch(1, whole=True) for step in pipeline[:first])


def sed_operands(step: Invocation) -> list[str]:
    """The files among the arguments of sed or awk, whose first operand is the script unless an option gave one."""
    names = [name for name in step.operands(_READERS.get(step.program, _READERS["sed"])) if name]
    scripted = any(word in {"-e", "-f"} or word.startswith(("--expression", "--file")) for word in step.arguments)
    return names if scripted else names[1:]


def _files_of(step: Invocation) -> list[str]:
    if step.program == "git":
        verb, *names = step.operands("-C -c") or [""]
        blobs = [name.partition(":")[2] for name in names] if verb in {"show", "cat-file"} else []
        return [path for path in blobs if path]
    if step.program not in _READERS or (step.program == "sed" and step.has_option("i", "--in-place")):
        return []
    names = sed_operands(step) if step.program in {"sed", "awk"} else step.operands(_READERS[step.program])
    return names or ([step.stdin] if step.stdin else [])


def _stretch_kept(step: Invocation) -> Stretch | None:
    """What a program keeps of the lines that it is given."""
    words = " ".join(step.arguments)
    options = {word.lower() for word in step.options}
    match step.program:
        case "cat" | "get-content" | "gc" | "out-string" if options <= _KEEPING_ALL:
            return Stretch(1, whole=True)
        case "nl" if re.match(r"-b ?a\b", words) and len(options) == 1:
            return Stretch(1, whole=True)
        case "head" if not step.has_option("cv", "--bytes"):
            return Stretch(1)
        case "tail" if not step.has_option("cv", "--bytes"):
            start = re.search(r"(?:^| |-n)\+(\d{1,7})\b", words)
            return Stretch(int(start[1]) if start else None)
        case "sed" if options == {"-n"} and (ranged := re.match(r"-n (\d{1,7})(?:,(?:\+?\d+|\$))? ?p(?: |$)", words)):
            return Stretch(int(ranged[1]))
    return None
