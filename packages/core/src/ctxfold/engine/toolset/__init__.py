"""The tools of a request: the caller's own, whole or deferred, and the context tools where there is room for them."""

import json
import marshal
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ctxfold.caches import cached_property, remembered
from ctxfold.history.actions.context_tools import CALL, LOAD, TOOLS, schemas
from ctxfold.history.layout.entries import Layout
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Json, WireDialect, blocks, named
from ctxfold.providers.dialects.base import as_json
from ctxfold.providers.dialects.tools import name_of, names_in, welcomes_functions
from ctxfold.providers.models import Model
from ctxfold.settings import Settings
from ctxfold.text import tokens
from ctxfold.view import Host

if TYPE_CHECKING:
    from ctxfold.engine.toolset.deferral import Deferral
    from ctxfold.engine.toolset.plan import DeferralPlan

MOST_TOOLS = 30
_LOADS_TOOLS = re.compile(rf"tool_?search|(?:{LOAD}|{CALL})$", re.I)


def defers_for_itself(tools: Sequence[Json]) -> bool:
    return any(
        tool.get("defer_loading") or _LOADS_TOOLS.match(name_of(tool) or str(tool.get("type"))) for tool in tools
    )


class Toolset:
    def __init__(self, host: Host, wire: WireDialect, model: Model, settings: Settings, *, with_ours: bool) -> None:
        self._host, self._wire, self._model, self._settings = host, wire, model, settings
        self._given = [tool if isinstance(tool, dict) else dict(tool) for tool in host.tools]
        self._ours = {name_of(tool): tool for tool in schemas(wire, settings)} if with_ours else {}
        self.own = [tool for tool in self._given if name_of(tool) not in self._ours]
        self.own_text = _dumped(self.own)
        self._too_many = len(self.own) + len(self._ours) > (model.max_tools or float("inf"))
        self._plan: DeferralPlan | None = None
        self.deferral: Deferral | None = None
        self._wrapping = 0
        self._special: list[Json] = []
        """The caller's tools that cannot be deferred."""

    @cached_property
    def _may_defer(self) -> bool:
        return bool(self._ours) and self._host.translates_calls and not defers_for_itself(self.own)

    @property
    def can_fetch(self) -> bool:
        """Whether the model is given the context tools."""
        if not (self._too_many and self._may_defer and self._settings.defer_tools):
            return bool(self._ours) and not self._too_many
        from ctxfold.engine.toolset.catalogue import catalogue_of
        from ctxfold.engine.toolset.plan import always_offered

        plain = catalogue_of(self.own, self.own_text).definitions
        return len(self.own) - len(plain) + len(always_offered(plain, self._settings)) <= MOST_TOOLS

    @property
    def offered(self) -> list[Json]:
        """Those of ours that the host registered itself keep their place."""
        if self._too_many and not self.deferral:
            return self.own
        names = set(map(name_of, self._given))
        ours = [tool for name, tool in self._ours.items() if name not in names]
        return [*(self.deferral.kept(self._given) if self.deferral else self._given), *ours, *self._stand_ins]

    @property
    def index(self) -> str:
        return self.deferral.index if self.deferral else ""

    @cached_property
    def own_tokens(self) -> int:
        """Before any deferral of ours."""
        loaded = [tool for tool in self.own if not tool.get("defer_loading")]
        return tokens.count_remembered(self.own_text if len(loaded) == len(self.own) else _dumped(loaded))

    @property
    def sent_tokens(self) -> int:
        """The same with it, its index, its tools and its way of writing calls included."""
        if not (deferral := self.deferral):
            return self.own_tokens
        return deferral.tokens + tokens.count_remembered(_dumped(self._special + self._stand_ins)) + self._wrapping

    @cached_property
    def added_tokens(self) -> int:
        return tokens.count_remembered(_dumped(list(self._ours.values()))) if self.can_fetch else 0

    def follow(self, layout: Layout, transcript: Transcript) -> None:
        """Defer what the conversation has deferred so far; at its opening, choose."""
        is_many = len(self.own) > MOST_TOOLS or self._settings.defer_tools is True
        if (is_many or layout.tool_choice) and self._may_defer and self.can_fetch:
            from ctxfold.engine.toolset.catalogue import catalogue_of
            from ctxfold.engine.toolset.plan import DeferralPlan

            search = self._wire.tool_search(self._model) if not self._too_many else None
            system, catalogue = self._host.system + transcript.system_text(), catalogue_of(self.own, self.own_text)
            self._special = [tool for tool in self.own if name_of(tool) not in catalogue.definitions]
            self._plan = DeferralPlan(catalogue, transcript, system, self._settings, search, self._too_many)
            self.deferral = self._plan.following(layout)
            self._wrapping = self.deferral.wrapping_tokens(layout, transcript) if self.deferral else 0

    def noted_in(self, layout: Layout, transcript: Transcript, *, has_folded: bool) -> Layout:
        if self._plan and has_folded:
            self.deferral = self._plan.at_fold(self.deferral)
        if (choice := self.deferral.choice if self.deferral else None) == layout.tool_choice:
            return layout
        if not transcript.steps:
            return replace(layout, tool_choice=choice)
        voids = self._model.voids_thinking  # it was signed over other tools
        return layout.rewritten(transcript, layout.entries, drop_thinking=voids, tool_choice=choice)

    def adopt(self, layout: Layout) -> None:
        """Another writer's choice may have been stored first."""
        if self._plan:
            held = self._plan.held_by(layout)
            self.deferral = self.deferral if held == self.deferral else held  # ours has its index written
            self._wrapping = self.deferral.wrapping_tokens(layout, self._plan.transcript) if self.deferral else 0

    @property
    def _stand_ins(self) -> list[Json]:
        return self.deferral.added(self._wire) if self.deferral else []


def reason_against_tools(body: Json, dialect: str) -> str | None:
    """Why a request should not get the context tools; None if they are known to be welcome.

    A host that has no body passes `{"tools": schemas}`.
    """
    wire, tools = named(dialect), [as_json(tool) for tool in body.get("tools") or ()]
    # Only the client's own show that the server takes functions at all, and beside the request's other options.
    if not any(map(welcomes_functions, tools)):
        return "no client tools"
    if not names_in(tools).isdisjoint(TOOLS):
        return "name taken"
    # With "none" ours cannot be called either, but taking them away would void the cache and signed thinking.
    # A response format is no reason: a provider that takes the client's tools beside it takes ours too.
    if wire.tool_choice(body) == "named":
        return "tool choice"
    if wire.asks_for_several_replies(body):
        return "several choices"
    if wire.continues_on_server(body) or wire.replies_later(body):
        return "server-side history"
    if any(wire.read(last).role == "assistant" for last in wire.history(body)[-1:]):
        return "prefilled reply"
    return None


def for_last_round(request: Json, wire: WireDialect) -> Json:
    """The request, changed so that the model cannot call the context tools again."""
    if wire.tool_choice(request) != "required":
        return wire.forbidding_calls(request)
    # The client awaits a call to one of its own, and only OpenAI can forbid some tools and not others.
    return {**request, "tools": [tool for tool in request["tools"] if name_of(as_json(tool)) not in TOOLS]}


def _dumped(tools: list[Any]) -> str:
    try:
        return _dumped_once(marshal.dumps(tools, 2))  # five times faster than JSON, and that version is repeatable
    except ValueError:
        return _as_json(tools)


@remembered(megabytes=32)
def _dumped_once(marshalled: bytes) -> str:
    return _as_json(marshal.loads(marshalled))


def _as_json(tools: Sequence[Json]) -> str:
    plain = [blocks.without_breakpoint(tool) if "cache_control" in tool else tool for tool in tools]
    return json.dumps(plain, ensure_ascii=False, default=str) if plain else ""
