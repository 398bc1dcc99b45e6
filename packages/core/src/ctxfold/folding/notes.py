"""The default summary: a line for each thing that the agent did, in order, with repeats gathered."""

from collections.abc import Callable, Iterator, Sequence

from ctxfold.actions.lines import one_line
from ctxfold.folding import reports
from ctxfold.folding.block import SummaryLine
from ctxfold.folding.requests import notes_written_in
from ctxfold.folding.sentences import conclusions, options_picked_from, sentences
from ctxfold.layout.tally import CHOICE
from ctxfold.transcript.exchange import Exchange
from ctxfold.transcript.transcript import Step, Transcript

# A line weighs its step's number plus this many steps, so that an old decision outlives a newer search.
_OWN_NOTES, _REPLY, _EDIT, _CONCLUSION, _FAILURE, _READ, _OTHER = 600, 240, 200, 160, 60, 60, 0
_REPLY_CHARACTERS = 400
_MOST_OPTIONS = 12

_WRITERS: dict[str, tuple[Callable[[Sequence[Exchange]], str], int]] = {
    "read": (reports.of_reads, _READ),
    "edit": (reports.of_edits, _EDIT),
    "search": (reports.of_searches, _OTHER),
}


def notes_on(transcript: Transcript, steps: Sequence[Step], quoted: set[str]) -> list[SummaryLine]:
    """`quoted` holds the sentences that earlier notes have, and gains those quoted here."""
    items: list[SummaryLine | list[Exchange]] = []
    groups: dict[tuple[str, object], list[Exchange]] = {}
    for step in steps:
        items += _of_words(transcript, step, quoted)
        for exchange in step.exchanges:
            if exchange.kind == "context":
                own = (one_line(text, 2_000) for text in notes_written_in(exchange).split("\n"))
                items += [SummaryLine(f"Your notes: {text}", step.number + _OWN_NOTES) for text in own if text]
            elif exchange.is_users_answer:
                asked, answer = exchange.described(160), one_line(exchange.envelope.body, 600)
                items.append(SummaryLine(f'{asked} was answered ({exchange.ref}): "{answer}"', step.number + CHOICE))
            elif exchange.kind != "plan":
                key = _subject(exchange)
                if key not in groups:
                    items.append(groups.setdefault(key, []))
                groups[key].append(exchange)
    return [item if isinstance(item, SummaryLine) else _of_group(item) for item in items]


def _subject(exchange: Exchange) -> tuple[str, object]:
    if exchange.kind in ("read", "edit") and not exchange.failed:
        return exchange.kind, exchange.paths
    return exchange.call.name, exchange.command or exchange.call.arguments


def _of_group(exchanges: list[Exchange]) -> SummaryLine:
    last = exchanges[-1]
    if any(exchange.failed for exchange in exchanges) and (last.kind != "search" or last.envelope.body.strip()):
        return SummaryLine(reports.of_runs(exchanges), last.step + _FAILURE)
    write, weight = _WRITERS.get(last.kind, (reports.of_runs, _OTHER))
    return SummaryLine(write(exchanges), last.step + weight)


def _of_words(transcript: Transcript, step: Step, quoted: set[str]) -> Iterator[SummaryLine]:
    opening = ""
    if not step.exchanges and step.said.strip():
        for sentence in sentences(step.said) or [step.said]:
            if len(opening) + len(sentence) > _REPLY_CHARACTERS and opening:
                opening += " …"
                break
            opening += " " + sentence
        yield SummaryLine(f'You replied: "{one_line(opening, _REPLY_CHARACTERS + 2)}"', step.number + _REPLY)
    following = transcript.steps[step.number].start if step.number < len(transcript.steps) else None
    answer = "\n".join(message.text for message in transcript.messages[step.end : following] if message.role == "user")
    for option in options_picked_from(step.said, answer)[:_MOST_OPTIONS]:
        yield SummaryLine(f'You offered (s{step.number}): "{one_line(option, 300)}"', step.number + CHOICE)
    for label, sentence in conclusions(step.said)[:3]:
        text = f'{label}: "{one_line(sentence, 300)}"'
        if text not in quoted and sentence not in opening:
            quoted.add(text)
            yield SummaryLine(text, step.number + _CONCLUSION)
