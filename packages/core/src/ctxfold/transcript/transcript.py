"""A history read into neutral messages and steps, with a hash for each of its prefixes."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, count
from operator import attrgetter, ne
from typing import Any

from ctxfold.dialects import Call, Dialect, Message, Result
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.text_protocol import call_answered_by
from ctxfold.transcript.totals import IncrementalTotals


@dataclass(frozen=True, eq=False)
class Step:
    """One turn of the model with all of its results: kept or folded whole."""

    number: int
    start: int
    end: int
    said: str
    exchanges: tuple[Exchange, ...]
    unanswered: tuple[Call, ...]


@dataclass(frozen=True, eq=False)
class Transcript:
    """Never changed once built, so threads can share it."""

    seed: str
    messages: list[Message] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    """`hashes[i]` covers the scope and the messages up to and including `i`."""
    steps: list[Step] = field(default_factory=list)
    snapshots: list[object] = field(default_factory=list)
    tokens: int = 0
    marked: tuple[int, ...] = ()
    """The messages that hold a cache breakpoint."""
    running: IncrementalTotals = field(default_factory=IncrementalTotals)
    """Passed on for as long as the messages that it has counted stay the same size."""

    def shared_with(self, natives: Sequence[Any], read: Callable[[int], Message]) -> tuple[int, dict[int, Message]]:
        """How many messages have the same identity, and those among them that differ in some other way."""
        retouched: dict[int, Message] = {}
        for index in compress(count(), map(ne, self.snapshots, natives)):
            message = read(index)
            if message.digest != self.messages[index].digest:
                return index, retouched
            retouched[index] = message
        return min(len(natives), len(self.messages)), retouched

    def continued(
        self, natives: Sequence[Any], dialect: Dialect[Any], shared: int, retouched: dict[int, Message]
    ) -> "Transcript":
        """The transcript of `natives`, reading only what `shared_with` found to be new."""
        messages, hashes, snapshots = self.messages[:shared], self.hashes[:shared], self.snapshots[:shared]
        total = self.tokens - sum(message.tokens for message in self.messages[shared:])
        resized = any(message.tokens != messages[index].tokens for index, message in retouched.items())
        running = self.running if shared == len(self.messages) and not resized else IncrementalTotals()
        for index, message in retouched.items():
            if message != messages[index]:
                total += message.tokens - messages[index].tokens
                messages[index] = message
            snapshots[index] = dialect.snapshot(natives[index])
        for native in natives[shared:]:
            message = dialect.read(native)
            previous = hashes[-1] if hashes else self.seed
            hashes.append(hashlib.sha256(previous.encode() + message.digest).hexdigest()[:32])
            messages.append(message)
            snapshots.append(dialect.snapshot(native))
            total += message.tokens
        candidates = {*self.marked, *retouched, *range(shared, len(messages))}
        marked = tuple(sorted(index for index in candidates if index < len(messages) and messages[index].breakpoints))
        # The last shared step may have gained or lost messages.
        kept = max(self.step_number(shared - 1) - 1, 0)
        start = self.steps[kept].start if self.step_number(shared - 1) else 0
        steps = self.steps[:kept] + list(_steps(messages, start, kept + 1))
        return Transcript(self.seed, messages, hashes, steps, snapshots, total, marked, running)

    def step_number(self, index: int) -> int:
        """The step that a message belongs to or follows; 0 before the first."""
        return bisect_right(self.steps, index, key=attrgetter("start"))

    def exchanges_at(self, index: int) -> list[Exchange]:
        number = self.step_number(index)
        return [found for found in self.steps[number - 1].exchanges if found.index == index] if number else []

    def is_speech(self, index: int) -> bool:
        """Whether a message is the user's own, rather than a text-protocol result."""
        return self.messages[index].role == "user" and not self.exchanges_at(index)

    @cached_property
    def prompt_end(self) -> int:
        """How many system messages open the history."""
        return next((at for at, message in enumerate(self.messages) if message.role != "system"), len(self.messages))

    def system_text(self) -> str:
        return "\n".join(message.text for message in self.messages[: self.prompt_end])

    def tail_start(self) -> int:
        """Where the messages begin that the user or the client added after the model's last turn."""
        start = len(self.messages)
        while start and (last := self.messages[start - 1]).role != "assistant" and (last.text or not last.results):
            start -= 1
        return start


def _steps(messages: list[Message], start: int, number: int) -> Iterator[Step]:
    while start < len(messages):
        if messages[start].role == "assistant":
            step = _step(messages, start, number)
            yield step
            start, number = step.end, number + 1
        else:
            start += 1


def _step(messages: list[Message], start: int, number: int) -> Step:
    said: list[str] = []
    waiting: list[Call] = []
    answers: list[tuple[Call, Result, int, int]] = []
    end = start
    for index in range(start, len(messages)):
        message = messages[index]
        if message.role == "assistant":
            if index != end or (answers and not waiting):
                break
            said.append(message.text)
            waiting += message.calls
        elif message.results:
            for slot, result in enumerate(message.results):
                at = next((at for at, call in enumerate(waiting) if call.id == result.call_id), None)
                answers.append(
                    (Call(result.call_id, "tool", "") if at is None else waiting.pop(at), result, index, slot)
                )
        elif index == end and message.role == "user" and not (waiting or answers):
            if not (written := call_answered_by("\n".join(said), message.text)):
                break
            answers.append((written[0], Result("", message.text), index, 0))
            said = [written[1]]
        else:
            continue
        end = index + 1
    exchanges = tuple(
        Exchange(call, result, number, f"r{number}.{place}" if place > 1 else f"r{number}", index, slot)
        for place, (call, result, index, slot) in enumerate(answers, 1)
    )
    return Step(number, start, end, "\n".join(filter(None, said)), exchanges, tuple(waiting))
