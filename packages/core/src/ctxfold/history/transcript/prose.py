"""Part of a history as plain text, for a model to read."""

from collections.abc import Iterator

from ctxfold.history.transcript import references
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Call
from ctxfold.providers.dialects.model import with_blocks
from ctxfold.text.markers import one_line


def written_out(transcript: Transcript, start: int, end: int, longest: int | None = None) -> str:
    """Each text is exact, unless `longest` is given in characters. It is then for a summarizer, whose answer is stored
    under a hash that leaves out system text, so it has none."""
    indexes = (index for index in range(start, end) if longest is None or transcript.messages[index].role != "system")
    parts = (part for index in indexes for part in labelled(transcript, index))
    return "\n".join(f"[{label}]\n{_clipped(text, longest)}" for _, label, text in parts)


def labelled(transcript: Transcript, index: int) -> Iterator[tuple[str, str, str]]:
    """The texts of one message, each with its reference and a label. The system prompt has none."""
    message, step = transcript.messages[index], transcript.step_number(index)
    exchanges = transcript.exchanges_at(index)
    for exchange in exchanges:
        yield exchange.ref, f"result {exchange.ref}", exchange.whole_text
    text = with_blocks(message.text, message.opaque)
    named = f" {one_line(message.name, 64)}" if message.name else ""
    if message.role == "assistant":
        ref = references.of_steps(transcript, step)
        if text:
            yield ref, f"assistant{named}, step {step}", text
        for call in message.calls:
            yield ref, f"call of {call.name}{named and f' by{named}'}, step {step}", _arguments(call)
    elif text and index >= transcript.prompt_end and not (message.role == "user" and exchanges):
        ref = references.of_speech(transcript, step + 1)
        yield ref, f"{'system' if message.role == 'system' else 'user'}{named} {ref}", text


def _arguments(call: Call) -> str:
    """Unescaped, so that text which the agent wrote can be copied."""
    texts = {key: value for key, value in call.values.items() if isinstance(value, str)}
    if len(texts) < len(call.values) or not any("\n" in text for text in texts.values()):
        return call.arguments
    return "\n".join(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in texts.items())


def _clipped(text: str, longest: int | None) -> str:
    if longest is None or len(text) <= longest:
        return text
    return f"{text[: longest * 2 // 3]}\n[…]\n{text[-longest // 3 :]}"
