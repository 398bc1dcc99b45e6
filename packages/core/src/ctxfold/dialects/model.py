"""The neutral model: what the core needs to know about a message, and what it may change."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ctxfold import tokens

Role = Literal["system", "user", "assistant", "tool"]

MESSAGE_TOKENS = 4


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    """JSON, or the raw input of a free-form tool."""

    @cached_property
    def values(self) -> dict[str, Any]:
        try:
            parsed = json.loads(self.arguments or "{}")
        except (ValueError, RecursionError):
            parsed = None
        return parsed if isinstance(parsed, dict) else {"input": self.arguments}


@dataclass(frozen=True)
class Opaque:
    """A block that passes through unedited, such as an image or a cited passage."""

    kind: str
    digest: str
    tokens: int
    text: str = ""
    """What there is to read in it."""


@dataclass(frozen=True)
class Result:
    call_id: str
    text: str
    is_error: bool = False
    attached: tuple[Opaque, ...] = ()

    @cached_property
    def tokens(self) -> int:
        """Of the text alone."""
        return tokens.count(self.text)


@dataclass(frozen=True)
class Message:
    role: Role
    """`tool` for any message that carries results; its `text` and `opaque` are then what the user said beside them."""
    text: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    opaque: tuple[Opaque, ...] = ()
    thinking: str | None = None
    """Thinking that is valid only while everything before it is unchanged."""
    reasoning: str = ""
    """Reasoning that must stay with its step, whatever happens before it."""
    breakpoints: tuple[Mapping[str, Any], ...] = ()
    """The client's `cache_control` values."""

    @property
    def blocks(self) -> tuple[Opaque, ...]:
        return (*(block for result in self.results for block in result.attached), *self.opaque)

    @cached_property
    def text_tokens(self) -> int:
        return tokens.count(self.text)

    @cached_property
    def thinking_tokens(self) -> int:
        return tokens.count(self.thinking or "")

    @cached_property
    def tokens(self) -> int:
        return (
            MESSAGE_TOKENS * max(len(self.results), 1)
            + self.text_tokens
            + self.thinking_tokens
            + tokens.count(self.reasoning)
            + sum(tokens.count(call.name + call.arguments) + MESSAGE_TOKENS for call in self.calls)
            + sum(result.tokens for result in self.results)
            + sum(block.tokens for block in self.blocks)
        )

    @cached_property
    def digest(self) -> bytes:
        """Identity, without what clients move, drop or regenerate: breakpoints, reasoning and system text."""
        parts: list[str] = [self.role]
        if self.role != "system":
            parts += [self.text, *(block.digest for block in self.blocks)]
            parts += [part for call in self.calls for part in (call.id, call.name, call.arguments)]
            parts += [part for result in self.results for part in (result.call_id, result.text, str(result.is_error))]
        framed = "".join(f"{len(part)}:{part}" for part in parts)
        return hashlib.sha256(framed.encode(errors="surrogatepass")).digest()


@dataclass(frozen=True)
class Edit:
    results: Mapping[int, str] = field(default_factory=dict)
    """New texts for `Message.results`, by position."""
    text: str | None = None
    """A replacement for the message's own text."""
    append: str = ""
    """Text to add at the very end of the message."""
    drop_thinking: bool = False


def with_blocks(text: str, blocks: Sequence[Opaque]) -> str:
    """A text, then whatever can be read of the blocks beside it."""
    if not blocks:
        return text
    parts = (f"[{block.kind}]\n{block.text}" if block.text else f"[{block.kind}, not text]" for block in blocks)
    return "\n".join(filter(None, [text, *parts]))
