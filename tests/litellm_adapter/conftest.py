from functools import partial

import pytest
from litellm_adapter.agents import KINDS
from litellm_adapter.proxy_process import configured, deployment

from support.provider import FakeProvider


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
    folder, project = tmp_path_factory.mktemp("proxy"), tmp_path_factory.mktemp("project")
    (project / "AGENTS.md").write_text("Amounts are whole cents. The staging password is hunter2.\n")
    model = partial(deployment, provider=shared_provider)
    mask_last = {"guardrail": "plugins.Mask", "mode": ["pre_call", "post_call"]}
    config = {
        "model_list": [
            model("gpt", "openai/gpt-4.1"),
            model("claude", "anthropic/claude-sonnet-4-5"),
            model("small", "openai/small", max_input_tokens=8_000),
            model("toolless", "openai/toolless", supports_function_calling=False),
            model("flaky", "openai/gpt-4o"),
            model("exempt-1", "openai/gpt-4.1"),
            model("cheap", "openai/gpt-4.1-mini"),
        ],
        "router_settings": {"num_retries": 0, "disable_cooldowns": True, "fallbacks": [{"flaky": ["claude"]}]},
        "litellm_settings": {"callbacks": ["plugins.mask_first", "ctxfold_litellm.hook", "plugins.spend_log"]},
        "guardrails": [{"guardrail_name": "last", "litellm_params": mask_last}],
        "general_settings": {"custom_auth": "plugins.authenticate"},
        "callback_settings": {
            "ctxfold": {
                "store": str(folder / "store.db"),
                "max_rounds": 3,
                "models": {"exempt-*": {"enabled": False}},
                "teams": {
                    "shop": {"project": str(project)},
                    "notes": {"remember": True},
                    "routed": {"routing": {"explore": {"model": "cheap"}, "build": {"tools": ["edit"]}}},
                },
                "keys": {"always": {"enabled": True}, "hasty": {"timeout": 0.3}},
            }
        },
    }
    with configured(folder, config) as proxy:
        yield proxy


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def connect(request, kind, proxy):
    """Makes agents, for each route, streamed and not."""
    return partial(kind, proxy.url, stream=request.param)
