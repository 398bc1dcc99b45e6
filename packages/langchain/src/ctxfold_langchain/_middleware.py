"""The entry point for `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables import ensure_config
from langgraph.managed.base import ManagedValue

from ctxfold import Compressor
from ctxfold.dialects import Json
from ctxfold_langchain._call import Call, Outgoing, as_view
from ctxfold_langchain._compressors import Caller, compressor_from
from ctxfold_langchain._routing import Choices, checked
from ctxfold_langchain._target import Target
from ctxfold_langchain._tools import context_tools


class _Present(ManagedValue[bool]):
    @staticmethod
    def get(scratchpad: Any) -> bool:
        return True


class _State(AgentState[Any]):
    # Tells a CtxfoldCallback, which runs first, to stand back. Managed values are in no checkpoint or output.
    ctxfold_middleware: NotRequired[Annotated[bool, PrivateStateAttr, _Present]]


class CtxfoldMiddleware(AgentMiddleware[Any, Any, Any]):
    """Sends the model a smaller view of the agent's messages, and gives it the context tools.

    `models` gives chat models for the names in the `routing` setting; by default the agent's own takes those names.
    Other keyword arguments are settings. `summarizer` may be a chat model.
    """

    state_schema = _State

    def __init__(
        self,
        compressor: Compressor | None = None,
        *,
        models: Mapping[str, BaseChatModel] | None = None,
        **settings: Any,
    ) -> None:
        self.compressor = compressor_from(compressor, settings)
        self.tools = context_tools(self.compressor)
        self._models = checked(models or {}, self.compressor.settings.routing)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if as_view(request.messages):
            return handler(request)
        call, choices = self._call(request)
        view = call.view()
        response = handler(_with_view(request, view, choices))
        view.receipt.record(_reply(response))
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if as_view(request.messages):
            return await handler(request)
        call, choices = self._call(request)
        view = await call.aview()
        response = await handler(_with_view(request, view, choices))
        await asyncio.to_thread(view.receipt.record, _reply(response))
        return response

    def _call(self, request: ModelRequest[Any]) -> tuple[Call, Choices]:
        compressor = self.compressor
        choices = Choices.of(request.model, self._models, compressor.settings.routing)
        if compressor.settings.routing:
            compressor = compressor.routed(lambda name: name in choices.others)
        tools = [*request.tools, *_output_schemas(request.response_format)]
        target = Target.of(request.model, tools, request.model_settings).within(choices.others.values())
        system = [request.system_message] if request.system_message else []
        return Call(compressor, Caller.of(ensure_config()), target, [*system, *request.messages]), choices


def _with_view(request: ModelRequest[Any], view: Outgoing, choices: Choices) -> ModelRequest[Any]:
    system = view[0] if view and isinstance(view[0], SystemMessage) else None
    messages: Any = Outgoing(view[1:], view.receipt) if system else view
    request = request.override(system_message=system, messages=messages)
    return choices.redirected(request, view.receipt.route) if view.receipt.route else request


def _reply(response: ModelResponse[Any]) -> AIMessage | None:
    return next((message for message in response.result if isinstance(message, AIMessage)), None)


def _output_schemas(strategy: object) -> list[Json]:
    """Structured output is sent as a tool or a schema, and takes its share of the budget."""
    specs = getattr(strategy, "schema_specs", None) or filter(None, [getattr(strategy, "schema_spec", None)])
    return [{"name": spec.name, "parameters": spec.json_schema} for spec in specs]
