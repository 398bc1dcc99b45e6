import copy
import pickle

import pytest
from llama_index.core import PromptTemplate
from llama_index.core.base.llms.types import (
    CacheControl,
    CachePoint,
    ChatMessage,
    ImageBlock,
    TextBlock,
    ThinkingBlock,
    ToolCallBlock,
)
from llama_index.core.callbacks import CallbackManager, LlamaDebugHandler
from llama_index.core.llms import MockLLM
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai import OpenAIResponses
from openai import RateLimitError

from ctxfold import Compressor, SettingsError
from ctxfold.engine.receipt import Receipt
from ctxfold.providers.dialects import Edit
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory
from ctxfold_llamaindex._dialect import DIALECT, steps_of
from support.provider import Reply

from .scenario import NOTE, RULE, long_chat, read_file

CALLS = [
    prefix + name for name in ("chat", "chat_with_tools", "complete") for prefix in ("", "a", "stream_", "astream_")
]


@pytest.fixture
def usages(monkeypatch):
    seen, settle = [], Receipt.settle
    monkeypatch.setattr(Receipt, "settle", lambda self, reply: seen.append(reply.usage) or settle(self, reply))
    return seen


async def called(llm, name, history):
    if name.endswith("tools"):
        result = getattr(llm, name)([FunctionTool.from_defaults(read_file)], "Go on.", history, False)
    else:
        result = getattr(llm, name)(RULE if name.endswith("complete") else [*history, ChatMessage("Go on.")])
    result = await result if name.startswith("a") else result
    if "stream" in name:
        return [chunk async for chunk in result][-1] if name.startswith("a") else list(result)[-1]
    return result


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.sampled
async def test_each_call_is_within_budget_and_recorded_once(name, provider, openai, reports, usages):
    provider.reset(window=3_000)
    history = long_chat(12)

    response = await called(CtxfoldLLM(openai, Compressor(budget=3_000, on_report=reports.append)), name, history)

    assert str(response).endswith("OK")
    assert RULE in provider.exchanges[0].prompt.text
    assert [usage.prompt_tokens for usage in usages] == [provider.exchanges[0].tokens]
    assert len(reports) == 1
    assert history == long_chat(12)


@pytest.mark.parametrize("name", ["chat_with_tools", "astream_chat"])
@pytest.mark.sampled
async def test_the_responses_api_is_compressed_and_recorded(name, provider, usages):
    provider.reset(window=3_000)
    inner = OpenAIResponses("gpt-4o", api_base=provider.openai_url, api_key="test", max_retries=0)

    await called(CtxfoldLLM(inner, Compressor(budget=3_000)), name, long_chat(12))

    assert [usage.input_tokens for usage in usages] == [provider.exchanges[0].tokens]


def test_an_abandoned_stream_is_recorded_and_a_refused_call_is_not(provider, openai, usages):
    provider.reset(["One two three four", Reply(status=429)])
    llm = CtxfoldLLM(openai)

    stream = llm.stream_chat([ChatMessage("a")])
    next(stream)
    stream.close()
    with pytest.raises(RateLimitError):
        llm.chat([ChatMessage("b")])

    assert usages == [None]


def test_a_broken_store_does_not_stop_the_call(provider, openai, tmp_path, reports):
    (tmp_path / "store.db").write_text("not a database, " * 100)
    llm = CtxfoldLLM(openai, Compressor(store=tmp_path / "store.db", on_report=reports.append))

    assert llm.chat([ChatMessage(RULE)]).message.content == "OK"
    assert provider.bodies[0]["messages"] == [{"role": "user", "content": RULE}]
    assert reports[0].failed


def test_observing_sends_what_the_bare_llm_sends(provider, openai):
    compressor = Compressor(budget=3_000, observe=True)
    compressor.memory.add(NOTE)
    messages = [ChatMessage("Be brief.", role="system"), *long_chat(12), ChatMessage("Billing invoices rounded?")]

    CtxfoldLLM(openai, compressor).chat(messages)
    openai.chat(messages)

    assert provider.bodies[0] == provider.bodies[1]


@pytest.mark.usefixtures("at_openai")
def test_the_default_budget_fits_the_model(provider, openai):
    provider.reset(window=8_192)
    openai.model = "gpt-4"
    CtxfoldLLM(openai).chat([*long_chat(30), ChatMessage("Go on.")])
    assert RULE in provider.exchanges[0].prompt.text


def test_the_llms_system_prompt_and_callbacks_apply_once(provider, openai):
    openai.system_prompt = "Be brief."
    llm, handler = CtxfoldLLM(CtxfoldLLM(openai)), LlamaDebugHandler(print_trace_on_end=False)
    llm.callback_manager = CallbackManager([handler])

    assert llm.predict(PromptTemplate("Say {word}"), word="hi") == "OK"

    assert [message["content"] for message in provider.bodies[0]["messages"]] == ["Be brief.", "Say hi"]
    assert len(handler.get_llm_inputs_outputs()) == 1


def test_the_wrapped_llms_fields_can_be_read(openai):
    assert CtxfoldLLM(openai).model == "gpt-4o"
    assert not hasattr(CtxfoldLLM(MockLLM()), "model")


def test_what_cannot_be_wrapped_or_called_is_named():
    with pytest.raises(SettingsError, match="not str"):
        CtxfoldLLM("gpt-4o")
    with pytest.raises(SettingsError, match="MockLLM has no function calling"):
        CtxfoldLLM(MockLLM()).chat_with_tools([], "a")


@pytest.mark.parametrize("entry_point", [CtxfoldLLM, CtxfoldMemory])
@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"budget": 5_000}, "budget: no such argument"),
        ({"compressor": 5_000}, "compressor: needs a ctxfold.Compressor, not int"),
        ({"llm": "gpt-4o"}, "llm: needs a LlamaIndex LLM, not str"),
        ({"memory": []}, "memory: n"),
    ],
)
def test_a_wrong_argument_is_named_and_never_ignored(entry_point, arguments, error):
    with pytest.raises(SettingsError, match=error):
        entry_point(**{"llm": MockLLM(), **arguments})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_keeps_the_settings(clone, openai):
    llm = CtxfoldLLM(openai, Compressor(budget=3_000), system_prompt="Be brief.")
    assert clone(llm).compressor.settings.budget == llm.compressor.settings.budget == 3_000
    assert clone(llm).system_prompt == "Be brief."


def test_an_edit_keeps_other_blocks_and_fields():
    image, point = ImageBlock(url="https://example.com/a.png"), CachePoint(cache_control=CacheControl(type="ephemeral"))
    blocks = [TextBlock(text="a"), image, TextBlock(text="b"), point]
    message = ChatMessage(blocks, role="tool", additional_kwargs={"tool_call_id": "c", "other": 1})

    edited = DIALECT.edit(message, Edit({0: "short"}))

    assert edited.blocks == [TextBlock(text="short"), image, point]
    assert edited.additional_kwargs == message.additional_kwargs
    assert message.content == "a\nb"
    assert DIALECT.read(edited).breakpoints and DIALECT.read(edited).results[0].attached


def test_calls_read_alike_in_both_forms_and_only_signed_thinking_is_bound():
    call = ToolCallBlock(tool_call_id="c", tool_name="f", tool_kwargs={"a": 1})
    older = {"tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}]}
    signed = ChatMessage(
        [ThinkingBlock(content="Hm", additional_information={"signature": "x"}), call], role="assistant"
    )
    unsigned = ChatMessage([ThinkingBlock(content="Hm")], role="assistant", additional_kwargs=older)

    assert DIALECT.read(signed).calls == DIALECT.read(unsigned).calls != ()
    assert (DIALECT.read(signed).thinking, DIALECT.read(unsigned).thinking) == ("Hm", None)
    assert DIALECT.edit(signed, Edit(drop_thinking=True)).blocks == [call]


@pytest.mark.parametrize("observation", ["", "a\nThought: quoted\nAnswer: quoted", "Observation: a\r\nAction: b\n"])
def test_a_stored_react_run_unpacks_into_its_steps(observation):
    step = ["Thought: Two\nlines.\nAction: f\nAction Input: {'a': 'x\\ny'}", f"Observation: {observation}"]
    texts = [*step, *step, "Thought: Done.\nAnswer: Yes."]

    messages = steps_of([ChatMessage("\n".join(texts), role="assistant")])

    assert [message.content for message in messages] == texts
    assert steps_of(messages) == messages
