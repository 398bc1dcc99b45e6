"""Takes old talk out of view once it no longer fits: the user's messages, system messages between them, and replies."""

import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby

from ctxfold.engine.folding.lines import SummaryLine, label_of, quoted_whole
from ctxfold.engine.folding.summary import is_quote, lines_of, new_summary, with_lines
from ctxfold.history.layout.entries import Background, Entry, ShortReply, Shown, Summary
from ctxfold.history.layout.tally import POINTER_TOKENS, QUOTE, SHORTEST_REPLY, is_reply, is_step_part
from ctxfold.history.transcript.search import NEWS, index_of, words_in
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.text import signs
from ctxfold.text.pack import grouped, pack
from ctxfold.text.passages import Kind, introduces
from ctxfold.text.sentences import sentences
from ctxfold.text.terms import terms_of

_PASTE = 1_000  # tokens
_NOTICE = 80
_MOST_NOTICES = 4
_LABEL_TOKENS = 9
_OPENING = 150  # tokens of the first request
_ONE_LINE = 80  # characters
_ECHO = 160
_QUESTION = 120
_FOR_NEWS = 0.6  # of the allowance
_LONGEST_LIST = 12
_LISTED: tuple[Kind, ...] = ("item", "code", "table")


def is_fixed(entry: Shown, transcript: Transcript) -> bool:
    """Whether a message is never folded: the system prompt, a system message of this turn, or an unknown item."""
    message = transcript.messages[entry.index]
    is_old = entry.index >= transcript.prompt_end and transcript.step_number(entry.index) < len(transcript.steps)
    return message.must_stay or (message.role == "system" and not (is_old and message.text))


def evicted(transcript: Transcript, entries: Sequence[Entry], surplus: int, tools: bool) -> list[Entry]:
    """Free about `surplus` tokens: pastes first, then the oldest talk, then the first request. Never the newest."""
    messages = transcript.messages
    shown = (entry for entry in entries if isinstance(entry, Shown))
    spoken = [entry for entry in shown if not (is_fixed(entry, transcript) or is_step_part(entry, transcript))]
    newest = next((index for index in reversed(range(len(messages))) if transcript.is_speech(index)), None)
    notices = _notices(transcript, spoken)
    replies = {
        entry.index: min(entry.size(transcript), SHORTEST_REPLY) + POINTER_TOKENS * isinstance(entry, ShortReply)
        for entry in entries
        if is_reply(entry, transcript)
    }

    def turn(entry: Shown) -> int:
        is_last = transcript.step_number(entry.index) == 0 or entry.index in notices
        return 2 * is_last + (entry.size(transcript) <= _PASTE)

    folded: set[int] = set()
    for entry in sorted((entry for entry in spoken if entry.index != newest), key=turn):
        if surplus <= 0:
            break
        folded.add(entry.index)
        # Merging with its neighbours then saves the reply between them.
        surplus -= entry.size(transcript) - entry.memory_tokens + replies.get(entry.index + 1, 0)
    result: list[Entry] = []
    for one in entries:
        if isinstance(one, Shown) and one.index in folded:
            span, is_system = range(one.index, one.index + 1), messages[one.index].role == "system"
            result.append(new_summary(transcript, span, "system" if is_system else "user", [], tools))
            result += [Background(one.memory, joined=True)] if one.memory else []
        else:
            result.append(one)
    return result


def with_quotes(transcript: Transcript, entries: Sequence[Entry], allowance: int, tools: bool) -> list[Entry]:
    """Choose anew which of the user's folded words the summaries quote."""
    shown = {entry.index for entry in entries if isinstance(entry, Shown)}
    summaries = [entry for entry in entries if isinstance(entry, Summary) and entry.speaker == "user"]
    if not summaries:
        return list(entries)
    hidden = (at for summary in summaries for at in range(summary.start, summary.end) if at not in shown)
    folded = {at for at in hidden if transcript.messages[at].role != "assistant" and words_in(transcript, at)}
    quotes = _Statements(transcript, folded).lines(allowance, tools)
    written: dict[Entry, Entry] = {}
    for summary in summaries:
        lines = [line for at in range(summary.start, summary.end) for line in quotes.pop(at, ())]
        lines += [line for line in lines_of(summary) if not is_quote(line)]
        written[summary] = summary if lines == lines_of(summary) else with_lines(summary, lines)
    return [written.get(entry, entry) for entry in entries]


def _notices(transcript: Transcript, spoken: Sequence[Shown]) -> set[int]:
    """The latest short system messages that differ. No summary may quote one, so they stay whole while they can."""
    messages = transcript.messages
    short = (one.index for one in spoken if messages[one.index].role == "system" and one.size(transcript) <= _NOTICE)
    latest = {signs.shape_of(messages[index].text): index for index in short}
    return set(sorted(latest.values())[-_MOST_NOTICES:])


class _Statements:
    """Chooses which of the user's folded statements stay in view as quotes, because they may have to hold for good.

    Everything else comes back when a question calls for it. Statements of one kind go strictly by age, so none outlives
    a later one that corrects it in other words, and each stays only with what the index says that it needs.
    """

    def __init__(self, transcript: Transcript, folded: Collection[int]) -> None:
        """`folded` holds the user's messages that are out of view."""
        self._transcript, self._folded = transcript, folded
        self._last = max(folded, default=0)
        end = max(transcript.tail_start(), self._last + 1)
        self._index = index_of(transcript, end)
        self._count = self._index.count_said(end)
        self._said = self._index.said[: self._count]
        self._novelty = cache(partial(self._index.novelty, count=self._count))
        replies = [len(step.said) for step in transcript.steps[-1_000:] if not step.exchanges]
        usual = statistics.median(replies or [0])
        self._brief_reply = max(usual / 3, min(usual / 2, _ONE_LINE))

    def lines(self, allowance: int, tools: bool) -> dict[int, list[SummaryLine]]:
        """The quotes that fit the allowance, by the folded message that each belongs to."""
        said = self._said
        own = [at for at in reversed(range(self._count)) if said[at].by_user and said[at].index <= self._last]
        kept = [at for at in own if said[at].index not in self._folded]
        own = [at for at in own if said[at].index in self._folded and not self._is_pasted(at)]
        corrections = sorted((later for at in kept for later in self._index.needs(at, self._count)), reverse=True)

        def added(ranked: Iterable[int], room: float) -> list[int]:
            return pack(ranked, self._size, self._needs, room - sum(map(self._size, kept)), kept=kept, in_order=True)

        kept = added([*self._opening(), *corrections], allowance / 2)
        kept = added(filter(self._was_acknowledged, own), allowance)
        kept = added(filter(self._instructs, own), allowance)
        # Where a user seldom says anything new, all of it can stay. Where that does not fit, it is just talk.
        usual = statistics.median([self._novelty(at) for at in own[:200]] or [0])
        for least in NEWS, min(max(2 * usual, NEWS / 3), NEWS):
            news = added((at for at in own if self._novelty(at) > least), allowance * _FOR_NEWS)
            oldest = next((at for at in reversed(own) if self._novelty(at) > least), None)
            if oldest is not None and oldest not in news:
                break
            kept = news
        lines: dict[int, list[SummaryLine]] = {}
        for index, places in groupby(filter(self._size, kept), key=lambda at: said[at].index):
            text, owner = self._index.quote(list(places)), min(at for at in self._folded if at >= index)
            line = f"{label_of(self._transcript, index, tools)}: {quoted_whole(text)}"
            lines.setdefault(owner, []).append(SummaryLine(line, QUOTE + index))
        return lines

    def _size(self, place: int) -> int:
        said = self._said[place]
        is_shown = (said.by_user and said.index not in self._folded) or said.index > self._last
        return 0 if is_shown else said.tokens + _LABEL_TOKENS

    def _needs(self, place: int) -> list[int]:
        """The passages that must be quoted with this one: those that the index names, and a list that it introduces."""
        if not self._size(place):
            return []
        listed = range(place + 1, min(place + 1 + _LONGEST_LIST, self._count))
        items = [at for at in listed if place in self._said[at].needs and self._said[at].kind in _LISTED]
        is_lead_in = self._said[place].by_user and introduces(self._said[place].text)
        return [*self._index.needs(place, self._count), *(items if is_lead_in else ())]

    def _opening(self) -> Iterator[int]:
        room = _OPENING
        for place, said in enumerate(self._said):
            if room <= 0 or self._transcript.step_number(said.index):
                return
            room -= said.tokens
            yield place

    def _is_pasted(self, place: int) -> bool:
        """Whether a passage is inside a long message. In a paste, the person's own words are at the two ends."""
        index = self._said[place].index
        around = self._said[max(place - 2, 0) : place + 3]
        is_inside = len(around) == 5 and around[0].index == around[-1].index == index
        return is_inside and self._transcript.messages[index].text_tokens > _PASTE

    def _was_acknowledged(self, place: int) -> bool:
        """Whether the agent answered a statement with no action and only a brief reply, or by repeating it."""
        said, transcript = self._said[place], self._transcript
        if not (said.is_statement or said.is_marked):
            return False
        following = transcript.steps[(at := transcript.step_number(said.index)) : at + 1]
        reply = next((step.said for step in following if not step.exchanges), None)
        if reply is None or len(reply) > max(self._brief_reply, _ECHO):
            return False
        words = set(terms_of(reply))
        echoes = not signs.asks(reply) and any(2 * len(words.intersection(one)) >= len(one) > 1 for one in said.claims)
        return (len(reply) <= self._brief_reply or echoes) and self._instructs(place)

    def _instructs(self, place: int) -> bool:
        said = self._said[place]
        return (said.is_marked or said.is_statement) and self._novelty(place) > (NEWS / 2 if said.is_marked else NEWS)


def shortened(
    transcript: Transcript, entries: Sequence[Entry], allowance: int, target: int, stays: Callable[[Step], bool]
) -> list[Entry]:
    """If replies take more than `allowance` tokens, shorten the oldest until about `target` are left.

    Any paragraph may depend on one before it or be taken back by one after it, so a reply stays whole or goes whole.
    Each leaves an assistant message, since it stands between the user's.
    """
    steps: dict[Entry, Step] = {one: transcript.step_at(one.index) for one in entries if is_reply(one, transcript)}
    replies = grouped((step, entry) for entry, step in steps.items())
    sizes = {step: sum(part.size(transcript) for part in parts) for step, parts in replies.items()}
    total = sum(max(size - SHORTEST_REPLY, 0) for size in sizes.values())
    if total <= allowance:
        return list(entries)

    def may_go(step: Step) -> bool:
        is_greeting = step.start == transcript.prompt_end  # no message before it could say that it was shortened
        return not (is_greeting or stays(step) or isinstance(replies[step][0], ShortReply))

    for spares_options, enough in (True, target), (False, allowance):
        for step in replies:
            if total <= enough or not may_go(step):
                continue
            answers = transcript.messages[step.end : step.end + 1] if spares_options else ()
            if sizes[step] > POINTER_TOKENS and not any(signs.picks_an_option(answer.text) for answer in answers):
                reply = _reply(transcript, step)
                if (saving := sizes[step] - reply.size(transcript)) > POINTER_TOKENS:
                    replies[step], total = [reply], total - saving
    # A reply that is too short to be worth it, or was spared, still goes with a later one that may take it back.
    gone: set[int] = set()
    for step in reversed(replies):
        if gone and may_go(step) and not gone.isdisjoint(_correcting(transcript, step)):
            replies[step] = [_reply(transcript, step)]
        if isinstance(replies[step][0], ShortReply):
            gone.update(range(step.start, step.end))
    return [new for entry in entries for new in (replies.pop(steps[entry], []) if entry in steps else [entry])]


def _correcting(transcript: Transcript, step: Step) -> list[int]:
    """The later messages that may take back what the agent said in a step."""
    index = index_of(transcript, transcript.tail_start())
    own = index.said[index.count_said(step.start) : index.count_said(step.end)]
    return [index.said[later].index for said in own for later in said.corrections]


def _reply(transcript: Transcript, step: Step) -> ShortReply:
    """What stands in for a reply. At the end of a tool loop it keeps its reasoning, which a provider may want back."""
    message = transcript.messages[step.end - 1]
    has_reasoning = bool(message.reasoning) or message.thinking is not None
    is_simple = step.end - step.start == 1 and bool(message.text) and not (message.opaque or message.calls)
    plain = not is_simple or (has_reasoning and transcript.messages[step.start - 1].role != "tool")
    # A closing question states nothing, and tells what the user's next message answers.
    last = sentences(step.said[-2 * _QUESTION :])[1:][-1:]
    text = " ".join(["…", *(one for one in last if len(one) <= _QUESTION and signs.only_asks(one))])
    return ShortReply(text, step.end - 1, plain, without_thinking=message.thinking is not None)
