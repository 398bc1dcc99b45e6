"""Plays generated conversations on every route, and counts the views that the strict provider would refuse."""

import argparse
import logging
import re
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.histories import ROUTES, play


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=100, help="the first; the tests use those below 100")
    parser.add_argument("--only", default="", help="a pattern for the routes")
    options = parser.parse_args()
    logging.getLogger("ctxfold").setLevel(logging.ERROR)  # budgets this small force losses, and each is logged
    routes = [route for route in ROUTES if re.search(options.only, route)]
    requests, folds, over, faults, examples = Counter(), Counter(), Counter(), Counter(), {}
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
                examples.setdefault((route, re.sub(r"\d+", "N", str(error))[:110]), error.__notes__[-1])
        if requests.total() >= options.requests:
            break
    print(f"{'route':42}{'requests':>10}{'folds':>8}{'over budget':>13}{'invalid':>9}")
    for route in routes:
        print(f"{route:42}{requests[route]:10,}{folds[route]:8,}{over[route]:13,}{faults[route]:9,}")
    print(f"{'all':42}{requests.total():10,}{folds.total():8,}{over.total():13,}{faults.total():9,}")
    print(f"{time.process_time():.0f} s of processor time")
    for (_, fault), where in examples.items():
        print(f"{where}: {fault}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
