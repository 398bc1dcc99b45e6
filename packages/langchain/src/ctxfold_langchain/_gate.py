"""Withholds deferred tools at the last moment, so that middleware inside ours still sees and vets them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from langchain_core.language_models import BaseChatModel

from ctxfold.adapter import CONTEXT_TOOLS, tool_name


@dataclass
class Gate:
    deferred: frozenset[str]
    stand_ins: frozenset[str]
    is_passed: bool = False
    """Whether every deferred tool got as far as the model. One that other middleware took away must not be called."""

    @classmethod
    def between(cls, given: Sequence[Mapping[str, Any]], offered: Sequence[Mapping[str, Any]]) -> "Gate | None":
        """None if the view defers nothing."""
        before, after = (frozenset(filter(None, map(tool_name, tools))) for tools in (given, offered))
        return cls(before - after, after - before - CONTEXT_TOOLS) if before - after - CONTEXT_TOOLS else None

    def kept(self, tools: Sequence[Any]) -> Sequence[Any]:
        names = [tool_name(tool) if isinstance(tool, dict) else getattr(tool, "name", None) for tool in tools]
        if self.stand_ins.isdisjoint(names):  # a call that other middleware makes for itself
            return tools
        self.is_passed = self.deferred.issubset(names)
        withheld = self.deferred if self.is_passed else self.stand_ins
        return [tool for tool, name in zip(tools, names, strict=True) if name not in withheld]


_current: ContextVar[Gate | None] = ContextVar("ctxfold_gate", default=None)


@contextmanager
def in_force(gate: Gate | None) -> Iterator[None]:
    token = _current.set(gate)
    try:
        yield
    finally:
        _current.reset(token)


def gated(model: BaseChatModel) -> BaseChatModel:
    """A copy whose `bind_tools` obeys the gate in force."""
    return _as_kind(model, _gated_kind(type(model)))


@cache
def _gated_kind(kind: Any) -> type:
    def bind_tools(self: BaseChatModel, tools: Sequence[Any], **options: Any) -> Any:
        gate = _current.get()
        return _as_kind(self, kind).bind_tools(gate.kept(tools) if gate else tools, **options)

    return type(kind.__name__, (kind,), {"bind_tools": bind_tools, "__module__": kind.__module__})


def _as_kind(model: BaseChatModel, kind: type) -> BaseChatModel:
    copy = model.model_copy()
    object.__setattr__(copy, "__class__", kind)
    return copy
