"""The entry point for chains and hand-built graphs."""

import asyncio
import copy
from collections.abc import AsyncIterator, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence, ensure_config
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.utils import ConfigurableFieldSpec

from ctxfold import Compressor
from ctxfold_langchain._call import Call, Outgoing, Receipt, as_view, last_reply, reply_in
from ctxfold_langchain._compressors import Caller, compressor_from
from ctxfold_langchain._recent import Recent
from ctxfold_langchain._target import Target


class CtxfoldTransformer(Runnable[LanguageModelInput, list[BaseMessage]]):
    """Turns a prompt into a smaller list of messages: `prompt | CtxfoldTransformer() | model`.

    `tools` are those bound to the model, which `transformer | model` finds for itself.
    Other keyword arguments are settings. `summarizer` may be a chat model.
    """

    def __init__(self, compressor: Compressor | None = None, *, tools: Sequence[Any] = (), **settings: Any) -> None:
        self.compressor = compressor_from(compressor, settings)
        self._target = Target(tools=tuple(tools))
        self._unanswered: Recent[Receipt] = Recent(256)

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
        return RunnableSequence(informed, _Recorded(other))

    def _compress(self, caller: Caller, input: LanguageModelInput) -> list[BaseMessage]:
        if view := as_view(input):
            return view
        call = self._call(caller, input)
        return self._awaiting_reply(call, call.view())

    async def _acompress(self, caller: Caller, input: LanguageModelInput) -> list[BaseMessage]:
        if view := as_view(input):
            return view
        call = await asyncio.to_thread(self._call, caller, input)
        return self._awaiting_reply(call, await call.aview())

    def _call(self, caller: Caller, input: LanguageModelInput) -> Call:
        call = Call(self.compressor, caller, self._target, _messages(input))
        # In the middle of a chain we never meet the model. Its reply comes back, with its usage, in the next history.
        if (last := last_reply(call.history)) and (receipt := self._unanswered.pop(_place(call, last[0]))):
            receipt.record(last[1])
        return call

    def _awaiting_reply(self, call: Call, view: Outgoing) -> Outgoing:
        self._unanswered.put(_place(call, len(call.history)), view.receipt)
        return view


def _place(call: Call, length: int) -> Hashable:
    ends = (call.history[0], call.history[length - 1]) if length else ()
    return call.caller, length, *(hash(str(message.text)) for message in ends)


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


class _Recorded(Runnable[Any, Any]):
    """The model after a transformer. A callback reads the reply, since a parser may follow it or a stream cut it up."""

    def __init__(self, model: Runnable[Any, Any]) -> None:
        self._model = model
        self.name = model.get_name()

    @property
    def OutputType(self) -> Any:
        return self._model.OutputType

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        return self._model.config_specs

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._model.invoke(input, _listening(input, config), **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._model.ainvoke(input, _listening(input, config), **kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        return self._model.stream(input, _listening(input, config), **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        return self._model.astream(input, _listening(input, config), **kwargs)


def _listening(view: Outgoing, config: RunnableConfig | None) -> RunnableConfig:
    return merge_configs(ensure_config(config), {"callbacks": [_Listener(view.receipt)]})


class _Listener(BaseCallbackHandler):
    def __init__(self, receipt: Receipt) -> None:
        self._receipt = receipt

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self._receipt.record(reply_in(response))
