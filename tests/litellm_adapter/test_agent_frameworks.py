"""Agent frameworks that ask for typed output, as clients of the proxy and of the SDK wrapper."""

import uuid
from itertools import count

import openai
import pytest
from litellm_adapter.agents import SEARCH, new_key, source
from litellm_adapter.proxy_process import deployment
from pydantic import BaseModel

import ctxfold_litellm
from ctxfold import Compressor
from support.ledger import stats
from support.provider import Call, Reply

pytestmark = pytest.mark.slow

FILES, BUDGET = 14, 7_000
QUESTION = "Read all the files. What is value_0_7?"
FOUND = "value_0_7 = compute(217)"


class Finding(BaseModel):
    value: int


def read(number: int) -> str:
    """Read a file.

    Args:
        number: Which file.
    """
    return source(number)


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "OPENAI_AGENTS_DISABLE_TRACING"):
        monkeypatch.setenv(name, "1")


@pytest.fixture
def team():
    return uuid.uuid4().hex


@pytest.fixture
def address(proxy, team):
    return {"base_url": f"{proxy.url}/v1", "api_key": new_key(team_id=team, metadata={"ctxfold": {"budget": BUDGET}})}


def read_then_look_up(answer):
    """A model that reads more than fits, and looks the first file's line up again before it answers."""
    calls = count()

    def model(prompt):
        if (number := next(calls)) < FILES:
            return Call("read", {"number": number})
        if number == FILES:
            assert not all(source(file) in prompt.text for file in range(FILES)) and "ctx_search" in prompt.tools
            return Reply("Let me look that up.", [SEARCH])
        assert FOUND in prompt.results[0]
        return answer

    return model


def assert_one_task_within_budget(provider, figures, calls=FILES + 2):
    assert not provider.rejected and len(provider.exchanges) == calls
    assert max(exchange.tokens for exchange in provider.exchanges) <= BUDGET
    assert (figures["total"]["measured"]["calls"], figures["total"]["tasks"]["finished"]) == (calls, 1)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_smolagents_tool_calling_agent(stream, address, team, provider, proxy):
    import smolagents

    provider.reset(read_then_look_up(Call("final_answer", {"answer": "217"})))
    model = smolagents.OpenAIModel("gpt", api_base=address["base_url"], api_key=address["api_key"])
    agent = smolagents.ToolCallingAgent([smolagents.tool(read)], model, verbosity_level=-1, stream_outputs=stream)

    assert agent.run(QUESTION) == "217"
    assert {exchange.prompt.tool_choice for exchange in provider.exchanges} == {"required"}
    assert_one_task_within_budget(provider, proxy.ledger(f"team:{team}", FILES + 2))


def test_smolagents_code_agent(address, team, provider, proxy):
    import smolagents

    steps = [*(f"print(read({number}))" for number in range(FILES)), "final_answer(217)"]
    provider.reset([f"Thought: Go on.\n<code>\n{step}\n</code>" for step in steps])
    model = smolagents.OpenAIModel("gpt", api_base=address["base_url"], api_key=address["api_key"])

    assert smolagents.CodeAgent([smolagents.tool(read)], model, verbosity_level=-1).run(QUESTION) == 217
    assert_one_task_within_budget(provider, proxy.ledger(f"team:{team}", FILES + 1), FILES + 1)


def test_smolagents_on_the_sdk_wrapper(litellm, provider):
    import smolagents

    provider.reset(read_then_look_up(Call("final_answer", {"answer": "217"})))
    compressor = Compressor(budget=BUDGET)
    router = litellm.Router([deployment("main", "anthropic/claude-sonnet-4-5", provider)])
    llm = ctxfold_litellm.wrap(router, compressor)
    # It passes its own `api_base` even if that is None, and the router prefers it to the deployment's.
    model = smolagents.LiteLLMModel("main", api_base=provider.url, api_key="test", client=llm)

    assert smolagents.ToolCallingAgent([smolagents.tool(read)], model, verbosity_level=-1).run(QUESTION) == "217"
    compressor.flush()
    assert_one_task_within_budget(provider, stats())


@pytest.mark.parametrize("api", ["OpenAIChatModel", "OpenAIResponsesModel"])
@pytest.mark.parametrize("output", ["tool", "native"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_pydantic_ai(api, output, stream, address, team, provider, proxy):
    import pydantic_ai
    from pydantic_ai.models import openai as models
    from pydantic_ai.providers.openai import OpenAIProvider

    provider.reset(read_then_look_up(Call("final_result", {"value": 217}) if output == "tool" else '{"value": 217}'))
    model = getattr(models, api)("gpt", provider=OpenAIProvider(**address))
    wanted = Finding if output == "tool" else pydantic_ai.NativeOutput(Finding)
    agent = pydantic_ai.Agent(model, output_type=wanted, tools=[read])

    if stream:
        async with agent.run_stream(QUESTION) as run:
            assert await run.get_output() == Finding(value=217)
    else:
        assert (await agent.run(QUESTION)).output == Finding(value=217)
    assert_one_task_within_budget(provider, proxy.ledger(f"team:{team}", FILES + 2))


@pytest.mark.parametrize("api", ["OpenAIChatCompletionsModel", "OpenAIResponsesModel"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_openai_agents_sdk(api, stream, address, team, provider, proxy):
    import agents

    provider.reset(read_then_look_up('{"value": 217}'))
    model = getattr(agents, api)("gpt", openai.AsyncOpenAI(**address))
    agent = agents.Agent("reader", model=model, output_type=Finding, tools=[agents.function_tool(read)])
    options = {"max_turns": FILES + 1, "run_config": agents.RunConfig(tracing_disabled=True)}

    if stream:
        run = agents.Runner.run_streamed(agent, QUESTION, **options)
        assert "ctx_" not in repr([event async for event in run.stream_events()])
    else:
        run = await agents.Runner.run(agent, QUESTION, **options)
    assert run.final_output == Finding(value=217)
    assert_one_task_within_budget(provider, proxy.ledger(f"team:{team}", FILES + 2))
