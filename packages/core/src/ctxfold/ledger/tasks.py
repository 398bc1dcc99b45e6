"""Named tasks, and how they end."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, Literal, NamedTuple, ParamSpec, TypeVar

from ctxfold.errors import SettingsError

Outcome = Literal["", "done", "failed"]

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("done", "finished", "completed", "success", "succeeded", "ok", "pass", "passed", "true"), "done"),
    **dict.fromkeys(("failed", "fail", "failure", "error", "abandoned", "cancelled", "false"), "failed"),
}
_P = ParamSpec("_P")
_R = TypeVar("_R")
_log = logging.getLogger("ctxfold")
_current: ContextVar["Task | None"] = ContextVar("ctxfold_task", default=None)


class Task:
    """The calls made inside a `with compressor.task(name)` block."""

    def __init__(self, name: str) -> None:
        self.name = str(name or "").strip()
        if not self.name:
            raise SettingsError("task: needs a name")
        self._outcome: Outcome = ""
        self._last_call: Any = None

    @property
    def outcome(self) -> Outcome:
        """Set it to "done" or "failed". Left alone, it is "failed" if the block raises, else "done"."""
        return self._outcome

    @outcome.setter
    def outcome(self, value: str | bool) -> None:
        self._outcome = _outcome(value)

    def wrap(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        """The function, with its calls counted in this task whichever thread runs it."""

        @wraps(function)
        def in_task(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
            with _entered(self):
                return function(*arguments, **keywords)

        return in_task


class Label(NamedTuple):
    """What a request's metadata says about its task, and about the key that pays for it."""

    task: str = ""
    outcome: Outcome = ""
    key: str = ""


def label_in(metadata: Any) -> Label:
    """Metadata comes from clients, so a bad value is logged and never fails their request."""
    if not isinstance(metadata, Mapping):
        return Label()
    name, outcome = metadata.get("ctxfold_task"), metadata.get("ctxfold_outcome")
    label = Label("" if name is None else str(name).strip(), key=str(metadata.get("ctxfold_key") or ""))
    try:
        return label if outcome in (None, "") else label._replace(outcome=_outcome(outcome))
    except SettingsError as error:
        _log.warning("ctxfold ignored ctxfold_%s", error)
        return label


def in_force(label: Label) -> tuple[Label, Task | None]:
    """A call's label, and the block that it belongs to. Metadata that names a task comes before a block."""
    block = None if label.task else _current.get()
    if block and label.outcome:
        block.outcome = label.outcome
    return (Label(block.name, key=label.key) if block else label), block


@contextmanager
def running(name: str, ended: Callable[[Task], None]) -> Iterator[Task]:
    task = Task(name)
    default: Outcome = "failed"
    try:
        with _entered(task):
            yield task
        default = "done"
    finally:
        task.outcome = task.outcome or default
        ended(task)


@contextmanager
def _entered(task: Task) -> Iterator[None]:
    outer = _current.get()
    _current.set(task)
    try:
        yield
    finally:
        _current.set(outer)  # not `reset`, which fails when a generator is resumed in another context


def _outcome(value: object) -> Outcome:
    word = str(value).strip().lower()
    if word not in _OUTCOMES:
        raise SettingsError(f'outcome: {word[:40]!r} is neither "done" nor "failed"')
    return _OUTCOMES[word]
