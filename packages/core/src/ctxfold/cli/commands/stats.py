"""`ctxfold stats` and `ctxfold cache`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from ctxfold.cli.commands import options

By = StrEnum("By", ["day", "tenant", "user", "key", "model", "conversation", "task", "tool"])


def stats(
    by: Annotated[By, typer.Option("--by", case_sensitive=False, help="What each row is.")] = By.day,
    tenant: options.Tenant = None,
    user: options.User = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.Limit = 30,
    as_json: options.Json = False,
    html: options.Html = None,
    chart: Annotated[
        list[str] | None, typer.Option("--chart", metavar="ID", help="A conversation to draw, not the costliest.")
    ] = None,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Show what calls and tasks cost, and what ctxfold saved."""
    from ctxfold.cli.reports import costs, page
    from ctxfold.cli.reports.terminal import Printer

    if chart and not html:
        raise typer.BadParameter("needs --html", param_hint="--chart")
    with options.reading(store, config, tenant, user, since, until) as ledger:
        if html:
            page.write(costs.costs(ledger, by.value, limit or None, chart or []), html)
        if as_json:
            typer.echo(json.dumps(costs.costs_json(ledger, by.value, limit or None), indent=2))
        elif not html:
            Printer().document(costs.costs(ledger, by.value, limit or None))


def cache(
    tenant: options.Tenant = None,
    user: options.User = None,
    since: options.Since = None,
    until: options.Until = None,
    conversation: Annotated[str | None, typer.Option("--conversation", help="List only this one's drops.")] = None,
    limit: options.Limit = 20,
    as_json: options.Json = False,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Give each drop in prompt cache hits a cause and a cost."""
    from ctxfold.cli.reports import costs
    from ctxfold.cli.reports.terminal import Printer

    with options.reading(store, config, tenant, user, since, until) as ledger:
        if as_json:
            typer.echo(json.dumps(costs.cache_misses_json(ledger, limit or None, conversation), indent=2))
        else:
            Printer().document(costs.cache_misses(ledger, limit or None, conversation))
