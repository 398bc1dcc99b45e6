"""Claude Code and Codex through `ctxfold serve`. Opt in with CTXFOLD_TEST_CLAUDE and CTXFOLD_TEST_CODEX.

Install them afresh in a scratch folder (npm's @anthropic-ai/claude-code and @openai/codex). They get an empty
environment and home, and the proxy's key.
"""

import os
import re
import shlex
import subprocess

import pytest
from litellm_adapter.agents import SEARCH, assert_each_extends_the_last, source
from litellm_adapter.proxy_process import served

from support.provider import Call, Reply

CLAUDE, CODEX = os.getenv("CTXFOLD_TEST_CLAUDE"), os.getenv("CTXFOLD_TEST_CODEX")
CLAUDE_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)
CODEX_QUIET = """
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
model_catalog_lookup = false
plugins = false
remote_plugin = false
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "a.py").write_text(source(0))
    return folder


def complete_a_task(command, variables, read, project, provider):
    """The client's call, a hidden round, both in one turn, and the answer."""
    script = [read, Reply("Looking.", [SEARCH], thinking="Search"), Reply("", [SEARCH, read], thinking="Both")]
    provider.reset([*script, "It is 217."], system_messages=True)
    environment = {"HOME": str(project.parent), "PATH": "/usr/bin:/bin", **variables}

    done = subprocess.run(
        command, env=environment, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )

    assert "It is 217." in done.stdout, done.stdout + done.stderr
    assert "ctx_" not in done.stdout + done.stderr
    assert all(body["stream"] for body in provider.bodies)  # Claude Code retries a bad stream without streaming
    last = provider.exchanges[-1].prompt
    assert [call.name for call in last.calls] == [read.name, "ctx_search", "ctx_search", read.name]
    assert "value_0_7 = compute(217)" in provider.exchanges[2].prompt.results[0]
    assert_each_extends_the_last(provider)
    assert provider.exchanges[-1].cached_tokens > provider.exchanges[-1].tokens * 0.9


@pytest.mark.skipif(not CLAUDE, reason="set CTXFOLD_TEST_CLAUDE to a claude program")
def test_claude_code(provider, project, tmp_path):
    with served(tmp_path, "anthropic/claude-sonnet-4-5", provider.url) as proxy:
        variables = proxy.variables | dict.fromkeys(CLAUDE_QUIET, "1")
        read = Call("Read", {"file_path": str(project / "a.py")})
        complete_a_task([CLAUDE, "-p", "What is value_0_7?"], variables, read, project, provider)


@pytest.mark.skipif(not CODEX, reason="set CTXFOLD_TEST_CODEX to a codex program")
def test_codex(provider, project, tmp_path):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text(CODEX_QUIET)
    with served(tmp_path, "openai/gpt-5", provider.openai_url) as proxy:
        printed = shlex.split(re.search(r"^codex (.*)", proxy.log, re.MULTILINE)[1])
        command = [CODEX, *printed, "exec", "--skip-git-repo-check", "What is value_0_7?"]
        complete_a_task(command, proxy.variables, Call("exec_command", {"cmd": "cat a.py"}), project, provider)
