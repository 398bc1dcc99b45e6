"""The tools of a request: the caller's own, and the context tools where there is room for them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ctxfold import tokens
from ctxfold.dialects import Json, WireDialect, blocks
from ctxfold.dialects.tools import name_of
from ctxfold.models import Model
from ctxfold.settings import Settings
from ctxfold.tools.schemas import schemas


@dataclass(frozen=True)
class Toolset:
    own: list[Json]
    ours: list[Json]
    """Empty if the model cannot call the context tools."""
    offered: list[Json]
    """Both. Those of ours that the host registered itself keep their place."""

    @classmethod
    def of(
        cls, given: Sequence[Mapping[str, Any]], wire: WireDialect, model: Model, *, with_ours: bool, settings: Settings
    ) -> Self:
        listed = [tool if isinstance(tool, dict) else dict(tool) for tool in given]
        ours = {name_of(tool): tool for tool in schemas(wire, settings)} if with_ours else {}
        names = [name_of(tool) for tool in listed]
        own = [tool for tool, name in zip(listed, names, strict=True) if name not in ours]
        if model.max_tools and len(own) + len(ours) > model.max_tools:
            return cls(own, [], own)
        return cls(own, list(ours.values()), [*listed, *(tool for name, tool in ours.items() if name not in names)])

    @cached_property
    def own_text(self) -> str:
        return _dumped(self.own)

    @property
    def own_tokens(self) -> int:
        loaded = [tool for tool in self.own if not tool.get("defer_loading")]
        return tokens.count_remembered(self.own_text if len(loaded) == len(self.own) else _dumped(loaded))

    @property
    def added_tokens(self) -> int:
        return tokens.count_remembered(_dumped(self.ours))


def _dumped(tools: Sequence[Json]) -> str:
    plain = [blocks.without_breakpoint(tool) for tool in tools]
    return json.dumps(plain, ensure_ascii=False, default=str) if plain else ""
