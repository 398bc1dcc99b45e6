"""Puts a call's figures on the model's run, where LangSmith and other tracers show them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from ctxfold_langchain._call import OpenCall


def add_figures(metadata: dict[str, Any] | None, call: OpenCall) -> None:
    """For a run that is starting. Its handlers share this dict, so those that keep it see the figures."""
    if metadata is not None:
        metadata["ctxfold"] = call.view.report.as_metadata()


@contextmanager
def figures_on_runs(call: OpenCall | None) -> Iterator[None]:
    """For the runs that start inside the block."""
    config = var_child_runnable_config.get() or {}
    metadata = dict(config.get("metadata") or {})
    if call:
        add_figures(metadata, call)
    token = var_child_runnable_config.set({**config, "metadata": metadata})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
