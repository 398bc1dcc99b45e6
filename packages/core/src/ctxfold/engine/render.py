"""Turns a layout into native messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctxfold.dialects import Dialect, Edit
from ctxfold.history.layout import Layout, Notes, Shown
from ctxfold.history.transcript import Transcript
from ctxfold.view import Host

_MOST_BREAKPOINTS = 4


def rendered(
    layout: Layout, transcript: Transcript, natives: Sequence[Any], dialect: Dialect[Any], host: Host
) -> list[Any]:
    breakpoints = _breakpoints(layout, transcript, host)
    messages = []
    for entry in layout.entries:
        if isinstance(entry, Shown):
            message = _shown(entry, transcript, natives[entry.index], dialect)
        else:
            message = dialect.message("user", entry.text)
            if isinstance(entry, Notes) and entry in breakpoints:
                message = dialect.with_breakpoint(message, breakpoints[entry])
        if message is not None:
            messages.append(message)
    if not layout.preamble or host.memory_in == "caller":
        return messages
    lead = next((at for at, message in enumerate(transcript.messages) if message.role != "system"), len(messages))
    if host.memory_in == "system" and lead and transcript.messages[0].text:
        messages[0] = dialect.edit(messages[0], Edit(append=layout.preamble))
    else:
        messages.insert(0 if host.memory_in == "system" else lead, dialect.message(host.memory_in, layout.preamble))
    return messages


def _shown(entry: Shown, transcript: Transcript, native: Any, dialect: Dialect[Any]) -> Any:
    if native is None:  # it held only another model's reasoning
        return None
    message = transcript.messages[entry.index]
    added = "\n\n".join(filter(None, [entry.memory, entry.reminder]))
    if entry.words_only:
        return dialect.message("user", "\n\n".join(filter(None, [message.text, added])))
    if not (entry.results or added or entry.without_thinking):
        return native
    if message.role == "user":  # its result, if any, is a text-protocol one
        return dialect.edit(native, Edit(text=dict(entry.results).get(0), append=added))
    return dialect.edit(native, Edit(dict(entry.results), append=added, drop_thinking=entry.without_thinking))


def _breakpoints(layout: Layout, transcript: Transcript, host: Host) -> dict[Notes, Mapping[str, Any]]:
    """A client's breakpoint on a folded message moves to the notes. If one is spare, the newest notes get it,
    since that is where the next fold's prompt parts from this one."""
    notes = [entry for entry in layout.entries if isinstance(entry, Notes)]
    marked = (
        {index: message.breakpoints for index, message in enumerate(transcript.messages) if message.breakpoints}
        if notes
        else {}
    )
    if not marked:
        return {}
    whole = {entry.index for entry in layout.entries if isinstance(entry, Shown) and not entry.words_only}
    moved = {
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
