"""Read recorded conversations. The kind of a file is told from its content."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ctxfold.errors import CtxfoldError
from ctxfold.replay.conversation import Conversation
from ctxfold.replay.readers import api, claude_code, codex
from ctxfold.replay.readers.records import Unreadable, load

__all__ = ["find_files", "read_file"]

_SUFFIXES = (".json", ".jsonl", ".ndjson")


def find_files(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the JSON files anywhere below the given folders."""
    files: list[Path] = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        found = [file for file in path.rglob("*") if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)]
        if not found:
            raise CtxfoldError(f"{path}: no .json or .jsonl files in this folder")
        files += sorted(found)
    return list(dict.fromkeys(files))


def read_file(file: Path, warn: Callable[[str], None]) -> list[Conversation]:
    """The conversations in a file. Each part that follows a compaction by the host is one of its own."""
    try:
        records = load(file, warn)
        reader = next((reader for reader in (claude_code, codex) if reader.recognises(records)), api)
        conversations: list[Conversation] = [found for found in reader.read(records) if found.call_ends]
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
