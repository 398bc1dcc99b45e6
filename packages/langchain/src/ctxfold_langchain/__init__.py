"""ctxfold for LangChain: a middleware, a callback and a transformer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctxfold_langchain._callback import CtxfoldCallback
from ctxfold_langchain._setup import as_summarizer
from ctxfold_langchain._tools import context_tools
from ctxfold_langchain._transformer import CtxfoldTransformer

if TYPE_CHECKING:
    from ctxfold_langchain._middleware import CtxfoldDeepAgentMiddleware, CtxfoldMiddleware

__all__ = [
    "CtxfoldCallback",
    "CtxfoldDeepAgentMiddleware",
    "CtxfoldMiddleware",
    "CtxfoldTransformer",
    "as_summarizer",
    "context_tools",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ctxfold_langchain' has no attribute {name!r}")
    try:
        return getattr(import_module("ctxfold_langchain._middleware"), name)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("langchain", "langgraph"):
            raise
        raise ImportError(f"{name} needs the `langchain` extra: pip install langchain") from error
