"""The entry point for chains and hand-built graphs."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence, ensure_config

from ctxfold import Compressor
from ctxfold.adapter import in_thread
from ctxfold_langchain._call import ReplyListener, call_behind, prepared
from ctxfold_langchain._host import host_for, host_of, model_behind, starts_with_a_model
from ctxfold_langchain._setup import Caller, Identity, compressor_from, on_every_run


class CtxfoldTransformer(Runnable[LanguageModelInput, list[BaseMessage]]):
    """Turns a prompt into a smaller list of messages: `prompt | CtxfoldTransformer() | model`.

    `tools` are those bound to the model, which `transformer | model` finds for itself.
    `identity` names a run's tenant and user. Other keyword arguments are settings. `summarizer` may be a chat model.
    """

    def __init__(
        self,
        compressor: Compressor | None = None,
        *,
        tools: Sequence[Any] = (),
        identity: Identity | None = None,
        **settings: Any,
    ) -> None:
        self.compressor = compressor_from(compressor, settings)
        self._identity = identity
        self._host = host_for(tools)
        self._model: object = None

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        config = ensure_config(config)
        return self._call_with_config(partial(self._compress, config), input, config)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        config = ensure_config(config)
        return await self._acall_with_config(partial(in_thread, self._compress, config), input, config)

    def __or__(self, other: Any) -> Any:
        if not starts_with_a_model(other):
            return super().__or__(other)
        informed = copy.copy(self)
        informed._model = other
        return _CompressedModel(first=informed, last=other)

    def _compress(self, run: RunnableConfig, input: LanguageModelInput) -> list[BaseMessage]:
        caller, messages = Caller.of(self.compressor, run, self._identity), _messages(input)
        if not caller.enabled or call_behind(messages):
            return messages
        on_every_run(_EveryRun)
        model, options = model_behind(self._model, run)
        host = self._host if model is None else host_of(model, options.get("tools") or (), options)
        return prepared(caller, host, messages)[0]


class _CompressedModel(RunnableSequence[LanguageModelInput, Any]):
    """`transformer | model`, which can stand wherever a graph builder expects a chat model."""

    def bind_tools(self, *arguments: Any, **options: Any) -> Any:
        return self._changed("bind_tools", arguments, options)

    def with_structured_output(self, *arguments: Any, **options: Any) -> Any:
        return self._changed("with_structured_output", arguments, options)

    def _changed(self, method: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        transformer, model, *rest = self.steps
        chain = transformer | getattr(model, method)(*arguments, **options)
        return chain.pipe(*rest) if rest else chain


def _messages(input: LanguageModelInput) -> list[BaseMessage]:
    if isinstance(input, PromptValue):
        return input.to_messages()
    if isinstance(input, str | BaseMessage):
        return convert_to_messages([input])
    if isinstance(input, Mapping) or not isinstance(input, Sequence):
        raise TypeError(
            f"CtxfoldTransformer takes a prompt, a string or a list of messages, not {type(input).__name__}. "
            'In a graph, pass it state["messages"] inside the node that calls the model.'
        )
    return convert_to_messages(input)


class _EveryRun(ReplyListener):
    """In `prompt | transformer | model` the transformer cannot reach the model's callbacks in any other way."""

    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    @property
    def ignore_llm(self) -> bool:
        """An async run hands each streamed token to a thread, for every handler that does not ignore it."""
        return not self._awaited

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        if call := next(filter(None, (call_behind([message]) for message in reversed(messages[0]))), None):
            self._await_reply(run_id, kwargs.get("metadata") or {}, call)
