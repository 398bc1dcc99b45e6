"""What a conversation leaves behind: what was asked, how it ended, the files changed, and commands that were mended.

All of it is quoted from the user and the assistant. Nothing that a tool returned is kept.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import chain
from typing import Any, NamedTuple

from ctxfold.history.actions.context_tools import TOOLS
from ctxfold.history.actions.files import same_file
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.memory.block import quoted
from ctxfold.memory.learning import cues, forgetting
from ctxfold.memory.learning.credentials import asks_for_credential, holds_credential, may_hold_secret, odd_words
from ctxfold.memory.learning.statements import Heard, Listener, Statement, is_rule, is_telling
from ctxfold.memory.learning.words import is_slash_command, message_of, role_in, typed
from ctxfold.text.sentences import sentences

UNQUOTED = "…"
"""Stands for an answer that was given, and cannot be quoted whole."""
BRIEF_FILES = 5

_LONGEST_REQUEST = 220  # characters
_LONGEST_ANSWER = 1_500
_BRIEF_ANSWER = 400
_ACKNOWLEDGEMENT = 80
_COMMAND = 140
_MOST_REQUESTS = 4
_MOST_FILES = 40
_MOST_FIXES = 3
_MENDED_WITHIN = 12  # steps
_SETTLED_WITHIN = 8
_LOOK_BACK = 200  # messages
_SCRATCH = re.compile(r"^(?:/private)?/(?:tmp|var/folders|dev)/|/\.claude/(?:plans|projects)/")
_MARKED_ANSWER = re.compile(r"<answer>([^<]+)</answer>|^(?:Final )?Answer: (.+)", re.M | re.S)
_MASKS_FAILURE = re.compile(r"[|;\n]|&\s*$")
_UNFINISHED = re.compile(
    r"running (?:with session|in (?:the )?background)|\b(?:FAIL(?:ED)?|[Ee]rror|not found|Traceback)\b"
)
_PLUMBING = re.compile(r" 2>&1$|^cd [/~]\S* *&& *")


class Request(NamedTuple):
    asked: str
    """Empty for one that says nothing by itself, such as "yes, go ahead"."""
    answer: str = ""


class Record(NamedTuple):
    requests: tuple[Request, ...] = ()
    """The first and the last few."""
    files: tuple[str, ...] = ()
    """The last changed comes first."""
    fixes: tuple[tuple[str, str], ...] = ()
    """A command that failed, and the one that then worked."""

    @classmethod
    def of(cls, body: list[Any]) -> "Record":
        requests, files, fixes = body
        return cls(tuple(map(Request._make, requests)), tuple(files), tuple((old, new) for old, new in fixes))

    @property
    def text(self) -> str:
        """All that a search may match."""
        first, *others = self.requests or [Request("")]
        return "\n".join([*first, *self.files[:8], *chain(*reversed(others)), *chain(*self.fixes)])

    def lines(self, *, brief: bool = False, for_model: bool = True) -> list[str]:
        """`brief` gives only how it began and how it ended. A model gets no answer that was once cut short."""
        requests = [one for one in self.requests if any(one)]
        if brief and len(requests) > 1:
            requests = [Request(requests[0].asked) if requests[-1].answer else requests[0], requests[-1]]
        lines: list[str] = []
        for asked, answer in requests:
            is_gapped = UNQUOTED in answer if for_model else answer == UNQUOTED
            is_quoted = not is_gapped and len(answer) <= (_BRIEF_ANSWER if brief else _LONGEST_ANSWER)
            pairs = ("User", asked), ("Assistant", answer if is_quoted else "")
            if said := [f"{who}: {quoted(text)}" for who, text in pairs if text]:
                # Turns are missing between the requests, so none may read as a reply to the one before.
                lines += [said[0].replace(":", ", later:", 1) if lines else said[0], *said[1:]]
        if self.requests and not self.requests[-1].answer:
            lines.append("No final answer was seen." if self.requests[-1].asked else "Last seen at work after that.")
        if files := self.files[: BRIEF_FILES if brief else None]:
            more = len(self.files) - len(files)
            lines.append(f"Changed: {file_list(files)}{f' and {more} more' if more else ''}")
        for failed, worked in self.fixes:
            then = "and later passed" if failed == worked else f"and {quoted(worked)} worked"
            lines.append(f"The command {quoted(failed)} failed, {then}.")
        return lines


@dataclass
class Reading:
    """How far a conversation has been read, and what that gave."""

    listener: Listener
    user: str = ""
    position: int = 0
    id: str = ""
    record: Record = Record()  # noqa: RUF009
    statements: tuple[Statement, ...] = ()
    is_private: bool = False
    """Whether the user has asked for something in it not to be kept, which its answers may repeat."""
    _opening: str = ""
    _awaited: bool = False
    """Whether the next answer belongs to the last request of the record."""
    _may_quote: bool = True
    """Not the answer to a paste or a secret, which may repeat it."""
    _speakers: frozenset[str] = frozenset()
    _failures: tuple[tuple[int, str], ...] = ()
    _secrets: frozenset[str] = frozenset()
    _opening_lines: frozenset[str] = frozenset()
    """Of the first request. Those that come again are the host's template."""

    def continued(self, transcript: Transcript, end: int) -> tuple["Reading", list[Heard]]:
        """Also what the user said in the new messages."""
        after, heard = replace(self, position=end, listener=replace(self.listener)), []
        for index in range(self.position, end):
            step = transcript.steps[number - 1] if (number := transcript.step_number(index)) else None
            if step and index == step.start:
                after._take_step(transcript, step)
            for exchange in transcript.exchanges_at(index):
                after._take_exchange(exchange)
            if transcript.is_speech(index):
                heard.append(after._without_others(after._take_message(transcript, index, step)))
        return after, heard

    @property
    def is_worth_keeping(self) -> bool:
        return bool(self.record.files or self.record.fixes or any(map(all, self.record.requests)))

    def _take_message(self, transcript: Transcript, index: int, last: Step | None) -> Heard:
        reply = last.said if last else ""
        text, speaker = transcript.messages[index].text, transcript.messages[index].name or ""
        speaker = "" if speaker.casefold() == self.user.casefold() else speaker
        self._speakers |= {speaker}
        if speaker and len(self._speakers) > 1:  # where several speak, only the user's own name shows who is who
            return Heard(index)
        earlier = transcript.messages[index - 1].text if index and transcript.is_speech(index - 1) else ""
        message = "" if is_slash_command(earlier) else message_of(text)
        self._secrets = self._secrets.union(
            *(odd_words(one) for one in sentences(message[:2_000], eager=True) if holds_credential(one))
        )
        if asks_for_credential(reply) and len(message) < 60:
            self._secrets |= odd_words(f"password: {cues.COURTESY.sub('', message)}") - {"password"}
        if self._is_safe(role := role_in(text)) and role:
            self.listener.frame = role
        if not message:
            return Heard(index)
        lines = message[:20_000].split("\n")
        words = typed("\n".join(line for line in lines if line not in self._opening_lines))
        self._opening_lines = self._opening_lines or frozenset(line for line in lines if len(line) > 20)
        parts = sentences(words, eager=True)
        own = [one for one in parts if self._is_safe(one) and not self._tells_a_secret(one)]
        new = [one for one in own if forgetting.named_in(one) or not _is_repeated(one, transcript, index)]
        is_agreed = bool(last and not last.exchanges and len(reply) <= _ACKNOWLEDGEMENT)
        heard = self.listener.hear(index, new, speaker, message, is_agreed)
        self.statements += tuple(heard.statements)
        self.is_private |= heard.is_private or bool(heard.to_forget)
        self._awaited, self._may_quote = False, bool(words) and own == parts and not words.endswith("…")
        # A statement is kept apart, so that it is never shown without its correction.
        request = " ".join(one if one in own else "…" for one in parts)
        for statement in heard.statements:
            request = request.replace(statement.text, "…").replace(statement.after or "…", "…")
        if is_telling(request) and not speaker:
            self._opening = self._opening or transcript.hashes[index]
            self._add(Request(_shortened(request)))
        return heard

    def _tells_a_secret(self, sentence: str) -> bool:
        """A request in a coding session is full of hashes and identifiers, which a record needs."""
        is_task = self.listener.place.is_work and not (is_rule(sentence) or cues.TOLD.search(sentence))
        return not is_task and may_hold_secret(sentence)

    def _without_others(self, heard: Heard) -> Heard:
        """A name that was alone at first may turn out to be somebody else's."""
        if len(self._speakers) > 1:
            heard.withdrawn += [one for one in self.statements if one.speaker]
            self.statements = tuple(one for one in self.statements if not one.speaker)
            self.listener.recent = tuple(tuple(one for one in said if not one.speaker) for said in self.listener.recent)
        return heard

    def _take_step(self, transcript: Transcript, step: Step) -> None:
        calls = [*(exchange.call for exchange in step.exchanges), *step.unanswered]
        if not self.id and (self._opening or calls):
            # Many conversations open with the same words; the first reply tells them apart.
            opening = self._opening or transcript.hashes[step.start - 1]
            parts = [opening, step.said.strip(), *sorted(call.id for call in calls)]
            self.id = hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:12]
        if any(call.name not in TOOLS for call in calls):
            if not self.record.requests or self.record.requests[-1].answer:
                self._add(Request(""))
            self._awaited = True
        elif self._awaited and not calls and (answer := self._answer(transcript, step)):
            *earlier, last = self.record.requests
            self.record = self.record._replace(requests=(*earlier, last._replace(answer=answer)))

    def _add(self, request: Request) -> None:
        known = self.record.requests
        later = [one for one in known[1:] if one.answer][2 - _MOST_REQUESTS :]
        self._awaited, self.record = True, self.record._replace(requests=(*known[:1], *later, request))

    def _answer(self, transcript: Transcript, step: Step) -> str:
        """Whole or not at all, since its last words may reverse its first. Empty if the reply is no answer."""
        marked = _MARKED_ANSWER.search(step.said[-4_000:])
        said = (marked[1] or marked[2] if marked else step.said).strip()
        if re.match(r"[{<]|thought:", said, re.I) or not (marked or is_telling(said[:_LONGEST_ANSWER])):
            return ""
        if len(said) > _LONGEST_ANSWER or not (self._may_quote and self._is_safe(said)):
            return UNQUOTED
        parts = sentences(said, eager=True)
        if all(one.endswith(("?", "？")) for one in parts):
            return ""
        is_from_tool = any(_is_repeated(one, transcript, step.start) for one in parts)
        return UNQUOTED if is_from_tool else said.encode(errors="replace").decode()

    def _take_exchange(self, exchange: Exchange) -> None:
        if exchange.kind in ("edit", "run") and (exchange.paths or exchange.command):
            self.listener.place = self.listener.place._replace(is_work=True)
        if exchange.kind == "edit" and exchange.confirmed:
            paths = self._lasting(exchange.paths)
            others = [old for old in self.record.files if not any(same_file(old, path) for path in paths)]
            self.record = self.record._replace(files=(*paths, *others)[:_MOST_FILES])
        elif exchange.kind == "run" and exchange.command:
            command = _PLUMBING.sub("", exchange.command.strip())
            if len(command) <= _COMMAND and "\n" not in command and self._is_safe(command):
                self._take_command(exchange, command)

    def _take_command(self, exchange: Exchange, command: str) -> None:
        failures = [(step, old) for step, old in self._failures if exchange.step - step <= _MENDED_WITHIN]
        if exchange.flagged:
            failures.append((exchange.step, command))
        elif _has_worked(exchange, command):
            mended = [old for step, old in failures if step < exchange.step and _is_retry(old, command)]
            failures = [(step, old) for step, old in failures if old not in mended]
            if mended:
                fix = (command if command in mended else mended[-1], command)
                fixes = sorted(dict.fromkeys((fix, *self.record.fixes)), key=lambda fix: fix[0] == fix[1])
                kept = max(min(sum(old != new for old, new in fixes), _MOST_FIXES), 1)
                self.record = self.record._replace(fixes=tuple(fixes[:kept]))
        self._failures = tuple(failures)

    def _lasting(self, paths: Iterable[str]) -> list[str]:
        """Relative to the project, and without scratch files."""
        folder = self.listener.place.folder.replace("\\", "/").rstrip("/")
        plain = (path.replace("\\", "/").removeprefix("./") for path in paths)
        relative = (path.removeprefix(f"{folder}/") if folder else path for path in plain)
        return [path for path in relative if len(path) <= 200 and path.isprintable() and not _SCRATCH.search(path)]

    def _is_safe(self, text: str) -> bool:
        return not (holds_credential(text) or any(secret in text for secret in self._secrets))


def id_of_record(transcript: Transcript, listener: Listener, user: str) -> str:
    """The id is settled early, so the first few steps are enough."""
    end = transcript.steps[:_SETTLED_WITHIN][-1].end if transcript.steps else 0
    return Reading(listener, user).continued(transcript, end)[0].id


def file_list(paths: Iterable[str]) -> str:
    return quoted(", ".join(map(_short_path, paths)))[1:-1]


def _short_path(path: str) -> str:
    """Outside a known project, the start of a path is mostly the name of a machine's home folder."""
    parts = path.split("/")
    return "/".join(["…", *parts[-2:]]) if len(parts) > 5 and (not parts[0] or parts[0].endswith(":")) else path


def _shortened(request: str) -> str:
    """Its start, with each gap marked once."""
    request = re.sub(r"…(?:[\s,.;]|and\b|…)*…", "…", request).encode(errors="replace").decode()
    head = request[:_LONGEST_REQUEST]
    return request if head == request else f"{head.rpartition(' ')[0] or head}…"


def _is_repeated(text: str, transcript: Transcript, index: int) -> bool:
    """Whether it may only be quoting a tool or, if the user says it, the assistant."""
    places = range(max(index - _LOOK_BACK, 0), index)
    texts = [one.result.text for at in places for one in transcript.exchanges_at(at)]
    if transcript.is_speech(index):
        texts += [transcript.messages[at].text for at in places if not transcript.is_speech(at)]
    return len(text) >= 20 and any(text.strip('.!"“”') in other for other in texts)


def _has_worked(exchange: Exchange, command: str) -> bool:
    """Asked only about a command that this harness flagged before, so it would flag another failure."""
    if exchange.failed or _MASKS_FAILURE.search(re.sub(r"'[^']*'|\"[^\"]*\"", "", command)):
        return False
    return exchange.envelope.exit_code == 0 or not _UNFINISHED.search(exchange.result.text[-5_000:])


def _is_retry(failed: str, worked: str) -> bool:
    """The same job, by the same or other means. Another target for the same program is another job."""
    before, after = failed.split(), worked.split()
    changes = [change for change in SequenceMatcher(None, before, after).get_opcodes() if change[0] != "equal"]
    if len(changes) > 2 or not (set(before) & set(after) or failed in worked):
        return False
    return all(
        start == 0 or all(word.startswith("-") for word in (*before[start:end], *after[first:last]))
        for _, start, end, first, last in changes
    )
