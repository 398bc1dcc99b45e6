"""`ctxfold memory`."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctxfold.cli.commands import erasing, options
from ctxfold.cli.reports.document import printable
from ctxfold.errors import CtxfoldError

if TYPE_CHECKING:
    from ctxfold.memory import Learnt, Memory, Note

LARGEST_IMPORT_BYTES = 64 * 2**20

app = typer.Typer(no_args_is_help=True, help="Keep the notes, and what was learnt, that new conversations start with.")


class Format(StrEnum):
    markdown = "markdown"
    jsonl = "jsonl"


_SUFFIXES = {
    **dict.fromkeys(("", ".md", ".markdown", ".txt"), Format.markdown),
    **dict.fromkeys((".jsonl", ".ndjson"), Format.jsonl),
}
_STANDARD_STREAM = Path("-")
_LEARN_IS_OFF = "Conversations get it only with the `learn` setting, which is off here."
_NO_NAME = "With no --user, conversations get personal memory only with the `single_user` setting, which is off here."

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Ids = Annotated[list[str], typer.Argument(help="As `list` and `search` print them.")]
FormatOption = Annotated[
    Format | None, typer.Option("--format", case_sensitive=False, help="Default: by the file's ending, or markdown.")
]


def _command(
    name: str | None = None, *, searching: bool = False, creating: bool = False
) -> Callable[[Callable[..., None]], None]:
    """Adds a command with the options that say whose memory it is. Its function gets that memory first."""

    def register(function: Callable[..., None]) -> None:
        def run(
            *,
            tenant: Annotated[str, typer.Option(help="Whose notes.")] = "default",
            user: Annotated[
                str, typer.Option(help="Also this user's private notes; new ones are private.", show_default=False)
            ] = "",
            project: Annotated[
                Path | None, typer.Option(help="The project's folder. Default: the `project` setting.")
            ] = None,
            store: options.Store = None,
            config: options.Config = None,
            **arguments: Any,
        ) -> None:
            from ctxfold.memory import Memory
            from ctxfold.store import Scope

            if not tenant.strip():
                raise CtxfoldError("--tenant is empty.")
            settings, database = options.opened(store, config, creating=creating, project=project)
            if not searching:
                settings = settings.replace(embedder=None)  # no model is loaded for nothing
            function(Memory(database, Scope(tenant, user), settings), **arguments)

        (_, *own), (*shared, _) = (signature(one).parameters.values() for one in (function, run))
        run.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
        app.command(name or function.__name__, help=function.__doc__)(run)

    return register


@_command(creating=True)
def add(
    memory: "Memory",
    text: Annotated[str, typer.Argument(help="One decision, convention or fact.")],
    pin: Annotated[bool, typer.Option("--pin", help="Put it in every conversation.")] = False,
    replaces: Annotated[str | None, typer.Option(help="The id of the note that it takes over from.")] = None,
    source: Annotated[str, typer.Option(help="Where it comes from; the model sees this.")] = "cli",
) -> None:
    """Save a note and print its id."""
    typer.echo(memory.add(text, pinned=pin, source=source, replaces=replaces).id)


@_command("list")
def list_notes(memory: "Memory", as_json: AsJson = False) -> None:
    """Print every note, then all that was learnt, oldest first."""
    _print(memory.notes(), memory.learnt(), as_json, "There are no notes.")


@_command(searching=True)
def search(
    memory: "Memory",
    query: Annotated[str, typer.Argument(help="Plain text, with no operators.")],
    limit: Annotated[int, typer.Option("--limit", "-n", help="At most this many notes.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Print the notes that match, best first, then what was learnt."""
    _print(memory.search(query, limit), memory.learnt(query)[:limit], as_json, "No note matches.")


@_command()
def pin(
    memory: "Memory",
    id: Annotated[str, typer.Argument(help="As `list` and `search` print it.")],
    off: Annotated[bool, typer.Option("--off", help="Unpin it.")] = False,
) -> None:
    """Put a note in every conversation, relevant or not."""
    memory.pin(id, not off)


@_command()
def forget(memory: "Memory", ids: Ids) -> None:
    """Delete notes, or for good what was learnt: all of those named or, if one is unknown, none."""
    memory.forget(*ids)
    erasing.wipe(memory._notebook.database)


@_command(creating=True)
def learn(
    memory: "Memory",
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE|DIR", help="Transcripts, as `ctxfold replay` reads them.")
    ],
) -> None:
    """Learn from recorded conversations. Reading them again changes nothing."""
    from ctxfold.cli.commands.transcripts import learn_from
    from ctxfold.cli.replay.readers import find_files

    notebook = memory._notebook
    counts = learn_from(
        find_files(paths), notebook, lambda problem: typer.echo(f"ctxfold: {printable(problem)}", err=True)
    )
    if not counts:
        raise CtxfoldError("No conversation could be read.")
    for folder, count in sorted(counts.items()):
        typer.echo(printable(f"Read {count:,} conversation{'s' * (count != 1)}{f' in {folder}' if folder else ''}."))
    typer.echo(f"`ctxfold memory list` shows what was learnt.{'' if notebook.settings.learn else f' {_LEARN_IS_OFF}'}")
    if _is_anyone(memory):
        typer.echo(_NO_NAME)


@_command()
def suggest(memory: "Memory") -> None:
    """Print lines worth adding to the project's AGENTS.md. Nothing is written."""
    from ctxfold.cli.commands.transcripts import suggestions

    if lines := suggestions(memory._notebook):
        typer.echo(printable("\n".join(lines)))
    else:
        typer.echo("There is nothing to suggest.", err=True)


@_command("import", creating=True)
def import_notes(
    memory: "Memory",
    file: Annotated[Path, typer.Argument(help="Markdown or JSON Lines; - for standard input.")],
    format: FormatOption = None,
) -> None:
    """Add the notes of a file. Importing it again changes nothing."""
    from ctxfold.memory import NoteError, transfer

    notebook = memory._notebook
    markdown = _format(file, format) is Format.markdown
    try:
        notes = transfer.read(_read(file), markdown=markdown, today=notebook.today(), source="import")
    except NoteError as error:
        raise CtxfoldError(f"Nothing was imported. {file}, {error}") from None
    outcomes = notebook.merge(notes)
    typer.echo(f"{outcomes['added']} added, {outcomes['known']} already known, {outcomes['replaced']} out of date.")


@_command()
def export(
    memory: "Memory",
    file: Annotated[Path, typer.Argument(help="Overwritten if it exists; - for standard output.")] = _STANDARD_STREAM,
    format: FormatOption = None,
) -> None:
    """Write every note as Markdown or JSON Lines."""
    from ctxfold.memory import transfer

    write = transfer.to_markdown if _format(file, format) is Format.markdown else transfer.to_jsonl
    notes = memory.notes()
    # The same notes give the same file, in whichever order a store met them.
    data = write(sorted(notes, key=lambda note: (note.date, note.text))).encode()
    if file == _STANDARD_STREAM:
        typer.echo(data, nl=False)
        return
    try:
        file.write_bytes(data)
    except OSError as error:
        raise CtxfoldError(f"Cannot write {file}: {error.strerror}.") from None
    typer.echo(f"{len(notes)} written to {file}.")


@_command(searching=True)
def preview(
    memory: "Memory",
    prompt: Annotated[str, typer.Argument(help="The first message of a conversation.")],
) -> None:
    """Show what a new conversation would be given, and why."""
    from ctxfold.memory.injection import LEARNT, opening
    from ctxfold.text import tokens

    notebook = memory._notebook
    found = opening(notebook, prompt)
    if _is_anyone(memory):
        whole, found = found, opening(replace(notebook, shared_only=True), prompt)
        if found.text != whole.text:
            typer.echo(_NO_NAME, err=True)
    if not notebook.settings.learn and any(choice.key == LEARNT for choice in found.choices):
        typer.echo(f"This includes what was learnt. {_LEARN_IS_OFF}", err=True)
    typer.echo(f"{found.text or 'Nothing would be injected.'}\n")
    for choice in sorted(found.choices, key=lambda choice: not choice.included):
        label = " ".join(choice.label.split())
        label = label if len(label) <= 60 else f"{label[:59]}…"
        typer.echo(f"{'in ' if choice.included else 'out'}  {label}  ({choice.reason})")
    typer.echo(f"{tokens.count(found.text):,} of {notebook.settings.memory_budget:,} tokens.")


def _is_anyone(memory: "Memory") -> bool:
    return not (memory._notebook.scope.user or memory._notebook.settings.single_user)


def _print(notes: "list[Note]", learnt: "list[Learnt]", as_json: bool, if_none: str) -> None:
    from ctxfold.memory.transfer import to_jsonl

    if as_json:
        typer.echo(to_jsonl(notes).encode(), nl=False)
        for item in learnt:
            typer.echo(json.dumps(vars(item), ensure_ascii=False, default=str).encode())
        return
    labels = [f"{note.source}{', pinned' if note.pinned else ''}" for note in notes]
    labels += [f"{item.kind} from {item.source}{f', in {item.project}' if item.project else ''}" for item in learnt]
    items: list[Note | Learnt] = [*notes, *learnt]
    for one, label in zip(items, labels, strict=True):
        typer.echo(printable(f"{one.id}  {one.date}  [{label}]  {one.text.strip()}").replace("\n", "\n    "))
    if not items:
        typer.echo(if_none, err=True)


def _format(file: Path, given: Format | None) -> Format:
    if found := given or _SUFFIXES.get(file.suffix.lower()):
        return found
    raise CtxfoldError(f"Cannot tell the format of {file}: add --format markdown or --format jsonl.")


def _read(file: Path) -> str:
    try:
        with sys.stdin.buffer if file == _STANDARD_STREAM else file.open("rb") as stream:
            data = stream.read(LARGEST_IMPORT_BYTES + 1)
        if len(data) > LARGEST_IMPORT_BYTES:
            raise CtxfoldError(f"{file} is larger than {LARGEST_IMPORT_BYTES // 2**20} MiB: split it up.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise CtxfoldError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise CtxfoldError(f"{file} is not UTF-8 (byte {error.start:,}): save it as UTF-8.") from None
    if "\0" in text:
        raise CtxfoldError(f"{file} holds NUL bytes: save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
