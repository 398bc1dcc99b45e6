"""Who is calling, as the proxy authenticated them, and what their request says to ctxfold."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from litellm.constants import LITELLM_PROXY_MASTER_KEY_ALIAS
from litellm.proxy import proxy_server
from litellm.proxy._types import UserAPIKeyAuth
from litellm.proxy.auth.auth_checks import can_key_call_resolved_model
from litellm.proxy.auth.auth_utils import get_end_user_id_from_request_body
from litellm.proxy.auth.user_api_key_auth import _is_within_every_model_budget

from ctxfold.dialects import Json
from ctxfold.store import Scope

_HEADER_PREFIX = "x-"
_OPTIONS = ("ctxfold", "ctxfold_task", "ctxfold_outcome")


def scope_of(auth: UserAPIKeyAuth, data: Json, headers: Mapping[str, str]) -> Scope:
    """What a client chooses can only divide its own key's data further."""
    named = _lasting(auth.end_user_id or get_end_user_id_from_request_body(data, dict(headers)) or "")
    key = key_hash(auth)
    if auth.team_id:
        owner = quote(auth.user_id or key, safe="@")
        return Scope(f"team:{auth.team_id}", f"{owner}/{named}" if named else owner)
    is_open = proxy_server.master_key is None and proxy_server.user_custom_auth is None and not auth.jwt_claims
    if auth.api_key == LITELLM_PROXY_MASTER_KEY_ALIAS or (is_open and not auth.user_id):
        return Scope(user=named)
    if auth.user_id and (auth.jwt_claims or not key):
        return Scope(f"user:{auth.user_id}", named)
    if not key:
        raise LookupError("The proxy's authentication gave no team, key or user")
    return Scope(f"key:{key}", named)


def key_hash(auth: UserAPIKeyAuth) -> str:
    """Custom authentication can leave a key as it is, and that must not reach the store."""
    key = auth.token or auth.api_key or ""
    return key if re.fullmatch(r"([0-9a-f]{64})?", key) else hashlib.sha256(key.encode()).hexdigest()


async def may_use(auth: UserAPIKeyAuth, model: str, router: Any) -> bool:
    """The proxy checks only the model that a client asks for, so it must be asked about any other."""
    try:
        await can_key_call_resolved_model(model, proxy_server.llm_model_list, auth, router)
        return await _is_within_every_model_budget(auth, proxy_server.model_max_budget_limiter, model)
    except Exception:  # a refusal comes as one of several errors, and a check that fails is no permission
        return False


def take_options(data: Json, headers: Mapping[str, str]) -> dict[str, Any]:
    """Our keys of the request's metadata, or the headers of the same names. They are not for the provider."""
    options = {name: headers.get(_HEADER_PREFIX + name.replace("_", "-")) for name in _OPTIONS}
    for holder in ("metadata", "litellm_metadata"):
        if isinstance(metadata := data.get(holder), dict):
            options |= {name: metadata.pop(name) for name in _OPTIONS if name in metadata}
    return {name: value for name, value in options.items() if value is not None}


def opts_out(options: Mapping[str, Any]) -> bool:
    asked = options.get("ctxfold")
    if isinstance(asked, Mapping):  # as in a key's metadata
        asked = asked.get("enabled")
    return str(asked).strip().lower() in ("off", "false", "0", "no")


def _lasting(end_user: str) -> str:
    """Claude Code puts the session into its user id, and a user outlasts a session."""
    with suppress(ValueError, TypeError, KeyError):
        fields = json.loads(end_user)
        if fields["session_id"]:
            end_user = str(fields.get("account_uuid") or fields["device_id"])
    return re.sub(r"_session_[0-9a-f-]{36}$", "", end_user).replace("\0", "\\0")
