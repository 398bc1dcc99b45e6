"""A plain history in ctxfold's store, for a memory that was given no other place."""

import json
from typing import Any, Self

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemory
from pydantic import PrivateAttr
from pydantic_core import to_jsonable_python

from ctxfold import StoreError
from ctxfold.adapter import Batch, ChatLog


class StoredChat(BaseMemory):
    _chat: ChatLog = PrivateAttr()
    _known: list[Batch] = PrivateAttr(default_factory=list)

    @classmethod
    def from_defaults(cls, **kwargs: Any) -> Self:
        stored = cls()
        stored._chat = kwargs["chat"]
        return stored

    def get(self, input: str | None = None, **kwargs: Any) -> list[ChatMessage]:
        return self.get_all()

    def get_all(self) -> list[ChatMessage]:
        """The messages are shared with later calls, so callers copy what they hand out."""
        known = self._known
        numbers = {batch.number for batch in known}
        batches = self._known = [
            batch if batch.number in numbers else Batch(batch.number, [_loaded(one) for one in batch.messages])
            for batch in self._chat.read(known)
        ]
        return [message for batch in batches for message in batch.messages]

    def put(self, message: ChatMessage) -> None:
        self.put_messages([message])

    def put_messages(self, messages: list[ChatMessage]) -> None:
        self._chat.append([_dumped(message) for message in messages])

    def set(self, messages: list[ChatMessage]) -> None:
        self._chat.replace([_dumped(message) for message in messages])

    def reset(self) -> None:
        self.set([])


def _dumped(message: ChatMessage) -> Any:
    fields = message.model_dump()
    fields["additional_kwargs"].pop("images", None)  # already among the blocks, where loading would add them again
    try:
        # Not pydantic's own JSON, which refuses the lone surrogates of badly decoded tool output.
        return json.loads(json.dumps(fields, default=to_jsonable_python))
    except (TypeError, ValueError) as error:
        raise StoreError(f"Cannot store a {message.role.value} message, since it is not JSON: {error}") from error


def _loaded(fields: Any) -> ChatMessage:
    return ChatMessage.model_validate(fields)
