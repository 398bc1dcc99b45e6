"""Hears the reply to a transformer's view.

In `prompt | transformer | model` the transformer never meets the model, and cannot reach that step's callbacks. So
the view carries its receipt, and one handler, which LangChain adds to every run, looks for it in each model call.
"""

from contextvars import ContextVar
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from ctxfold_langchain._call import Outgoing, Receipt, reply_in
from ctxfold_langchain._recent import Recent


class _Marked(dict[str, Any]):
    """A message's `additional_kwargs`. The receipt is no item of it, so no provider, trace or checkpoint gets it."""

    receipt: Receipt

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def listened_for(view: Outgoing) -> Outgoing:
    _listen()
    if view:
        marked = _Marked(view[-1].additional_kwargs)
        marked.receipt = view.receipt
        view[-1] = view[-1].model_copy(update={"additional_kwargs": marked})
    return view


class _Listener(BaseCallbackHandler):
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self._awaited: Recent[Receipt] = Recent(5_000)

    @property
    def ignore_llm(self) -> bool:
        """An async run hands each streamed token to a thread, for every handler that does not ignore it."""
        return not self._awaited

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        extras = (message.additional_kwargs for message in reversed(messages[0]))
        marked = next((one for one in extras if isinstance(one, _Marked)), None)
        if marked is not None and marked.receipt.is_open:
            self._awaited.put(run_id, marked.receipt)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if receipt := self._awaited.pop(run_id):
            receipt.record(reply_in(response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._awaited.pop(run_id)


@cache
def _listen() -> None:
    listener = _Listener()
    register_configure_hook(ContextVar("ctxfold_listener", default=listener), False, _Listener)
