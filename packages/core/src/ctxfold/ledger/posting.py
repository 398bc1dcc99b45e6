"""Puts a call in the book: finds the call that it follows, prices it, and counts the task that it ends."""

from dataclasses import replace

from ctxfold.ledger.entry import CallRecord, Ending, RequestOutline, Response, storable
from ctxfold.ledger.pricing import CarriedState, Pricing
from ctxfold.store.figures import Figures
from ctxfold.store.ledger import Book, CallRow

_KEYS_AT_EACH_END = 100


def post(book: Book, entry: CallRecord) -> None:
    shape, response = entry.digest(), entry.response or Response()
    old = book.get(entry.id) if entry.written else None
    if entry.written and old is None:
        return  # erased while the model was answering
    previous = book.get(CarriedState.of(old).previous) if old else _previous(book, entry, shape)
    if previous and previous.position in shape.steps and shape.extends(previous.key, previous.position):
        previous = _corrected(book, previous, answered=shape.steps[previous.position])
    if response.usage and shape.key:
        _void_failed_attempts(book, entry, shape)

    named = entry.report.conversation_id
    earlier = old or previous
    conversation = storable(named) if named else earlier.conversation if earlier else f"c-{entry.id[-12:]}"
    task = storable(entry.task) or f"{conversation} #{sum(shape.steps.values()) + 1}"
    pricing = Pricing(entry, shape, response, previous)
    figures, trail = pricing.figures(), pricing.trail()
    # Turns cannot be told apart in a history that the provider holds, so there each answer counts.
    if previous and previous.task == task and (entry.task or shape.key):
        trail.status = CarriedState.of(previous).status
    if not entry.in_block:
        if entry.outcome:
            _set_status(figures, trail, entry.outcome)
        trail.open_status = trail.status
        _set_answered(figures, trail, response.reply == "answer")
    place = entry.scope.tenant, entry.scope.user, conversation, task, pricing.model, pricing.asked_model
    book.write(
        CallRow(entry.id, entry.at, *place, shape.key, len(shape.hashes), pricing.cause, figures, trail.dump()), old
    )
    for tool, filter, before, after in () if old else entry.report.outputs:
        shown = before if entry.report.observed else after
        book.add_output(entry.scope, entry.at, "model", storable(tool), storable(filter or ""), before, shown)


def end(book: Book, ending: Ending) -> None:
    if line := book.get(ending.last_call.id):
        figures = Figures(finished=int(ending.outcome == "done"), failed=int(ending.outcome == "failed"))
        book.count(line._replace(figures=figures, cause=""))


def _previous(book: Book, entry: CallRecord, shape: RequestOutline) -> CallRow | None:
    conversation = storable(entry.report.conversation_id or "")
    keys = [shape.hashes[start - 1] for start in shape.steps if start]
    if keys and (parent := book.ending_at(entry.scope, keys[-1], conversation, entry.at)):
        return parent
    if keys and not conversation:
        conversation = book.conversation_through(entry.scope, [*keys[:_KEYS_AT_EACH_END], *keys[-_KEYS_AT_EACH_END:]])
    latest = book.latest_in(entry.scope, conversation) if conversation else None
    # Another history under another system prompt is a side request, such as a subagent's, and not an edit.
    if latest and not shape.extends(latest.key, latest.position) and shape.system != CarriedState.of(latest).system:
        return None
    return latest


def _corrected(book: Book, line: CallRow, answered: bool) -> CallRow:
    """The next history shows what a reply was, if nobody told us or if it was a call written as text."""
    figures, trail = replace(line.figures), CarriedState.of(line)
    if trail.open_status is None or trail.answered == answered:
        return line
    _set_answered(figures, trail, answered)
    corrected = line._replace(figures=figures, trail=trail.dump())
    book.write(corrected, line)
    return corrected


def _void_failed_attempts(book: Book, entry: CallRecord, shape: RequestOutline) -> None:
    """An attempt that had to be repeated was not billed, and saved nothing. Its fold and summaries were real."""
    for line in book.unanswered(entry.scope, shape.key, entry.at):
        if line.id != entry.id:
            was = line.figures
            kept = Figures(
                folds=was.folds, summarizer_tokens=was.summarizer_tokens, summarizer_cost=was.summarizer_cost
            )
            book.write(line._replace(figures=kept), line)


def _set_answered(figures: Figures, trail: CarriedState, answered: bool) -> None:
    trail.answered = answered
    _set_status(figures, trail, trail.open_status or ("done" if answered else ""))


def _set_status(figures: Figures, trail: CarriedState, status: str) -> None:
    """A call counts the change in its task's outcome, so that the task adds up to one."""
    figures.finished += (status == "done") - (trail.status == "done")
    figures.failed += (status == "failed") - (trail.status == "failed")
    trail.status = status
