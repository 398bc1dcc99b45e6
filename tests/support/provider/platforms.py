"""Claude on Bedrock and Vertex: the same rules and cache as Anthropic's own API, behind other paths and shapes."""

import re
from urllib.parse import unquote

from .model import Rejected

PATH = re.compile(r"/models?/(?P<model>[^/]+?)[/:](?P<way>converse|invoke|rawPredict)$")


def as_messages_request(path, body):
    found = PATH.search(path)
    if "cache_control" in body:
        raise Rejected("cache_control: Extra inputs are not permitted")
    model = unquote(found["model"])
    if found["way"] != "converse":
        return {**body, "model": model}
    tools = (body.get("toolConfig") or {}).get("tools") or []
    return {
        "model": model,
        "max_tokens": 1,
        "tools": _blocks(tools),
        "system": _blocks(body.get("system") or []),
        "messages": [{"role": one["role"], "content": _blocks(one["content"])} for one in body["messages"]],
    }


def as_platform_reply(path, message):
    if not path.endswith("/converse"):
        return message
    usage = message["usage"]
    content = [
        {"text": block["text"]}
        if block["type"] == "text"
        else {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
        for block in message["content"]
    ]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": message["stop_reason"],
        "metrics": {"latencyMs": 1},
        "usage": {
            "inputTokens": usage["input_tokens"],
            "outputTokens": usage["output_tokens"],
            "totalTokens": sum(usage.values()),
            "cacheReadInputTokens": usage["cache_read_input_tokens"],
            "cacheWriteInputTokens": usage["cache_creation_input_tokens"],
        },
    }


def _blocks(given, nested=False):
    found = []
    for block in given:
        match block:
            case {"cachePoint": point} if found and not nested:
                found[-1]["cache_control"] = {**point, "type": "ephemeral"}
            case {"text": text}:
                found.append({"type": "text", "text": text})
            case {"toolSpec": spec}:
                found.append(dict(spec))
            case {"toolUse": use}:
                found.append({"type": "tool_use", "id": use["toolUseId"], "name": use["name"], "input": use["input"]})
            case {"toolResult": result}:
                content = _blocks(result["content"], nested=True)
                found.append({"type": "tool_result", "tool_use_id": result["toolUseId"], "content": content})
            case _:
                raise Rejected(f"A block with {sorted(block)} is not allowed here")
    return found
