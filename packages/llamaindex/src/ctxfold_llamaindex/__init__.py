"""ctxfold for LlamaIndex: chat memory and LLM wrapper."""
