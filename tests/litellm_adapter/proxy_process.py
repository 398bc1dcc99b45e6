"""The real LiteLLM proxy as a process on loopback, with an environment of its own."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

BIN = Path(sys.executable).parent
MASTER_KEY = f"sk-{secrets.token_hex(32)}"


@dataclass
class Proxy:
    url: str
    folder: Path
    process: subprocess.Popen

    @property
    def log(self):
        return (self.folder / "proxy.log").read_text()

    def spend(self, key, rows):
        """What the proxy logged for a key, once it has that many rows. It logs after it answers."""
        file = self.folder / "spend.jsonl"

        def logged():
            lines = file.read_text().splitlines() if file.exists() else []
            return [row for row in map(json.loads, lines) if row["key"] == key]

        wait_for(lambda: len(logged()) >= rows)
        time.sleep(0.1)  # for a row too many
        return logged()


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "Waited in vain"
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def deployment(name, model, provider, **info):
    base = provider.url if model.startswith("anthropic/") else provider.openai_url
    parameters = {"model": model, "api_base": base, "api_key": "test"}
    return {"model_name": name, "litellm_params": parameters, "model_info": info}


def environment(folder):
    quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    # In its production mode, LiteLLM looks for no .env file.
    return {"PATH": f"{BIN}{os.pathsep}{os.defpath}", "HOME": str(folder), "LITELLM_MODE": "PRODUCTION", **quiet}


@contextmanager
def running(command, folder, port, **variables):
    with (folder / "proxy.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=environment(folder) | variables, stdout=log, stderr=log, start_new_session=True
        )
    proxy = Proxy(f"http://127.0.0.1:{port}", folder, process)

    def is_up():
        assert process.poll() is None, proxy.log
        with suppress(httpx.TransportError):
            return httpx.get(f"{proxy.url}/health/liveliness", trust_env=False).is_success
        time.sleep(0.2)

    try:
        wait_for(is_up, 240)
        yield proxy
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def configured(folder, config, *arguments):
    """A proxy that can name anything in plugins.py."""
    shutil.copy(Path(__file__).with_name("plugins.py"), folder)
    (folder / "config.yaml").write_text(json.dumps(config))
    port = free_port()
    command = [BIN / "litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port), *arguments]
    return running(command, folder, port, LITELLM_MASTER_KEY=MASTER_KEY)
