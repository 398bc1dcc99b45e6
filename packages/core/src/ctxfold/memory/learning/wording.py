"""A record as people and models read it. Each quotation names its speaker."""

from collections.abc import Iterable, Sequence

from ctxfold.memory.block import quoted
from ctxfold.memory.learning.record import Errand, Record

_SHORT_QUOTE = 150
_SHORT_FILES = 5


def record_lines(record: Record) -> list[str]:
    return [*_dialogue(record.requests), *_work_lines(record, len(record.files))]


def short_lines(record: Record) -> list[str]:
    """How it began and how it ended. Work with no words of its own, asked for or said, tells nothing of the end."""
    first, *others = record.requests or [Errand("")]
    last = [request for request in others if any(request)][-1:]
    if last and last[0].answer:
        first = Errand(first.asked)
    shown = [Errand(*map(_shortened, request)) for request in (first, *last) if any(request)]
    unfinished = [Errand("")] if record.requests and not any(record.requests[-1]) else []
    return [*_dialogue([*shown, *unfinished]), *_work_lines(record, _SHORT_FILES)]


def shown_files(record: Record) -> tuple[str, ...]:
    return record.files[:_SHORT_FILES]


def file_list(paths: Iterable[str]) -> str:
    return quoted(", ".join(map(short_path, paths)))[1:-1]


def short_path(path: str) -> str:
    """Outside a known project, the start of a path is mostly the name of a machine's home folder."""
    parts = path.split("/")
    return "/".join(["…", *parts[-2:]]) if len(parts) > 5 and (not parts[0] or parts[0].endswith(":")) else path


def _dialogue(requests: Sequence[Errand]) -> list[str]:
    """Turns are missing between the requests, so none may read as a reply to the one before."""
    lines: list[str] = []
    for request in filter(any, requests):
        said = [f"{who}: {quoted(text)}" for who, text in zip(("User", "Assistant"), request, strict=True) if text]
        lines += [said[0].replace(":", ", later:", 1) if lines else said[0], *said[1:]]
    if requests and not requests[-1].answer:
        lines.append("No final answer was seen." if requests[-1].asked else "Last seen at work after that.")
    return lines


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
