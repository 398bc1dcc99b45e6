"""A history read into neutral messages and steps, with a hash for each of its prefixes."""

import hashlib
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ctxfold.caches import cached_property
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.index import ConversationIndex
from ctxfold.history.transcript.text_protocol import call_answered_by
from ctxfold.providers.dialects import Call, Message, Result

_RECENT = 400  # messages


@dataclass(eq=False)
class Step:
    """One turn of the model with all of its results: kept or folded whole.

    Turns that refer to each other are one step, as when a call that the provider runs itself ends in the next turn.
    """

    number: int
    start: int
    end: int
    messages: list[Message]
    said: str
    answers: list[tuple[Call, Result, int, int]]
    """Each with its message and slot."""
    unanswered: list[Call]
    closed: tuple[int, ...]
    """Its messages to which no text may be added."""

    @cached_property
    def exchanges(self) -> tuple[Exchange, ...]:
        number = self.number
        return tuple(
            Exchange(call, result, number, f"r{number}.{place}" if place > 1 else f"r{number}", index, slot)
            for place, (call, result, index, slot) in enumerate(self.answers, 1)
        )

    @cached_property
    def must_stay(self) -> bool:
        """No fold may take it, even over the budget."""
        return any(message.must_stay for message in self.messages)

    @cached_property
    def has_unknown(self) -> bool:
        """Only a fold that the budget forces may take it."""
        return any(message.has_unknown for message in self.messages)

    @cached_property
    def is_plain(self) -> bool:
        """Whether a call of it is valid without the rest of the step, and with any text as its result."""
        has_server_calls = any(block.opens or block.answers for message in self.messages for block in message.opaque)
        return not (self.must_stay or self.has_unknown or has_server_calls or self.closed or self.unanswered)


class Count(NamedTuple):
    """The size of the messages before `position`."""

    position: int = 0
    tokens: int = 0
    unhashed: int = 0
    """The sum of their `Message.unhashed`. Histories with equal hashes have equal sizes only if this agrees too."""

    def plus(self, messages: Iterable[Message], sign: int = 1) -> "Count":
        position, tokens, unhashed = self
        for message in messages:
            position += sign
            tokens += sign * message.tokens
            unhashed += sign * message.unhashed
        return Count(position, tokens, unhashed)


@dataclass(eq=False)
class Transcript:
    """Its messages and steps never change, so threads can share it. Tokens are counted when first asked for."""

    seed: str
    messages: list[Message] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    """`hashes[i]` covers the scope and the messages up to and including `i`."""
    steps: list[Step] = field(default_factory=list)
    marked: tuple[int, ...] = ()
    """The messages that hold a cache breakpoint."""
    index: ConversationIndex = field(default_factory=ConversationIndex)
    program_calls: dict[str, int] = field(default_factory=dict)
    """The calls that have a `caller`, by id, and the message of each."""
    _starts: list[int] = field(default_factory=list)
    _counted: Count = Count()  # noqa: RUF009

    def continued(
        self, new: Iterable[Message], shared: int | None = None, retouched: Mapping[int, Message] = {}
    ) -> "Transcript":
        """The first `shared` messages, by default all, and then the `new` ones.

        `retouched` are shared ones that changed in what their digest leaves out.
        """
        shared = len(self.messages) if shared is None else shared
        messages, hashes, counted = self.messages[:shared], self.hashes[:shared], self._counted
        is_close, is_resized = 2 * shared > len(self.messages), False
        counted = counted.plus(self.messages[shared : counted.position], -1) if is_close else Count()
        programs = {call: at for call, at in self.program_calls.items() if at < shared}
        for at, message in retouched.items():
            old, message = messages[at], _for_programs(message, programs)
            if message == replace(old, breakpoints=message.breakpoints):
                vars(message).update(vars(old), breakpoints=message.breakpoints)  # with the tokens that it has counted
            else:
                is_resized = is_resized or message.tokens != old.tokens
                counted = counted.plus([old], -1).plus([message]) if at < counted.position else counted
            messages[at] = message
        marked = [at for at in sorted({*self.marked, *retouched}) if at < shared and messages[at].breakpoints]
        last = hashes[-1] if hashes else self.seed
        for at, message in enumerate(new, shared):
            for call in message.calls:
                if call.caller:
                    programs[call.id] = at
            if message.breakpoints:
                marked.append(at)
            messages.append(_for_programs(message, programs) if programs else message)
            hashes.append(last := hashlib.sha256(last.encode() + message.digest).hexdigest()[:32])
        steps, starts = self._steps_of(messages, shared)
        # Some clients end each request with a note that the next one drops.
        has_only_grown = shared == len(self.messages) or (
            0 < len(self.steps) <= len(steps) and self.steps[-1].end == steps[len(self.steps) - 1].end <= shared
        )
        search = self.index.search if is_close else None
        index = self.index if has_only_grown and not is_resized else ConversationIndex(search)
        return Transcript(self.seed, messages, hashes, steps, tuple(marked), index, programs, starts, counted)

    def _steps_of(self, messages: list[Message], shared: int) -> tuple[list[Step], list[int]]:
        reopened = self.step_number(shared - 1)  # it may have gained or lost messages
        kept = max(reopened - 1, 0)
        steps, starts, at = self.steps[:kept], self._starts[:kept], self._starts[kept] if reopened else 0
        while at < len(messages):
            if messages[at].role == "assistant":
                starts.append(at)
                steps.append(_step(messages, at, len(starts)))
                at = steps[-1].end
            else:
                at += 1
        if len(steps) > kept < len(self.steps) and steps[kept].answers == self.steps[kept].answers:
            steps[kept].exchanges = self.steps[kept].exchanges  # they hold their parsed commands
        return steps, starts

    @property
    def count(self) -> Count:
        if (counted := self._counted).position < len(self.messages):
            counted = self._counted = counted.plus(self.messages[counted.position :])
        return counted

    @property
    def tokens(self) -> int:
        return self.count.tokens

    def adopt(self, stored: Count) -> bool:
        """Take another process's count of the first messages, if what it counted is what these hold."""
        known = self._counted if self._counted.position <= stored.position else Count()
        rest = self.messages[known.position : stored.position]
        if known.unhashed + sum([message.unhashed for message in rest]) != stored.unhashed:
            return False
        if stored.position > self._counted.position:
            self._counted = stored
        return True

    def step_number(self, index: int) -> int:
        """The step that a message belongs to or follows; 0 before the first."""
        return bisect_right(self._starts, index)

    def step_at(self, index: int) -> Step:
        """The same as a step, for a message that does not precede the first."""
        return self.steps[self.step_number(index) - 1]

    def steps_in(self, start: int, end: int) -> list[Step]:
        """The steps that begin among those messages."""
        return self.steps[self.step_number(start - 1) : self.step_number(end - 1)]

    def speech_before(self, index: int) -> Iterator[int]:
        """The user's recent messages before this one, newest first."""
        return filter(self.is_speech, reversed(range(max(index - _RECENT, 0), index)))

    def exchanges_at(self, index: int) -> list[Exchange]:
        number = self.step_number(index)
        if not number or self.messages[index].role == "assistant":
            return []
        return [found for found in self.steps[number - 1].exchanges if found.index == index]

    def is_speech(self, index: int) -> bool:
        """Whether a message is the user's own, rather than a text-protocol result."""
        return self.messages[index].role == "user" and not self.exchanges_at(index)

    def takes_text(self, index: int) -> bool:
        """Whether text of ours may be added at the end of a message."""
        number = self.step_number(index)
        is_closed = number > 0 and index in self.steps[number - 1].closed
        return self.messages[index].role in ("user", "tool") and not is_closed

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


def _for_programs(message: Message, calls: Container[str]) -> Message:
    if not any(result.call_id in calls for result in message.results):
        return message
    marked = (replace(one, exact=True, for_program=True) if one.call_id in calls else one for one in message.results)
    return replace(message, results=tuple(marked))


def _step(messages: list[Message], start: int, number: int) -> Step:
    said: list[str] = []
    waiting: list[Call] = []
    answers: list[tuple[Call, Result, int, int]] = []
    running: dict[str, Call] = {}  # on the provider's side
    closed: tuple[int, ...] = ()
    end = start
    for index in range(start, len(messages)):
        message = messages[index]
        if message.role == "assistant":
            is_new_turn = index != end or (answers and not waiting)
            if is_new_turn and not (running and _continues(messages, index, running)):
                break
            said.append(message.text)
            waiting += message.calls
            for block in message.opaque:
                running.pop(block.answers, None)
                if block.opens:
                    running[block.opens] = Call(block.opens, block.kind, "")
        elif message.results:
            for slot, result in enumerate(message.results):
                answers.append((_take(waiting, result.call_id), result, index, slot))
                if running or result.exact:
                    closed += (index,)
        elif index == end and message.role == "user" and not (waiting or answers):
            if not (written := call_answered_by("\n".join(said), message.text)):
                break
            answers.append((written[0], Result("", message.text), index, 0))
            said = [written[1]]
        else:
            continue
        end = index + 1
    # A server call that the next turn does not take up has ended, whatever became of it.
    if running and not any(messages[index].role == "assistant" for index in range(end, len(messages))):
        waiting += running.values()
    return Step(number, start, end, messages[start:end], "\n".join(filter(None, said)), answers, waiting, closed)


def _take(waiting: list[Call], call_id: str) -> Call:
    for at, call in enumerate(waiting):
        if call.id == call_id:
            return waiting.pop(at)
    return Call(call_id, "tool", "")


def _continues(messages: list[Message], start: int, running: Container[str]) -> bool:
    """Whether the turn at `start` takes up one of the `running` calls."""
    for message in map(messages.__getitem__, range(start, len(messages))):
        if message.role != "assistant":
            break
        if any(block.answers in running for block in message.opaque) or any(call.caller for call in message.calls):
            return True
    return False
