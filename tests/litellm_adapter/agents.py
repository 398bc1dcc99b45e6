"""Clients that know nothing of ctxfold: the official SDKs, with their own stream parsers."""

import base64
import json
import ssl
import uuid
from dataclasses import dataclass
from itertools import pairwise

import anthropic
import openai

from support.provider import Call

TLS = ssl.create_default_context()  # unused, but slow for each client to make
NOWHERE = "http://127.0.0.1"  # for an agent that only builds requests
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}}
SEARCH = Call("ctx_search", {"query": "value_0_7"})
READ = Call("read", {"path": "b.py"})
# OpenAI's SDK gives it for the reasoning items that LiteLLM makes of Claude's thinking.
BRIDGE_WARNING = "ignore:Pydantic serializer warnings:UserWarning"


def new_key(**fields):
    row = {"key_alias": uuid.uuid4().hex, **fields}
    return "sk-" + base64.b16encode(json.dumps(row).encode()).decode()


def source(number, lines=60):
    """A file that no other file repeats."""
    return "\n".join(f"value_{number}_{line} = compute({number * 7919 + line * 31})" for line in range(lines))


def assert_each_extends_the_last(provider):
    assert not provider.rejected
    prompts = [list(exchange.prompt.blocks) for exchange in provider.exchanges]
    for before, after in pairwise(prompts):
        assert after[: len(before)] == before


class FailedResponse(Exception):
    """The Responses API ends a stream with its error, and the SDK raises none for that."""


@dataclass
class Answer:
    text: str
    calls: list  # (id, name)
    input: int
    output: int
    raw: object
    stop: str | None = None


class Agent:
    def __init__(self, url, *, key=None, model=None, stream=False, tools=("read",), **options):
        self.key = key or new_key()
        self.options = {"model": model or self.model, **options}
        if tools:
            self.options["tools"] = [self.tool(name) for name in tools]
        self.stream, self.history, self.events, self.headers = stream, [], [], {}
        hooks = {"response": [lambda response: setattr(self, "headers", response.headers)]}
        http = self.sdk.DefaultHttpxClient(event_hooks=hooks, trust_env=False, verify=TLS)
        self.client = self.connect(url, api_key=self.key, max_retries=0, timeout=60, http_client=http)

    sdk = openai

    @property
    def alias(self):
        return json.loads(base64.b16decode(self.key.removeprefix("sk-")))["key_alias"]

    def connect(self, url, **options):
        return openai.OpenAI(base_url=f"{url}/v1", **options)

    def say(self, text, **options):
        self.history.append({"role": "user", "content": text})
        return self.send(**options)

    def answer(self, answer, text, **options):
        self.history += self.results([call for call, _ in answer.calls], text)
        return self.send(**options)

    def send(self, **options):
        self.events = []
        return self.call({**self.options, **options})

    def body(self):
        """The next request, for a caller that sends it itself."""
        history = {"input" if isinstance(self, Responses) else "messages": self.history}
        limit = {"max_tokens": 2_000} if isinstance(self, Messages) else {}
        return json.dumps({**limit, **self.options, **history, "stream": self.stream})

    def recall(self, files):
        """Pretend to have read files."""
        self.history.append({"role": "user", "content": "Read the files."})
        for number, text in enumerate(files):
            self.history += [self.read_call(f"old_{number}", f"f{number}.py"), *self.results([f"old_{number}"], text)]


class Chat(Agent):
    path = "/v1/chat/completions"
    model = "gpt"

    def tool(self, name, **fields):
        return {"type": "function", "function": {"name": name, "parameters": PARAMETERS, "strict": True, **fields}}

    def read_call(self, call, path):
        function = {"name": "read", "arguments": json.dumps({"path": path})}
        return {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]}

    def results(self, calls, text):
        return [{"role": "tool", "tool_call_id": call, "content": text} for call in calls]

    def call(self, options):
        completions = self.client.chat.completions
        if self.stream:
            with completions.stream(messages=self.history, stream_options={"include_usage": True}, **options) as stream:
                for event in stream:
                    self.events += [event.chunk] if event.type == "chunk" else []
                reply = stream.get_final_completion()
        else:
            reply = completions.create(messages=self.history, **options)
        choice, usage = reply.choices[0], reply.usage
        assert choice.message.role == "assistant"
        self.history.append(choice.message.model_dump(exclude_none=True))
        calls = [(call.id, call.function.name) for call in choice.message.tool_calls or ()]
        text = choice.message.content or ""
        return Answer(text, calls, usage.prompt_tokens, usage.completion_tokens, reply, choice.finish_reason)


class Messages(Agent):
    path = "/v1/messages"
    model = "claude"
    sdk = anthropic

    def connect(self, url, **options):
        return anthropic.Anthropic(base_url=url, **options)

    def tool(self, name, **fields):
        return {"name": name, "input_schema": PARAMETERS, **fields}

    def read_call(self, call, path):
        block = {"type": "tool_use", "id": call, "name": "read", "input": {"path": path}}
        return {"role": "assistant", "content": [block]}

    def results(self, calls, text):
        content = [{"type": "tool_result", "tool_use_id": call, "content": text} for call in calls]
        return [{"role": "user", "content": content}]

    def call(self, options):
        options = {"messages": self.history, "max_tokens": 2_000, **options}
        if self.stream:
            with self.client.messages.stream(**options) as stream:
                self.events.extend(stream)
                reply = stream.get_final_message()
        else:
            reply = self.client.messages.create(**options)
        content, usage = [block.model_dump(exclude_none=True) for block in reply.content], reply.usage
        self.history.append({"role": "assistant", "content": content})
        calls = [(block["id"], block["name"]) for block in content if block["type"] == "tool_use"]
        tokens = usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        text = "\n\n".join(block["text"] for block in content if block["type"] == "text")
        return Answer(text, calls, tokens, usage.output_tokens, reply, reply.stop_reason)


class Responses(Agent):
    path = "/v1/responses"
    model = "gpt"

    def tool(self, name, **fields):
        return {"type": "function", "name": name, "parameters": PARAMETERS, **fields}

    def read_call(self, call, path):
        return {"type": "function_call", "call_id": call, "name": "read", "arguments": json.dumps({"path": path})}

    def results(self, calls, text):
        return [{"type": "function_call_output", "call_id": call, "output": text} for call in calls]

    def call(self, options):
        if self.stream:
            with self.client.responses.stream(input=self.history, **options) as stream:
                self.events.extend(stream)
                if self.events[-1].type == "response.failed":
                    raise FailedResponse(self.events[-1].response.error.message)
                reply = stream.get_final_response()
        else:
            reply = self.client.responses.create(input=self.history, **options)
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
        calls = [(item.call_id, item.name) for item in reply.output if item.type == "function_call"]
        messages = [item for item in reply.output if item.type == "message"]
        text = "\n\n".join(part.text for item in messages for part in item.content if part.text)
        return Answer(text, calls, reply.usage.input_tokens, reply.usage.output_tokens, reply)


KINDS = (Chat, Messages, Responses)
API_ERRORS = (openai.APIError, anthropic.APIError, FailedResponse)
