"""What a filter is given and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

Filter = Callable[[str, str | None], str | None]
"""A user's filter: takes the text and the command, and returns shorter text, or None for output that is not its own."""

VERBATIM = "verbatim"


@dataclass(frozen=True)
class Need:
    """What a conversation knows of an output, beyond the command that printed it."""

    room: int = 10_000
    """The most tokens that records or a page may take."""
    topics: Callable[[], Sequence[str]] | None = None
    """For what came from the web: the words of the call, then those of the task."""


@dataclass(frozen=True)
class Filtered:
    """A tool's output as the model should see it."""

    text: str
    filter: str | None = None
    """The filter that recognised the output, if any: "verbatim" for file text and small or narrowed output."""
    lossy: bool = False
    """Whether anything of substance was left out."""
