"""Notes, the shelves that say whose they are, and their two indexes."""

from sqlalchemy import Connection

_STATEMENTS = (
    """CREATE TABLE ctxfold_shelves (
        number {serial}, tenant TEXT NOT NULL, user_id TEXT NOT NULL, private BOOLEAN NOT NULL, project TEXT NOT NULL,
        size INTEGER NOT NULL, length BIGINT NOT NULL, revision BIGINT NOT NULL,
        UNIQUE (tenant, user_id, private, project))""",
    """CREATE TABLE ctxfold_notes (
        number {serial}, shelf BIGINT NOT NULL, id TEXT NOT NULL, text TEXT NOT NULL, date TEXT NOT NULL,
        source TEXT NOT NULL, pinned BOOLEAN NOT NULL, replaces TEXT NOT NULL, terms TEXT NOT NULL,
        UNIQUE (shelf, id))""",
    # Partial, or PostgreSQL would scan it to find ids on a shelf that has outgrown its statistics.
    "CREATE INDEX ctxfold_notes_pinned ON ctxfold_notes (shelf) WHERE pinned",
    "CREATE INDEX ctxfold_notes_replacing ON ctxfold_notes (shelf) WHERE replaces > ''",
    """CREATE TABLE ctxfold_note_terms (
        shelf BIGINT NOT NULL, term TEXT {bytewise} NOT NULL, note BIGINT NOT NULL,
        PRIMARY KEY (shelf, term, note)) {clustered}""",
    """CREATE TABLE ctxfold_term_counts (
        shelf BIGINT NOT NULL, term TEXT {bytewise} NOT NULL, notes INTEGER NOT NULL,
        PRIMARY KEY (shelf, term)) {clustered}""",
    """CREATE TABLE ctxfold_note_vectors (
        note BIGINT NOT NULL REFERENCES ctxfold_notes ON DELETE CASCADE, model TEXT NOT NULL, vector {blob} NOT NULL,
        PRIMARY KEY (note, model))""",
)
_SQLITE = {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "bytewise": "", "clustered": "WITHOUT ROWID", "blob": "BLOB"}
_POSTGRESQL = {"serial": "BIGSERIAL PRIMARY KEY", "bytewise": 'COLLATE "C"', "clustered": "", "blob": "BYTEA"}


def apply(connection: Connection) -> None:
    words = _SQLITE if connection.dialect.name == "sqlite" else _POSTGRESQL
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement.format(**words))
