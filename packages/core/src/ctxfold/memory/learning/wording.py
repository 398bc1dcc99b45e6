"""A record as people and models read it. Each quotation names its speaker."""

from collections.abc import Iterable

from ctxfold.memory.block import quoted
from ctxfold.memory.learning.record import Record, Request

_SHORT_QUOTE = 150
_SHORT_FILES = 5


def record_lines(record: Record) -> list[str]:
    lines = [line for request in record.requests for line in _request_lines(request)]
    if record.requests and not record.requests[-1].answer:
        lines.append("No answer was seen after that.")
    return [*lines, *_work_lines(record, len(record.files))]


def short_lines(record: Record) -> list[str]:
    """How it began and how it ended."""
    first, *others = record.requests or [Request("")]
    last = next((request for request in reversed(others) if request.answer), None)
    shown = [Request(first.asked), last] if last else [first]
    lines = [line for request in shown for line in _request_lines(Request(*map(_shortened, request)))]
    if record.requests and not record.requests[-1].answer:
        lines.append("Last seen still at work.")
    return [*lines, *_work_lines(record, _SHORT_FILES)]


def shown_files(record: Record) -> tuple[str, ...]:
    return record.files[:_SHORT_FILES]


def file_list(paths: Iterable[str]) -> str:
    return quoted(", ".join(map(short_path, paths)))[1:-1]


def short_path(path: str) -> str:
    """Outside a known project, the start of a path is mostly the name of a machine's home folder."""
    parts = path.split("/")
    return "/".join(["…", *parts[-2:]]) if len(parts) > 5 and (not parts[0] or parts[0].endswith(":")) else path


def _request_lines(request: Request) -> list[str]:
    return [f"{who}: {quoted(text)}" for who, text in zip(("User", "Assistant"), request, strict=True) if text]


def _work_lines(record: Record, files: int) -> list[str]:
    more = f" and {len(record.files) - files} more" if len(record.files) > files else ""
    lines = [f"Changed: {file_list(record.files[:files])}{more}"] if record.files else []
    for failed, worked in record.fixes:
        then = "and later passed" if failed == worked else f"and {quoted(worked)} worked"
        lines.append(f"The command {quoted(failed)} failed, {then}.")
    return lines


def _shortened(text: str) -> str:
    if len(text) <= _SHORT_QUOTE + 20:
        return text
    return (text[:_SHORT_QUOTE].rpartition(" ")[0] or text[:_SHORT_QUOTE]).rstrip("… /") + "…"
