"""Makes summaries of weighted lines, and keeps them within an allowance however long the conversation gets."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from ctxfold.engine.folding.lines import SummaryLine, lines_on
from ctxfold.history.layout.entries import Background, Entry, Speaker, Summary
from ctxfold.history.layout.tally import QUOTE, SAID, is_reply
from ctxfold.history.transcript import references
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.text import tokens
from ctxfold.text.markers import pointer

ACTIONS, WORDS, QUOTES = range(SAID), range(SAID, QUOTE), range(QUOTE, 10 * QUOTE)
"""The weights of lines on what the agent did, on what it said, and on what the user said."""

# Thinning rewrites the oldest part of the prompt, so it goes well below the allowance and is then rare.
_THIN_TO = 0.6

# No rule can tell every correction, so the model is told that one may be missing.
_INCOMPLETE = ". Words not quoted may have changed those that are"
_GAPS = ". Calls that are not listed may have changed what earlier ones show"
_LABEL = re.compile(r"(?:User|System|Agent|You)\b[^\n]{0,90}?\((?:[us]\d\w*|turn \d+)\): ")


def lines_of(summary: Summary) -> list[SummaryLine]:
    return list(map(SummaryLine, summary.text.split("\n")[1:], summary.weights))


def with_lines(summary: Summary, lines: Sequence[SummaryLine]) -> Summary:
    text = "\n".join([summary.text.partition("\n")[0], *(line.text for line in lines)])
    return replace(summary, text=text, weights=tuple(line.weight for line in lines))


def _with_gaps(summary: Summary) -> Summary:
    """Add to a summary's heading that it no longer lists every call."""
    if summary.has_gaps or summary.speaker == "user":
        return summary
    heading, line_break, lines = summary.text.partition("\n")
    return replace(summary, text=f"{heading[:-1]}{_GAPS}]{line_break}{lines}", has_gaps=True)


def new_summary(
    transcript: Transcript, span: range, speaker: Speaker, lines: Sequence[SummaryLine], tools: bool, carrier: int = 0
) -> Summary:
    """A summary of the messages in `span`. One of people's words takes the place of the first of them."""
    first, last = transcript.step_number(span.start - 1) + 1, transcript.step_number(span.stop - 1)
    is_speech = speaker in ("user", "system")
    if first > last:
        what, ref = "A message", references.of_speech(transcript, last + 1)
    else:
        what = f"Steps {first}-{last}" if last > first else f"Step {first}"
        ref = references.of_steps(transcript, first, last)
        if is_speech:  # a reference to steps covers the words before each, and none after the last
            what, ref = f"{what} and the user's messages", f"{ref}, then {references.of_speech(transcript, last + 1)}"
    caution = _INCOMPLETE if is_speech and first <= last else ""
    heading = f"[{what}, folded{'. Exact text:' if tools else ';'} {pointer(ref, tools)}{caution}]"
    joined = not is_speech or transcript.messages[span.start].role == "tool"
    return with_lines(Summary(heading, span.start, span.stop, (), speaker, carrier, joined=joined), lines)


def is_quote(line: SummaryLine) -> bool:
    return line.weight >= QUOTE and _LABEL.match(line.text) is not None


def tokens_in(entries: Sequence[Entry], band: range) -> int:
    summaries = (entry for entry in entries if isinstance(entry, Summary))
    return sum(summary.quoted_tokens(band.start) - summary.quoted_tokens(band.stop) for summary in summaries)


def thinned(transcript: Transcript, entries: Sequence[Entry], allowance: int, band: range) -> list[Entry]:
    """Drop the lightest lines of one band. Quotes of the user's messages are chosen elsewhere."""
    if tokens_in(entries, band) <= allowance:
        return list(entries)
    blocks = {at: entry for at, entry in enumerate(entries) if isinstance(entry, Summary)}
    lines = {at: lines_of(block) for at, block in blocks.items()}
    placed = ((line.weight, at, place, line) for at, block in lines.items() for place, line in enumerate(block))
    ranked = sorted((one for one in placed if one[0] in band and not is_quote(one[3])), reverse=True)
    kept = bisect_right(list(accumulate(tokens.count(line.text) + 1 for *_, line in ranked)), allowance * _THIN_TO)
    dropped = {(at, place) for _, at, place, _ in ranked[kept:]}
    result = list(entries)
    for at in {at for at, _ in dropped}:
        block = with_lines(blocks[at], [line for place, line in enumerate(lines[at]) if (at, place) not in dropped])
        calls = (one for step in transcript.steps_in(block.start, block.end) for one in step.exchanges)
        result[at] = _with_gaps(block) if band == ACTIONS and not all(one.only_reads for one in calls) else block
    return result


def merged(transcript: Transcript, entries: Sequence[Entry], tools: bool, stays: Callable[[Step], bool]) -> list[Entry]:
    """Merge neighbouring summaries. Folded turns become two: the user's words, then all that the agent did."""

    def can_merge(entry: Entry) -> bool:
        if is_reply(entry, transcript):
            return not stays(transcript.step_at(entry.index))
        return isinstance(entry, Summary | Background)

    def is_of_steps(entry: Entry) -> bool:
        return isinstance(entry, Background) or (isinstance(entry, Summary) and entry.speaker in ("tool", "agent"))

    turns: list[Entry] = []
    for run in (list(group) for _, group in groupby(entries, can_merge)):
        spoken = [at for at, entry in enumerate(run) if isinstance(entry, Summary) and entry.speaker == "user"]
        if len(spoken) > 1:
            run[spoken[0] : spoken[-1] + 1] = _merged_turns(transcript, run[spoken[0] : spoken[-1] + 1], tools)
        turns += run
    result: list[Entry] = []
    for run in (list(group) for _, group in groupby(turns, is_of_steps)):
        if len(summaries := [entry for entry in run if isinstance(entry, Summary) and is_of_steps(entry)]) > 1:
            whole = _combined(transcript, summaries, [line for one in summaries for line in lines_of(one)], tools)
            run = [whole, *(entry for entry in run if isinstance(entry, Background))]
        result += run
    return result


def _merged_turns(transcript: Transcript, run: list[Entry], tools: bool) -> list[Entry]:
    """Merge everything from one folded message of the user's to another, with the replies between them.

    The replies of a plain chat leave no line: a question brings back what it needs of them.
    """
    summaries = [entry for entry in run if isinstance(entry, Summary)]
    carried = any(summary.carrier for summary in summaries)
    spoken: list[SummaryLine] = []
    done: list[SummaryLine] = [] if carried else spoken
    replies = set()
    for entry in run:
        if isinstance(entry, Summary):
            (spoken if entry.speaker in ("user", "system") else done).extend(lines_of(entry))
        elif carried and is_reply(entry, transcript) and (step := transcript.step_at(entry.index)) not in replies:
            replies.add(step)
            done += lines_on(transcript, [step], with_results=False)
    words = new_summary(transcript, range(summaries[0].start, summaries[-1].end), "user", spoken, tools)
    deeds = [_combined(transcript, summaries, done, tools)] if carried else []
    return [words, *deeds, *(entry for entry in run if isinstance(entry, Background))]


def _combined(transcript: Transcript, parts: Sequence[Summary], lines: list[SummaryLine], tools: bool) -> Summary:
    """One summary of the agent's steps in place of several. It keeps their first carrier, and their note on gaps."""
    carrier, span = next((part.carrier for part in parts if part.carrier), 0), range(parts[0].start, parts[-1].end)
    whole = new_summary(transcript, span, "tool" if carrier else "agent", lines, tools, carrier)
    return _with_gaps(whole) if any(part.has_gaps for part in parts) else whole
