"""How long the reports take over a million calls: python benchmarks/stats.py [--postgres URL_OF_AN_EMPTY_DATABASE]

One made-up day is posted through the ledger's own code, then copied to the other days under new names.
Each time is that of the whole command, from the start of its process.
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, case, func, literal, select

from ctxfold.store import Database, Scope, ledger
from ctxfold.store.figures import CallRow
from ctxfold.store.ledger import Ledger, day_of

CTXFOLD = str(Path(sys.executable).with_name("ctxfold"))
TARGET_SECONDS = 2
RUNS = 3
DAYS, CALLS_A_DAY = 25, 40_000
DAY, FIRST_DAY = 86_400, 1_767_225_600
MODELS = {"small": 1.0, "medium": 3.0, "large": 5.0}
TOOLS = ("read", "bash", "grep", "edit", "fetch")


class Traffic(NamedTuple):
    users: int
    calls_a_task: int
    tasks_a_conversation: int


TRAFFIC = {
    "agents": Traffic(users=200, calls_a_task=10, tasks_a_conversation=4),
    "chat": Traffic(users=2_000, calls_a_task=1, tasks_a_conversation=4),
}


def one_day(traffic: Traffic) -> Iterator[CallRow]:
    rng, length = random.Random(0), traffic.calls_a_task * traffic.tasks_a_conversation
    for first in range(0, CALLS_A_DAY, length):
        user, model, size = rng.randrange(traffic.users), rng.choice(list(MODELS)), 0
        for step in range(length):
            read, size = size, size + rng.randrange(200, 4_000)
            lost = read if rng.random() < 0.03 else 0
            read, output = read - lost, rng.randrange(20, 900)
            cost = read * 0.1 + (size - read) * 1.25 + output * 5
            row = CallRow(calls=1, measured=1, tokens_before=size * 2, tokens_after=size, filtered=size)
            row.input, row.cache_read, row.cache_write, row.output = size, read, size - read, output
            row.cost, row.baseline = cost, cost * 1.4
            row.drops, row.lost_tokens, row.drop_cost = int(lost > 0), lost, lost * 1.15
            row.finished, row.cause = int((step + 1) % traffic.calls_a_task == 0), "expiry" if lost else ""
            row.id, row.at = f"{first + step:023x}", FIRST_DAY + (first + step) * DAY / CALLS_A_DAY
            row.tenant, row.user_id, row.model, row.asked_model = f"team-{user % 20}", f"user-{user}", model, model
            row.conversation, row.key, row.position = f"c-{first:012x}", f"{rng.getrandbits(128):032x}", step * 2 + 1
            row.task = f"{row.conversation} #{step // traffic.calls_a_task + 1}"
            yield row


def fill(store: str, traffic: Traffic) -> None:
    with Database(store).transaction() as connection:
        if connection.scalar(select(func.count()).select_from(ledger.totals)):
            sys.exit("That store has a ledger already. Name an empty one.")
        book = Ledger(connection)
        for number, line in enumerate(one_day(traffic)):
            book.write(line)
            tool, filter = TOOLS[number % len(TOOLS)], "tests" if number % 3 else ""
            book.add_output(Scope(line.tenant, line.user_id), line.at, "model", tool, filter, 900, 400)
        book.close()
        for day in range(1, DAYS):
            copy_first_day(connection, day)
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")


def copy_first_day(connection: Connection, day: int) -> None:
    def copy(table: Table, which: Any, **changes: Any) -> None:
        columns = [changes.get(column.name, column) for column in table.c]
        connection.execute(table.insert().from_select(table.c.keys(), select(*columns).where(which)))

    prefix, date = literal(f"d{day:02}"), literal(day_of(FIRST_DAY + day * DAY))
    c, t, o = ledger.calls.c, ledger.totals.c, ledger.outputs.c
    renamed = {name: prefix + c[name] for name in ("id", "conversation", "task", "key")}
    copy(ledger.calls, c.at < FIRST_DAY + DAY, at=c.at + day * DAY, **renamed)
    name = case((t.kind.in_(("conversation", "task")), prefix + t.name), else_=t.name)
    copy(ledger.totals, t.day == day_of(FIRST_DAY), day=date, name=name)
    copy(ledger.outputs, o.day == day_of(FIRST_DAY), day=date)


def timed(arguments: list[str]) -> tuple[float, float]:
    """Median seconds, by the clock and of this machine's CPU."""

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    walls, cpus = [], []
    for _ in range(RUNS):
        wall, cpu = clocks()
        subprocess.run([CTXFOLD, *arguments], capture_output=True, check=True)
        walls.append(clocks()[0] - wall)
        cpus.append(clocks()[1] - cpu)
    return statistics.median(walls), statistics.median(cpus)


def measure(name: str, store: str, folder: str) -> float:
    """Prints the times, and returns the longest."""
    traffic = TRAFFIC[name]
    os.environ.update(CTXFOLD_STORE=store, CTXFOLD_MODEL_PRICES=json.dumps(MODELS))
    fill(store, traffic)
    total = json.loads(subprocess.run([CTXFOLD, "stats", "--json"], capture_output=True, check=True).stdout)["total"]
    assert total["calls"] == DAYS * CALLS_A_DAY
    print(f"{name}: {total['calls']:,} calls, {total['tasks']['finished']:,} tasks, {traffic.users:,} users")
    commands = [f"stats --by {by}" for by in ("day", "tenant", "model", "conversation", "task", "tool")]
    commands += ["stats --by task --tenant team-3", "stats --by task --since 2026-01-19", "stats --html", "cache"]
    longest = 0.0
    for command in commands:
        wall, cpu = timed([*command.split(), *([f"{folder}/page.html"] if "--html" in command else [])])
        print(f"  {command:38}{wall:6.2f} s wall{cpu:6.2f} s CPU")
        longest = max(longest, wall)
    return longest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traffic", choices=TRAFFIC, help="only this kind; with --postgres, the default is agents")
    parser.add_argument("--postgres", metavar="URL", help="fill this empty database instead of a temporary SQLite file")
    options = parser.parse_args()
    names = [options.traffic or "agents"] if options.traffic or options.postgres else list(TRAFFIC)
    print(f"Median of {RUNS} runs. The target is {TARGET_SECONDS} s.")
    with tempfile.TemporaryDirectory() as folder:
        # Bytecode is cached, as in an ordinary install.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=folder)
        times = [measure(name, options.postgres or f"sqlite:///{folder}/{name}.db", folder) for name in names]
    return max(times) > TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
