"""A call with its result. What the call does is `Action`'s to say; this adds what only the result tells."""

import re
import zlib
from dataclasses import dataclass

from ctxfold.caches import cached_property
from ctxfold.history.actions import changes, files, gutters
from ctxfold.history.actions.action import Action
from ctxfold.history.actions.envelope import Envelope, unwrap
from ctxfold.history.actions.names import asks_user
from ctxfold.history.actions.shell import effects, reads
from ctxfold.providers.dialects import Result
from ctxfold.providers.dialects.model import with_blocks

LETTERS = "bcdfghjklmnpqrstvwxz"  # no vowels, so no words

_ERROR_OPENING = re.compile(
    r"\s*(?:OBSERVATION:\s*|Call id: \S+\s*)?(?:<tool_use_error>|error\b|Traceback \("
    r"|fatal:|failed to|could not|no replacement|apply_patch verification failed|the user doesn't want)",
    re.I,
)
_CUT_BY_HARNESS = re.compile(
    r"\d \w{4,10} (?:truncated|omitted|elided)|(?:[\[<…]|\.\. )(?:\w{1,20} ){0,2}(?:[Tt]runcated|omitted|clipped)"
)
_RAN_INSTEAD = re.compile(r"Executed instead: \S{1,100} with arguments .*")  # LangChain's, after any note of the user's
_NOTICE_WITHIN = 2_000  # characters
_NOTHING_PRINTED = re.compile(r"\s*(?:\((?:Bash completed with )?no (?:output|content)\)\s*)?", re.I)


@dataclass(frozen=True, eq=False)
class Exchange(Action):
    result: Result
    step: int
    address: str
    """Its place among the results, such as `r14.2`."""
    index: int
    """Where the result's message stands in the history."""
    slot: int
    """Which of that message's results it is."""

    @cached_property
    def check(self) -> str:
        return check_of(self.call.name, self.result.text, *map(str, self.call.values.values()))

    @property
    def ref(self) -> str:
        """What the model passes to `ctx_decompress` to get the result."""
        return self.address + self.check

    @property
    def step_ref(self) -> str:
        """The same for the whole step, with its calls."""
        return f"s{self.step}{self.check}"

    @cached_property
    def envelope(self) -> Envelope:
        return unwrap(self.result.text)

    @property
    def whole_text(self) -> str:
        return with_blocks(self.result.text, self.result.attached)

    @property
    def is_users_answer(self) -> bool:
        """Told by the tool's name or the harness's error flag, since any page can claim to quote the user."""
        refused = self.result.is_error and self.result.text.startswith("The user") and "said:" in self.result.text
        return refused or asks_user(self.call.name)

    @cached_property
    def may_be_file_text(self) -> bool:
        """For a tool that is no shell: whether its result is, or may be, the text of a file."""
        if self.command is not None:
            return False
        if self.kind in ("read", "edit", "skill") or (self.given_paths and self.verb is None and self.query is None):
            return True
        if effects.may_print_a_file(str(self.values.get("code", ""))):
            return True
        return self.kind == "other" and files.may_be_named_in(" ".join(self.texts), self.envelope.body)

    @cached_property
    def replacement(self) -> str:
        """The harness's notice that a reviewer had another call run in its place, if there is one."""
        notice = _RAN_INSTEAD.search(self.result.text, 0, _NOTICE_WITHIN)
        return notice[0] if notice else ""

    @property
    def flagged(self) -> bool:
        """The harness says that it failed. Nothing else is ground for stating so."""
        return self.result.is_error or bool(self.envelope.exit_code) or self.result.text.startswith("<tool_use_error>")

    @cached_property
    def failed(self) -> bool:
        """It is flagged, was replaced or looks like an error. That it does not look like one proves nothing."""
        if self.replacement:
            return True
        if self.flagged or self.envelope.exit_code is not None:
            return self.flagged
        body = self.envelope.body
        return bool(_ERROR_OPENING.match(body)) and (self.kind not in ("read", "skill") or len(body) < 500)

    @property
    def sets_plan(self) -> bool:
        return self.kind == "plan" and not self.failed

    @cached_property
    def confirmed(self) -> bool:
        """For an edit or a read: its result is evidence that the file was changed, or that this is its text."""
        body, exited_well = self.envelope.body, self.envelope.exit_code == 0
        if self.failed or self.kind not in ("edit", "read", "skill") or self.envelope.before.startswith("isError"):
            return False
        if self.command is not None and changes.complains_of(body, self.paths):
            return False
        if self.kind != "edit":
            prints_one_file = self.command is not None and self.stretch is not None
            return (exited_well and prints_one_file) or any(self.split(body).numbers)
        if self.command is None or "*** Begin Patch" in self.command:
            return changes.confirms(body, self.paths)
        return (exited_well or _NOTHING_PRINTED.fullmatch(body[:100]) is not None) and effects.runs_straight(self.shell)

    def _overwritten(self) -> list[str]:
        """An edit that is not confirmed may have been made or not. A command that failed may have got that far."""
        is_program = self.command is not None and "*** Begin Patch" not in self.command
        unsure = self.kind == "edit" and not self.confirmed and (is_program or not self.flagged)
        return [files.ANY_FILE] if self.replacement else [*super()._overwritten(), *(self.paths if unsure else ())]

    def split(self, body: str) -> gutters.Lines:
        """Its output, or a shortened form of that, apart from the gutter if it has one."""
        return gutters.split(body) if gutters.may_be_in(body) and self._has_gutter else gutters.unnumbered(body)

    def body_lines(self) -> gutters.Lines:
        """The output, numbered as in the file where the gutter or the call tells."""
        body = self.envelope.body
        found = self.split(body)
        if any(found.numbers) and not (self.command and any(map(reads.renumbers, self.shell.printing))):
            return found
        count = len(found.raw) - (not found.raw[-1])  # a final line break starts no line
        first = self.stretch and self.stretch.first
        if first and (gap := _CUT_BY_HARNESS.search(body)):
            count = body.count("\n", 0, gap.start())  # the lines after it cannot be counted
        counted = range(first, first + count) if first else ()
        return found._replace(numbers=[*counted, *[None] * (len(found.raw) - len(counted))])

    @cached_property
    def _has_gutter(self) -> bool:
        """Ids and years count upwards too, so the call must give reason to expect line numbers."""
        body = self.envelope.body
        if gutters.has_unmistakable_gutter(body):
            return True
        if self.command is not None:
            return self.asks_for_numbers
        if self.kind not in ("read", "skill"):
            return self.kind == "edit" or (self.kind == "search" and "pattern" in self.values)
        return gutters.is_certain(self, body)


def check_of(*texts: str) -> str:
    """The three letters that tie a reference to its text: about two tokens, and shared once in 8,000 times."""
    number = zlib.crc32("\0".join(texts).encode(errors="surrogatepass"))
    return "".join(LETTERS[number // len(LETTERS) ** place % len(LETTERS)] for place in range(3))
