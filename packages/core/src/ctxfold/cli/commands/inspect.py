"""`ctxfold inspect`."""

import json
from typing import Annotated

import typer

from ctxfold.cli.commands import options
from ctxfold.errors import CtxfoldError

_NEEDS_TRACE = "Calls are traced only with trace = true, and their traces expire after retention_days."


def inspect(
    name: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A conversation or a call. Without one, list conversations.")
    ] = None,
    call: Annotated[int | None, typer.Option("--call", min=1, metavar="N", help="Call N instead of the last.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Print every message whole, unchanged ones too.")] = False,
    phrase: Annotated[
        str | None, typer.Option("--search", metavar="TEXT", help="Tell at which calls a path or a phrase was sent.")
    ] = None,
    tenant: options.Tenant = None,
    user: options.User = None,
    limit: options.Limit = 30,
    as_json: options.Json = False,
    html: options.Html = None,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Show what the model saw at a call, beside what the history held."""
    from ctxfold.cli.reports.document import Grid, moment
    from ctxfold.cli.reports.inspection import output
    from ctxfold.cli.reports.inspection.conversation import Search, from_store
    from ctxfold.cli.reports.terminal import Printer
    from ctxfold.ledger.entry import storable
    from ctxfold.store.traces import TraceBook

    if name is None and (call or full or html or phrase):
        raise typer.BadParameter("name a conversation or a call; without one, the command lists them", param_hint="ID")
    if phrase is not None and not phrase.strip():
        raise typer.BadParameter("needs a path or a phrase", param_hint="--search")
    printer, search = Printer(), Search(phrase) if phrase else None
    with options.opened(store, config)[1].transaction() as connection:
        book = TraceBook(connection)
        found = book.conversations(tenant, user, name and storable(name), limit or None if name is None else 2)
        inspected = from_store(book, found[0]) if name is not None and len(found) == 1 else None
    if name is None:
        rows = [[one.conversation, one.tenant, one.user, f"{one.calls:,}", moment(one.last_at)] for one in found]
        if as_json:
            typer.echo(json.dumps([one._asdict() for one in found], indent=2))
        elif found:
            printer.grid(Grid("Traced", ["Conversation", "Tenant", "User", "Calls", "Last call (UTC)"], rows, words=3))
        else:
            printer.line(f"No conversation is traced for this selection. {_NEEDS_TRACE}")
        return
    if len(found) > 1:
        raise CtxfoldError(f"several tenants or users have a conversation {name!r}; choose with --tenant and --user")
    if not (inspected and inspected.calls):
        raise CtxfoldError(f"there is no traced conversation or call {name!r}. {_NEEDS_TRACE}")
    if call and call > len(inspected.calls):
        raise CtxfoldError(f"--call: there is no call {call}; the traced calls are 1-{len(inspected.calls)}")
    chosen = call or next((one.number for one in inspected.calls if one.facts["id"] == name), None)
    number = chosen or len(inspected.calls)
    if html:
        output.write_page([inspected], html, "--html", call=number, search=phrase)
    if as_json:
        typer.echo(json.dumps(output.as_json(inspected, number, search), indent=2))
    elif not html:
        if search or not chosen:
            printer.grid(output.verdicts(inspected, search) if search else output.timeline(inspected, limit))
            printer.line("")
        output.print_call(printer, inspected, number, full, search)
