"""What a request hands to the ledger. Making one is cheap; the work is left to the writer's thread."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ctxfold.dialects import Dialect
from ctxfold.dialects.usage import Usage
from ctxfold.ledger.tasks import Outcome
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.transcript.exchange import OWN_TOOLS
from ctxfold.transcript.transcript import Step, Transcript

ReplyKind = Literal["unknown", "answer", "calls", "retrieval"]

_LONGEST_NAME = 200


class Trace(NamedTuple):
    """What the engine saw of a request."""

    transcript: Transcript
    tools: str
    system: str
    cache_lifetime: float
    rewrites: int
    """How often messages that had been sent were changed."""


@dataclass(frozen=True)
class RequestOutline:
    """A trace without its text."""

    hashes: Sequence[str] = ()
    steps: dict[int, bool] = field(default_factory=dict)
    """Where each step starts, which is where an earlier call ended, and whether it is a final answer."""
    own_tokens: int = 0
    """Calls to the context tools and their answers, which only ctxfold put in the history."""
    tools: str = ""
    system: str = ""
    cache_lifetime: float = 0
    rewrites: int = 0

    @property
    def key(self) -> str:
        return self.hashes[-1] if self.hashes else ""

    def extends(self, key: str, position: int) -> bool:
        """True too where one of the histories is unknown."""
        return not (self.hashes and key) or (position <= len(self.hashes) and self.hashes[position - 1] == key)


class Response(NamedTuple):
    usage: Usage | None = None
    reply: ReplyKind = "unknown"


@dataclass(eq=False)
class CallRecord:
    """One call. It is written when its view is made, and again when its response is known."""

    database: Database
    scope: Scope
    settings: Settings
    retention_days: float
    at: float
    report: Report
    seen: Trace | RequestOutline
    task: str
    outcome: Outcome
    in_block: bool
    """Its task ends with a `with` block, not with an answer."""
    response: Response | None = None

    id: str = ""
    written: bool = False

    def digest(self) -> RequestOutline:
        """Let go of the prompt, so that entries that wait for the store hold little."""
        if isinstance(self.seen, Trace):
            self.seen = _shape(self.seen)
        self.id = self.id or f"{int(self.at * 1000):011x}{secrets.token_hex(6)}"
        return self.seen


class Ending(NamedTuple):
    """The end of a task's block, which is counted with its last call."""

    last_call: CallRecord
    outcome: Outcome


def reply_kind(reply: Sequence[Any], dialect: Dialect[Any]) -> ReplyKind:
    try:
        names = [call.name for native in reply for call in dialect.read(native).calls]
    except Exception:
        return "unknown"  # the usage still counts, and the next history shows what the reply was
    if names:
        return "retrieval" if all(name in OWN_TOOLS for name in names) else "calls"
    return "answer" if reply else "unknown"


def storable(name: object) -> str:
    """PostgreSQL refuses NUL and long index keys, and neither database takes lone surrogates."""
    text = str(name).encode(errors="replace").decode().replace("\0", "?")
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 13]}~{_digest(text)}"


def _shape(trace: Trace) -> RequestOutline:
    transcript = trace.transcript

    def add(known: tuple[dict[int, bool], int], more: Sequence[Step]) -> tuple[dict[int, bool], int]:
        steps = known[0] | {step.start: not (step.exchanges or step.unanswered) for step in more}
        return steps, known[1] + sum(_own_tokens(step, transcript) for step in more)

    # The last step can still grow, so it is left out of the running total.
    settled = transcript.running.total("shape", transcript.steps[:-1], (dict[int, bool](), 0), add)
    steps, own_tokens = add(settled, transcript.steps[-1:])
    tools, system = _digest(trace.tools), _digest(trace.system)
    return RequestOutline(transcript.hashes, steps, own_tokens, tools, system, trace.cache_lifetime, trace.rewrites)


def _own_tokens(step: Step, transcript: Transcript) -> int:
    own = [exchange for exchange in step.exchanges if exchange.call.name in OWN_TOOLS]
    if own and len(own) == len(step.exchanges):
        return sum(message.tokens for message in transcript.messages[step.start : step.end])
    return sum(exchange.result.tokens for exchange in own)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
