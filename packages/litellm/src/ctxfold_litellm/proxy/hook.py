"""The callback that an operator names in `config.yaml`."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger

from ctxfold import Compressor
from ctxfold.adapter import Turn, reason_against_tools
from ctxfold.dialects import Json
from ctxfold_litellm.models import Model
from ctxfold_litellm.proxy import caller, seam
from ctxfold_litellm.proxy.config import Config
from ctxfold_litellm.proxy.exchange import Exchange
from ctxfold_litellm.proxy.upstream import Upstream

_DIALECTS = {"acompletion": "chat", "anthropic_messages": "anthropic", "aresponses": "responses"}

_log = logging.getLogger("ctxfold")


class CtxfoldHook(CustomLogger):
    """Reads `callback_settings.ctxfold`. Give it a compressor for settings that YAML cannot hold, such as callables."""

    def __init__(self, compressor: Compressor | None = None) -> None:
        super().__init__()
        self._config = Config(getattr(litellm, "callback_settings", {}).get("ctxfold"), compressor)
        seam.install(_around)

    async def async_post_call_response_headers_hook(self, *_: Any, **__: Any) -> dict[str, str] | None:
        client = seam.client.get()
        return client.headers if client else None

    async def _exchange(self, route: seam.Route, data: Json, arguments: Json, client: seam.Client) -> Exchange | None:
        dialect, auth = _DIALECTS[arguments["route_type"]], arguments["user_api_key_dict"]
        asked = caller.take_options(data, client.request.headers)
        options, compressor = self._config.choose(data["model"], auth)
        # Several models with commas between them make a batch, with a list for a reply.
        if not options.enabled or caller.opts_out(asked) or "," in data["model"]:
            client.headers["x-ctxfold"] = "off"
            return None
        scope = caller.scope_of(auth, data, client.request.headers)
        router, routing = arguments["llm_router"], compressor.settings.routing
        allowed = [name for name in (routing.models if routing else ()) if await caller.may_use(auth, name, router)]
        model = Model.named(data["model"], *allowed, router=router, team=auth.team_id)
        compressor = model.fitted(compressor, data).for_tenant(scope.tenant, scope.user)
        compressor = compressor.with_metadata(asked).routed({data["model"], *allowed}.__contains__)
        against = "switched off" if not options.tools else None if model.takes_tools else "model without tools"
        against = against or reason_against_tools(data, dialect)
        client.headers["x-ctxfold-tools"] = f"off ({against})" if against else "on"
        turn = Turn(
            compressor,
            dict(data),
            dialect,
            tools=not against,
            max_rounds=options.max_rounds if options.tools else 0,
            conversation_id=data.get("litellm_session_id"),
            loop=asyncio.get_running_loop(),
        )
        timeout = options.timeout + (compressor.settings.summarizer_timeout if compressor.settings.summarizer else 0)
        return Exchange(turn, Upstream(route, data, arguments), client, timeout)


async def _around(route: seam.Route, data: Json, **arguments: Any) -> Awaitable[Any]:
    hook = next((callback for callback in litellm.callbacks if isinstance(callback, CtxfoldHook)), None)
    client = seam.client.get()
    if hook and client and arguments["route_type"] in _DIALECTS:
        try:
            if exchange := await hook._exchange(route, data, arguments, client):
                return exchange.reply()
        except Exception:
            client.headers["x-ctxfold"] = "failed"
            _log.warning("ctxfold left a request unchanged after a fault", exc_info=True)
    return await route(data=data, **arguments)
