"""Finds what a tenant, a key or a person has in the store, and erases it.

Every table with a `tenant` and a `user_id` column is covered, as the store itself lists them, so none can be forgotten.
"""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote

from sqlalchemy import ColumnElement, Connection, MetaData, Table, func, select

from ctxfold.store import ledger, notes, rows
from ctxfold.store.database import Database, Scope
from ctxfold.store.decisions import OPENING

# The proxy's tenants. In a team a user is OWNER or OWNER/END_USER, with the owner quoted; elsewhere, the end user.
TEAM, KEY, USER = "team:", "key:", "user:"

_AUTHENTICATED = "auth:"  # on LangGraph Server, followed by the same two names as in a team
_PREFIX = "ctxfold_"
_LABELS = {
    "rounds": "hidden rounds",
    "experience": "route records",
    "calls": "ledger rows",
    "totals": "ledger totals",
    "outputs": "ledger totals",
}
_USERS_PER_STATEMENT = 500

owners = rows.table("owners", "tenant owner")


@dataclass(frozen=True)
class Erasure:
    """Whose data to erase. Each name that is given narrows it."""

    tenant: str | None = None
    user: str | None = None
    """A user, the owner of a key, or an end user."""
    key: str | None = None
    """A proxy key, or its SHA-256."""

    @property
    def key_hash(self) -> str | None:
        if self.key is None or re.fullmatch("[0-9a-f]{64}", self.key):
            return self.key
        return hashlib.sha256(self.key.encode()).hexdigest()

    def takes_whole(self, tenant: str, owned: set[str]) -> bool:
        """`owned` are the tenants that the user is known to own."""
        is_theirs = self.user is None or tenant == f"{USER}{self.user}" or tenant in owned
        return is_theirs and self.tenant in (None, tenant) and (self.key is None or tenant == f"{KEY}{self.key_hash}")

    def takes(self, scope: Scope) -> bool:
        has_owner = scope.tenant.startswith(TEAM) or scope.user.startswith(_AUTHENTICATED)
        named = scope.user.removeprefix(_AUTHENTICATED)
        owner, _, end_user = named.partition("/") if has_owner else (None, "", scope.user)
        is_theirs = self.user is None or self.user in (scope.user, end_user) or owner == quote(self.user, safe="@")
        is_of_key = self.key is None or scope.tenant == f"{KEY}{self.key_hash}" or owner == self.key_hash
        return is_theirs and is_of_key and self.tenant in (None, scope.tenant)


@dataclass
class Erased:
    users: dict[str, list[str] | None] = field(default_factory=dict)
    """By tenant; None stands for the whole tenant."""
    counts: Counter[str] = field(default_factory=Counter)
    ownerless_keys: int = 0
    """Keys that have data, and whose owner the store does not know."""


def record_owner(database: Database, tenant: str, owner: str) -> None:
    """For a tenant that is one person's, such as a proxy key with no team. Erasing that person takes the tenant."""
    database.run(database.insert_new(owners), {"tenant": tenant, "owner": owner})


def erase(database: Database, target: Erasure, *, dry_run: bool = False) -> Erased:
    """In one transaction. Follow it with `Database.empty_log`."""
    with database.transaction() as connection:
        found = MetaData()
        found.reflect(connection, only=lambda name, _: name.startswith(_PREFIX))
        tables = [table for table in reversed(found.sorted_tables) if {"tenant", "user_id"} <= set(table.c.keys())]
        erased = _matches(connection, tables, target)
        for tenant, users in erased.users.items():
            if users is None:
                _erase(connection, tables, tenant, None, erased.counts)
                connection.execute(owners.delete().where(owners.c.tenant == tenant))
            for start in range(0, len(users or ()), _USERS_PER_STATEMENT):
                _erase(connection, tables, tenant, (users or [])[start : start + _USERS_PER_STATEMENT], erased.counts)
        if dry_run:
            connection.rollback()
    return erased


def _matches(connection: Connection, tables: list[Table], target: Erasure) -> Erased:
    scopes: set[tuple[str, str]] = set()
    for table in tables:
        names = select(table.c.tenant, table.c.user_id).distinct()
        found = connection.execute(names if target.tenant is None else names.where(table.c.tenant == target.tenant))
        scopes.update((tenant, user) for tenant, user in found)
    known = connection.execute(select(owners)).all()
    owned = {tenant for tenant, owner in known if owner == target.user}
    erased = Erased()
    for tenant, user in sorted(scopes | {(tenant, "") for tenant, _ in known}):
        if target.takes_whole(tenant, owned):
            erased.users[tenant] = None
        elif target.takes(Scope(tenant, user)) and (users := erased.users.setdefault(tenant, [])) is not None:
            users.append(user)
    keys = {tenant for tenant, _ in scopes if tenant.startswith(KEY)}
    erased.ownerless_keys = len(keys - {tenant for tenant, _ in known})
    return erased


def _erase(
    connection: Connection, tables: list[Table], tenant: str, users: list[str] | None, counts: Counter[str]
) -> None:
    def theirs(table: Table) -> ColumnElement[bool]:
        of_tenant = table.c.tenant == tenant
        return of_tenant if users is None else of_tenant & table.c.user_id.in_(users)

    if users is None:
        counts["notes"] += notes.erase(connection, tenant, None)
    for user in users or ():
        counts["notes"] += notes.erase(connection, tenant, user)
        ledger.Ledger(connection).take_out(tenant, user)
    for table in tables:
        name, erasing = table.name.removeprefix(_PREFIX), table.delete().where(theirs(table))
        if name == "decisions":
            named = table.c.conversation
            conversations = select(func.count(named.distinct())).where(theirs(table), ~named.startswith(OPENING))
            counts["conversations"] += connection.scalar(conversations) or 0
            connection.execute(erasing)
        elif name == "chats":
            counts["chat messages"] += sum(connection.scalars(erasing.returning(table.c.size)))
        else:
            counts[_LABELS.get(name, name.replace("_", " "))] += connection.execute(erasing).rowcount
