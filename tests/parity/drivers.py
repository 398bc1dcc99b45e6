"""The same agent in each framework: one system prompt, two tools, and the user's turns in order."""

import json
import random

import litellm
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai import OpenAI

from ctxfold_langchain import CtxfoldMiddleware, CtxfoldTransformer
from ctxfold_litellm import wrap
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory

MODEL, SYSTEM = "gpt-4o", "You maintain a billing service."
WORDS = ["ledger", "refund", "carrier", "tariff", "region", "quota", "batch", "margin"]


def read_file(path: str) -> str:
    """Read a file."""
    pick = random.Random(path)
    return "\n".join(f"{pick.choice(WORDS)}_{n} = {pick.choice(WORDS)}({pick.randrange(10**6)})" for n in range(70))


def open_orders(count: int) -> str:
    """List the open orders."""
    return json.dumps([{"id": number, "state": "open"} for number in range(count)], indent=2)


FUNCTIONS = {function.__name__: function for function in (read_file, open_orders)}
# Schemas count against the budget, so all three offer those that LlamaIndex writes.
LLAMAINDEX_TOOLS = [FunctionTool.from_defaults(function) for function in FUNCTIONS.values()]
SCHEMAS = [tool.metadata.to_openai_tool() for tool in LLAMAINDEX_TOOLS]
LANGCHAIN_TOOLS = [
    StructuredTool(name=one["name"], description=one["description"], args_schema=one["parameters"], func=function)
    for one, function in zip((schema["function"] for schema in SCHEMAS), FUNCTIONS.values(), strict=True)
]


class WithoutContextTools(AgentMiddleware):
    """The transformer, at the agent's model call."""

    def __init__(self, compressor):
        self.transformer = CtxfoldTransformer(compressor, tools=LANGCHAIN_TOOLS)

    async def awrap_model_call(self, request, handler):
        system, *messages = await self.transformer.ainvoke([request.system_message, *request.messages])
        return await handler(request.override(system_message=system, messages=messages))


async def through_langchain(provider, compressor, turns, context_tools=False):
    model = ChatOpenAI(model=MODEL, base_url=provider.openai_url, api_key="test", max_retries=0)
    middleware = [CtxfoldMiddleware(compressor) if context_tools else WithoutContextTools(compressor)]
    agent, history = create_agent(model, LANGCHAIN_TOOLS, system_prompt=SYSTEM, middleware=middleware), []
    for words in turns:
        history = (await agent.ainvoke({"messages": [*history, HumanMessage(words)]}))["messages"]


async def through_llamaindex(provider, compressor, turns, context_tools=False):
    llm = CtxfoldLLM(OpenAI(MODEL, api_base=provider.openai_url, api_key="test", max_retries=0), compressor)
    memory = CtxfoldMemory.from_defaults(llm=llm)
    tools = [*LLAMAINDEX_TOOLS, *(memory.tools() if context_tools else ())]
    agent = FunctionAgent(llm=llm, tools=tools, system_prompt=SYSTEM, streaming=False)
    for words in turns:
        await agent.run(words, memory=memory, max_iterations=100)


async def through_litellm(provider, compressor, turns, context_tools=False):
    """The wrapper would hide the context tools' rounds, which the other two keep in their histories."""
    history = [{"role": "system", "content": SYSTEM}]
    options = {"api_base": provider.openai_url, "api_key": "test", "num_retries": 0}

    def complete():
        body = {"model": MODEL, "messages": list(history), "tools": SCHEMAS}
        if not context_tools:
            return wrap(litellm, compressor, tools=False).completion(**body, **options)
        return litellm.completion(**compressor.compress_request(body, tools=True).request, **options)

    def answer(call):
        if call["name"] in FUNCTIONS:
            return FUNCTIONS[call["name"]](**json.loads(call["arguments"]))
        return compressor.call_tool(call["name"], call["arguments"], history)

    for words in turns:
        history.append({"role": "user", "content": words})
        while history[-1]["role"] != "assistant":
            history.append(reply := complete().choices[0].message.model_dump(exclude_none=True))
            for call in reply.get("tool_calls") or ():
                history.append({"role": "tool", "tool_call_id": call["id"], "content": answer(call["function"])})


DRIVERS = {"langchain": through_langchain, "llamaindex": through_llamaindex, "litellm": through_litellm}
