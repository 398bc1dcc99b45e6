"""Filters that users supply, as functions or through the `ctxfold.filters` entry point group."""

import logging
from collections.abc import Sequence
from functools import cache
from importlib.metadata import entry_points

from ctxfold.filters.result import Filter, Filtered

logger = logging.getLogger("ctxfold")


def try_user_filters(text: str, command: str | None, filters: Sequence[Filter]) -> Filtered | None:
    """The answer of the first filter that gives one. A filter that fails is logged and passed over."""
    for name, function in [
        *((getattr(function, "__name__", "custom"), function) for function in filters),
        *_installed(),
    ]:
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
