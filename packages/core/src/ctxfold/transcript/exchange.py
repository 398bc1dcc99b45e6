"""A call with its result. What the call does is `Action`'s to say; this adds what only the result tells."""

import re
from dataclasses import dataclass
from functools import cached_property

from ctxfold.actions import filetext, lines, scripts
from ctxfold.actions.action import OWN_TOOLS as OWN_TOOLS
from ctxfold.actions.action import Action
from ctxfold.actions.envelope import Envelope, unwrap
from ctxfold.actions.names import asks_user
from ctxfold.actions.paths import same_file as same_file
from ctxfold.dialects import Result
from ctxfold.dialects.model import with_blocks
from ctxfold.transcript.checks import check_of

_ERROR_OPENING = re.compile(
    r"\s*(?:OBSERVATION:\s*|Call id: \S+\s*)?(?:<tool_use_error>|error\b|Traceback \("
    r"|fatal:|failed to|could not|no replacement|apply_patch verification failed|the user doesn't want)",
    re.I,
)
_REFUSAL = re.compile(
    r"(?<![\w/.-])(?:denied|rejected|declined|cancell?ed|aborted|skipped|failed|not (?:allowed|permitted|found|applied)"
    r"|no match|unable to|cannot|did not)(?![\w/-]|\.\w)|[\"'](?:success|ok)[\"']: ?false|[\"']error[\"']: ?[\"'{t]",
    re.I,
)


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
        texts = [value for value in self.values.values() if isinstance(value, str)]
        if scripts.may_print_a_file(str(self.values.get("code", ""))):
            return True
        return self.kind == "other" and filetext.may_be_named_in(" ".join(texts), self.envelope.body)

    @cached_property
    def failed(self) -> bool:
        code = self.envelope.exit_code
        if self.result.is_error or code is not None:
            return self.result.is_error or code != 0
        body = self.envelope.body
        if self.kind == "edit" and self.command is None and _REFUSAL.search(_opening(body)):
            return True
        return bool(_ERROR_OPENING.match(body)) and (self.kind not in ("read", "skill") or len(body) < 500)

    def _overwritten(self) -> list[str]:
        """A command that failed may have got as far as its edits, or not."""
        unsure = self.command is not None and self.kind == "edit" and "*** Begin Patch" not in self.command
        return [*super()._overwritten(), *(self.paths if unsure and self.failed else ())]

    def split(self, body: str) -> lines.Lines:
        """Its output, or a shortened form of that, apart from the gutter if it has one."""
        return lines.split(body) if self._has_gutter else lines.unnumbered(body)

    def body_lines(self) -> lines.Lines:
        """The output, numbered as in the file where the gutter or the call tells."""
        found = self.split(self.envelope.body)
        if self.first_line is None or any(found.numbers):
            return found
        count = len(found.raw) - (not found.raw[-1])  # a final line break starts no line
        return found._replace(numbers=[*range(self.first_line, self.first_line + count), None][: len(found.raw)])

    @cached_property
    def _has_gutter(self) -> bool:
        """Ids and years count upwards too, so the call must give reason to expect line numbers."""
        body = self.envelope.body
        if lines.has_unmistakable_gutter(body):
            return True
        if self.command is not None:
            return self.asks_for_numbers
        if self.kind not in ("read", "skill"):
            return self.kind == "edit" or (self.kind == "search" and "pattern" in self.values)
        asked = [one for value in self.values.values() for one in (value if isinstance(value, list) else [value])]
        starts = {0, *(int(one) for one in asked if re.fullmatch(r"[0-9]{1,7}", str(one)[:8]))}
        return lines.counts_from(body, starts | {start + 1 for start in starts})


def _opening(body: str) -> str:
    """What a tool says about an edit, without the code that it may echo below."""
    start = body[:300].lstrip()
    return start if start.startswith("{") else start.partition("\n")[0]
