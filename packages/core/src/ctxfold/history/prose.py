"""Part of a history as plain text, for a model to read."""

from collections.abc import Iterator

from ctxfold.dialects import Call
from ctxfold.history.transcript import Transcript


def written_out(transcript: Transcript, start: int, end: int, longest: int | None = None) -> str:
    """Each text is exact unless it has more than `longest` characters."""
    parts = (part for index in range(start, end) for part in labelled(transcript, index))
    return "\n".join(f"[{label}]\n{_clipped(text, longest)}" for _, label, text in parts)


def labelled(transcript: Transcript, index: int) -> Iterator[tuple[str, str, str]]:
    """The texts of one message, each with its reference and a label. System messages have none."""
    message, step = transcript.messages[index], transcript.step_number(index)
    exchanges = transcript.exchanges_at(index)
    for exchange in exchanges:
        yield exchange.ref, f"result {exchange.ref}", exchange.result.text
    if message.role == "assistant":
        if message.text:
            yield f"s{step}", f"assistant, step {step}", message.text
        for call in message.calls:
            yield f"s{step}", f"call of {call.name}, step {step}", _arguments(call)
    elif message.text and (message.role == "tool" or (message.role == "user" and not exchanges)):
        yield f"u{step + 1}", f"user u{step + 1}", message.text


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
