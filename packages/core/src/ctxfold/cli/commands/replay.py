"""`ctxfold replay`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from ctxfold.cli.commands import options


def replay(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE|DIR",
            readable=False,
            help="Messages, request logs, traces, or the sessions of Claude Code or Codex, as JSON or JSON Lines.",
        ),
    ],
    budget: Annotated[int | None, typer.Option("--budget", help="The most tokens in one request.")] = None,
    preset: Annotated[str | None, typer.Option("--preset", help="balanced or lean.")] = None,
    no_tools: Annotated[bool, typer.Option("--no-tools", help="Replay without offering the context tools.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the figures of every call.")] = False,
    show: Annotated[
        int | None, typer.Option("--show", min=1, metavar="N", help="Print what the model would see at call N.")
    ] = None,
    html: options.Html = None,
    inspect: Annotated[
        Path | None,
        typer.Option("--inspect", metavar="FILE", help="Write a page with each call's history beside its view."),
    ] = None,
) -> None:
    """Show what ctxfold would have saved on recorded conversations. Nothing is sent or stored."""
    from rich.console import Console
    from rich.progress import Progress

    from ctxfold.cli.replay.readers import find_files
    from ctxfold.cli.replay.runner import Replay
    from ctxfold.cli.reports.document import printable
    from ctxfold.cli.reports.inspection.output import request_text, write_page
    from ctxfold.cli.reports.page import write
    from ctxfold.cli.reports.savings import savings
    from ctxfold.cli.reports.terminal import Printer

    if show and (html or inspect):
        raise typer.BadParameter("cannot go with --html or --inspect, which draw every call", param_hint="--show")
    if html and inspect and html.resolve() == inspect.resolve():
        raise typer.BadParameter("needs another file than --html", param_hint="--inspect")
    errors = Console(stderr=True)

    def warn(problem: str) -> None:
        errors.out(f"ctxfold: {printable(problem)}", highlight=False)

    replayed = Replay(warn, not no_tools, budget=budget, preset=preset, trace=inspect is not None)
    files = find_files(paths)
    progress = Progress(console=errors, transient=True)
    with progress if errors.is_terminal else nullcontext():  # even a disabled bar prints an empty line
        task = progress.add_task("Replaying", total=None if show else len(files))
        shown = replayed.view_at(files, show) if show else None
        if not show:
            replayed.run(files, lambda share: progress.advance(task, share))
    if shown:
        recording, call, view = shown
        fold = f" This call folded ({call.report.fold})." if call.report.fold else ""
        heading = f"{recording.name}: {call.before.tokens:,} tokens recorded, {call.after.tokens:,} in the view.{fold}"
        lines = heading, *request_text(view.request, recording.dialect)
        typer.echo(json.dumps(view.request) if as_json else printable("\n".join(lines)))
    elif not replayed.conversations:
        raise typer.Exit(1)
    else:
        try:  # pages come first, since a reader such as `head` can end the process
            if html:
                write(savings(replayed, whole=True), html)
            if inspect:
                write_page(replayed.traced, inspect, "--inspect")
        finally:
            if as_json:
                typer.echo(json.dumps(replayed.as_json()))
            else:
                Printer().document(savings(replayed))
    # A folder may hold other files too, but one that was asked for by name must not go missing unnoticed.
    if replayed.skipped.keys() & set(paths):
        raise typer.Exit(1)
