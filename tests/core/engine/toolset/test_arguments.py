"""A deferred call is refused only for what every reading of its schema forbids."""

import json

import pytest

from ctxfold.engine.toolset.catalogue import fault_in

CENTS = {"type": "number", "multipleOf": 0.01}


def fault(schema, value, **root):
    return fault_in(json.dumps({"x": value}), {"type": "object", "properties": {"x": schema}, **root})


@pytest.mark.parametrize(
    ("schema", "valid", "wrong"),
    [
        (CENTS, 4.35, 4.355),
        ({"anyOf": [{"type": "array", "items": CENTS}, {"type": "null"}]}, [0.07], [0.075]),
        ({"type": "string", "nullable": True}, None, 3),
        ({"allOf": [{"enum": ["a"]}], "nullable": True}, None, "b"),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, -1),
        ({"maximum": 9, "exclusiveMaximum": False}, 9, 10),
        ({"exclusiveMinimum": 0}, 0.5, 0),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, 3, "3"),
        ({"type": "string", "pattern": "^[[:alpha:]]+$"}, "abc", 1),
        ({"pattern": r"^\W+$"}, "é", "e"),
        ({"pattern": r"^[A-Z]{2}-\d+$"}, "AB-12", "ab"),
        ({"type": "number", "if": CENTS, "else": {"const": 0}}, 4.35, None),
        ({"required": ["a"], "properties": {"a": {}}, "additionalProperties": False}, {"a": 1}, {"a": 1, "b": 2}),
        ({"required": ["a"]}, {"a": 1}, {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_a_valid_value_passes_and_a_wrong_one_is_named(schema, valid, wrong):
    assert fault(schema, valid) is None
    assert fault(schema, wrong).startswith("x")


def test_a_whole_number_is_an_integer_in_every_draft():
    old = {"$schema": "http://json-schema.org/draft-04/schema#"}
    assert fault({"type": "integer"}, 2.0, **old) is None
    assert "2.5" in fault({"type": "integer"}, 2.5, **old)
