"""A request's tools, ready to be searched. Reading a catalogue takes a while, so each is read once."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ctxfold.caches import Cache, cached_property, remembered, weigh
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.tools import function_in
from ctxfold.text import tokens
from ctxfold.text.search import Index

_PLAIN_NAME = re.compile(r"[\w.-]{1,128}", re.A)
_NAME_WEIGHT = 3
_DESCRIPTION_READ = 1_000  # characters; what follows is examples and caveats
_SERVER_WEIGHT = 0.5
_INDEX_BYTES = 20  # for each character that is indexed


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    description: str
    schema: str
    """Its parameters as JSON, which takes a fraction of the memory. Few are ever needed."""
    tokens: int
    fingerprint: int

    @property
    def parameters(self) -> Json:
        parameters: Json = json.loads(self.schema)
        return parameters

    @cached_property
    def server(self) -> str:
        """MCP clients put the server's name and two underscores before a tool's."""
        return self.name[: self.name.rfind("__") + 2] if "__" in self.name else ""

    def written(self) -> str:
        schema = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return json.dumps(schema, ensure_ascii=False, separators=(",", ":"), default=str)


class Catalogue:
    """Only plain functions: the provider's own tools, and those that it treats specially, cannot be stood in for."""

    def __init__(self, tools: Iterable[Definition]) -> None:
        self.definitions = {tool.name: tool for tool in tools}
        self.fingerprint = hash(tuple(tool.fingerprint for tool in self.definitions.values()))
        self.tokens = sum(one.tokens for one in self.definitions.values())
        self.digest = hashlib.sha256(" ".join(sorted(self.definitions)).encode()).hexdigest()[:16]

    def scores(self, query: str) -> Mapping[Definition, float]:
        """Of the tools that match. A task that needs one tool of a server is likely to need its neighbours."""
        own = list(zip(self.definitions.values(), self._index.scores(query), strict=True))
        best: dict[str, float] = {}
        for tool, score in own:
            best[tool.server] = max(best.get(tool.server, 0), score if tool.server else 0)
        return {tool: total for tool, score in own if (total := score + _SERVER_WEIGHT * best[tool.server])}

    @cached_property
    def _index(self) -> Index:
        tools = self.definitions.values()
        return Index(f"{tool.name} " * _NAME_WEIGHT + tool.description[:_DESCRIPTION_READ] for tool in tools)


_catalogues: Cache[str, Catalogue] = Cache()


def catalogue_of(tools: Sequence[Json], text: str) -> Catalogue:
    """`text` is the same tools as JSON."""
    if (catalogue := _catalogues.get(text)) is None:
        read = (_definition(json.dumps(tool, ensure_ascii=False, default=str)) for tool in tools)
        catalogue = Catalogue(filter(None, read))
        indexed = sum(len(tool.name + tool.description[:_DESCRIPTION_READ]) for tool in catalogue.definitions.values())
        _catalogues.put(text, catalogue, weigh(text, catalogue) + _INDEX_BYTES * indexed)
    return catalogue


@remembered(megabytes=16)
def _definition(text: str) -> Definition | None:
    """Users' catalogues mostly differ in a few tools, so they share the rest."""
    function = function_in(json.loads(text))
    if not (function and _PLAIN_NAME.fullmatch(function[0])):
        return None
    name, description, parameters = function
    return Definition(name, description, json.dumps(parameters, ensure_ascii=False), tokens.count(text), hash(text))
