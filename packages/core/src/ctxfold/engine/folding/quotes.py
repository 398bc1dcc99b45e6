"""Choose which of the user's folded statements stay in view as quotes, because they may have to hold for good.

Everything else comes back when a question calls for it. Statements of one kind go strictly by age, so none outlives a
later one that corrects it in other words, and each stays only with what the index says that it needs.
"""

import re
import statistics
from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from itertools import groupby, islice

from ctxfold.engine.folding.block import SummaryLine, label_of
from ctxfold.history.layout.tally import QUOTE
from ctxfold.history.transcript.search import NEWS, index_of
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.text import signs
from ctxfold.text.markers import quoted
from ctxfold.text.pack import pack
from ctxfold.text.passages import Kind, introduces
from ctxfold.text.terms import terms_of

PASTE = 1_000  # tokens

_LABEL_TOKENS = 9
_OPENING = 150  # tokens of the first request
_ONE_LINE = 80  # characters
_ECHO = 160
_FOR_NEWS = 0.6  # of the allowance
_LONGEST_LIST = 12
_LISTED: tuple[Kind, ...] = ("item", "code", "table")
_LABEL = re.compile(r"(?:User|System|Agent|You)\b[^\n]{0,90}?\((?:[us]\d\w*|turn \d+)\): ")


def is_quote(line: SummaryLine) -> bool:
    return line.weight >= QUOTE and _LABEL.match(line.text) is not None


class Statements:
    def __init__(self, transcript: Transcript, folded: Collection[int]) -> None:
        """`folded` holds the user's messages that are out of view."""
        self._transcript, self._folded = transcript, folded
        end = max(transcript.tail_start(), max(folded, default=0) + 1)
        self._index = index_of(transcript, end)
        self._count = self._index.count_said(end)
        self._said = self._index.said[: self._count]
        self._novelty = cache(partial(self._index.novelty, count=self._count))
        self._last = max(folded, default=0)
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
            holds_news = partial(self._holds_news, least=least)
            news = added(filter(holds_news, own), allowance * _FOR_NEWS)
            if any(at not in news for at in islice(filter(holds_news, own[::-1]), 1)):
                break
            kept = news
        return self._written([at for at in kept if self._size(at)], tools)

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
        return is_inside and self._transcript.messages[index].text_tokens > PASTE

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
        return self._novelty(place) > NEWS / 2 if said.is_marked else said.is_statement and self._holds_news(place)

    def _holds_news(self, place: int, least: float = NEWS) -> bool:
        return self._novelty(place) > least

    def _written(self, places: list[int], tools: bool) -> dict[int, list[SummaryLine]]:
        lines: dict[int, list[SummaryLine]] = {}
        for index, group in groupby(places, key=lambda at: self._said[at].index):
            text, owner = self._index.quote(list(group)), min(at for at in self._folded if at >= index)
            label = label_of(self._transcript, index, tools)
            line = SummaryLine(f"{label}: {quoted(text, len(text) + 1)}", QUOTE + index)
            lines.setdefault(owner, []).append(line)
        return lines
