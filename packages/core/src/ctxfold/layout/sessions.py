"""Recent transcripts, so that the work of a call follows its new messages. Only ever an optimisation."""

import hashlib
import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ctxfold.dialects import Dialect, Message
from ctxfold.layout.journal import State
from ctxfold.store import Scope
from ctxfold.transcript.transcript import Transcript

MOST_CONVERSATIONS = 256
MOST_TOKENS = 30_000_000


@dataclass(eq=False)
class Session:
    transcript: Transcript
    states: dict[bool, State] = field(default_factory=dict)
    """The last state with and without the context tools."""


class Sessions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: dict[Session, tuple[str, type]] = {}

    def open(self, scope: Scope, natives: Sequence[Any], dialect: Dialect[Any]) -> Session:
        seed = hashlib.sha256(json.dumps([scope.tenant, scope.user]).encode()).hexdigest()
        owner = seed, type(dialect)
        with self._lock:
            candidates = [session for session, whose in reversed(self._recent.items()) if whose == owner]
        best, shared, retouched = Session(Transcript(seed)), 0, dict[int, Message]()
        # Every candidate stumbles on the same few messages, so each is read once.
        read = cache(lambda index: dialect.read(natives[index]))
        for candidate in candidates:
            if len(candidate.transcript.messages) > shared:
                match = candidate.transcript.shared_with(natives, read)
                if match[0] > shared:
                    best, (shared, retouched) = candidate, match
        transcript = best.transcript.continued(natives, dialect, shared, retouched)
        states = {tools: state for tools, state in best.states.copy().items() if state.layout.position <= shared}
        session = Session(transcript, states)
        with self._lock:
            if shared >= best.transcript.tail_start() > 0 or shared == len(best.transcript.messages):
                self._recent.pop(best, None)
            self._recent[session] = owner
            total = sum(kept.transcript.tokens for kept in self._recent)
            while len(self._recent) > MOST_CONVERSATIONS or (total > MOST_TOKENS and len(self._recent) > 1):
                oldest = next(iter(self._recent))
                total -= oldest.transcript.tokens
                del self._recent[oldest]
        return session
