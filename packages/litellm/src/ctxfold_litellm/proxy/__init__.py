"""The hook for LiteLLM's proxy."""
