"""A request's tools, read once: which of them a task or a lookup needs, and whether a call fits its tool's schema."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple
from weakref import ref

from ctxfold.caches import Cache, cached_property, remembered, weigh
from ctxfold.engine.toolset import MOST_TOOLS
from ctxfold.forks import Lock
from ctxfold.history.actions.context_tools import CALL, LOAD, Lookup
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.tools import function_in
from ctxfold.text import tokens
from ctxfold.text.search import Index

_PLAIN_NAME = re.compile(r"[\w.-]{1,128}", re.A)
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*")
_NAME_WEIGHT = 3
_DESCRIPTION_READ = 1_000  # characters; what follows is examples and caveats
_SERVER_WEIGHT = 0.5
_INDEX_BYTES = 20  # for each character that is indexed
_MOST_MATCHES = 5
_READY_SHARE = 0.09  # of the catalogue's tokens
_LEAST_READY, _MOST_READY = 1_500, 12_000  # tokens
_MOST_READY_TOOLS = 64
_SIZE_PENALTY = 0.25  # an exponent: two small tools that fit fairly well beat one large one
_RECENT_STEPS = 50
_MOST_FAULTS = 5
_PLAIN = {
    *("required", "dependentRequired", "enum", "const", "uniqueItems", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}
_CONDITIONAL = {"then", "else", "patternProperties"}  # whether these apply rests on a check that may be wrong
_PORTABLE_PATTERN = re.compile(r"(?:\\[dDwWsSb\W]|\[(?![:\[]|\^?\])|[^\\\[])*+")


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    server: str
    """MCP clients put the server's name and two underscores before a tool's."""
    summary: str
    written: str
    """All of it as JSON, which takes a fraction of the memory. Few tools' parameters are ever needed."""
    tokens: int
    fingerprint: int

    @property
    def parameters(self) -> Json:
        parameters: Json = json.loads(self.written)["parameters"]
        return parameters


class Catalogue:
    """Only plain functions: the provider's own tools, and those that it treats specially, cannot be stood in for."""

    def __init__(self, tools: Iterable[Definition]) -> None:
        self.definitions = {tool.name: tool for tool in tools}
        self.fingerprints = frozenset(tool.fingerprint for tool in self.definitions.values())
        self.tokens = sum(one.tokens for one in self.definitions.values())
        self.digest = hashlib.sha256(" ".join(sorted(self.definitions)).encode()).hexdigest()[:16]

    def matching(self, patterns: Sequence[str]) -> set[str]:
        return {name for name in self.definitions if any(fnmatchcase(name, pattern) for pattern in patterns)}

    def needed_for(self, transcript: Transcript, system: str, always: Sequence[str]) -> frozenset[str]:
        """The tools that the agent is sure to need, then those that best fit what the user asks."""
        tools, ready = self.definitions, self.matching(always)
        ready |= tools.keys() & {one.call.name for step in transcript.steps[-_RECENT_STEPS:] for one in step.exchanges}
        # Beside MCP tools, the few that have no server are the agent's own, such as its shell.
        own = {name for name, tool in tools.items() if not tool.server}
        instructed = tools.keys() & {word.rstrip(".") for word in re.findall(r"[\w.-]+", system)}
        ready.update(*(names for names in (own, instructed) if len(names) <= MOST_TOOLS and len(names) < len(tools)))

        said = [message.text for index, message in enumerate(transcript.messages) if transcript.is_speech(index)]
        scores = self._scores("\n".join(said if len(said) <= 3 else [said[0], *said[-2:]]))
        room = min(max(self.tokens * _READY_SHARE, _LEAST_READY), _MOST_READY)
        for tool in sorted(scores, key=lambda tool: -scores[tool] / tool.tokens**_SIZE_PENALTY):
            if tool.name not in ready and tool.tokens <= room and len(ready) < _MOST_READY_TOOLS:
                ready.add(tool.name)
                room -= tool.tokens
        return frozenset(ready)

    def answer(self, lookup: Lookup) -> str:
        """The schemas that the model asks for, or why its call of a deferred tool was not run."""
        tool = self.definitions.get(lookup.asked)
        if lookup.arguments is None:
            found = self._found(lookup.asked)
            return _listed(f"Run these with {CALL}:", found) if found else f"No tool matches. Give {LOAD} other words."
        if tool is None:
            found = self._found(lookup.asked)
            return _listed(f"Error: no tool is named {lookup.asked[:128]!r}.{' The closest:' * bool(found)}", found)
        if fault := fault_in(lookup.arguments, tool.parameters):
            return _listed(f"Error: {tool.name} was not run. {fault}. Its schema:", [tool])
        # Only a host that does not translate calls brings a sound one here.
        return f"{tool.name} has not run yet. It is among your tools from now on: call it directly."

    def _found(self, query: str) -> list[Definition]:
        """Every tool that the query names, and for its other words the best matches."""
        words = {word.strip(".-") for word in re.findall(r"[\w.-]+", query)}
        names = {tool: words & {tool.name, tool.name.removeprefix(tool.server)} for tool in self.definitions.values()}
        if words and words <= set().union(*names.values()):
            return [tool for tool, found in names.items() if found]
        # In a sentence, a word such as "search" is a word, though some tool may have it for its name.
        named = [tool for tool, found in names.items() if not all(map(_PLAIN_WORD.fullmatch, found))]
        scores = self._scores(query)
        return list(dict.fromkeys([*named, *sorted(scores, key=lambda tool: -scores[tool])[:_MOST_MATCHES]]))

    def _scores(self, query: str) -> dict[Definition, float]:
        """Of the tools that match. A task that needs one tool of a server is likely to need its neighbours."""
        own = list(zip(self.definitions.values(), self._index.scores(query), strict=True))
        best: dict[str, float] = {}
        for tool, score in own:
            best[tool.server] = max(best.get(tool.server, 0), score if tool.server else 0)
        return {tool: total for tool, score in own if (total := score + _SERVER_WEIGHT * best[tool.server])}

    @cached_property
    def _index(self) -> Index:
        return Index(f"{tool.name} " * _NAME_WEIGHT + tool.summary for tool in self.definitions.values())


class _Offer(NamedTuple):
    catalogue: ref[Catalogue]
    """Weak, since the cache of catalogues accounts for them."""
    fingerprint: int
    agreed: frozenset[int] | None = None
    """If the same history came with other catalogues too: the fingerprints of the tools that all of them had."""


_catalogues: Cache[str, Catalogue] = Cache()
# By the hash of a history, for the tool call that follows it: whoever runs that call is not handed the tools.
_offered: Cache[str, _Offer] = Cache(most=20_000)
_lock = Lock()


def catalogue_of(tools: Sequence[Json], text: str) -> Catalogue:
    """`text` is the same tools as JSON."""
    if (catalogue := _catalogues.get(text)) is None:
        read = (_definition(json.dumps(tool, ensure_ascii=False, default=str)) for tool in tools)
        catalogue = Catalogue(filter(None, read))
        indexed = sum(len(tool.name + tool.summary) for tool in catalogue.definitions.values())
        _catalogues.put(text, catalogue, weigh(text, catalogue) + _INDEX_BYTES * indexed)
    return catalogue


def last_offered(transcript: Transcript, to_one_person: bool) -> Catalogue | None:
    """The catalogue of the latest call in a history that this process has served.

    Callers with no name may have the same history and tools of their own, so they get only those that all had.
    """
    offer = next(filter(None, map(_offered.get, reversed(transcript.hashes))), None)
    if not (offer and (catalogue := offer.catalogue())):
        return None
    if to_one_person or offer.agreed is None:
        return catalogue
    return Catalogue(tool for tool in catalogue.definitions.values() if tool.fingerprint in offer.agreed)


def note_offer(key: str, catalogue: Catalogue) -> None:
    offer = _Offer(ref(catalogue), hash(catalogue.fingerprints))
    with _lock:
        earlier = _offered.get(key) or offer
        if (agreed := earlier.agreed) is None and earlier.fingerprint != offer.fingerprint:
            agreed = other.fingerprints if (other := earlier.catalogue()) else frozenset()
        agreed = agreed and agreed & catalogue.fingerprints
        _offered.put(key, offer._replace(agreed=agreed), 300 + 100 * len(agreed or ()))


@remembered(megabytes=16)
def _definition(text: str) -> Definition | None:
    """Users' catalogues mostly differ in a few tools, so they share the rest."""
    function = function_in(json.loads(text))
    if not (function and _PLAIN_NAME.fullmatch(function[0])):
        return None
    name, description, parameters = function
    server = name[: name.rfind("__") + 2] if "__" in name else ""
    schema = {"name": name, "description": description, "parameters": parameters}
    written = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return Definition(name, server, description[:_DESCRIPTION_READ], written, tokens.count(text), hash(text))


def _listed(heading: str, tools: list[Definition]) -> str:
    return "\n".join([heading, *(tool.written for tool in tools)])


def fault_in(arguments: str, schema: Json) -> str | None:
    """What the provider would have objected to, had it known the tool.

    A refusal is final, while a call that goes through is still judged by its tool. So only what is wrong under every
    reading of the schema is refused.
    """
    from jsonschema import Draft202012Validator, validators  # slow to load, and most conversations never get here
    from referencing import Registry

    try:
        values = json.loads(arguments)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        return "arguments: not a JSON object"
    try:
        # With an empty registry, a `$ref` to an address is never fetched.
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        takes_null = 'nullable": true' in json.dumps(schema)  # OpenAPI's word, which may stand far above the type
        certain = (error for error in validator.iter_errors(values) if _is_certain(error, takes_null))
        errors = list(islice(certain, _MOST_FAULTS))
    except Exception:
        return None  # the schema is at fault, so the tool must judge for itself
    faults = (f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message[-200:]}" for error in errors)
    return "; ".join(faults) or None


def _is_certain(error: Any, takes_null: bool) -> bool:
    value, rule = error.instance, error.validator_value
    if (value is None and takes_null) or not _CONDITIONAL.isdisjoint(error.schema_path):
        return False
    match error.validator:
        case "anyOf" | "oneOf":  # generators write `oneOf` for choices that overlap
            failed = {inner.schema_path[0] for inner in error.context if _is_certain(inner, takes_null)}
            return len(failed) == len(rule)
        case "type":  # the oldest drafts do not take 2.0 for an integer
            return not ("integer" in rule and isinstance(value, float) and value.is_integer())
        case "multipleOf":  # in decimals, as the numbers were written
            return Fraction(str(value)) % Fraction(str(rule)) != 0
        case "exclusiveMinimum" | "exclusiveMaximum":  # a flag in OpenAPI
            return not isinstance(rule, bool)
        case "pattern":  # it was written for some other language's regular expressions
            return bool(value.isascii() and _PORTABLE_PATTERN.fullmatch(rule))
        case "additionalProperties":
            return "patternProperties" not in error.schema
    return error.validator in _PLAIN
