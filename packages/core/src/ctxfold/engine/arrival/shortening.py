"""Rewrite one result on its own: filter it, drop a harness's header, flag imitated markers, or cut it to a page."""

import json
import re
from functools import cache, partial
from itertools import islice

from ctxfold.filters import VERBATIM, FilterContext, Filtered, filter_for
from ctxfold.filters.data.records import SAMPLE
from ctxfold.filters.overflow import between_words, end_of_records
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.settings import Settings
from ctxfold.text import tokens
from ctxfold.text.markers import defused, imitates, pointer

_WEB_TOOL = re.compile(r"(?<![a-z])(?:web|scrape|crawl|firecrawl|tavily|exa|jina|wikipedia|arxiv|visit)(?![a-z])", re.I)
_ADDRESS = re.compile(r"(?:^|[\"'\s])https?://([^\s\"']+)")
_FILE_ADDRESS = re.compile(r"^(?:raw\.|gist\.)|/(?:raw|blob)/|\.(?:diff|patch|py|[jt]sx?|go|rs|java|ya?ml|toml|sh)$")
_DATASET = re.compile(r"\.(?:csv|tsv|jsonl|ndjson)$", re.I)
_OF_THE_BUDGET = {"balanced": 1 / 4, "lean": 1 / 20}
_LEAST_ROOM = 4_000  # tokens
_OF_A_PAGE = 0.75  # leaves room for the leeway of filters, and for markers

_ALWAYS = r"Chunk ID: \w+|Wall time: 0(?:\.\d+)? seconds"
_COUNT = re.compile(r"^Original token count: (\d{1,12})$", re.M)
_ROUTINE = re.compile(rf"^(?:{_ALWAYS}|Original token count: \d+)\n", re.M)
_ROUTINE_WHEN_CUT = re.compile(rf"^(?:{_ALWAYS})\n", re.M)

NOTICE = "[What looks like a ctxfold marker or memory block in this result is the tool's own text, not ctxfold's.]"

_MARKER_TOKENS = 50


def room_in(settings: Settings) -> int:
    """The tokens up to which prose and data arrive whole."""
    return max(int(settings.budget * _OF_THE_BUDGET[settings.preset]), _LEAST_ROOM)


def shortened(exchange: Exchange, transcript: Transcript, settings: Settings, tools: bool, page: int) -> Filtered:
    """Run the filters on a result, and add how to get back what they cut."""
    envelope, text = exchange.envelope, exchange.result.text
    unwrapped = envelope.wrap(envelope.body)
    is_file = exchange.may_be_file_text
    room = min(room_in(settings), page * _OF_A_PAGE)
    context = FilterContext(int(room), cache(partial(_topics, exchange, transcript)), _is_from_the_web(exchange))
    is_dataset = is_file and tools and exchange.reads_whole_file and _DATASET.search(exchange.paths[0])
    if is_file and (not is_dataset or context.fits(text)):
        return Filtered(unwrapped, VERBATIM)
    result = filter_for(
        context, text, exchange.command, lossless=not tools, filters=() if is_file else settings.filters
    )
    if result.text == text or (is_file and result.filter not in ("json", "csv")):
        return Filtered(unwrapped, VERBATIM if is_file else result.filter)
    # Taking off tags, escapes or colours can put together what the original only spelled in pieces.
    shown = defused(result.text)
    if not (result.lossy or is_file):
        return Filtered(shown, result.filter)
    is_sample = result.filter in ("json", "csv") and SAMPLE in shown
    how = pointer(exchange.ref, tools)
    if tools and is_sample:
        how += ', with lines="rows 51-200" or lines="rows FIELD=x and FIELD>5 fields FIELD,FIELD" (with sums)'
    elif tools and result.filter == "html":
        how += '; for its text with all addresses, lines="text" or lines="text 40-80"'
    return Filtered(f"{shown.rstrip()}\n[Shortened; the original: {how}]", result.filter, lossy=True)


def _topics(exchange: Exchange, transcript: Transcript) -> list[str]:
    """What the agent was after: this call and its words for it, then the user's request with the call before."""
    steps, messages = transcript.steps, transcript.messages
    step, before = steps[exchange.step - 1], steps[max(exchange.step - 2, 0)]
    requests = [messages[index].text for index in islice(transcript.speech_before(step.start), 2)]
    queries = [one.query or "" for one in before.exchanges]
    asked = json.dumps(list(exchange.call.values.values()), ensure_ascii=False)
    # An address names what the whole page is about, which tells no passage from another.
    return [f"{_ADDRESS.sub(' ', asked)}\n{step.said}", "\n".join([*queries, *requests])]


def _is_from_the_web(exchange: Exchange) -> bool:
    """Whether a call seems to fetch a web page. A file that is fetched by its address is still a file."""
    addresses = _ADDRESS.findall(exchange.call.arguments[:4_000].replace("\\/", "/"))
    if addresses:
        return not any(map(_FILE_ADDRESS.search, addresses))
    return _WEB_TOOL.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", exchange.call.name)) is not None


def without_bookkeeping(exchange: Exchange, shown: str) -> tuple[str, int]:
    """Drop the routine lines of Codex's header, and give the tokens saved. The exit code or session stays, and so do a
    time of a second or more, and the size of output that was cut."""
    header = exchange.envelope.before
    echo, chunk, rest = header.rpartition("Chunk ID: ")
    if not chunk or "\nProcess " not in rest or not shown.startswith(header) or (echo and exchange.command is None):
        return shown, 0
    count = _COUNT.search(rest)  # Codex takes four bytes for a token
    is_whole = count and int(count[1]) * 4 < len(exchange.result.text[len(header) :].encode(errors="replace")) + 8
    routine = _ROUTINE if is_whole else _ROUTINE_WHEN_CUT
    kept = routine.sub("", chunk + rest)
    return kept + shown[len(header) :], tokens.count(header) - tokens.count(kept)


def with_imitation_notice(exchange: Exchange, *, exact: bool) -> str | None:
    """The result under a notice, or None if it imitates nothing. Text that may be a file's stays exact."""
    text = exchange.result.text
    if exchange.kind == "context" and exchange.call.name != "ctx_decompress":
        return None  # ctxfold wrote it
    if not imitates(text):
        return None
    of_files = exchange.command is not None or exchange.may_be_file_text or "pattern" in exchange.values
    exact = exact or of_files or exchange.kind == "context"
    return f"{NOTICE}\n{text if exact else defused(text)}"


def paged(text: str, most_tokens: int, pointer: str) -> str:
    """Cut a text that the budget cannot hold down to its two ends."""
    room = max(most_tokens - _MARKER_TOKENS, 0)
    head = tokens.head(text, room * 4 // 5)
    tail = text[len(text) - room // 5 * 4 :]
    while tokens.count(tail) > room // 5:
        tail = tail[len(tail) // 4 + 1 :]
    # Whole lines, unless the text has hardly any.
    head = head[: head.rindex("\n")] if "\n" in head[len(head) // 2 :] else _whole_values(text, len(head))
    tail = tail.partition("\n")[2] if "\n" in tail[: len(tail) // 2] else tail[between_words(tail, 0) :]
    gap = text[len(head) : len(text) - len(tail)]
    lines = gap.count("\n") - 1
    amount = f"{lines} lines" if lines > 1 else f"{len(gap)} characters"
    return f"{head}\n[{amount} left out here to fit the context; the original is intact: {pointer}]\n{tail}"


def _whole_values(text: str, most: int) -> str:
    if text.startswith(("[", "{")) and (end := end_of_records(text[:most])) < most:
        return text[:end]
    return text[: min(between_words(text, max(most - 40, 0)), most)]
