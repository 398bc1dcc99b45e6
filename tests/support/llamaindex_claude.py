"""LlamaIndex's integration with Claude, made to run on the current Anthropic SDK."""

from llama_index.llms.anthropic import Anthropic, utils

# Up to 0.12.3 it calls this name as the TypedDict that it was before the SDK made it a union.
utils.MessageParam = dict

__all__ = ["Anthropic", "utils"]
