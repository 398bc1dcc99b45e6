"""What `trace=True` keeps for `ctxfold inspect`."""

from sqlalchemy import Connection

_STATEMENTS = (
    """CREATE TABLE ctxfold_traced_calls (
        id TEXT PRIMARY KEY, tenant TEXT NOT NULL, user_id TEXT NOT NULL, conversation TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL, since DOUBLE PRECISION NOT NULL, body TEXT NOT NULL)""",
    "CREATE INDEX ctxfold_traced_calls_conversation ON ctxfold_traced_calls (conversation, tenant, user_id, at)",
    "CREATE INDEX ctxfold_traced_calls_since ON ctxfold_traced_calls (since)",
    """CREATE TABLE ctxfold_traced_messages (
        tenant TEXT NOT NULL, user_id TEXT NOT NULL, key TEXT NOT NULL, used_at DOUBLE PRECISION NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (tenant, user_id, key))""",
    "CREATE INDEX ctxfold_traced_messages_used_at ON ctxfold_traced_messages (used_at)",
)


def apply(connection: Connection) -> None:
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement)
