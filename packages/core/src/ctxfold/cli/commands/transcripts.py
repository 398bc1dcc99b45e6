"""`ctxfold memory learn` and `suggest`: from recorded conversations to memory, and from there to AGENTS.md."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ctxfold.cli.replay.readers import read_file
from ctxfold.errors import CtxfoldError
from ctxfold.history.layout.sessions import Sessions
from ctxfold.memory.files import instructions
from ctxfold.memory.learning.archive import Archive
from ctxfold.memory.learning.lesson import Lesson
from ctxfold.memory.learning.places import place_of
from ctxfold.memory.learning.record import Record
from ctxfold.memory.learning.statements import Statement, is_rule
from ctxfold.memory.notebook import Notebook, wording
from ctxfold.providers import dialects

_RECORDS = 500


def learn_from(files: Sequence[Path], notebook: Notebook, warn: Callable[[str], None]) -> Counter[str]:
    """Returns how many conversations went to each project.

    A client keeps the transcripts of all its projects together. Unless these are all from one folder, the `project`
    takes only those that were made inside it, and each of the others stays with its own folder.
    """
    project, counts = notebook.settings.project, Counter[str]()
    anywhere = replace(notebook, settings=notebook.settings.replace(project=None))
    folders = {one.place.project for one in _lessons(files, anywhere, lambda _: None)} - {""} if project else set()
    requests: list[tuple[Archive, Statement, float, str]] = []
    for lesson in _lessons(files, anywhere, warn):
        folder = lesson.place.project
        if project and (len(folders) < 2 or not folder or Path(folder).is_relative_to(project)):
            lesson = replace(lesson, place=Archive.of(notebook, folder).place)
        heard = lesson.learn()[1]
        archive = Archive(notebook, lesson.place)
        requests += [
            (archive, asked, lesson.time_of(one.index), lesson.source) for one in heard for asked in one.to_forget
        ]
        counts[lesson.place.project] += 1
    for archive, request, at, source in requests:  # what it names may have come in a later file, or further down
        archive.forget_named(request, at, source)
    return counts


def suggestions(notebook: Notebook) -> list[str]:
    """The user's rules for this work and the commands that needed mending, unless the project's files have them.

    What the user said about themselves is not for a shared file.
    """
    project = notebook.settings.project or Path.cwd()
    archives = [Archive.of(notebook, str(project)), *([] if notebook.settings.project else [Archive.of(notebook)])]
    known = wording(" ".join(file.text for file in instructions(project)).replace("`", ""))
    said = (one.said for archive in archives for one in archive.facts() if one.said.is_local)
    rules = dict.fromkeys(
        one.in_context for one in said if is_rule(one.text) and wording(one.text.replace("`", "")) not in known
    )
    mended: dict[str, str] = {}
    for row in (row for archive in archives for row in archive.recent(_RECORDS)):
        for failed, worked in Record.of(row.body).fixes:
            if failed != worked and wording(worked) not in known:
                mended.setdefault(failed, worked)
    lines = [f"- {rule[0].upper()}{rule[1:]}" for rule in rules]
    return [*lines, *(f"- Run `{worked}`: `{failed}` failed." for failed, worked in mended.items())]


def _lessons(files: Sequence[Path], notebook: Notebook, warn: Callable[[str], None]) -> Iterator[Lesson]:
    for file in files:
        try:
            recordings = read_file(file, warn)
        except CtxfoldError as error:
            warn(str(error))
            continue
        if any(one.is_of_many for one in recordings):
            warn(f"{file}: this export holds several users' chats, so nothing was learnt. Export one user's")
            continue
        if not notebook.scope.user and any(one.from_service for one in recordings):
            warn(f"{file}: a service's log may hold many people's words. If it is one person's, name them with --user")
            continue
        for recording in (one for one in recordings if not (one.delegated or one.is_private)):
            dialect = dialects.named(recording.dialect)
            transcript = Sessions().open(notebook.scope, recording.messages, dialect).transcript
            at = max(recording.times.values(), default=file.stat().st_mtime)
            source = recording.name.encode(errors="replace").decode()
            place = place_of(notebook.settings, transcript, recording.system.text, recording.folder)
            yield Lesson(notebook, transcript, place, at, source, recording.times)
