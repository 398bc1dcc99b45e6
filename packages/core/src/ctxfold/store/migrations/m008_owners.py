"""Who owns a tenant that is one person's."""

from sqlalchemy import Connection


def apply(connection: Connection) -> None:
    connection.exec_driver_sql(
        "CREATE TABLE ctxfold_owners (tenant TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (tenant, owner))"
    )
