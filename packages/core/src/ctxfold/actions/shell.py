"""Read a shell command far enough to tell what its output is. Nothing here runs or expands anything."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_COMMAND_KEYS = ("command", "cmd", "script", "commandline", "command_line", "commands")
_EDITOR_KEYS = frozenset({"path", "file_path", "filepath", "old_path"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "fish"})
_MAX_NESTING = 4
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | (?P<redirect>(?:\d|&)?(?:>>|>&|>\||>|<<<|<<-?|<&|<))
      | (?P<operator>&&|\|\||\|&?|[;&\n()])
      | (?P<word>(?:[^\s'"\\;&|<>()$]++|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\[^\n]|\$\([^()]*+\)|\$)++)""",
    re.X | re.S,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)""", re.S)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_DURATION = re.compile(r"\d[\d.]*[smh]?")
_KEYWORDS = frozenset({"do", "then", "else", "elif", "if", "while", "until", "!", "{"})

# Launchers, each with its options that take a value.
_LAUNCHERS = {
    "sudo": "-u -g",
    "env": "-u -C",
    "time": "",
    "nice": "-n",
    "nohup": "",
    "exec": "",
    "command": "",
    "stdbuf": "",
    "timeout": "-s -k",
    "xargs": "-I -n -P -d -L",
    "npx": "-p --package",
    "bunx": "",
    "uvx": "--from --with",
    "uv run": "--with --python -p --project --package --group --extra --directory",
    "poetry run": "",
    "pipenv run": "",
    "pdm run": "",
    "hatch run": "",
    "conda run": "-n -p",
    "bundle exec": "",
    "npm exec": "",
    "pnpm exec": "",
    "pnpm dlx": "",
    "yarn exec": "",
    "mise exec": "",
    "python -m": "",
    "ctxfold run": "",
}
# Programs that print a file's text, each with its options that take a value.
_READERS = {
    "cat": "",
    "tac": "",
    "less": "",
    "more": "",
    "zcat": "",
    "bat": "-r --line-range -l --language",
    "batcat": "-r --line-range -l --language",
    "head": "-n -c --lines --bytes",
    "tail": "-n -c --lines --bytes",
    "nl": "-b -w -s -v -n -i",
    "sed": "-e -f --expression",
    "awk": "-F -v -f",
    "get-content": "-TotalCount -Tail -First -Last -Encoding",
}
_SILENT = frozenset(
    {"cd", "pushd", "popd", "export", "set", "unset", "source", ".", "true", "sleep", "for", "done", "fi", "}", "mkdir"}
)


class Invocation(NamedTuple):
    """One program of a pipeline, with launchers such as `uv run` taken off."""

    program: str
    arguments: tuple[str, ...]
    stdin: str | None = None
    redirected: bool = False


class Pipeline(NamedTuple):
    steps: tuple[Invocation, ...]
    folder: str


def command_of(arguments: Mapping[str, Any]) -> str | None:
    """The shell command in a tool call's arguments, or None if the call is not to a shell."""
    by_name = {str(key).lower(): value for key, value in arguments.items()}
    for key in _COMMAND_KEYS:
        value = by_name.get(key)
        if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            value = "\n".join(value) if key == "commands" else _inline_script(value) or shlex.join(value)
        if not isinstance(value, str) or not value.strip():
            continue
        if value.isidentifier() and by_name.keys() & _EDITOR_KEYS:
            return None
        if posixpath.basename(value.split(None, 1)[0]) in _SHELLS:
            tokens = list(_TOKEN.finditer(value))
            if len(tokens) == 3:
                return _inline_script([_unquote(token[0]) for token in tokens]) or value
        return value
    return None


def files_read(command: str) -> list[str]:
    """The files whose text a command prints, in order, with the folder of any earlier `cd` joined on."""
    paths = (
        posixpath.normpath(posixpath.join(pipeline.folder, path)) if pipeline.folder else path
        for pipeline in pipelines(command)
        if prints_file_text(pipeline)
        for path in _files_of(pipeline.steps[0])
    )
    return list(dict.fromkeys(paths))


def prints_file_text(pipeline: Pipeline) -> bool:
    """Whether a pipeline prints lines of files as they are, even of files that it does not name."""
    first, *later = pipeline.steps
    if any(step.program == "xargs" and _launched(step.arguments)[0] in _READERS for step in later):
        return True
    if first.program == "find" and "-exec" in first.arguments:
        return not _READERS.keys().isdisjoint(first.arguments)
    keeps_lines = all(step.program in _READERS or step.program in {"cut", "tee", "expand"} for step in later)
    return keeps_lines and bool(_files_of(first))


def pipelines(command: str, folder: str = "", depth: int = 0) -> list[Pipeline]:
    """The pipelines of a command that print something."""
    found: list[Pipeline] = []
    for steps in _parse(command):
        first = steps[0]
        script = _inline_script([first.program, *first.arguments])
        if first.program in {"cd", "pushd"} and first.arguments:
            folder = posixpath.join(folder, first.arguments[-1])
        elif steps[-1].redirected or first.program in _SILENT:
            continue
        elif script and depth < _MAX_NESTING:
            found += (Pipeline(inner.steps + steps[1:], inner.folder) for inner in pipelines(script, folder, depth + 1))
        else:
            found.append(Pipeline(steps, folder))
    return found


def operands(step: Invocation, valued: str = "") -> list[str]:
    """A step's arguments without its options. `valued` lists the options that take a value."""
    found = []
    words = iter(step.arguments)
    for word in words:
        if word in valued.split():
            next(words, None)
        elif not word.startswith("-"):
            found.append(word)
    return found


def _files_of(step: Invocation) -> list[str]:
    if step.program == "git":
        verb, *names = operands(step, "-C -c") or [""]
        blobs = [name.partition(":")[2] for name in names] if verb in {"show", "cat-file"} else []
        return [path for path in blobs if path]
    if step.program not in _READERS:
        return []
    names = operands(step, _READERS[step.program])
    if step.program == "sed" and any(re.match(r"-[nEr]*i|--in-place", word) for word in step.arguments):
        return []
    if step.program in {"sed", "awk"} and not {"-e", "-f", "--expression"} & set(step.arguments):
        names = names[1:]
    return names or ([step.stdin] if step.stdin else [])


def _inline_script(words: list[str]) -> str | None:
    """The script of `bash -lc SCRIPT`."""
    if len(words) >= 3 and posixpath.basename(words[0]) in _SHELLS and re.fullmatch(r"-[a-z]*c", words[-2]):
        return words[-1]
    return None


def _unquote(word: str) -> str:
    return _QUOTED.sub(lambda part: part[1] or part[3] or re.sub(r'\\([\\"$`])', r"\1", part[2] or ""), word)


def _tokens(command: str) -> Iterator[tuple[str | None, str]]:
    """Tokens by kind, without comments and the bodies of here-documents."""
    position, previous = 0, ""
    terminators: list[str] = []
    while token := _TOKEN.search(command, position):
        position = token.end()
        if previous in {"<<", "<<-"}:
            terminators.append(_unquote(token[0]))
        previous = token[0]
        if token[0] == "\n" and command[token.start() - 1] == "\\":
            continue
        while token[0] == "\n" and terminators:
            end = re.compile(rf"^\t*{re.escape(terminators.pop(0))}\r?$", re.M).search(command, position)
            position = end.end() if end else len(command)
        if token.lastgroup != "comment":
            yield token.lastgroup, token[0]
    yield "operator", "\n"


def _parse(command: str) -> Iterator[tuple[Invocation, ...]]:
    steps: list[Invocation] = []
    words: list[str] = []
    stdin, redirected, redirect = None, False, ""
    for kind, text in _tokens(command):
        if kind == "redirect":
            redirect = text
        elif kind == "word":
            if redirect == "<":
                stdin = _unquote(text)
            elif not redirect:
                words.append(_unquote(text))
            redirected |= redirect in {">", ">>", ">|", "1>", "1>>", "&>", "&>>"}
            redirect = ""
        else:
            program, arguments = _launched(tuple(words), keep_xargs=True)
            if program:
                steps.append(Invocation(program, arguments, stdin, redirected))
            words, stdin, redirected, redirect = [], None, False, ""
            if text not in {"|", "|&"} and steps:
                yield tuple(steps)
                steps = []


def _launched(words: tuple[str, ...], *, keep_xargs: bool = False) -> tuple[str, tuple[str, ...]]:
    """The program that finally runs, and its arguments."""
    at = 0
    valued = [] if keep_xargs else _LAUNCHERS["xargs"].split()
    while at < len(words):
        word = words[at]
        name = re.sub(r"(?<=python)[\d.]+$|\.exe$", "", posixpath.basename(word).lower())
        pair = f"{name} {words[at + 1]}" if at + 1 < len(words) else name
        launcher = pair if pair in _LAUNCHERS else name
        if word in valued:
            at += 2
        elif word in _KEYWORDS or word.startswith("-") or _ASSIGNMENT.match(word) or _DURATION.fullmatch(word):
            at += 1
        elif launcher in _LAUNCHERS and not (keep_xargs and name == "xargs"):
            valued = _LAUNCHERS[launcher].split()
            at += len(launcher.split())
        else:
            return name, words[at + 1 :]
    return "", ()
