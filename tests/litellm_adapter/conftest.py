from functools import partial
from importlib import import_module

import pytest
import yaml
from litellm_adapter.agents import KINDS, Chat, Messages, Responses
from litellm_adapter.proxy_process import QUICK_START, QUIET, configured, deployment, guide_blocks

from support.integrations import MODELS, litellm_route
from support.provider import FakeProvider

WAYS = [(kind, stream) for kind in KINDS for stream in (False, True)]


@pytest.fixture(scope="session")
def shared_provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.reset()
    return shared_provider


@pytest.fixture(scope="session")
def proxy(shared_provider, tmp_path_factory):
    """The guide's config.yaml, with what the tests need added."""
    folder = tmp_path_factory.mktemp("proxy")
    (folder / "shop").mkdir()
    (folder / "shop/AGENTS.md").write_text("Amounts are whole cents. The staging password is hunter2.\n")
    config = yaml.safe_load(*guide_blocks("yaml"))
    model = partial(deployment, provider=shared_provider)
    config["model_list"] = [
        model("gpt", "openai/gpt-4.1"),
        model("claude", "anthropic/claude-sonnet-4-5"),
        model("bridged", "openai/responses/gpt-5"),
        model("searching", "openai/gpt-5.4"),
        model("small", "openai/small", info={"max_input_tokens": 8_000}),
        model("toolless", "openai/toolless", info={"supports_function_calling": False}),
        model("flaky", "openai/gpt-4o"),
        model("shaky", "openai/gpt-4o"),
        model("contract", "anthropic/claude-haiku-4-5", input_cost_per_token=7e-6, output_cost_per_token=9e-6),
        model("exempt-1", "openai/gpt-4.1"),
        model("cheap", "openai/gpt-4.1-mini"),
        model("haiku", "anthropic/claude-haiku-4-5"),
        model("guarded", "openai/gpt-4.1-nano", guardrails=["last"]),
        model("narrow", "openai/narrow", info={"max_input_tokens": 8_000}),
        model("embed", "openai/text-embedding-3-small", mock_response=[0.5, 0.25]),
    ]
    config["model_list"] += [
        {"model_name": one, "litellm_params": litellm_route(shared_provider, one)} for one in MODELS
    ]
    config["environment_variables"] = {"OLLAMA_API_BASE": shared_provider.url}
    config["router_settings"] = {"num_retries": 0, "disable_cooldowns": True, "fallbacks": [{"flaky": ["claude"]}]}
    config["router_settings"]["fallbacks"].append({"shaky": ["contract"]})
    config["router_settings"]["context_window_fallbacks"] = [{"narrow": ["gpt"]}]
    config["general_settings"] = {"custom_auth": "plugins.authenticate"}
    mask = {"guardrail": "plugins.Mask", "mode": ["pre_call", "post_call"]}
    config["guardrails"] = [{"guardrail_name": "last", "litellm_params": mask}]
    callbacks = ["plugins.mask_first", *config["litellm_settings"]["callbacks"], "plugins.spend_log", "prometheus"]
    config["litellm_settings"] |= {"callbacks": callbacks, "enable_post_custom_auth_checks": True}
    config["litellm_settings"] |= {"cache": True, "cache_params": {"type": "local", "mode": "default_off"}}
    config["litellm_settings"]["require_auth_for_metrics_endpoint"] = False
    settings = config["callback_settings"]["ctxfold"]
    settings["keys"]["learning"] = {"learn": True}
    settings["keys"]["crowd"] = {"learn": True, "remember": True, "project": "shop"}
    settings["keys"]["alone"] = {"remember": True, "single_user": True}
    settings["keys"]["hasty"] = {"timeout": 1}
    settings["teams"] |= {"notes": {"remember": True}, "exempt": {"enabled": False}}
    settings["teams"] |= {"bound": {"locked": "Enabled"}, "traced": {"trace": True}, "trial": {"holdout": 0.5}}
    for name in ("cheap", "haiku", "guarded"):
        settings["teams"][f"to-{name}"] = {"routing": {"explore": {"model": name}, "build": {"tools": ["edit"]}}}
    with configured(folder, config, program=QUICK_START) as proxy:
        yield proxy


@pytest.fixture
def litellm(monkeypatch):
    """Imported only by the tests that need it, since that takes seconds."""
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    return import_module("litellm")


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def connect(request, proxy):
    """Makes agents, for each route, streamed and not."""
    kind, stream = request.param
    return partial(kind, proxy.url, stream=stream)


def pytest_configure(config):
    config.addinivalue_line("markers", "splices: tests how rounds are joined, which differs for each way to connect")


def pytest_generate_tests(metafunc):
    """The quick run takes each route one way, but both ways for a test that is marked `splices`."""
    if "connect" in metafunc.fixturenames:
        quick = [(Chat, True), (Messages, False), (Responses, True)]
        quick = WAYS if metafunc.definition.get_closest_marker("splices") else quick
        ways = [pytest.param(way, marks=() if way in quick else pytest.mark.slow) for way in WAYS]
        names = [f"{kind.__name__}-{'streamed' if stream else 'whole'}" for kind, stream in WAYS]
        metafunc.parametrize("connect", ways, ids=names, indirect=True)
