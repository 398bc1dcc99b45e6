"""Tool rounds that a proxy ran without its client seeing them."""

from sqlalchemy import Connection

_STATEMENTS = (
    """CREATE TABLE ctxfold_rounds (
        key TEXT PRIMARY KEY, tenant TEXT NOT NULL, user_id TEXT NOT NULL, conversation TEXT NOT NULL,
        position INTEGER NOT NULL, owned BOOLEAN NOT NULL, used_at DOUBLE PRECISION NOT NULL, body TEXT NOT NULL)""",
    "CREATE INDEX ctxfold_rounds_conversation ON ctxfold_rounds (conversation)",
)


def apply(connection: Connection) -> None:
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement)
