"""The one shell parser: a command as pipelines of programs. It reads POSIX shells, and plain PowerShell and cmd."""

import re
import shlex
from collections.abc import Container, Mapping, Sequence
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
    r"""(?P<skipped>\#[^\n]*|(?<=\\)\n)
      | (?P<redirect>(?:\d|&)?(?:>>|>&|>\||>|<<<|<<-?|<&|<))
      | (?P<operator>&&|\|\||\|&?|[;&\n()])
      | (?P<word>(?:[^\s'"\\;&|<>()$]++|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\[^\n]|\$\([^()]*+\)|\$)++)""",
    re.X | re.S,
)
# A backslash inside a word and before a name stays, since that is a Windows path far more often than an escape.
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]++|\\.)*+)"|\\([^\w.])|\A\\(\w)""", re.S)
_ESCAPED = re.compile(r'\\([\\"$`])')  # in double quotes
_OTHER_STREAM = re.compile(r"[\d&]?>&\d*-?")
_VERSION_OR_EXE = re.compile(r"(?<=python)[\d.]+$|\.exe$")
_CLUSTER = re.compile(r"-([a-zA-Z]+)")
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


class Invocation:
    """One program of a pipeline, with launchers such as `uv run` taken off."""

    folder = ""
    """Where an earlier `cd` of the command has led."""
    heredoc: Heredoc | None = None

    def __init__(self, program: str, arguments: Sequence[str], redirects: Sequence[tuple[str, str]] = ()) -> None:
        self.program, self.arguments = program, tuple(arguments)
        self.options = [word for word in arguments if word.startswith("-")]
        words = arguments[2:] if self.arguments[:1] in {("-C",), ("-c",)} else arguments
        self.verb = f"{program} {next((word for word in words if not word.startswith('-')), '')}"
        """The program with its first operand, such as "git log"."""
        self.stdin = dict(redirects).get("<", "")
        self.outputs = [one for one in redirects if ">" in one[0] and not _OTHER_STREAM.fullmatch("".join(one))]
        """Its redirections into files, as operator and path."""

    def is_one_of(self, names: Container[str]) -> bool:
        """Whether its program is among the names, alone or with its first operand."""
        return self.program in names or self.verb in names

    def has_option(self, letters: str, *names: str) -> bool:
        """Whether it has one of these short options, alone or in a cluster, or one of these long ones."""
        clusters = "".join(found[1] for found in map(_CLUSTER.match, self.options) if found)
        return not set(letters).isdisjoint(clusters) or any(word.partition("=")[0] in names for word in self.options)

    def operands(self, valued: str = "") -> list[str]:
        """Its arguments without the options. `valued` lists the options that take a value."""
        found, words = [], iter(self.arguments)
        for word in words:
            if not word.startswith("-"):
                found.append(word)
            elif (word.lower() if len(word) > 2 else word) in valued.split():
                next(words, None)
        return found

    def path_to(self, name: str) -> str:
        return joined(self.folder, name)

    def delegate(self) -> "Invocation | None":
        """What `xargs` or `find -exec` runs, on files that the command does not name."""
        words = self.arguments if self.program in {"xargs", "find"} else ()
        if self.program == "find":
            words = next((words[at + 1 :] for at, word in enumerate(words) if word in {"-exec", "-execdir"}), ())
        return Invocation(*_launched(words)) if words else None


Pipeline = list[Invocation]


class Command:
    """A command's pipelines, in order, with the scripts of inner shells opened up."""

    def __init__(self, text: str, folder: str = "", depth: int = 0) -> None:
        self.text = text
        self.pipelines: list[Pipeline] = []
        outside: list[str] = []
        last_folder = "~-"  # the shell's name for it
        for steps in _pipelines(text):
            if isinstance(steps, str):  # a `cd` in a subshell ends with it
                outside += [folder] if steps == "(" else []
                folder = outside.pop() if steps == ")" and outside else folder
                continue
            for step in steps:
                step.folder = folder
            first, *later = steps
            inner = _inline_script([first.program, *first.arguments])
            if first.heredoc and first.program in _SHELLS and not first.operands():
                inner = first.heredoc.text
            if first.program in {"cd", "pushd"}:
                outside += [folder] if first.program == "pushd" else []
                target = first.arguments[-1] if first.arguments else "~"
                folder, last_folder = last_folder if target == "-" else joined(folder, target), folder
            elif first.program == "popd":
                folder = outside.pop() if outside else "~-"
            elif inner and depth < _MAX_NESTING:
                opened = Command(inner, folder, depth + 1).pipelines
                for last in {pipeline[-1] for pipeline in opened}:  # several can end in one step
                    last.outputs += first.outputs
                self.pipelines += (pipeline + later for pipeline in opened)
            else:
                self.pipelines.append(steps)
        self.ends_in = folder
        """The folder that it leaves the shell in."""
        self.steps = [step for pipeline in self.pipelines for step in pipeline]
        self.printing = list(filter(_prints, self.pipelines))
        """The pipelines that print something."""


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


def _prints(pipeline: Pipeline) -> bool:
    return pipeline[0].program not in _SILENT and all(operator[0] == "2" for operator, _ in pipeline[-1].outputs)


def _name(word: str) -> str:
    return _VERSION_OR_EXE.sub("", word.replace("\\", "/").rpartition("/")[2].lower())


def _inline_script(words: list[str]) -> str | None:
    """The script of `bash -lc SCRIPT`, `pwsh -Command SCRIPT` or `cmd /c SCRIPT`."""
    shell = _name(words[0])
    if shell in _WINDOWS_SHELLS:
        flags = (at for at, word in enumerate(words) if word.lower() in {"-command", "-c", "/c"})
        return " ".join(words[next(flags, len(words)) + 1 :]) or None
    return words[-1] if len(words) >= 3 and shell in _SHELLS and re.fullmatch(r"-[a-z]*c", words[-2]) else None


def _unquote(word: str) -> str:
    return _QUOTED.sub(lambda part: part[1] or part[3] or part[4] or "".join(_ESCAPED.split(part[2] or "")), word)


def _pipelines(command: str) -> list[Pipeline | str]:
    """The steps of each pipeline, and the parentheses between them."""
    found: list[Pipeline | str] = []
    steps: Pipeline = []
    words: list[str] = []
    redirects: list[tuple[str, str]] = []
    waiting: list[tuple[Invocation, str, str]] = []  # for here-documents, which start on the next line
    position, redirect, is_piped, ended = 0, "", False, f"{command}\n\n"
    while token := _TOKEN.search(ended, position):
        position, text = token.end(), token[0]
        if token["skipped"]:
            continue
        if token["word"] and redirect:
            redirects.append((redirect, text if redirect.startswith("<<") else _unquote(text)))
        elif token["word"]:
            words.append(_unquote(text))
        elif token["operator"] and (words or redirects):
            program, arguments = _launched(words, keep_xargs=True)
            step = Invocation(program or "true", arguments, redirects)
            steps += [step] if program or step.outputs else []
            waiting += [(step, *one) for one in redirects if one[0] in {"<<", "<<-"}]
            words, redirects = [], []
        redirect = token["redirect"] or ""
        is_piped = text in {"|", "|&"} or (is_piped and text == "\n" and position <= len(command))
        if token["operator"] and not is_piped and steps:
            found.append(steps)
            steps = []
        if text in {"(", ")"}:
            found.append(text)
        while text == "\n" and waiting and token.end() <= len(command):
            step, operator, word = waiting.pop(0)
            step.heredoc, position = _heredoc(command, position, operator, word)
    return found


def _heredoc(command: str, start: int, operator: str, word: str) -> tuple[Heredoc, int]:
    """The here-document that `word` ends, and where the command goes on."""
    tabs = r"\t*" if operator == "<<-" else ""
    end = re.compile(rf"^{tabs}{re.escape(_unquote(word))}\r?$", re.M).search(command, start)
    text = command[start : end.start() if end else None].removesuffix("\n")
    expands = word == _unquote(word) and re.search(r"[$`\\]", text)
    return Heredoc(text, not (expands or tabs)), end.end() + 1 if end else len(command)


def _launched(words: Sequence[str], *, keep_xargs: bool = False) -> tuple[str, Sequence[str]]:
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
