"""`ctxfold forget`."""

from typing import Annotated

import typer

from ctxfold.cli import options


def forget(
    tenant: Annotated[str, typer.Option("--tenant", help='Whose data. Without tenants, it is "default".')],
    user: Annotated[str | None, typer.Option("--user", help="Only this user's data within the tenant.")] = None,
    store: options.Store = None,
) -> None:
    """Erase everything stored for a tenant, or for one of its users. It cannot be undone."""
    from ctxfold.store import retention

    # An unset shell variable must not widen or shift what is erased.
    for option, value in (("--tenant", tenant), ("--user", user)):
        if value is not None and not value.strip():
            raise typer.BadParameter("needs a name", param_hint=option)
    removed = retention.forget(options.opened(store)[1], tenant, user)
    whose = f"tenant {tenant!r}" if user is None else f"user {user!r} of tenant {tenant!r}"
    typer.echo(f"Erased for {whose}: {options.listed(removed)}.")
