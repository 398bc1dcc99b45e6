"""The one shell parser: a command as pipelines of programs. It reads POSIX shells, and plain PowerShell and cmd."""

import re
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ctxfold.history.actions.files import joined

_COMMAND_KEYS = ("command", "cmd", "script", "commandline", "command_line", "commands")
_EDITOR_KEYS = frozenset({"path", "file_path", "filepath", "old_path"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "fish"})
_WINDOWS_SHELLS = frozenset({"pwsh", "powershell", "cmd"})
GO_BETWEENS = frozenset({"docker", "docker-compose", "podman", "kubectl", "oc", "ssh", "vagrant", "adb", "wsl"})
"""They run a command somewhere else, and their own options are too many to tell where it starts."""
_MAX_NESTING = 4
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | (?P<redirect>(?:\d|&)?(?:>>|>&|>\||>|<<<|<<-?|<&|<))
      | (?P<operator>&&|\|\||\|&?|[;&\n()])
      | (?P<word>(?:[^\s'"\\;&|<>()$]++|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\[^\n]|\$\([^()]*+\)|\$)++)""",
    re.X | re.S,
)
# A backslash inside a word and before a name stays, since that is a Windows path far more often than an escape.
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\([^\w.])|\A\\(\w)""", re.S)
_OTHER_STREAM = re.compile(r"[\d&]?>&\d*-?")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_DURATION = re.compile(r"\d[\d.]*[smh]?")
_KEYWORDS = frozenset({"do", "then", "else", "elif", "if", "while", "until", "!", "{"})

# Launchers, each with its options that take a value.
_LAUNCHERS = {
    **dict.fromkeys(("busybox", "time", "nohup", "exec", "command", "stdbuf", "bunx", "python -m", "pnpm dlx"), ""),
    **{f"{tool} run": "" for tool in ("poetry", "pipenv", "pdm", "hatch", "ctxfold")},
    **{f"{tool} exec": "" for tool in ("bundle", "npm", "pnpm", "yarn", "mise")},
    "sudo": "-u -g",
    "doas": "-u",
    "env": "-u -C",
    "nice": "-n",
    "timeout": "-s -k",
    "xargs": "-I -n -P -d -L",
    "npx": "-p --package",
    "uvx": "--from --with",
    "uv run": "--with --python -p --project --package --group --extra --directory",
    "conda run": "-n -p",
}
_SILENT = frozenset(
    {"cd", "pushd", "popd", "export", "set", "unset", "source", ".", "true", "sleep", "for", "done", "fi", "}", "mkdir"}
)


class Heredoc(NamedTuple):
    text: str
    literal: bool
    """The program gets exactly this text: the shell expands and strips nothing in it."""


class Invocation(NamedTuple):
    """One program of a pipeline, with launchers such as `uv run` taken off."""

    program: str
    arguments: tuple[str, ...]
    stdin: str | None = None
    outputs: tuple[tuple[str, str], ...] = ()
    """Its redirections into files, as operator and path."""
    heredoc: Heredoc | None = None

    @property
    def redirected(self) -> bool:
        """Whether its standard output goes somewhere else."""
        return any(operator[0] != "2" for operator, _ in self.outputs)

    @property
    def verb(self) -> str:
        """The program with its first operand, such as "git log"."""
        words = self.arguments[2:] if self.arguments[:1] in {("-C",), ("-c",)} else self.arguments
        return f"{self.program} {next((word for word in words if not word.startswith('-')), '')}"

    def is_one_of(self, names: Container[str]) -> bool:
        """Whether its program is among the names, alone or with its first operand."""
        return self.program in names or self.verb in names

    def has_option(self, letters: str, *names: str) -> bool:
        """Whether it has one of these short options, alone or in a cluster, or one of these long ones."""
        clusters = (found[1] for word in self.arguments if (found := re.match(r"-([a-zA-Z]+)", word)))
        named = any(word.partition("=")[0] in names for word in self.arguments)
        return named or any(letter in cluster for cluster in clusters for letter in letters)


class Pipeline(NamedTuple):
    steps: tuple[Invocation, ...]
    folder: str

    def path_to(self, name: str) -> str:
        """A file's name, with the folder of any earlier `cd` joined on."""
        return joined(self.folder, name)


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
        if _name(value.split(None, 1)[0]) in _SHELLS:
            tokens = list(_TOKEN.finditer(value))
            if len(tokens) == 3:
                return _inline_script([_unquote(token[0]) for token in tokens]) or value
        return value
    return None


def parse(command: str, folder: str = "", depth: int = 0) -> list[Pipeline]:
    """Every pipeline of a command, in order, with the scripts of inner shells opened up."""
    found: list[Pipeline] = []
    outside: list[str] = []
    last_folder = "~-"  # the shell's name for it
    for steps in _pipelines(command):
        if isinstance(steps, str):  # a `cd` in a subshell ends with it
            outside += [folder] if steps == "(" else []
            folder = outside.pop() if steps == ")" and outside else folder
            continue
        first = steps[0]
        script = _inline_script([first.program, *first.arguments])
        if first.heredoc and first.program in _SHELLS and not operands(first):
            script = first.heredoc.text
        if first.program in {"cd", "pushd"}:
            outside += [folder] if first.program == "pushd" else []
            target = first.arguments[-1] if first.arguments else "~"
            folder, last_folder = last_folder if target == "-" else joined(folder, target), folder
        elif first.program == "popd":
            folder = outside.pop() if outside else "~-"
        elif script and depth < _MAX_NESTING:
            for (*before, last), place in parse(script, folder, depth + 1):
                redirected = last._replace(outputs=last.outputs + first.outputs)
                found.append(Pipeline((*before, redirected, *steps[1:]), place))
        else:
            found.append(Pipeline(steps, folder))
    return found


def printing(found: Sequence[Pipeline]) -> list[Pipeline]:
    return [one for one in found if not one.steps[-1].redirected and one.steps[0].program not in _SILENT]


def pipelines(command: str) -> list[Pipeline]:
    """The pipelines of a command that print something."""
    return printing(parse(command))


def operands(step: Invocation, valued: str = "") -> list[str]:
    """A step's arguments without its options. `valued` lists the options that take a value."""
    found = []
    words = iter(step.arguments)
    for word in words:
        if word in valued.split() or (len(word) > 2 and word.lower() in valued.split()):
            next(words, None)
        elif not word.startswith("-"):
            found.append(word)
    return found


def delegate(step: Invocation) -> Invocation | None:
    """What `xargs` or `find -exec` runs, on files that the command does not name."""
    words = step.arguments
    if step.program == "find":
        words = next((words[at + 1 :] for at, word in enumerate(words) if word in {"-exec", "-execdir"}), ())
    elif step.program != "xargs":
        return None
    return Invocation(*_launched(words)) if words else None


def _name(word: str) -> str:
    return re.sub(r"(?<=python)[\d.]+$|\.exe$", "", word.replace("\\", "/").rpartition("/")[2].lower())


def _inline_script(words: list[str]) -> str | None:
    """The script of `bash -lc SCRIPT`, `pwsh -Command SCRIPT` or `cmd /c SCRIPT`."""
    shell = _name(words[0])
    if shell in _WINDOWS_SHELLS:
        flags = (at for at, word in enumerate(words) if word.lower() in {"-command", "-c", "/c"})
        return " ".join(words[next(flags, len(words)) + 1 :]) or None
    return words[-1] if len(words) >= 3 and shell in _SHELLS and re.fullmatch(r"-[a-z]*c", words[-2]) else None


def _unquote(word: str) -> str:
    return _QUOTED.sub(lambda part: part[1] or part[3] or part[4] or re.sub(r'\\([\\"$`])', r"\1", part[2] or ""), word)


def _tokens(command: str) -> list[tuple[str | None, str | Heredoc]]:
    """Tokens by kind, without comments. A here-document stands in place of the word that ends it."""
    found: list[tuple[str | None, str | Heredoc]] = []
    waiting: list[tuple[int, str, str]] = []
    position, previous = 0, ""
    while token := _TOKEN.search(command, position):
        position = token.end()
        if previous in {"<<", "<<-"} and token.lastgroup == "word":
            waiting.append((len(found), previous, token[0]))
        previous = token[0]
        if token[0] == "\n" and command[token.start() - 1] == "\\":
            continue
        while token[0] == "\n" and waiting:
            place, operator, word = waiting.pop(0)
            tabs = r"\t*" if operator == "<<-" else ""
            end = re.compile(rf"^{tabs}{re.escape(_unquote(word))}\r?$", re.M).search(command, position)
            text = command[position : end.start() if end else None].removesuffix("\n")
            expands = word == _unquote(word) and re.search(r"[$`\\]", text)
            found[place] = "heredoc", Heredoc(text, not (expands or tabs))
            position = end.end() + 1 if end else len(command)
        if token.lastgroup != "comment":
            found.append((token.lastgroup, token[0]))
    return [*found, ("operator", "\n")]


def _pipelines(command: str) -> Iterator[tuple[Invocation, ...] | str]:
    """The steps of each pipeline, and the parentheses between them."""
    steps: list[Invocation] = []
    words: list[str] = []
    outputs: list[tuple[str, str]] = []
    stdin, heredoc, redirect = None, None, ""
    for kind, text in _tokens(command):
        if isinstance(text, Heredoc):
            heredoc, redirect = text, ""
        elif kind == "redirect":
            redirect = text
        elif kind == "word":
            if redirect == "<":
                stdin = _unquote(text)
            elif ">" in redirect and not _OTHER_STREAM.fullmatch(redirect + text):
                outputs.append((redirect, _unquote(text)))
            elif not redirect:
                words.append(_unquote(text))
            redirect = ""
        else:
            program, arguments = _launched(tuple(words), keep_xargs=True)
            if program or outputs:
                steps.append(Invocation(program or "true", arguments, stdin, tuple(outputs), heredoc))
            words, outputs, stdin, heredoc, redirect = [], [], None, None, ""
            if text not in {"|", "|&"} and steps:
                yield tuple(steps)
                steps = []
            if text in {"(", ")"}:
                yield text


def _launched(words: tuple[str, ...], *, keep_xargs: bool = False) -> tuple[str, tuple[str, ...]]:
    """The program that finally runs, and its arguments."""
    at = 0
    valued = [] if keep_xargs else _LAUNCHERS["xargs"].split()
    while at < len(words):
        word = words[at]
        name = _name(word)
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
