"""The fake provider, as the official SDKs see it."""

import json
import time

import anthropic
import openai
import pytest

from support.provider import Call, FakeProvider, Rejected, Reply, check, count_request, count_text, sign_thinking

READ = Reply("Reading both.", [Call("read", {"path": "a.py"}), Call("read", {"path": "b.py"})], thinking="Two files")
LONG = "The quick brown fox jumps over the lazy dog. " * 200
MARK = {"cache_control": {"type": "ephemeral"}}
STRICT = {"api_key": "test", "max_retries": 0, "_strict_response_validation": True}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def server():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def provider(server):
    server.reset()
    return server


@pytest.fixture(scope="module")
def gpt(server):
    return openai.OpenAI(base_url=server.openai_url, **STRICT)


@pytest.fixture(scope="module")
def claude(server):
    return anthropic.Anthropic(base_url=server.url, **STRICT)


@pytest.fixture(params=["chat", "anthropic", "responses"])
def say(request, gpt, claude):
    def send(text, **options):
        if request.param == "responses":
            return gpt.responses.create(model="m", input=text, **options)
        create = claude.messages.create if request.param == "anthropic" else gpt.chat.completions.create
        return create(model="m", max_tokens=99, messages=[user(text)], **options)

    return send


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else list(content)}


def assistant(*content):
    return {**user(*content), "role": "assistant"}


def text(words, **extra):
    return {"type": "text", "text": words, **extra}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "read", "input": {}}


def result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "done"}


def calls(*ids):
    function = {"name": "read", "arguments": "{}"}
    return {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function} for id in ids]}


def answer(call_id, content="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def reader(prompt):
    assert prompt.tools == ["read"]
    return " and ".join(prompt.results) if prompt.assistant_turns else READ


@streamed_or_not
def test_chat_tool_round(provider, gpt, stream):
    def send(messages):
        tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
        if not stream:
            return gpt.chat.completions.create(model="m", messages=messages, tools=tools)
        options = {"include_usage": True}
        with gpt.chat.completions.stream(model="m", messages=messages, tools=tools, stream_options=options) as events:
            return events.get_final_completion()

    provider.reset(reader, deepseek=True)
    message = send([user("Go")]).choices[0].message
    assert (message.content, message.reasoning_content) == (READ.text, READ.thinking)
    results = [answer(call.id, json.loads(call.function.arguments)["path"]) for call in message.tool_calls]
    final = send([user("Go"), message.model_dump(exclude_none=True), *results])
    assert final.choices[0].message.content == "a.py and b.py"
    assert final.usage.prompt_tokens == count_request("chat", provider.bodies[1])
    assert final.usage.completion_tokens == count_text("a.py and b.py") == 5
    assert provider.exchanges[0].headers["authorization"] == "Bearer test"


@streamed_or_not
def test_anthropic_tool_round(provider, claude, stream):
    def send(messages):
        body = {"model": "m", "max_tokens": 99, "tools": [{"name": "read", "input_schema": SCHEMA}]}
        if not stream:
            return claude.messages.create(messages=messages, **body)
        with claude.messages.stream(messages=messages, **body) as events:
            return events.get_final_message()

    provider.reset(reader)
    content = send([user("Go")]).content
    assert [block.type for block in content] == ["thinking", "text", "tool_use", "tool_use"]
    results = [{**result(block.id), "content": block.input["path"]} for block in content[2:]]
    assert send([user("Go"), assistant(*content), user(*results)]).content[0].text == "a.py and b.py"
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`") as caught:
        send([user("Go on"), assistant(*content), user(*results)])
    assert caught.value.body["error"]["type"] == "invalid_request_error"
    assert [exchange.status for exchange in provider.exchanges] == [200, 200, 400]
    assert provider.rejected == provider.exchanges[2:]


@streamed_or_not
def test_responses_tool_round(provider, gpt, stream):
    def send(items, **options):
        tools = [{"type": "function", "name": "read", "parameters": SCHEMA, "strict": False}]
        if not stream:
            return gpt.responses.create(model="m", input=items, tools=tools, **options)
        with gpt.responses.stream(model="m", input=items, tools=tools, **options) as events:
            return events.get_final_response()

    provider.reset(reader)
    first = send("Go")
    output = [item.model_dump(exclude_none=True) for item in first.output]
    assert [item["type"] for item in output] == ["reasoning", "message", "function_call", "function_call"]
    results = [
        {"type": "function_call_output", "call_id": call["call_id"], "output": json.loads(call["arguments"])["path"]}
        for call in output[2:]
    ]
    resent, chained = send([user("Go"), *output, *results]), send(results, previous_response_id=first.id)
    assert resent.output_text == chained.output_text == "a.py and b.py"
    assert resent.usage.input_tokens == chained.usage.input_tokens
    with pytest.raises(openai.BadRequestError, match="without its required 'reasoning' item"):
        send([user("Go"), *output[1:], *results])
    with pytest.raises(openai.BadRequestError, match="Previous response with id"):
        send(results, previous_response_id=send("Go", store=False).id)


CALL_ITEM = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
OUTPUT_ITEM = {"type": "function_call_output", "call_id": "a", "output": "done"}


@pytest.mark.parametrize(
    ("protocol", "messages", "complaint"),
    [
        ("chat", [user("Go"), calls("a", "b"), answer("a")], "did not have response messages: b"),
        ("chat", [user("Go"), calls("a"), user("Wait"), answer("a")], "did not have response messages: a"),
        ("chat", [user("Go"), answer("a")], "must be a response"),
        ("chat", [user("Go"), calls("a"), answer("a"), answer("a")], "must be a response"),
        ("chat", [user("Go"), calls()], "empty array"),
        ("chat", [{"content": "Go"}], "required field"),
        ("anthropic", [user("Go"), assistant(use("a"), use("b")), user(result("a"))], "immediately after: b"),
        ("anthropic", [user("Go"), assistant(use("a")), user(text("Hi"), result("a"))], "immediately after: a"),
        ("anthropic", [user("Go"), assistant(use("a"))], "immediately after: a"),
        ("anthropic", [user(result("a"))], "unexpected `tool_use_id`"),
        ("anthropic", [user("Go"), *[assistant(use("a")), user(result("a"))] * 2], "must be unique"),
        ("anthropic", [user(text(""))], "must be non-empty"),
        ("anthropic", [user("")], "non-empty content"),
        ("anthropic", [user(*[text("Go", **MARK)] * 5)], "Found 5"),
        ("anthropic", [user("Go"), {"role": "system", "content": "Be brief"}], 'Unexpected role "system"'),
        ("anthropic", [assistant("Hi"), user("Go")], "first message"),
        ("responses", [user("Go"), CALL_ITEM], "No tool output found"),
        ("responses", [user("Go"), OUTPUT_ITEM], "No tool call found"),
        ("responses", [{"type": "reasoning", "id": "rs_1", "summary": []}, user("Go")], "required following item"),
        ("responses", [user(text("Go"))], "Expected 'input_text'"),
    ],
)
def test_invalid_requests_are_rejected(protocol, messages, complaint):
    with pytest.raises(Rejected, match=complaint):
        check(protocol, {"input" if protocol == "responses" else "messages": messages})


def test_only_deepseek_wants_reasoning_back():
    body = {"messages": [user("Go"), calls("a"), answer("a")]}
    assert check("chat", body).results == ["done"]
    with pytest.raises(Rejected, match="reasoning_content"):
        check("chat", body, deepseek=True)


def thinking_body(turns=3, without=()):
    body = {"system": "Be brief", "tools": [{"name": "read", "input_schema": SCHEMA}], "messages": [user("Go")]}
    for turn in range(turns):
        thought = sign_thinking(body, f"Thought {turn}", redacted=turn == 1)
        body["messages"] += [assistant(thought, use(f"c{turn}")), user(result(f"c{turn}"))]
    for turn in without:
        del body["messages"][1 + 2 * turn]["content"][0]
    return body


@pytest.mark.parametrize("without", [(), (0,), (2,), (0, 1), (0, 2), (0, 1, 2)])
def test_thinking_may_go_from_either_end_and_breakpoints_may_move(without):
    body = thinking_body(without=without)
    body["messages"][0] = user(text("Go", **MARK))
    assert check("anthropic", body).assistant_turns == 3


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.update(system="Be long"),
        lambda body: body.update(tools=[]),
        lambda body: body["messages"][2]["content"][0].update(content="shortened"),
        lambda body: body["messages"][1]["content"][0].update(thinking="Other thought"),
        lambda body: body["messages"][3]["content"].pop(0),
    ],
)
def test_thinking_is_bound_to_its_prefix(change):
    body = thinking_body()
    change(body)
    with pytest.raises(Rejected, match="Invalid `signature`"):
        check("anthropic", body)


def test_removed_thinking_cannot_come_back():
    body = thinking_body(1, without=[0])
    later = [assistant(sign_thinking(body, "Later"), text("Done")), user("Thanks")]
    check("anthropic", {**body, "messages": body["messages"] + later})
    with pytest.raises(Rejected, match="removed or restored"):
        check("anthropic", {**body, "messages": thinking_body(1)["messages"] + later})


def test_window(provider, say):
    provider.reset(window=500)
    say("Short")
    with pytest.raises(
        (openai.BadRequestError, anthropic.BadRequestError), match=r"context length|context window|too long"
    ):
        say(LONG)


def test_openai_caches_prefixes_per_model_until_they_expire(provider, gpt):
    def cached(*messages, model="m"):
        return gpt.chat.completions.create(model=model, messages=messages).usage.prompt_tokens_details.cached_tokens

    assert cached(user(LONG)) == 0
    assert cached(user(LONG), assistant("OK"), user("More")) == provider.exchanges[0].tokens // 128 * 128 > 1024
    assert cached(user(LONG), model="other") == cached(user("New"), user(LONG)) == 0
    assert cached(user("Short")) == cached(user("Short")) == 0
    provider.expire_cache()
    assert cached(user(LONG)) == 0


def test_anthropic_caches_at_breakpoints_and_looks_back_twenty_blocks(provider, claude):
    def usage(extra_blocks, mark=MARK):
        content = [text(LONG), *(text(f"Note {n} of {extra_blocks}") for n in range(extra_blocks))]
        content[-1].update(mark)
        used = claude.messages.create(model="m", max_tokens=99, messages=[user(*content)]).usage
        figures = used.cache_read_input_tokens, used.cache_creation_input_tokens, used.input_tokens
        assert sum(figures) == provider.exchanges[-1].tokens
        return figures

    size = count_request("anthropic", {"messages": [user(LONG)]})
    assert usage(0, mark={}) == (0, 0, size)
    assert usage(0) == (0, size, 0)
    assert usage(19)[0] == size
    assert usage(20)[0] == 0


def test_scripted_error_after_a_delay(provider, say):
    provider.reset([Reply("Slow down", status=429, delay=0.05)])
    started = time.monotonic()
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="Slow down"):
        say("Go")
    assert time.monotonic() - started >= 0.05
    assert (provider.exchanges[0].status, provider.rejected) == (429, [])


@pytest.mark.parametrize(("disconnect", "complaint"), [(False, "server had an error|Overloaded"), (True, "onnection")])
def test_stream_breaks_midway(provider, say, disconnect, complaint):
    provider.reset([Reply(LONG, fail_after=5, disconnect=disconnect)])
    received = []
    with pytest.raises(Exception, match=complaint):
        for event in say("Go", stream=True):
            received.append(event)
    assert len(received) >= 4


def test_a_script_that_runs_out_fails_the_test():
    with pytest.raises(AssertionError, match="more requests"), FakeProvider([]) as provider:
        client = openai.OpenAI(base_url=provider.openai_url, **STRICT)
        with pytest.raises(openai.BadRequestError):
            client.responses.create(model="m", input="Go")
