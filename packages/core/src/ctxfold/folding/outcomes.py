"""What came of a call, in a few quotes from its result. Many harnesses give no exit code, so none is assumed."""

import json
import re

from ctxfold.actions.lines import one_line
from ctxfold.filters.signals import is_trouble
from ctxfold.folding.block import quoted
from ctxfold.transcript.exchange import Exchange

_WHOLE = 240  # characters
_LINE = 160
_FIELD = 60
_ENDS = 30_000
_LAST_WORDS = 3_000
_SCANNED_LINES = 400
_BRIEF = 12  # lines
_VERDICT = re.compile(r"\b\d+ (?:passed|failed|passing|failing|errors?|problems?)\b|^(?:OK|FAILED|PASS|FAIL|ok)\b")
_CAUSE = re.compile(
    r"\w(?:Error|Exception)\b ?[:(]|\berror(?:\[\w+\]| \w+)?:|\*\*\* |^(?:FAIL(?:ED)?\b|CONFLICT\b|fatal:|panic:)"
)
_WARNING = re.compile(r"warn|deprecat", re.I)
_NONE_FAILED = re.compile(r"\b(?:0|no) (?:fail|error)\w*", re.I)
_RULE = re.compile(r"^([=_-])\1{2,}(?: (.*) \1{3,})?$")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def outcome_of(run: Exchange) -> str:
    body = run.whole_text if run.result.attached else run.envelope.body
    ends = body if len(body) < 2 * _ENDS else f"{body[:_ENDS]}\n{body[-_ENDS:]}"
    lines = _lines(ends)
    parts = [f"exit {run.envelope.exit_code}" if run.envelope.exit_code else "failed"] if run.failed else []
    if sum(map(len, lines)) <= _WHOLE:
        parts += [quoted(" | ".join(lines), 2 * _WHOLE)] if lines else []
        return f"{', '.join(parts) or 'no text'} ({run.ref})"
    if ends is body and (fields := _of_json(body)):
        return f"{', '.join([*parts, fields])} ({run.ref})"
    parts += [quoted(line, _LINE) for line in dict.fromkeys(_telling(run, lines))]
    size = f", from {len(lines)} lines" if len(lines) > 1 and ends is body else ""
    return f"{', '.join(parts)} ({run.ref}{size})"


def went_wrong(run: Exchange) -> bool:
    """Without an exit code, the last lines of the output tell. This only ranks a line, and is never stated."""
    if run.failed or run.envelope.exit_code is not None:
        return run.failed
    body = run.envelope.body
    lines = _lines(body[-_LAST_WORDS:])
    if not _is_a_program(run, lines):
        if isinstance(value := _json(body) if len(body) < _LAST_WORDS else [], dict):
            return any(_is_error(*pair) for pair in value.items())
        return value is None and len(lines) <= _BRIEF and any(map(_is_complaint, lines[-1:]))
    return any(map(_CAUSE.search, lines[-12:])) or any(map(_is_complaint, lines[-2:]))


def _is_a_program(run: Exchange, lines: list[str]) -> bool:
    """A tool of the agent's own may run one without being given a command. Its last line then shows that."""
    last = lines[-1] if lines and run.kind == "other" and len(lines) > _BRIEF and len(lines[-1]) < _LINE else ""
    return run.kind == "run" or bool(_VERDICT.search(last) or _CAUSE.search(last) or _is_complaint(last))


def _is_complaint(line: str) -> bool:
    return is_trouble(_NONE_FAILED.sub("", line)) and not _WARNING.search(line)


def _lines(text: str) -> list[str]:
    """Without the rules that a test runner draws around them. Dashes on one side may be part of the text."""
    stripped = (raw.strip() for raw in _COLOUR.sub("", text).split("\n"))
    return [line for raw in stripped if (line := _RULE.sub(r"\2", raw).strip() if len(raw) < 1_000 else raw)]


def _telling(run: Exchange, lines: list[str]) -> list[str]:
    """A program says at its end how it went; a document says at its start what it is; a brief answer may do both."""
    if not (_is_a_program(run, lines) or run.kind == "edit" or run.failed):
        return [lines[0], *filter(_is_complaint, lines[-1:] if len(lines) <= _BRIEF else [])]
    scanned = lines[-_SCANNED_LINES:]
    verdict = next((line for line in reversed(scanned[-12:]) if _VERDICT.search(line)), None)
    causes = list(dict.fromkeys(line for line in scanned if _CAUSE.search(line)))[-2:]
    if not causes and (run.failed or not verdict):
        suspects = lines[:_SCANNED_LINES] if run.failed else scanned[-12:]
        causes = [line for line in suspects if _is_complaint(line)][:1]
    title = lines[:1] if run.kind == "other" and not (run.failed or verdict) else []  # it may be a page after all
    return [*title, *causes, verdict or lines[-1]]


def _of_json(body: str) -> str:
    """The short fields of an object, and the sizes of its lists."""
    value = _json(body)
    if isinstance(value, list):
        return f"a JSON list of {len(value)}"
    if not isinstance(value, dict):
        return ""
    fields, room = [], _WHOLE
    # An error comes first, however long: without it, `"status": "ok"` would tell another story.
    for key, item in sorted(value.items(), key=lambda pair: not _is_error(*pair)):
        text = f"[list of {len(item)}]" if isinstance(item, list) else json.dumps(item, ensure_ascii=False)
        field = f"{json.dumps(key, ensure_ascii=False)}: {text}"
        if _is_error(key, item):
            fields.append(f'"{key}": {one_line(json.dumps(item, ensure_ascii=False), _LINE)}')
        # A float is quoted only as it was written.
        elif (
            len(text) <= _FIELD
            and len(field) <= room
            and field.isprintable()
            and (type(item) is not float or text in body)
        ):
            fields.append(field)
            room -= len(field)
    return f"JSON {{{', '.join([*fields, *['…'] * (len(fields) < len(value))])}}}"


def _json(body: str) -> object:
    try:
        return json.loads(body) if body.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def _is_error(key: str, item: object) -> bool:
    return key.lower() in ("error", "errors", "error_message", "errormessage") and bool(item)
