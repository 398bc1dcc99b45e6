"""Writes a call's ledger row: finds the call that it follows, prices it, and counts the task that it ends."""

from dataclasses import replace

from ctxfold.ledger.entry import CallRecord, RequestOutline, Response, storable
from ctxfold.ledger.pricing import Pricing, unbilled
from ctxfold.store.figures import CallRow, Figures
from ctxfold.store.ledger import Ledger

_KEYS_AT_EACH_END = 100


def post(ledger: Ledger, entry: CallRecord) -> None:
    is_stored = entry.written or entry.ending
    old = ledger.get(entry.id) if is_stored else None
    if is_stored and old is None:
        return  # erased while the model was answering
    if old and entry.ending:
        task = Figures(started=1, finished=int(entry.ending == "done"), failed=int(entry.ending == "failed"))
        ledger.count(replace(old, **vars(task), cause=""))
    else:
        _write(ledger, entry, old)


def _write(ledger: Ledger, entry: CallRecord, old: CallRow | None) -> None:
    outline, response, report = entry.outline(), entry.response or Response(), entry.report
    previous = ledger.get(old.trail.previous) if old else _previous(ledger, entry, outline)
    if previous and (reply := outline.reply_to(previous)):
        previous = _corrected(ledger, previous, answered=reply.is_answer)
    # An attempt that had to be repeated was not billed, and saved nothing. What led up to it was real.
    for attempt in ledger.unanswered(entry.scope, outline.key, entry.at) if response.billed and outline.key else ():
        if attempt.id != entry.id:
            ledger.write(unbilled(attempt), attempt)

    row, earlier, named = Pricing(entry, response, previous).row(), old or previous, report.conversation_id
    row.id, row.at, row.tenant, row.user_id = entry.id, entry.at, entry.scope.tenant, entry.scope.user
    row.key, row.position, row.api_key = outline.key, len(outline.hashes), storable(entry.label.key)
    row.conversation = storable(named) if named else earlier.conversation if earlier else f"c-{entry.id[-12:]}"
    row.task = storable(entry.label.task) or _turn(row.conversation, outline, previous)
    if entry.arm:
        row.arm, row.lot = "control" if entry.arm.held_out else "treated", entry.arm.lot
    # Turns cannot be told apart in a history that the provider holds, so there each answer counts.
    last = previous.trail if previous and previous.task == row.task else None
    if last and (entry.label.task or row.key):
        row.trail.status = last.status
    if not entry.in_block:
        row.started = int(last is None or (last.answered and not (entry.label.task or row.key)))
        if previous and previous.key == row.key and response.billed and not previous.measured:
            row.started |= previous.started  # a retry, whose first attempt no longer counts
        if entry.label.outcome:
            _set_status(row, entry.label.outcome)
        row.trail.open_status = row.trail.status
        answered = response.reply == "answer"
        if old and old.trail.followed:
            row.trail.followed, answered = True, old.trail.answered and not row.trail.called
        _set_answered(row, answered)
    ledger.write(row, old)
    if recorder := entry.recorder:
        recorder.record(ledger.connection, row, again=old is not None)
    for tool, filter, before, after in () if old else report.outputs:
        shown = before if report.observed else after
        ledger.add_output(entry.scope, entry.at, "model", storable(tool), storable(filter or ""), before, shown)


def _turn(conversation: str, outline: RequestOutline, previous: CallRow | None) -> str:
    """The name of a task that nobody named. Calls that the history shows only as text must not start a new one."""
    answers = outline.last_step.answers
    if previous and (reply := outline.reply_to(previous)):
        name, _, number = previous.task.rpartition(" #")
        if name == conversation and number.isdecimal():
            return f"{name} #{int(number) + previous.trail.answered + answers - reply.answers}"
    return f"{conversation} #{answers + 1}"


def _previous(ledger: Ledger, entry: CallRecord, outline: RequestOutline) -> CallRow | None:
    conversation = storable(entry.report.conversation_id or "")
    last = outline.last_step.start
    if last and (parent := ledger.ending_at(entry.scope, outline.hashes[last - 1], conversation, entry.at)):
        return parent
    if last and not conversation:
        starts = [step.start for step in outline.last_step.backwards()]
        ends = {*starts[:_KEYS_AT_EACH_END], *starts[-_KEYS_AT_EACH_END:]}
        conversation = ledger.conversation_through(entry.scope, [outline.hashes[start - 1] for start in ends if start])
    latest = ledger.latest_in(entry.scope, conversation) if conversation else None
    # Another history under another system prompt is a side request, such as a subagent's, and not an edit.
    if latest and not outline.extends(latest) and outline.trail.system != latest.trail.system:
        return None
    return latest


def _corrected(ledger: Ledger, row: CallRow, answered: bool) -> CallRow:
    """The next history shows what a reply was, if nobody told us or if it was a call written as text."""
    trail = row.trail
    is_settled = trail.answered == answered and (trail.followed or row.measured)
    if trail.open_status is None or is_settled or (answered and trail.called):
        return row
    corrected = replace(row, trail=replace(trail, followed=True))
    _set_answered(corrected, answered)
    ledger.write(corrected, row)
    return corrected


def _set_answered(row: CallRow, answered: bool) -> None:
    row.trail.answered = answered
    _set_status(row, row.trail.open_status or ("done" if answered else ""))


def _set_status(row: CallRow, status: str) -> None:
    """A call counts the change in its task's outcome, so that the task adds up to one."""
    row.finished += (status == "done") - (row.trail.status == "done")
    row.failed += (status == "failed") - (row.trail.status == "failed")
    row.trail.status = status
