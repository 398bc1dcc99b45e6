"""The callback that an operator names in `config.yaml`."""

import logging
from collections.abc import Awaitable
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger

from ctxfold import Compressor
from ctxfold.adapter import Json, Turn, model_named
from ctxfold_litellm.models import Deployments
from ctxfold_litellm.proxy import caller, internals
from ctxfold_litellm.proxy.config import Config
from ctxfold_litellm.proxy.internals import Auth, ClientRequest
from ctxfold_litellm.proxy.relay import ProxyRelay, finish_work

_DIALECTS = {"acompletion": "chat", "anthropic_messages": "anthropic", "aresponses": "responses"}

_log = logging.getLogger("ctxfold")


class CtxfoldHook(CustomLogger):
    """Reads `callback_settings.ctxfold`. Give it a compressor for settings that YAML cannot hold, such as callables."""

    def __init__(self, compressor: Compressor | None = None) -> None:
        super().__init__()
        self._config = Config(getattr(litellm, "callback_settings", {}).get("ctxfold"), compressor)
        internals.install(_route, _over_token_limit, _finish)
        model_named("gpt-5")  # loads the table of models now, rather than on the event loop

    async def async_post_call_response_headers_hook(self, *_: Any, **__: Any) -> dict[str, str] | None:
        client = internals.client.get()
        return client.headers if client else None


async def _route(data: Json, **arguments: Any) -> Awaitable[Any]:
    relay = await _relay(data, arguments.get("user_api_key_dict"), arguments["route_type"])
    return relay.serve(data, arguments) if relay else await internals.route(data=data, **arguments)


async def _over_token_limit(auth: Auth, data: Json, call_type: str) -> Json | None:
    """The limiter runs before ctxfold and has counted the whole history, so it is asked again about the view."""
    if not internals.client.get() or call_type not in _DIALECTS:
        return None
    data = await internals.through_guardrails(auth, data, call_type)  # the refusal may have cut them short
    relay = await _relay(data, auth, call_type)
    return await relay.admitted(data) if relay else None


async def _finish() -> None:
    if hook := _hook():
        options, compressor = hook._config.base
        await finish_work(compressor, options.timeout)


def _hook() -> CtxfoldHook | None:
    return next((callback for callback in litellm.callbacks if isinstance(callback, CtxfoldHook)), None)


async def _relay(data: Json, auth: Auth, call_type: str) -> ProxyRelay | None:
    """None for a request that goes out unchanged."""
    hook, client = _hook(), internals.client.get()
    if not (hook and client and call_type in _DIALECTS):
        return None
    admitted, client.relay = client.relay, None
    try:
        return admitted or await _made(hook._config, data, auth, call_type, client)
    except Exception:
        client.headers["x-ctxfold"] = "failed"
        _log.warning("ctxfold left a request unchanged after a fault", exc_info=True)
        return None


async def _made(config: Config, data: Json, auth: Auth, call_type: str, client: ClientRequest) -> ProxyRelay | None:
    dialect, asked = _DIALECTS[call_type], caller.take_options(data, client.request.headers)
    options, compressor = config.choose(data["model"], auth)
    opts_out = caller.opts_out(asked) and "enabled" not in options.locked
    # Several models with commas between them make a batch, with a list for a reply.
    if not options.enabled or opts_out or "," in data["model"]:
        client.headers["x-ctxfold"] = "off"
        return None
    settings = compressor.settings
    allowed = [name for name in getattr(settings.routing, "models", ()) if await internals.may_use(auth, name)]
    model = Deployments(data, *allowed, router=internals.router(), team=auth.team_id)
    compressor = caller.scoped(compressor, auth, data, client.request.headers)
    label = {**asked, "ctxfold_key": auth.key_alias or caller.key_hash(auth)}
    compressor = compressor.with_metadata(label).routed({data["model"], *allowed}.__contains__)
    against = model.reason_against_tools(dialect) if options.tools else "switched off"
    client.headers["x-ctxfold-tools"] = f"off ({against})" if against else "on"
    turn = Turn(
        compressor,
        data,
        dialect,
        tools=not against,
        max_rounds=options.max_rounds if options.tools else 0,
        conversation_id=data.get("litellm_session_id"),
        host=model.host(),
    )
    timeout = options.timeout + (settings.summarizer_timeout if settings.summarizer else 0)
    return ProxyRelay(turn, auth, call_type, client, timeout)
