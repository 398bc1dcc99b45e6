"""Choose the filters for an output, and hold them to the rules that all of them share."""

import logging
import math
import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import entry_points

from ctxfold.filters import VERBATIM, Filter, FilterContext, Filtered, overflow, terminal
from ctxfold.filters.data import csv_data, html_page, json_data, web_page, xml_data
from ctxfold.filters.lines import diagnostics, embedded, git, installs, listings, logs, repeats, tables, testruns, trees
from ctxfold.filters.output import Output
from ctxfold.history.actions import files
from ctxfold.history.actions.envelope import SURROGATE, unwrap
from ctxfold.history.actions.intent import Intent
from ctxfold.history.actions.shell.reads import SEARCHERS

logger = logging.getLogger("ctxfold")

PARSE_LIMIT = 2_000_000
"""Past this many characters an output is not taken apart: it gets its head, tail and error lines."""
LINE_LIMIT = 100_000
"""The same in lines, since each line costs time however short it is."""

_WINDOW = 200  # lines; `tail -n 5000` is no longer a choice of what to see
_NARROW = 48_000  # characters
_SHORT_TAIL = 40
_WORTH_A_REFERENCE = 150  # characters; the caller adds a line to whatever is lossy
_WORTH_A_CHANGE = 40
_LINE_BREAK = 3  # characters more than its own, since it takes a token
_HTTP_HEADERS = re.compile(r"(?:HTTP/[\d.]+ \d{3}.*\n(?:[\w-]+:.*\n)*+\r?\n)+")

# The filters for lines, each of which says whether it recognised some. Those that hold code come first, to put it out
# of the others' reach.
_LAYOUTS = (
    ("diff", git.compact_diff),
    ("diff", git.seal_other_hunks),
    ("search", listings.tighten_headed_hits),
    ("search", listings.group_hits),
    ("progress", terminal.settle),
    ("git", git.compact),
    ("listing", listings.compact),
)
_CUTS = (
    ("tests", testruns.drop_passes),
    ("install", installs.drop_chatter),
    ("json", embedded.compact_json),
    ("yaml", embedded.join_yaml_strings),
    ("diagnostics", diagnostics.drop_system_notes),
    ("diagnostics", diagnostics.group),
    ("table", tables.compact),
    ("repeats", repeats.collapse_cycles),
    ("log", logs.collapse),
    ("traceback", repeats.drop_library_frames),
    ("repeats", repeats.drop_reprints),
)


def dispatch(
    text: str, command: str | None, *, lossless: bool, filters: Sequence[Filter], context: FilterContext
) -> Filtered:
    try:
        envelope = unwrap(text)
        body, first_line = envelope.body, envelope.first_line
        result = _from_users_filters(body, command, filters)
        result = result or _built_in(body, Intent(command, body), context, lossless=lossless, first_line=first_line)
    except Exception:
        logger.warning("Output could not be filtered and was passed through", exc_info=True)
        return Filtered(text)
    if result.filter == VERBATIM:
        return Filtered(text, VERBATIM)
    wrapped = envelope.wrap(result.text)
    worth = _WORTH_A_REFERENCE if result.lossy else _WORTH_A_CHANGE
    saved = len(text) - len(wrapped) + _LINE_BREAK * (text.count("\n") - wrapped.count("\n"))
    if len(wrapped) >= len(text) or saved < worth or (SURROGATE.search(wrapped) and not SURROGATE.search(text)):
        return Filtered(text, result.filter)
    return Filtered(wrapped, result.filter or "plain", result.lossy)


def _built_in(body: str, intent: Intent, context: FilterContext, *, lossless: bool, first_line: int | None) -> Filtered:
    unchanged = Filtered(body, VERBATIM)
    if not lossless and overflow.is_binary(body):
        return Filtered(overflow.without_bytes(body, PARSE_LIMIT), "binary", lossy=True)
    lines = body.count("\n") if len(body) <= _NARROW else math.inf
    narrowed = (intent.windowed or intent.tailed) and lines <= _WINDOW
    narrowed |= intent.selected and len(body) <= _NARROW
    if (intent.file_text and (narrowed or not intent.file_kind)) or terminal.is_word_diff(body[:PARSE_LIMIT], intent):
        return unchanged
    if len(body) > PARSE_LIMIT or body.count("\n") > LINE_LIMIT:
        if lossless or files.has_gutter(body):
            return Filtered(body)
        return Filtered(overflow.skim(body, first_line), "overflow", lossy=True)

    plain = body if terminal.escapes_are_content(body, intent) else terminal.strip_escapes(body)
    if (printed := testruns.go_test_output(plain)) and not narrowed:
        result = _built_in(printed, Intent(""), context, lossless=lossless, first_line=None)
        return Filtered(f"[the output in Go's test events]\n{result.text}", "tests", lossy=True)
    headers = found[0] if (found := _HTTP_HEADERS.match(plain)) else ""
    output = Output(plain, intent, context, lossless or narrowed, first_line)
    if document := _document(output.with_text(plain.removeprefix(headers)) if headers else output):
        return Filtered(headers + document.text, document.filter, document.lossy)
    if not intent.file_text and (tree := trees.compact(plain)):
        return Filtered(tree, "snapshot")
    if _is_prose(output):
        text = plain if output.fits or output.lossless else web_page.shortened(plain, context, first_line)
        return Filtered(text, "page", lossy=text != plain)
    if (intent.file_kind == "data" and not logs.is_log(output.lines)) or _is_file_text(output):
        return unchanged
    only_layout = narrowed and (intent.selected or intent.windowed or lines <= _SHORT_TAIL)
    for name, family in _LAYOUTS if only_layout else _LAYOUTS + _CUTS:
        if family(output):
            output.families += (name,)
    recognised = [name for name in output.families if name != "progress"] or output.families
    fallback = "overflow" if overflow.trim(output) else None
    text = output.render()
    if only_layout and text == body:
        return unchanged
    return Filtered(text, recognised[0] if recognised else fallback, output.lossy)


def _document(output: Output) -> Filtered | None:
    for compact in (json_data.compact, html_page.to_text, xml_data.compact, csv_data.compact):
        if result := compact(output):
            if output.intent.file_kind == "data" and not result.lossy and result.text != output.text:
                # A file is exact while there is room for it.
                is_exact = output.lossless or output.fits
                return Filtered(output.text, VERBATIM) if is_exact else Filtered(result.text, result.filter, lossy=True)
            rest = output.with_text(result.text)
            if result.filter == "xml" and overflow.trim(rest):
                return Filtered(rest.render(), result.filter, lossy=True)
            return result
    return None


def _is_prose(output: Output) -> bool:
    """Whether it is a fetched page or long prose, which is cut by what it says and not line by line."""
    if output.intent.shell or not (output.context.is_fetched or (not output.fits and web_page.is_prose(output.text))):
        return False
    text = output.text
    is_code = "\n@@ -" in text or files.has_gutter(text) or (files.is_source(text) and not files.is_markdown(text))
    return not (is_code or logs.is_log(output.lines))


def _is_file_text(output: Output) -> bool:
    if output.intent.runs(*SEARCHERS, "git diff", "git show", "git log") or listings.has_headed_hits(output):
        return False
    if files.has_gutter(output.text):
        return True
    if testruns.is_test_command(output.intent):
        return False
    return files.is_source(output.text) or (files.is_markdown(output.text) and not output.overflows())


def _from_users_filters(text: str, command: str | None, filters: Sequence[Filter]) -> Filtered | None:
    """The answer of the first given or installed filter that has one. One that fails is logged and passed over."""
    for name, function in [*((getattr(given, "__name__", "custom"), given) for given in filters), *_installed()]:
        try:
            answer = function(text, command)
        except Exception:
            logger.warning("Output filter %s failed and was skipped", name, exc_info=True)
            continue
        if isinstance(answer, str):
            return Filtered(answer, name, lossy=True)
        if answer is not None:
            logger.warning("Output filter %s returned %s, not a string or None", name, type(answer).__name__)
    return None


@cache
def _installed() -> list[tuple[str, Filter]]:
    loaded = []
    for entry in sorted(entry_points(group="ctxfold.filters"), key=lambda entry: entry.name):
        try:
            loaded.append((entry.name, entry.load()))
        except Exception:
            logger.warning("Output filter %s could not be loaded", entry.name, exc_info=True)
    return loaded
