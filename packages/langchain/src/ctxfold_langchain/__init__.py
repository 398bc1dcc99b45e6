"""ctxfold for LangChain: a middleware, a callback and a transformer."""

from typing import TYPE_CHECKING, Any

from ctxfold_langchain._callback import CtxfoldCallback
from ctxfold_langchain._compressors import as_summarizer
from ctxfold_langchain._tools import context_tools
from ctxfold_langchain._transformer import CtxfoldTransformer

if TYPE_CHECKING:
    from ctxfold_langchain._middleware import CtxfoldMiddleware

__all__ = ["CtxfoldCallback", "CtxfoldMiddleware", "CtxfoldTransformer", "as_summarizer", "context_tools"]


def __getattr__(name: str) -> Any:
    if name != "CtxfoldMiddleware":
        raise AttributeError(f"module 'ctxfold_langchain' has no attribute {name!r}")
    try:
        from ctxfold_langchain._middleware import CtxfoldMiddleware
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("langchain", "langgraph"):
            raise
        raise ImportError("CtxfoldMiddleware needs the `langchain` extra: pip install langchain") from error
    return CtxfoldMiddleware
