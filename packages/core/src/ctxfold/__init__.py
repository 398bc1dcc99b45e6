"""Cut what LLM agents pay for context, without breaking the prompt cache."""
