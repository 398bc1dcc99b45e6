"""Plays generated conversations on every route, and counts the views that the strict provider would refuse."""

import argparse
import gc
import logging
import os
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ.update(LANGSMITH_TRACING="false", DO_NOT_TRACK="1")

from support.histories import ROUTES, play


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=100, help="the first; the tests use those below 100")
    parser.add_argument("--only", default="", help="a pattern for the routes")
    options = parser.parse_args()
    logging.getLogger("ctxfold").setLevel(logging.ERROR)  # budgets this small force losses, and each is logged
    gc.set_threshold(100_000)
    routes = [route for route in ROUTES if re.search(options.only, route)]
    requests, folds, over, faults = Counter(), Counter(), Counter(), Counter()
    with suppress(KeyboardInterrupt):  # Ctrl-C gives the figures so far
        for seed in count(options.seed):
            for route in routes:
                try:
                    for _, report in play(route, seed):
                        requests[route] += 1
                        folds[route] += bool(report.fold)
                        over[route] += report.over_budget
                except AssertionError as error:
                    requests[route] += 1
                    faults[route] += 1
                    print(f"{error.__notes__[-1]}: {str(error)[:200]}", flush=True)
            if seed % 10 == 0:
                print(f"seed {seed}: {requests.total():,} requests in {time.process_time():.0f} s", file=sys.stderr)
            if requests.total() >= options.requests:
                break
    print(f"{'route':42}{'requests':>10}{'folds':>8}{'over budget':>13}{'invalid':>9}")
    for route in routes:
        print(f"{route:42}{requests[route]:10,}{folds[route]:8,}{over[route]:13,}{faults[route]:9,}")
    print(f"{'all':42}{requests.total():10,}{folds.total():8,}{over.total():13,}{faults.total():9,}")
    print(f"{time.process_time():.0f} s of processor time")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
