"""ctxfold for LangChain: middleware, callback and transformer."""
