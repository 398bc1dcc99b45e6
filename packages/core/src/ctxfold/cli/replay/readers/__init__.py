"""Read recorded conversations from JSON and JSON Lines files, packed or not. Their kind is told from their content."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ctxfold.cli.replay.conversation import Recording, Unreadable
from ctxfold.cli.replay.readers import chat_exports, claude_code, codex, logs
from ctxfold.errors import CtxfoldError
from ctxfold.providers.dialects import Json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 512 * 2**20
_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_SUFFIXES = tuple(kind + packing for kind in (".json", ".jsonl", ".ndjson") for packing in ("", ".gz", ".zst"))


def find_files(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the JSON files anywhere below the given folders. A folder with none stands for itself."""
    files: list[Path] = []
    for path in paths:
        below = path.rglob("*") if path.is_dir() else ()
        found = [file for file in below if file.name.lower().endswith(_SUFFIXES)]
        files += sorted(file for file in found if not file.is_dir()) or [path]
    return list(dict.fromkeys(files))


def read_file(file: Path, warn: Callable[[str], None]) -> list[Recording]:
    """The conversations in a file. Each part that follows a compaction by the host is one of its own."""

    def warn_of_file(problem: str) -> None:
        warn(f"{file}: {problem}")

    if file.is_dir():
        raise CtxfoldError(f"{file}: no .json or .jsonl files in this folder")
    try:
        records = _records(_text(file), warn_of_file)
        client = next((reader for reader in (chat_exports, claude_code, codex) if reader.recognises(records)), None)
        every = client.read(records) if client else logs.read(records, warn_of_file)
        conversations: list[Recording] = [found for found in every if found.call_ends]
        for conversation in conversations:
            conversation.check()
    except Unreadable as error:
        raise CtxfoldError(f"{file}: {error}") from None
    except RecursionError:
        raise CtxfoldError(f"{file}: the JSON is nested too deeply") from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise CtxfoldError(f"{file}: a message has a missing or malformed field ({error})") from None
    if not conversations:
        raise CtxfoldError(f"{file}: no reply from a model, so no call to replay")
    for number, conversation in enumerate(conversations, 1):
        conversation.name = f"{file}#{number}" if len(conversations) > 1 else str(file)
    return conversations


def _text(file: Path) -> str:
    try:
        with file.open("rb") as plain, gzip.open(plain) as gzipped, zstd.open(plain) as zstd_packed:
            start = plain.peek(4)
            is_zstd = start.startswith(_ZSTD_MAGIC)
            data = (zstd_packed if is_zstd else gzipped if start.startswith(_GZIP_MAGIC) else plain).read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError) as error:
        raise Unreadable(f"the {'Zstandard' if is_zstd else 'gzip'} data is damaged: {error}") from None
    except OSError as error:
        raise Unreadable(error.strerror) from None
    if len(data) > MAX_BYTES:
        raise Unreadable(f"larger than the limit of {MAX_BYTES // 2**20} MiB")
    return data.decode(json.detect_encoding(data), errors="replace")


def _records(text: str, warn: Callable[[str], None]) -> list[Json]:
    decoder = json.JSONDecoder()
    next_value = re.compile(r"[^\s\ufeff]")
    values: list[Any] = []
    end = 0
    while start := next_value.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            line = text.count("\n", 0, start.start()) + 1
            if not values or not isinstance(values[0], dict | list):
                raise Unreadable(f"not JSON or JSON Lines: {error.msg} at line {error.lineno}") from None
            if "\n" in text[start.start() :].rstrip():
                raise Unreadable(f"line {line} is not valid JSON: {error.msg}") from None
            warn(f"skipped line {line}, the last, which is cut short")
            break
        values.append(value)
    if not values:
        raise Unreadable("the file is empty")
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    # A list of messages is a conversation.
    return [value if isinstance(value, dict) else {"messages": value} for value in values]
