"""A plain history in ctxfold's store, for a memory that was given no other place."""

import json
from typing import Any, Self

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemory
from pydantic import ConfigDict
from pydantic_core import to_jsonable_python

from ctxfold import Compressor, StoreError
from ctxfold.adapter import StoredHistory


class StoredChat(BaseMemory):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    history: StoredHistory[ChatMessage]

    @classmethod
    def from_defaults(cls, compressor: Compressor, session_id: str) -> Self:  # type: ignore[override]
        return cls(history=StoredHistory(compressor, session_id, dump=_dumped, load=ChatMessage.model_validate))

    def get(self, input: str | None = None, **kwargs: Any) -> list[ChatMessage]:
        return self.get_all()

    def get_all(self) -> list[ChatMessage]:
        return self.history.read()

    def put(self, message: ChatMessage) -> None:
        self.put_messages([message])

    def put_messages(self, messages: list[ChatMessage]) -> None:
        self.history.append(messages)

    def set(self, messages: list[ChatMessage]) -> None:
        self.history.replace(messages)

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
