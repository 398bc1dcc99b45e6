"""Runs the context tools for a client that knows nothing of them, and keeps those rounds in its conversation."""

from ctxfold.adapter.offer import reason_against_tools
from ctxfold.adapter.owners import record_owner
from ctxfold.adapter.turn import CLOSING, Next, Round, Turn

__all__ = ["CLOSING", "Next", "Round", "Turn", "reason_against_tools", "record_owner"]
