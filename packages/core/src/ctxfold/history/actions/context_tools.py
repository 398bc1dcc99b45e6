"""The names, schemas and arguments of ctxfold's own tools.

Models send arguments in many forms, so reading is lenient, and an error says what to send.
"""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ctxfold.providers.dialects import Json, WireDialect
from ctxfold.settings import Settings

LOAD, CALL, CARRIER = "ctx_tools", "ctx_call", "ctx_search"


def _number(value: Any) -> Any:
    return re.sub(r"(?i)^\s*(?:step|s|r)\s*", "", value) if isinstance(value, str) else value


def _joined_by(separator: str) -> BeforeValidator:
    return BeforeValidator(lambda value: separator.join(map(str, value)) if isinstance(value, list) else value)


Step = Annotated[int | None, BeforeValidator(_number)]
Text = Annotated[str, _joined_by("\n"), Field(min_length=1)]


class Arguments(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: ClassVar[str]
    purpose: ClassVar[str]
    example: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _given(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {str(key).lower(): value for key, value in values.items() if value not in (None, "")}


class Compress(Arguments):
    name = "ctx_compress"
    purpose = "Fold finished steps (default: all) into your notes: decided, learned, tried and dropped."
    example = '{"notes": "Chose X because Y.", "start": 3, "end": 20}'
    notes: Text
    start: Step = None
    end: Step = None


class Decompress(Arguments):
    name = "ctx_decompress"
    purpose = "Get the exact original of folded or shortened text. lines: a range such as 40-80."
    example = '{"ref": "r14", "lines": "40-80"}'
    ref: Text
    lines: Annotated[str | None, _joined_by("-")] = None
    page: int = Field(1, ge=1)


class Search(Arguments):
    name = "ctx_search"
    purpose = "Keyword search of this whole conversation, folded parts too."
    example = '{"query": "tenant header"}'
    query: Text


class Status(Arguments):
    name = "ctx_status"
    purpose = "Context usage and foldable steps."
    example = "{}"


class Remember(Arguments):
    name = "ctx_remember"
    purpose = "Save one lasting decision, convention or fact for this user's later conversations."
    example = '{"text": "Deploys go through staging first."}'
    text: Text


class Revise(Remember):
    purpose = f"{Remember.purpose} replaces: words of an outdated one, to drop it; alone, to forget it."
    text: Annotated[str, _joined_by("\n")] = ""
    replaces: str = ""


class SearchFurther(Search):
    purpose = "Keyword search of this whole conversation, folded parts too, and of this user's earlier ones."


TOOLS: dict[str, type[Arguments]] = {tool.name: tool for tool in (Compress, Decompress, Search, Status, Revise)}
"""How each tool's arguments are read."""


_Tool = TypeVar("_Tool", bound=Arguments)


def parsed(tool: type[_Tool], arguments: object) -> _Tool | str:
    """The validated arguments, or an error text that tells the model how to correct them."""
    try:
        for _ in range(2):  # some models encode them twice
            arguments = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
        return tool.model_validate(arguments or {})
    except ValidationError as error:
        fault = "; ".join(f"{'.'.join(map(str, one['loc'])) or 'arguments'}: {one['msg']}" for one in error.errors())
    except (ValueError, RecursionError):
        fault = "the arguments are not a JSON object"
    return f"Error: {fault}. Call {tool.name} like this: {tool.example}"


class Lookup(NamedTuple):
    """A call by which the model loads or runs a tool of a deferred catalogue."""

    asked: str
    """Names or keywords; with `arguments`, the name of the tool to call."""
    arguments: str | None = None

    def carried(self) -> dict[str, str]:
        """The same lookup as the arguments of a call to `CARRIER`."""
        return {"tool": self.asked} | ({} if self.arguments is None else {"arguments": self.arguments})


def lookup_in(tool: str, values: Mapping[str, Any]) -> Lookup | None:
    if tool == LOAD:
        return Lookup(" ".join(map(_as_string, values.values())))
    if tool == CALL:
        # Some models put the tool's arguments beside its name.
        beside = {key: value for key, value in values.items() if key != "name"}
        return Lookup(_as_string(values.get("name", "")), _as_string(values.get("arguments", beside) or {}))
    if tool == CARRIER and "tool" in values and "query" not in values:
        return Lookup(_as_string(values["tool"]), _as_string(values["arguments"]) if "arguments" in values else None)
    return None


def _as_string(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def schemas(dialect: WireDialect, settings: Settings) -> list[Json]:
    """The tools as a provider sees them. Other words would void the cache and thinking of conversations under way."""
    saving = [Revise if settings.learn else Remember] if settings.remember else []
    tools: list[type[Arguments]] = [Compress, Decompress, SearchFurther if settings.learn else Search, Status, *saving]
    return [dialect.tool(tool.name, tool.purpose, _parameters(tool)) for tool in tools]


def _parameters(tool: type[Arguments]) -> Json:
    """A tool's JSON schema. It is made anew each time, since hosts write into the schemas that they are given."""
    types, required = _fields(tool)
    schema: Json = {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}
    return {**schema, "required": list(required)} if required else schema


@cache
def _fields(tool: type[Arguments]) -> tuple[dict[str, str], list[str]]:
    fields = tool.model_fields
    types = {name: "integer" if field.annotation in (int, int | None) else "string" for name, field in fields.items()}
    return types, [name for name, field in fields.items() if field.is_required()]
