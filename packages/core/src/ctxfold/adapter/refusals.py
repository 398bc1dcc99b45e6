"""Refusals by the provider that a different view can mend."""

import re
from dataclasses import replace
from typing import Any

from ctxfold.engine.budget import SMALLEST
from ctxfold.providers.dialects import WireDialect
from ctxfold.providers.dialects.base import without
from ctxfold.view import View

_MOST_RETRIES = 4  # a refusal that names no size only halves the request
_TOO_LONG = re.compile(
    r"ContextWindowExceeded|ContextOverflow|context_length_exceeded|(?:prompt|input) (?:is )?too long"
    r"|max(?:imum)? (?:context|prompt|input|model) length|`inputs` tokens \+ `max_new_tokens`"
    r"|(?:exceed(?:s|ed)?|longer than) [^.]{0,40}(?:context (?:window|length|size|limit)|tokens allowed)"
    r"|input tokens exceed|exceeded model token limit",
    re.I,
)
_SIZE = re.compile(r"(code\W{1,4})?(?<![\w./-])(?<!\S:)(\d{4,8}|\d{1,3}(?:,\d{3}){1,2})(?![\w/-])", re.I)
_BAD_SIGNATURE = "Invalid `signature` in `thinking` block"
_NO_THINKING = "Expected `thinking` or `redacted_thinking`"
_BLIND_SHARE = 0.5
_HEADROOM = 0.75


class Refusals:
    """Decides whether one request goes out again, smaller, each time that the provider refuses it as too long."""

    def __init__(self) -> None:
        self.limit: int | None = None
        """The `Host.refused_limit` for the next attempt."""
        self._sizes: list[int] = []

    def should_retry(self, error: Exception, refused: View[Any]) -> bool:
        size = refused.report.tokens_after
        can_shrink = size > SMALLEST and all(size < earlier for earlier in self._sizes) and not refused.report.observed
        is_too_long = _TOO_LONG.search(f"{type(error).__name__} {error}")
        if not (is_too_long and can_shrink and len(self._sizes) < _MOST_RETRIES):
            return False
        self._sizes.append(size)
        self.limit = max(int(size * _share_that_fits(str(error), size)), SMALLEST)
        return True


def without_refused_thinking(wire: WireDialect, refused: View, error: Exception) -> View | None:
    """A signature is refused when the round that it was made over is lost. Unlike a fold, this needs no store.

    Some models then refuse a tool loop that does not start with thinking, unless thinking is switched off.
    """
    if refused.report.observed:
        return None
    plain = without(refused.request, "thinking", "reasoning_effort")  # LiteLLM turns the second into the first
    if _NO_THINKING in str(error) and plain != refused.request:
        return replace(refused, request={**plain, wire.history_key: wire.without_thinking(wire.history(plain))})
    if _BAD_SIGNATURE not in str(error):
        return None
    if ((refused.request.get("thinking") or {}).get("block_binding") or {}).get("prefix_mismatch_behavior") == "error":
        return None
    history = wire.history(refused.request)
    kept = wire.without_thinking(history)
    return replace(refused, request={**refused.request, wire.history_key: kept}) if kept != history else None


def _share_that_fits(message: str, size: int) -> float:
    """Servers word it in many ways, but name the same sizes: the window, the prompt, the reply, and their total."""
    named = {int(number.replace(",", "")) for code, number in _SIZE.findall(message[:2_000]) if not code}
    if len(named) > 3:
        named -= {one + other for one in named for other in named if one != other}
    match sorted(named):
        case [window]:
            return _HEADROOM * min(window / size, 1)
        case [window, prompt]:
            return _HEADROOM * window / max(prompt, size)
        case [reply, smaller, larger]:  # either could be the window
            return _HEADROOM * max((smaller - reply) / max(larger, size), _BLIND_SHARE * smaller / max(larger, size))
    return _BLIND_SHARE
