"""Message content, which every API gives as either a string or a list of typed blocks."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ctxfold.providers.dialects.base import Json, as_json, without
from ctxfold.providers.dialects.model import Edit, Nature, Opaque, Result
from ctxfold.text import tokens

TEXT = ("text", "input_text", "output_text")
THINKING = ("thinking", "redacted_thinking")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_FILES = re.compile(r"(?:input_)?(?:document|file|audio|video|media|inline_?data)(?:_url|_?data)?", re.I)
# Each stands for earlier messages, or keeps a tool or a file available for as long as it is sent.
_NEEDED = (
    *("compaction", "container_upload", "tool_reference", "tool_addition", "tool_removal", "mcp_tool_listing"),
    *("tool_search_tool_result", "tool_search_output", "additional_tools", "mcp_list_tools"),
)
_CONTENT = re.compile(
    r"\w+_(?:call|call_output|tool_use|result)|mcp_approval_\w+|program_output|item_reference|refusal|fallback"
    r"|browser_state|text|text-plain|json|guard_?content|executable_code|citable|citation",
    re.I,
)
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use", "server_tool_call", "mcp_approval_request")
_ANSWERED_IDS = ("tool_use_id", "tool_call_id", "approval_request_id")

_NOT_FOR_READING = re.compile(r"(?:^|_)(?:type|id|signature|cache_control)$|^encrypted")
_ENCODED = re.compile(r"data:[\w.+-]+/[\w.+;=-]+;base64,|(?=.{0,200}[A-Z])(?=.{0,200}[a-z])[A-Za-z0-9+/_-]{400}")
_IMAGE_MARK = re.compile(r'"data:image/|_?[tT]ype": "image/|"(?:image_generation_call|computer_screenshot)"')
_IMAGE_TOKENS = 1_600
_FILE_CHARACTERS_PER_TOKEN = 40  # providers bill encoded files by page or second, far below their base64 length
_ENCRYPTED_CHARACTERS_PER_TOKEN = 6

_IMAGE_OR_PDF = re.compile(r"(?:data:)?(?:image/|application/pdf)|pdf$")
# The fields in which a message, block, tool or request holds others. Schemas and arguments are data, and hold none.
_NESTS = frozenset(("content", "output", "source", "tool_calls", "function", "custom", "value", "extras", "extra_body"))


def listed(content: Any) -> list[Json]:
    if not content:
        return []
    items = content if isinstance(content, list | tuple) else [content]
    return [{"type": "text", "text": item} if isinstance(item, str) else as_json(item) for item in items]


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or "" for block in listed(content) if block.get("type") in TEXT)


def thinking_of(content: Any) -> str | None:
    if not content or isinstance(content, str):
        return None
    found = [block for block in listed(content) if block.get("type") in THINKING]
    return "\n".join(block.get("thinking") or sealed(block.get("data")) for block in found) if found else None


def thinking_beside(fields: Mapping[str, Any]) -> str | None:
    """Signed thinking in a reply's other fields, where LiteLLM and OpenRouter carry Claude's."""
    details = listed(fields.get("reasoning_details"))
    if fields.get("thinking_blocks") or not any(part.get("signature") for part in details):
        return thinking_of(fields.get("thinking_blocks"))
    return text_of_details(details)


def without_thinking_beside(fields: Json) -> Json:
    is_signed = any(part.get("signature") for part in listed(fields.get("reasoning_details")))
    return without(fields, "thinking_blocks", *(("reasoning", "reasoning_details") if is_signed else ()))


def text_of_details(details: Any) -> str:
    return "\n".join(part.get("text") or part.get("summary") or sealed(part.get("data")) for part in listed(details))


def sealed(encrypted: str | None) -> str:
    """Stands in for encrypted reasoning, at about the number of tokens that it decrypts to."""
    return " x" * (len(encrypted or "") // _ENCRYPTED_CHARACTERS_PER_TOKEN)


def opaque_of(content: Any, known: Collection[str] = ()) -> tuple[Opaque, ...]:
    """The blocks that are neither text, thinking nor of a `known` type."""
    if not content or isinstance(content, str):
        return ()
    return tuple(opaque(block) for block in listed(content) if block.get("type") not in (*TEXT, *THINKING, *known))


def result_of(call_id: str, content: Any, failed: bool = False, *, interim: bool = False) -> Result:
    attached = opaque_of(content)
    # Claude refuses a result that has anything beside its tool references, or beside its search results.
    exact = bool(attached) and any(block.nature == "needed" or block.kind == "search_result" for block in attached)
    return Result(call_id, text_of(content), failed, attached, exact, interim=interim)


def caller_of(call: Mapping[str, Any]) -> str:
    """The id of the model's program that made a call, if the model did not make it directly."""
    caller = as_json(call.get("caller") or {})
    return "" if caller.get("type", "direct") == "direct" else caller.get("tool_id") or caller.get("caller_id") or "?"


def as_text(arguments: object) -> str:
    """A call's arguments, which come either as JSON or parsed."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)


def opaque(block: Mapping[str, Any], native: Any = None) -> Opaque:
    """What a block costs and what depends on it. `native` is the framework's own, where this only describes it."""
    plain = {key: value for key, value in block.items() if key != "cache_control"}
    digest = hashlib.sha256(json.dumps(plain, sort_keys=True, default=str).encode()).hexdigest()
    if plain.get("type") == "non_standard" and isinstance(plain.get("value"), dict):  # LangChain's wrapper
        plain = plain["value"]
    kind = str(plain.get("type") or next(iter(plain), "block"))  # Bedrock and Gemini name a block by its key
    encoded: list[tuple[str, int]] = []
    readable = _without_encoded(plain, "", encoded)
    dumped = json.dumps(readable, ensure_ascii=False, default=str)
    is_picture = bool(_IMAGE_MARK.search(dumped))
    nature = _nature(kind, plain, is_picture, dumped)
    if nature == "image":
        size, text = _IMAGE_TOKENS, ""
    elif nature == "file":
        size, text = max(_IMAGE_TOKENS, sum(length for _, length in encoded) // _FILE_CHARACTERS_PER_TOKEN), ""
    else:
        size = tokens.count(dumped) + sum(_encoded_tokens(key, length, is_picture) for key, length in encoded)
        text = "\n".join(_strings(readable))
    opens = str(plain.get("id") or "") if kind in _SERVER_CALLS else ""
    answers = next((str(plain[key]) for key in _ANSWERED_IDS if plain.get(key)), "")
    return Opaque(kind, digest, size, text, nature, opens, answers, block if native is None else native)


def _nature(kind: str, block: Mapping[str, Any], is_picture: bool, dumped: str) -> Nature:
    if kind in _NEEDED or (kind == "server_tool_result" and '"tool_reference' in dumped):
        return "needed"
    if kind in _IMAGES:
        return "image"
    if _FILES.fullmatch(kind):
        source = block.get("source")
        is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
        return "content" if is_text else "image" if is_picture else "file"
    return "content" if _CONTENT.fullmatch(kind) else "unknown"


def _without_encoded(value: Any, key: str, found: list[tuple[str, int]]) -> Any:
    """A copy in which base64 and bytes are cut to their header. Their keys and lengths are added to `found`."""
    if isinstance(value, Mapping):
        return {name: _without_encoded(item, str(name), found) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_encoded(item, key, found) for item in value]
    if isinstance(value, bytes | bytearray):
        found.append((key, len(value) * 4 // 3))
        return ""
    if isinstance(value, str) and (_ENCODED.match(value) or (key.startswith("encrypted") and value)):
        found.append((key, len(value)))
        return value.partition(",")[0] if value.startswith("data:") else ""
    return value


def _encoded_tokens(key: str, length: int, is_picture: bool) -> int:
    if key.startswith("encrypted"):
        return length // _ENCRYPTED_CHARACTERS_PER_TOKEN
    return _IMAGE_TOKENS if is_picture else length // _FILE_CHARACTERS_PER_TOKEN


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value:
        yield value
    elif isinstance(value, list):
        yield from (text for item in value for text in _strings(item))
    elif isinstance(value, dict):
        yield from _strings([item for key, item in value.items() if not _NOT_FOR_READING.search(str(key))])


def breakpoints_of(*holders: Mapping[str, Any]) -> tuple[Mapping[str, Any], ...]:
    """Those on the holders and at any depth inside them, in the prompt's order. Bedrock's are blocks of their own."""
    marks: list[Mapping[str, Any]] = []
    for holder in holders:
        if "cachePoint" in holder:
            marks.append(holder["cachePoint"])
        else:
            _gather_marks(holder, marks)
    return tuple(marks)


def _gather_marks(value: Any, marks: list[Mapping[str, Any]]) -> None:
    if type(value) is dict or (type(value) is not list and isinstance(value, Mapping)):  # the last test is slow
        for key, inner in value.items():
            # A namespace has a type. A request has none, and its tools are counted apart.
            if (key in _NESTS and type(inner) is not str) or (key == "tools" and "type" in value):
                _gather_marks(inner, marks)
        if (mark := value.get("cache_control")) and isinstance(mark, Mapping):
            marks.append(mark)
    elif isinstance(value, (list, tuple)):
        for item in value:
            _gather_marks(item, marks)
    elif hasattr(value, "model_dump"):
        _gather_marks(as_json(value), marks)


def _with_text(content: Any, text: str, kind: str = "text") -> Any:
    """The text blocks become one, which keeps their other fields; all other blocks stay."""
    if content is None or isinstance(content, str):
        return text
    blocks = listed(content)
    texts = [block for block in blocks if block.get("type") in TEXT]
    merged = {"type": kind, **{key: value for block in texts for key, value in block.items()}, "text": text}
    if not texts:
        return [*blocks, merged]
    return [merged if block is texts[0] else block for block in blocks if block is texts[0] or block not in texts]


def appended(content: Any, text: str, kind: str = "text") -> Any:
    """Joins the last text, so that the prompt is the same whether the client sends a string or a block."""
    if not content:
        return text
    if isinstance(content, str):
        return f"{content}\n\n{text}"
    *blocks, last = listed(content)
    if last.get("type") in TEXT:
        return [*blocks, {**last, "text": f"{last['text']}\n\n{text}"}]
    return [*blocks, last, {"type": kind, "text": text}]


def edited(content: Any, edit: Edit, kind: str = "text") -> Any:
    """For content that is one result, or one text. `kind` is the type of a new text block."""
    if edit.drop_images and isinstance(content, list):
        others = (*TEXT, *THINKING, "tool_use", "tool_result")
        content = [one for one in listed(content) if one.get("type") in others or not opaque(one).is_image] or ""
    if (text := edit.results.get(0, edit.text)) is not None:
        content = _with_text(content, text, kind)
    if attach := edit.attach.get(0):
        own = [{"type": kind, "text": content}] if content and isinstance(content, str) else listed(content)
        content = [*own, *(without_breakpoint(block.native) for block in attach)]
    if edit.append:
        content = appended(content, edit.append, kind)
    if edit.drop_thinking and isinstance(content, list):
        content = [block for block in listed(content) if block.get("type") not in THINKING]
    return content


def takes_breakpoint(content: Any) -> bool:
    """Whether the last block is of a kind on which every route to Claude accepts one."""
    last = next(reversed(listed(content)), {})
    if last.get("type") in TEXT:
        return bool(last.get("text", "").strip())
    # Bedrock refuses one after other files. LiteLLM takes any file as `image_url`, whose address says nothing certain.
    if last.get("type") in ("image_url", "document"):
        file = last.get("image_url") or last.get("document") or last.get("source") or {}
        form = file if isinstance(file, str) else file.get("url") or file.get("media_type") or file.get("format")
        return bool(_IMAGE_OR_PDF.match(str(form)))
    return last.get("type") in ("tool_use", "tool_result", "image", "search_result")


def with_breakpoint(content: Any, cache_control: Mapping[str, Any]) -> list[Json]:
    *blocks, last = listed(content)
    return [*blocks, {**last, "cache_control": dict(cache_control)}]


def without_breakpoint(holder: Mapping[str, Any]) -> Json:
    kept = ((key, value) for key, value in holder.items() if key != "cache_control")
    return {key: _unmarked(value) if key in _NESTS else value for key, value in kept}


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_unmarked, value)]
    return without_breakpoint(value) if isinstance(value, Mapping) else value
