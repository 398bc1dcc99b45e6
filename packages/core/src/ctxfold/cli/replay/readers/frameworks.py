"""Turns the messages of LangChain, LlamaIndex, the Vercel AI SDK and OpenTelemetry into Chat Completions.

All but LangChain make a message of typed parts, which differ only in their names.
"""

from dataclasses import dataclass, field
from typing import Any

from ctxfold.cli.replay.conversation import Unreadable, billed
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.blocks import as_text
from ctxfold.providers.dialects.usage import Billed

_LANGCHAIN_KINDS = ("human", "ai", "system", "tool", "function", "chat")
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "chatbot": "assistant", "function": "tool"}
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "invalid_tool_call", "tool_call_chunk")
_MEDIA = ("image", "audio", "video", "document", "file", "media", "blob", "uri", "binary")
_IDS = ("toolCallId", "tool_call_id", "call_id", "id")
_NEVER_SENT = ("source", "data-", "tool-approval-")


def recognises(message: Json) -> bool:
    is_llamaindex = "role" in message and ("blocks" in message or "additional_kwargs" in message)
    return bool(_langchain_fields(message) or is_llamaindex or _parts(message) is not None)


def as_chat(message: Json) -> list[Json]:
    fields = _langchain_fields(message) or message
    extras, parts = fields.get("additional_kwargs") or {}, _parts(message) if fields is message else None
    role = str(fields["role"]).lower().removeprefix("messagerole.")
    draft, finished = _Draft(_ROLES.get(role, role)), []
    for part in parts or ():
        if part.get("type") != "step-start":
            draft.add(part)
        elif draft != _Draft(draft.role):  # one message of Vercel's UI holds a whole turn, with all of its steps
            finished += draft.messages()
            draft = _Draft(draft.role)
    listed = fields.get("tool_calls") or extras.get("tool_calls") or ()
    for call in () if draft.calls else listed:  # where there are both, the parts count
        draft.call(call)
    if parts is None:
        draft.add_content(fields.get("content") or [])
    if draft.role == "tool" and not draft.results:
        return [_tool_message(extras.get("tool_call_id") or fields.get("tool_call_id"), draft.content)]
    return finished + draft.messages()


def billed_for(message: Json, model: str | None) -> Billed | None:
    """The usage that a message of any shape holds. `model` is the one that its request named."""
    if not (fields := _langchain_fields(message)):
        return billed(message.get("usage"), message.get("model") or model)
    about = fields.get("response_metadata") or {}
    reported = fields.get("usage_metadata") or about.get("token_usage") or about.get("usage")
    return billed(reported, about.get("model_name") or about.get("model"))


def _langchain_fields(message: Json) -> Json | None:
    """Of a message from `messages_to_dict`, `dumpd` or `model_dump`, or one with a role as Langfuse keeps them."""
    fields = message
    if "lc" in message or "data" in message or "role" not in message or message.get("type") == "chat":
        name, inner = (message["id"][-1], "kwargs") if "lc" in message else (message.get("type"), "data")
        kind = str(name).removesuffix("Chunk").removesuffix("Message").lower()
        fields = message[inner] if isinstance(message.get(inner), dict) else message
        if kind not in _LANGCHAIN_KINDS or "content" not in fields:
            return None
        fields = {**fields, "role": fields["role"] if kind == "chat" else kind}
    elif not any("args" in call and "function" not in call for call in message.get("tool_calls") or ()):
        return None
    calls = *(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())
    return {**fields, "tool_calls": [call | {"name": call.get("name") or "unknown"} for call in calls]}


def _parts(message: Json) -> list[Json] | None:
    """None for a message that is not made of typed parts."""
    match message:
        case {"role": _, "blocks": blocks}:
            return list(blocks or ())
        case {"role": _, "parts": list(parts)}:
            return parts if all("type" in part for part in parts) else None
        case {"role": _, "content": list(parts)} if "additional_kwargs" not in message:
            for part in (part for part in parts if isinstance(part, dict) and "type" in part):
                if part["type"] in ("tool-call", "tool-result", "reasoning") or part.keys() & {"image", "mediaType"}:
                    return parts
    return None


@dataclass
class _Draft:
    role: str
    blocks: list[Json] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    reasoning: str = ""

    def add(self, part: Json) -> None:
        kind, part = part.get("block_type") or part["type"], part.get("toolInvocation", part)
        id = _first(part, *_IDS)
        if kind == "text":
            self._say(part["text"] if "block_type" in part else _first(part, "text", "content"))
        elif kind in ("reasoning", "thinking"):
            thought = next(filter(None, map(part.get, ("text", "reasoning", "summary", "content"))), "")
            self.reasoning += thought if isinstance(thought, str) else "".join(one["text"] for one in thought)
        elif kind.removesuffix("-data").removesuffix("-url") in _MEDIA:
            source = _as_text(_first(part, "image", "audio", "video", "data", "url", "uri", "content", "path"))
            if str(_first(part, "mediaType", "mimeType", "mime_type", "modality") or kind).startswith("image"):
                self.blocks.append({"type": "image_url", "image_url": {"url": source}})
            else:
                self.blocks.append({"type": "file", "file": {"file_data": source}})
        elif kind in ("citable", "citation"):
            for inner in part["content"] if kind == "citable" else [part["cited_content"]]:
                self.add(inner)
        elif kind in ("tool-call", "tool_call"):
            self.call(part)
        elif kind in ("tool-result", "tool_call_response"):
            self.results.append(_tool_message(id, _result(_first(part, "output", "result", "response"))))
        elif kind.startswith(_NEVER_SENT) or kind == "cache":
            pass
        elif kind.startswith("tool-") or kind == "dynamic-tool":  # the UI keeps a call and its result together
            self.call({"name": kind.removeprefix("tool-"), **part})
            self.results.append(_tool_message(id, _as_text(_first(part, "output", "result", "errorText"))))
        elif kind.startswith("server_tool_call"):
            self.blocks.append(part)
        else:
            raise Unreadable(f"a message has a part of the unknown type {kind!a}")

    def add_content(self, content: Any) -> None:
        """Text, or blocks as a provider gave them. Those of calls count only if the message lists none."""
        has_listed_calls = bool(self.calls)
        for block in content if isinstance(content, list) else [content]:
            if isinstance(block, str) or "type" not in block:
                self._say(_as_text(block))
            elif block["type"] == "reasoning":
                self.add(block)
            elif block["type"] not in _CALL_BLOCKS:
                self.blocks.append(block)
            elif not has_listed_calls:
                self.call(block | {"name": block.get("name") or "unknown"})

    def call(self, given: Json) -> None:
        inner = given.get("function", given)
        arguments = _as_text(_first(inner, "input", "args", "arguments", "tool_kwargs", "rawInput")) or "{}"
        function = {"name": _first(inner, "toolName", "tool_name", "name"), "arguments": arguments}
        self.calls.append({"id": _first(given, *_IDS) or "", "type": "function", "function": function})

    def _say(self, text: str | None) -> None:
        if text:
            self.blocks.append({"type": "text", "text": text})

    @property
    def content(self) -> str | list[Json]:
        is_text = all(block["type"] == "text" for block in self.blocks)
        return "\n".join(block["text"] for block in self.blocks) if is_text else self.blocks

    def messages(self) -> list[Json]:
        message: Json = {"role": self.role, "content": self.content}
        if self.role != "assistant":  # results come first, and what a user adds to them after
            return [*self.results, message] if self.blocks or not self.results else self.results
        extras = {"tool_calls": self.calls, "reasoning_content": self.reasoning}
        return [message | {name: value for name, value in extras.items() if value}, *self.results]


def _result(output: Any) -> str | list[Json]:
    if not (isinstance(output, dict) and output.keys() - {"providerOptions"} == {"type", "value"}):
        return _as_text(output)
    if output["type"] != "content":
        return _as_text(output["value"])
    inner = _Draft("tool")
    for part in output["value"]:
        inner.add(part)
    return inner.content


def _tool_message(id: str | None, content: str | list[Json]) -> Json:
    return {"role": "tool", "tool_call_id": id or "", "content": content}


def _as_text(value: Any) -> str:
    return "" if value is None else as_text(value)


def _first(part: Json, *names: str) -> Any:
    return next((part[name] for name in names if part.get(name) is not None), None)
