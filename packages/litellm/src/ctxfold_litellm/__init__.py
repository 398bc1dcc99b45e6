"""ctxfold for LiteLLM: proxy hook and SDK wrapper."""
