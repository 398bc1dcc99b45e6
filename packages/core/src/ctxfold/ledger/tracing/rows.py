"""Sets a call's history beside its view, row by row.

Texts are read back from the messages that went out. Reasons and sizes come from the layout's entries that made those
messages, so the rows add up to the call's report.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxfold.caches import remembered
from ctxfold.history.actions.action import OWN_TOOLS
from ctxfold.history.layout.entries import (
    PAGED,
    Background,
    Entry,
    Frame,
    Recalled,
    Shown,
    Summary,
    WorkingSet,
    Written,
)
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.ledger.entry import CallFacts
from ctxfold.providers.dialects import Dialect, Message
from ctxfold.providers.dialects.tools import name_of
from ctxfold.report import Report
from ctxfold.text import tokens

Parts = tuple[tuple[str, str], ...]

_LABELS = {Summary: "summary", WorkingSet: "excerpts", Recalled: "recalled passages", Background: "memory"}
_CAUSES = {PAGED: "budget", "superseded": "superseded"}
_LONGEST_SUBJECT = 200


class TracedMessage(NamedTuple):
    """A message as a person reads it, or a text that ctxfold joined to one. It is stored once, under its key."""

    key: str
    role: str
    parts: Parts
    """Each has a label, such as "call c1 read", and a text. What the speaker says has no label."""
    tokens: int
    title: str = ""
    """A line for each result: the tool, and the file, command or query that it was given."""


class Reason(NamedTuple):
    kind: str
    saved: int
    """Tokens; negative for what is added."""
    filter: str = ""


_IGNORED = Reason("ignored", 0)


class Row(NamedTuple):
    number: int
    """Of its first message in the history, from 1. 0 for the system prompt, the tools and what ctxfold adds."""
    history: tuple[TracedMessage, ...]
    view: tuple[TracedMessage, ...]
    reasons: tuple[Reason, ...] = ()


@dataclass(frozen=True)
class Capture:
    """All that a request pays for tracing: the work is left to the ledger's thread."""

    facts: CallFacts | None
    """None after a fault, and where the provider holds the history."""
    report: Report
    budget: int | None
    dialect: Dialect[Any]
    messages: Sequence[Any]
    tools: Sequence[Mapping[str, Any]]
    preamble: str
    """The index of deferred tools, then the opening memory."""

    def rows(self) -> list[Row]:
        if (facts := self.facts) is None:
            return [Row(0, (), (one,), (Reason("unknown", 0),)) for one in self.read(self.messages)]
        system = _text("system prompt", facts.system)
        history, memory = _history(facts.transcript), ""
        if self.report.observed:
            rows = [Row(number, (one,), (one,)) for number, one in enumerate(history, 1)]
        else:
            rows, memory = list(self._message_rows(facts, history)), facts.layout.preamble
        if compactions := [number for number, one in enumerate(facts.transcript.messages, 1) if one.is_compaction]:
            unread = range(facts.transcript.prompt_end + 1, compactions[-1])
            rows = [one._replace(reasons=(*one.reasons, _IGNORED)) if one.number in unread else one for one in rows]
        if briefing := _text("briefing", memory):
            rows.insert(facts.transcript.prompt_end, _whole(0, (), briefing, "briefing"))
        rows = [Row(0, system, system), *rows] if system else rows
        return [*self._tool_rows(facts, rows, self.preamble.removesuffix(memory).strip()), *rows]

    def read(self, natives: Sequence[Any]) -> list[TracedMessage]:
        return [_traced(one.role, parts_of(one), one.tokens) for one in map(self.dialect.read, natives)]

    def figures(self) -> dict[str, Any]:
        held = self.report.tokens_before + self.report.unbilled
        return {**self.report.as_metadata(), "tokens_before": held, "model": self.report.model, "budget": self.budget}

    def _tool_rows(self, facts: CallFacts, others: Sequence[Row], index: str) -> Iterator[Row]:
        """The report has no figure for the tools in the view, so theirs is what the other rows leave of its total."""
        (given, _), (sent, waiting) = (_listed(tools, facts.transcript) for tools in (facts.tools, self.tools))
        sent += (("index, in the system prompt", index),) if index else ()
        after = self.report.tokens_after - sum(one.tokens for row in others for one in row.view)
        history = (_traced("tools", given, facts.tool_tokens + self.report.deferred),) if given else ()
        if sent != given:
            yield _whole(0, history, (_traced("tools", sent, after),), "deferred" if self.report.deferred else "tools")
        elif given:
            yield Row(0, history, history)
        if waiting:
            yield _whole(0, (), (_traced("deferred tools", waiting, 0),), "waiting")

    def _message_rows(self, facts: CallFacts, history: Sequence[TracedMessage]) -> Iterator[Row]:
        """A message that is shown has a row. All that lies between two of them is one fold, on both sides."""
        folded: list[tuple[Entry, TracedMessage]] = []
        added: list[Row] = []
        done = 0

        def until(end: int) -> Iterator[Row]:
            if folded or done < end:
                kind = "fold" if any(isinstance(entry, Summary) for entry, _ in folded) else "shortened"
                view = tuple(seen for _, seen in folded)
                yield _whole(done + 1 if done < end else 0, history[done:end], view, kind if view else "withheld")
            yield from added
            folded.clear()
            added.clear()

        for entry, seen in (one for origin in facts.origins or () for one in self._pieces(facts, history, *origin)):
            if isinstance(entry, Recalled | Background):
                added.append(_whole(0, (), (seen,), "recalled" if isinstance(entry, Recalled) else "memory"))
            elif not isinstance(entry, Shown) or entry.words_only:
                folded.append((entry, seen))
            elif entry.index < done:  # a screenshot that the model asked to see again; its request counts the tokens
                added.append(_whole(0, (), (_traced(seen.role, seen.parts, 0),), "restored"))
            else:
                yield from until(entry.index)
                held, done = history[entry.index], entry.index + 1
                yield Row(done, (held,), (seen,), _reasons(entry, facts.transcript, held, seen))
        yield from until(len(history))

    def _pieces(
        self, facts: CallFacts, history: Sequence[TracedMessage], entries: Sequence[Entry], native: Any
    ) -> list[tuple[Entry, TracedMessage]]:
        """One message of the view, taken apart into what each entry put there. `native` is None if nothing was left."""
        first, transcript = entries[0], facts.transcript
        is_alone = len(entries) == 1
        if is_alone and isinstance(first, Shown) and first.is_untouched and native is facts.natives[first.index]:
            return [(first, history[first.index])]
        message = Message("assistant") if native is None else self.dialect.read(native)
        rest, pieces = list(parts_of(message)), list[tuple[Entry, TracedMessage]]()
        for entry in reversed(entries):
            size, label = entry.size(transcript), _LABELS.get(type(entry), "")
            if isinstance(entry, Shown) and entry.memory:
                memory = _traced(message.role, _taken(rest, "memory", entry.memory), entry.memory_tokens)
                pieces.append((Background(entry.memory), memory))
                size -= entry.memory_tokens
            if entry is first:
                title = history[entry.index].title if isinstance(entry, Shown | Frame) else ""
                parts = tuple((name or label, text) for name, text in rest)
                pieces.append((entry, _traced(message.role, parts, size, title)))
            else:
                text = entry.text if isinstance(entry, Written) else transcript.messages[entry.index].text
                pieces.append((entry, _traced(message.role, _taken(rest, label, text), size)))
        return pieces[::-1]


def keys(side: Sequence[TracedMessage]) -> tuple[str, ...]:
    return tuple(one.key for one in side)


def parts_of(message: Message) -> Parts:
    parts = [("reasoning", text) for text in (message.thinking, message.reasoning or None) if text is not None]
    parts += [("speaker", message.name)] if message.name else []
    for result in message.results:
        parts.append((f"{'error' if result.is_error else 'result'} {result.call_id}".strip(), result.text))
        parts += [(block.kind, block.text) for block in result.attached]
    parts += [("", message.text)] if message.text else []
    parts += [(block.kind, block.text) for block in message.opaque]
    return (*parts, *((f"call {call.id} {call.name}", call.arguments) for call in message.calls))


def _taken(parts: list[tuple[str, str]], label: str, text: str) -> Parts:
    """Remove a text that was joined to the end of one of `parts`, and return it under its own label."""
    for at, (name, whole) in reversed(list(enumerate(parts))) if text else ():
        before, found, after = whole.rpartition(text)
        if found:
            # Where results come as user messages, the tag that closes one follows our text.
            tag = after if after.startswith("\n</") and after.count("\n") == 1 else ""
            left = before.removesuffix("\n").removesuffix("\n") + after.removeprefix(tag)
            parts[at : at + 1] = [(name, left)] if name or left else []
            return ((label, text + tag),)
    return ()


def _history(transcript: Transcript) -> tuple[TracedMessage, ...]:
    def add(known: tuple[TracedMessage, ...], more: Sequence[Message]) -> tuple[TracedMessage, ...]:
        titled = ((one, _title(transcript, index)) for index, one in enumerate(more, len(known)))
        return (*known, *(_traced(one.role, parts_of(one), one.tokens, title) for one, title in titled))

    return transcript.index.total("passages", transcript.messages, (), add)


def _title(transcript: Transcript, index: int) -> str:
    exchanges = transcript.exchanges_at(index)
    about = ((one, ", ".join(one.paths) or one.command or one.query or ", ".join(one.given_paths)) for one in exchanges)
    return "\n".join(" ".join([one.call.name, *subject[:_LONGEST_SUBJECT].split()]) for one, subject in about)


def _reasons(entry: Shown, transcript: Transcript, held: TracedMessage, seen: TracedMessage) -> tuple[Reason, ...]:
    message = transcript.messages[entry.index]
    calls = message.calls or ([one.call for one in transcript.exchanges_at(entry.index)] if message.results else ())
    ours = (Reason("round", 0),) if any(call.name in OWN_TOOLS for call in calls) else ()
    if seen.key == held.key:
        return ours
    sizes = Counter[tuple[str, str]]()
    for name, size in entry.causes:
        sizes[(_CAUSES[name], "") if name in _CAUSES else ("filtered", name)] += size
    # A layout that an earlier release stored has no causes.
    sizes["screenshot" if entry.without_images else "smaller", ""] = entry.filtered - sizes.total()
    sizes["reference", ""] = entry.deduplicated
    sizes["restored", ""], sizes["reminder", ""] = -entry.added, -entry.reminder_tokens
    sizes["reasoning", ""] = message.thinking_tokens if entry.without_thinking else 0
    reasons = [Reason(kind, size, name) for (kind, name), size in sizes.items() if size]
    # Two edits are made outside the layout: deferral renames calls, and routing drops another model's reasoning.
    lacking = {name.partition(" ")[0] for name, _ in set(held.parts) - set(seen.parts)}
    outside = "handed over" if "reasoning" in lacking else "renamed" if "call" in lacking else "changed"
    return (*ours, *(reasons or [Reason(outside, 0)]))


def _whole(number: int, history: Sequence[TracedMessage], view: tuple[TracedMessage, ...], kind: str) -> Row:
    """A row with one reason for all of its difference."""
    saved = sum(one.tokens for one in history) - sum(one.tokens for one in view)
    return Row(number, tuple(history), view, (Reason(kind, saved),))


def _listed(tools: Sequence[Mapping[str, Any]], transcript: Transcript) -> tuple[Parts, Parts]:
    """The schemas in view, and those that the provider's tool search has yet to load."""
    blocks = (block for one in transcript.messages for block in one.blocks if block.nature == "needed")
    loaded = {line for block in blocks for line in block.text.splitlines()}
    shown, waiting = list[tuple[str, str]](), list[tuple[str, str]]()
    for tool in tools:
        side = waiting if tool.get("defer_loading") and name_of(tool) not in loaded else shown
        side.append((name_of(tool) or "", json.dumps(tool, ensure_ascii=False, default=str)))
    return tuple(shown), tuple(waiting)


def _text(label: str, text: str) -> tuple[TracedMessage, ...]:
    return (_traced("system", ((label, text),), tokens.count_remembered(text)),) if text else ()


@remembered(megabytes=64)
def _traced(role: str, parts: Parts, size: int, title: str = "") -> TracedMessage:
    """A view's edited messages are read anew for each call, and hashing them again would be slow."""
    body = role, parts, size, title
    return TracedMessage(hashlib.sha256(json.dumps(body).encode()).hexdigest()[:20], *body)
