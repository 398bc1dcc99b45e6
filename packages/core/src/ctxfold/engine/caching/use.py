"""One call's dealings with the provider's prompt cache: its terms, the request's marks, and what usage teaches."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, count
from operator import is_not
from typing import Any

from ctxfold.caches import replace
from ctxfold.engine.caching.breakpoints import Placement
from ctxfold.engine.caching.experience import HIGHEST_RATIO, CallSpacing, Life, RouteRecord
from ctxfold.engine.runtime import Runtime
from ctxfold.history.layout.entries import Frame, Layout, Shown
from ctxfold.history.layout.journal import State
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Dialect, WireDialect
from ctxfold.providers.dialects.base import Control, Json, Marker, Native
from ctxfold.providers.dialects.model import Reply
from ctxfold.providers.dialects.tools import is_run_by_caller, name_of
from ctxfold.providers.dialects.usage import Billed
from ctxfold.providers.models import Model
from ctxfold.providers.prices import terms_for
from ctxfold.store import Scope
from ctxfold.view import Host, View

_UNDERCOUNT = 0.7  # Claude counts more tokens than we do, and a mark on too short a prefix costs nothing
_TELLING = 4_096  # a shorter prefix may be under a provider's minimum, so a miss on it says nothing
_SHARED_CHARACTERS = 4_000  # about the shortest prefix that is cached; a date or a name further on changes no key
_WHOLE = 0.95  # providers cache in steps, so this share of a prefix is a full hit


@dataclass
class CacheUse:
    runtime: Runtime
    transcript: Transcript
    dialect: Dialect[Any]
    host: Host
    model: Model
    before: State
    prefix: str
    """A digest of what precedes the messages."""
    now: float

    def __post_init__(self) -> None:
        settings, transcript = self.runtime.settings, self.transcript
        in_messages = (control for index in transcript.marked for control in transcript.messages[index].breakpoints)
        self._theirs = [*self.host.breakpoints, *in_messages]
        self._pause = self.now - (self.before.used_at or 0) if self.prefix == self.before.layout.prefix else None
        self._learns_own_ratio = False
        self._short = terms_for(settings, self.model)
        self._long = terms_for(settings, self.model, long_lived=True) if self.model.long_lifetime else None
        self._life = self._chosen_life() if settings.cache == "auto" and self._may_mark() else None

        self._ttl = self._chosen_ttl()
        self._record = self.runtime.route_record(self.host.model)
        self.terms = terms_for(settings, self.model, long_lived=self._ttl == "1h", hit_rate=self._record.hit_rate)
        if self._life == "none":
            self.terms = replace(self.terms, read=1.0, write=1.0)
        self.cold = self._pause is None or self._pause > self.terms.lifetime

    def ratio(self, size: int, budget: int, can_fetch: bool) -> float:
        """How many tokens the provider counts for each of ours, in a request whose whole history has that size.

        It differs with the language and the content, so what others sent is no ground for losing text.
        """
        if can_fetch:
            return self._record.ratio
        runtime, conversation = self.runtime, self.before.conversation
        self._learns_own_ratio = size * HIGHEST_RATIO > budget / 2  # before it matters, and not for every small chat
        if not (self._learns_own_ratio and conversation):
            return 1.0
        return runtime.experience.of(RouteRecord, runtime.database, runtime.scope, self.host.model + conversation).ratio

    def asking(self, view: View[Native], layout: Layout, anchors: Sequence[int], overhead: int) -> View[Native]:
        """The view with the breakpoints or the key that its provider needs.

        `anchors` are the view's last messages before something that will be rewritten, and `overhead` is the size
        of the system prompt and tools outside the messages.
        """
        transcript, least = self.transcript, (self.model.min_cached or 0) * _UNDERCOUNT
        takes_key = self.model.takes_cache_key and "prompt_cache_key" in self.host.takes_options
        if takes_key and self.runtime.settings.cache == "auto" and view.report.tokens_after >= least:
            return replace(view, options={"prompt_cache_key": self._key(self._prompt_size(overhead) >= least)})
        if not (self._life and (mark := self._marker())) or view.report.tokens_after < least:
            return view
        self._note_spacing(layout, view.report.tokens_after)
        if self._life == "none":
            return view
        system = self._prompt_size(overhead) >= least and not self.host.breakpoints
        # A fold that must shorten the summaries too still leaves the opening alone.
        anchors = (*anchors, *(step.start - 1 for step in transcript.steps[:1]))
        if system and not self.host.system and transcript.prompt_end:
            anchors = (*anchors, transcript.prompt_end - 1)
        control = self._control()
        placement = Placement(
            transcript, self.dialect, mark, control, self._theirs, "cache_control" in self.host.takes_options
        )
        marked = placement.on(view.messages, anchors, system and bool(self.host.system))
        return replace(
            view,
            messages=marked.messages,
            system_breakpoint=control if marked.on_system else None,
            options={"cache_control": dict(control)} if marked.on_request else {},
        )

    def learner(self, state: State, size: int, budget: int, tools: Sequence[Json]) -> Callable[[Reply, Billed], None]:
        """What takes the reply to a view of that size, which offered those tools."""
        layout = state.layout
        is_telling = not self.cold and self._life != "none" and layout.folds == self.before.layout.folds
        expected = self._reused(layout, size) if is_telling else 0
        # In a small request, the provider's fixed overhead would pass for a ratio.
        calibrates = size >= min(budget, self.runtime.settings.budget) / 5

        def learn(reply: Reply, billed: Billed) -> None:
            runtime, usage, model = self.runtime, billed.usage, self.host.model
            if billed.is_sum or not (usage.input and size and self._is_one_round(reply, tools)):
                return

            def change(record: RouteRecord) -> RouteRecord:
                if expected >= _TELLING:
                    record = record.hit(min(usage.cache_read / usage.input * size / expected / _WHOLE, 1.0))
                return record.counted(size, usage.input) if calibrates and not self._shows_files(layout) else record

            revise = partial(runtime.experience.revise, RouteRecord, runtime.database)
            revise(Scope(runtime.scope.tenant), model, change, runtime.settings.clock())
            if self._learns_own_ratio and state.conversation:
                revise(runtime.scope, model + state.conversation, change, runtime.settings.clock())

        return learn

    def _key(self, is_shared: bool) -> str:
        """Requests with one key meet in one cache. Where the tools and system prompt are long enough to be cached, all
        of a tenant's conversations that start with them share it. Otherwise each has its own, to spread the load."""
        transcript = self.transcript
        if not is_shared:
            return f"ctxfold-{transcript.hashes[min(transcript.prompt_end, len(transcript.hashes) - 1)][:24]}"
        system = (self.host.system + transcript.system_text())[:_SHARED_CHARACTERS]
        start = "\n".join([self.runtime.scope.tenant, *map(str, map(name_of, self.host.tools)), system])
        return f"ctxfold-{hashlib.sha256(start.encode(errors='replace')).hexdigest()[:24]}"

    def _prompt_size(self, overhead: int) -> int:
        return overhead + sum(message.tokens for message in self.transcript.messages[: self.transcript.prompt_end])

    def _is_one_round(self, reply: Reply, tools: Sequence[Json]) -> bool:
        """Only then is the input count the size of the view. A tool that the provider runs adds its own rounds."""
        dialect = self.dialect
        if any(dialect.read(message).opaque for message in reply.messages):
            return False
        would_show = bool(reply.messages) and isinstance(dialect, WireDialect) and dialect.shows_server_calls
        return would_show or all(map(is_run_by_caller, tools))

    def _shows_files(self, layout: Layout) -> bool:
        """A file's size is our guess, so the provider's count says nothing of how it counts text."""
        shown = (self.transcript.messages[one.index] for one in layout.entries if isinstance(one, Shown | Frame))
        held = (part for one in shown for part in (one.opaque, *(result.attached for result in one.results)))
        return any(block.nature == "file" for part in held for block in part)

    def _may_mark(self) -> bool:
        """A request with tools starts or goes on with a loop. One without is a chat only once it has been continued:
        earlier replies in it could be examples."""
        if self.runtime.settings.observe or not self._marker():
            return False
        has_loop = self.host.tools or any(step.exchanges for step in self.transcript.steps[-1:])
        is_continued = bool(self.transcript.steps) and self.before.layout.position > 0
        return is_continued or (bool(has_loop) and not self.host.forces_tool)

    def _marker(self) -> Marker | None:
        if self.model.cache != "breakpoints":
            return None
        return self.host.mark or (self.dialect.marked if isinstance(self.dialect, WireDialect) else None)

    def _chosen_life(self) -> Life:
        if self._theirs:
            return "short"  # ours are copies of the caller's
        runtime = self.runtime
        spacing = runtime.experience.of(CallSpacing, runtime.database, runtime.scope, self.host.model)
        life = spacing.cheapest(self._short, self._long)
        is_in_a_run = self.transcript.steps and self._pause is not None and self._pause <= self._short.lifetime
        return "short" if life == "none" and is_in_a_run else life

    def _chosen_ttl(self) -> str:
        """Of the caller's own, the shortest: longer ones must come first, so that is the one at the end."""
        if self._theirs:
            return min((control.get("ttl") or "5m" for control in self._theirs), key="1h".__eq__)
        return "1h" if self._life == "long" else "5m"

    def _control(self) -> Control:
        return {"type": "ephemeral"} if self._ttl == "5m" else {"type": "ephemeral", "ttl": self._ttl}

    def _reused(self, layout: Layout, size: int) -> int:
        """How much of the view the last request held, if no fold came between."""
        changed = compress(count(), map(is_not, self.before.layout.entries, layout.entries))
        new = layout.entries[next(changed, len(self.before.layout.entries)) :]
        return size - sum(entry.size(self.transcript) for entry in new)

    def _note_spacing(self, layout: Layout, size: int) -> None:
        pause, is_folded = self._pause, layout.folds != self.before.layout.folds
        if self._theirs or (self.transcript.steps and layout.position == self.before.layout.position):
            return
        short = long = 0
        if pause is not None and self.transcript.steps:
            if pause <= self._short.lifetime:
                short = 0 if is_folded else self._reused(layout, size)
            elif self._long and pause <= self._long.lifetime:
                long = size if is_folded else self._reused(layout, size)
        runtime = self.runtime
        change = partial(CallSpacing.after, fresh=size - short - long, within_short=short, within_long=long)
        runtime.experience.revise(CallSpacing, runtime.database, runtime.scope, self.host.model, change, self.now)
