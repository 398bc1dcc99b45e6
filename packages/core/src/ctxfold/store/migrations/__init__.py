"""Numbered migrations: each `mNNN_name.py` has an `apply(connection)`, and is never edited once released."""

import pkgutil
from importlib import import_module

from sqlalchemy import Connection, Engine, inspect, text

from ctxfold.errors import StoreError

_ADVISORY_LOCK = 0x637478666F6C64  # "ctxfold"


def known() -> dict[int, str]:
    return {int(module.name[1:4]): module.name for module in pkgutil.iter_modules(__path__)}


def applied(connection: Connection) -> set[int]:
    if not inspect(connection).has_table("ctxfold_schema"):
        return set()
    return set(connection.scalars(text("SELECT version FROM ctxfold_schema")))


def migrate(engine: Engine) -> None:
    """Bring a store up to date, in one transaction that one process runs at a time."""
    migrations = known()
    with engine.begin() as connection:
        versions = applied(connection)
    if max(versions, default=0) > max(migrations):
        raise StoreError(f"The store has schema version {max(versions)}, from a newer ctxfold: upgrade ctxfold")
    if versions >= migrations.keys():
        return
    with engine.begin() as connection:
        sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql("BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS ctxfold_schema (version INTEGER PRIMARY KEY)")
        for version in sorted(migrations.keys() - applied(connection)):
            import_module(f"{__name__}.{migrations[version]}").apply(connection)
            connection.execute(text("INSERT INTO ctxfold_schema VALUES (:version)"), {"version": version})
