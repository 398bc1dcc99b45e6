"""Joins the provider's replies to the rounds of a turn into the one reply that the client gets."""

from ctxfold.adapter.replies.anthropic import AnthropicSplice
from ctxfold.adapter.replies.base import Splice
from ctxfold.adapter.replies.chat import ChatSplice
from ctxfold.adapter.replies.responses import ResponsesSplice

__all__ = ["SPLICES", "Splice"]

SPLICES: dict[str, type[Splice]] = {"chat": ChatSplice, "anthropic": AnthropicSplice, "responses": ResponsesSplice}
