"""What a request hands to the ledger, and the outline of it that is kept once the text is let go.

Making an entry is cheap; the work is left to the writer's thread.
"""

import hashlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ctxfold.history.actions.action import OWN_TOOLS
from ctxfold.history.layout.entries import Entry, Layout, Recalled
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.ledger.harm import signs_in
from ctxfold.ledger.holdout import Arm
from ctxfold.ledger.tasks import Label, Outcome, ReplyKind, is_answer
from ctxfold.providers.dialects.usage import Billed
from ctxfold.providers.models import Model
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.figures import CallRow, Signs, Trail
from ctxfold.text import tokens

if TYPE_CHECKING:
    from ctxfold.ledger.tracing.recorder import Recorder

_LONGEST_NAME = 200
_NEAR_THE_END = 64  # entries; recall drops no block from further back


class CallFacts(NamedTuple):
    transcript: Transcript
    natives: Sequence[Any]
    model: Model
    system: str
    """A system prompt that is not among the messages."""
    tools: Sequence[Mapping[str, Any]]
    """The caller's own."""
    tools_key: str
    """Changes whenever the tools that are sent do."""
    tool_tokens: int
    cache_lifetime: float
    last_sent: Layout
    layout: Layout
    origins: list[tuple[Sequence[Entry], Any]] | None = None
    """Only with `trace`: for each message of the view, the entries that made it, and the message."""


@dataclass(frozen=True, eq=False, repr=False)
class StepLink:
    """A step, linked to the one before it, so that a call adds its own without copying the others."""

    start: int = 0
    """Which is where an earlier call ended."""
    is_answer: bool = False
    answers: int = 0
    own_tokens: int = 0
    """Up to and including this step: final answers, and what only the context tools put in the history."""
    earlier: "StepLink | None" = None

    def backwards(self) -> Iterator["StepLink"]:
        link = self
        while link.earlier:
            yield link
            link = link.earlier


@dataclass(frozen=True)
class RequestOutline:
    """The facts of a call, without its text."""

    hashes: Sequence[str] = ()
    last_step: StepLink = field(default_factory=StepLink)
    trail: Trail = field(default_factory=Trail)
    """As much of it as the request shows."""
    withdrawn: int = 0
    """The end of the last view that this one rewrites, by dropping the passages that were recalled there."""
    tool_tokens: int = 0
    system_tokens: int = 0
    signs: Signs = field(default_factory=Signs)
    model: Model | None = None
    """What the host knows of the model that the request went to."""

    @property
    def key(self) -> str:
        return self.hashes[-1] if self.hashes else ""

    def extends(self, earlier: CallRow) -> bool:
        """True too where one of the histories is unknown."""
        key, position = earlier.key, earlier.position
        return not (self.hashes and key) or (position <= len(self.hashes) and self.hashes[position - 1] == key)

    def reply_to(self, earlier: CallRow) -> StepLink | None:
        """The step that follows an earlier call's history, if this history goes on from that."""
        step = next((one for one in self.last_step.backwards() if one.start <= earlier.position), None)
        return step if step and step.start == earlier.position and self.extends(earlier) else None


class Response(NamedTuple):
    billed: Billed | None = None
    reply: ReplyKind = "unknown"
    model: str = ""
    """The model that answered, if the host knows."""
    cached: bool = False
    """A response cache answered, and no provider."""
    cost: float | None = None
    """The host's own figure, in dollars."""


@dataclass(eq=False)
class CallRecord:
    """One call. It is written when its view is made, and again when its response is known."""

    database: Database
    scope: Scope
    settings: Settings
    retention_days: float
    at: float
    report: Report
    seen: CallFacts | RequestOutline
    label: Label
    in_block: bool
    """Its task ends with a `with` block, not with an answer."""
    arm: Arm | None = None
    recorder: "Recorder | None" = None
    """With `trace=True`."""
    response: Response | None = None
    logged_cost: float | None = None
    """Dollars, from a host that works them out apart from the response, and so before or after it is known here."""
    is_resent: bool = False
    written: bool = False
    ending: Outcome = ""
    """Set on a copy of the last call in a task's block, which then stands only for the end of that block."""

    @property
    def id(self) -> str:
        return self.report.id

    def outline(self) -> RequestOutline:
        """Let go of the prompt, so that entries that wait for the store hold little."""
        if isinstance(self.seen, CallFacts):
            self.seen = _outline_of(self.seen, self.settings, self.report.observed)
        return self.seen


def new_id(at: float) -> str:
    return f"{int(at * 1000):011x}{secrets.token_hex(6)}"


def storable(name: object) -> str:
    """PostgreSQL refuses NUL and long index keys, and neither database takes lone surrogates."""
    text = str(name).encode(errors="replace").decode().replace("\0", "?")
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 13]}~{_digest(text)}"


def _outline_of(facts: CallFacts, settings: Settings, observed: bool) -> RequestOutline:
    transcript = facts.transcript

    def add(link: StepLink, more: Sequence[Step]) -> StepLink:
        for step in more:
            ends = is_answer(step, transcript, settings.final_tools)
            link = StepLink(
                step.start, ends, link.answers + ends, link.own_tokens + _own_tokens(step, transcript), link
            )
        return link

    # The last step can still grow, so it is left out of the running total.
    settled = transcript.index.total("outline", transcript.steps[:-1], StepLink(), add)
    system = facts.system + transcript.system_text()
    return RequestOutline(
        transcript.hashes,
        add(settled, transcript.steps[-1:]),
        Trail(_digest(facts.tools_key), _digest(system), facts.layout.folds, facts.cache_lifetime),
        withdrawn=_withdrawn(facts),
        tool_tokens=facts.tool_tokens,
        system_tokens=tokens.count_remembered(system),
        signs=signs_in(transcript, facts.last_sent, not observed),
        model=facts.model,
    )


def _withdrawn(facts: CallFacts) -> int:
    old, new = facts.last_sent.entries, facts.layout.entries
    for at in range(max(len(old) - _NEAR_THE_END, 1), len(old)):
        if isinstance(old[at], Recalled) and new[at : at + 1] != old[at : at + 1]:
            return sum(entry.size(facts.transcript) for entry in old[at - 1 :])  # with the message that they joined
    return 0


def _own_tokens(step: Step, transcript: Transcript) -> int:
    own = [exchange for exchange in step.exchanges if exchange.call.name in OWN_TOOLS]
    if own and len(own) == len(step.exchanges):
        return sum(message.tokens for message in transcript.messages[step.start : step.end])
    return sum(exchange.result.tokens for exchange in own)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
