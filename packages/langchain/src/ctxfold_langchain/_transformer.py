"""The entry point for chains and hand-built graphs."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence, ensure_config

from ctxfold import Compressor
from ctxfold_langchain._call import Call, as_view
from ctxfold_langchain._compressors import Caller, compressor_from
from ctxfold_langchain._listener import listened_for
from ctxfold_langchain._target import Target


class CtxfoldTransformer(Runnable[LanguageModelInput, list[BaseMessage]]):
    """Turns a prompt into a smaller list of messages: `prompt | CtxfoldTransformer() | model`.

    `tools` are those bound to the model, which `transformer | model` finds for itself.
    Other keyword arguments are settings. `summarizer` may be a chat model.
    """

    def __init__(self, compressor: Compressor | None = None, *, tools: Sequence[Any] = (), **settings: Any) -> None:
        self.compressor = compressor_from(compressor, settings)
        self._target = Target(tools=tuple(tools))

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        config = ensure_config(config)
        return self._call_with_config(partial(self._compress, Caller.of(config)), input, config)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        config = ensure_config(config)
        return await self._acall_with_config(partial(self._acompress, Caller.of(config)), input, config)

    def __or__(self, other: Any) -> Any:
        target = Target.behind(other, {})
        if target is None:
            return super().__or__(other)
        informed = copy.copy(self)
        informed._target = target
        return RunnableSequence(informed, other)

    def _compress(self, caller: Caller, input: LanguageModelInput) -> list[BaseMessage]:
        return as_view(input) or listened_for(self._call(caller, input).view())

    async def _acompress(self, caller: Caller, input: LanguageModelInput) -> list[BaseMessage]:
        return as_view(input) or listened_for(await self._call(caller, input).aview())

    def _call(self, caller: Caller, input: LanguageModelInput) -> Call:
        return Call(self.compressor, caller, self._target, _messages(input))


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
