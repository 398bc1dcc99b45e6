"""One Claude agent in each framework: as it comes, with the framework's own caching, and with ctxfold."""

import argparse
import gc
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LANGSMITH_TRACING="false", DO_NOT_TRACK="1")
os.environ.update(LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")

from support.claude_agents import FRAMEWORKS, bill, script
from support.provider import FakeProvider


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[15, 60])
    options = parser.parse_args()
    gc.set_threshold(100_000)
    print(f"{'calls':>5}  {'framework':12}{'plain':>11}{'own caching':>13}{'ctxfold':>11}{'of plain':>10}{'of own':>8}")
    with FakeProvider() as provider, tempfile.TemporaryDirectory() as folder:
        for calls in options.calls:
            for name, run in FRAMEWORKS.items():
                os.environ["CTXFOLD_STORE"] = f"sqlite:///{folder}/{name}{calls}.db"
                bills = []
                for arm in ("plain", "own", "ctxfold"):
                    provider.reset(script(calls))
                    run(provider, arm)
                    assert len(provider.exchanges) == calls and not provider.rejected
                    bills.append(bill(provider.exchanges))
                plain, own, ours = bills
                print(
                    f"{calls:5}  {name:12}{plain:11,.0f}{own:13,.0f}{ours:11,.0f}{ours / plain:10.2f}{ours / own:8.2f}"
                )


if __name__ == "__main__":
    main()
