"""Turns a layout into native messages."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import is_not
from typing import Any, Literal, NamedTuple

from ctxfold.engine.arrival.images import ASKED_FOR, restored_images
from ctxfold.history.layout.entries import (
    EMPTIED,
    Entry,
    Frame,
    Layout,
    Recalled,
    ShortReply,
    Shown,
    Summary,
    WorkingSet,
    Written,
)
from ctxfold.history.layout.tally import is_reply, is_step_part, tally
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Dialect, Edit
from ctxfold.view import Host

# The id of a call is no label, and one that gives a verdict would give it on the summary.
_OUTPUT_LABEL = re.compile(
    r"\s*(Call id: \S+\n)?\s*(<)?(?:((?:tool.)?(?:output|observation|result|response))[>:])?", re.I
)


class _Recipe(NamedTuple):
    """How to make one message. The messages themselves are made anew for each call, since hosts write into them."""

    source: int | tuple[str, str]
    """A message of the history, or the role and text of a new one."""
    edit: Edit | None = None
    keeps: Literal["all", "words", "results"] = "all"
    joined: tuple["Edit | _Recipe", ...] = ()


class _Plan(NamedTuple):
    parts: tuple[tuple[Entry, ...], ...] = ()
    """For each message of the view, its entries. The first makes it, and the others join it."""
    indexes: tuple[int, ...] = ()
    """For each, the message of the history that it is, unless it has a recipe."""
    recipes: tuple[tuple[int, _Recipe], ...] = ()
    unsettled: int | None = None
    """The first message that the next fold is likely to change."""


def rendered(
    layout: Layout,
    preamble: str,
    transcript: Transcript,
    natives: Sequence[Any],
    dialect: Dialect[Any],
    host: Host,
    origins: list[tuple[Sequence[Entry], Any]] | None = None,
) -> list[Any]:
    """For a trace, `origins` gets each message after the entries that made it; None if they left nothing of it."""
    plan = _plan(layout, transcript)
    messages = [*map(natives.__getitem__, plan.indexes)]
    for place, recipe in plan.recipes:
        messages[place] = _made(recipe, natives, dialect)
    if origins is not None:
        origins += zip(plan.parts, messages, strict=True)
    if moved := _moved_breakpoints(layout, transcript):
        for place, parts in enumerate(plan.parts):
            if marks := [moved[part] for part in parts if part in moved]:
                messages[place] = dialect.with_breakpoint(messages[place], marks[-1])
    messages = [*filter(partial(is_not, None), messages)]
    if not preamble or host.memory_in == "caller":
        return messages
    lead = transcript.prompt_end
    if host.memory_in == "system" and lead and transcript.messages[0].text:
        messages[0] = dialect.edit(messages[0], Edit(append=preamble))
    else:
        messages.insert(0 if host.memory_in == "system" else lead, dialect.message(host.memory_in, preamble))
    return messages


def settled_end(layout: Layout, transcript: Transcript, view_length: int) -> tuple[int, ...]:
    """The view's last message that the next fold is likely to leave alone, once there has been a fold."""
    plan = _plan(layout, transcript)
    place = plan.unsettled if layout.folded_at else None
    while place and len(plan.parts[place - 1]) == 1 and isinstance(plan.parts[place - 1][0], Frame):
        place -= 1
    return (min(place, view_length) - 1,) if place else ()


def _made(recipe: _Recipe, natives: Sequence[Any], dialect: Dialect[Any]) -> Any:
    source, edit, keeps, joined = recipe
    message = natives[source] if isinstance(source, int) else dialect.message(*source)
    if edit and message is not None:  # None held only another model's reasoning
        if keeps != "all":
            message = dialect.without_results(message) if keeps == "words" else dialect.only_results(message)
        message = dialect.edit(message, edit)
    for part in joined:
        if isinstance(part, Edit):
            message = dialect.edit(message, part)
        else:
            message = dialect.joined(message, _made(part, natives, dialect))
    return message


def _plan(layout: Layout, transcript: Transcript) -> _Plan:
    def add(known: _Plan, more: Sequence[Entry]) -> _Plan:
        parts, kept = list(known.parts), len(known.parts)
        for entry in more:
            if parts and not isinstance(entry, Frame) and entry.joined:
                parts[-1] += (entry,)
                kept = min(kept, len(parts) - 1)
            else:
                parts.append((entry,))
            if isinstance(entry, Shown):
                parts += [(Shown(index, results=((0, ASKED_FOR),)),) for index in entry.screenshots]
        indexes, recipes, unsettled = known.indexes[:kept], known.recipes, known.unsettled
        if recipes and recipes[-1][0] == kept:
            recipes = recipes[:-1]
        new = [*enumerate((_recipe(own, transcript) for own in parts[kept:]), kept)]
        indexes += tuple([one.source if isinstance(one.source, int) else 0 for _, one in new])
        recipes += tuple([(place, one) for place, one in new if one != _Recipe(indexes[place])])
        if unsettled is None:
            unsettled = next((place for place, _ in new if _is_unsettled(parts[place], transcript)), None)
        return _Plan(tuple(parts), indexes, recipes, unsettled)

    return transcript.index.total("plan", layout.entries, _Plan(), add)


def _is_unsettled(parts: Sequence[Entry], transcript: Transcript) -> bool:
    is_evidence = is_step_part(parts[0], transcript) and not is_reply(parts[0], transcript)
    return is_evidence or any(isinstance(part, WorkingSet) for part in parts)


def _recipe(parts: Sequence[Entry], transcript: Transcript) -> _Recipe:
    first, *rest = parts
    carried = [part.text for part in rest if isinstance(part, Written) and _is_tool_data(part)]
    if isinstance(first, Shown):
        if carried:
            last, texts = transcript.exchanges_at(first.index)[-1], dict(first.results)
            texts[last.slot] = "\n\n".join([texts.get(last.slot, last.result.text), *carried])
            first = replace(first, results=tuple(texts.items()))
        recipe = _shown(first, transcript)
    elif isinstance(first, Frame):
        recipe = _frame(first, "\n\n".join(carried), transcript)
    elif isinstance(first, ShortReply):
        edit = Edit(text=first.text, drop_thinking=first.without_thinking)
        recipe = _Recipe(("assistant", first.text)) if first.plain else _Recipe(first.index, edit)
    else:
        recipe = _Recipe(("system" if isinstance(first, Summary) and first.speaker == "system" else "user", first.text))
    joined = [
        Edit(append=part.text) if isinstance(part, Written) else _shown(part, transcript)
        for part in rest
        if not (isinstance(part, Frame) or _is_tool_data(part))
    ]
    return recipe._replace(joined=tuple(joined)) if joined else recipe


def _is_tool_data(entry: Entry) -> bool:
    if isinstance(entry, Recalled):
        return entry.is_data
    return isinstance(entry, WorkingSet) or (isinstance(entry, Summary) and entry.speaker == "tool")


def _shown(entry: Shown, transcript: Transcript) -> _Recipe:
    if entry.is_untouched:
        return _Recipe(entry.index)
    added = f"{entry.memory}\n\n{entry.reminder}" if entry.memory and entry.reminder else entry.memory + entry.reminder
    if entry.words_only:
        return _Recipe(entry.index, Edit(append=added), "words")
    texts = dict(entry.results)
    if transcript.messages[entry.index].role == "user":  # its result, if any, is a text-protocol one
        return _Recipe(entry.index, Edit({}, texts.get(0), added, drop_images=entry.without_images))
    images = restored_images(transcript, entry.index, entry.images) if entry.images else {}
    return _Recipe(entry.index, Edit(texts, None, added, entry.without_thinking, entry.without_images, images))


def _frame(entry: Frame, carried: str, transcript: Transcript) -> _Recipe:
    message = transcript.messages[entry.index]
    if message.role == "assistant":
        return _Recipe(entry.index, Edit(drop_thinking=True) if entry.without_thinking else None)
    if message.role == "user":
        return _Recipe(entry.index, Edit(text=_as_output("\n".join([*entry.outcomes, carried]), like=message.text)))
    texts = list(entry.outcomes) or [*[EMPTIED] * (len(message.results) - 1), "" if carried else EMPTIED]
    texts[-1] = "\n".join(filter(None, [texts[-1], carried]))
    edit = Edit(dict(enumerate(texts)), drop_images=any(block.is_image for block in message.blocks))
    return _Recipe(entry.index, edit, "results" if message.text or message.opaque else "all")


def _as_output(text: str, like: str) -> str:
    """Where results come as user messages, only their label tells them from the user's words. A label that
    may be a verdict, such as `TimeoutError:`, gives way to a neutral one."""
    call, is_tag, label = found.groups("") if (found := _OUTPUT_LABEL.match(like)) else ("", "", "")
    label = label or ("output" if is_tag else "Observation")
    return f"{call}<{label}>\n{text}\n</{label}>" if is_tag else f"{call}{label}: {text}"


def _moved_breakpoints(layout: Layout, transcript: Transcript) -> dict[Entry, Mapping[str, Any]]:
    """A client's breakpoint on a folded message moves to the summary."""
    folded = range(transcript.prompt_end, tally(transcript, layout.entries).noted if transcript.marked else 0)
    marked = {index: transcript.messages[index].breakpoints for index in transcript.marked if index in folded}
    if not marked:
        return {}
    summaries = [entry for entry in layout.entries if isinstance(entry, Summary)]
    whole = {
        entry.index
        for entry in layout.entries
        if isinstance(entry, Frame)
        or (isinstance(entry, Shown) and not entry.words_only)
        or (isinstance(entry, ShortReply) and not entry.plain)
    }
    # One that stayed on a frame serves as well, and a second might put a longer lifetime after a shorter.
    kept = whole & marked.keys()
    return {
        block: values[-1]
        for index, values in marked.items()
        if index not in whole
        for block in [block for block in summaries if block.start <= index < block.end][:1]
        if not any(block.start <= other < block.end for other in kept)
    }
