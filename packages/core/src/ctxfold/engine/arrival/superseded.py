"""What a later result has made obsolete: browser snapshots, screenshots, and results of `latest_only` tools."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice

from ctxfold.caches import kept_on_argument
from ctxfold.filters.lines.trees import Statement, readable
from ctxfold.history.actions import browser
from ctxfold.history.actions.action import Action
from ctxfold.history.actions.browser import Tree, trees_in
from ctxfold.history.actions.names import words_of
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.text import tokens
from ctxfold.text.markers import defused
from ctxfold.text.pack import pack
from ctxfold.text.search import Index

_PARTIAL = re.compile(r"- <changed> |- ref=\w+ \[unchanged\]")
_ADDRESS = re.compile(r"^(?:- Page URL: |Current url: |URL: |(?=https?://))(\S+)\s*$", re.M | re.I)
_PAGE_ROOT = re.compile(r"(?:\[\w+\] |uid=\w+ )?RootWebArea\b(?:.{0,2000}? url=['\"]([^'\"]+))?")
_ACTING = re.compile(
    r"navigate|goto|go|open|back|forward|reload|click|tap|type|fill|press|select|hover|drag|scroll|wait|upload"
)
_LOOKING = re.compile(r"snapshot|get|find|query|read|inspect|list|search|extract")
_WHICH_BROWSER = re.compile(r"(?:session|tab|page|browser|context|profile)(?:id|idx|name)?")
_SCREEN_TOOL = re.compile(r"computer|browser|playwright|puppeteer", re.I)
_SCREENSHOT = re.compile(r"screen_?(?:shot|capture)", re.I)

_SHORT = 40  # characters; a line like this may be a label or a value of its neighbour
_OWN = 0.3  # what it counts that the next page lacks a line, beside 1 for the best match of a topic

KEPT_TEXT = 400
"""The most tokens of a page's text that outlive its snapshot."""

_KEPT_SCREENSHOTS = 2  # before an action, and after it
_CAPTION = 300  # characters that a harness may write beside a screenshot
_SMALL = 400  # characters


class Snapshot:
    """The trees in a result, and what is known of how much of which page they show."""

    def __init__(self, action: Action, text: str, trees: list[Tree]) -> None:
        self.text, self.trees = text, trees
        lines, call = text.split("\n"), action.call
        root = _PAGE_ROOT.match(lines[trees[0].start].lstrip())
        stated = _ADDRESS.findall("\n".join(lines[: trees[0].start]))
        self.address = ((root and root[1]) or (stated[-1] if stated else "")).partition("#")[0]
        if action.command is None:
            # What follows an action is the page. What a call asks for by arguments may be any part of it.
            words = words_of(call.name.rpartition("__")[2])
            acts = any(map(_ACTING.fullmatch, words)) and not any(map(_LOOKING.fullmatch, words))
            is_bare = not any(value or type(value) is int for value in call.values.values())  # frame 0 is a part too
            request, asks_for_page = call.arguments, not call.id or is_bare or acts
        else:
            request, asks_for_page = re.split(r"&&|[;\n]", action.command.strip())[-1].strip(), False
        self.request = call.name, request
        self.browser = {key: str(value) for key, value in action.values.items() if _WHICH_BROWSER.fullmatch(key)}
        self.browser["server"] = call.name.rpartition("__")[0]
        self.is_whole = asks_for_page and bool(root or self.address)
        self.has_only_changes = _PARTIAL.search(text) is not None

    def replaces(self, old: "Snapshot") -> bool:
        """Whether this is known to make `old` obsolete. A tree may be of one element or another browser."""
        if self.has_only_changes or any(old.browser.get(key, own) != own for key, own in self.browser.items()):
            return False
        has_moved = "" not in (self.address, old.address) and self.address != old.address
        return self.is_whole or has_moved or self.request == old.request

    def statements(self) -> list[Statement]:
        lines = self.text.split("\n")
        return [one for start, end in self.trees for one in readable(lines[start:end])]


@kept_on_argument
def _snapshot_of(exchange: Exchange) -> Snapshot | None:
    """The browser snapshot in a result. A tree in a file, or one that the model fetched back, is none."""
    trees = trees_in(text := exchange.envelope.body)
    return Snapshot(exchange, text, trees) if trees and exchange.kind not in ("read", "edit", "context") else None


def _quoted_from(page: Sequence[Statement], following: Sequence[Statement], topics: Sequence[str], room: int) -> str:
    """The lines of an old page that best match the topics, in order. They are quoted, as a user message may hold them.

    That the following page has a line too is no reason to drop it: two products may both have five years' warranty.
    """
    if not page or page == following:
        return ""
    # Piece `count + at` is a line with its neighbours. If lines needed each other, a menu would be one piece.
    count = len(page)
    needs = [*_contexts(page), *(_with_neighbours(page, at) for at in range(count))]
    relevance, shared = Index(line.text for line in page).relevance(topics), set(following)
    best = sorted(range(count), key=lambda at: -relevance[at] - _OWN * (page[at] not in shared))
    ranked = (count + at for at in best)
    kept = pack(ranked, lambda at: tokens.count(page[at].text) + 2 if at < count else 0, needs.__getitem__, room, gap=2)
    lines, done = [], 0
    for at in kept[: bisect_left(kept, count)]:
        lines += ["> …"] * (at > done) + [f"> {page[at].text}"]
        done = at + 1
    return "\n".join(lines + ["> …"] * (0 < done < len(page)))


def _contexts(page: Sequence[Statement]) -> Iterator[list[int]]:
    """For each line, the heading that it stands under and the first row of its table."""
    headings: list[int] = []
    table: list[int] = []
    for at, line in enumerate(page):
        while line.level and headings and page[headings[-1]].level >= line.level:
            headings.pop()
        table = (table or [at]) if line.is_row else []
        yield [*headings[-1:], *table]
        headings += [at] * bool(line.level)


def _with_neighbours(page: Sequence[Statement], at: int) -> list[int]:
    line = page[at]
    if line.is_row or line.level:
        return [at]
    before = at > 0 and min(len(line.text), len(page[at - 1].text)) <= _SHORT
    return [*[at - 1] * before, at, *[at + 1] * (len(line.text) <= _SHORT and at + 1 < len(page))]


@dataclass(frozen=True)
class Supersession:
    transcript: Transcript
    latest_only: tuple[str, ...]
    is_protected: Callable[[Exchange], bool]

    def can_expire(self, index: int) -> bool:
        """Whether a later step could make some of this message obsolete."""
        return self.shows_screen(index) or any(map(self._is_perishable, self.transcript.exchanges_at(index)))

    def successor(self, exchange: Exchange) -> Exchange | None:
        """The first result of a later step that is known to take its place."""
        if not self._is_perishable(exchange):
            return None
        later = (one for step in islice(self.transcript.steps, exchange.step, None) for one in step.exchanges)
        if self._is_listed(exchange):
            # A short answer may be a refusal in any wording.
            namesakes = (one for one in later if one.call.name == exchange.call.name)
            return next((one for one in namesakes if self._is_perishable(one) and not one.failed), None)
        old = _snapshot_of(exchange)
        return next((one for one in later if old and (new := _snapshot_of(one)) and new.replaces(old)), None)

    def has_old_screenshots(self, index: int) -> bool:
        if not self.shows_screen(index):
            return False
        exchanges = self.transcript.exchanges_at(index)
        if exchanges and all(map(self._is_listed, exchanges)):
            return all(map(self.successor, exchanges))
        newest = self.transcript.step_number(len(self.transcript.messages) - 1)
        later = filter(self.shows_screen, range(index + 1, len(self.transcript.messages)))
        is_finished = self.transcript.step_number(index) < newest
        return is_finished and len([*islice(later, _KEPT_SCREENSHOTS)]) == _KEPT_SCREENSHOTS

    def remains(self, exchange: Exchange, successor: Exchange, pointer: str) -> str:
        """What stays of a superseded result: a marker and, of a page, some text that the agent may yet compare."""
        old, new = _snapshot_of(exchange), _snapshot_of(successor)
        if old is None or new is None or self._is_listed(exchange):
            return f"[Superseded by a later result of this tool; the original: {pointer}]"
        lines = old.text.split("\n")
        text = defused(_quoted_from(old.statements(), new.statements(), self._topics(exchange), KEPT_TEXT))
        marker = f"[Old snapshot{', of which some text follows' if text else ''}. Whole: {pointer}]"
        for place, (start, end) in reversed(list(enumerate(old.trees))):
            lines[start:end] = ["[Old snapshot]"] if place else [marker, text] if text else [marker]
        return exchange.envelope.wrap("\n".join(lines))

    def _topics(self, exchange: Exchange) -> list[str]:
        """What the agent said and did on seeing the page, why it went there, and what the user asked."""
        transcript = self.transcript
        step, reply = transcript.steps[exchange.step - 1 : exchange.step + 1]
        earlier = transcript.speech_before(step.start)
        return [
            "\n".join([reply.said, *(one.call.arguments for one in reply.exchanges)]),
            "\n".join([step.said, *(transcript.messages[index].text for index in islice(earlier, 2))]),
        ]

    def _is_listed(self, exchange: Exchange) -> bool:
        """Whether its tool is one of `latest_only`."""
        return any(fnmatchcase(exchange.call.name, pattern) for pattern in self.latest_only)

    def may_change(self, exchange: Exchange) -> bool:
        return not (exchange.result.exact or exchange.kind in ("context", "skill") or self.is_protected(exchange))

    def _is_perishable(self, exchange: Exchange) -> bool:
        if self._is_listed(exchange):
            return (len(exchange.result.text) > _SMALL or bool(exchange.result.attached)) and self.may_change(exchange)
        return _snapshot_of(exchange) is not None and self.may_change(exchange)

    def shows_screen(self, index: int) -> bool:
        """Whether a message holds images, all of them screenshots. A picture from a person is never one."""
        transcript = self.transcript
        message = transcript.messages[index]
        if message.role not in ("user", "tool") or not any(block.is_image for block in message.blocks):
            return False
        exchanges = transcript.exchanges_at(index)
        if message.role == "tool":
            sources = [one for one in exchanges if any(block.is_image for block in one.result.attached)]
            return not any(block.is_image for block in message.opaque) and all(map(self._looks_at_screen, sources))
        if exchanges:
            return self._looks_at_screen(exchanges[0])
        # Chat Completions takes no image in a result, so harnesses send it as the next message.
        number = transcript.step_number(index)
        step = transcript.steps[number - 1] if number else None
        if step is None or index != step.end or len(message.text) > _CAPTION:
            return False
        return any(map(self._looks_at_screen, step.exchanges)) if step.exchanges else browser.is_action(step.said)

    def _looks_at_screen(self, exchange: Exchange) -> bool:
        """Whether an image from this call shows a screen, of which only the present state matters. A screenshot of
        something that the call names, such as a design, is no such state."""
        name, arguments = exchange.call.name, exchange.call.arguments
        shoots = bool(_SCREENSHOT.search(name)) and all(isinstance(value, bool) for value in exchange.values.values())
        is_screen = (exchange.kind != "read" if _SCREEN_TOOL.search(name) else shoots) or browser.is_action(arguments)
        return bool(is_screen or _snapshot_of(exchange) or self._is_listed(exchange)) and self.may_change(exchange)
