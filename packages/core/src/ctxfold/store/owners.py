"""Who owns a tenant that is one person's, such as a proxy key with no team. Erasing that person takes the tenant."""

from sqlalchemy import Column, MetaData, Table, Text

from ctxfold.store.database import Database

owners = Table(
    "ctxfold_owners", MetaData(), Column("tenant", Text, primary_key=True), Column("owner", Text, primary_key=True)
)


def record(database: Database, tenant: str, owner: str) -> None:
    with database.transaction(urgent=True, atomic=False) as connection:
        connection.execute(database.insert_new(owners), {"tenant": tenant, "owner": owner})
