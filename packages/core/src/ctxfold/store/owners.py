"""Who owns a tenant that is one person's, such as a proxy key with no team. Erasing that person takes the tenant."""

from ctxfold.store.database import Database
from ctxfold.store.rows import table

owners = table("owners", "tenant owner")


def record(database: Database, tenant: str, owner: str) -> None:
    with database.transaction(urgent=True, atomic=False) as connection:
        connection.execute(database.insert_new(owners), {"tenant": tenant, "owner": owner})
