"""The entry point for an agent that is already built.

A callback cannot change a model's request. It can change the input of the node that is about to make one, which is
that node's private copy of the state.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import ensure_config

from ctxfold import Compressor
from ctxfold.adapter import Host, handoff
from ctxfold_langchain._call import OpenCall, ReplyListener, call_behind, prepared, split_system
from ctxfold_langchain._host import host_for, host_of_run, with_system
from ctxfold_langchain._setup import Caller, Identity, compressor_from, warn_once

_CANNOT_REWRITE = (
    "CtxfoldCallback left a model call uncompressed: it can rewrite only the calls of create_react_agent and, "
    "since langchain 1.2.13, create_agent, from the run's config, and a sub-agent's only if that has a name. "
    "Use `CtxfoldTransformer() | model`, or give the agent CtxfoldMiddleware."
)
_CANNOT_SCOPE = (
    'CtxfoldCallback cannot read config["configurable"] or the run\'s context, so it did not use the user, task or '
    'budget given there. Put them in config["metadata"].'
)
_NODE = "langgraph_checkpoint_ns"  # names one execution of a node, in the metadata of all that runs inside it


@dataclass
class _Node:
    """An agent's model node, while it runs."""

    name: str
    on_model_start: Callable[..., None] = lambda *_: None
    on_end: Callable[[], None] = lambda: None


class CtxfoldCallback(ReplyListener):
    """Compresses an agent's model calls: `agent.invoke(…, config={"callbacks": [CtxfoldCallback()]})`.

    `tools` are the agent's; without them, it learns them from the first model call.
    `identity` names a run's tenant and user. Other keyword arguments are settings. `summarizer` may be a chat model.
    """

    run_inline = False  # async runs then wait for us in a thread, and their event loop stays free

    def __init__(
        self,
        compressor: Compressor | None = None,
        *,
        tools: Sequence[Any] = (),
        identity: Identity | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.compressor = compressor_from(compressor, settings)
        self._identity = identity
        self._first_host = host_for(tools)
        self._token = object()

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, metadata: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        metadata, name = metadata or {}, kwargs.get("name")
        if not isinstance(inputs, dict):
            return
        node, key = _Node(metadata.get(_NODE, "")), _history_key(name, inputs, metadata)
        has_middleware = name == "model" and "ctxfold_middleware" in inputs
        # Of two callbacks on one run, the first takes the node.
        if (key or has_middleware) and handoff.claim(node.name, node):
            handoff.leave(run_id, node)
            if key and not has_middleware:
                self._rewrite(node, inputs, key, metadata)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if node := handoff.take(_Node, run_id):
            handoff.take(_Node, node.name)
            node.on_end()

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.on_chain_end(None, run_id=run_id)

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        metadata = metadata or {}
        if node := handoff.find(_Node, metadata.get(_NODE)):
            seen = host_of_run(serialized, metadata.get("ls_model_name") or "", kwargs.get("invocation_params") or {})
            node.on_model_start(messages[0], seen, partial(self._await_reply, run_id, metadata))
        elif not call_behind(messages[0]):
            warn_once(_CANNOT_REWRITE)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        warn_once(_CANNOT_REWRITE)

    def _rewrite(self, node: _Node, inputs: dict[str, Any], key: str, metadata: Mapping[str, Any]) -> None:
        caller = Caller.of(self.compressor, {"metadata": metadata}, self._identity)
        if not caller.enabled or call_behind(inputs[key]):
            return
        original, history = dict(inputs), _with_invalid_calls_answered(inputs[key])
        # The system prompt, the tools and the model show only once a call is made; the next one allows for them.
        agent = caller.compressor.tenant, caller.compressor.user, metadata.get("lc_agent_name")
        places = (agent, caller.conversation, history[0].id), (agent, self._token)
        host = next(filter(None, (handoff.find(Host, place) for place in places)), self._first_host)
        view, call = prepared(caller, replace(host, memory_in="user"), history)

        def on_model_start(sent: list[BaseMessage], seen: Host, await_reply: Callable[[OpenCall], None]) -> None:
            if len(sent) >= len(view) and sent[-1].text == view[-1].text:  # other middleware may call models too
                await_reply(call)
                system, _ = split_system(sent[: len(sent) - len(view)])
                for place in places:
                    handoff.leave(place, with_system(seen, system))
                if Caller.of(self.compressor, ensure_config(), self._identity).asks != caller.asks:
                    warn_once(_CANNOT_SCOPE)

        inputs[key] = view
        # A retry of the node gets the same input again.
        node.on_model_start, node.on_end = on_model_start, lambda: inputs.update(original)


def _history_key(name: str | None, inputs: Mapping[str, Any], metadata: Mapping[str, Any]) -> str | None:
    """Where the messages are, if this run is the model node of a prebuilt agent.

    A hand-built node might return its input, and so store the view as the history.
    """
    node = metadata.get("langgraph_node")
    if name == node == "model" and _is_create_agent(metadata):
        keys = ["messages"]
    elif (name, node) == ("call_model", "agent") and "remaining_steps" in inputs:  # create_react_agent
        keys = ["llm_input_messages", "messages"]
    else:
        return None
    return next((key for key in keys if inputs.get(key)), None)


def _is_create_agent(metadata: Mapping[str, Any]) -> bool:
    """Any graph that an agent's tool runs inherits the agent's mark, so there it takes a name of its own."""
    outer = ensure_config()["metadata"]
    inherited = all(outer.get(key) == metadata.get(key) for key in ("ls_integration", "lc_agent_name"))
    return metadata.get("ls_integration") == "langchain_create_agent" and not inherited


def _with_invalid_calls_answered(history: Sequence[Any]) -> list[BaseMessage]:
    """If `create_agent` has to answer a malformed call itself, it overwrites the stored history with its input."""
    messages = convert_to_messages(history)
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    complete = []
    for message in messages:
        complete.append(message)
        for call in message.invalid_tool_calls if isinstance(message, AIMessage) else ():
            if (call_id := call.get("id")) is not None and call_id not in answered:
                answered.add(call_id)
                text = "This call was not run: its arguments were malformed or cut short."
                complete.append(ToolMessage(text, tool_call_id=call_id, name=call.get("name"), status="error"))
    return complete
