"""Signs, in the model's newest steps, that it missed something which its view left out."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxfold.history.actions.context_tools import Decompress, Search
from ctxfold.history.layout.entries import Layout, Shown
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.store.figures import Signs

SOON = 5
"""The steps after a fold in which an edit counts as made after it."""


class _Past(NamedTuple):
    latest: dict[tuple[str, str], Exchange]
    """By name and arguments."""
    last_edit: int = 0


def signs_in(transcript: Transcript, sent: Layout, in_force: bool) -> Signs:
    """Of the steps that the model took on the last view. In observe mode, that view was not in force."""
    first = transcript.step_number(sent.position - 1)
    new = [exchange for step in transcript.steps[first:] for exchange in step.exchanges] if sent.position else []
    edits = [one for one in new if one.kind == "edit"]
    has_folded = in_force and sent.folded_at > 0
    soon = [one for one in edits if has_folded and one.step - sent.folded_at <= SOON]
    return Signs(
        tool_calls=len(new),
        fetches=sum(one.call.name in (Decompress.name, Search.name) and one.kind == "context" for one in new),
        repeats=_repeats(new, transcript, first, sent) if has_folded and new else 0,
        edits=len(edits),
        failed_edits=sum(one.failed for one in edits),
        edits_after_fold=len(soon),
        failed_after_fold=sum(one.failed for one in soon),
    )


def _repeats(new: Sequence[Exchange], transcript: Transcript, first: int, sent: Layout) -> int:
    """A call that follows an edit and brings another result was needed anyway."""
    past = transcript.index.total("calls made", transcript.steps[:first], _Past({}), _with_steps)
    again = [
        old
        for one in new
        if one.kind not in ("context", "edit", "plan")
        and (old := past.latest.get((one.call.name, one.call.arguments)))
        and old.step <= first
        and (past.last_edit < old.step or old.envelope.body == one.envelope.body)
    ]
    if not again:
        return 0
    shown = {entry.index for entry in sent.entries if isinstance(entry, Shown) and not entry.words_only}
    return sum(old.index not in shown for old in again)


def _with_steps(past: _Past, steps: Sequence[Step]) -> _Past:
    exchanges = [exchange for step in steps for exchange in step.exchanges]
    # In place, or a long run would copy every call each time. Only the ledger's writer gets here, under its lock.
    past.latest.update(((one.call.name, one.call.arguments), one) for one in exchanges)
    return _Past(past.latest, max((one.step for one in exchanges if one.kind == "edit"), default=past.last_edit))
