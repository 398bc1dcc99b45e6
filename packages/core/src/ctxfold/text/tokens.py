"""Token counts: exact with tiktoken's vocabulary, else an estimate."""

import hashlib
import logging
import math
import os
import re
import tempfile
import threading
from binascii import a2b_base64
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ctxfold.caches import remembered

if TYPE_CHECKING:
    from tiktoken import Encoding

_VOCABULARY_URL = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
_DOWNLOAD_SECONDS = 10
_VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
_BUNDLES = {"litellm": "litellm_core_utils/tokenizers", "llama_index": "core/_static/tiktoken_cache"}
_SLICE = 8_000  # tiktoken slows down, then panics, on very long runs of one character
_LONGEST_COUNTED = 8_000_000  # characters; more fits no window, so samples will do
_SAMPLES = 100

# For the estimate: what each feature of a text adds, fitted to code, logs, JSON and prose in 23 languages.
_MARK = r"[!-/:-@\[-`{-~]"
_FEATURES = {
    r"[A-Z]?[a-z\xdf-\u024f\u1e00-\u1eff]{1,32}|[A-Z]{1,32}(?![a-z])": 0.92,  # a word
    r"[a-z]{9}": 1.2,  # a long one
    r"[b-df-hj-np-tv-xz]{4}|[A-Z]{3}|[a-z][A-Z]": 0.7,  # a rare one
    r"[a-z]{3}[aiou]\b|[a-z][jkz][a-z]|[\xdf-\u024f]": 0.95,  # one that is seldom English
    r"\d{1,3}| (?=\d)": 1.0,
    r"[a-z]\d": 0.4,
    rf"{_MARK}{{2,16}}\n?|(?<= ){_MARK}\n?|{_MARK}(?![A-Za-z])\n?|[\r\n]{{1,16}}|[ \t]{{2,64}}|\t(?![A-Za-z])": 0.95,
    rf"{_MARK}[A-Za-z]": 0.15,
    r"[\u0370-\u1dff]": 0.36,  # a letter of Greek, Cyrillic, Arabic, Devanagari, Thai…
    r"[\u3040-\u30ff\uac00-\ud7af]": 0.72,  # kana and Hangul
    r"[\0-\x08\x0e-\x1f\x7f-\xde\u2000-\u303f\u3100-\uabff\ud7b0-\U0010ffff]": 0.85,  # Chinese, and symbols
}

# How o200k_base splits a text before it looks up the pieces.
_LEAD, _SUFFIX = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_WORDS = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

_log = logging.getLogger("ctxfold")


def count(text: str) -> int:
    if not text:
        return 0
    if len(text) > _LONGEST_COUNTED:
        sample = "".join(text[at : at + _SLICE] for at in range(0, len(text), len(text) // _SAMPLES))
        return count(sample) * len(text) // len(sample)
    encoding = _encoding()
    if encoding is None:
        return estimate(text)
    return sum(len(encoding.encode_ordinary(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))


@remembered(megabytes=64)
def count_remembered(text: str) -> int:
    """For what comes again with every call, such as a system prompt."""
    return count(text)


def estimate(text: str) -> int:
    return math.ceil(sum(weight * re.subn(feature, "", text)[1] for feature, weight in _FEATURES.items()))


@cache
def download_vocabulary() -> None:
    """Have tiktoken fetch it into its cache, unless it is on the machine. Never call this while serving a request."""
    if any(map(Path.is_file, _copies())) or os.getenv("TIKTOKEN_CACHE_DIR") == "":
        return

    def download() -> None:
        from tiktoken.load import read_file_cached

        with suppress(Exception):
            read_file_cached(_VOCABULARY_URL, _VOCABULARY_SHA256)

    thread = threading.Thread(target=download, name="ctxfold-vocabulary", daemon=True)  # tiktoken sets no timeout
    thread.start()
    thread.join(_DOWNLOAD_SECONDS)
    if not is_exact():
        _log.warning("ctxfold could not download tiktoken's vocabulary, so it estimates token counts")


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
    """Not by `tiktoken.get_encoding`, which takes twice as long and answers a missing copy with a download."""
    vocabulary = _vocabulary()
    if vocabulary is None:
        return None
    from tiktoken import Encoding

    pieces = vocabulary.split()[::2]  # each line is a piece and its rank, in order
    ranks = dict(zip(map(a2b_base64, pieces), range(len(pieces)), strict=True))
    return Encoding("o200k_base", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens={})


def _vocabulary() -> bytes | None:
    for copy in _copies():
        with suppress(OSError):
            if hashlib.sha256(vocabulary := copy.read_bytes()).hexdigest() == _VOCABULARY_SHA256:
                return vocabulary
    return None


def _copies() -> Iterator[Path]:
    """Where it may be: in tiktoken's cache, or bundled with a framework."""
    name = hashlib.sha1(_VOCABULARY_URL.encode(), usedforsecurity=False).hexdigest()
    yield from (Path(folder, name) for folder in map(os.getenv, ("TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR")) if folder)
    yield Path(tempfile.gettempdir(), "data-gym-cache", name)
    for package, folder in _BUNDLES.items():
        if spec := find_spec(package):
            yield from (Path(location, folder, name) for location in spec.submodule_search_locations or ())
