"""Decisions about conversations, and originals that no history holds."""

from sqlalchemy import Connection

_STATEMENTS = (
    """CREATE TABLE ctxfold_decisions (
        key TEXT NOT NULL, revision INTEGER NOT NULL, tenant TEXT NOT NULL, user_id TEXT NOT NULL,
        conversation TEXT NOT NULL, position INTEGER NOT NULL, used_at DOUBLE PRECISION NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (key, revision))""",
    "CREATE INDEX ctxfold_decisions_conversation ON ctxfold_decisions (conversation, position)",
    """CREATE TABLE ctxfold_originals (
        tenant TEXT NOT NULL, user_id TEXT NOT NULL, ref TEXT NOT NULL,
        used_at DOUBLE PRECISION NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (tenant, user_id, ref))""",
)


def apply(connection: Connection) -> None:
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement)
