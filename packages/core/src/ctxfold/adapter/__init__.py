"""All that a host needs to put ctxfold in front of its model calls. docs/adapters.md builds one with it."""

from ctxfold.actions.context_tools import TOOLS as _TOOLS
from ctxfold.adapter import handoff
from ctxfold.adapter.deployments import common_model
from ctxfold.adapter.offer import reason_against_tools
from ctxfold.adapter.owners import record_owner
from ctxfold.adapter.persistence import chat_log, described, rebuilt, store_identity
from ctxfold.adapter.relay import Relay, run_blocking
from ctxfold.adapter.turn import CLOSING, Next, Turn, budget_of
from ctxfold.caching.breakpoints import Marker
from ctxfold.dialects import Call, Dialect, Edit, Json, Message, Result, WireDialect, blocks
from ctxfold.dialects import named as dialect_named
from ctxfold.dialects.model import Role
from ctxfold.dialects.tools import name_of as tool_name
from ctxfold.dialects.usage import usage_of
from ctxfold.engine.budget import SMALLEST as SMALLEST_BUDGET
from ctxfold.models import Model
from ctxfold.models import named as model_named
from ctxfold.report import Route
from ctxfold.settings import Routing, Settings
from ctxfold.store.chats import Batch, ChatLog
from ctxfold.view import Host, Reply

CONTEXT_TOOLS = frozenset(_TOOLS)

__all__ = [
    "CLOSING",
    "CONTEXT_TOOLS",
    "SMALLEST_BUDGET",
    "Batch",
    "Call",
    "ChatLog",
    "Dialect",
    "Edit",
    "Host",
    "Json",
    "Marker",
    "Message",
    "Model",
    "Next",
    "Relay",
    "Reply",
    "Result",
    "Role",
    "Route",
    "Routing",
    "Settings",
    "Turn",
    "WireDialect",
    "blocks",
    "budget_of",
    "chat_log",
    "common_model",
    "described",
    "dialect_named",
    "handoff",
    "model_named",
    "reason_against_tools",
    "rebuilt",
    "record_owner",
    "run_blocking",
    "store_identity",
    "tool_name",
    "usage_of",
]
