"""Warnings about how ctxfold is wired in, which would otherwise come with every call."""

import logging

from ctxfold_langchain._recent import Recent

_WARNED: Recent[bool] = Recent(100)


def warn_once(text: str) -> None:
    if _WARNED.claim(text, True):
        logging.getLogger("ctxfold").warning(text)
