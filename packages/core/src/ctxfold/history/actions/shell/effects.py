"""What a command changes: nothing, files whose new text it shows, or files in ways that cannot be followed."""

import re
from collections.abc import Iterator

from ctxfold.history.actions.changes import Change
from ctxfold.history.actions.files import ANY_FILE, FILE_NAME, file_name
from ctxfold.history.actions.shell.parser import GO_BETWEENS, Command, Invocation, Pipeline
from ctxfold.history.actions.shell.reads import SEARCHING_OR_LISTING, sed_operands

_REMOVERS = frozenset({"rm", "unlink", "shred", "del", "remove-item", "git rm"})
_MOVERS = frozenset({"mv", "move", "move-item", "rename-item", "git mv"})
_WRITERS = "tee truncate sponge dos2unix unix2dos ed ex sd set-content add-content clear-content out-file tee-object"
_CHANGE_OPERANDS = _REMOVERS.union(_MOVERS, _WRITERS.split())
_COPIERS = frozenset({"cp", "install", "ln", "rsync", "scp", "copy", "copy-item"})
_FORMATTERS = frozenset({"black", "isort", "rustfmt", "autopep8", "yapf", "pre-commit"})
_FORMAT_IN_PLACE = frozenset({"gofmt", "goimports", "gofumpt", "prettier", "clang-format", "shfmt", "yq"})
_FORMAT_TASK = re.compile(r"(?:fmt|format|(?:lint[:-])?fix)(?::\w+)?")
_TASK_RUNNERS = frozenset(
    {"ruff", "cargo", "go", "make", "just", "mise", "npm", "pnpm", "yarn", "bun", "deno", "biome"}
)
_GIT_CHANGES_ANY = re.compile(
    r"(?:checkout(?! -[bB] \S+$)|switch(?! -[cC] \S+$)|restore|stash(?! list| show)|reset\b.* --(?:hard|merge|keep)"
    r"|apply|am|merge|pull|rebase|revert|cherry-pick|clean|bisect)(?: |$)"
)
_LATEST_START = 20  # words
_NOT_A_NAME = re.compile(r"[*?$`{]|^/dev/")

_PROGRAMS = """[ awk basename bat cat cd cmp column cut diff dirname done du echo false fi file for gc
get-content head jq less nl od popd printf ps pushd pwd realpath sed select-object sleep sort stat tac
tail test tr true type uniq wc which"""
_GIT = "blame cat-file describe diff log ls-files ls-tree merge-base rev-list rev-parse show status"
_ONLY_READ = SEARCHING_OR_LISTING.union(_PROGRAMS.split(), (f"git {verb}" for verb in _GIT.split()))
_WRITING_OPTION = re.compile(r"-(?:delete|ok|fprint|-output|-exec)")
_QUOTED = re.compile(r"""'[^'\n]{0,2000}'|"[^"\n]{0,2000}\"""")
_PREPARATION = re.compile(r"\b(?:cd|mkdir) [^&;|\n]{0,500}&&")  # these say so when they fail
_BRANCH = re.compile(r"\|\||(?:^|[;&(] ?)[ \t]{0,20}(?:if|for|while|until|case) ", re.M)
_GUARDED_WRITE = re.compile(r"&&[^&]{0,500}(?:<<|\bsed |\bperl )")

_INTERPRETERS = frozenset({"python", "py", "node", "deno", "bun", "ruby", "perl", "php"})
_LONGEST_SCRIPT = 100_000
_SCRIPT_READS = re.compile(
    r"\.read(?:_text|lines)\(|\)\.read\(|\bf\w*\.read\(|\bin open\(|readFileSync|readTextFile|\b(?:File|IO)\.read"
    r"|file_get_contents|(?i:::readall(?:text|lines))|^-l?(?:ne print\b|pe )"
)
_SCRIPT_WRITES = re.compile(
    r"\.write_(?:text|bytes)\(|\bopen\([^\n]{0,300}?['\"](?:[wax]|r\+)[bt+]*['\"]|(?:write|append|copy)(?:Text)?File"
    r"|\b(?:File|IO)\.write|file_put_contents|\bshutil\.|\bos\.(?:rename|replace|remove)|inplace=|(?i:::writeall)"
)


def changes_made(command: Command) -> list[Change]:
    """Here-documents that go straight into a file, and edits in place."""
    changes = []
    for pipeline in command.pipelines:
        if written := _written(pipeline):
            changes.append(written)
        for step in pipeline:
            names = (name for name in _edited_in_place(step) if not _NOT_A_NAME.search(name))
            changes += (Change(step.path_to(name), "", "") for name in names)
    return changes


def overwritten(pipelines: list[Pipeline]) -> list[str]:
    """Patterns for the files and folders that may have changed in a way that `changes_made` does not show."""
    patterns: list[str] = []
    for pipeline in pipelines:
        written = _written(pipeline)
        for step in pipeline:
            inner = step.delegate()
            inner_writes = inner and any(_targets(Invocation(inner.program, [*inner.arguments, "_"])))
            if inner_writes or "-delete" in step.arguments:
                return [ANY_FILE]
            names = [*_targets(step), *(path for _, path in step.outputs)]
            names = [name for name in names if not name.startswith("/dev/")]
            paths = (ANY_FILE if re.search(r"[$`{]", name) else step.path_to(name) for name in names)
            patterns += (path for path in paths if not (written and written.new and path == written.path))
    return patterns


def _written(pipeline: Pipeline) -> Change | None:
    """The file that a here-document goes into, by `cat > file <<END` or `tee file <<END`."""
    heredoc = pipeline[0].heredoc
    tees = [step for step in pipeline if step.program == "tee"]
    if heredoc is None or any(step.program != "cat" or step.arguments for step in pipeline if step.program != "tee"):
        return None
    targets = [(name, step.has_option("a", "--append")) for step in tees for name in step.operands()]
    targets += [(path, ">>" in operator) for operator, path in pipeline[-1].outputs if operator[0] != "2"]
    for name, appends in targets:
        if not _NOT_A_NAME.search(name):
            path = pipeline[-1].path_to(name)
            return Change(path, "" if appends else None, heredoc.text) if heredoc.literal else Change(path, "", "")
    return None


def _edited_in_place(step: Invocation) -> list[str]:
    if step.program in {"sed", "gsed"} and step.has_option("i", "--in-place"):
        # BSD's sed takes the backup's suffix as a word of its own.
        words = [word for word in step.arguments if not re.fullmatch(r"\.(?:bak|orig|old|tmp)", word)]
        return sed_operands(Invocation(step.program, words))
    if step.program in {"perl", "ruby"} and any(re.match(r"-[0-9alnpw]*i", word) for word in step.arguments):
        return step.operands()[1:]
    if step.program in {"awk", "gawk"} and "inplace" in step.arguments:
        return step.operands("-i -F -v")[1:]
    return []


def _targets(step: Invocation) -> Iterator[str]:
    yield from _edited_in_place(step)
    yield from files_written(script_in(step))
    names = step.operands()
    if step.is_one_of(_CHANGE_OPERANDS):
        yield from names
    elif step.program in _COPIERS and names:
        # The last may be a folder, or given first with -t; either way the copies keep their names.
        yield names[-1]
        yield from (file_name(name.rstrip("/")) for name in names[:-1] if not re.search(r"\.\w+$", names[-1]))
    elif step.program in GO_BETWEENS:
        yield from _targets_elsewhere(step)
    elif _formats(step):
        yield from [name for name in names if re.search(r"\w\.\w+$", name)] or [ANY_FILE]
    elif _changes_any(step):
        yield ANY_FILE
    else:
        for flag, word in zip(("", *step.arguments), step.arguments, strict=False):
            if word.startswith(("of=", "--output=")):
                yield word.partition("=")[2]
            elif flag in {"-o", "-O", "--output", "-OutFile"} and step.program in {"curl", "wget", "sort", "iconv"}:
                yield word


def _targets_elsewhere(step: Invocation) -> Iterator[str]:
    """The names of the files changed through `ssh` or `docker`, whose command may start at any word."""
    for at, word in enumerate(step.arguments[:_LATEST_START]):
        inner = Command(word).pipelines if " " in word else [[Invocation(word, step.arguments[at + 1 :])]]
        here = [one for one in inner if not any(part.program in GO_BETWEENS for part in one)]
        yield from map(file_name, overwritten(here))


def _formats(step: Invocation) -> bool:
    if step.has_option("", "--check", "--diff", "--dry-run"):
        return False
    return (
        step.program in _FORMATTERS
        or step.has_option("wi" if step.program in _FORMAT_IN_PLACE else "", "--fix", "--write", "--in-place")
        or (step.program in _TASK_RUNNERS and any(map(_FORMAT_TASK.fullmatch, step.operands()[:2])))
    )


def _changes_any(step: Invocation) -> bool:
    if step.program == "git":
        words = step.arguments[step.arguments.index(verb) :] if (verb := step.verb[4:]) else ()
        return _GIT_CHANGES_ANY.match(" ".join(words)) is not None
    unpacks = step.program == "tar" and ("x" in "".join(step.arguments[:1]) or step.has_option("x"))
    return unpacks or step.program == "patch" or (step.program == "unzip" and not step.has_option("lpt"))


def runs_straight(command: Command) -> bool:
    """Whether a clean end shows that each of its parts ran: it has no branch, and no chain that could break unseen."""
    bare = command.text
    for text in (step.heredoc.text for step in command.steps if step.heredoc):
        bare = bare.replace(text, "", 1)
    bare = _PREPARATION.sub("", _QUOTED.sub("", bare))
    parts = [part for part in re.split(r"[;\n]", bare) if len(part.split()) > 1 or "&&" in part]
    return not (_BRANCH.search(bare) or any(_GUARDED_WRITE.search(part) for part in parts[:-1]))


def removed(step: Invocation) -> list[str]:
    """Patterns for the files and folders that it deletes or moves away."""
    paths = [step.path_to(name) for name in step.operands()[step.program == "git" :]]
    if step.is_one_of(_MOVERS):
        return paths[:-1]
    return paths if step.is_one_of(_REMOVERS) else []


def only_reads(step: Invocation) -> bool:
    if any(path != "/dev/null" for _, path in step.outputs):
        return False
    if any(_WRITING_OPTION.match(word) or "$(" in word or "`" in word for word in step.arguments):
        return False
    if step.program in ("sed", "sort", "awk") and step.has_option("io", "--in-place"):
        return False
    return only_reads(inner) if (inner := step.delegate()) else step.is_one_of(_ONLY_READ)


def script_in(step: Invocation) -> str:
    """The script that a step holds, if any."""
    if "::" in step.program:  # a .NET method, called from PowerShell
        return step.program
    if step.program not in _INTERPRETERS:
        return ""
    return step.heredoc.text if step.heredoc else " ".join(step.arguments)


def may_print_a_file(script: str) -> bool:
    return bool(_SCRIPT_READS.search(script, 0, _LONGEST_SCRIPT)) and not files_written(script)


def files_written(script: str) -> list[str]:
    """Patterns for the files that a script may write: those that it names, or any if it finds them itself."""
    if not _SCRIPT_WRITES.search(script := script[:_LONGEST_SCRIPT]):
        return []
    quoted = re.findall(rf"""['"]({FILE_NAME.pattern})['"]""", script)
    return [ANY_FILE] if not quoted or re.search(r"glob|walk|listdir|readdir|argv", script) else quoted
