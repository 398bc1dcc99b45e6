"""A small job for an agent, and a model that plays it in either tool protocol."""

import json
import random
from itertools import pairwise

from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode

from support.provider import Call

RULE = "Never change the public API of billing."
NOTE = "Billing invoices are rounded half to even."
AGENTS = [FunctionAgent, ReActAgent]
WORDS = ["ledger", "invoice", "tenant", "refund", "rate", "cursor", "batch", "total", "credit", "period", "draft"]


def prose(seed, lines):
    choose = random.Random(seed).choices
    return "\n".join(f"{' '.join(choose(WORDS, k=9))} {seed}-{line}" for line in range(lines))


def read_file(path: str) -> str:
    """Read a file."""
    return f"{prose(path, 25)}\nthe serial of {path} is {serial(path)}\n{prose(path + '+', 25)}"


def serial(path):
    return f"SN{random.Random(path).getrandbits(40):x}"


def reads(count, first=1):
    return [Call("read_file", {"path": f"part{number}.txt"}) for number in range(first, first + count)]


def playing(replies):
    remaining = list(replies)

    def model(prompt):
        reply = remaining.pop(0)
        if "Action Input:" not in prompt.system:
            return reply
        if isinstance(reply, Call):
            return f"Thought: Next.\nAction: {reply.name}\nAction Input: {json.dumps(reply.arguments)}"
        return f"Thought: Finished.\nAnswer: {reply}"

    return model


def long_chat(turns):
    messages = [ChatMessage(RULE), ChatMessage("Understood.", role="assistant")]
    for turn in range(turns):
        messages += [ChatMessage(f"What about {turn}?"), ChatMessage(prose(turn, 30), role="assistant")]
    return messages


async def ask(engine, mode, words):
    if mode == "chat":
        return engine.chat(words).response
    if mode == "achat":
        return (await engine.achat(words)).response
    if mode == "stream_chat":
        return "".join(engine.stream_chat(words).response_gen)
    return "".join([token async for token in (await engine.astream_chat(words)).async_response_gen()])


def newest(exchange):
    return exchange.body["messages"][-1]["content"]


def rewrites(provider):
    """The requests that do not extend the one before."""
    sent = [body["messages"] for body in provider.bodies]
    return [at for at, (before, after) in enumerate(pairwise(sent), 1) if after[: len(before)] != before]


class Passages(BaseRetriever):
    """Gives one passage for each word of the query."""

    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(text=prose(word, 20)), score=1) for word in query_bundle.query_str.split()]
