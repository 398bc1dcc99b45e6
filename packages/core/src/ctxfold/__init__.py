"""Cut what LLM agents pay for context, without breaking the prompt cache."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctxfold.compressor import Compressor
    from ctxfold.errors import CtxfoldError, SettingsError, StoreError
    from ctxfold.filters import filter_output
    from ctxfold.report import Report
    from ctxfold.view import View

__all__ = ["Compressor", "CtxfoldError", "Report", "SettingsError", "StoreError", "View", "filter_output"]

# Loaded on first use, so that `ctxfold run` starts without pydantic or SQLAlchemy.
_MODULES = {
    "Compressor": "compressor",
    "CtxfoldError": "errors",
    "Report": "report",
    "SettingsError": "errors",
    "StoreError": "errors",
    "View": "view",
    "filter_output": "filters",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ctxfold' has no attribute {name!r}")
    return getattr(import_module(f"ctxfold.{_MODULES[name]}"), name)
