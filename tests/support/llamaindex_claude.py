"""LlamaIndex's integration with Claude. Up to 0.12.3 it needs these two changes to run on Anthropic's SDK 2.x."""

from llama_index.llms import anthropic
from llama_index.llms.anthropic import utils

utils.MessageParam = dict  # it calls this as the TypedDict that it was before the SDK made it a union


class Anthropic(anthropic.Anthropic):
    def _get_all_kwargs(self, **kwargs):
        return {name: value for name, value in super()._get_all_kwargs(**kwargs).items() if name != "temperature"}
