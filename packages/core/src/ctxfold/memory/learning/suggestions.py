"""Lines worth adding to a project's instruction file, where everyone's agents would read them."""

from pathlib import Path

from ctxfold.memory.files import Project
from ctxfold.memory.learning.archive import Archive
from ctxfold.memory.learning.forms import topic_of
from ctxfold.memory.learning.record import Record
from ctxfold.memory.note import wording
from ctxfold.memory.notebook import Notebook

_RECORDS = 500


def suggestions(notebook: Notebook) -> list[str]:
    """The user's rules for working and the commands that needed mending, unless the project's files have them.

    What the user said about themselves is not for a shared file.
    """
    project = Project(notebook.settings.project or Path.cwd())
    archives = [Archive(notebook, str(project.folder)), *([] if notebook.settings.project else [Archive(notebook, "")])]
    files = (file for folder in project.own_folders() for file in project.files_in(folder).values())
    known = wording(" ".join(file.text for file in files).replace("`", ""))
    rules = [row.body for archive in archives for row in reversed(archive.facts()) if topic_of(row.body) == "rule"]
    lines = [f"- {rule[0].upper()}{rule[1:]}" for rule in rules if wording(rule.replace("`", "")) not in known]
    mended: dict[str, str] = {}
    for row in (row for archive in archives for row in archive.recent(_RECORDS)):
        for failed, worked in Record.of(row.body).fixes:
            if failed != worked and wording(worked) not in known:
                mended.setdefault(failed, worked)
    return [*lines, *(f"- Run `{worked}`: `{failed}` failed." for failed, worked in mended.items())]
