"""Output of real tools. record.py says how each recording was made."""

import json
import re

import pytest

from ctxfold import filter_output

NOUNS = ("parcel", "depot", "route", "driver", "label", "tariff")

# Thirty tests pass and one fails: what must still be there, for each runner.
RUNS = {
    "ava": ["✘ [fail]: weighs the crate", "scale reads 41", "- 41", "+ 42", "1 test failed"],
    "bats": ["not ok 31 weighs", "`[ 41 = 42 ]' failed"],
    "cargo-test": ["test weighs ... FAILED", "left: 41", "right: 42", "30 passed; 1 failed"],
    "ctest": ["31 - weighs (Failed)", "1 tests failed out of 31"],
    "go-json": ["--- FAIL: TestWeighs/heavy", "got 41, want 42", "cache was cold", "FAIL\texample.com/crates"],
    "go-test": ["--- FAIL: TestWeighs/heavy", "got 41, want 42", "cache was cold", "FAIL\texample.com/crates"],
    "googletest": ["[  FAILED  ] Crate.weighs", "a.cc:32: Failure", "[  PASSED  ] 30 tests."],
    "jest": ["● weighs the crate", "scale reads 41", "Expected: 42", "Received: 41", "1 failed, 30 passed"],
    "meson": ["a:weighs", "exit status 1", "Fail:"],
    "mocha": ["1) weighs the crate", "scale reads 41", "41 == 42", "30 passing", "1 failing"],
    "node-spec": ["✖ weighs the crate", "scale reads 41", "41 == 42", "ℹ fail 1"],
    "node-tap": ["not ok 31 - weighs the crate", "scale reads 41", "41 == 42", "# fail 1"],
    "phpunit": ["✘ Weighs", "41 is identical to 42", "Tests: 31, Assertions: 31, Failures: 1."],
    "prove": ["not ok 31 - weighs", "got: '41'", "Result: FAIL"],
    "pytest": ["FAILED test_crate.py::test_weighs", "E   assert 41 == 42", "1 failed, 32 passed"],
    "pytest-sugar": ["test_weighs", "E   assert 41 == 42", "32 passed", "1 failed"],
    "pytest-xdist": ["FAILED test_crate.py::test_weighs", "E   assert 41 == 42", "1 failed, 32 passed"],
    "robot": ["| FAIL |", "41 != 42", "31 tests, 30 passed, 1 failed"],
    "tape": ["# weighs the crate", "scale reads 41", "not ok 31", "# fail  1"],
    "unittest": ["FAIL: test_weighs", "scale reads 41", "41 != 42", "Ran 32 tests", "FAILED (failures=1)"],
    "vitest": ["weighs the crate", "scale reads 41", "expected 41 to be 42", "1 failed | 30 passed"],
}
PLACE = re.compile(r"(\w+\.(?:py|ts|js|c|rs|go|java))[:(](\d+)")


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_failure_and_verdict_and_loses_its_passes(recorded, name, lossless):
    output, command = recorded(name)
    result = filter_output(output, command, lossless=lossless)
    assert [fact for fact in RUNS[name] if fact not in result.text] == []
    assert (result.filter, result.lossy) == ("tests", True)
    assert not re.search(r"route.sorts", result.text, re.I)


@pytest.mark.parametrize("name", sorted(RUNS.keys() - {"ava", "bats", "meson"}))
def test_a_run_is_recognised_without_its_command(recorded, name):
    assert filter_output(recorded(name)[0], "make check").text == filter_output(*recorded(name)).text


def places_in(grouped):
    """Read both layouts back: places under a message, and lines under a file."""
    found, file = set(PLACE.findall(grouped)), None
    for line in grouped.splitlines():
        if line.startswith("  at "):
            for word in line.split()[1:]:
                path, _, places = word.partition(":")
                found |= {(path.rpartition("/")[2], place.partition(":")[0]) for place in places.split(",")}
        elif re.fullmatch(r"\S+\.\w+", line):
            file = line.rpartition("/")[2]
        elif places := re.match(r"  ([1-9][\d:,]*) ", line):
            found |= {(file, place.partition(":")[0]) for place in places[1].split(",")}
    return found


@pytest.mark.parametrize(
    ("name", "messages"),
    [
        ("bandit", ["B101:assert_used", "B307:blacklist", "Severity: Medium"]),
        ("biome", ["lint/suspicious/noDebugger", "lint/style/useConst", "lint/suspicious/noDoubleEquals"]),
        ("cargo-broken", ["expected `u32`, found `&str`", "due to 12 previous errors"]),
        ("cargo-warnings", [f"unused variable: `{noun}`" for noun in NOUNS]),
        ("flake8", [f"F821 undefined name '{noun}_count'" for noun in NOUNS]),
        ("gcc", ["too few arguments to function", "return weigh();", "[-Wunused-variable]", "tariff.o] Error 1"]),
        ("go-vet", ["self-assignment of n", "wrong type int"]),
        ("javac", ["variable route_saves_count", "12 errors"]),
        ("mypy", [f'Name "{noun}_count" is not defined' for noun in NOUNS] + ["Found 24 errors"]),
        ("oxlint", ["no-debugger", "Variable 'spare' is declared but never used"]),
        ("pyright", [f'"{noun}_count" is not defined' for noun in NOUNS] + ["(reportReturnType)"]),
        ("ruff", [f"Undefined name `{noun}_count`" for noun in NOUNS] + ["Found 30 errors."]),
        ("tsc", [f"Cannot find name '{noun}_count'" for noun in NOUNS]),
        ("tsc-pretty", [f"Cannot find name '{noun}_count'" for noun in NOUNS]),
    ],
)
def test_diagnostics_keep_every_place_and_message(recorded, name, messages):
    output, command = recorded(name)
    text = filter_output(output, command).text
    assert len(text) < len(output)
    assert set(PLACE.findall(output)) - places_in(text) == set()
    assert [message for message in messages if message not in text] == []


def test_findings_under_a_file_heading_are_grouped(recorded):
    text = filter_output(*recorded("eslint")).text
    assert text.count("no-var") == 1
    assert places_in(text) == {(f"{noun}.js", line) for noun in NOUNS for line in "12"}


def test_a_template_error_keeps_its_errors_and_the_callers_line(recorded):
    output, command = recorded("gcc-template")
    text = filter_output(output, command).text
    assert all(line in text for line in output.splitlines() if " error: " in line or line.startswith("a.cc"))
    assert "candidate" not in text


def test_a_linters_json_keeps_every_finding(recorded):
    output, command = recorded("ruff-json")
    assert len(json.loads(filter_output(output, command).text)["rows"]) == len(json.loads(output))


def test_a_diff_keeps_source_hunks_and_counts_the_lock_file(recorded):
    output, command = recorded("git-diff")
    text = filter_output(output, command).text
    hunks = re.findall(r"^@@.*\n(?:[ +-].*\n)+", output.partition("diff --git a/uv.lock")[0], re.M)
    assert len(hunks) == 6
    assert all(hunk in text for hunk in hunks)
    assert text.endswith("+++ b/uv.lock\n[lines 83-489 cut: generated file, +200 -199]\n")


def test_a_lock_file_that_was_asked_for_is_shown(recorded):
    diff = "".join(recorded("git-diff")[0].partition("diff --git a/uv.lock")[1:])
    assert "\n+499\n" in filter_output(diff, "git diff uv.lock").text


def test_a_log_of_commits_keeps_hashes_messages_and_files(recorded):
    output, command = recorded("git-log")
    text = filter_output(output, command).text
    assert all(digest in text for digest in re.findall(r"^commit (\w{10})", output, re.M))
    assert all(f"Annotate app/{noun}.py\n  Says which file it is.\n app/{noun}.py | 1 +" in text for noun in NOUNS)


def test_a_status_keeps_each_path_in_its_section(recorded):
    output, command = recorded("git-status")
    before, after = (text.split("Changes not staged") for text in (output, filter_output(output, command).text))
    assert [re.findall(r"src/\S+", part) for part in after] == [re.findall(r"src/\S+", part) for part in before]
    assert "git restore" not in "".join(after)


def test_a_push_keeps_its_result(recorded):
    text = filter_output(*recorded("git-push")).text
    assert text == "[lines 1-6 cut: routine steps]\nTo ../remote.git\n * [new branch]      main -> main\n"


def test_found_paths_can_be_read_back(recorded):
    output, command = recorded("find")
    paths = []
    for line in filter_output(output, command).text.splitlines():
        folder, joined, names = line.partition("/: ")
        paths += [f"{folder}/{name}" for name in names.split()] if joined else [line]
    assert paths == output.splitlines()
    assert filter_output(output, command).text.count("/: ") >= len(NOUNS)


def test_paths_from_a_tool_stay_ready_to_copy(recorded):
    output, _ = recorded("find")
    assert filter_output(output).text == output


def test_a_recursive_listing_joins_names_unless_one_has_a_space(recorded):
    text = filter_output(*recorded("ls-recursive")).text
    assert text.startswith("src: depot driver label parcel route tariff\nsrc/depot: depot_loads.py depot_saves.py ")
    assert "\nparcel_sorts.py\ntwo words.py\n" in text


@pytest.mark.parametrize("name", ["tree", "ls-long"])
def test_a_listing_keeps_every_name(recorded, name):
    output, command = recorded(name)
    result = filter_output(output, command)
    assert re.findall(r"\w+\.py", result.text) == re.findall(r"\w+\.py", output)
    assert len(result.text) < len(output) * 0.7
    assert not result.lossy


def test_search_hits_can_be_read_back(recorded):
    output, command = recorded("grep")
    hits, file = [], None
    for line in filter_output(output, command).text.splitlines():
        if line[0].isdigit():
            hits.append(f"{file}:{line}")
        else:
            file = line
    assert hits == output.splitlines()


def test_a_log_keeps_each_distinct_error_and_the_slow_request(recorded):
    text = filter_output(*recorded("log")).text
    for fact in ("KeyError: 'tariff'", "KeyError: 'depot'", "disk is nearly full", "9000ms", "[150 like this, "):
        assert fact in text
    assert text.count("GET") < 10


def test_recursion_is_counted(recorded):
    result = filter_output(*recorded("recursion"))
    assert "[previous 6 lines repeated 28 more times]" in result.text
    assert result.text.endswith("RecursionError: maximum recursion depth exceeded\n")
    assert not result.lossy


def test_windows_line_ends_and_a_byte_order_mark_change_nothing(any_recording):
    output, command = any_recording
    clean = filter_output(output, command).text
    for variant in (output.replace("\n", "\r\n"), "\ufeff" + output):
        text = filter_output(variant, command).text
        assert text.removeprefix("\ufeff").replace("\r\n", "\n") == clean


def test_a_marker_never_claims_an_error_line(any_recording):
    output, command = any_recording
    lines = output.split("\n")
    for first, last in re.findall(r"^\[lines (\d+)-(\d+) cut", filter_output(output, command).text, re.M):
        assert not re.search(r"\b(?:FAIL(?:ED)?|not ok|error:|warning:) ", "\n".join(lines[int(first) - 1 : int(last)]))
