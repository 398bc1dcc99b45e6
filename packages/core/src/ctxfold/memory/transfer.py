"""Notes as files that a team can keep in git: Markdown or JSON Lines."""

import datetime
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from markdown_it import MarkdownIt
from pydantic import BaseModel, ValidationError, field_validator

from ctxfold.memory.notebook import NoteError, id_of, new_note
from ctxfold.store.notes import Note

_DETAILS = "<!-- ctxfold "
_EXPECTED = 'Expected one JSON object on one line, such as {"text": "We deploy on Tuesdays."}.'
_MARKER = re.compile(r"[ \t]*(?:[-*+]|\d{1,9}[.)])(?:[ \t]+|$)")


class _Record(BaseModel):
    text: str
    id: Any = None
    date: datetime.date | None = None
    source: str = ""
    pinned: bool = False
    replaces: list[str] = []

    @field_validator("date", mode="before")
    @classmethod
    def _day(cls, value: Any) -> datetime.date:
        try:
            return datetime.datetime.fromisoformat(str(value).strip()).date()
        except ValueError:
            raise ValueError(f"write {str(value)[:40]!r} as YYYY-MM-DD") from None


def to_jsonl(notes: Sequence[Note]) -> str:
    return "".join(json.dumps({"text": note.text, **_details(note)}, ensure_ascii=False) + "\n" for note in notes)


def to_markdown(notes: Sequence[Note]) -> str:
    lines = ["# Notes", ""]
    for note in notes:
        first, *rest = note.text.strip().split("\n")
        bullet = "-" if first.strip("- \t") else "*"  # a line of nothing but dashes would be a rule
        details = json.dumps(_details(note), ensure_ascii=False).replace(">", "\\u003e").replace("<", "\\u003c")
        lines += [f"{bullet} {first}", *(line and f"  {line}" for line in rest), f"  {_DETAILS}{details} -->"]
    return "\n".join(lines) + "\n"


def read(text: str, *, markdown: bool, today: datetime.date, source: str) -> list[Note]:
    """Every note of a file or, if one is faulty, an error that names its line. `text` has `\\n` line ends."""
    found: list[tuple[Note, str]] = []
    for line, entry in _markdown_entries(text) if markdown else enumerate(text.split("\n"), 1):
        if not entry.strip():
            continue
        try:
            record = _Record.model_validate(_markdown_fields(entry) if markdown else _json_fields(entry))
            replaces = map(id_of, record.replaces)
            words = "\n".join(map(str.rstrip, record.text.strip().split("\n"))) if markdown else record.text
            note = new_note(words, record.date or today, record.source.strip() or source, record.pinned, replaces)
        except ValidationError as error:
            fault = error.errors()[0]
            raise NoteError(f"line {line}: {fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}.") from None
        except NoteError as error:
            raise NoteError(f"line {line}: {error}") from None
        found.append((note, str(record.id)))
    # An id that no text in the file has any more shows that the note was reworded there.
    gone = {id for _, id in found if re.fullmatch("[0-9a-f]{12}", id)} - {note.id for note, _ in found}
    return [replace(note, replaces=tuple(sorted({*note.replaces, id}))) if id in gone else note for note, id in found]


def _details(note: Note) -> dict[str, Any]:
    details = {**vars(note), "date": note.date.isoformat()}
    return {name: value for name, value in details.items() if value and name != "text"}


def _json_fields(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NoteError(f"Not valid JSON: {getattr(error, 'msg', error)}. {_EXPECTED}") from None
    if not isinstance(fields, dict):
        raise NoteError(_EXPECTED)
    return {name.strip().lower(): value for name, value in fields.items() if value not in (None, "")}


def _markdown_fields(entry: str) -> dict[str, Any]:
    text, marked, rest = entry.rpartition(_DETAILS)
    details, closed, after = rest.partition("-->")
    return {**_json_fields(details), "text": text + after} if marked and closed else {"text": entry}


def _markdown_entries(text: str) -> Iterator[tuple[int, str]]:
    """Each list item and paragraph, with its line number."""
    text = text.replace("\xa0", " ")  # as pasted from a web page
    lines = text.split("\n")
    spans: list[tuple[int, int, bool]] = []
    joinable = introduced = False
    for token in MarkdownIt(options_update={"maxNesting": 100}).disable(["inline", "reference"]).parse(text):
        item = token.type == "list_item_open"
        if token.level != item or not token.map or token.type.endswith("_list_open"):
            continue
        start, end = token.map
        block = "\n".join(lines[start:end]).strip()
        details = block.startswith(_DETAILS)
        comment = block.startswith("<!--") and block.endswith("-->")
        if token.type in ("heading_open", "hr") or (comment and not (details and joinable)):
            joinable = introduced = False
        elif joinable and (details or token.type in ("fence", "code_block") or (item and introduced)):
            # "Never run:" and its list mean something else apart, and so do a sentence and its example.
            spans[-1] = (spans[-1][0], end, spans[-1][2])
        else:
            spans.append((start, end, item))
            joinable, introduced = True, not item and block.rstrip("*_").endswith(":")
    for start, end, item in spans:
        yield start + 1, _unmarked(lines[start:end]) if item else "\n".join(lines[start:end])


def _unmarked(lines: list[str]) -> str:
    width = marker.end() if (marker := _MARKER.match(lines[0])) else 0
    indent = re.compile(rf"^(?:\t| {{0,{width}}})")
    return "\n".join([lines[0][width:], *(indent.sub("", line, count=1) for line in lines[1:])])
