"""Checks the entry points' arguments."""

from llama_index.core.llms import LLM
from llama_index.core.memory import BaseMemory

from ctxfold import Compressor, SettingsError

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
