"""What past calls showed about a route or a user's pauses: a few numbers under a name."""

import json

from sqlalchemy import bindparam, select

from ctxfold.store.rows import ScopedRows, in_scope, table

experience = table("experience", "tenant user_id name", "used_at body")

_NAMED = in_scope(experience) & (experience.c.name == bindparam("of_name"))
_READ = select(experience.c.body).where(_NAMED)
_UPDATE = experience.update().where(_NAMED).values(body=bindparam("figures"), used_at=bindparam("now"))


class ExperienceRows(ScopedRows):
    def read(self, name: str) -> dict[str, float]:
        rows = self._database.run(_READ, {**self._mine, "of_name": name}).rows
        return dict(json.loads(rows[0][0])) if rows else {}

    def write(self, name: str, figures: dict[str, float], now: float) -> None:
        """The last writer wins: workers see the same routes, so any one's figures will do."""
        database, body = self._database, json.dumps(figures)
        if not database.run(_UPDATE, {**self._mine, "of_name": name, "figures": body, "now": now}).changed:
            database.run(database.insert_new(experience), {**self._owner, "name": name, "body": body, "used_at": now})
