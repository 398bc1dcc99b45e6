"""`ctxfold serve`: LiteLLM's own proxy, configured for one model."""

import json
import os
import secrets
import shlex
import socket
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from ctxfold import Compressor, CtxfoldError

_HOST = "127.0.0.1"
# In a developer's shell these belong to their own project, and LiteLLM would put its tables into that database.
_NOT_OURS = ("DATABASE_", "DIRECT_URL", "REDIS_", "DEBUG", "NUM_WORKERS", "SSL_KEYFILE_PATH", "SSL_CERTFILE_PATH")
_DEFAULTS = {
    "LITELLM_MODE": "PRODUCTION",  # or it reads the same from a .env file
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


def serve(model: str, api_base: str | None, port: int) -> None:
    if api_base is not None and urlsplit(api_base).scheme not in ("http", "https"):
        raise CtxfoldError(f"--api-base: {api_base!r} is not a URL that starts with http:// or https://.")
    Compressor()  # bad settings fail here, in one line
    _check_port(port)
    for name in [name for name in os.environ if name.startswith(_NOT_OURS)]:
        del os.environ[name]
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Even on loopback, any program or web page could otherwise spend on the provider's key.
    key = os.environ["LITELLM_MASTER_KEY"] = os.environ.get("LITELLM_MASTER_KEY") or f"sk-{secrets.token_hex(32)}"
    parameters = {"model": _with_provider(model.strip(), api_base), **({"api_base": api_base} if api_base else {})}
    config = {
        # Coding clients ask for models by their own names, such as a small one for titles.
        "model_list": [{"model_name": name, "litellm_params": parameters} for name in (model, "*")],
        "litellm_settings": {
            "callbacks": ["ctxfold_litellm.hook"],
            "drop_params": True,
            # Without it, collecting a finished stream sets context variables, which can crash Python 3.11.
            "request_correlation_in_logs": True,
        },
        "general_settings": {"master_key": "os.environ/LITELLM_MASTER_KEY"},
    }
    from litellm.proxy.proxy_cli import run_server

    sys.stdout.write(_instructions(f"http://{_HOST}:{port}", key, model))
    sys.stdout.flush()
    with tempfile.TemporaryDirectory(prefix="ctxfold-") as folder:
        file = Path(folder, "config.yaml")
        file.write_text(json.dumps(config))
        run_server(["--config", str(file), "--host", _HOST, "--port", str(port)], standalone_mode=False)


def _check_port(port: int) -> None:
    """LiteLLM would quietly take another port, and the printed variables would point at a stranger."""
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise CtxfoldError(f"--port: cannot listen on {_HOST}:{port} ({os.strerror(error.errno or 0)}).") from None


def _with_provider(model: str, api_base: str | None) -> str:
    import litellm

    if model.partition("/")[0] in litellm.provider_list or model in litellm.model_cost:
        return model
    if model and api_base:
        return f"openai/{model}"
    raise CtxfoldError(f"--model: LiteLLM does not know {model!r}. Write PROVIDER/NAME, or give --api-base.")


def _instructions(url: str, key: str, model: str) -> str:
    key, model = shlex.quote(key), shlex.quote(model)
    provider = f'{{name="ctxfold",base_url="{url}/v1",env_key="OPENAI_API_KEY",wire_api="responses"}}'
    return f"""# Claude Code and other Anthropic clients
export ANTHROPIC_BASE_URL={url} ANTHROPIC_AUTH_TOKEN={key} ANTHROPIC_MODEL={model}

# OpenAI clients
export OPENAI_BASE_URL={url}/v1 OPENAI_API_KEY={key}

# Codex, with the OpenAI variables
codex -m {model} -c model_provider=ctxfold -c 'model_providers.ctxfold={provider}'

"""
