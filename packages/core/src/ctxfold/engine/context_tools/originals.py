"""`ctx_search` finds originals by their words, and `ctx_decompress` gives the one behind a reference, or a part of it.

The history is never changed, so it is the store of originals: `r14` is the result of step 14 (`r14.2` its second),
`s14` or `s12-31` whole steps, and `u14` what the user said before step 14.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ctxfold.engine.context_tools.rows import Unanswerable, numbers_in, page_of, rows_of
from ctxfold.filters import terminal
from ctxfold.filters.data import html_page
from ctxfold.filters.overflow import end_of_records
from ctxfold.history.actions.context_tools import Decompress
from ctxfold.history.actions.envelope import unwrap
from ctxfold.history.layout.entries import Layout, Summary
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.prose import labelled, written_out
from ctxfold.history.transcript.references import leading_to, of_steps, parts_of
from ctxfold.history.transcript.search import index_of
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.store.originals import REF
from ctxfold.text import tokens
from ctxfold.text.markers import defused
from ctxfold.text.search import Query, terms_in

_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:([-:,–]|\.\.|to)\s*+(\d{0,9})\s*)?")
_TEXT = re.compile(rf"\s*text\b({_RANGE.pattern})?", re.I)
_NO_RANGE = f"Error: lines must be one range. Call ctx_decompress like this: {Decompress.example}"
_MOST_HITS = 8
_CANDIDATES = 40
_LINES_PER_HIT = 3
_GOOD_MATCH = 0.6


class _Text(NamedTuple):
    ref: str
    label: str
    text: str
    exchange: Exchange | None = None


def decompress(asked: Decompress, transcript: Transcript, stored: Callable[[str], str | None], page: int) -> str:
    ref = asked.ref.strip(" \"'[]").lower().removeprefix("ref").lstrip(" =")
    original = stored(ref) if REF.fullmatch(ref) else _original_of(transcript, ref)
    if original is None:
        raise Unanswerable(
            f"nothing in this conversation has the ref {asked.ref[:40]!r}. Do not retry it. Refs look like "
            f"r14, s12-31 or u3, up to step {len(transcript.steps)}. Use ctx_search, or run the original call again."
        )
    wanted = asked.lines
    if wanted and not _RANGE.fullmatch(wanted):
        body = (original.envelope if isinstance(original, Exchange) else unwrap(original)).body
        if not (as_text := _TEXT.fullmatch(wanted)):
            return rows_of(body, wanted, asked.page, page) or _NO_RANGE
        original, wanted = html_page.text_of(terminal.strip_escapes(body)) or body, as_text[1]
    if not (bounds := _RANGE.fullmatch(wanted or "")):
        return _page(original if isinstance(original, str) else original.whole_text, asked.page, page)
    lines = _numbered(original)
    first, last = lines[0][0], lines[-1][0]
    numbers = numbers_in(bounds, last)
    if len(lines) == 1 and numbers[-1] > first and (rows := rows_of(lines[0][1], bounds[0], asked.page, page)):
        return rows  # the model saw one record to a line
    if not (chosen := [line for number, line in lines if number in numbers]):
        raise Unanswerable(f"{ref} has lines {first}-{last}. Ask for a range among those.")
    return _page("\n".join(chosen), asked.page, page)


def _original_of(transcript: Transcript, ref: str) -> Exchange | str | None:
    match, steps = parts_of(transcript, ref), transcript.steps
    if match is None:
        return None
    first, last = sorted((int(match[2]), int(match[4] or match[2])))
    if match[1] == "u" and 1 <= first <= len(steps) + 1:
        parts = (part for index in leading_to(transcript, first) for part in labelled(transcript, index))
        spoken = [(own, label, text) for own, label, text in parts if own.startswith("u")]
        has_others = any(label != f"user {own}" for own, label, _ in spoken)  # a named speaker, or the system
        return "\n\n".join(f"[{label}]\n" * has_others + text for _, label, text in spoken) or None
    if not 1 <= first <= len(steps):
        return None
    if match[1] == "r" and not match[4]:
        exchanges, place = steps[first - 1].exchanges, int(match[3] or 1)
        return exchanges[place - 1] if 1 <= place <= len(exchanges) else None
    return written_out(transcript, steps[first - 2].end if first > 1 else 0, steps[min(last, len(steps)) - 1].end)


def _numbered(original: Exchange | str) -> list[tuple[int, str]]:
    """The lines, with the file's own numbers where the original is a read of one file."""
    if isinstance(original, str) or original.result.attached:
        return list(enumerate((original if isinstance(original, str) else original.whole_text).split("\n"), 1))
    lines = original.body_lines()
    if original.kind == "read" and len(original.paths) == 1:
        own = [(number, line) for number, line in zip(lines.numbers, lines.raw, strict=True) if number is not None]
        if len(own) > 0.8 * len(lines.raw):
            return own
    return list(enumerate(lines.raw, original.envelope.first_line or 1))


def _page(text: str, wanted: int, size: int) -> str:
    def fitting(start: int) -> int:
        part = tokens.head(text[start : start + size * 8], size) or text[start : start + 1]
        if start + len(part) == len(text):
            return len(part)
        if "\n" in part[len(part) // 2 :]:
            return part.rindex("\n") + 1
        return end_of_records(part) if is_data else len(part)

    is_data = text.lstrip().startswith(("[", "{"))
    start, end = page_of(wanted, len(text), fitting)
    if end == len(text):
        return text[start:] or "(empty)"
    more = f"For more, repeat with page={wanted + 1}."
    return f"{text[start:end]}\n[Page {wanted} ends here, at {end * 100 // len(text)}%. {more}]"


def search(query: str, transcript: Transcript, layout: Layout) -> str:
    texts = list(_texts(transcript, layout, _likely(query, transcript)))
    asked = Query(query, [text.text for text in texts])
    scores = {place: asked.weight(roots) for place, roots in enumerate(asked.held) if roots}
    if not scores:
        return "Nothing in this conversation matches. Try other keywords, or run the original call again."
    best = sorted(scores, key=lambda place: (-scores[place], -place))[:_CANDIDATES]
    hits = [(*_best_lines(texts[place], asked, transcript), place) for place in best]
    hits.sort(key=lambda hit: (-hit[0] - scores[hit[2]], -hit[2]))
    shown: dict[str, str] = {}
    for _, lines, place in hits:
        shown.setdefault(lines, f"{texts[place].ref}, {texts[place].label}:\n{lines}")
    heading = "Best matches; ctx_decompress gives more by ref and lines."
    return "\n".join([heading, *list(shown.values())[:_MOST_HITS]])


def _likely(query: str, transcript: Transcript) -> Iterable[int]:
    """The messages worth reading closely: all of them if none matches well, as a word may be part of a longer one."""
    messages, terms = transcript.messages, terms_in(query)
    end = transcript.steps[-1].start if transcript.steps else 0
    index = index_of(transcript, end, with_results=True)
    said, results = index.search_said(terms, end), index.search_results(terms, end)
    if max(said.coverage.max(initial=0), results.coverage.max(initial=0)) < _GOOD_MATCH:
        return range(len(messages))
    unread = min(end, transcript.steps[max(transcript.step_number(index.results_end) - 1, 0)].start)
    found = {at for at, message in enumerate(messages) if at >= unread or message.role == "system"}
    found.update(index.said[at].index for at in said.best(_CANDIDATES))
    for exchange in (index.results[at] for at in results.best(_CANDIDATES)):
        found.update(range(transcript.steps[exchange.step - 1].start, exchange.index + 1))
    return sorted(found)


def _texts(transcript: Transcript, layout: Layout, places: Iterable[int]) -> Iterator[_Text]:
    for entry in layout.entries:
        if isinstance(entry, Summary) and (steps := transcript.steps_in(entry.start, entry.end)):
            yield _Text(of_steps(transcript, steps[0].number, steps[-1].number), "notes", entry.text)
    for index in places:
        results = {exchange.ref: exchange for exchange in transcript.exchanges_at(index)}
        for ref, label, text in labelled(transcript, index):
            exchange = results.get(ref)
            if exchange is None and not label.startswith(("call of ctx_search", "call of ctx_decompress")):
                yield _Text(ref, label.partition(",")[0].removesuffix(f" {ref}"), text)
            elif exchange and not exchange.call.name.startswith("ctx_"):
                yield _Text(ref, "result", text, exchange)


def _best_lines(text: _Text, asked: Query, transcript: Transcript) -> tuple[float, str]:
    # One reference stands for all that was said between two steps, and its lines are counted as a whole.
    above = str(_original_of(transcript, text.ref)).partition(text.text)[0].count("\n") if text.ref[0] == "u" else 0
    lines = [(above + number, line) for number, line in _numbered(text.exchange or text.text)]
    top = asked.best(lines, _LINES_PER_HIT)
    shown = [f"  from {text.exchange.described(100)}"] if text.exchange else []
    for score, number, _, snippet in sorted(top, key=lambda passage: (passage.line, passage.start)):
        if score >= top[0].score / 2:
            shown.append(f"  line {number}: {snippet}" if text.exchange or text.ref[0] == "u" else f"  {snippet}")
    return top[0].score if top else 0.0, defused("\n".join(shown))
