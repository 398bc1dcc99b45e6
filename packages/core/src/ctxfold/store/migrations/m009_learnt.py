"""What was learnt from conversations, and its index."""

from sqlalchemy import Connection

_STATEMENTS = (
    """CREATE TABLE ctxfold_learnt (
        number {serial}, tenant TEXT NOT NULL, user_id TEXT NOT NULL, project TEXT NOT NULL, id TEXT NOT NULL,
        kind TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, used_at DOUBLE PRECISION NOT NULL, source TEXT NOT NULL,
        body TEXT NOT NULL, terms TEXT NOT NULL, UNIQUE (tenant, user_id, id, project))""",
    "CREATE INDEX ctxfold_learnt_newest ON ctxfold_learnt (tenant, user_id, project, kind, at)",
    "CREATE INDEX ctxfold_learnt_used ON ctxfold_learnt (used_at)",
    """CREATE TABLE ctxfold_learnt_terms (
        tenant TEXT NOT NULL, user_id TEXT NOT NULL, term TEXT {bytewise} NOT NULL, item BIGINT NOT NULL,
        PRIMARY KEY (tenant, user_id, term, item)) {clustered}""",
)
_SQLITE = {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "bytewise": "", "clustered": "WITHOUT ROWID"}
_POSTGRESQL = {"serial": "BIGSERIAL PRIMARY KEY", "bytewise": 'COLLATE "C"', "clustered": ""}


def apply(connection: Connection) -> None:
    words = _SQLITE if connection.dialect.name == "sqlite" else _POSTGRESQL
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement.format(**words))
