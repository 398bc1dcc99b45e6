"""The changes to files that a call asks for, read from the shape of its arguments."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

_PATH_KEYS = ("path", "filepath", "file", "filename", "targetfile", "absolutepath", "notebookpath", "relativepath")
_CONTENT_KEYS = ("content", "contents", "filetext", "text", "code")
_VERB_KEYS = ("command", "action", "operation")
_EVERYWHERE_KEYS = ("replaceall", "all", "global", "allowmultiple")
_PARTIAL_KEY = re.compile(r"line|range|offset|position|^(?:start|end|append|insert|after|before|anchor)")
_WRITING = re.compile(r"edit(?!or)|write|patch|replace|insert|append|undo|update|modify", re.I)
_OVERWRITING = re.compile(
    r"\bgit (?:-C \S+ )?(?:checkout(?! -[bB])|restore|stash(?! list| show)|reset --hard|apply|merge(?!-)|pull|rebase"
    r"|revert|cherry-pick|switch(?! -c))\b|(?:^|[;&|] *)patch\b"
)
_REPLACING = re.compile(r"(?:(?:^|[;&|] *|\bgit )(?:mv|cp|rm) +|>)([^;&|\n]+)", re.M)
_PATCH_FILE = re.compile(r"^\*\*\* (Update|Add|Delete) File: (.+)\n?", re.M)
_HEREDOC = re.compile(
    r"\b(?:cat|tee)\b(?P<line>[^\n]{0,300}?<<-? ?['\"]?(?P<end>\w+)['\"]?[^\n]*)\n(?P<text>.*?)(?:\n(?P=end)$|\Z)",
    re.M | re.S,
)
_TARGET = re.compile(r"(?:(>>?) *|^ +)['\"]?([\w./~@+][\w./~@+-]*)")
_IN_PLACE = re.compile(r"\b(?:sed|perl) +-\w*i\b[^\n]*?['\"] +([\w./~-]+\.\w+)")
_REPLACE_BLOCK = re.compile(r"^[<-]{7} SEARCH\n(.*?)\n={7}\n(.*?)\n?[>+]{7} REPLACE", re.M | re.S)


class Change(NamedTuple):
    """`old` is None when the file is written whole, and empty when the place cannot be told."""

    path: str
    old: str | None
    new: str
    everywhere: bool = False


def plain_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("_", ""): value for key, value in values.items()}


def path_in(values: Mapping[str, Any]) -> str | None:
    return next((values[key] for key in _PATH_KEYS if values.get(key) and isinstance(values[key], str)), None)


def verb_of(name: str, values: Mapping[str, Any]) -> str:
    """An editor tool names what it does in an argument."""
    return next((verb for key in _VERB_KEYS if isinstance(verb := values.get(key), str) and verb.isidentifier()), name)


def overwritten(command: str, names: Set[str]) -> Set[str]:
    """Of these file names, those that a shell command can have changed in a way that its text does not show."""
    command = command[:2_000].partition("<<")[0]
    if _OVERWRITING.search(command):
        return names
    words = (word for targets in _REPLACING.findall(command) for word in targets.split())
    return names & {word.strip("\"'").rpartition("/")[2] for word in words}


def changes_in(name: str, values: Mapping[str, Any], command: str | None) -> list[Change]:
    for text in (command, *values.values()):
        if isinstance(text, str) and "*** Begin Patch" in text and (patched := list(_patch(text))):
            return patched
    if command is not None:
        return list(_shell(command))
    path = path_in(values)
    if path is None or "method" in values:
        return []
    nested = [
        plain_keys(edit) for many in values.values() if isinstance(many, list) for edit in many if type(edit) is dict
    ]
    if edits := [change for holder in (values, *nested) for change in _replacements(path, holder)]:
        return edits
    verb = verb_of(name, values)
    content = next((values[key] for key in _CONTENT_KEYS if isinstance(values.get(key), str)), None)
    if content is None:
        return [Change(path, "", "")] if _WRITING.search(verb) else []
    hints = [verb, str(values.get("mode")), *(key for key, value in values.items() if value not in (None, False, ""))]
    is_part = any(_PARTIAL_KEY.search(hint.lower()) for hint in hints) or values.get("mode") == "a"
    return [Change(path, "" if is_part else None, content)]


def _replacements(path: str, values: Mapping[str, Any]) -> Iterator[Change]:
    texts = {key: value for key, value in values.items() if isinstance(value, str) and not key.endswith("path")}
    old = next((text for key, text in texts.items() if key.startswith("old")), None)
    new = next((text for key, text in texts.items() if key.startswith("new")), None)
    if old is not None or new is not None:
        several = values.get("expectedreplacements") not in (None, 1)
        yield Change(path, old or "", new or "", several or any(values.get(key) is True for key in _EVERYWHERE_KEYS))
    elif "diff" in texts:
        yield from [Change(path, *pair) for pair in _REPLACE_BLOCK.findall(texts["diff"])] or [Change(path, "", "")]


def _patch(text: str) -> Iterator[Change]:
    parts = _PATCH_FILE.split(text)
    for verb, path, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        for hunk in re.split(r"^@@.*\n", body.partition("*** End Patch")[0], flags=re.M):
            lines = hunk.splitlines()
            old = "\n".join(line[1:] for line in lines if line[:1] in " -")
            new = "\n".join(line[1:] for line in lines if line[:1] in " +")
            if old != new or verb != "Update":
                yield Change(path.strip(), None if verb == "Add" else old, new)


def _shell(command: str) -> Iterator[Change]:
    for heredoc in _HEREDOC.finditer(command):
        if target := _TARGET.search(heredoc["line"]):
            yield Change(target[2], "" if target[1] == ">>" else None, heredoc["text"])
    yield from (Change(path, "", "") for path in _IN_PLACE.findall(command[:20_000]))
