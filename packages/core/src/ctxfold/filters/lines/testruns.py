"""Test runs. Only lines known to report a pass are cut: failures, what tests printed and the verdict all stay."""

import json
import re
from itertools import pairwise

from ctxfold.filters.output import Line, Output, cut, merge, sections
from ctxfold.history.actions.intent import Intent
from ctxfold.text.signs import is_trouble

# A sign of the runner, and its line for a pass. Another runner's way to say "pass" is something that a test printed.
# A sign is a line as only that program writes it: an inspection's checklist ends in "14 passed" too.
_RUNNERS = {
    "pytest": (
        r"^=+ test session starts|^(?:=+ )?\d+ (?:passed|failed)\b.{0,200} in \d+\.\d\ds\b",
        r"(?=\S*?::)\S++(?:(?!::).)*? PASSED(?: +\[ *\d+%\])?$|(?:\[gw\d+\] \[ *\d+%\] )?PASSED \S+::",
    ),
    "pytest-sugar": (r"^Test session starts \(platform", r" \S++.*? ✓++ ++\d+% "),
    "robot": (r"^.{69} \| (?:PASS|FAIL) \|\n(?:.*\n)?[-=]{78}$", r".* \| PASS \|$"),
    "unittest": (r"^Ran \d+ tests? in \d+\.\d{3}s$", r"\S.* \.\.\. ok$"),
    "cargo": (r"^running \d+ tests?$|^test result: \w+\. \d|^ +Summary \[ *[\d.]+s\]", r"test .* \.\.\. ok$| +PASS \["),
    "deno": (r"^running \d+ tests? from ", r".* \.\.\. ok \([\d.]+[µm]?s\)$"),
    "go": (
        r"^=== RUN   \S+$|^(?:ok  |FAIL)\t\S+(?:\t\d+\.\d{3}s|\t\(cached\)| \[\w+ failed\])",
        r"\s*+--- PASS: |\? +\t\S+\t\[no test files\]",
    ),
    "tap": (r"^TAP version|^1\.\.\d+$|^# pass +\d|^Files=\d", r"\s*+ok \d+\b(?!.*# *(?i:skip|todo))|\S+ \.{2,} ok$"),
    "jest and its like": (
        r"^Test Suites: .*\d total$|^Tests: {7}\d.* total$|^ Test Files  \d|^  \d+ passing \(\d+m?s\)$"
        r"|^ℹ duration_ms \d|^PHPUnit \d|^Ran \d+ tests? across \d+ files?\.|^Running \d+ tests? using \d+ workers?",
        r"\s*+(?:[✓✔√]|\(pass\)|\[PASS(?:ED)?\]|\[\+\]) (?!\d+ (?:tests?|pass))|\s*+PASS(?:ED)?:? +\S",
    ),
    "minitest": (r"^\d+ runs, \d+ assertions", r"[\w:]++.* = [\d.]+ s = \.$"),
    "googletest": (r"^\[={10}\] ", r"\[ +OK \] "),
    "ctest": (
        r"^Test project \S*/|% tests passed, \d+ tests failed out of",
        r" *+\d+/\d+ +Test +#\d+:.* Passed +[\d.]+ sec$",
    ),
    "maven": (
        r"Tests run: \d+, Failures: \d+, Errors: ",
        r"\[INFO\] Tests run: \d+, Failures: 0, Errors: 0,.* in \S+$",
    ),
    "gradle": (r"^> Task :", r"(?=.*? > ).* PASSED$"),
    "junit": (r"^Test run finished after", r"[│| ]*+(?:[├└]─|[+']--) .* (?:✔|\[OK\])$"),
    "dotnet": (r"^Test Run (?:Successful|Failed)\.$|^(?:Passed|Failed)! +- Failed: ", r"\s*+Passed \S.*s\]$"),
    "xctest": (r"Executed \d+ tests?, with \d", r"Test [Cc]ase '.*' passed"),
    "unity": (r"^\d+ Tests \d+ Failures", r"[^:]+:\d+:\w+:PASS$"),
    "rspec": (r"^\d+ examples?, \d+ failures?", r"(?!)"),
}
_SIGNS = {name: re.compile(sign, re.M) for name, (sign, _) in _RUNNERS.items()}
# How a failure's report, or a test's own output, starts, and the line that ends it.
_QUOTES = (
    (r"=+ (?:FAILURES|ERRORS|PASSES) =+$", r"=+ (?:short test summary|warnings summary|\d+ \w.* in )"),
    (r"(?:FAIL|ERROR): \S+ \(", r"Ran \d+ tests?"),
    (r"---- \S+ stdout ----", r"test result: "),
    (r" +(?:● |console\.[a-z]+$)", r" ?\S"),
    (r"std(?:out|err) \| ", r"$"),
    (r"⎯+ (?:Failed|Unhandled) ", r" +Test Files "),
    (r" +\d+ failing$", r"> | +\d+ passing"),
    (r" +(?:error|actual|expected): [|>]", r" +\.\.\.$"),
)
_QUOTED = [(re.compile(f"^{start}"), re.compile(f"^(?!{end})")) for start, end in _QUOTES]

_COMMAND = re.compile(
    r"\b(?:py\.?test|(?:unit|c|vi|nex)?test|jest|mocha|ava|rspec|phpunit|prove|bats|tox|nox)(?::\S{1,100})?$"
)
_VERDICT = re.compile(
    r"\d (?:tests? |specs? )?(?:passed|passing|failed|failing|pass\b|examples?,|runs,|tests?\b|specs?,|Tests )"
    r"|\n(?:ok  \t|FAIL\t|PASS\n|[#ℹ] (?:pass|tests) +\d|1\.\.\d|Tests: +\d|=== RUN |TAP version|Files=\d)"
    r"|Total tests: "
    r"|Tests run: \d|% tests passed|test session starts|Passed: +\d|\nBUILD (?:SUCCESSFUL|FAILED)"
)
_TALLY = re.compile(r"^\W{0,9}(?:ok|pass(?:ed)?|fail(?:ed)?):? +\d+ *$", re.I | re.M)
_PASS_BY_SHAPE = re.compile(
    r"(?:^\W{0,3}(?:ok|pass(?:ed)?)\b\W+\w|[\s.:\[](?:ok|pass(?:ed)?)\]?(?: +\(?[\d.]+ ?m?s\)?)?$)", re.I
)
_TOTAL = re.compile(
    r"\d (?:\w+ )?(?:passed|passing|ok|tests?|completed)\b(?!\))|(?i:\ball\b.{0,200}\bpassed|result|total|summary)"
)
_NOT_A_PASS = re.compile(r"\b(?:FAIL(?:ED)?|ERROR|WARN(?:ING)?)\b|(?i:\b(?:not|failed|expected|got|actual|want)\b)")
_NAME = re.compile(r"(?<!\S)(?=\S*?\w(?:[_/.]|::)\w)\S++")
_SKIP = re.compile(
    r"\s*+(?:[○↓] |--- SKIP: |ok \d+\b.*# *(?i:skip))|(?=\S*?::).* SKIPPED\b"
    r"|\S.* \.\.\. (?:skipped|ignored)\b|.* s = S$"
)
_START = re.compile(
    r"=== (?:RUN|PAUSE|CONT|NAME) |\s*+# Subtest: |\[ RUN +\] | +Start +\d+: |\[INFO\] Running \S+$"
    r"|Test [Cc]ase '.*' started|(?=\S*?::)\S++ ?$|\s++1\.\.\d+$|\[-{10}\] \d+ tests? from |\s*+▶ "
)
_DOTS = re.compile(r"(?:\S+\.\w+ )?[.sxSFE*]+ *(?:\[ *\d+%\]|\d+ / \d+ \( *\d+%\))|[.sxSFE*]{20,}")
_FAILED_DOT = re.compile(r"(?:^| )[.sxS*]*[FE][.sxSFE*]*(?: |$)")
_FAILURE_SECTION = re.compile(r"^(?:=+ (?:FAILURES|ERRORS) =+|(?:FAIL|ERROR): .*|Failures:| ++1\) .*)$", re.M)
_FRAME_RULE = re.compile(r"(?:_ ){10,}_? ?")
_BANNER = re.compile(r"([=_⎯!-])\1{5,}+( \S.* |\[\d+/\d+\])\1++")
_UNITTEST_RULES = ("=" * 70, "-" * 70)
_NOT_A_HEADING = re.compile(r"[:={(]|\d\)|^\s*(?:at|ok|[●○↓❯>✕×✖✗✘-]) ")
_ROBOT_RULE = "-" * 78
_RSPEC_VERDICT = re.compile(r"^(\d+) examples?, (\d+) failures?(?:, (\d+) pending)?", re.M)
_FEW_PASSES = 8
_FEW_SKIPS = 10
_PASSES = "passing tests"


def is_test_command(intent: Intent) -> bool:
    return any(_COMMAND.search(program) for program in intent.programs if not program.startswith(("ls ", "find ")))


def go_test_output(text: str) -> str | None:
    """The text inside the events of `go test -json`, and any lines between them. None for other output."""
    if not (text.startswith(('{"Time":', '{"ImportPath":')) and '"Action":"' in text[:500]):
        return None
    lines = []
    for line in text.splitlines(keepends=True):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            event = None
        match event:
            case {"Action": str(), "Output": str(output)}:
                lines.append(output)
            case {"Action": "start" | "run" | "pause" | "cont" | "pass" | "skip"}:
                pass
            case {"Action": "fail", "Test": str(test)} if any(f"--- FAIL: {test} " in seen for seen in lines[-50:]):
                pass
            case _:
                lines.append(line)
    return "".join(lines)


def drop_passes(output: Output) -> bool:
    everything = output.unclaimed()
    text = "".join(f"\n{line.text}" for line in everything)
    was_asked_for = is_test_command(output.intent)
    signs = _SIGNS if was_asked_for or _VERDICT.search(text) else {}
    known = [name for name, sign in signs.items() if sign.search(text)]
    if not (known or (was_asked_for and (_VERDICT.search(text) or _TALLY.search(text)))):
        return False  # a list of features has check marks too, and `./refund test` may name an environment
    for line in (line for _, *quote in sections(everything, *_QUOTED) for line in quote):
        line.quoted = True
    lines = [line for line in everything if not line.quoted]
    is_pass = re.compile("|".join(_RUNNERS[name][1] for name in known or _RUNNERS)).match
    passes = [line for line in lines if is_pass(line.text)] + _rspec_passes(lines, text)
    if not known and len(passes) < _FEW_PASSES:
        # An unknown runner has many lines that start or end with a plain word for success.
        alike = [line for line in lines if _PASS_BY_SHAPE.search(line.text) and not _says_more(line.text)]
        passes += alike if len(alike) >= _FEW_PASSES * 2 else []
    dots = [line for line in lines if _DOTS.fullmatch(line.text)]
    if dots and not _FAILURE_SECTION.search(text):
        dots = [line for line in dots if not _FAILED_DOT.search(line.text)]
    if not (passes or dots or known):
        return False
    if len(dots) >= 3:
        cut(dots, "test progress")
    if len(passes) >= _FEW_PASSES:
        cut(passes, _PASSES)
        cut((rule for line, rule in pairwise(lines) if line.cut and rule.text == _ROBOT_RULE), _PASSES)
        _drop_tap_details(lines)
        _drop_announcements(lines)
        _drop_empty_suites(lines)
        if "\nTAP version" in text and "\n# tests " in text and "# Subtest: " not in text:
            _drop_tape_titles(lines)
        if not output.lossless:
            cut([line for line in lines if not line.cut and _SKIP.match(line.text)][_FEW_SKIPS:], "skipped tests")
    if last := next((line for line in reversed(everything) if not line.blank), None):
        last.cut = None  # a run without a verdict shows how far it got
    _shorten_rules(everything)
    return True


def _says_more(text: str) -> bool:
    """Whether a line states a total or trouble. A word within a name such as `rejects_error` is neither."""
    return bool(_NOT_A_PASS.search(text) or _TOTAL.search(text)) or is_trouble(_NAME.sub("", text))


def _rspec_passes(lines: list[Line], text: str) -> list[Line]:
    """The passes in RSpec's outline, which have no sign: indented leaves without a remark, above the failures."""
    verdict = _RSPEC_VERDICT.search(text)
    if not verdict:
        return []
    headings = ("Failures:", "Pending:", "Finished in")
    end = next((at for at, line in enumerate(lines) if line.text.startswith(headings)), 0)
    leaves = [
        line
        for line, following in pairwise(lines[: end + 1])
        if re.match(r"(?:  )+\S", line.text)
        and following.indent <= line.indent
        and not re.search(r"\((?:FAILED|PENDING)|\.rb:\d", line.text)
    ]
    examples, failures, pending = (int(count or 0) for count in verdict.groups())
    return leaves if len(leaves) <= examples - failures - pending else []  # or else a test printed some of them


def _drop_tape_titles(lines: list[Line]) -> None:
    """Cut the comment with which tape names a test, if all the assertions under it are cut."""
    all_passed = False
    for line, following in reversed(list(pairwise(lines))):
        if following.text.startswith("# ") or following.blank:
            all_passed = True
        if line.text.startswith("# ") and all_passed and following.text.startswith("ok "):
            line.cut = _PASSES
        all_passed &= bool(line.cut)


def _drop_tap_details(lines: list[Line]) -> None:
    """Cut the YAML block under an `ok`, if it holds only a duration and a type."""
    for at, line in enumerate(lines):
        if at and line.text.strip() == "---" and lines[at - 1].text.lstrip().startswith("ok "):
            block = lines[at : at + 5]
            ends = [size for size, other in enumerate(block, 1) if other.text.strip() == "..."]
            if ends and all(other.text.lstrip().startswith(("duration", "type:")) for other in block[1 : ends[0] - 1]):
                cut(block[: ends[0]], _PASSES)


def _drop_announcements(lines: list[Line]) -> None:
    """Cut the line that announces a test once the test has reported. One that hangs or prints keeps it."""
    reports = (line for line in lines if line.cut or line.text.lstrip().startswith("--- "))
    reported = {word for line in reports for word in line.text.split()}
    for at in range(len(lines) - 2, -1, -1):
        line, following = lines[at], lines[at + 1]
        if line.cut or not _START.match(line.text):
            continue
        if line.text.lstrip().startswith("# Subtest: ") and _SKIP.match(following.text):
            merge([line])  # the next line has the name too
            continue
        if line.text.startswith("=== ") or "::" in line.text:
            quiet = following.cut or following.blank or following.text.startswith(("--- ", "=== "))
            done = quiet and line.text.split()[-1] in reported
        else:
            done = bool(following.cut) or (line.text.lstrip().startswith("1..") and bool(lines[at - 1].cut))
        if done:
            line.cut = _PASSES


def _drop_empty_suites(lines: list[Line]) -> None:
    """Cut each heading under which everything is cut."""
    shallowest_kept = 0  # the indentation of the nearest line below that stays
    below: Line | None = None
    for line in reversed(lines):
        if line.blank:
            below = None
            continue
        # Outlines step in by two. What a test printed starts at the margin, so a line there is never a heading.
        heads_passes = below and below.cut == _PASSES and line.indent and below.indent == line.indent + 2
        if not line.cut and heads_passes and shallowest_kept <= line.indent:
            line.cut = None if _NOT_A_HEADING.search(line.text) or is_trouble(line.text) else _PASSES
        if not line.cut or line.indent < shallowest_kept:
            shallowest_kept = line.indent
        below = line


def _shorten_rules(lines: list[Line]) -> None:
    for line in lines:
        if _FRAME_RULE.fullmatch(line.text):
            line.text = "_ _ _"
        elif line.text in _UNITTEST_RULES:
            line.text = line.text[:3]
        elif banner := _BANNER.fullmatch(line.text):
            line.text = banner[1] * 3 + banner[2] + banner[1] * 3
