"""Stores the rounds behind a visible reply, and puts them back when a history holds that reply."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import islice, takewhile
from typing import Any, NamedTuple

from ctxfold.actions.context_tools import TOOLS
from ctxfold.dialects import Json, Message, named
from ctxfold.dialects.base import as_json
from ctxfold.engine.runtime import Runtime
from ctxfold.store.rounds import RoundHead, Rounds


class Visible(NamedTuple):
    """What a client keeps of a reply, however it splits the text, rewrites arguments or drops reasoning."""

    calls: tuple[str, ...]
    text: str

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Visible":
        said = [message for message in messages if message.role == "assistant"]
        calls = sorted(call.id for message in said for call in message.calls if call.name not in TOOLS)
        return cls(tuple(calls), "".join(word for message in said for word in message.text.split()))

    def key(self, history_hash: str) -> str:
        return _hash(history_hash, self.calls or self.text)


class HiddenRounds:
    """For one request. `history` is the client's own, which holds no hidden round."""

    def __init__(self, runtime: Runtime, history: list[Any], dialect: str) -> None:
        self._runtime = runtime
        self._history = history
        self._dialect = named(dialect)
        self._rounds = Rounds(runtime.database, runtime.scope)
        self._transcript = transcript = runtime.session(history, self._dialect).transcript
        first = next((step.start for step in transcript.steps if step.start), None)
        self._conversation = self._key_at(first) if first else None
        self._heads: list[RoundHead] = []

    def restored(self) -> list[Any]:
        """The history as the provider has seen it: the client's own list if there is nothing to put back."""
        history = self._history
        self._heads = self._rounds.heads(self._conversation) if self._conversation else []
        places = {head.position for head in self._heads if head.position < len(history)}
        keys = {self._key_at(place) for place in places}
        heads = sorted((head for head in self._heads if head.key in keys), key=lambda head: head.position)
        if not heads:
            return history
        claim = {heads[-1].key, *(head.key for head in heads if not head.owned)}
        bodies = self._rounds.use([head.key for head in heads], claim=claim, now=self._runtime.settings.clock())
        whole = list(history)
        for head in reversed(heads):
            if head.key in bodies:
                self._put_back(whole, head.position, bodies[head.key])
        return whole

    @property
    def may_hold_an_attempt(self) -> bool:
        """Whether the store could have rounds from an earlier reply to this same history."""
        return self._conversation is None or any(head.position == len(self._history) for head in self._heads)

    def bind(self, hidden: list[Json], reply: list[Json], answers: Mapping[str, str], *, typed: bool = False) -> None:
        """`reply` is the last upstream reply, and `answers` are ours to the calls that it mixed with the client's.

        Of a `typed` reply, the client gets none of the hidden rounds' text.
        """
        visible = Visible.of([self._dialect.read(message) for message in (reply if typed else (*hidden, *reply))])
        key = visible.key(self._transcript.hashes[-1])
        if hidden or answers:
            body = {"hidden": hidden, "reply": reply, "answers": answers, "text": _hash(visible.text)}
            head = RoundHead(key, len(self._history))
            self._rounds.put(self._conversation or key, head, body, self._runtime.settings.clock())
        elif self.may_hold_an_attempt:
            self._rounds.discard(key)  # an earlier attempt that read the same must not pass for this one

    def _put_back(self, whole: list[Any], start: int, body: Json) -> None:
        shown = self._reply_at(start)
        end, text = start + len(shown), Visible.of(shown).text
        if text and _hash(text) != body["text"]:
            return  # the client or a guardrail has changed the words, and the old ones must not come back
        if body["answers"]:
            if end == len(whole):
                return
            whole[end : end + 1] = self._dialect.answered_before(body["answers"], as_json(whole[end]))
        reply = self._dialect.as_client_holds(body["reply"], [as_json(message) for message in whole[start:end]])
        whole[start:end] = [*body["hidden"], *reply]

    def _reply_at(self, start: int) -> list[Message]:
        following = islice(self._transcript.messages, start, None)
        return list(takewhile(_is_the_providers, following))

    def _key_at(self, start: int) -> str | None:
        reply = self._reply_at(start)
        return Visible.of(reply).key(self._transcript.hashes[start - 1]) if reply else None


class ServerContinuation(NamedTuple):
    """How to continue a response that the provider holds, where the client's idea of it is not enough."""

    response_id: str
    """The last round's. A stream has to keep the id that it opened with."""
    answers: dict[str, str]
    """Ours, which the provider awaits beside the client's."""

    def keep(self, runtime: Runtime, shown_id: str) -> None:
        key = _hash(runtime.scope.tenant, runtime.scope.user, shown_id)
        Rounds(runtime.database, runtime.scope).put(key, RoundHead(key, 0), self, runtime.settings.clock())

    @classmethod
    def of(cls, runtime: Runtime, shown_id: str) -> "ServerContinuation | None":
        key = _hash(runtime.scope.tenant, runtime.scope.user, shown_id)
        found = Rounds(runtime.database, runtime.scope).use([key], claim=[key], now=runtime.settings.clock())
        return cls(*found[key]) if found else None


def _is_the_providers(message: Message) -> bool:
    """A reply can hold the result of a search that the provider ran, which answers no call of the client's."""
    return message.role == "assistant" or (message.role == "tool" and not any(one.call_id for one in message.results))


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
