"""All that a host needs to put ctxfold in front of its model calls. docs/reference/own-loop.md builds one with it."""

from ctxfold.adapter import handoff
from ctxfold.adapter.persistence import StoredHistory, described, for_caller, rebuilt, record_owner
from ctxfold.adapter.refusals import Refusals
from ctxfold.adapter.relay import Relay, run_blocking
from ctxfold.adapter.turn import CLOSING, Next, Turn, budget_of
from ctxfold.engine.people import user_name
from ctxfold.engine.runtime import in_thread
from ctxfold.engine.toolset import reason_against_tools
from ctxfold.history.actions.context_tools import TOOLS as _TOOLS
from ctxfold.providers.dialects import Call, Dialect, Edit, Json, Message, Result, blocks
from ctxfold.providers.dialects import named as dialect_named
from ctxfold.providers.dialects.model import Reply, Role
from ctxfold.providers.dialects.tools import name_of as tool_name
from ctxfold.providers.dialects.usage import usage_of
from ctxfold.providers.models import Model, common_model, provider_at
from ctxfold.providers.models import named as model_named
from ctxfold.report import Route
from ctxfold.settings import Routing, Settings
from ctxfold.view import Host

CONTEXT_TOOLS = frozenset(_TOOLS)

__all__ = [
    "CLOSING",
    "CONTEXT_TOOLS",
    "Call",
    "Dialect",
    "Edit",
    "Host",
    "Json",
    "Message",
    "Model",
    "Next",
    "Refusals",
    "Relay",
    "Reply",
    "Result",
    "Role",
    "Route",
    "Routing",
    "Settings",
    "StoredHistory",
    "Turn",
    "blocks",
    "budget_of",
    "common_model",
    "described",
    "dialect_named",
    "for_caller",
    "handoff",
    "in_thread",
    "model_named",
    "provider_at",
    "reason_against_tools",
    "rebuilt",
    "record_owner",
    "run_blocking",
    "tool_name",
    "usage_of",
    "user_name",
]
