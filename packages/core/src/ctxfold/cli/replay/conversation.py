"""A recorded conversation, in the dialect that it was recorded in, and what its calls were billed."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from ctxfold.caches import cached_property
from ctxfold.providers import dialects
from ctxfold.providers.dialects import Json, Message
from ctxfold.providers.dialects.usage import Billed, Usage, billed_in

HOUR = 3600


class Unreadable(Exception):
    """Why a file holds no conversation."""


@dataclass
class Recording:
    dialect: str
    messages: list[Json] = field(default_factory=list)
    opening: Json = field(default_factory=dict)
    """The rest of the request: model, system prompt and tools."""
    times: dict[int, float] = field(default_factory=dict)
    """When messages were written, by position, where that was recorded."""
    cache_ttl: float | None = None
    """The cache lifetime in seconds, if the recording shows it."""
    inherited: int = 0
    """Messages carried over from before a compaction. They are not calls of this conversation."""
    billed: dict[int, Billed] = field(default_factory=dict)
    """The provider's usage, by the position at which its reply starts."""
    name: str = ""
    folder: str = ""
    """Where the client ran, if that was recorded."""
    delegated: bool = False
    """Whether it is a subagent's, whose user is another model."""
    from_service: bool = False
    """Whether it is from a proxy's or a tracer's log, which may hold many people's conversations."""
    is_of_many: bool = False
    """Whether its file is known to hold several people's."""
    is_private: bool = False
    """Whether its user had asked that it not be remembered."""

    def add(self, message: Json, time: float | None) -> None:
        if time is not None:
            self.times[len(self.messages)] = time
        self.messages.append(message)

    def read(self) -> list[Message]:
        return list(map(dialects.named(self.dialect).read, self.messages))

    @property
    def system(self) -> Message:
        """The system prompt, if the dialect keeps that beside the messages."""
        dialect = dialects.named(self.dialect)
        return dialect.read({"role": "system", "content": self.opening.get(dialect.system_key or "") or ""})

    @cached_property
    def call_ends(self) -> list[int]:
        """For each model call, how many messages it was sent."""
        from_model = [message.role == "assistant" for message in self.read()]
        # In Responses one reply is several items.
        starts = range(max(self.inherited, 1), len(from_model))
        return [at for at in starts if from_model[at] and not (self.dialect == "responses" and from_model[at - 1])]

    def check(self) -> None:
        """Raise now, as Python does for a value of the wrong type, for anything that could not be counted later."""
        for message in (self.system, *self.read()):
            _ = message.digest, [call.name + call.arguments for call in message.calls]
        if not all(isinstance(tool, dict) for tool in self.opening.get("tools", ())):
            raise TypeError("tools must be a list of objects")

    def requests(self) -> Iterator[tuple[Json, float]]:
        """Each call's request body, and its time. One with no time of its own follows the last at once."""
        key, now = dialects.named(self.dialect).history_key, min(self.times.values(), default=0.0)
        for end in self.call_ends:
            model = {"model": self.billed[end].model} if end in self.billed and self.billed[end].model else {}
            now = max(now, self.times.get(end - 1) or now)
            yield {**self.opening, **model, key: self.messages[:end]}, now


def time_of(record: Json, key: str = "timestamp") -> float | None:
    value = record.get(key)
    if isinstance(value, int | float):
        # So large a number counts milliseconds, microseconds or nanoseconds. A data frame writes NaN for no time.
        return next((value / unit for unit in (1, 1e3, 1e6, 1e9) if 0 <= value <= 1e11 * unit), None)
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def billed(reported: Any, model: Any = "") -> Billed | None:
    """None where the recording has no count of the input."""
    match reported := whole_numbers(reported):
        case {"input": int(sent), "cached": int(read)} if sent:  # the short form, for recordings made by hand
            life = reported.get("ttl") or 0
            usage = Usage(sent, read, sent - read if life else 0, int(reported.get("output") or 0))
            return Billed(usage, str(model or ""), usage.cache_write if life >= HOUR else 0)
    found = billed_in(reported)
    return found._replace(model=str(model or "")) if found.usage.input else None


def whole_numbers(counts: Any) -> Any:
    """An export that went through a data frame or a warehouse has 12.0 or "12" for 12."""
    if isinstance(counts, Usage):
        return Usage(*(whole_numbers(count) or 0 for count in counts))
    if isinstance(counts, dict):
        return {name: whole_numbers(value) for name, value in counts.items()}
    if isinstance(counts, list):
        return [*map(whole_numbers, counts)]
    if isinstance(counts, float) and not math.isfinite(counts):  # and NaN for a count that is missing
        return None
    is_whole = isinstance(counts, str | float) and re.fullmatch(r"\d{1,15}(\.0*)?", str(counts))
    return int(float(counts)) if is_whole else counts
