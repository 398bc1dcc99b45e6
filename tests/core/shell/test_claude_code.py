"""The hook in the real client. Opt in by setting CTXFOLD_TEST_CLAUDE to a `claude` program."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.cli import CTXFOLD, invoke
from support.provider import Call, FakeProvider

CLAUDE = os.getenv("CTXFOLD_TEST_CLAUDE")
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)
PERMISSIONS = {
    "allow": ["Bash(pytest -v *)", "Bash(ctxfold show *)"],
    "deny": ["Bash(pytest -v -x)"],
    "ask": ["Bash(pytest -v -s)"],
}
COMMANDS = ["pytest -v", "pytest -v -k 'not 77'", "pytest -v -x", "pytest -v -s", "pytest -q"]


@pytest.mark.skipif(not CLAUDE, reason="set CTXFOLD_TEST_CLAUDE to a claude program")
def test_output_is_filtered_and_the_users_rules_decide(claude_settings, suite, tmp_path):
    claude_settings.write_text(json.dumps({"permissions": PERMISSIONS}))
    invoke("hook", "install")
    results = []

    def model(prompt):
        results.extend(prompt.results)
        if "Bash" not in prompt.tools or len(results) > len(COMMANDS):
            return "Done."
        if len(results) == len(COMMANDS):
            return Call("Bash", {"command": re.search(r"ctxfold show \w+", results[0])[0]})
        return Call("Bash", {"command": COMMANDS[len(results)]})

    with FakeProvider(model, system_messages=True) as provider:
        environment = {
            **dict.fromkeys(QUIET, "1"),
            "HOME": str(tmp_path),
            "PATH": f"{Path(CTXFOLD).parent}:/usr/bin:/bin",
            "CLAUDE_CONFIG_DIR": str(claude_settings.parent),
            "ANTHROPIC_BASE_URL": provider.url,
            "ANTHROPIC_API_KEY": "test",
        }
        command = [CLAUDE, "-p", "Run the tests", "--permission-mode", "default"]
        subprocess.run(command, env=environment, cwd=suite, stdin=subprocess.DEVNULL, timeout=120, check=True)

    failing, passing, denied, asked, unlisted, original = results
    assert failing.startswith("Exit code 1\n")
    assert "the total is off by one" in failing
    assert "198 passed" in passing
    assert (failing + passing).count("PASSED") < 10
    assert "has been denied" in denied
    assert "haven't granted" in asked
    assert "requires approval" in unlisted
    assert original.count("PASSED") == 199
