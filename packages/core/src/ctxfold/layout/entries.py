"""What a view is made of. A layout holds every decision that is in force for a history."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from ctxfold import tokens
from ctxfold.dialects.model import MESSAGE_TOKENS
from ctxfold.transcript.transcript import Transcript


@dataclass(frozen=True, eq=False)
class Shown:
    """A message of the history, with the edits decided when it arrived."""

    index: int
    results: tuple[tuple[int, str], ...] = ()
    """Replacement texts, by slot."""
    filtered: int = 0
    deduplicated: int = 0
    """Tokens that the replacements save, by layer."""
    added: int = 0
    """Tokens that they add: notices, and text brought back."""
    memory: str = ""
    reminder: str = ""
    without_thinking: bool = False
    words_only: bool = False
    """Its results were folded; what the user said beside them stays."""

    @property
    def is_untouched(self) -> bool:
        return not (self.results or self.memory or self.reminder or self.without_thinking or self.words_only)

    @cached_property
    def memory_tokens(self) -> int:
        return tokens.count(self.memory) + bool(self.memory)

    @cached_property
    def reminder_tokens(self) -> int:
        return tokens.count(self.reminder) + bool(self.reminder)

    def size(self, transcript: Transcript) -> int:
        message = transcript.messages[self.index]
        if self.words_only:
            own = message.text_tokens + sum(block.tokens for block in message.opaque)
            return MESSAGE_TOKENS + own + self.memory_tokens
        saved = self.filtered + self.deduplicated + (message.thinking_tokens if self.without_thinking else 0)
        return message.tokens - saved + self.added + self.memory_tokens + self.reminder_tokens


@dataclass(frozen=True, eq=False)
class Written:
    """A message of ours, sent in the user's role."""

    text: str

    @cached_property
    def tokens(self) -> int:
        return MESSAGE_TOKENS + tokens.count(self.text)

    def size(self, transcript: Transcript) -> int:
        return self.tokens


@dataclass(frozen=True, eq=False)
class Summary(Written):
    """Stands for the messages from `start` up to `end`: a heading, then one line for each weight."""

    start: int
    end: int
    weights: tuple[int, ...]

    def quoted_tokens(self, least_weight: int) -> int:
        """The size of the lines of at least that weight."""
        if least_weight not in self._sizes:
            lines = zip(self.text.split("\n")[1:], self.weights, strict=True)
            self._sizes[least_weight] = tokens.count(
                "".join(f"{text}\n" for text, weight in lines if weight >= least_weight)
            )
        return self._sizes[least_weight]

    @cached_property
    def _sizes(self) -> dict[int, int]:
        return {}


@dataclass(frozen=True, eq=False)
class WorkingSet(Written):
    """Exact text from folded steps that the agent is likely to need. Each fold replaces it."""


@dataclass(frozen=True, eq=False)
class Background(Written):
    """Injected memory that outlived the message it came with."""


Entry = Shown | Written
_KINDS: dict[str, type[Entry]] = {"shown": Shown, "notes": Summary, "working": WorkingSet, "background": Background}
_NAMES = {kind: name for name, kind in _KINDS.items()}


@dataclass(frozen=True, eq=False)
class Layout:
    position: int = 0
    """How many messages of the history it covers."""
    entries: tuple[Entry, ...] = ()
    preamble: str = ""
    """The opening memory, which belongs in the system prompt."""
    recalled: frozenset[str] = field(default_factory=frozenset)
    folds: int = 0
    """How often entries that had been sent were changed."""
    folded_at: int = 0
    """The number of steps when the last fold was made."""
    reminded: bool = False
    prefix: str = ""
    """A digest of the model, tools and system prompt that it was sent with."""

    def dump(self, since: "Layout | None") -> dict[str, Any]:
        """As JSON: whole, or only what it adds to a layout that it extends."""
        since = since or Layout()
        return {
            "position": self.position,
            "entries": [_dump_entry(entry) for entry in self.entries[len(since.entries) :]],
            "preamble": "" if since.preamble else self.preamble,
            "recalled": sorted(self.recalled - since.recalled),
            "folds": self.folds,
            "folded_at": self.folded_at,
            "reminded": self.reminded,
            "prefix": self.prefix,
        }

    @classmethod
    def load(cls, dumps: list[dict[str, Any]]) -> Self:
        """From a whole dump and those that extend it, in order."""
        gathered: dict[str, Any] = {
            "entries": tuple(_load_entry(entry) for dump in dumps for entry in dump["entries"]),
            "preamble": "".join(dump["preamble"] for dump in dumps),
            "recalled": frozenset(key for dump in dumps for key in dump["recalled"]),
        }
        return cls(**dumps[-1] | gathered)


def _dump_entry(entry: Entry) -> list[Any]:
    values = {f.name: value for f in fields(entry) if (value := getattr(entry, f.name)) != f.default}
    return [_NAMES[type(entry)], values]


def _load_entry(dump: list[Any]) -> Entry:
    kind, values = dump
    return _KINDS[kind](**{name: _tuples(value) for name, value in values.items()})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
