"""Checks the entry points' arguments, and translates what LlamaIndex says of a model and a request."""

from llama_index.core.instrumentation.dispatcher import active_instrument_tags  # type: ignore[attr-defined]
from llama_index.core.llms import LLM, LLMMetadata
from llama_index.core.memory import BaseMemory

from ctxfold import Compressor, SettingsError
from ctxfold.adapter import Host, Model

_KINDS = {
    "compressor": (Compressor, "a ctxfold.Compressor"),
    "llm": (LLM, "a LlamaIndex LLM"),
    "memory": (BaseMemory, "a LlamaIndex memory"),
}


def check_kinds(**arguments: object) -> None:
    for name, value in arguments.items():
        kind, needed = _KINDS[name]
        if value is not None and not isinstance(value, kind):
            raise SettingsError(f"{name}: needs {needed}, not {type(value).__name__}")


def refuse_unknown(names: set[str]) -> None:
    if names:
        raise SettingsError(f"{', '.join(sorted(names))}: no such argument; ctxfold's settings go to the Compressor")


def host_for(model: LLMMetadata) -> Host:
    reply = model.num_output if model.num_output > 0 else None
    return Host(model=model.model_name, facts=Model(window=model.context_window), reply_tokens=reply)


def labelled(compressor: Compressor) -> Compressor:
    """With the task that LlamaIndex's request metadata names."""
    tags = active_instrument_tags.get()
    return compressor.with_metadata(tags) if "ctxfold_task" in tags or "ctxfold_outcome" in tags else compressor
