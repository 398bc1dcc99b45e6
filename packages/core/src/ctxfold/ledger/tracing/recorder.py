"""Stores a call's rows as what changed since the conversation's last call.

Such a chain starts afresh every hour and expires whole, by its start, so no text outlives the retention period.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection

from ctxfold.caches import Cache, weigh
from ctxfold.ledger.tracing.rows import Capture, Row, TracedMessage, keys
from ctxfold.store.figures import CallRow
from ctxfold.store.traces import TraceBook

_CHAIN_SECONDS = 3_600


class _Chain(NamedTuple):
    since: float
    last_id: str
    rows: Sequence[Row]
    stored: set[str]
    weight: int = 0


# Only ever an optimisation: a chain is followed only if the store still has its last call. The writer's lock guards it.
_chains: Cache[tuple[str, str, str], _Chain] = Cache()


@dataclass
class Recorder:
    capture: Capture
    reply: Sequence[Any] = ()
    _body: dict[str, Any] = field(default_factory=dict)

    def record(self, connection: Connection, line: CallRow, *, again: bool) -> None:
        """`again` adds the reply and the usage to a call that is stored."""
        book, reply = TraceBook(connection), self.capture.read(self.reply)
        facts = {
            **self.capture.figures(),
            "model": line.model,
            "reply": keys(reply),
            "round": bool(line.retrievals),
            "usage": [line.input, line.cache_read, line.output] if line.measured else None,
        }
        book.keep(line, _dumped(reply))
        if again:
            book.update(line.id, self._body | facts)
            return
        name, rows = (line.tenant, line.user_id, line.conversation), self.capture.rows()
        chain = _chains.get(name)
        if not (chain and 0 <= line.at - chain.since < _CHAIN_SECONDS and book.has(chain.last_id)):
            chain = _Chain(line.at, "", (), set())
        changed = changes(chain.rows, rows)
        used = (one for row in changed.values() for one in (*row.history, *row.view))
        new = _dumped(one for one in used if one.key not in chain.stored)
        book.keep(line, new)
        dumps = [[at, row.number, keys(row.history), keys(row.view), row.reasons] for at, row in changed.items()]
        self._body = {"parent": chain.last_id, "length": len(rows), "rows": dumps}
        book.add(line, chain.since, self._body | facts)
        chain.stored.update(new)
        replaced = [row for at, row in enumerate(chain.rows) if at in changed or at >= len(rows)]
        weight = chain.weight + sum(map(weigh, changed.values())) - sum(map(weigh, replaced))
        _chains.put(name, chain._replace(last_id=line.id, rows=rows, weight=weight), weight)


def changes(old: Sequence[Row], new: Sequence[Row]) -> dict[int, Row]:
    return {at: row for at, row in enumerate(new) if at >= len(old) or old[at] != row}


def _dumped(messages: Iterable[TracedMessage]) -> dict[str, str]:
    return {one.key: json.dumps(one[1:], separators=(",", ":")) for one in messages}
