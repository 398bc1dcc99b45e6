"""Rows that say what was sent for a history. Their bodies never change: a correction is a new revision."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, bindparam, select

from ctxfold.store.rows import ScopedRows, in_scope, table

decisions = table("decisions", "key revision", "tenant user_id conversation position used_at body")

OPENING = "opening:"  # starts the `conversation` of a first call's row, which no conversation owns yet

_PACKED = "zlib:"
_WORTH_PACKING = 4_000  # characters
_c = decisions.c
_MINE = in_scope(decisions)
_HEAD = (_c.key, _c.revision, _c.conversation, _c.position, _c.used_at)
_BETWEEN = select(_c.key, _c.revision, _c.body).where(
    _MINE, _c.conversation == bindparam("of_conversation"), _c.position.between(bindparam("low"), bindparam("high"))
)
_TOUCH = decisions.update().where(_MINE, _c.key == bindparam("of_key")).values(used_at=bindparam("now"))


@lru_cache(maxsize=128)
def _heads_under(count: int) -> ClauseElement:
    """One statement for each number of keys, since a list parameter is expanded anew on every call."""
    return select(*_HEAD).where(_MINE, _c.key.in_([bindparam(f"key{place}") for place in range(count)]))


def _packed(body: Any) -> str:
    text = json.dumps(body)
    return text if len(text) < _WORTH_PACKING else _PACKED + b64encode(zlib.compress(text.encode(), 1)).decode()


def _unpacked(text: str) -> Any:
    """Raises ValueError if the row is damaged."""
    try:
        return json.loads(zlib.decompress(b64decode(text[len(_PACKED) :])) if text.startswith(_PACKED) else text)
    except zlib.error as error:
        raise ValueError("a damaged decision") from error


class Head(NamedTuple):
    """A row without its body. `position` is the number of messages that it covers."""

    key: str
    revision: int
    conversation: str
    position: int
    used_at: float


class Decisions(ScopedRows):
    def newest(self, keys: Sequence[str]) -> Head | None:
        """The latest revision under the last of the keys that has one. Of two for a position, the shorter counts."""
        values = {f"key{place}": key for place, key in enumerate(keys)}
        heads = map(Head._make, self._database.run(_heads_under(len(keys)), self._mine | values).rows)
        # SQLite would take longer to set up its sorter than to find the rows.
        return max(heads, key=lambda head: (head.position, -len(head.key), head.revision), default=None)

    def bodies(self, conversation: str, low: int, high: int) -> dict[tuple[str, int], Any]:
        """The bodies between two positions, by key and revision."""
        values = {**self._mine, "of_conversation": conversation, "low": low, "high": high}
        rows = self._database.run(_BETWEEN, values).rows
        return {(key, revision): _unpacked(body) for key, revision, body in rows}

    def add(self, head: Head, body: Any) -> bool:
        """False if another writer was first."""
        row = {**head._asdict(), **self._owner, "body": _packed(body)}
        return self._database.run(self._database.insert_new(decisions), row).changed == 1

    def touch(self, key: str, now: float) -> None:
        self._database.run(_TOUCH, {**self._mine, "of_key": key, "now": now})
