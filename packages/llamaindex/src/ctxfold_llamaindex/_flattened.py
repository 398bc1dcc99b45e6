"""For `output_cls`, an agent writes its whole history into one user message. This gives the messages back."""

import re
from collections.abc import Sequence

from llama_index.core.agent.utils import messages_to_xml_format
from llama_index.core.base.llms.types import ChatMessage, MessageRole, TextBlock, ToolCallBlock

_OPENING = re.compile(r"\t<(\w+)>\n")
_TEXT = re.compile(r"\t\t<message>(.*)</message>\n", re.S)


def unflattened(flat: ChatMessage) -> list[ChatMessage] | None:
    """Tags are blocks of their own, so no text can pass for one. The calls were left out; stand-ins mark the steps."""
    texts = [block.text for block in flat.blocks if isinstance(block, TextBlock)]
    if texts[:1] != ["<current_conversation>\n"]:
        return None
    messages: list[ChatMessage] = []
    for text in texts:
        if opening := _OPENING.fullmatch(text):
            messages.append(ChatMessage(role=opening[1]))
        elif messages and (said := _TEXT.fullmatch(text)):
            messages[-1].blocks.append(TextBlock(text=said[1]))
    caller = None
    for number, message in enumerate(messages):
        if message.role != MessageRole.TOOL:
            caller = message if message.role == MessageRole.ASSISTANT else None
        elif caller:
            message.additional_kwargs["tool_call_id"] = str(number)
            caller.blocks.append(ToolCallBlock(tool_call_id=str(number), tool_name="tool"))
    return messages


def flattened(messages: Sequence[ChatMessage]) -> ChatMessage:
    return messages_to_xml_format(list(messages))[-1]
