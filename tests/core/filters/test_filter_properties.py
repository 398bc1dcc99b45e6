import json
import logging
import random
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold import filter_output
from ctxfold.history.actions.envelope import unwrap
from ctxfold.history.actions.shell.parser import Command
from ctxfold.history.actions.shell.reads import files_printed

RECORDINGS = [path.read_bytes().decode().split("\n") for path in sorted(Path(__file__).parent.glob("recorded/*.txt"))]


@pytest.fixture(autouse=True)
def no_filter_may_raise(caplog):
    """A fault in a filter is caught and logged, which would otherwise pass for an answer."""
    yield
    assert [record.exc_text for record in caplog.get_records("call") if record.levelno >= logging.WARNING] == []


def damaged(rng):
    """Recordings cut short, spliced and with lines lost, as timeouts and parallel jobs leave them."""
    command, *lines = rng.choice(RECORDINGS)
    for _ in range(rng.randrange(6)):
        at, other = rng.randrange(len(lines) + 1), rng.choice(RECORDINGS)
        start = rng.randrange(len(other))
        patch = rng.choice([[], other[start : start + rng.randrange(40)], [other[start][: rng.randrange(30)]]])
        lines[at : at + rng.choice([0, 1, 5, 1000])] = patch
    return lines, rng.choice([command, command, None, "make"])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.sampled
def test_damaged_output_is_never_longer_and_gaps_are_flagged(seed):
    rng = random.Random(seed)
    for _ in range(200):
        lines, command = damaged(rng)
        text = "\n".join(lines)
        result = filter_output(text, command, lossless=rng.random() < 0.3)
        assert len(result.text) <= len(text)
        assert result.lossy or " cut: " not in result.text


@pytest.mark.parametrize(
    "error", ["FATAL: scale 7 is gone", "    ScaleError: scale 7 is gone", "Killed (scale 7 is gone)"]
)
@pytest.mark.sampled
def test_an_error_survives_wherever_it_lands(error):
    rng = random.Random(0)
    for command, *lines in RECORDINGS * 4:
        if command == "git diff" and error.startswith(" "):
            continue  # it would be a line of the lock file
        at = rng.randrange(len(lines))
        text = "\n".join([*lines[:at], error, *lines[at:]])
        assert "scale 7 is gone" in filter_output(text, command).text, (command, at)


@given(
    st.lists(st.text(st.characters() | st.sampled_from('\x1b[m\r\b\n\n {}":,<>@/1\ud800')), min_size=1),
    st.none() | st.text(),
)
@pytest.mark.slow
def test_any_text_and_command_get_an_answer(parts, command):
    text = "\n".join(parts * (700 // (len("".join(parts)) + len(parts)) + 1))
    assert len(filter_output(text, command).text) <= len(text)


def expanded(value):
    """Read tables back into lists of objects."""
    if isinstance(value, list):
        return [expanded(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "columns" not in value:
        return {key: expanded(member) for key, member in value.items()}
    records = []
    for row in value["rows"]:
        cells = value.get("in_every_row", {}) | dict(zip(value["columns"], row, strict=False))
        record = expanded(cells.pop("(other keys)", {}))
        for name, cell in cells.items():
            *parents, key = name.split(".")
            place = record
            for parent in parents:
                place = place.setdefault(parent, {})
            place[key] = expanded(cell)
        records.append(record)
    if "(key)" in records[0]:
        return {record.pop("(key)"): record for record in records}
    if "(list)" in records[0]:
        lists = {}
        for record in records:
            lists.setdefault(record.pop("(list)"), []).append(record)
        return list(lists.values())
    return records


KEYS = st.sampled_from(["identifier", "shipping_address", "weight_in_grams", "state"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=5,
)
RECORDS = st.fixed_dictionaries({"identifier": VALUES, "shipping_address": VALUES}, optional={"state": VALUES})


@given(st.lists(RECORDS, min_size=3, max_size=6))
@pytest.mark.slow
def test_json_can_be_read_back(records):
    value = {"list": records, "lists": [records] * 3, "map": dict(zip("abcdef", records, strict=False))}
    text = json.dumps(value, indent=4)
    result = filter_output(text, lossless=True)
    assert len(result.text) < len(text)
    assert expanded(json.loads(result.text)) == value


@given(
    st.lists(st.tuples(st.sampled_from(["dock", "north gate", "yard"]), st.integers(1, 30)), min_size=1),
    st.integers(1, 9),
)
def test_counted_repeats_can_be_read_back(runs, times):
    lines = [f"waiting at the {place}" for place, count in runs for _ in range(count)] * times
    restored = []
    for line in filter_output("\n".join(lines), lossless=True).text.split("\n"):
        repeat = re.fullmatch(r"\[previous (\d*) ?lines? repeated (\d+) more times\]", line)
        restored += restored[-int(repeat[1] or 1) :] * int(repeat[2]) if repeat else [line]
    assert restored == lines


@given(st.lists(st.text(min_size=1).map(lambda name: f"src/{name}"), min_size=1, unique=True))
def test_quoted_file_names_are_read_as_the_shell_would(names):
    assert files_printed(Command(shlex.join(["cat", *names])).printing) == names


@given(
    st.sampled_from(["", "Exit code 2\n", "Wall time: 1\nOutput:\n", "<returncode>0</returncode><output>"]),
    st.text(),
    st.sampled_from(["", "</output>", "\n(Open file: a)"]),
)
def test_a_plain_envelope_goes_back_on_exactly(before, body, after):
    envelope = unwrap(before + body + after)
    assert envelope.wrap(envelope.body) == before + body + after
