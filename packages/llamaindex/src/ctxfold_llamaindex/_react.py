"""ReActAgent's text protocol."""

import ast
import json
import re
from collections.abc import Iterable, Iterator

from llama_index.core.agent.react.output_parser import ReActOutputParser
from llama_index.core.llms import ChatMessage, MessageRole, TextBlock

OBSERVATION = "Observation: "

_THOUGHT = "\nThought: "
_ACTION = re.compile(r"\nAction: [^\n]*\nAction Input: \{[^\n]*\}(?=\nObservation: )")
_INPUT = "\nAction Input: "


def offers(system: str, tool: str) -> bool:
    return f"> Tool Name: {tool}\n" in system


def unpacked(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """The agent stores a whole run as one assistant message. This gives back the steps that the model was sent,
    so that they keep their references, filters and folds."""
    return [part for message in messages for part in _steps(message)]


def _steps(message: ChatMessage) -> Iterator[ChatMessage]:
    block = message.blocks[0] if message.role == MessageRole.ASSISTANT and len(message.blocks) == 1 else None
    text = block.text if isinstance(block, TextBlock) else ""
    ends = [action.end() for action in _ACTION.finditer(text)] if text.startswith("Thought: ") else []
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


def with_json_input(text: str) -> str:
    """The agent writes arguments as a Python literal, and the core reads paths and commands from JSON."""
    head, found, arguments = text.rpartition(_INPUT)
    if not (found and arguments.startswith("{'")):
        return text
    try:
        return head + found + json.dumps(ast.literal_eval(arguments), ensure_ascii=False)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text


def as_resent(reply: ChatMessage) -> ChatMessage:
    """A reply in the words that the agent will send back."""
    try:
        return ChatMessage(ReActOutputParser().parse(reply.content or "").get_content(), role=MessageRole.ASSISTANT)
    except ValueError:
        return reply
