"""Chat histories, for hosts that keep none of their own."""

from sqlalchemy import Connection


def apply(connection: Connection) -> None:
    serial = "INTEGER PRIMARY KEY AUTOINCREMENT" if connection.dialect.name == "sqlite" else "BIGSERIAL PRIMARY KEY"
    connection.exec_driver_sql(
        f"""CREATE TABLE ctxfold_chats (
            number {serial}, tenant TEXT NOT NULL, user_id TEXT NOT NULL, session TEXT NOT NULL,
            size INTEGER NOT NULL, messages TEXT NOT NULL)"""
    )
    connection.exec_driver_sql("CREATE INDEX ctxfold_chats_session ON ctxfold_chats (tenant, user_id, session, number)")
