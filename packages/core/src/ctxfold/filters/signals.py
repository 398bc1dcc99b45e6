"""Signs that all filters read alike: trouble, and the shape of a line apart from its numbers."""

import re

TROUBLE_STEMS = (
    *("err", "fail", "fatal", "panic", "exception", "traceback", "warn", "crit", "abort", "assert", "denied"),
    *("refused", "timeout", "timed out", "cannot", "can't", "could not", "couldn't", "unable", "not found", "no such"),
    *("invalid", "unexpected", "undefined", "killed", "segmentation", "out of memory", "deadlock", "corrupt", "severe"),
    *("crash", "emerg", "forbidden", "unauthorized", "unavailable", "exceeded", "segfault", "no space", "reset by"),
)
_TROUBLE = re.compile(
    rf"(?<![a-z])(?:{'|'.join(TROUBLE_STEMS[1:])}|err\b)|error|exception|^e   |^\s*not ok|[✗✘✕×✖]|\" 5\d\d "
)
_QUICK_SIGNS = (*TROUBLE_STEMS, "e   ", "not ok", '" 5', *"✗✘✕×✖")
_NO_TROUBLE = re.compile(
    r"""(?:err(?:ors?)?|fail(?:ed|ures?)|warnings?)["']?[:=] ?["']?(?:null|nil|none|false|0|\[\]|"")(?![\w.])"""
)
_TIMESTAMP = re.compile(r"\d{1,4}[-/](?:\d\d|[A-Z][a-z]{2})[-/]\d{1,4}[T :]?|\d\d:\d\d:\d\d(?:[.,]\d{1,9})?")
NUMBER_OR_ID = re.compile(r"(?<![0-9a-fA-F])[a-fA-F]*+\d[0-9a-fA-F]*+(?:[.,:-][0-9a-fA-F]++)*+")


def is_trouble(text: str) -> bool:
    """Whether a line speaks of an error or a warning. It errs towards yes, since yes only keeps a line."""
    text = text.lower()
    if not any(sign in text for sign in _QUICK_SIGNS):
        return False
    return _TROUBLE.search(_NO_TROUBLE.sub("", text)) is not None


def shape_of(text: str) -> str:
    """A line without its numbers and ids, so that lines from one print statement compare equal."""
    return NUMBER_OR_ID.sub("0", text)


def without_time(text: str) -> str:
    return _TIMESTAMP.sub("", text)
