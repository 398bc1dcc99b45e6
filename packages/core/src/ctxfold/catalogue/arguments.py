"""Checks a call's arguments as the provider would have, had it known the tool."""

import json
from itertools import islice

from ctxfold.dialects import Json

_MOST_FAULTS = 5


def fault_in(arguments: str, schema: Json) -> str | None:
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
        errors = list(islice(validator.iter_errors(values), _MOST_FAULTS))
    except Exception:
        return None  # the schema is at fault, so the tool must judge for itself
    faults = (f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message[-200:]}" for error in errors)
    return "; ".join(faults) or None
