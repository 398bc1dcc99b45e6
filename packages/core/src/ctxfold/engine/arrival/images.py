"""Show the images of what `ctx_decompress` restores beside its answer, which is only text."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from ctxfold.history.actions.context_tools import Decompress
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.references import parts_of
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects.model import Opaque

ASKED_FOR = "[The old screenshot that you asked for]"

_REF = re.compile(r"\b[rsu]\d[\w.-]*")


def images_within(transcript: Transcript, answer: Exchange, page_tokens: int) -> list[Opaque]:
    """The images that an answer is shown with. The first is shown even if it exceeds a page."""
    images = _images_for(answer, transcript)
    sizes = list(accumulate(image.tokens for image in images))
    return images[: max(bisect_right(sizes, page_tokens - answer.result.tokens), 1)]


def restored_images(transcript: Transcript, index: int, counts: Iterable[tuple[int, int]]) -> dict[int, list[Opaque]]:
    answers = {exchange.slot: exchange for exchange in transcript.exchanges_at(index)}
    return {slot: _images_for(answers[slot], transcript)[:count] for slot, count in counts}


def messages_asked_for(transcript: Transcript, index: int) -> list[int]:
    """The user messages that a step fetches back, if `index` is its last result. Their images can follow it."""
    if transcript.messages[index].role != "tool" or not (number := transcript.step_number(index)):
        return []
    step, asked = transcript.steps[number - 1], set[int]()
    for answer in step.exchanges if index == step.end - 1 else ():
        if (found := _address_in(answer, transcript)) and not found[4]:
            before = int(found[2]) - (found[1] == "u")
            if 1 <= before < number:
                asked.update(range(transcript.steps[before - 1].start, transcript.steps[before].start))
    # A second copy of a cache breakpoint could be one too many.
    return [at for at in sorted(asked) if transcript.messages[at].role == "user" and at not in transcript.marked]


def _address_in(answer: Exchange, transcript: Transcript) -> re.Match[str] | None:
    if answer.call.name != Decompress.name or answer.result.text.startswith("Error"):
        return None
    ref = _REF.search(str(answer.call.values.get("ref")).lower())
    is_first_page = str(answer.call.values.get("page") or 1) == "1"
    return parts_of(transcript, ref[0]) if ref and is_first_page else None


def _images_for(answer: Exchange, transcript: Transcript) -> list[Opaque]:
    """The images that an answer restores. Only those from results count, since the provider takes them there."""
    found = _address_in(answer, transcript)
    if not found or found[1] == "u":
        return []
    first, last = sorted((int(found[2]), int(found[4] or found[2])))
    steps = transcript.steps[max(first - 1, 0) : min(last, answer.step - 1)]
    exchanges = [exchange for step in steps for exchange in step.exchanges]
    if found[1] == "r" and not found[4]:
        exchanges = exchanges[int(found[3] or 1) - 1 :][:1]
    return [block for exchange in exchanges for block in exchange.result.attached if block.is_image]
