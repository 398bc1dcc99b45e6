"""Message content, which every API gives as either a string or a list of typed blocks."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ctxfold import tokens
from ctxfold.dialects.base import Json, as_json
from ctxfold.dialects.model import Opaque

TEXT = ("text", "input_text", "output_text")
THINKING = ("thinking", "redacted_thinking")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_FILES = ("document", "file", "input_file", "input_audio", "audio", "video")
_NOT_FOR_READING = re.compile(r"(?:^|_)(?:type|id|signature|cache_control)$|^encrypted")
_IMAGE_TOKENS = 1_600
_FILE_CHARACTERS_PER_TOKEN = 40  # providers bill encoded files by page or second, far below their base64 length


def listed(content: Any) -> list[Json]:
    if not content:
        return []
    items = content if isinstance(content, list | tuple) else [content]
    return [{"type": "text", "text": item} if isinstance(item, str) else as_json(item) for item in items]


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or "" for block in listed(content) if block.get("type") in TEXT)


def thinking_of(content: Any) -> str | None:
    found = [block for block in listed(content) if block.get("type") in THINKING]
    return "\n".join(block.get("thinking") or sealed(block.get("data")) for block in found) if found else None


def sealed(encrypted: str | None) -> str:
    """Stands in for encrypted reasoning, at about the number of tokens that it decrypts to."""
    return " x" * (len(encrypted or "") // 6)


def opaque_of(content: Any, known: Collection[str] = ()) -> tuple[Opaque, ...]:
    """The blocks that are neither text, thinking nor of a `known` type."""
    return tuple(opaque(block) for block in listed(content) if block.get("type") not in (*TEXT, *THINKING, *known))


def opaque(block: Json) -> Opaque:
    kind = str(block.get("type"))
    dumped = json.dumps(without_breakpoint(block), sort_keys=True, default=str)
    source = block.get("source")
    is_plain_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    digest = hashlib.sha256(dumped.encode()).hexdigest()
    if kind in _IMAGES or '"data:image/' in dumped[:1_000]:
        return Opaque(kind, digest, _IMAGE_TOKENS)
    if kind in _FILES and not is_plain_text:
        return Opaque(kind, digest, max(_IMAGE_TOKENS, len(dumped) // _FILE_CHARACTERS_PER_TOKEN))
    return Opaque(kind, digest, tokens.count(dumped), "\n".join(_strings(block)))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (text for item in value for text in _strings(item))
    elif isinstance(value, dict):
        yield from _strings([item for key, item in value.items() if not _NOT_FOR_READING.search(str(key))])


def breakpoints_of(*holders: Mapping[str, Any]) -> tuple[Mapping[str, Any], ...]:
    return tuple(holder["cache_control"] for holder in holders if holder.get("cache_control"))


def with_text(content: Any, text: str, kind: str = "text") -> Any:
    """The text blocks become one, which keeps their other fields; all other blocks stay."""
    if content is None or isinstance(content, str):
        return text
    blocks = listed(content)
    texts = [block for block in blocks if block.get("type") in TEXT]
    merged = {"type": kind, **{key: value for block in texts for key, value in block.items()}, "text": text}
    if not texts:
        return [*blocks, merged]
    return [merged if block is texts[0] else block for block in blocks if block is texts[0] or block not in texts]


def appended(content: Any, text: str, kind: str = "text") -> Any:
    """Joins the last text, so that the prompt is the same whether the client sends a string or a block."""
    if not content:
        return text
    if isinstance(content, str):
        return f"{content}\n\n{text}"
    *blocks, last = listed(content)
    if last.get("type") in TEXT:
        return [*blocks, {**last, "text": f"{last['text']}\n\n{text}"}]
    return [*blocks, last, {"type": kind, "text": text}]


def edited(content: Any, text: str | None, append: str, kind: str = "text") -> Any:
    if text is not None:
        content = with_text(content, text, kind)
    return appended(content, append, kind) if append else content


def without_thinking(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return [block for block in listed(content) if block.get("type") not in THINKING]


def with_breakpoint(content: Any, cache_control: Mapping[str, Any]) -> list[Json]:
    *blocks, last = listed(content)
    return [*blocks, {**last, "cache_control": dict(cache_control)}]


def without_breakpoint(holder: Mapping[str, Any]) -> Json:
    return {key: value for key, value in holder.items() if key != "cache_control"}
