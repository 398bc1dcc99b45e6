"""Recent transcripts, so that the work of a call follows its new messages. Only ever an optimisation."""

import hashlib
import json
import marshal
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, count
from operator import ne
from typing import Any

from ctxfold.caches import Cache, weigh
from ctxfold.history.layout.journal import State
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Dialect, Message
from ctxfold.store import Scope

MOST_CONVERSATIONS = 256  # each call compares its history with those of its user

# Bytes that calls later derive from a message and keep with it: steps, split lines, layouts, search terms.
# Weighing those would cost each call the whole history, so these come from weighing recorded conversations.
_PER_MESSAGE = 3_000
_PER_CHARACTER = 4
_PER_SPOKEN_CHARACTER = 9


@dataclass(eq=False)
class Session:
    transcript: Transcript
    owner: tuple[str, type] | None = None
    snapshots: list[object] = field(default_factory=list)
    """Private copies of the messages, by which an edit in place is noticed."""
    weights: "array[int]" = field(default_factory=lambda: array("q"))
    """The bytes that each message keeps alive, images included."""
    weight: int = 0
    states: dict[bool, State] = field(default_factory=dict)
    """The last state with and without the context tools."""


class Sessions:
    def __init__(self) -> None:
        self._recent: Cache[Session, Session] = Cache(most=MOST_CONVERSATIONS)

    def open(self, scope: Scope, natives: Sequence[Any], dialect: Dialect[Any]) -> Session:
        """The session of a history. Only what no recent session shares with it is read."""
        owner = _seed(scope), type(dialect)
        old, shared, retouched = self._closest(owner, natives, dialect)
        known = old.transcript
        if shared == len(natives) == len(known.messages) and not retouched:
            return self._recent.put(old, old, old.weight)
        transcript = known.continued(map(dialect.read, natives[shared:]), shared, retouched)
        snapshots, weights = old.snapshots[:shared], old.weights[:shared]
        weight = old.weight - sum(old.weights[shared:])
        snapshots += map(dialect.snapshot, dialect.comparable(natives[shared:]))
        weights.extend(map(_weight, transcript.messages[shared:], snapshots[shared:]))
        weight += sum(weights[shared:])
        for at in retouched:
            snapshots[at] = dialect.snapshot(*dialect.comparable([natives[at]]))
            weights[at] = _weight(transcript.messages[at], snapshots[at])
            weight += weights[at] - old.weights[at]
        if shared == len(known.messages) or shared >= known.tail_start() > 0:
            self._recent.pop(old)
        states = {
            tools: state
            for tools, last in old.states.copy().items()
            for state in (last.stem, last)
            if state and state.layout.position <= shared
        }
        session = Session(transcript, owner, snapshots, weights, weight, states)
        return self._recent.put(session, session, weight)

    def _closest(
        self, owner: tuple[str, type], natives: Sequence[Any], dialect: Dialect[Any]
    ) -> tuple[Session, int, dict[int, Message]]:
        """The session that shares the most messages by digest, their number, and those that differ in other ways."""
        best: tuple[Session, int, dict[int, Message]] | None = None
        read: dict[int, Message] = {}  # every session stumbles on the same few messages
        for session in self._recent.values():
            shared, retouched = min(len(natives), len(session.snapshots)), {}
            if session.owner != owner or (best and shared <= best[1]):
                continue
            for at in compress(count(), map(ne, session.snapshots, dialect.comparable(natives))):
                message = read[at] = read.get(at) or dialect.read(natives[at])
                if message.digest != session.transcript.messages[at].digest:
                    shared = at
                    break
                retouched[at] = message
            if shared > (best[1] if best else 0):
                best = session, shared, retouched
        return best or (Session(Transcript(owner[0]), owner), 0, {})


@lru_cache(maxsize=1_024)
def _seed(scope: Scope) -> str:
    return hashlib.sha256(json.dumps([scope.tenant, scope.user]).encode()).hexdigest()


def _weight(message: Message, snapshot: Any) -> int:
    try:
        weight = len(marshal.dumps(snapshot))  # ten times faster than weighing, but only for plain data
    except ValueError:
        weight = weigh(snapshot)
    for call in message.calls:
        weight += _PER_CHARACTER * len(call.arguments)
    for result in message.results:
        weight += _PER_CHARACTER * len(result.text)
    return weight + _PER_MESSAGE + _PER_SPOKEN_CHARACTER * len(message.text)
