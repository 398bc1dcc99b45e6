"""A small agent that talks to the fake provider through the core, and ways to read what the ledger made of it."""

import json
import random
import urllib.request

from support.cli import invoke
from support.provider import Call, Reply

DIALECTS = ("chat", "anthropic", "responses")
DAY = 86_400

_PATHS = {"chat": "/v1/chat/completions", "anthropic": "/v1/messages", "responses": "/v1/responses"}
_HEADERS = {
    "content-type": "application/json",
    "authorization": "Bearer test",
    "x-api-key": "test",
    "anthropic-version": "2023-06-01",
}
_WORDS = "tenant header cookie order route cache parse token queue retry index shard".split()  # noqa: SIM905
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Clock:
    def __init__(self, now=1_800_000_000.0):  # 2027-01-15 08:00 UTC
        self.now = now

    def __call__(self):
        self.now += 0.01
        return self.now


def prose(seed, words=500):
    rng = random.Random(seed)
    return "\n".join(" ".join(rng.choices(_WORDS, k=10)) for _ in range(words // 10))


def stats(*options):
    return _json("stats", *options)


def cache(*options):
    return _json("cache", *options)


def _json(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


class Agent:
    """`step` makes one call, with the reply that the model is to give."""

    def __init__(self, compressor, provider, dialect="chat", *, conversation=None, tools=False, seed=0):
        self.compressor, self.provider, self.dialect = compressor, provider, dialect
        self.conversation, self.offers_tools, self.seed = conversation, tools, seed
        self.model, self.system, self.tool_names, self.options = "large", prose("system", 1_200), ["read", "edit"], {}
        self.history = []
        self.say(f"Fix bug {seed}.")

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def read(self, times=1, thinking=""):
        for _ in range(times):
            self.step(Reply(calls=[Call("read", {"path": f"f{len(self.history)}.txt"})], thinking=thinking))

    def step(self, reply):
        self.view = self.compressor.compress_request(
            self.body(), self.dialect, tools=self.offers_tools, conversation_id=self.conversation
        )
        self.provider.next_reply = reply
        data = json.dumps(self.view.request).encode()
        with _direct.open(urllib.request.Request(self.provider.url + _PATHS[self.dialect], data, _HEADERS)) as answer:
            response = json.load(answer)
        messages, call_ids = self._reply_in(response)
        self.compressor.record_usage(self.view, response["usage"], reply=messages)
        self.history += messages
        for call_id in call_ids:
            self.history.append(self._result(call_id, prose(f"{self.seed} {len(self.history)}")))

    def body(self):
        schema = {"type": "object", "properties": {}}
        tools = [{"name": name, "description": name, "parameters": schema} for name in self.tool_names]
        body = {"model": self.model, **self.options}
        if self.dialect == "chat":
            messages = [{"role": "system", "content": self.system}, *self.history]
            return {**body, "messages": messages, "tools": [{"type": "function", "function": tool} for tool in tools]}
        if self.dialect == "responses":
            tools = [{"type": "function", **tool} for tool in tools]
            return {**body, "instructions": self.system, "input": self.history, "tools": tools}
        tools = [{"name": name, "description": name, "input_schema": schema} for name in self.tool_names]
        body = {"max_tokens": 4_000, "cache_control": {"type": "ephemeral"}, **body}
        return {**body, "system": self.system, "messages": self.history, "tools": tools}

    def _reply_in(self, response):
        if self.dialect == "chat":
            message = response["choices"][0]["message"]
            return [message], [call["id"] for call in message.get("tool_calls") or ()]
        if self.dialect == "responses":
            return response["output"], [item["call_id"] for item in response["output"] if "call_id" in item]
        ids = [block["id"] for block in response["content"] if block["type"] == "tool_use"]
        return [{"role": "assistant", "content": response["content"]}], ids

    def _result(self, call_id, text):
        if self.dialect == "chat":
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        if self.dialect == "responses":
            return {"type": "function_call_output", "call_id": call_id, "output": text}
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}


def obedient(provider):
    """Empty the provider, and have its model give the replies that `Agent.step` names."""
    provider.reset(lambda prompt: provider.next_reply)
    return provider


def billed(provider, read=0.1, write=1.25, output=5):
    """What the provider's own records come to."""
    return sum(
        e.tokens + e.cached_tokens * (read - 1) + e.written_tokens * (write - 1) + output_of(e) * output
        for e in provider.exchanges
    )


def output_of(exchange):
    return exchange.usage.get("output_tokens") or exchange.usage["completion_tokens"]


def reported(provider):
    """The provider's own totals, to compare with `measured`."""
    seen = provider.exchanges
    return {
        "calls": len(seen),
        "input": sum(e.tokens for e in seen),
        "cache_read": sum(e.cached_tokens for e in seen),
        "cache_write": sum(e.written_tokens for e in seen),
        "output": sum(map(output_of, seen)),
    }


def measured(*options):
    total = stats(*options)["total"]["measured"]
    return {name: total[name] for name in ("calls", "input", "cache_read", "cache_write", "output")}


def tasks():
    """Each task's calls, and how often it finished and failed."""
    rows = stats("--by", "task")["rows"]
    return {row["task"]: (row["calls"], row["tasks"]["finished"], row["tasks"]["failed"]) for row in rows}
