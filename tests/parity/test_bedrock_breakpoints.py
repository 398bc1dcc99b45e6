"""Our breakpoints beside the caller's own and beside files, on Bedrock."""

import base64

import litellm
import pytest
from langchain.agents import create_agent
from langchain_aws.middleware import BedrockPromptCachingMiddleware
from langchain_core.messages import HumanMessage, SystemMessage

from ctxfold_langchain import CtxfoldMiddleware
from ctxfold_litellm import wrap
from support.claude_agents import SYSTEM, TASK, langchain_model, read_file, script, shell
from support.integrations import litellm_route
from support.provider import Call, FakeProvider

DATA = base64.b64encode(b"part,count\nbolt,7\n").decode()
HOUR = {"type": "ephemeral", "ttl": "1h"}


@pytest.fixture
def provider():
    with FakeProvider(script(3)) as provider:
        yield provider
        assert not [exchange.error for exchange in provider.rejected]


def run(provider, platform, middleware, system=SYSTEM, task=TASK):
    agent = create_agent(
        langchain_model(provider, platform), [read_file, shell], system_prompt=system, middleware=middleware
    )
    agent.invoke({"messages": [HumanMessage(task)]})
    assert provider.exchanges[-1].cached_tokens


@pytest.mark.parametrize("ttl", ["1h", "5m"])
@pytest.mark.parametrize("order", [-1, 1], ids=["before-ours", "after-ours"])
@pytest.mark.parametrize("platform", ["invoke", "converse"])
@pytest.mark.sampled
def test_langchains_own_caching(provider, platform, order, ttl):
    run(provider, platform, [CtxfoldMiddleware(), BedrockPromptCachingMiddleware(ttl=ttl)][::order])


@pytest.mark.parametrize("platform", ["invoke", "converse"])
@pytest.mark.sampled
def test_an_hour_on_the_system_prompt(provider, platform):
    text = {"type": "text", "text": SYSTEM}
    marked = (
        [text, {"cachePoint": HOUR | {"type": "default"}}]
        if platform == "converse"
        else [text | {"cache_control": HOUR}]
    )
    run(provider, platform, [CtxfoldMiddleware()], SystemMessage(marked))


@pytest.mark.parametrize(
    "file",
    [
        {"type": "document", "document": {"format": "csv", "name": "parts", "source": {"bytes": DATA}}},
        {"type": "file", "base64": DATA, "mime_type": "text/csv", "name": "parts"},
        {"document": {"format": "md", "name": "parts", "source": {"bytes": b"# Parts"}}},
    ],
)
@pytest.mark.sampled
def test_langchain_sets_none_after_a_document(provider, file):
    run(provider, "converse", [CtxfoldMiddleware()], task=[{"type": "text", "text": TASK}, file])


PDF = {"type": "file", "base64": DATA, "mime_type": "application/pdf", "name": "parts"}


@pytest.mark.parametrize(
    ("platform", "block"),
    [("converse", {"type": "json", "json": {"bolt": 7}}), ("converse", PDF), ("direct", PDF)],
)
@pytest.mark.sampled
def test_langchain_caches_results_that_end_in_a_pdf_or_json(provider, platform, block):
    def fetch(path: str) -> list:
        """Fetch a file."""
        return [{"type": "text", "text": path}, block]

    provider.reset([*(Call("fetch", {"path": f"parts{n}"}) for n in range(3)), "Done."])
    agent = create_agent(
        langchain_model(provider, platform), [fetch], system_prompt=SYSTEM, middleware=[CtxfoldMiddleware()]
    )
    agent.invoke({"messages": TASK})
    assert [one.cached_tokens for one in provider.exchanges[1:]] == [one.tokens for one in provider.exchanges[:-1]]


@pytest.mark.parametrize(("media", "is_marked"), [("text/csv", False), ("application/pdf", True), ("image/png", True)])
def test_litellm_sets_one_only_after_a_picture_or_a_pdf(provider, media, is_marked):
    content = [
        {"type": "text", "text": TASK},
        {"type": "image_url", "image_url": {"url": f"data:{media};base64,{DATA}"}},
    ]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": content}]
    tools = [{"type": "function", "function": {"name": "read_file", "parameters": {"type": "object"}}}]
    wrap(litellm).completion(messages=messages, tools=tools, **litellm_route(provider, "converse"))
    assert provider.exchanges[0].prompt.blocks[-1].breakpoint == is_marked
