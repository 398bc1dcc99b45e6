"""Test runs. Only lines known to report a pass are cut: failures, what tests printed and the verdict all stay."""

import re

from ctxfold.filters.intent import Intent
from ctxfold.filters.page import Line, Page, cut
from ctxfold.filters.signals import is_trouble

_RUNNER = re.compile(
    r"\b(?:py\.?test|(?:unit|c|vi|nex)?test|jest|mocha|ava|rspec|phpunit|prove|bats|tox|nox)(?::\S+)?$"
)
_VERDICT = re.compile(
    r"\b\d+ (?:tests? |specs? )?(?:passed|passing|failed|failing|pass\b|examples?,|runs,|tests?,|specs?,|Tests )"
    r"|^Ran \d+ tests?|^(?:ok  |FAIL)\t|^(?:PASS|FAIL)$|^[#ℹ] (?:pass|tests) \d|^1\.\.\d|Tests run: \d|^Tests: +\d|% tests passed"
    r"|test session starts|^=== RUN |^TAP version|^OK \(\d+ test|^Files=\d+, Tests=|Passed: +\d|\[  PASSED  \]"
    r"|^Total tests: \d|\d tests completed|^BUILD (?:SUCCESSFUL|FAILED)|^running \d+ tests|Executed \d+ tests?",
    re.M,
)
_PASS = re.compile(
    r"""\S+::\S.*\ PASSED(?:\ +\[\ *\d+%\])?$ | (?:\[gw\d+\]\ \[\ *\d+%\]\ )?PASSED\ \S+::       # pytest
      | \S.*\ \.\.\.\ ?(?:ok|OK|passed|PASS(?:ED)?)(?:\ \([\d.]+\ ?[µm]?s\))?$            # unittest, cargo, deno
      | \s*+(?:[✓✔√]|\(pass\)|\[PASS(?:ED)?\]|\[\+\])\                                    # jest, vitest, mocha, bun
      | \s*+PASS(?:ED)?:?\ +\S | \s*+Passed\ \S.*\[[^\[]*s\]$                             # jest, nextest, dotnet
      | \s*+ok\ \d+\b(?!.*\#\ *(?i:skip|todo)) | \S+\ \.{2,}\ ok$                         # TAP, prove
      | \s*+---\ PASS:\  | ok\ \ \t | \?\ +\t\S+\t\[no\ test\ files\]                     # go
      | \S+\#.*\ =\ [\d.]+\ s\ =\ \.$                                                     # minitest
      | \[\ +OK\ \]\  | \ *+\d+/\d+\ +Test\ +\#\d+:.*\ Passed\ +[\d.]+\ sec$              # googletest, ctest
      | \[INFO\]\ Tests\ run:\ \d+,\ Failures:\ 0,\ Errors:\ 0,.*\ in\ \S+$               # maven
      | \S+\ >\ .*\ PASSED$ | Test\ [Cc]ase\ '.*'\ passed | [^:]+:\d+:\w+:PASS$           # gradle, XCTest, Unity
      | [│|\ ]*+(?:[├└]─|[+']--)\ .*\ (?:✔|\[OK\])$                                       # JUnit console
    """,
    re.X,
)
_PASS_BY_SHAPE = re.compile(
    r"(?:^\W{0,3}(?:ok|pass(?:ed)?)\b\W+\w|[\s.:\[](?:ok|pass(?:ed)?)\]?(?: +\(?[\d.]+ ?m?s\)?)?$)", re.I
)
_TOTAL = re.compile(
    r"\d+ (?:\w+ )?(?:passed|passing|ok|tests?|completed)\b(?!\))|(?i:\ball\b.*\bpassed|result|total|summary)"
)
_NOT_A_PASS = re.compile(r"\b(?:FAIL(?:ED)?|ERROR)\b|coverage: |\bnot (?:ok|pass)|(?i:\bfailed\b.*\bpassed\b)")
_SKIP = re.compile(
    r"\s*+(?:[○↓] |--- SKIP: |ok \d+\b.*# *(?i:skip))|\S+::\S.* SKIPPED\b|\S.* \.\.\. (?:skipped|ignored)\b|\S+#.* s = S$"
)
_START = re.compile(
    r"=== (?:RUN|PAUSE|CONT|NAME) |\s*+# Subtest: |\[ RUN +\] | +Start +\d+: |\[INFO\] Running \S+$"
    r"|Test [Cc]ase '.*' started|\S+::\S+ ?$|\s++1\.\.\d+$|\[-{10}\] \d+ tests? from |\s*+▶ "
)
_DOTS = re.compile(r"(?:\S+\.\w+ )?[.sxSFE*]+ *(?:\[ *\d+%\]|\d+ / \d+ \( *\d+%\))|[.sxSFE*]{20,}")
_FAILURE_SECTION = re.compile(r"^(?:=+ (?:FAILURES|ERRORS) =+|(?:FAIL|ERROR): .*|Failures:|\s+1\) .*)$", re.M)
_FRAME_RULE = re.compile(r"(?:_ ){10,}_? ?")
_RULE = re.compile(r"([=_⎯─-])\1{9,}")
_BANNER = re.compile(r"([=_⎯─-])\1{9}")
_RSPEC_VERDICT = re.compile(r"^\d+ examples?, \d+ failures?", re.M)
_FEW_PASSES = 8
_FEW_SKIPS = 10
_PASSES = "passing tests"


def is_test_command(intent: Intent) -> bool:
    return any(_RUNNER.search(program) for program in intent.programs if not program.startswith(("ls ", "find ")))


def drop_passes(page: Page) -> bool:
    lines = page.unclaimed()
    text = "\n".join(line.text for line in lines)
    if not (is_test_command(page.intent) or _VERDICT.search(text)):
        return False
    passes = [line for line in lines if _is_pass(line.text)] + _rspec_passes(lines, text)
    if len(passes) < _FEW_PASSES:
        passes += _passes_by_shape(lines)
    failures_follow = _FAILURE_SECTION.search(text)
    dots = [line for line in lines if _DOTS.fullmatch(line.text) and (failures_follow or _all_passed(line.text))]
    if not (passes or dots or _VERDICT.search(text)):
        return False
    if len(dots) >= 3:
        cut(dots, "test progress")
    if len(passes) >= _FEW_PASSES:
        cut(passes, _PASSES)
        skips = [line for line in lines if not line.cut and _SKIP.match(line.text)]
        cut(skips[_FEW_SKIPS:], "skipped tests")
        _drop_tap_details(lines)
        _drop_announcements(lines)
        _drop_empty_suites(lines)
    _shorten_rules(lines)
    return True


def _is_pass(text: str) -> bool:
    return (
        _PASS.match(text) is not None
        and "coverage: " not in text
        and not re.match(r"\s*[✓✔√] \d+ (?:tests?|pass)", text)
    )


def _all_passed(dots: str) -> bool:
    return not re.search(r"(?:^| )[.sxS*]*[FE][.sxSFE*]*(?: |$)", dots)


def _passes_by_shape(lines: list[Line]) -> list[Line]:
    """For runners that no pattern names: many lines that start or end with a plain word for success."""
    found = [
        line
        for line in lines
        if _PASS_BY_SHAPE.search(line.text) and not (_NOT_A_PASS.search(line.text) or _TOTAL.search(line.text))
    ]
    return found if len(found) >= _FEW_PASSES * 2 else []


def _rspec_passes(lines: list[Line], text: str) -> list[Line]:
    """RSpec's outline has no sign for a pass: it is an indented leaf without a remark, above the failures."""
    if not _RSPEC_VERDICT.search(text):
        return []
    end = next(
        (at for at, line in enumerate(lines) if line.text.startswith(("Failures:", "Pending:", "Finished in"))), 0
    )
    return [
        line
        for line, following in zip(lines[:end], lines[1:], strict=False)
        if re.match(r"(?:  )+[a-z]", line.text)
        and following.indent <= line.indent
        and not re.search(r"\((?:FAILED|PENDING)|\.rb:\d", line.text)
    ]


def _drop_tap_details(lines: list[Line]) -> None:
    """The YAML block under an `ok` holds its duration."""
    for at, line in enumerate(lines):
        if at and line.text.strip() == "---" and lines[at - 1].text.lstrip().startswith("ok "):
            block = lines[at : at + 5]
            ends = [size for size, other in enumerate(block, 1) if other.text.strip() == "..."]
            if ends and all(other.text.lstrip().startswith(("duration", "type:")) for other in block[1 : ends[0] - 1]):
                cut(block[: ends[0]], _PASSES)


def _drop_announcements(lines: list[Line]) -> None:
    """A line that announces a test goes once the test has reported; one that hangs or prints keeps its name."""
    reported = {
        word for line in lines if line.cut or line.text.lstrip().startswith("--- ") for word in line.text.split()
    }
    for at in range(len(lines) - 2, -1, -1):
        line, following = lines[at], lines[at + 1]
        if line.cut or not _START.match(line.text):
            continue
        if line.text.startswith("=== ") or "::" in line.text:
            quiet = following.cut or following.blank or following.text.startswith(("--- ", "=== "))
            done = quiet and line.text.split()[-1] in reported
        else:
            done = bool(following.cut) or (line.text.lstrip().startswith("1..") and bool(lines[at - 1].cut))
        if done:
            line.cut = _PASSES


def _drop_empty_suites(lines: list[Line]) -> None:
    """A heading goes when everything under it has."""
    shallowest_kept = 0  # the indentation of the nearest line below that stays
    below: Line | None = None
    for line in reversed(lines):
        if line.blank:
            below = None
            continue
        heads_passes = below is not None and below.cut == _PASSES and below.indent > line.indent
        plain = not (re.search(r"[:={(]|\d\)|^\s*(?:at|[●○↓❯>-]) ", line.text) or is_trouble(line.text))
        if not line.cut and heads_passes and plain and shallowest_kept <= line.indent and _is_outline(line, below):
            line.cut = _PASSES
        if not line.cut:
            shallowest_kept = line.indent
        elif line.indent < shallowest_kept:
            shallowest_kept = line.indent
        below = line


def _is_outline(heading: Line, child: Line | None) -> bool:
    """Outlines step in by two. What a test printed starts at the margin, so a line there is never taken for a heading."""
    return child is not None and heading.indent > 0 and child.indent == heading.indent + 2


def _shorten_rules(lines: list[Line]) -> None:
    for line in lines:
        if _FRAME_RULE.fullmatch(line.text):
            line.text = "_ _ _"
        elif _BANNER.match(line.text):
            line.text = _RULE.sub(r"\1\1\1", line.text)
