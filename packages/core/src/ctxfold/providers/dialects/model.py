"""The neutral model: what the core needs to know about a message, and what it may change."""

import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ctxfold.caches import cached_property
from ctxfold.text import tokens

Role = Literal["system", "user", "assistant", "tool"]
Nature = Literal["image", "file", "content", "needed", "unknown"]
"""`needed`: the provider relies on the block in every later request. `unknown`: it might."""

MESSAGE_TOKENS = 4


# Never change one of these. They are not frozen only because that takes several times as long to make, and a worker
# that is new to a conversation makes thousands in one call.
@dataclass(unsafe_hash=True)
class Call:
    id: str
    name: str
    arguments: str
    """JSON, or the raw input of a free-form tool."""
    caller: str = ""
    """The id of the model's own program that made the call, and that gets the result."""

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
    nature: Nature = "content"
    opens: str = ""
    """The id of a call that the provider runs itself."""
    answers: str = ""
    """The id of the call whose outcome this is, which may stand in an earlier message."""
    native: Any = field(default=None, compare=False, repr=False)

    @property
    def is_image(self) -> bool:
        return self.nature == "image"


@dataclass(unsafe_hash=True)
class Result:
    call_id: str
    text: str
    is_error: bool = False
    attached: tuple[Opaque, ...] = ()
    exact: bool = False
    """Nothing in it may be changed, taken out or added."""
    for_program: bool = False
    """It answers a call with a `caller`, so the model never reads it and it takes no context."""
    interim: bool = False
    """Its call goes on, and may get further results in any later message."""

    @cached_property
    def tokens(self) -> int:
        """Of the text alone."""
        return 0 if self.for_program else tokens.count(self.text)


@dataclass(unsafe_hash=True)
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
    name: str = ""
    """The speaker's, where several share a role."""

    @property
    def blocks(self) -> tuple[Opaque, ...]:
        attached: tuple[Opaque, ...] = ()
        for result in self.results:
            attached += result.attached
        return attached + self.opaque

    @property
    def must_stay(self) -> bool:
        """Whether later requests are refused or mean something else without it."""
        return any(block.nature == "needed" for block in self.blocks) or any(one.interim for one in self.results)

    @property
    def is_compaction(self) -> bool:
        """The provider ignores all that precedes such a message."""
        return bool(self.opaque) and any(block.kind == "compaction" for block in self.opaque)

    @property
    def has_unknown(self) -> bool:
        """Whether it holds a kind of block that we do not know, so that only the budget may fold it."""
        return any(block.nature == "unknown" for block in self.blocks)

    @cached_property
    def text_tokens(self) -> int:
        return tokens.count(self.text)

    @cached_property
    def thinking_tokens(self) -> int:
        return tokens.count(self.thinking or "")

    @cached_property
    def tokens(self) -> int:
        size = MESSAGE_TOKENS * (max(len(self.results), 1) + len(self.calls)) + self.text_tokens
        if self.thinking or self.reasoning:
            size += self.thinking_tokens + tokens.count(self.reasoning)
        for call in self.calls:
            size += tokens.count(call.name + call.arguments)
        return size + sum([part.tokens for part in self.results] + [part.tokens for part in self.blocks])

    @cached_property
    def digest(self) -> bytes:
        """Identity, without what clients move, drop or regenerate: breakpoints, reasoning and system text."""
        parts: list[str] = [self.role]
        if self.role != "system":
            parts.append(self.text)
            for block in self.blocks:
                parts.append(block.digest)
            for call in self.calls:
                parts += call.id, call.name, call.arguments
            for result in self.results:
                parts += result.call_id, result.text, str(result.is_error)
        if self.role == "user" and self.name:
            parts.append(self.name)
        framed = "".join([f"{len(part)}:{part}" for part in parts])
        return hashlib.sha256(framed.encode("utf-8", "surrogatepass")).digest()

    @property
    def unhashed(self) -> int:
        """A checksum of what `digest` leaves out but `tokens` counts."""
        text = (self.thinking or "") + self.reasoning
        if self.role == "system":
            text += self.text + "".join(block.digest for block in self.opaque)
        return zlib.crc32(text.encode("utf-8", "surrogatepass")) if text else 0


@dataclass(frozen=True)
class Edit:
    results: Mapping[int, str] = field(default_factory=dict)
    """New texts for `Message.results`, by position."""
    text: str | None = None
    """A replacement for the message's own text."""
    append: str = ""
    """Text to add at the very end of the message."""
    drop_thinking: bool = False
    drop_images: bool = False
    """From the message and its results. The edit must then leave each of them some text."""
    attach: Mapping[int, Sequence[Opaque]] = field(default_factory=dict)
    """Blocks of earlier results to show again at the end of `Message.results`, by position."""


def with_blocks(text: str, blocks: Sequence[Opaque]) -> str:
    """A text, then whatever can be read of the blocks beside it."""
    if not blocks:
        return text
    parts = (f"[{block.kind}]\n{block.text}" if block.text else f"[{block.kind}, not text]" for block in blocks)
    return "\n".join(filter(None, [text, *parts]))


class Reply(NamedTuple):
    """One reply of the provider."""

    messages: Sequence[Any] = ()
    """As the next history will hold them."""
    usage: object = None
    """The provider's own figures, in any of the common forms."""
    id: str = ""
    """Tells this reply from all others. Where the provider holds the history, it is the id that continues it."""
    shown_id: str = ""
    """The id that the client is given, if the provider holds the history."""
    model: str = ""
    """The model that answered, if it is not the one that was asked."""
    cached: bool = False
    """It came from a response cache, so nothing was billed."""
    cost: float | None = None
    """The host's own figure, in dollars."""
