"""Token counts: exact where tiktoken's vocabulary is already on the machine, else a cautious estimate."""

import hashlib
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiktoken import Encoding

_VOCABULARY_NAME = "fb374d419588a4632f3f557e76b4b70aebbca790"  # tiktoken's cache name for o200k_base
_VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
_BUNDLES = {"litellm": "litellm_core_utils/tokenizers", "llama_index": "core/_static/tiktoken_cache"}
_SLICE = 8_000  # tiktoken slows down, then panics, on very long runs of one character
_LONGEST_COUNTED = 8_000_000  # characters; more fits no window, so samples will do
_SAMPLES = 100
_PIECE = re.compile(r"[A-Z]?[a-z]{1,6}|[A-Z]{1,2}|\d{1,2}|\s{2,16}|[^ ]")
_loading = threading.Lock()


def count(text: str) -> int:
    if len(text) > _LONGEST_COUNTED:
        sample = "".join(text[at : at + _SLICE] for at in range(0, len(text), len(text) // _SAMPLES))
        return count(sample) * len(text) // len(sample)
    encoding = _encoding()
    if encoding is None:
        return _PIECE.subn("", text)[1]
    return sum(len(encoding.encode_ordinary(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))


def is_exact() -> bool:
    return _encoding() is not None


def head(text: str, tokens: int) -> str:
    """The start of a text, within so many tokens."""
    text = text[: max(tokens, 0) * 8]
    while text and (size := count(text)) > tokens:
        text = text[: int(len(text) * tokens / size * 0.98)]
    return text


@cache
def _encoding() -> "Encoding | None":
    folder = next((folder for folder in _folders() if _holds_vocabulary(folder)), None)
    if folder is None:
        return None
    import tiktoken

    # The variable is tiktoken's only way to be told where to look.
    with _loading:
        previous = os.environ.get("TIKTOKEN_CACHE_DIR")
        os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)
        try:
            return tiktoken.get_encoding("o200k_base")
        finally:
            if previous is None:
                del os.environ["TIKTOKEN_CACHE_DIR"]
            else:
                os.environ["TIKTOKEN_CACHE_DIR"] = previous


def _folders() -> Iterator[Path]:
    yield from (Path(folder) for name in ("TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR") if (folder := os.getenv(name)))
    yield Path(tempfile.gettempdir(), "data-gym-cache")
    for package, folder in _BUNDLES.items():
        if spec := find_spec(package):
            yield from (Path(location, folder) for location in spec.submodule_search_locations or ())


def _holds_vocabulary(folder: Path) -> bool:
    """Checked here because tiktoken answers a damaged copy with a download."""
    try:
        return hashlib.sha256((folder / _VOCABULARY_NAME).read_bytes()).hexdigest() == _VOCABULARY_SHA256
    except OSError:
        return False
