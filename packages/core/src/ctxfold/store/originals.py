"""Originals that no history holds: shell output, and results sent on top of a server-side history."""

import hashlib
import json
import re
from collections.abc import Iterable

from sqlalchemy import bindparam, select

from ctxfold.errors import StoreError
from ctxfold.store.database import Scope
from ctxfold.store.rows import ScopedRows, in_scope, scope_values, table

originals = table("originals", "tenant user_id ref", "used_at body")

REF = re.compile(r"o[0-9a-f]{12}")

_c = originals.c
_BODY = select(_c.body).where(in_scope(originals), _c.ref == bindparam("of_ref"))
_RENEW = originals.update().where(in_scope(originals), _c.ref.in_(bindparam("refs", expanding=True)))


def ref_of(text: str) -> str:
    return "o" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


class Originals(ScopedRows):
    def keep(self, text: str, now: float) -> str:
        ref = ref_of(text)
        # JSON, because PostgreSQL refuses NUL and neither database takes lone surrogates.
        row = {**self._owner, "ref": ref, "body": json.dumps(text), "used_at": now}
        with self._database.transaction(urgent=True) as connection:
            if not connection.execute(self._database.insert_new(originals), row).rowcount:
                connection.execute(_RENEW, {**self._mine, "refs": [ref], "used_at": now})
        return ref

    def get(self, ref: str) -> str | None:
        if not REF.fullmatch(ref):
            return None
        database, values = self._database, {**self._mine, "of_ref": ref}
        try:
            rows = database.run(_BODY, values, urgent=False).rows
        except StoreError:
            if not (database.path and database.path.exists()):
                raise
            rows = database.peek(_BODY, values)
        return str(json.loads(rows[0][0])) if rows else None

    def renew_mentioned(self, results: Iterable[str], now: float) -> None:
        """Keep alive the originals that the results of a conversation in use still mention.

        `ctxfold run` knows no tenant, so its originals are renewed for whoever was shown their reference.
        """
        if refs := {ref for text in results if "ctxfold show" in text for ref in REF.findall(text)}:
            with self._database.transaction(urgent=True) as connection:
                for owner in (self._mine, scope_values(Scope())):
                    connection.execute(_RENEW, {**owner, "refs": list(refs), "used_at": now})
