"""What ctxfold and LlamaIndex's instrumentation tell each other."""

from typing import Any

from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.dispatcher import active_instrument_tags  # type: ignore[attr-defined]
from llama_index.core.instrumentation.events import BaseEvent

from ctxfold import Report

_dispatcher = get_dispatcher(__name__)


class CtxfoldEvent(BaseEvent):
    """One for each model call."""

    figures: dict[str, str | int | bool]
    """From `Report.as_metadata`, so they hold no prompt text."""

    @classmethod
    def class_name(cls) -> str:
        return "CtxfoldEvent"


def tags() -> dict[str, Any]:
    return active_instrument_tags.get()


def announce(report: Report) -> None:
    _dispatcher.event(CtxfoldEvent(figures=report.as_metadata()))
