"""Read recorded conversations. The kind of a file is told from its content."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ctxfold.errors import CtxfoldError
from ctxfold.replay.conversation import Recording
from ctxfold.replay.readers import api, claude_code, codex
from ctxfold.replay.readers.records import Unreadable, load

__all__ = ["find_files", "read_file"]

_SUFFIXES = (".json", ".jsonl", ".ndjson")


def find_files(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the JSON files anywhere below the given folders. A folder with none stands for itself."""
    files: list[Path] = []
    for path in paths:
        below = path.rglob("*") if path.is_dir() else ()
        found = [file for file in below if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)]
        files += sorted(file for file in found if not file.is_dir()) or [path]
    return list(dict.fromkeys(files))


def read_file(file: Path, warn: Callable[[str], None]) -> list[Recording]:
    """The conversations in a file. Each part that follows a compaction by the host is one of its own."""
    if file.is_dir():
        raise CtxfoldError(f"{file}: no .json or .jsonl files in this folder")
    try:
        records = load(file, warn)
        reader = next((reader for reader in (claude_code, codex) if reader.recognises(records)), api)
        conversations: list[Recording] = [found for found in reader.read(records) if found.call_ends]
        for conversation in conversations:
            conversation.check()
    except Unreadable as error:
        raise CtxfoldError(f"{file}: {error}") from None
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise CtxfoldError(f"{file}: a message has a missing or malformed field ({error})") from None
    if not conversations:
        raise CtxfoldError(f"{file}: no reply from a model, so no call to replay")
    for number, conversation in enumerate(conversations, 1):
        conversation.name = f"{file}#{number}" if len(conversations) > 1 else str(file)
    return conversations
