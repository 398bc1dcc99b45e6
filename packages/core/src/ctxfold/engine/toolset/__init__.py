"""The tools of a request: the caller's own, whole or deferred, and the context tools where there is room for them.

A large catalogue stays out of the request until the model needs it. This package's modules load only for one.
"""

import json
import marshal
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ctxfold.caches import cached_property, remembered
from ctxfold.history.actions.context_tools import CALL, LOAD, TOOLS, schemas
from ctxfold.history.layout.entries import Layout, ToolChoice
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Json, WireDialect, blocks, named
from ctxfold.providers.dialects.base import as_json
from ctxfold.providers.dialects.tools import name_of, names_in, welcomes_functions
from ctxfold.providers.models import Model
from ctxfold.settings import Settings
from ctxfold.text import tokens
from ctxfold.view import Host

if TYPE_CHECKING:
    from ctxfold.engine.toolset.catalogue import Catalogue
    from ctxfold.engine.toolset.deferral import Deferral

MOST_TOOLS = 30
_MOST_TOKENS = 10_000
_LOADS_TOOLS = re.compile(rf"tool_?search|(?:{LOAD}|{CALL})$", re.I)


class Toolset:
    def __init__(self, host: Host, wire: WireDialect, model: Model, settings: Settings, *, with_ours: bool) -> None:
        self._host, self._wire, self._model, self._settings = host, wire, model, settings
        self._given = [tool if isinstance(tool, dict) else dict(tool) for tool in host.tools]
        self._ours = {name_of(tool): tool for tool in schemas(wire, settings)} if with_ours else {}
        self.own = [tool for tool in self._given if name_of(tool) not in self._ours]
        self.own_text = _dumped(self.own)
        self._too_many = len(self.own) + len(self._ours) > (model.max_tools or float("inf"))
        self.deferral: Deferral | None = None
        self._wrapping = 0
        self._transcript: Transcript | None = None
        """Set once it is known that the conversation defers tools, or may come to."""

    @cached_property
    def can_fetch(self) -> bool:
        """Whether the model is given the context tools."""
        if not (self._too_many and self._may_defer and self._settings.defer_tools):
            return bool(self._ours) and not self._too_many
        deferrable = self._catalogue.definitions.keys() - self._catalogue.matching(self._settings.always_tools)
        return len(self.own) - len(deferrable) <= MOST_TOOLS

    @property
    def offered(self) -> list[Json]:
        """Those of ours that the host registered itself keep their place."""
        names = set(map(name_of, self._given))
        ours = [tool for name, tool in self._ours.items() if name not in names]
        if self.deferral:
            return [*self.deferral.kept(self._given), *ours, *self.deferral.added(self._wire)]
        return self.own if self._too_many else [*self._given, *ours]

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
        if not self.deferral:
            return self.own_tokens
        others = _dumped(self._special + self.deferral.added(self._wire))
        return self.deferral.tokens + tokens.count_remembered(others) + self._wrapping

    @cached_property
    def added_tokens(self) -> int:
        return tokens.count_remembered(_dumped(list(self._ours.values()))) if self.can_fetch else 0

    def follow(self, layout: Layout, transcript: Transcript) -> None:
        """Defer what the conversation has deferred so far; at its opening, choose."""
        is_many, held = len(self.own) > MOST_TOOLS or self._settings.defer_tools is True, layout.tool_choice
        if not ((is_many or held) and self._may_defer and self.can_fetch):
            return
        from ctxfold.engine.toolset.catalogue import note_offer

        self._transcript = transcript
        note_offer(transcript.hashes[-1], self._catalogue)
        # Other tools, as after a handover to another agent, have changed the index, and with it the prefix.
        is_void = held.catalogue != self._catalogue.digest if held else self._too_many
        if is_void or not (layout.position and transcript.steps):
            self._defer(self._chosen(transcript), layout)
        else:
            self.adopt(layout)
            if self.deferral and (untranslated := self.deferral.untranslated(layout, transcript)):
                self._defer(self.deferral.choice._replace(ready=self.deferral.ready | untranslated), layout)

    def noted_in(self, layout: Layout, transcript: Transcript, *, has_folded: bool) -> Layout:
        """New settings take effect at a fold."""
        if self._transcript and has_folded and not (self.deferral and self._wants_deferral):
            self._defer(self._chosen(transcript), layout)
        if (choice := self.deferral.choice if self.deferral else None) == layout.tool_choice:
            return layout
        if not transcript.steps:
            return replace(layout, tool_choice=choice)
        voids = self._model.voids_thinking  # it was signed over other tools
        return layout.rewritten(transcript, layout.entries, drop_thinking=voids, tool_choice=choice)

    def adopt(self, layout: Layout) -> None:
        """Take a layout's choice. Another writer's may have been stored first."""
        self._defer(layout.tool_choice, layout)

    def _defer(self, choice: ToolChoice | None, layout: Layout) -> None:
        if not (choice and self._transcript):
            self.deferral = None
            return
        from ctxfold.engine.toolset.deferral import Deferral

        if not (self.deferral and self.deferral.choice == choice):  # if it is, it has its index written
            search = self._provider_search if choice.by_provider else None
            self.deferral = Deferral(self._catalogue, choice.ready, search)
        self._wrapping = self.deferral.wrapping_tokens(layout, self._transcript)

    def _chosen(self, transcript: Transcript) -> ToolChoice | None:
        if not self._wants_deferral:
            return None
        catalogue, system = self._catalogue, self._host.system + transcript.system_text()
        ready = catalogue.needed_for(transcript, system, self._settings.always_tools)
        defers_any = len(ready) < len(catalogue.definitions)
        return ToolChoice(catalogue.digest, ready, bool(self._provider_search)) if defers_any else None

    @cached_property
    def _may_defer(self) -> bool:
        defers_for_itself = (
            tool.get("defer_loading") or _LOADS_TOOLS.match(name_of(tool) or str(tool.get("type"))) for tool in self.own
        )
        return bool(self._ours) and self._host.translates_calls and not any(defers_for_itself)

    @property
    def _wants_deferral(self) -> bool:
        wish, catalogue = self._settings.defer_tools, self._catalogue
        is_large = len(catalogue.definitions) > MOST_TOOLS and catalogue.tokens > _MOST_TOKENS
        return wish is True or (wish == "auto" and (self._too_many or is_large))

    @property
    def _provider_search(self) -> Json | None:
        return None if self._too_many else self._wire.tool_search(self._model)

    @cached_property
    def _catalogue(self) -> "Catalogue":
        from ctxfold.engine.toolset.catalogue import catalogue_of

        return catalogue_of(self.own, self.own_text)

    @cached_property
    def _special(self) -> list[Json]:
        """The caller's tools that cannot be deferred."""
        return [tool for tool in self.own if name_of(tool) not in self._catalogue.definitions]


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
