"""ctxfold for LiteLLM: `hook` for the proxy's `callbacks`, and `wrap` for the SDK."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctxfold_litellm.proxy.hook import CtxfoldHook
    from ctxfold_litellm.sdk import wrap

    hook: CtxfoldHook

__all__ = ["CtxfoldHook", "hook", "wrap"]

_MODULES = {"CtxfoldHook": "proxy.hook", "wrap": "sdk"}


# Made on first use: the proxy asks for `hook` once it has read its config, and the SDK needs none of the proxy.
@cache
def __getattr__(name: str) -> Any:
    if name == "hook":
        return __getattr__("CtxfoldHook")()
    if name not in _MODULES:
        raise AttributeError(f"module 'ctxfold_litellm' has no attribute {name!r}")
    return getattr(import_module(f"ctxfold_litellm.{_MODULES[name]}"), name)
