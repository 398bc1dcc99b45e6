"""A conversation's traced calls, from the store or from a replay, worded alike for the terminal and the page."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from ctxfold.cli.reports.document import joined, moment
from ctxfold.ledger.tracing.recorder import changes
from ctxfold.ledger.tracing.rows import Reason, Row, TracedMessage
from ctxfold.providers.dialects import Json
from ctxfold.store.traces import TraceBook, Traced

_Item = TypeVar("_Item")
_REASONS = {
    "filtered": "Filtered",
    "budget": "Cut to fit the budget",
    "superseded": "Superseded by a later result",
    "screenshot": "Old screenshot removed",
    "smaller": "Shortened",
    "reference": "Repeat, replaced by a reference",
    "fold": "Folded",
    "shortened": "Reply shortened",
    "withheld": "Left out",
    "added": "Added by ctxfold",
    "restored": "Folded text brought back, or a notice added",
    "recalled": "Folded passages that bear on the user's message",
    "briefing": "Notes, project files and what was learnt",
    "memory": "Memory added",
    "reminder": "Reminder added",
    "reasoning": "Reasoning removed, since a fold voided its signature",
    "handed over": "Reasoning removed, since routing chose another model",
    "tools": "Context tools added",
    "waiting": "Left to the provider's tool search, which shows a schema when the model asks",
    "renamed": "A deferred tool's call, in the form in which the model made it",
    "ignored": "The provider ignores this, since it compacted the conversation later",
    "deferred": "Tool schemas deferred until the model asks for them",
    "round": "Round with the context tools, which a proxy hides from its client",
    "changed": "Changed",
    "unknown": "Sent; the history was not traced",
}
_FOLDS = {
    "budget": "the budget forced it",
    "requested": "the model asked",
    "cold cache": "the cache was cold anyway",
    "more room": "a higher limit gave text back",
    "saving": "it pays for itself",
}
_LOSSES = {"fold", "shortened", "withheld", "budget", "superseded", "deferred", "reasoning", "handed over"}

PIECE = r"[:,{}[\]]|[^\s:,{}[\]]+"
GAP = r"(?:(?:[^\S\n]|\\{1,2}[nrt]|\n(?: *\d+[→\t])?)+|(?!(?<![:,{}[\]])(?![:,{}[\]])))"
"""Between two pieces of a phrase: white space, also escaped, and a line's number. Beside JSON's signs, also nothing."""
VERDICTS = {
    "sent": "Sent",
    "partly": "Sent, but some of what held it was folded or shortened",
    "hidden": "Sent only where the provider may keep it from the model",
    "reworded": "Not sent in these words: a filter rewrote or cut what held it",
    "withheld": "Not sent, though the history held it",
    "absent": "In neither the history nor the view",
}


class Explained(NamedTuple):
    row: Row
    reasons: Sequence[tuple[str, str, int]]
    """Each has its kind, its wording and the tokens that it saves."""
    since: int
    """The first call that had this row."""

    @property
    def heading(self) -> str:
        number, history, view, _ = self.row
        if len(history) > 1:
            return f"Messages {number}-{number + len(history) - 1}"
        if number:
            return joined(" · ", f"Message {number}", *history[0].title.split("\n"))
        first = (history or view)[0]
        label = "" if first.role.endswith("tools") or not first.parts else first.parts[0][0]
        return (label or first.role).capitalize()

    @property
    def verdicts(self) -> tuple[str, str]:
        """For a phrase that its view holds, and for one that only its history does."""
        kinds = {one.kind for one in self.row.reasons}
        return "hidden" if kinds & {"waiting", "ignored"} else "sent", "withheld" if kinds & _LOSSES else "reworded"


class TracedCall(NamedTuple):
    number: int
    at: float | None
    facts: Json
    length: int
    changed: Mapping[int, int]
    """The rows that differ from the call before: for each position, the place in `Inspected.rows`."""
    reply: Sequence[TracedMessage]

    @property
    def events(self) -> str:
        facts = self.facts
        return joined(
            ", ",
            {"observed": "observed", "held_out": "held out"}.get(facts["mode"]),
            facts.get("fold") and f"fold ({facts['fold']})",
            facts.get("round") and "context-tool round",
            facts.get("lost") and f"{facts['lost']:,} tokens that no tool can fetch back",
            facts.get("over_budget") and "over budget",
            facts.get("failed") and f"fault: {facts['failed']}",
        )

    def remarks(self) -> Iterator[str]:
        facts = self.facts
        billed = facts.get("usage") and "billed {:,} in ({:,} cached), {:,} out".format(*facts["usage"])
        yield joined(" · ", facts["model"], self.at and f"{moment(self.at)} UTC", billed, facts["id"])
        budget, counted, lacking = map(facts.get, ("budget", "counted", "unrecorded"))
        if lacking:
            yield (
                f"The budget is {budget:,} tokens. The provider would count about {counted:,}, of which the "
                f"recording lacks {lacking:,}, such as the client's system prompt and tools."
            )
        elif budget and facts.get("over_budget"):
            yield f"The budget is {budget:,} tokens, as the provider counts them. Nothing more may be cut."
        if "filters" in facts:
            yield "An earlier release traced this call. Its texts are exact, but it may have paired them wrongly."


class Inspected:
    def __init__(self, name: str) -> None:
        self.name = name
        self.calls: list[TracedCall] = []
        self.rows: list[Explained] = []
        """Of all the calls, each once."""
        self._last: Sequence[Row] = ()
        self._places: dict[Row, int] = {}

    def add(self, at: float | None, facts: Json, rows: Sequence[Row], reply: Sequence[TracedMessage]) -> None:
        number, changed = len(self.calls) + 1, {}
        for position, row in changes(self._last, rows).items():
            changed[position] = self._places.setdefault(row, len(self.rows))
            if changed[position] == len(self.rows):
                reasons = [(one.kind, _worded(one, facts.get("fold")), one.saved) for one in row.reasons]
                self.rows.append(Explained(row, reasons, number))
        self.calls.append(TracedCall(number, at, facts, len(rows), changed, reply))
        self._last = rows

    def by_call(self, items: Sequence[_Item]) -> Iterator[list[_Item]]:
        """For each call, those of `items` that stand where its rows stand in `rows`."""
        places: dict[int, int] = {}
        for call in self.calls:
            places.update(call.changed)
            yield [items[places[position]] for position in range(call.length)]


class Search:
    """Looks for a phrase in any case and spacing, also as JSON would escape it. page.js does the same."""

    def __init__(self, phrase: str) -> None:
        def spellings(char: str) -> str:
            escaped = json.dumps(char)[1:-1]
            nested = re.escape(escaped).replace("\\\\", "\\\\{1,3}")  # JSON within JSON doubles each backslash
            return re.escape(char) if escaped == char else f"(?:{nested}|{re.escape(char)})"

        self.pattern = re.compile(GAP.join("".join(map(spellings, one)) for one in re.findall(PIECE, phrase)), re.I)
        self._count = cache(lambda one: sum(len(self.pattern.findall(_as_sent(*part))) for part in one.parts))

    def finds(self, one: TracedMessage) -> bool:
        return bool(self._count(one) or self.pattern.search(one.title))

    def excerpts(self, text: str) -> list[str]:
        """Each match, with what stands near it on its lines."""
        spans = (match.span() for match in self.pattern.finditer(text))
        around = ((text[max(start - 80, 0) : start], text[start:end], text[end : end + 80]) for start, end in spans)
        return [before.rpartition("\n")[2] + match + after.partition("\n")[0] for before, match, after in around]

    def verdicts(self, inspected: Inspected) -> Iterator[str]:
        """For each call, a key of `VERDICTS`."""

        def in_row(one: Explained) -> str:
            held, sent = (sum(map(self._count, side)) for side in (one.row.history, one.row.view))
            kept, lost = one.verdicts
            is_lost = sent < held or (lost == "withheld" and any(self.pattern.search(m.title) for m in one.row.history))
            return ("partly" if is_lost and kept == "sent" else kept) if sent else lost if is_lost else "absent"

        for found in map(set, inspected.by_call(list(map(in_row, inspected.rows)))):
            best = next(one for one in VERDICTS if one in found or one == "absent")
            yield "partly" if best == "sent" and found - {"sent", "absent"} else best


def _as_sent(label: str, text: str) -> str:
    """A call's label holds its id and its tool's name. Other labels are only ours."""
    return f"{label.removeprefix('call ')} {text}" if label.startswith("call ") else text


def from_store(book: TraceBook, traced: Traced) -> Inspected:
    stored = book.calls_of(traced)
    wanted = {key for *_, body in stored for row in body["rows"] for key in (*row[2], *row[3])}
    wanted.update(key for *_, body in stored for key in body["reply"])
    messages = {}
    for key, text in book.bodies(traced, list(wanted)):
        role, parts, *rest = json.loads(text)
        messages[key] = TracedMessage(key, role, tuple(map(tuple, parts)), *rest)

    def found(side: Sequence[str]) -> tuple[TracedMessage, ...]:
        return tuple(messages.get(key) or TracedMessage(key, "expired", (), 0) for key in side)

    inspected = Inspected(traced.conversation)
    sheets: dict[str, list[Row]] = {"": []}
    for id, at, body in stored:
        parent, length, dumps, reply = (body.pop(name) for name in ("parent", "length", "rows", "reply"))
        if parent not in sheets:  # its chain is being expired
            continue
        rows = dict(enumerate(sheets.pop(parent) if parent else ()))
        for place, number, history, view, reasons in dumps:
            rows[place] = Row(number, found(history), found(view), tuple(Reason(*one) for one in reasons))
        sheets[id] = [rows[place] for place in range(length)]
        inspected.add(at, body | {"id": id}, sheets[id], found(reply))
    return inspected


def _worded(reason: Reason, fold: str | None) -> str:
    """`fold` is why the call folded at which the row first appeared."""
    text = _REASONS.get(reason.kind, reason.kind) + (f" ({reason.filter})" if reason.filter else "")
    return f"{text}: {_FOLDS.get(fold, fold)}" if fold and reason.kind in ("fold", "shortened", "withheld") else text
