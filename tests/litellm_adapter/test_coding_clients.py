"""Claude Code and Codex through `ctxfold serve`. They get an empty environment and home, and the proxy's key."""

import re
import shlex

import pytest
from litellm_adapter.agents import SEARCH, assert_each_extends_the_last, source
from litellm_adapter.proxy_process import served

from support.clients import CLAUDE_QUIET, CODEX_QUIET, program, run_client
from support.provider import Call, Reply

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "a.py").write_text(source(0))
    return folder


def complete_a_task(command, variables, read, project, provider):
    """The client's call, a hidden round, both in one turn, and the answer."""
    script = [
        Reply(text, calls, "Go on") for text, calls in (("", [read]), ("Looking.", [SEARCH]), ("", [SEARCH, read]))
    ]
    provider.reset([*script, "It is 217."], system_messages=True)

    output = run_client(command, project.parent, project, variables)

    assert "It is 217." in output and "ctx_" not in output
    assert all(body["stream"] for body in provider.bodies)  # Claude Code retries a bad stream without streaming
    last = provider.exchanges[-1].prompt
    assert [call.name for call in last.calls] == [read.name, "ctx_search", "ctx_search", read.name]
    assert "value_0_7 = compute(217)" in provider.exchanges[2].prompt.results[0]
    assert_each_extends_the_last(provider)
    assert provider.exchanges[-1].cached_tokens > provider.exchanges[-1].tokens * 0.9


def test_claude_code(provider, project, tmp_path):
    claude = program("claude")
    with served(tmp_path, "anthropic/claude-sonnet-4-5", provider.url) as proxy:
        variables = proxy.variables | CLAUDE_QUIET
        read = Call("Read", {"file_path": str(project / "a.py")})
        complete_a_task([claude, "-p", "What is value_0_7?"], variables, read, project, provider)


def test_codex(provider, project, tmp_path):
    codex = program("codex")
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text(CODEX_QUIET)
    with served(tmp_path, "openai/gpt-5", provider.openai_url) as proxy:
        printed = shlex.split(re.search(r"^codex (.*)", proxy.log, re.MULTILINE)[1])
        command = [codex, *printed, "exec", "--skip-git-repo-check", "What is value_0_7?"]
        complete_a_task(command, proxy.variables, Call("exec_command", {"cmd": "cat a.py"}), project, provider)
