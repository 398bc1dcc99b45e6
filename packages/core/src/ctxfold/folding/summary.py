"""The default summary: a line for each thing that the agent said or did, in order, with repeats gathered."""

from collections.abc import Callable, Container, Iterator, Sequence

from ctxfold.actions.lines import one_line
from ctxfold.folding import reports
from ctxfold.folding.block import SummaryLine, quoted
from ctxfold.folding.outcomes import went_wrong
from ctxfold.folding.quotes import CHOICE
from ctxfold.folding.requests import summary_written_in
from ctxfold.folding.sentences import gist, is_announcement, options_picked_from, sentences
from ctxfold.layout.tally import SAID
from ctxfold.transcript import references
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.transcript import Step, Transcript

OWN_SUMMARY = "You noted: "

# A line weighs its step's number plus this many steps, so that an old edit outlives a newer search. What the agent
# said goes strictly by age, so that nothing outlives its correction.
_EDIT, _OPEN_FAILURE, _FAILURE, _READ, _OTHER = 200, 200, 60, 60, 0
_OWN_SUMMARY = 600
_SAID_CHARACTERS = 500
_ANSWER_END = 600
_MOST_OPTIONS = 12

_Subject = tuple[str, object]

_WRITERS: dict[str, tuple[Callable[[Sequence[Exchange]], str], int]] = {
    "read": (reports.of_reads, _READ),
    "edit": (reports.of_edits, _EDIT),
    "search": (reports.of_searches, _OTHER),
}


def lines_on(transcript: Transcript, steps: Sequence[Step], with_results: bool = True) -> list[SummaryLine]:
    """Without results, the lines hold only what the agent itself wrote, and may stand outside a tool's result."""
    last_said_at = {step.said: step for step in steps}
    items: list[SummaryLine | Exchange] = []
    groups: dict[_Subject, list[Exchange]] = {}
    for step in steps:
        said = sentences(step.said) if last_said_at[step.said] is step else []
        items += _of_words(transcript, step, [one for one in said if not is_announcement(one)])
        for exchange in step.exchanges:
            if exchange.kind == "context":
                own = (one_line(text, 2_000) for text in summary_written_in(exchange).split("\n"))
                items += [SummaryLine(OWN_SUMMARY + text, SAID + step.number + _OWN_SUMMARY) for text in own if text]
            elif not with_results:
                items.append(SummaryLine(reports.of_call(exchange), step.number))
            elif exchange.is_users_answer:
                asked, answer = exchange.described(160), _both_ends(exchange.envelope.body)
                items.append(SummaryLine(f"{asked} was answered ({exchange.ref}): {answer}", CHOICE + step.number))
            elif exchange.kind != "plan":
                items.append(exchange)
                groups.setdefault(_subject(exchange), []).append(exchange)
    mended = _failed_before(transcript, steps[0], groups) if groups else set()
    # Repeats stand where the last of them did, or "open, close, open" would read as closed.
    gathered = {group[-1]: _of_group(group, subject in mended) for subject, group in groups.items()}
    return [line for item in items if (line := item if isinstance(item, SummaryLine) else gathered.get(item))]


def _both_ends(answer: str) -> str:
    """People often take back at the end what they began with."""
    if len(answer) > 2 * _ANSWER_END:
        answer = f"{answer[:_ANSWER_END]} … {answer[-_ANSWER_END:]}"
    return quoted(answer, 3 * _ANSWER_END)


def _failed_before(transcript: Transcript, step: Step, subjects: Container[_Subject]) -> set[_Subject]:
    """Those whose last call before this step went wrong, so that an earlier summary may still say so."""
    before = transcript.steps[max(step.number - 1 - _OPEN_FAILURE, 0) : step.number - 1]
    latest = {_subject(exchange): exchange for earlier in before for exchange in earlier.exchanges}
    return {subject for subject, exchange in latest.items() if subject in subjects and went_wrong(exchange)}


def _subject(exchange: Exchange) -> _Subject:
    if exchange.kind in ("read", "edit") and not exchange.failed:
        return exchange.kind, exchange.paths
    return exchange.call.name, (exchange.command or exchange.call.arguments, exchange.workdir)


def _of_group(exchanges: list[Exchange], failed_before: bool) -> SummaryLine:
    last = exchanges[-1]
    # The run after a failure weighs as much, or the failure would outlive the news that it is over.
    if last.kind not in _WRITERS and (failed_before or went_wrong(last)):
        return SummaryLine(reports.of_runs(exchanges), last.step + _OPEN_FAILURE)
    if any(exchange.failed for exchange in exchanges) and (last.kind != "search" or last.envelope.body.strip()):
        return SummaryLine(reports.of_runs(exchanges), last.step + _FAILURE)
    write, weight = _WRITERS.get(last.kind, (reports.of_runs, _OTHER))
    return SummaryLine(write(exchanges), last.step + weight)


def _of_words(transcript: Transcript, step: Step, said: list[str]) -> Iterator[SummaryLine]:
    if said:
        words = quoted(gist("\n".join(said), _SAID_CHARACTERS), _SAID_CHARACTERS + 20)
        yield SummaryLine(f"You said: {words}", SAID + step.number)
    following = transcript.steps[step.number].start if step.number < len(transcript.steps) else None
    answer = "\n".join(message.text for message in transcript.messages[step.end : following] if message.role == "user")
    for option in options_picked_from(step.said, answer)[:_MOST_OPTIONS]:
        ref = references.of_steps(transcript, step.number)
        yield SummaryLine(f"You offered ({ref}): {quoted(option, 300)}", CHOICE + step.number)
