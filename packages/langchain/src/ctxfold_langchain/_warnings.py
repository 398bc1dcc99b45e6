"""Warnings about how ctxfold is wired in, which would otherwise come with every call."""

import logging
from functools import lru_cache


@lru_cache(maxsize=100)
def warn_once(text: str) -> None:
    logging.getLogger("ctxfold").warning(text)
