"""Joins the provider's replies to the rounds of a turn into the one reply that the client gets."""

from ctxfold_litellm.replies.anthropic import AnthropicSplice
from ctxfold_litellm.replies.base import Splice
from ctxfold_litellm.replies.chat import ChatSplice
from ctxfold_litellm.replies.responses import ResponsesSplice

__all__ = ["SPLICES", "Splice"]

SPLICES: dict[str, type[Splice]] = {"chat": ChatSplice, "anthropic": AnthropicSplice, "responses": ResponsesSplice}
