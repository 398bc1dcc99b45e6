"""What past calls showed about a route or a user's pauses: a few numbers under a name."""

import json

from sqlalchemy import Column, ColumnElement, Double, MetaData, Table, Text, select

from ctxfold.store.database import Database, Scope

experience = Table(
    "ctxfold_experience",
    MetaData(),
    Column("tenant", Text, primary_key=True),
    Column("user_id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("used_at", Double),
    Column("body", Text),
)


def read(database: Database, scope: Scope, name: str) -> dict[str, float]:
    with database.transaction(urgent=True, atomic=False) as connection:
        return dict(json.loads(connection.scalar(select(experience.c.body).where(_is(scope, name))) or "{}"))


def write(database: Database, scope: Scope, name: str, figures: dict[str, float], now: float) -> None:
    """The last writer wins: workers see the same routes, so any one's figures will do."""
    values = {"body": json.dumps(figures), "used_at": now}
    with database.transaction(urgent=True, atomic=False) as connection:
        if not connection.execute(experience.update().where(_is(scope, name)).values(values)).rowcount:
            key = {"tenant": scope.tenant, "user_id": scope.user, "name": name}
            connection.execute(database.insert_new(experience), key | values)


def _is(scope: Scope, name: str) -> ColumnElement[bool]:
    c = experience.c
    return (c.tenant == scope.tenant) & (c.user_id == scope.user) & (c.name == name)
