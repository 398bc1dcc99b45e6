"""The transformer in chains and graphs, and what it keeps of LangChain's messages."""

import asyncio
import copy
import gc
import json
import pickle
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pytest
from langchain_adapter.rig import RULE, SECRET, SYSTEM, TASK, Reviewer, client, graph, read_file, sizes, source
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from ctxfold import Compressor, CtxfoldError
from ctxfold_langchain import CtxfoldCallback, CtxfoldTransformer, context_tools

PROMPT = ChatPromptTemplate([("system", SYSTEM), MessagesPlaceholder("history", optional=True), ("human", "{input}")])
CACHED = {"cache_control": {"type": "ephemeral"}}


def step(number, content, **fields):
    call = {"name": "read_file", "args": {"path": "a.py"}, "id": f"c{number}"}
    return [AIMessage("", tool_calls=[call]), ToolMessage(content, tool_call_id=f"c{number}", **fields)]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.sampled
def test_with_message_history(provider, recorded, joined):
    provider.reset(lambda prompt: source(prompt.user.partition("\n\n[Recalled")[0]), window=3_000)
    history, reports, model = InMemoryChatMessageHistory(), [], client(provider)
    transformer = CtxfoldTransformer(budget=3_000, on_report=reports.append)
    chain = PROMPT | (transformer | model) if joined else PROMPT | transformer | model
    chat = RunnableWithMessageHistory(
        chain, lambda session_id: history, input_messages_key="input", history_messages_key="history"
    )
    questions = [RULE, *(f"Write part {number}." for number in range(8))]

    for question in questions:
        chat.invoke({"input": question}, {"configurable": {"session_id": "s1"}})

    assert [message.text for message in history.messages] == [text for one in questions for text in (one, source(one))]
    assert all(RULE in one.prompt.text and one.prompt.system == SYSTEM for one in provider.exchanges)
    assert {report.conversation_id for report in reports} == {"s1"}
    assert recorded == sizes(provider)


async def test_a_chain_streams_and_batches(provider, recorded):
    provider.reset(lambda prompt: f"You said {prompt.user} and no more.")
    chain = PROMPT | (CtxfoldTransformer() | client(provider).with_retry()) | StrOutputParser()
    assert await chain.abatch([{"input": "a"}, {"input": "b"}]) == [f"You said {x} and no more." for x in "ab"]
    chain = PROMPT | (CtxfoldTransformer() | client(provider)) | StrOutputParser()
    for parts in (list(chain.stream({"input": "c"})), [part async for part in chain.astream({"input": "c"})]):
        assert len(list(filter(None, parts))) > 1
        assert "".join(parts) == "You said c and no more."
    assert sorted(recorded) == sorted(sizes(provider))


def test_a_callback_beside_a_transformer_in_mid_chain_records_nothing_twice(provider, recorded, caplog):
    (PROMPT | CtxfoldTransformer() | client(provider)).invoke({"input": "a"}, {"callbacks": [CtxfoldCallback()]})
    assert recorded == sizes(provider)
    assert not caplog.records


def test_only_the_call_that_sends_a_view_is_recorded(provider, recorded):
    history, model = [HumanMessage("Hello")], client(provider)
    view = CtxfoldTransformer().invoke(history)

    model.invoke(history)
    assert recorded == []
    model.invoke([SystemMessage(SYSTEM), *view])
    model.invoke(view)

    assert recorded == sizes(provider)[1:2]
    assert provider.bodies[2] == provider.bodies[0]
    assert pickle.loads(pickle.dumps(view)) == copy.deepcopy(view) == history
    assert JsonPlusSerializer().dumps_typed(list(view)) == JsonPlusSerializer().dumps_typed(history)


def test_references_allow_for_examples_in_the_prompt(provider):
    provider.reset(Reviewer(8, recover=True))
    compressor = Compressor(budget=3_000)
    tools = [read_file, *context_tools(compressor)]
    examples = [SystemMessage(SYSTEM), HumanMessage("Is 1 odd?"), AIMessage("Yes.")]
    agent = graph(CtxfoldTransformer(compressor) | client(provider).bind_tools(tools), tools, examples)
    state = agent.invoke(TASK)
    assert "r3" in provider.exchanges[9].prompt.results[0]
    assert SECRET in state["messages"][-1].text


def test_an_edited_result_keeps_its_other_fields_and_blocks(provider):
    image = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    content = [{"type": "text", "text": source("a.py"), **CACHED}, image]
    fields = {"id": "t2", "name": "read_file", "artifact": threading.Lock(), "status": "error"}
    history = [HumanMessage("Look."), *step(1, content, status="error"), *step(2, copy.deepcopy(content), **fields)]

    view = CtxfoldTransformer().invoke(history)

    assert all(shown is given for shown, given in zip(view[:4], history, strict=False))
    assert len(view[4].text) < 300
    assert {name: getattr(view[4], name) for name in fields} == fields
    assert history[4].content == content
    client(provider, "anthropic").invoke(view)
    [result] = provider.bodies[0]["messages"][-1]["content"]
    assert (result["is_error"], result["cache_control"]) == (True, CACHED["cache_control"])
    assert [block["type"] for block in result["content"]] == ["text", "image"]


def test_a_breakpoint_on_a_folded_message_moves_to_the_notes(provider):
    first = step(0, [{"type": "text", "text": source("m2.py"), **CACHED}])
    history = [HumanMessage("Look."), *first, *(one for n in range(1, 8) for one in step(n, source(str(n))))]
    (CtxfoldTransformer(budget=3_000) | client(provider, "anthropic")).invoke(history)
    sent = json.dumps(provider.bodies[0])
    assert SECRET not in sent
    assert sent.count("cache_control") == 1


def test_a_message_changed_in_place_is_read_again():
    transformer = CtxfoldTransformer()
    history = [HumanMessage("Look."), *step(1, [source("a.py")]), *step(2, [source("a.py")])]
    assert transformer.invoke(history)[4].text != source("a.py")
    history[2].content[0] = "Gone."
    assert transformer.invoke(history)[4].text == source("a.py")


def test_another_speakers_name_makes_another_history():
    transformer = CtxfoldTransformer()
    history = [HumanMessage("Look.", name="ann"), *step(1, [source("a.py")])]
    transformer.invoke(history)
    transformer.invoke([*history, *step(2, "Done.")])
    reports = []
    history[0].name = "bob"
    CtxfoldTransformer(transformer.compressor, on_report=reports.append).invoke([*history, *step(2, "Done.")])
    assert len(reports[0].outputs) == 2  # nothing was decided for this history before


def test_two_transformers_compress_once_but_a_view_that_grew_is_a_history():
    reports = []
    transformer = CtxfoldTransformer(on_report=reports.append)
    view = (transformer | transformer).invoke("Hello")
    assert (view, len(reports)) == ([HumanMessage("Hello")], 1)
    view.append(HumanMessage("More"))
    transformer.invoke(view)
    assert len(reports) == 2


def test_wrong_use_is_explained():
    assert CtxfoldTransformer().invoke([]) == []
    with pytest.raises(TypeError, match=r'state\["messages"\]'):
        CtxfoldTransformer().invoke(TASK)
    with pytest.raises(CtxfoldError, match="ToolNode"):
        context_tools()[0].invoke({"notes": "x"})


@pytest.mark.slow
def test_only_the_middleware_needs_the_langchain_package():
    example = Path(__file__).parents[2] / "examples/langchain_agent.py"
    program = f"""
import runpy, sys
sys.modules.update(langchain=None, langgraph=None)
from ctxfold_langchain import CtxfoldCallback
CtxfoldCallback()
runpy.run_path({str(example)!r}, run_name="__main__")
from ctxfold_langchain import CtxfoldMiddleware
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Chain: You asked: What happened on day 30?" in done.stdout
    assert "`langchain` extra: pip install langchain" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("detail", "stays"), [({"text": "Next.", "signature": "c2ln"}, False), ({"data": "c2ln"}, True)]
)
def test_a_fold_takes_out_only_the_reasoning_that_openrouter_got_signed(detail, stays):
    """Claude's signature is over all that came before it. Gemini's encrypted reasoning is not, and is needed."""
    history = [HumanMessage("Review every module.")]
    for number in range(12):
        call = {"name": "read_file", "args": {"path": f"m{number}.py"}, "id": f"call_{number}"}
        history.append(AIMessage("", tool_calls=[call], additional_kwargs={"reasoning_details": [detail]}))
        history.append(ToolMessage(source(f"m{number}.py"), tool_call_id=call["id"]))
    view = CtxfoldTransformer(budget=4_000).invoke(history)
    assert len(view) < len(history) and ("reasoning_details" in view[-2].additional_kwargs) == stays


async def test_a_cancelled_run_is_not_kept():
    started = asyncio.Event()

    class Hanging(FakeListChatModel):
        async def _agenerate(self, *arguments, **options):
            started.set()
            await asyncio.Event().wait()

    transformer, question = CtxfoldTransformer(), HumanMessage("Are you there?")
    run, kept = asyncio.create_task((transformer | Hanging(responses=[])).ainvoke([question])), weakref.ref(question)
    await started.wait()
    run.cancel()
    await asyncio.wait([run])
    transformer.compressor.flush()
    del run, question
    await asyncio.sleep(0.05)  # the model's own task ends after the chain's
    gc.collect()
    assert kept() is None
