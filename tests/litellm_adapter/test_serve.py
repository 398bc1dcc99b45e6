"""`ctxfold serve`. Its proxy is also the one whose store may be broken, since no other file shares it."""

import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from subprocess import TimeoutExpired

import openai
import pytest
from litellm_adapter.agents import KINDS, SEARCH, Chat, Messages, source
from litellm_adapter.proxy_process import served, wait_for

from support.cli import invoke
from support.ledger import stats
from support.provider import Reply


@pytest.fixture(scope="module")
def server(shared_provider, tmp_path_factory):
    # With the developer's own database in the environment, LiteLLM would want it for itself.
    theirs = {"DATABASE_URL": "sqlite:///theirs.db", "DEBUG": "app:*"}
    with served(tmp_path_factory.mktemp("serve"), "local-model", shared_provider.openai_url, **theirs) as proxy:
        yield proxy


@pytest.mark.slow
def test_the_printed_variables_reach_the_model_under_any_name(kind, server, provider):
    provider.reset([SEARCH, "Found."])
    names = (
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN") if kind is Messages else ("OPENAI_BASE_URL", "OPENAI_API_KEY")
    )
    url, key = map(server.variables.get, names)
    assert url.startswith("http://127.0.0.1:")

    assert kind(url.removesuffix("/v1"), key=key, stream=True).say("Find it").text == "Found."

    assert {(one.prompt.model, one.headers["authorization"]) for one in provider.exchanges} == {
        ("local-model", "Bearer upstream")
    }


@pytest.mark.slow
def test_a_client_without_the_key_is_refused(server, provider):
    with pytest.raises(openai.APIStatusError):
        Chat(server.url, key="sk-wrong").say("Hello")
    assert not provider.exchanges


@pytest.mark.slow
def test_a_store_that_is_slow_and_then_down_fails_no_request(server, provider):
    key = server.variables["OPENAI_API_KEY"]
    Chat(server.url, key=key).say("Open the store")
    with closing(sqlite3.connect(server.folder / "store.db")) as store:
        store.execute("BEGIN EXCLUSIVE")
        for number, (kind, stream) in enumerate((kind, stream) for kind in KINDS for stream in (False, True)):
            provider.reset([SEARCH, "Found."])
            agent = kind(server.url, key=key, stream=stream)
            agent.recall([source(0), source(0), source(number + 1)])
            assert agent.send().text == "Found."
            assert agent.headers["x-ctxfold"] == "failed"
            assert provider.exchanges[0].prompt.text.count(source(0)) == 1


@pytest.mark.slow
def test_a_graceful_stop_waits_for_the_ledger(provider, tmp_path):
    provider.reset(lambda prompt: Reply("OK", delay=1))
    with served(tmp_path, "local-model", provider.openai_url) as server, ThreadPoolExecutor() as clients:
        agent = Chat(server.url, key=server.variables["OPENAI_API_KEY"])
        agent.recall([source(0)])
        answer = clients.submit(agent.send)
        wait_for(lambda: provider.exchanges)
        with closing(sqlite3.connect(tmp_path / "store.db")) as store:
            store.execute("BEGIN EXCLUSIVE")
            server.process.terminate()
            assert answer.result().text == "OK"
            with suppress(TimeoutExpired):
                server.process.wait(1)
        server.process.wait(60)
    assert stats("--store", tmp_path / "store.db")["total"]["measured"]["calls"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "gpt-4o", "--api-base", "localhost:8000"], "--api-base: 'localhost:8000' is not a URL"),
        (["--model", "gpt-4o"], "--port: cannot listen on 127.0.0.1"),
    ],
)
def test_bad_options_are_named(options, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = invoke("serve", *options, "--port", taken.getsockname()[1])
    assert result.exit_code == 1
    assert message in result.output
