"""Real clients, a tool with bulky output, a scripted model, and an agent for each entry point."""

import random
import re

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from ctxfold_langchain import CtxfoldCallback, CtxfoldMiddleware, CtxfoldTransformer, context_tools
from support.provider import Call, Reply

ENTRIES = ["middleware", "callback", "transformer"]
RULE = "Never change the public signature of settle_invoice."
TASK = {"messages": [{"role": "user", "content": f"Review every module. {RULE}"}]}
SYSTEM = "You review Python code."
SECRET = "zebra-7431"
WORDS = ["ledger", "invoice", "refund", "carrier", "parcel", "tariff", "region", "quota", "batch", "margin"]


def client(provider, kind="chat", **options):
    if kind.startswith("anthropic"):
        version = {"output_version": "v1"} if kind.endswith("v1") else {}
        options = {"max_tokens": 4096, "thinking": {"type": "enabled", "budget_tokens": 1024}, **version, **options}
        return ChatAnthropic(model="claude-test", base_url=provider.url, api_key="test", max_retries=0, **options)
    if kind.startswith("responses"):
        version = {"output_version": kind[-2:]} if kind.endswith(("v0", "v1")) else {}
        options = {"use_responses_api": True, "store": False, "include": ["reasoning.encrypted_content"], **version}
    options = {"model": "gpt-test", "stream_usage": True, **options}
    return ChatOpenAI(base_url=provider.openai_url, api_key="test", max_retries=0, **options)


def source(path):
    pick = random.Random(path)
    lines = [f"{pick.choice(WORDS)}_{n} = {pick.choice(WORDS)}({pick.randrange(10**6)})" for n in range(70)]
    if path == "m2.py":
        lines[40] = f'unlock_phrase = "{SECRET}"'
    return "\n".join(lines)


@tool
def read_file(path: str) -> str:
    """Read a file."""
    return source(path)


class Reviewer:
    """Reads `steps` files. If it has the context tools, it then fetches a line of the second one back."""

    def __init__(self, steps, *, recover=False):
        self.steps, self.recover, self.turn = steps, recover, 0

    def __call__(self, prompt):
        self.turn += 1
        late = self.turn - self.steps
        if late <= 0:
            call = Call("read_file", {"path": f"m{self.turn}.py"})
        elif self.recover and late == 1:
            assert SECRET not in prompt.text, "the detail was never folded"
            call = Call("ctx_search", {"query": "unlock_phrase"})
        elif self.recover and late == 2:
            call = Call("ctx_decompress", {"ref": re.search(r"\br\d+", prompt.results[0])[0], "lines": "40-42"})
        else:
            return Reply(f"Done. {prompt.results[0] if self.recover else ''}", thinking="That is all.")
        return Reply(calls=[call], thinking=f"Thinking about step {self.turn}.")


def build(entry, model, compressor, *, tools=(read_file,), system=SYSTEM, ours=True, **options):
    if entry == "middleware":
        middleware = [*options.pop("middleware", ()), CtxfoldMiddleware(compressor)]
        return create_agent(model, tools, system_prompt=system, middleware=middleware, **options)
    tools = [*tools, *(context_tools(compressor) if ours else ())]
    if entry == "callback":
        agent = create_agent(model, tools, system_prompt=system, **options)
        return agent.with_config(callbacks=[CtxfoldCallback(compressor, tools=tools)])
    opening = [SystemMessage(system) if isinstance(system, str) else system] if system else []
    return graph(CtxfoldTransformer(compressor) | model.bind_tools(tools), tools, opening, **options)


def graph(chain, tools, opening=(), **options):
    def call(state):
        return {"messages": [chain.invoke([*opening, *state["messages"]])]}

    async def acall(state):
        return {"messages": [await chain.ainvoke([*opening, *state["messages"]])]}

    builder = StateGraph(MessagesState).add_node("model", RunnableLambda(call, acall)).add_node(ToolNode(tools))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(**options).with_config(recursion_limit=500)


def sizes(provider):
    return [exchange.tokens for exchange in provider.exchanges]
