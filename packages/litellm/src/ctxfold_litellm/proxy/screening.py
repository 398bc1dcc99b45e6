"""Takes a view through the proxy's guardrails and limits, which have seen only the client's own request."""

import copy
from typing import Any

import litellm
from litellm.integrations.custom_guardrail import CustomGuardrail

from ctxfold.adapter import Json
from ctxfold_litellm.proxy import internals
from ctxfold_litellm.proxy.internals import Auth

_PROMPT = ("messages", "input", "system", "instructions")


async def screened(request: Json, own: Json, auth: Auth, call_type: str) -> Json:
    """The prompt of a request after the input guardrails. `own` is the request as the client sent it."""
    if not any(isinstance(callback, CustomGuardrail) for callback in litellm.callbacks):
        return {}
    prompt = _copy_of(request, _PROMPT)
    # LiteLLM gives a guardrail no text of a Responses tool result, so those that we wrote pose as user messages.
    sent = {item["call_id"]: item["output"] for _, item in _results(own)}
    ours = {at: item for at, item in _results(prompt) if item["output"] != sent.get(item["call_id"])}
    for at, item in ours.items():
        prompt["input"][at] = {"role": "user", "content": item["output"]}
    probe = await internals.through_guardrails(auth, {**request, **prompt}, call_type)
    for at, item in ours.items():
        probe["input"][at] = {**item, "output": probe["input"][at]["content"]}
    return {key: probe[key] for key in prompt}


async def admitted(request: Json, own: Json, auth: Auth, call_type: str) -> Json | None:
    """The client's `own` request, once the limiter has admitted it at the size of `request`.

    None if another hook edits the prompt on the way, since that edit cannot be carried back to the history.
    """
    sized = (*_PROMPT, "tools")
    passed: Json = await internals.through_limits(auth, {**own, **_copy_of(request, sized)}, call_type)
    if any(passed.get(key) != request.get(key) for key in sized):
        return None
    return {key: own[key] if key in sized else passed[key] for key in passed if key in own or key not in sized}


def _copy_of(request: Json, keys: tuple[str, ...]) -> Json:
    return copy.deepcopy({key: request[key] for key in keys if key in request})


def _results(request: Json) -> list[tuple[int, Any]]:
    items = enumerate(request["input"] if isinstance(request.get("input"), list) else ())
    calls = ((at, item) for at, item in items if isinstance(item, dict) and "call_id" in item)
    return [(at, item) for at, item in calls if isinstance(item.get("output"), str | list)]
