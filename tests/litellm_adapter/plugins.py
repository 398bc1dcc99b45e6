"""What an operator would put beside config.yaml: keys, a spend log and a masking guardrail. Also faults to order."""

import base64
import json
import os
import time

from fastapi import HTTPException
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import UserAPIKeyAuth
from litellm.proxy.proxy_server import proxy_logging_obj
from litellm.proxy.spend_tracking.compression_savings import extract_compression_saved_tokens
from litellm.proxy.spend_tracking.spend_tracking_utils import get_logging_payload

from ctxfold.adapter import Turn


async def authenticate(request, api_key):
    """A test's key spells out the row that a database would hold for it."""
    return UserAPIKeyAuth(api_key=api_key, **json.loads(base64.b16decode(api_key.removeprefix("sk-"))))


class SpendLog(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        logged = kwargs["standard_logging_object"]
        row = {name: logged[name] for name in ("id", "prompt_tokens", "completion_tokens", "response_cost")}
        # What the proxy would write to its database.
        stored = json.loads(get_logging_payload(kwargs, response_obj, start_time, end_time)["metadata"])
        row |= {name: stored[name] for name in ("spend_logs_metadata", "litellm_call_id")}
        row["saved"] = extract_compression_saved_tokens(stored)
        with open("spend.jsonl", "a") as file:
            file.write(json.dumps({**row, "key": logged["metadata"]["user_api_key_alias"]}) + "\n")


class Worker(CustomLogger):
    async def async_post_call_response_headers_hook(self, *_, **__):
        return {"x-worker": str(os.getpid())}


class Mask(CustomGuardrail):
    async def apply_guardrail(self, inputs, request_data, input_type, logging_obj=None):
        forbidden = "Classified" if input_type == "request" else "Unspeakable"
        if any(forbidden in text for text in inputs.get("texts", [])):
            raise HTTPException(400, {"error": "Against the policy"})
        return {**inputs, "texts": [text.replace("hunter2", "[MASKED]") for text in inputs.get("texts", [])]}


def _breakable(method):
    """A request whose session id is `fail-prepare` or `hang-prepare` meets that fault in `Turn.prepare`."""

    def broken(turn, *arguments):
        if turn.conversation_id == f"fail-{method.__name__}":
            raise RuntimeError("a bug")
        if turn.conversation_id == f"hang-{method.__name__}":
            open("hanging", "w").close()
            while os.path.exists("hanging"):
                time.sleep(0.02)
        return method(turn, *arguments)

    return broken


# Without Redis, the proxy keeps 200 counters and drops the rate limits' first. The tests use more keys than that.
proxy_logging_obj.internal_usage_cache.dual_cache.in_memory_cache.max_size_in_memory = 100_000
Turn.prepare, Turn.receive = _breakable(Turn.prepare), _breakable(Turn.receive)
spend_log = SpendLog()
worker = Worker()
mask_first = Mask(guardrail_name="first", event_hook=["pre_call", "post_call"])
