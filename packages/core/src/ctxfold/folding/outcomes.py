"""What came of a call, in a few quotes from its result. Many harnesses give no exit code, so none is assumed."""

import json
import re

from ctxfold.filters.signals import is_trouble
from ctxfold.folding.block import quoted
from ctxfold.transcript.exchange import Exchange

_WHOLE = 240  # characters
_LINE = 160
_FIELD = 60
_ENDS = 30_000
_SCANNED_LINES = 400
_VERDICT = re.compile(r"\b\d+ (?:passed|failed|passing|failing|errors?|problems?)\b|^(?:OK|FAILED|PASS|FAIL|ok)\b")
_CAUSE = re.compile(
    r"\w(?:Error|Exception)\b ?[:(]|\berror(?:\[\w+\]| \w+)?:|\*\*\* |^(?:FAIL(?:ED)?\b|CONFLICT\b|fatal:|panic:)"
)
_WARNING = re.compile(r"warn|deprecat", re.I)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def outcome_of(run: Exchange) -> str:
    body = run.whole_text if run.result.attached else run.envelope.body
    ends = body if len(body) < 2 * _ENDS else f"{body[:_ENDS]}\n{body[-_ENDS:]}"
    lines = [line for raw in _COLOUR.sub("", ends).split("\n") if (line := _undecorated(raw))]
    parts = [f"exit {run.envelope.exit_code}" if run.envelope.exit_code else "failed"] if run.failed else []
    if sum(map(len, lines)) <= _WHOLE:
        parts += [quoted(" | ".join(lines), 2 * _WHOLE)] if lines else []
        return f"{', '.join(parts) or 'no text'} ({run.ref})"
    if ends is body and (fields := _of_json(body)):
        return f"{', '.join([*parts, fields])} ({run.ref})"
    parts += [quoted(line, _LINE) for line in dict.fromkeys(_telling(run, lines))]
    size = f", from {len(lines)} lines" if len(lines) > 1 and ends is body else ""
    return f"{', '.join(parts)} ({run.ref}{size})"


def _undecorated(line: str) -> str:
    """Without the rules that a test runner draws around it. A single dash may be a sign."""
    return re.sub(r"^[=_-]{3,}|[=_-]{3,}$", "", line.strip()).strip() if len(line) < 1_000 else line.strip()


def _telling(run: Exchange, lines: list[str]) -> list[str]:
    """A program says at its end how it went; a document says at its start what it is."""
    if run.kind != "run" and run.kind != "edit" and not run.failed:
        return lines[:1]
    scanned = lines[-_SCANNED_LINES:]
    verdict = next((line for line in reversed(scanned[-12:]) if _VERDICT.search(line)), None)
    causes = list(dict.fromkeys(line for line in scanned if _CAUSE.search(line)))[-2:]
    if not causes and (run.failed or not verdict):
        suspects = lines[:_SCANNED_LINES] if run.failed else scanned[-12:]
        causes = [line for line in suspects if is_trouble(line) and not _WARNING.search(line)][:1]
    return [*causes, verdict or lines[-1]]


def _of_json(body: str) -> str:
    """The short fields of an object, and the sizes of its lists."""
    try:
        value = json.loads(body) if body.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return ""
    if isinstance(value, list):
        return f"a JSON list of {len(value)}"
    if not isinstance(value, dict):
        return ""
    fields, room = [], _WHOLE
    for key, item in value.items():
        text = f"[list of {len(item)}]" if isinstance(item, list) else json.dumps(item, ensure_ascii=False)
        field = f"{json.dumps(key, ensure_ascii=False)}: {text}"
        # A float is quoted only as it was written.
        if (
            len(text) <= _FIELD
            and len(field) <= room
            and field.isprintable()
            and (type(item) is not float or text in body)
        ):
            fields.append(field)
            room -= len(field)
    return f"JSON {{{', '.join([*fields, *['…'] * (len(fields) < len(value))])}}}"
