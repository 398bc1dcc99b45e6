"""Real coding clients, as `.ci/clients` installs them. They get an empty home and environment, and call nobody."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.cli import CTXFOLD

CLAUDE_QUIET = dict.fromkeys(
    (
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        "DISABLE_AUTOUPDATER",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_TELEMETRY",
    ),
    "1",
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


def program(client):
    variable = f"CTXFOLD_TEST_{client.upper()}"
    return os.getenv(variable) or pytest.skip(f"set {variable}, or run the tests through .ci/clients")


def run_client(command, home, folder, variables):
    path = f"{Path(CTXFOLD).parent}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    environment = {"HOME": str(home), "PATH": path, **variables}
    done = subprocess.run(
        command, env=environment, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
