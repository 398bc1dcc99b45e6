"""Tasks: those that a caller names, and the reply that ends one rather than carrying it on."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple, TypeVar

from ctxfold.errors import SettingsError
from ctxfold.history.actions.action import OWN_TOOLS
from ctxfold.history.transcript.text_protocol import looks_like_output
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.providers.dialects import Call, Dialect

Outcome = Literal["", "done", "failed"]
ReplyKind = Literal["unknown", "answer", "calls", "retrieval"]

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("done", "finished", "completed", "success", "succeeded", "ok", "pass", "passed", "true"), "done"),
    **dict.fromkeys(("failed", "fail", "failure", "error", "abandoned", "cancelled", "false"), "failed"),
}
# Tools by which frameworks and agents hand in an answer, in any spelling: final_answer, FinalAnswer, final-answer.
_FINAL = re.compile(
    r"final(?:answer|result|output|response).*|(?:submit|give|return)(?:final)?(?:answer|result)|structuredoutput"
    r"|jsontoolcall|attemptcompletion|task(?:complete|done)|completetask|finish|submit|done|terminate"
)
_FINAL_IN_TEXT = re.compile(r"\bfinal_answer['\"(]")
_COMPLAINT = re.compile(r"\s*(?:Call id: \S+\s+)?Error\b")
_Function = TypeVar("_Function", bound=Callable[..., Any])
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

    def wrap(self, function: _Function) -> _Function:
        """The function, with its calls counted in this task whichever thread runs it."""
        return _entered(self)(function)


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


def reply_kind(reply: Sequence[Any], dialect: Dialect[Any], final_tools: Sequence[str]) -> ReplyKind:
    try:
        calls = [call for native in reply for call in dialect.read(native).calls]
    except Exception:
        return "unknown"  # the usage still counts, and the next history shows what the reply was
    if _hands_in(calls, final_tools):
        return "answer"
    if calls:
        return "retrieval" if all(call.name in OWN_TOOLS for call in calls) else "calls"
    return "answer" if reply else "unknown"


def is_answer(step: Step, transcript: Transcript, final_tools: Sequence[str]) -> bool:
    """Whether a step ended its task, going by what followed it. An answer that was sent back did not."""
    said = None
    for index in range(step.start + 1, len(transcript.messages)):
        message = transcript.messages[index]
        if index >= step.end and message.role == "assistant":
            break
        if message.role in ("user", "tool") and message.text:
            said = message.text
            break
    calls = [*(exchange.call for exchange in step.exchanges), *step.unanswered]
    if said and _COMPLAINT.match(said) and (calls or step.said.rstrip().endswith("}]")):
        return False
    if _hands_in(calls, final_tools):
        return said is not None
    if said and looks_like_output(said):  # its call was written as text
        return bool(_FINAL_IN_TEXT.search(transcript.messages[step.start].text))
    return not calls


def _hands_in(calls: Iterable[Call], final_tools: Sequence[str]) -> bool:
    return any(
        any(fnmatchcase(call.name, pattern) for pattern in final_tools)
        if final_tools
        else _FINAL.fullmatch(re.sub(r"[\W_]", "", call.name.lower()))
        for call in calls
    )
