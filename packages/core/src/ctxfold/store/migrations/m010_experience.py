"""What past calls showed about each route, and about each user's pauses."""

from sqlalchemy import Connection


def apply(connection: Connection) -> None:
    connection.exec_driver_sql(
        "CREATE TABLE ctxfold_experience (tenant TEXT NOT NULL, user_id TEXT NOT NULL, name TEXT NOT NULL,"
        " used_at DOUBLE PRECISION NOT NULL, body TEXT NOT NULL, PRIMARY KEY (tenant, user_id, name))"
    )
