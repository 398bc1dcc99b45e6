"""The entry point for an agent that is already built.

A callback cannot change a model's request. It can change the input of the node that is about to make one, which is
that node's private copy of the state.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config

from ctxfold import Compressor
from ctxfold_langchain._agents import has_middleware, history_key, with_invalid_calls_answered
from ctxfold_langchain._call import Call, Outgoing, Receipt, as_view, reply_in, split_system
from ctxfold_langchain._compressors import Caller, compressor_from
from ctxfold_langchain._recent import Recent
from ctxfold_langchain._target import Target
from ctxfold_langchain._warnings import warn_once

_CANNOT_REWRITE = (
    "CtxfoldCallback left a model call uncompressed: it can rewrite only the calls of create_agent and "
    "create_react_agent, from the run's config, and a sub-agent's only if that has a name. "
    "Use `CtxfoldTransformer() | model`, or give the agent CtxfoldMiddleware."
)
_CANNOT_SCOPE = (
    'CtxfoldCallback cannot read the ctxfold_* keys in config["configurable"], so it used the '
    'compressor\'s own scope and task. Put them in config["metadata"].'
)


@dataclass
class _Run:
    parent: UUID | None
    covered: bool = False
    """Whether the model calls inside it have been seen to."""
    view: Outgoing | None = None
    learn: Callable[[Target], None] | None = None
    restore: Callable[[], None] | None = None


# Shared by all instances: two on one run act as one, and a new one for each run knows what the last one learned.
_RUNS: Recent[_Run] = Recent(20_000)
_REPLIES: Recent[Receipt] = Recent(5_000)
_TARGETS: Recent[Target] = Recent(1_000)


class CtxfoldCallback(BaseCallbackHandler):
    """Compresses an agent's model calls: `agent.invoke(…, config={"callbacks": [CtxfoldCallback()]})`.

    `tools` are the agent's; without them, it learns them from the first model call.
    Other keyword arguments are settings. `summarizer` may be a chat model.
    """

    run_inline = False  # async runs then wait for us in a thread, and their event loop stays free

    def __init__(self, compressor: Compressor | None = None, *, tools: Sequence[Any] = (), **settings: Any) -> None:
        self.compressor = compressor_from(compressor, settings)
        self._first_target = Target(tools=tuple(tools))
        self._targets: Recent[Target] = Recent(100)

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        run, metadata = _Run(parent_run_id), metadata or {}
        if not (_RUNS.claim(run_id, run) and isinstance(inputs, dict)):
            return
        if has_middleware(kwargs.get("name"), inputs):
            run.covered = True
        elif key := history_key(kwargs.get("name"), inputs, metadata):
            run.view = as_view(inputs[key]) or self._rewrite(run, inputs, key, metadata)
            run.covered = True

    def on_chain_end(self, outputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any) -> None:
        _finish(run_id)
        if view := as_view(outputs):  # a transformer's, for the model that comes next
            parent = _RUNS.get(parent_run_id) or _Run(None)
            parent.covered, parent.view = True, view

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _finish(run_id)

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        run = _RUNS.get(parent_run_id)
        while run and not run.covered:
            run = _RUNS.get(run.parent)
        if run is None:
            warn_once(_CANNOT_REWRITE)
        elif run.view and _ends_alike(messages[0], run.view):  # other middleware may call models of its own
            _REPLIES.put(run_id, run.view.receipt)
            if run.learn:
                run.learn(_target_of(messages[0], run.view, kwargs.get("invocation_params") or {}, metadata or {}))
                seen = Caller.of({"metadata": metadata})
                if Caller.of(ensure_config())._replace(conversation=seen.conversation) != seen:
                    warn_once(_CANNOT_SCOPE)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        warn_once(_CANNOT_REWRITE)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if receipt := _REPLIES.pop(run_id):
            receipt.record(reply_in(response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _REPLIES.pop(run_id)

    def _rewrite(self, run: _Run, inputs: dict[str, Any], key: str, metadata: Mapping[str, Any]) -> Outgoing:
        original, caller = dict(inputs), Caller.of({"metadata": metadata})
        history = with_invalid_calls_answered(inputs[key])
        agent: Hashable = caller.tenant, caller.user, metadata.get("lc_agent_name")
        conversation = agent, caller.conversation, history[0].id

        # The system prompt, the tools and the model show only once a call is made; the next one allows for them.
        def learn(target: Target) -> None:
            _TARGETS.put(conversation, target)
            self._targets.put(agent, target)

        target = _TARGETS.get(conversation) or self._targets.get(agent) or self._first_target
        view = inputs[key] = Call(self.compressor, caller, target, history, owns_system=False).view()
        # A retry of the node gets the same input again.
        run.learn, run.restore = learn, lambda: inputs.update(original)
        return view


def _finish(run_id: UUID) -> None:
    if (run := _RUNS.pop(run_id)) and run.restore:
        run.restore()


def _ends_alike(sent: Sequence[BaseMessage], view: Outgoing) -> bool:
    return len(sent) >= len(view) and sent[-1].text == view[-1].text


def _target_of(
    sent: Sequence[BaseMessage], view: Outgoing, parameters: Mapping[str, Any], metadata: Mapping[str, Any]
) -> Target:
    system, _ = split_system(sent[: len(sent) - len(view)])
    options = {"cache_control": parameters.get("cache_control")}
    return Target(metadata.get("ls_model_name") or "", parameters.get("tools") or (), system, options)
