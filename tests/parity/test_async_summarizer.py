"""An async summarizer's clients belong to the caller's event loop, so every async entry point must run it there."""

import threading

import litellm
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from litellm_adapter.agents import Chat, source
from litellm_adapter.proxy_process import MASTER_KEY, QUICK_START, configured, deployment
from llama_index.core.llms import ChatMessage
from llama_index.llms.openai import OpenAI

from ctxfold import Compressor
from ctxfold_langchain import CtxfoldMiddleware, CtxfoldTransformer
from ctxfold_litellm import wrap
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory
from support.provider import FakeProvider

MODEL = "gpt-4.1"
HISTORY = [
    *(
        {"role": role, "content": content}
        for number in range(12)
        for role, content in (("user", f"Write part {number}."), ("assistant", source(number)))
    ),
    {"role": "user", "content": "Thanks."},
]
HOOK = """
import threading
from ctxfold import Compressor
from ctxfold_litellm import CtxfoldHook

async def summarize(prompt):
    return f"Written in {threading.current_thread().name}."

hook = CtxfoldHook(Compressor(store="memory", budget=5_000, summarizer=summarize))
"""


def langchain_model(provider):
    return ChatOpenAI(model=MODEL, base_url=provider.openai_url, api_key="test")


def middleware(provider, compressor):
    agent = create_agent(langchain_model(provider), middleware=[CtxfoldMiddleware(compressor)])
    return agent.ainvoke({"messages": HISTORY})


def transformer(provider, compressor):
    return (CtxfoldTransformer(compressor) | langchain_model(provider)).ainvoke(HISTORY)


def llamaindex_llm(provider, compressor):
    llm = CtxfoldLLM(OpenAI(MODEL, api_base=provider.openai_url, api_key="test"), compressor)
    return llm.achat([ChatMessage(**message) for message in HISTORY])


def llamaindex_memory(provider, compressor):
    history = [ChatMessage(**message) for message in HISTORY]
    return CtxfoldMemory.from_defaults(chat_history=history, compressor=compressor).aget()


def litellm_sdk(provider, compressor):
    return wrap(litellm, compressor).acompletion(MODEL, HISTORY, api_base=provider.openai_url, api_key="test")


@pytest.mark.parametrize("call", [middleware, transformer, llamaindex_llm, llamaindex_memory, litellm_sdk])
async def test_in_a_program(call):
    threads = []

    async def summarize(prompt):
        threads.append(threading.current_thread())
        return "Sound."

    with FakeProvider() as provider:
        await call(provider, Compressor(store="memory", budget=5_000, summarizer=summarize))
    assert set(threads) == {threading.current_thread()}


@pytest.mark.slow
def test_in_the_proxy(tmp_path):
    (tmp_path / "own.py").write_text(HOOK)
    with FakeProvider() as provider:
        config = {"model_list": [deployment("gpt", MODEL, provider)], "litellm_settings": {"callbacks": ["own.hook"]}}
        with configured(tmp_path, config, program=QUICK_START) as proxy:
            agent = Chat(proxy.url, key=MASTER_KEY)
            agent.recall([*map(source, range(12))])
            agent.send()
    assert "Written in MainThread." in provider.exchanges[-1].prompt.text
