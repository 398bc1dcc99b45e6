"""One coding agent on Claude, in each framework and by each way of reaching the model, with all else at its default.

An arm is `plain`, `own` (the framework's caching switched on) or `ctxfold`.
"""

import asyncio
import json
import random
import sysconfig
from contextlib import nullcontext
from pathlib import Path

from support.conversation import numbered
from support.provider import Call, Reply

MODEL = "claude-sonnet-4-5"
BEDROCK_MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
VERTEX_MODEL = "claude-sonnet-4-5@20250929"
TASK = "Find out why the nightly build fails, and say what to change."
SYSTEM = "You are a careful engineer.\n" + "".join(
    f"Rule {number}: before you change module {number}, read its tests and its callers.\n" for number in range(100)
)
_SOURCES = Path(sysconfig.get_path("stdlib"))
_RECORDED = Path(__file__).parents[1] / "core" / "filters" / "recorded"
_COMMANDS = {
    "pytest": "pytest",
    "mypy .": "mypy",
    "git status": "git-status",
    "git log": "git-log",
    "ruff check": "ruff",
}
_AWS = {"region_name": "us-east-1", "aws_access_key_id": "test", "aws_secret_access_key": "test"}


def read_file(path: str) -> str:
    """Read the first 150 lines of a file."""
    return numbered("\n".join((_SOURCES / path).read_text(encoding="utf-8").splitlines()[:150]))


def shell(command: str) -> str:
    """Run a command."""
    return (_RECORDED / f"{_COMMANDS[command]}.txt").read_text(encoding="utf-8")


def script(calls):
    """Three steps in four read a file, each another; the fourth runs a command."""
    rng = random.Random(0)
    files = sorted(path.name for path in _SOURCES.glob("[a-z]*.py") if path.stat().st_size > 8_000)
    rng.shuffle(files)
    steps = [
        Call("shell", {"command": rng.choice(list(_COMMANDS))})
        if at % 4 == 3
        else Call("read_file", {"path": files.pop()})
        for at in range(calls - 1)
    ]
    return [*(Reply("Looking further.", calls=[call]) for call in steps), "Pin the dependency."]


def bill(exchanges):
    """Input at Claude's prices, in uncached tokens."""
    return sum(
        one.tokens - one.cached_tokens - one.written_tokens + one.cached_tokens * 0.1 + one.written_tokens * 1.25
        for one in exchanges
    )


def langchain_model(provider, platform="direct"):
    if platform == "direct":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=MODEL, base_url=provider.url, api_key="test", max_retries=0)
    if platform == "vertex":
        from langchain_google_vertexai.model_garden import ChatAnthropicVertex

        account = {"project": "test", "location": "us-east5", "access_token": "test"}
        return ChatAnthropicVertex(model=VERTEX_MODEL, base_url=provider.url, max_tokens=4_096, **account)
    from langchain_aws import ChatBedrock, ChatBedrockConverse

    kind = {"converse": ChatBedrockConverse, "invoke": ChatBedrock}[platform]
    return kind(model=BEDROCK_MODEL, endpoint_url=provider.url, **_AWS)


def langchain(provider, arm, platform="direct", after=()):
    from langchain.agents import create_agent
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

    from ctxfold_langchain import CtxfoldMiddleware

    kinds = {"plain": [], "own": [AnthropicPromptCachingMiddleware], "ctxfold": [CtxfoldMiddleware]}[arm]
    middleware = [*(kind() for kind in kinds), *after]
    agent = create_agent(
        langchain_model(provider, platform), [read_file, shell], system_prompt=SYSTEM, middleware=middleware
    )
    return agent.invoke({"messages": [("user", TASK)]}, {"recursion_limit": 1_000})


def llamaindex(provider, arm, platform="direct"):
    from llama_index.core.agent.workflow import FunctionAgent

    from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory
    from support.llamaindex_claude import Anthropic

    if platform == "converse":
        from llama_index.llms.bedrock_converse import BedrockConverse

        llm = BedrockConverse(model=BEDROCK_MODEL, endpoint_url=provider.url, max_retries=1, **_AWS)
    elif platform == "vertex":
        llm = Anthropic(model=VERTEX_MODEL, region="us-east5", project_id="test", max_retries=0)
        for client in (llm._client, llm._aclient):  # it passes neither on
            client.base_url, client.access_token = provider.url, "test"
    else:
        # Its `cache_idx` marks every message, which Claude refuses from the fifth.
        own = {"cache_control": {"type": "ephemeral"}} if arm == "own" else {}
        llm = Anthropic(model=MODEL, base_url=provider.url, api_key="test", max_retries=0, additional_kwargs=own)
    memory, tools, client = None, [read_file, shell], getattr(llm, "_aclient", None) or nullcontext()
    if arm == "ctxfold":
        llm = CtxfoldLLM(llm)
        memory = CtxfoldMemory(llm=llm)
        tools += memory.tools()

    async def run():
        agent = FunctionAgent(tools=tools, llm=llm, system_prompt=SYSTEM, streaming=False)
        async with client:  # closes it while its event loop still runs
            return await agent.run(TASK, memory=memory, max_iterations=1_000)

    return asyncio.run(run())


def litellm(provider, arm, platform="direct", task=TASK):
    import litellm as client

    import ctxfold_litellm

    route = {
        "direct": {"model": f"anthropic/{MODEL}", "api_base": provider.url, "api_key": "test"},
        "openai": {"model": "openai/gpt-5", "api_base": provider.openai_url, "api_key": "test"},
        "converse": {"model": f"bedrock/converse/{BEDROCK_MODEL}"},
        "invoke": {"model": f"bedrock/invoke/{BEDROCK_MODEL}"},
        "vertex": {"model": f"vertex_ai/{VERTEX_MODEL}", "api_base": provider.url, "vertex_project": "test"},
    }[platform]
    if platform in ("converse", "invoke"):
        route |= {"aws_bedrock_runtime_endpoint": provider.url, "aws_region_name": "us-east-1"}
        route |= {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    if arm == "own":
        points = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
        route["cache_control_injection_points"] = points
    completion = (ctxfold_litellm.wrap(client) if arm == "ctxfold" else client).completion
    functions = {"read_file": (read_file, "path"), "shell": (shell, "command")}
    tools = [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": function.__doc__,
                "parameters": {"type": "object", "properties": {argument: {"type": "string"}}},
            },
        }
        for name, (function, argument) in functions.items()
    ]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    while calls := (reply := completion(messages=messages, tools=tools, **route).choices[0].message).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for call in calls:
            result = functions[call.function.name][0](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return messages


FRAMEWORKS = {"LangChain": langchain, "LlamaIndex": llamaindex, "LiteLLM": litellm}
