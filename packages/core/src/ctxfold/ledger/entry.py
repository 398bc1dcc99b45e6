"""What a request hands to the ledger. Making one is cheap; the work is left to the writer's thread."""

import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ctxfold.ledger.holdout import Arm
from ctxfold.ledger.outline import CallFacts, RequestOutline, outline_of
from ctxfold.ledger.tasks import Label, Outcome, ReplyKind
from ctxfold.providers.dialects.usage import Billed
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope

if TYPE_CHECKING:
    from ctxfold.ledger.tracing.recorder import Recorder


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
            self.seen = outline_of(self.seen, self.settings, self.report.observed)
        return self.seen


def new_id(at: float) -> str:
    return f"{int(at * 1000):011x}{secrets.token_hex(6)}"
