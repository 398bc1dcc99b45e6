"""Who is calling, as the proxy authenticated them, and what their request says to ctxfold."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import litellm

from ctxfold import Compressor
from ctxfold.adapter import Json, for_caller, user_name
from ctxfold_litellm.proxy import internals
from ctxfold_litellm.proxy.internals import Auth

_OPTIONS = ("ctxfold", "ctxfold_task", "ctxfold_outcome")


def scoped(compressor: Compressor, auth: Auth, data: Json, headers: Mapping[str, str]) -> Compressor:
    """For the caller's tenant and user. What a client chooses can only divide its own key's data further."""
    if litellm.overwrite_user_with_key_hash:  # then `user` names the key, and no person
        data = {**data, "user": None}
    user = named = user_name(auth.end_user_id or internals.end_user_in(data, dict(headers)))
    key = key_hash(auth)
    has_signed_in = bool(auth.user_id and (auth.jwt_claims or not key))
    if auth.team_id:
        owner = quote(auth.user_id or key, safe="@")
        tenant, user = f"team:{auth.team_id}", f"{owner}/{named}" if named else owner
    elif internals.is_operator(auth):
        tenant = "default"
    elif has_signed_in or key:
        tenant = f"user:{auth.user_id}" if has_signed_in else f"key:{key}"
    else:
        raise LookupError("The proxy's authentication gave no team, key or user")
    # Whoever owns a key, it may serve many people, who must not be told about each other.
    return for_caller(compressor, tenant, user, is_one_person=bool(named) or has_signed_in)


def key_hash(auth: Auth) -> str:
    """Custom authentication can leave a key as it is, and that must not reach the store."""
    key = auth.token or auth.api_key or ""
    return key if re.fullmatch(r"([0-9a-f]{64})?", key) else hashlib.sha256(key.encode()).hexdigest()


def take_options(data: Json, headers: Mapping[str, str]) -> dict[str, Any]:
    """Our keys of the request's metadata, or the headers of the same names. They are not for the provider."""
    options = {name: headers.get("x-" + name.replace("_", "-")) for name in _OPTIONS}
    for holder in ("metadata", "litellm_metadata"):
        if isinstance(metadata := data.get(holder), dict):
            options |= {name: metadata.pop(name) for name in _OPTIONS if name in metadata}
    return {name: value for name, value in options.items() if value is not None}


def opts_out(options: Mapping[str, Any]) -> bool:
    asked = options.get("ctxfold")
    if isinstance(asked, Mapping):  # as in a key's metadata
        asked = asked.get("enabled")
    return str(asked).strip().lower() in ("off", "false", "0", "no")
