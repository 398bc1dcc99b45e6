"""The commands that erase stored data: `forget` and `prune`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ctxfold.cli.commands import options
from ctxfold.errors import StoreError

if TYPE_CHECKING:
    from ctxfold.store import Database

_MOST_NAMED = 20
WAIT_SECONDS = 30


def forget(
    user: Annotated[
        str | None, typer.Option("--user", help="A person: a user, or on the proxy a key's owner or an end user.")
    ] = None,
    tenant: Annotated[str | None, typer.Option("--tenant", help='A tenant. Without tenants, it is "default".')] = None,
    team: Annotated[str | None, typer.Option("--team", help="The id of a team on the proxy.")] = None,
    key: Annotated[str | None, typer.Option("--key", help="A key of the proxy, or its SHA-256.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and erase nothing.")] = False,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Erase everything stored for a person, a tenant, a team or a key. It cannot be undone."""
    from ctxfold.cli.hooks.originals import expire_spares
    from ctxfold.store import Scope
    from ctxfold.store.erasure import TEAM, Erasure, erase

    names = {"--user": user, "--tenant": tenant, "--team": team, "--key": key}
    if all(name is None for name in names.values()):
        raise typer.BadParameter("say whose data, with --user, --tenant, --team or --key")
    for option, name in names.items():
        if name is not None and not name.strip():  # an unset shell variable must not widen or shift what is erased
            raise typer.BadParameter("needs a name", param_hint=option)
    if team and tenant:
        raise typer.BadParameter("a team is a tenant, so give only one of the two", param_hint="--team")
    database = options.opened(store, config, required=True)[1]
    erased = erase(database, Erasure(f"{TEAM}{team}" if team else tenant, user, key), dry_run=dry_run)
    if tenant == Scope().tenant and not (user or key or dry_run) and (spared := expire_spares(0)):
        erased.users[Scope().tenant] = None
        erased.counts["originals"] += spared
    if not dry_run:
        wipe(database)
    if erased.users:
        typer.echo(f"{'Would erase' if dry_run else 'Erased'}: {options.listed(erased.counts)}.")
        matches = [f"all of tenant {owner!r}" for owner, users in erased.users.items() if users is None]
        matches += [f"user {one!r} of tenant {owner!r}" for owner, users in erased.users.items() for one in users or ()]
        if len(matches) > _MOST_NAMED:
            matches[_MOST_NAMED:] = [f"and {len(matches) - _MOST_NAMED:,} more"]
        typer.echo("\n".join(f"  {match}" for match in matches))
    else:
        typer.echo("Nothing matched, so nothing was erased. Names are exact, letter case included.")
    if user and not (key or tenant or team) and erased.ownerless_keys:
        typer.echo(
            f"The store does not know who owns {erased.ownerless_keys:,} of the keys that have no team. "
            "If this person has such a key, erase it with --key."
        )


def prune(
    days: Annotated[float | None, typer.Option("--days", help="Idle days, instead of retention_days.")] = None,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Expire idle conversations now. Notes, chat histories and the ledger's totals stay."""
    from ctxfold.cli.hooks.originals import expire_spares
    from ctxfold.store import retention

    settings, database = options.opened(store, config)
    settings = settings if days is None else settings.replace(retention_days=days)
    removed = retention.prune(database, settings.retention_days, settings.clock())
    removed["originals"] += expire_spares(settings.retention_days)
    wipe(database)
    typer.echo(f"Idle for {settings.retention_days:g} days, and removed: {options.listed(removed)}.")


def wipe(database: "Database") -> None:
    """Empty SQLite's write-ahead log, which still holds deleted text. Call it before reporting an erasure."""
    if database.empty_log(0):
        return
    typer.echo(f"Waiting up to {WAIT_SECONDS} seconds for another program to finish with the store…", err=True)
    if not database.empty_log(WAIT_SECONDS):
        raise StoreError(
            f"The data is deleted from the tables, but its text is still in {database.path} or {database.path}-wal: "
            "another program, such as a backup, has a transaction open. "
            "Run this command again when that has ended. A backup made meanwhile may hold the text too."
        )
