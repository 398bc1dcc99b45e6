"""Answers the model's request for schemas, and checks its calls of deferred tools before they go to the host."""

import json
import re
from fractions import Fraction
from itertools import islice
from typing import Any

from ctxfold.engine.toolset.catalogue import Catalogue, Definition
from ctxfold.history.actions.context_tools import CALL, LOAD, Lookup
from ctxfold.providers.dialects import Json

_MOST_MATCHES = 5
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*")
_MOST_FAULTS = 5
_PLAIN = {
    *("required", "dependentRequired", "enum", "const", "uniqueItems", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}
_CONDITIONAL = {"then", "else", "patternProperties"}  # whether these apply rests on a check that may be wrong
_PORTABLE_PATTERN = re.compile(r"(?:\\[dDwWsSb\W]|\[(?![:\[]|\^?\])|[^\\\[])*+")


def looked_up(lookup: Lookup, catalogue: Catalogue | None) -> str:
    if catalogue is None:
        return "Error: the list of tools is not at hand. Try once more, or use a tool that is defined."
    tool = catalogue.definitions.get(lookup.asked)
    if lookup.arguments is None:
        found = _found(lookup.asked, catalogue)
        return _listed(f"Run these with {CALL}:", found) if found else f"No tool matches. Give {LOAD} other words."
    if tool is None:
        found = _found(lookup.asked, catalogue)
        return _listed(f"Error: no tool is named {lookup.asked[:128]!r}.{' The closest:' * bool(found)}", found)
    if fault := fault_in(lookup.arguments, tool.parameters):
        return _listed(f"Error: {tool.name} was not run. {fault}. Its schema:", [tool])
    # Only a host that does not translate calls brings a sound one here.
    return f"{tool.name} has not run yet. It is among your tools from now on: call it directly."


def _found(query: str, catalogue: Catalogue) -> list[Definition]:
    """Every tool that the query names, and for its other words the best matches."""
    words = {word.strip(".-") for word in re.findall(r"[\w.-]+", query)}
    names = {tool: words & {tool.name, tool.name.removeprefix(tool.server)} for tool in catalogue.definitions.values()}
    if words and words <= set().union(*names.values()):
        return [tool for tool, found in names.items() if found]
    # In a sentence, a word such as "search" is a word, though some tool may have it for its name.
    named = [tool for tool, found in names.items() if not all(map(_PLAIN_WORD.fullmatch, found))]
    scores = catalogue.scores(query)
    return list(dict.fromkeys([*named, *sorted(scores, key=lambda tool: -scores[tool])[:_MOST_MATCHES]]))


def _listed(heading: str, tools: list[Definition]) -> str:
    return "\n".join([heading, *(tool.written() for tool in tools)])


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
