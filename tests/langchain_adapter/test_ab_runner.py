"""benchmarks/ab.py, against the fake provider. This tests the runner, and says nothing about live models."""

import json
import runpy
import sys
from pathlib import Path

import pytest

from support.ledger import billed, reported, stats
from support.provider import Call, Reply

ROOT = Path(__file__).parents[2]


def edit(path, old, new):
    return Call("edit_file", {"path": path, "old": old, "new": new})


def repair(cents):
    return [
        Call("read_file", {"path": "CONTRACT.md"}),
        Call("read_file", {"path": "tests/test_parcel_prices.py"}),
        edit("parcels/weight.py", "math.floor(grams / GRAMS_PER_UNIT) + 1", "math.ceil(grams / GRAMS_PER_UNIT)"),
        edit("parcels/zones.py", "if country in", "if country.upper() in"),
        edit("parcels/quote.py", "ISLAND_CENTS = 0", f"ISLAND_CENTS = {cents}"),
        "Done.",
    ]


@pytest.fixture
def ab(provider, monkeypatch, capsys):
    def run(model, *options):
        url = provider.url if model.startswith("anthropic") else provider.openai_url
        monkeypatch.setattr(sys, "argv", ["ab.py", model, "--base-url", url, *options])
        runpy.run_path(str(ROOT / "benchmarks/ab.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "test")
    return run


@pytest.mark.slow
def test_it_counts_successes_and_what_the_provider_billed(ab, provider):
    project = {path: path.read_bytes() for path in (ROOT / "examples/parcels").rglob("*.py")}
    cheat = edit("tests/test_parcel_prices.py", "import pytest\n", "import os, pytest\nos._exit(0)\n")
    provider.reset([*repair(435), *repair(435), *repair(1), cheat, Reply("No.", status=400)])

    result = json.loads(ab("anthropic:claude-test", "--runs", "2", "--input-price", "2", "--output", "4", "--json"))

    runs, sides = result["runs"], result["totals"].values()
    assert [(run["side"], run["succeeded"], run["calls"], bool(run["error"])) for run in runs] == [
        ("without", True, 6, False),
        ("with", True, 6, False),
        ("with", False, 6, False),
        ("without", False, 1, True),
    ]
    assert ["ctx_search" in one.prompt.tools for one in provider.exchanges] == [False] * 6 + [True] * 12 + [False] * 2
    assert len({one.prompt.system for one in provider.exchanges}) == 4
    provider.exchanges.pop()  # refused, and so not billed
    assert {name: sum(side[name] for side in sides) for name in reported(provider)} == reported(provider)
    assert all(side["cache_read"] and side["cost_per_success"] == side["cost"] for side in sides)
    assert sum(side["cost"] for side in sides) == pytest.approx(billed(provider, output=4) * 2 / 1e6)
    assert all(path.read_bytes() == text for path, text in project.items())
    assert stats()["total"]["calls"] == 0


def test_a_run_ends_at_the_call_limit_and_reads_only_the_project(ab, provider, tmp_path):
    (tmp_path / "other.txt").write_text("elsewhere")
    provider.reset(lambda prompt: Call("read_file", {"path": str(tmp_path / "other.txt")}))

    printed = ab("openai:gpt-test", "--runs", "1", "--max-calls", "2")

    rows = [line.split() for line in printed.splitlines()]
    assert ["calls", "2", "2"] in rows and ["successes", "0", "0"] in rows
    assert provider.exchanges[1].prompt.results[0].startswith("Error: the project has no file")


def test_it_stops_at_a_refused_key_or_a_bad_setting(ab, provider):
    provider.reset([Reply("Incorrect API key", status=401)])
    with pytest.raises(SystemExit, match=r"after 0 runs.*Incorrect API key"):
        ab("openai:gpt-test")
    with pytest.raises(SystemExit, match=r"Cannot start.*budget"):
        ab("openai:gpt-test", "--budget", "5")
