"""What the commands that read or clean the store share."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctxfold.errors import CtxfoldError, StoreError

if TYPE_CHECKING:
    from ctxfold.cli.reports.stats import Stats
    from ctxfold.settings import Settings
    from ctxfold.store import Database

Store = Annotated[str | None, typer.Option("--store", help="A store other than the one in the settings.")]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Take the settings from a LiteLLM proxy's config.yaml.")
]
Tenant = Annotated[str | None, typer.Option("--tenant", help="Only this tenant.")]
User = Annotated[str | None, typer.Option("--user", help="Only this user.")]
Since = Annotated[str | None, typer.Option("--since", help="From this UTC day: 2026-01-31, or 7d for the last 7.")]
Until = Annotated[str | None, typer.Option("--until", help="Up to and including this UTC day.")]
Limit = Annotated[int, typer.Option("--limit", min=0, max=10**9, help="The most rows in a table; 0 for all.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write one self-contained page.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def opened(
    store: str | None, config: Path | None, *, required: bool = False, creating: bool = False, **arguments: Any
) -> tuple["Settings", "Database"]:
    """The store, named on standard error, with all that this process or `ctxfold run` had yet to write.

    One that does not exist is made only for a command that is `creating`. Otherwise it is an error if it is `required`
    or was named on the command line, and else an empty store stands in for it.
    """
    from ctxfold.cli.commands.config import settings_for
    from ctxfold.cli.hooks import runs
    from ctxfold.store import Database

    settings = settings_for(config, store=store, **arguments)
    if settings.store == "memory":
        raise StoreError('store="memory" keeps no ledger and ends with its own process. Name a file or a database.')
    database = Database(settings.store)
    if writing := sys.modules.get("ctxfold.ledger.writer"):  # slow to load, and with nothing to write until it is
        writing.writer.flush()
    exists, waiting = database.exists(), runs.waiting(settings.store)
    if not (exists or creating or waiting):
        if required or store or config:
            origin = " A relative path in --config starts at that file's folder." if config and not store else ""
            raise StoreError(f"there is no store at {database.address}.{origin}")
        typer.echo(f"Store: {database.address} (does not exist yet)", err=True)
        return settings, Database("memory")
    typer.echo(f"Store: {database.address}{'' if exists else ' (new)'}", err=True)
    runs.collect(database, waiting)
    return settings, database


@contextmanager
def reading(
    store: str | None, config: Path | None, tenant: str | None, user: str | None, since: str | None, until: str | None
) -> Iterator["Stats"]:
    from ctxfold.cli.reports.stats import Stats, StatsQuery

    first, last = _day("--since", since), _day("--until", until)
    if first and last and first > last:
        raise CtxfoldError(f"--since {first} is after --until {last}")
    settings, database = opened(store, config)
    with database.transaction() as connection:
        yield Stats(connection, StatsQuery(tenant, user, first, last), dict(settings.model_prices))


def _day(option: str, value: str | None) -> str | None:
    if value is None:
        return None
    text = value.strip().lower()
    try:
        if text.endswith("d") and text[:-1].isdigit() and int(text[:-1]):
            return (datetime.now(UTC).date() - timedelta(days=int(text[:-1]) - 1)).isoformat()
        return date.fromisoformat(text).isoformat()
    except (ValueError, OverflowError):
        raise CtxfoldError(f"{option}: {value!r} is neither a day such as 2026-01-31 nor a count such as 7d") from None


def listed(removed: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} {count:,}" for kind, count in removed.items() if count) or "nothing"
