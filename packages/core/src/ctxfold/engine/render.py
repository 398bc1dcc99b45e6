"""Turns a layout into native messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctxfold.dialects import Dialect, Edit
from ctxfold.layout.entries import Entry, Layout, Shown, Summary
from ctxfold.transcript.transcript import Transcript
from ctxfold.view import Host

_MOST_BREAKPOINTS = 4


def rendered(
    layout: Layout, transcript: Transcript, natives: Sequence[Any], dialect: Dialect[Any], host: Host
) -> list[Any]:
    breakpoints = _breakpoints(layout, transcript, host)

    def native(entry: Entry) -> Any:
        if isinstance(entry, Shown):
            return _shown(entry, transcript, natives[entry.index], dialect)
        message = dialect.message("user", entry.text)
        return dialect.with_breakpoint(message, breakpoints[entry]) if entry in breakpoints else message

    plan: tuple[Entry | int, ...] = ()
    plan = transcript.running.total("plan", layout.entries, plan, _planned)
    built = (natives[item] if isinstance(item, int) else native(item) for item in plan)
    messages = [message for message in built if message is not None]
    if not layout.preamble or host.memory_in == "caller":
        return messages
    lead = transcript.prompt_end
    if host.memory_in == "system" and lead and transcript.messages[0].text:
        messages[0] = dialect.edit(messages[0], Edit(append=layout.preamble))
    else:
        messages.insert(0 if host.memory_in == "system" else lead, dialect.message(host.memory_in, layout.preamble))
    return messages


def _planned(known: tuple[Entry | int, ...], more: Sequence[Entry]) -> tuple[Entry | int, ...]:
    """A message that passes through untouched is only its index."""
    return (*known, *(entry.index if isinstance(entry, Shown) and entry.is_untouched else entry for entry in more))


def _shown(entry: Shown, transcript: Transcript, native: Any, dialect: Dialect[Any]) -> Any:
    if native is None:  # it held only another model's reasoning
        return None
    message = transcript.messages[entry.index]
    added = "\n\n".join(filter(None, [entry.memory, entry.reminder]))
    if entry.words_only:
        return dialect.edit(dialect.without_results(native), Edit(append=added))
    if message.role == "user":  # its result, if any, is a text-protocol one
        return dialect.edit(native, Edit(text=dict(entry.results).get(0), append=added))
    return dialect.edit(native, Edit(dict(entry.results), append=added, drop_thinking=entry.without_thinking))


def _breakpoints(layout: Layout, transcript: Transcript, host: Host) -> dict[Entry, Mapping[str, Any]]:
    """A client's breakpoint on a folded message moves to the notes. If one is spare, the newest notes get it,
    since that is where the next fold's prompt parts from this one."""
    marked = {index: transcript.messages[index].breakpoints for index in transcript.marked}
    notes = [entry for entry in layout.entries if isinstance(entry, Summary)] if marked else []
    if not notes:
        return {}
    whole = {entry.index for entry in layout.entries if isinstance(entry, Shown) and not entry.words_only}
    moved: dict[Entry, Mapping[str, Any]] = {
        block: values[-1]
        for index, values in marked.items()
        if index not in whole
        for block in [block for block in notes if block.start <= index < block.end][:1]
    }
    used = len(host.breakpoints) + len(moved) + sum(len(values) for index, values in marked.items() if index in whole)
    # Longer-lived breakpoints must come first, which holds for a copy of the next one.
    following = next((values[0] for index, values in marked.items() if index >= notes[-1].end), None)
    if following and used < _MOST_BREAKPOINTS:
        moved.setdefault(notes[-1], following)
    return moved
