"""Reads and edits LlamaIndex's `ChatMessage` for the core, and shows it which result answers which call.

ReActAgent writes both as text. Ollama gives its calls no ids, and Gemini on Vertex uses the tool's name as one.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from llama_index.core.agent.react.output_parser import ReActOutputParser
from llama_index.core.base.llms.types import CacheControl, CachePoint, ContentBlock, TextBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage, MessageRole

from ctxfold.adapter import CONTEXT_TOOLS, Call, Dialect, Edit, Message, Result, blocks, dialect_named
from ctxfold_llamaindex._messages import StoredMessage, built, changed, copied, is_reply, is_result, is_system, values

LISTED_TOOL = "> Tool Name: ctx_decompress\n"  # in ReActAgent's prompt, if it has the context tools

_READ_BLOCKS = {"text", "thinking", "tool_call", "cache"}
_LABEL = "Observation: "
_THOUGHT = "\nThought: "
_CALL = r"\nAction: ([^\n]*)\nAction Input: (\{[^\n]*\})"
_LAST_CALL = re.compile(_CALL + r"\Z")
_ANSWERED_CALL = re.compile(f"{_CALL}(?=\n{_LABEL})")
_OPENING_TAG = re.compile(r"\t<(\w+)>\n")
_TAGGED_TEXT = re.compile(r"\t\t<message>(.*)</message>\n", re.S)
_OURS = "|".join(sorted(CONTEXT_TOOLS))
_OUR_TOOL = re.compile(rf"\n> Tool Name: (?:{_OURS})\nTool Description: .*\nTool Args: .*\n|, (?:{_OURS})\b")


class Action(ChatMessage):
    """A reply of ReActAgent's that ends in a call."""

    def thought_and_call(self) -> tuple[str, Call]:
        before, _, arguments = (self.content or "").rpartition("\nAction Input: ")
        thought, _, name = before.rpartition("\nAction: ")
        return thought.removeprefix("Thought: "), Call("", name, _as_json(arguments))


class Observation(ChatMessage):
    """The result of an `Action`."""


class _PairedResult(ChatMessage):
    """The result of a call that has no id of its own."""

    call_id: str
    tool_name: str


class _LlamaIndex(Dialect[ChatMessage]):
    def read(self, native: ChatMessage) -> Message:
        text, extras, breakpoints = native.content or "", native.additional_kwargs, breakpoints_of(native)
        if type(native) is Observation:
            return Message("tool", results=(Result("", text.removeprefix(_LABEL)),))
        if type(native) is Action:
            said, call = native.thought_and_call()
            return Message("assistant", said, calls=(call,))
        opaque = tuple(
            blocks.opaque({**block.model_dump(exclude_none=True), "type": block.block_type}, block)
            for block in native.blocks
            if block.block_type not in _READ_BLOCKS
        )
        if is_result(native):
            call_id = native.call_id if type(native) is _PairedResult else extras.get("tool_call_id") or ""
            exact = any(block.kind == "citable" for block in opaque)  # Claude takes no text beside search results
            return Message(
                "tool", results=(Result(call_id, text, attached=opaque, exact=exact),), breakpoints=breakpoints
            )
        if is_system(native):
            return Message("system", text, opaque=opaque, breakpoints=breakpoints)
        name = given if isinstance(given := extras.get("name"), str) else ""
        if not is_reply(native):
            return Message("user", text, opaque=opaque, breakpoints=breakpoints, name=name)
        thought = "\n".join(block.content or "" for block in native.blocks if block.block_type == "thinking")
        thinking, reasoning = (thought, "") if is_signed(native) else (None, thought)
        return Message("assistant", text, _calls(native), (), opaque, thinking, reasoning, breakpoints, name)

    def edit(self, native: ChatMessage, edit: Edit) -> ChatMessage | None:
        content, extras = list(native.blocks), dict(native.additional_kwargs)
        if edit.drop_images:
            content = [block for block in content if block.block_type != "image"]
        if (text := edit.results.get(0, edit.text)) is not None:
            content = _with_text(content, _LABEL + text if type(native) is Observation else text)
        content += [block.native for block in edit.attach.get(0, ())]
        if edit.append:
            content = _appended(content, edit.append)
        if edit.drop_thinking:
            content = [block for block in content if block.block_type != "thinking"]
            extras.pop("thinking", None)
            if not (content or extras.get("tool_calls")):
                return None
        if signatures := extras.get("thought_signatures"):  # Gemini's, by the position of their blocks
            of_block = dict(zip(map(id, native.blocks), signatures, strict=False))
            extras["thought_signatures"] = [of_block.get(id(block)) for block in content]
        return changed(native, blocks=content, additional_kwargs=extras)

    def message(self, role: str, text: str) -> ChatMessage:
        return ChatMessage(text, role=role)

    def with_calls(self, native: ChatMessage, calls: Mapping[str, Call]) -> ChatMessage:
        """Where a tool's name serves as the id, the id changes with the name."""
        extras, own, renamed = dict(native.additional_kwargs), calls_by_id(native), {}
        for key, block in own.items():
            if call := calls.get(key):
                call_id = call.name if block.tool_call_id == block.tool_name else block.tool_call_id
                arguments = call.arguments if isinstance(block.tool_kwargs, str) else call.values
                renamed[id(block)] = changed(block, tool_call_id=call_id, tool_name=call.name, tool_kwargs=arguments)
        if type(native) is _PairedResult and native.call_id in calls and extras.get("tool_call_id") == native.tool_name:
            extras["tool_call_id"] = calls[native.call_id].name
        if (older := extras.pop("tool_calls", None)) and not own:
            extras["tool_calls"] = [_older_call(one, calls) for one in older]
        content = [renamed.get(id(block), block) for block in native.blocks]
        return changed(native, blocks=content, additional_kwargs=extras)

    def with_breakpoint(self, native: ChatMessage, cache_control: Mapping[str, Any]) -> ChatMessage:
        point = CachePoint(cache_control=CacheControl(**cache_control))
        return changed(native, blocks=[*native.blocks, point])

    def comparable(self, natives: Sequence[ChatMessage]) -> Iterable[object]:
        """A tuple tries identity first, which spares pydantic's slow `==`."""
        return ((one,) if type(one) is StoredMessage else [type(one), *values([one])] for one in natives)

    def snapshot(self, value: Any) -> object:
        return value if type(value) is tuple else copied(value)


DIALECT = _LlamaIndex()


def breakpoints_of(message: ChatMessage) -> tuple[Mapping[str, Any], ...]:
    points = [block.cache_control.model_dump() for block in message.blocks if block.block_type == "cache"]
    return (*points, *blocks.breakpoints_of(message.additional_kwargs))


def is_signed(reply: ChatMessage) -> bool:
    return any(one.additional_information.get("signature") for one in reply.blocks if one.block_type == "thinking")


def steps_of(messages: Sequence[ChatMessage], after: Sequence[ChatMessage] = ()) -> list[ChatMessage]:
    """The messages as the core is to read them. `after` is what this gave for the messages before them.

    ReActAgent stores a whole run as one reply. It is split into what the model was sent, so that its steps keep their
    references, filters and folds.
    """
    if not any(is_result(one) or _only_text(one).startswith(("Thought: ", _LABEL)) for one in messages):
        return [*after, *messages]
    steps = list(after)
    parts = [part for whole in messages for part in _split(whole)]
    while steps and is_result(steps[-1]):  # more results of that step may follow
        parts.insert(0, steps.pop())
    for are_results, run in groupby(parts, is_result):
        for message in _paired(steps[-1], list(run)) if are_results and steps else run:
            is_observation = _only_text(message).startswith(_LABEL) and message.role in ("user", "tool")
            if steps and is_observation and _LAST_CALL.search(_reasoning(steps[-1])):
                steps[-1:] = built(Action, dict(vars(steps[-1]))), built(Observation, dict(vars(message)))
            else:
                steps.append(message)
    return steps


def is_speech(step: ChatMessage) -> bool:
    return step.role == MessageRole.USER and type(step) is not Observation


def calls_by_id(reply: ChatMessage) -> dict[str, ToolCallBlock]:
    """Each call of a reply, under an id that no other one of them has."""
    calls, seen = {}, Counter[str]()
    for block in reply.blocks:
        if block.block_type == "tool_call":
            seen[given := block.tool_call_id or block.tool_name] += 1
            calls[given if seen[given] == 1 else f"{given}#{seen[given]}"] = block
    return calls


def unflattened(flat: ChatMessage) -> list[ChatMessage] | None:
    """For `output_cls`, an agent writes its whole history into one user message. This gives the messages back.

    Tags are blocks of their own, so no text can pass for one. The calls were left out; stand-ins mark the steps.
    """
    texts = [block.text for block in flat.blocks if isinstance(block, TextBlock)]
    if texts[:1] != ["<current_conversation>\n"]:
        return None
    messages: list[ChatMessage] = []
    caller = None
    for number, text in enumerate(texts):
        if opening := _OPENING_TAG.fullmatch(text):
            messages.append(message := ChatMessage(role=opening[1]))
            if not is_result(message):
                caller = message if is_reply(message) else None
            elif caller:
                message.additional_kwargs["tool_call_id"] = str(number)
                caller.blocks.append(ToolCallBlock(tool_call_id=str(number), tool_name="tool"))
        elif messages and (said := _TAGGED_TEXT.fullmatch(text)):
            messages[-1].blocks.append(TextBlock(text=said[1]))
    return messages


def is_react_prompt(system: str) -> bool:
    return "\nAction Input:" in system


def without_context_tools(system: ChatMessage) -> ChatMessage:
    text = _only_text(system)
    return changed(system, blocks=[TextBlock(text=_OUR_TOOL.sub("", text))]) if is_react_prompt(text) else system


def as_react_resends(reply: ChatMessage) -> ChatMessage:
    """A reply in the words that ReActAgent will send back."""
    try:
        text = ReActOutputParser().parse(reply.content or "").get_content()
    except ValueError:
        return reply
    kind = Action if _LAST_CALL.search(text) else ChatMessage
    return kind(role=MessageRole.ASSISTANT, blocks=[TextBlock(text=text)])


def _paired(reply: ChatMessage, results: list[ChatMessage]) -> list[ChatMessage]:
    """Agents add results as their tools finish. Without ids a model pairs them by order, so they get the calls'."""
    calls = calls_by_id(reply)
    if all(call.tool_call_id == key != call.tool_name for key, call in calls.items()):
        return results
    paired: list[ChatMessage] = []
    for key, call in calls.items():
        for at, result in enumerate(results):
            if (result.additional_kwargs.get("tool_call_id") or "") in (key, call.tool_call_id or "", call.tool_name):
                paired.append(
                    built(_PairedResult, {**vars(results.pop(at)), "call_id": key, "tool_name": call.tool_name})
                )
                break
    return paired + results


def _split(message: ChatMessage) -> Iterator[ChatMessage]:
    text = _reasoning(message)
    ends = [call.end() for call in _ANSWERED_CALL.finditer(text)] if text else ()
    if not ends or _THOUGHT not in text[ends[-1] :]:
        yield message
        return
    start = 0
    for end, following in zip(ends, [*ends[1:], len(text)], strict=True):
        thought = text.rfind(_THOUGHT, end, following)
        if thought >= 0:
            yield ChatMessage(text[start:end], role=MessageRole.ASSISTANT)
            yield ChatMessage(text[end + 1 : thought], role=MessageRole.USER)
            start = thought + 1
    yield ChatMessage(text[start:], role=MessageRole.ASSISTANT)


def _only_text(message: ChatMessage) -> str:
    return block.text if len(message.blocks) == 1 and (block := message.blocks[0]).block_type == "text" else ""


def _reasoning(message: ChatMessage) -> str:
    text = _only_text(message)
    return text if text.startswith("Thought: ") and message.role == MessageRole.ASSISTANT else ""


def _as_json(literal: str) -> str:
    try:
        return json.dumps(ast.literal_eval(literal), ensure_ascii=False)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return literal


def _appended(content: list[ContentBlock], text: str) -> list[ContentBlock]:
    if content and isinstance(last := content[-1], TextBlock):
        return [*content[:-1], TextBlock(text=f"{last.text}\n\n{text}")]
    # Some integrations join text blocks with nothing between them.
    return [*content, TextBlock(text=f"\n\n{text}" if content else text)]


def _with_text(content: list[ContentBlock], text: str) -> list[ContentBlock]:
    first = next((at for at, block in enumerate(content) if block.block_type == "text"), 0)
    others: list[ContentBlock] = [block for block in content if block.block_type != "text"]
    return [*others[:first], TextBlock(text=text), *others[first:]]


def _calls(reply: ChatMessage) -> tuple[Call, ...]:
    """OpenAI's calls are both in blocks and in `additional_kwargs`, and its integration prefers the blocks."""
    if own := calls_by_id(reply):
        return tuple(Call(key, call.tool_name, blocks.as_text(call.tool_kwargs)) for key, call in own.items())
    older = reply.additional_kwargs.get("tool_calls")
    return dialect_named("chat").read({"role": "assistant", "tool_calls": older}).calls if older else ()


def _older_call(own: Any, calls: Mapping[str, Call]) -> Any:
    """An integration that keeps its SDK's objects wants the same kind back."""
    (call,) = dialect_named("chat").with_calls({"role": "assistant", "tool_calls": [own]}, calls)["tool_calls"]
    return call if isinstance(own, dict) else type(own).model_validate(call)
