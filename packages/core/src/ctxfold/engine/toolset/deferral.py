"""A deferred catalogue: what the request holds in its place, and how calls cross between the model and the host.

The model loads schemas with `ctx_tools` and calls any tool through `ctx_call`, so its list of tools never changes. The
host gets an ordinary call to the real tool. What ctxfold has to answer itself reaches the host as a call of
`ctx_search`, which every host with the context tools already runs.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from ctxfold.caches import cached_property
from ctxfold.engine.toolset.catalogue import Catalogue, fault_in
from ctxfold.history.actions.context_tools import CALL, CARRIER, LOAD, Lookup, lookup_in
from ctxfold.history.layout.entries import Frame, Layout, Shown, ToolChoice
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Call, Dialect, Json, WireDialect
from ctxfold.providers.dialects.tools import name_of
from ctxfold.text import tokens

_WRAPPER_TOKENS = 10
_NEW_STEPS = 10  # of a long history met for the first time, the rest are about to be folded
_TEXT = {"type": "string"}
_STAND_INS = {
    LOAD: ("Get the schemas of more tools. query: their names, or what you need done.", {"query": _TEXT}),
    CALL: (
        f"Call a tool whose schema {LOAD} gave you.",
        {"name": _TEXT, "arguments": {**_TEXT, "description": "A JSON object"}},
    ),
}
_HOW = f"Before you decide that no tool fits, see these. {LOAD} gives their schemas, and {CALL} runs them."
_HOW_NATIVELY = "Before you decide that no tool fits, see these. Your tool search loads them."


@dataclass(frozen=True)
class Deferral:
    catalogue: Catalogue
    ready: frozenset[str]
    provider_search: Json | None
    """The tool by which the provider loads the others itself. Calls then need no translating."""

    @property
    def choice(self) -> ToolChoice:
        return ToolChoice(self.catalogue.digest, self.ready, bool(self.provider_search))

    def defers(self, name: str | None) -> bool:
        return name in self.catalogue.definitions and name not in self.ready

    @cached_property
    def tokens(self) -> int:
        """Of what the model reads of the catalogue: the tools that are ready, and the index."""
        ready = filter(None, map(self.catalogue.definitions.get, self.ready))
        return sum(tool.tokens + 1 for tool in ready) + tokens.count_remembered(self.index)

    @cached_property
    def index(self) -> str:
        """For the end of the system prompt. It holds only names, since a server's descriptions are not ours to say."""
        deferred = (tool for name, tool in self.catalogue.definitions.items() if name not in self.ready)
        lines = []
        for server, tools in groupby(sorted(deferred, key=lambda tool: tool.server), lambda tool: tool.server):
            names = " ".join(tool.name.removeprefix(server) for tool in tools)
            lines.append(f"{server}: {names}" if server else names)
        prefixed = " A name starts with its line's prefix." if any("__: " in line for line in lines) else ""
        how = _HOW_NATIVELY if self.provider_search else _HOW
        return "\n".join(["<ctxfold-tools>", how + prefixed, *lines, "</ctxfold-tools>"])

    def added(self, wire: WireDialect) -> list[Json]:
        if self.provider_search:
            return [self.provider_search]
        return [
            wire.tool(name, purpose, {"type": "object", "properties": fields, "required": list(fields)})
            for name, (purpose, fields) in _STAND_INS.items()
        ]

    def kept(self, tools: Sequence[Json]) -> list[Json]:
        if self.provider_search:
            return [{**tool, "defer_loading": True} if self.defers(name_of(tool)) else tool for tool in tools]
        return [tool for tool in tools if not self.defers(name_of(tool))]

    def for_host(self, call: Call) -> Call:
        if self.provider_search or call.name not in _STAND_INS or (lookup := lookup_in(call.name, call.values)) is None:
            return call
        tool = self.catalogue.definitions.get(lookup.asked)
        if tool and lookup.arguments is not None and not fault_in(lookup.arguments, tool.parameters):
            return replace(call, name=tool.name, arguments=_json(json.loads(lookup.arguments)))
        return replace(call, name=CARRIER, arguments=_json(lookup.carried()))

    def untranslated(self, layout: Layout, transcript: Transcript) -> set[str]:
        """A host that does not translate calls leaves them in its history. Those tools then have to be offered."""
        new = transcript.steps[max(transcript.step_number(layout.position) - 1, 0) :]
        calls = (self.for_host(one.call) for step in new for one in step.exchanges if one.call.name == CALL)
        return {call.name for call in calls if self.defers(call.name)}

    def _for_model(self, call: Call) -> Call:
        """The reverse, so that the model reads its own calls as it made them, and goes on making them so."""
        lookup = Lookup(call.name, call.arguments) if self.defers(call.name) else lookup_in(call.name, call.values)
        if lookup is None or call.name in _STAND_INS:
            return call
        if lookup.arguments is None:
            return replace(call, name=LOAD, arguments=_json({"query": lookup.asked}))
        return replace(call, name=CALL, arguments=_json({"name": lookup.asked, "arguments": lookup.arguments}))

    def wrapping_tokens(self, layout: Layout, transcript: Transcript) -> int:
        """At most what `_for_model` adds to the messages in the layout, and to the newest of those after it."""
        if self.provider_search:
            return 0
        newest = transcript.steps[-_NEW_STEPS:][0].start if transcript.steps else 0
        places = (*_shown_in(layout), *range(max(layout.position, newest), len(transcript.messages)))
        calls = (call for index in places for call in transcript.messages[index].calls if self.defers(call.name))
        # The arguments become a string, in which these are escaped.
        return sum(_WRAPPER_TOKENS + call.arguments.count('"') + call.arguments.count("\\") for call in calls)

    def as_the_model_wrote(
        self, natives: Sequence[Any], layout: Layout, transcript: Transcript, dialect: Dialect[Any]
    ) -> Sequence[Any]:
        """The history, with `_for_model` applied to the messages that the layout shows."""
        if self.provider_search:
            return natives
        result = list(natives)
        changed: dict[str, Call] = {}
        for index in _shown_in(layout):
            message = transcript.messages[index]
            for call in message.calls:
                changed.pop(call.id, None)  # some providers number each reply's calls afresh
                is_unique = sum(other.id == call.id for other in message.calls) == 1
                if is_unique and (written := self._for_model(call)) is not call:
                    changed[call.id] = written
            ids = [call.id for call in message.calls] + [one.call_id for one in message.results]
            if result[index] is not None and not changed.keys().isdisjoint(ids):
                result[index] = dialect.with_calls(result[index], changed)
        return result


def _shown_in(layout: Layout) -> Iterator[int]:
    return (entry.index for entry in layout.entries if isinstance(entry, Shown | Frame))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
