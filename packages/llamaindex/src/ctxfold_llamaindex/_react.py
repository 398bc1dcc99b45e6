"""ReActAgent writes calls and results as text. Marked as what they are, they get all that function calls get."""

import ast
import json
import re
from collections.abc import Iterable, Iterator

from llama_index.core.agent.react.output_parser import ReActOutputParser
from llama_index.core.llms import ChatMessage, MessageRole, TextBlock

from ctxfold.adapter import CONTEXT_TOOLS, Call

LABEL = "Observation: "

_THOUGHT = "\nThought: "
_CALL = r"\nAction: ([^\n]*)\nAction Input: (\{[^\n]*\})"
_LAST_CALL = re.compile(_CALL + r"\Z")
_ANSWERED_CALL = re.compile(f"{_CALL}(?=\n{LABEL})")
_OURS = "|".join(sorted(CONTEXT_TOOLS))
_OUR_TOOL = re.compile(rf"\n> Tool Name: (?:{_OURS})\nTool Description: .*\nTool Args: .*\n|, (?:{_OURS})\b")


class ActionMessage(ChatMessage):
    def thought_and_call(self) -> tuple[str, Call]:
        before, _, arguments = (self.content or "").rpartition("\nAction Input: ")
        thought, _, name = before.rpartition("\nAction: ")
        return thought.removeprefix("Thought: "), Call("", name, _as_json(arguments))


class Observation(ChatMessage):
    pass


def is_prompt(system: str) -> bool:
    return "\nAction Input:" in system


def has_context_tools(system: str) -> bool:
    return "> Tool Name: ctx_decompress\n" in system


def without_context_tools(prompt: ChatMessage) -> ChatMessage:
    text = _only_text(prompt)
    return (
        prompt.model_copy(update={"blocks": [TextBlock(text=_OUR_TOOL.sub("", text))]}) if is_prompt(text) else prompt
    )


def unpacked(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """The agent stores a whole run as one assistant message. This gives back the steps that the model was sent,
    so that they keep their references, filters and folds."""
    steps: list[ChatMessage] = []
    for message in (part for whole in messages for part in _parts(whole)):
        if steps and _is_observation(message) and _is_action(steps[-1]):
            steps[-1:] = ActionMessage.model_construct(**vars(steps[-1])), Observation.model_construct(**vars(message))
        else:
            steps.append(message)
    return steps


def as_resent(reply: ChatMessage) -> ChatMessage:
    """A reply in the words that the agent will send back."""
    try:
        text = ReActOutputParser().parse(reply.content or "").get_content()
    except ValueError:
        return reply
    kind = ActionMessage if _LAST_CALL.search(text) else ChatMessage
    return kind(role=MessageRole.ASSISTANT, blocks=[TextBlock(text=text)])


def _parts(message: ChatMessage) -> Iterator[ChatMessage]:
    text = _reasoning(message)
    ends = [call.end() for call in _ANSWERED_CALL.finditer(text)]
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
    return block.text if len(message.blocks) == 1 and isinstance(block := message.blocks[0], TextBlock) else ""


def _reasoning(message: ChatMessage) -> str:
    text = _only_text(message)
    return text if message.role == MessageRole.ASSISTANT and text.startswith("Thought: ") else ""


def _is_action(message: ChatMessage) -> bool:
    return bool(_LAST_CALL.search(_reasoning(message)))


def _is_observation(message: ChatMessage) -> bool:
    is_unmarked = message.role in (MessageRole.USER, MessageRole.TOOL) and not isinstance(message, Observation)
    return is_unmarked and _only_text(message).startswith(LABEL)


def _as_json(literal: str) -> str:
    try:
        return json.dumps(ast.literal_eval(literal), ensure_ascii=False)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return literal
