"""Decides whether a catalogue is deferred, and which tools are offered all the same. Once made, the choice holds."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple
from weakref import ref

from ctxfold.caches import Cache
from ctxfold.engine.toolset import MOST_TOOLS
from ctxfold.engine.toolset.catalogue import Catalogue
from ctxfold.engine.toolset.deferral import Deferral
from ctxfold.forks import Lock
from ctxfold.history.actions.context_tools import CALL
from ctxfold.history.layout.entries import Layout
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Json
from ctxfold.settings import Settings

_MOST_TOKENS = 10_000
_READY_SHARE = 0.09  # of the catalogue's tokens
_LEAST_READY, _MOST_READY = 1_500, 12_000  # tokens
_MOST_READY_TOOLS = 64
_SIZE_PENALTY = 0.25  # an exponent: two small tools that fit fairly well beat one large one
_RECENT_STEPS = 50


class _Offer(NamedTuple):
    catalogue: ref[Catalogue]
    """Weak, since the cache of catalogues accounts for them."""
    fingerprint: int
    agreed: frozenset[int] | None = None
    """If the same history came with other catalogues too: the fingerprints of the tools that all of them had."""


# By the hash of a history, for the tool call that follows it: whoever runs that call is not handed the tools.
_offered: Cache[str, _Offer] = Cache(most=20_000)
_lock = Lock()


@dataclass(frozen=True)
class DeferralPlan:
    catalogue: Catalogue
    transcript: Transcript
    system: str
    settings: Settings
    provider_search: Json | None
    too_many: bool
    """The provider would refuse the whole catalogue."""

    def following(self, layout: Layout) -> Deferral | None:
        """For the call after the one that sent `layout`."""
        transcript, held = self.transcript, self.held_by(layout)
        _note_offer(transcript.hashes[-1], self.catalogue)
        # Other tools, as after a handover to another agent, have changed the index, and with it the prefix.
        is_other = layout.tool_choice and layout.tool_choice.catalogue != self.catalogue.digest
        if not (layout.position and transcript.steps) or is_other or (self.too_many and not held):
            return self._chosen()
        if held is None:
            return None
        # A host that does not translate calls leaves them in its history. Those tools then have to be offered.
        new = transcript.steps[max(transcript.step_number(layout.position) - 1, 0) :]
        calls = (held.for_host(one.call) for step in new for one in step.exchanges if one.call.name == CALL)
        return replace(held, ready=held.ready | {call.name for call in calls if held.defers(call.name)})

    def at_fold(self, held: Deferral | None) -> Deferral | None:
        """New settings take effect here."""
        return held if held and self._is_wanted else self._chosen()

    def held_by(self, layout: Layout) -> Deferral | None:
        if (choice := layout.tool_choice) is None:
            return None
        return Deferral(self.catalogue, choice.ready, self.provider_search if choice.by_provider else None)

    @property
    def _is_wanted(self) -> bool:
        wish = self.settings.defer_tools
        return wish is True or (wish == "auto" and (self.too_many or _is_large(self.catalogue)))

    def _chosen(self) -> Deferral | None:
        if not self._is_wanted:
            return None
        ready = _ready_tools(self.catalogue, self.transcript, self.system, self.settings)
        defers_any = len(ready) < len(self.catalogue.definitions)
        return Deferral(self.catalogue, ready, self.provider_search) if defers_any else None


def last_offered(hashes: Sequence[str], *, to_one_person: bool = False) -> Catalogue | None:
    """The catalogue of the latest call in a history that this process has served.

    Callers with no name may have the same history and tools of their own, so they get only those that all had.
    """
    offer = next(filter(None, map(_offered.get, reversed(hashes))), None)
    if not (offer and (catalogue := offer.catalogue())):
        return None
    if to_one_person or offer.agreed is None:
        return catalogue
    return Catalogue(tool for tool in catalogue.definitions.values() if tool.fingerprint in offer.agreed)


def _note_offer(key: str, catalogue: Catalogue) -> None:
    with _lock:
        earlier = _offered.get(key)
        agreed = earlier.agreed if earlier else None
        if earlier and earlier.fingerprint != catalogue.fingerprint:
            had = _fingerprints(earlier.catalogue()) if agreed is None else agreed
            agreed = had & _fingerprints(catalogue)
        _offered.put(key, _Offer(ref(catalogue), catalogue.fingerprint, agreed), 300 + 100 * len(agreed or ()))


def _fingerprints(catalogue: Catalogue | None) -> frozenset[int]:
    return frozenset(tool.fingerprint for tool in catalogue.definitions.values()) if catalogue else frozenset()


def always_offered(names: Iterable[str], settings: Settings) -> set[str]:
    return {name for name in names if any(fnmatchcase(name, pattern) for pattern in settings.always_tools)}


def _is_large(catalogue: Catalogue) -> bool:
    return len(catalogue.definitions) > MOST_TOOLS and catalogue.tokens > _MOST_TOKENS


def _ready_tools(catalogue: Catalogue, transcript: Transcript, system: str, settings: Settings) -> frozenset[str]:
    """Those that the agent is sure to need, then those that best fit what the user asks."""
    tools = catalogue.definitions
    ready = always_offered(tools, settings)
    ready |= tools.keys() & {one.call.name for step in transcript.steps[-_RECENT_STEPS:] for one in step.exchanges}
    # Beside MCP tools, the few that have no server are the agent's own, such as its shell.
    own = {name for name, tool in tools.items() if not tool.server}
    instructed = tools.keys() & {word.rstrip(".") for word in re.findall(r"[\w.-]+", system)}
    ready.update(*(names for names in (own, instructed) if len(names) <= MOST_TOOLS and len(names) < len(tools)))

    scores = catalogue.scores(_requests(transcript))
    room = min(max(catalogue.tokens * _READY_SHARE, _LEAST_READY), _MOST_READY)
    for tool in sorted(scores, key=lambda tool: -scores[tool] / tool.tokens**_SIZE_PENALTY):
        if tool.name not in ready and tool.tokens <= room and len(ready) < _MOST_READY_TOOLS:
            ready.add(tool.name)
            room -= tool.tokens
    return frozenset(ready)


def _requests(transcript: Transcript) -> str:
    said = [message.text for index, message in enumerate(transcript.messages) if transcript.is_speech(index)]
    return "\n".join(said if len(said) <= 3 else [said[0], *said[-2:]])
