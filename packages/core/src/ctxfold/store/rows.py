"""How queries name a table, and the rows in it that are one tenant's and user's."""

from typing import Any

from sqlalchemy import Column, ColumnElement, Delete, MetaData, Table, bindparam
from sqlalchemy.types import TypeEngine

from ctxfold.store.database import Database, Scope


def table(name: str, key: str, others: str = "", **converted: type[TypeEngine[Any]]) -> Table:
    """Only the migrations define a column's type. Give one here where a value that is read needs converting."""
    keys = key.split()
    columns = (Column(one, converted.get(one), primary_key=one in keys) for one in (*keys, *others.split()))
    return Table(f"ctxfold_{name}", MetaData(), *columns)


def in_scope(rows: Table) -> ColumnElement[bool]:
    """The condition whose parameters are `scope_values`."""
    return (rows.c.tenant == bindparam("of_tenant")) & (rows.c.user_id == bindparam("of_user"))


def scope_values(scope: Scope) -> dict[str, str]:
    return {"of_tenant": scope.tenant, "of_user": scope.user}


def delete_by_key(rows: Table) -> Delete:
    """To run once for each row. Given a list of keys instead, PostgreSQL may scan all that their owner has."""
    return rows.delete().where(*(column == bindparam(column.name) for column in rows.primary_key))


class ScopedRows:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._database = database
        self._mine = scope_values(scope)
        self._owner = {"tenant": scope.tenant, "user_id": scope.user}
        """The same as the columns of a new row."""
