"""Fifty conversations at once over two proxy workers, one of them killed midway, against the same over one worker.

python benchmarks/proxy_workers.py [--steps 24] [--postgres URL]

Ten tenants each hold the same five conversations, word for word. Only their memory and their hidden rounds differ, so
anything that crossed would show. Clients use all three routes, streamed and not, and retry a lost connection.
"""

import argparse
import os
import re
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from litellm_adapter.agents import KINDS, Chat, Messages, Responses, new_key, source
from litellm_adapter.proxy_process import configured, deployment, wait_for

from support.provider import Call, FakeProvider, Reply
from support.stores import postgres_schema

TENANTS, EACH = 10, 5
BUDGET = 8_000
LIMITS = {Chat: "max_completion_tokens", Messages: "max_tokens", Responses: "max_output_tokens"}
MOST_ATTEMPTS = 5
# On a busy machine a worker takes more than uvicorn's five seconds to import LiteLLM, and is restarted for ever.
PATIENT = ("--timeout_worker_healthcheck", "240")


def limit_for(conversation, step):
    """The output limit tells the model whose turn it is, since nothing in the prompt may."""
    return 1_000 + conversation * 100 + step


def place_of(prompt):
    """The conversation, its step, and whether this is the call after a hidden round."""
    limit = next(prompt.body[name] for name in LIMITS.values() if name in prompt.body)
    conversation, step = divmod(limit - 1_000, 100)
    return conversation, step, any(call.id == f"hidden_{step}" for call in prompt.calls)


def model(prompt):
    conversation, step, has_looked = place_of(prompt)
    search = {"query": f"secret-{conversation // EACH}-search value_{step}"}
    read = Call("read", {"path": f"f{step}.py"}, f"read_{step}")
    if step % 4 == 1 and not has_looked:
        return Reply("Looking.", [Call("ctx_search", search, f"hidden_{step}")], thinking="Search", event_delay=0.005)
    calls = [Call("ctx_search", search, f"mixed_{step}"), read] if step % 4 == 3 else [read]
    return Reply(f"Step {step}.", calls, thinking="Read on", event_delay=0.005)


@dataclass
class Run:
    workers: list[str] = field(default_factory=list)
    """Which one gave each reply."""
    retried: list[Exception] = field(default_factory=list)
    degraded: list[int] = field(default_factory=list)
    prompts: dict[tuple, set] = field(default_factory=lambda: defaultdict(set))
    calls: int = 0
    invalid: int = 0
    crossed: int = 0


def converse(conversation, url, steps, run):
    tenant, topic = divmod(conversation, EACH)
    kind = KINDS[topic % len(KINDS)]
    key = new_key(team_id=f"t{tenant}")
    # A new connection for each request, so that conversations hop between the workers.
    agent = kind(url, key=key, stream=bool((tenant + topic) % 2), extra_headers={"connection": "close"})
    agent.history.append({"role": "user", "content": f"Review module {topic}."})
    for step in range(steps):
        for attempt in range(1, MOST_ATTEMPTS + 1):
            try:
                answer = agent.send(**{LIMITS[kind]: limit_for(conversation, step)})
                break
            except Exception as error:
                if hasattr(error, "status_code") or attempt == MOST_ATTEMPTS:
                    raise
                run.retried.append(error)
        assert answer.calls == [(f"read_{step}", "read")]
        run.workers.append(agent.headers["x-worker"])
        if agent.headers["x-ctxfold"] != "on":
            run.degraded.append(conversation)
        agent.history += agent.results([f"read_{step}"], source(topic * 100 + step))


def config_in(folder, provider, store):
    for tenant in range(TENANTS):
        (folder / f"t{tenant}").mkdir()
        (folder / f"t{tenant}/AGENTS.md").write_text(f"Our code name is secret-{tenant}-memory.\n")
    models = {"gpt": "openai/gpt-4.1", "claude": "anthropic/claude-sonnet-4-5"}
    teams = {f"t{tenant}": {"project": f"t{tenant}"} for tenant in range(TENANTS)}
    return {
        "model_list": [deployment(name, model, provider) for name, model in models.items()],
        "router_settings": {"num_retries": 0},
        "general_settings": {"custom_auth": "plugins.authenticate"},
        "litellm_settings": {"callbacks": ["ctxfold_litellm.hook", "plugins.worker"]},
        "callback_settings": {"ctxfold": {"store": store, "budget": BUDGET, "teams": teams}},
    }


def run_with(workers, steps, postgres):
    run, conversations = Run(), range(TENANTS * EACH)
    with (
        FakeProvider(model, window=BUDGET) as provider,
        tempfile.TemporaryDirectory() as name,
        postgres_schema(postgres) if postgres else nullcontext("store.db") as store,
        configured(
            Path(name), config_in(Path(name), provider, store), "--num_workers", str(workers), *PATIENT
        ) as proxy,
        ThreadPoolExecutor(len(conversations)) as pool,
    ):
        wait_for(lambda: proxy.log.count("Application startup complete") == workers, 240)
        started = time.monotonic()
        jobs = [pool.submit(converse, conversation, proxy.url, steps, run) for conversation in conversations]
        if workers > 1:
            wait_for(lambda: len(run.workers) >= len(jobs) * steps / 2 or any(job.done() for job in jobs), 900)
            ((busiest, _),) = Counter(run.workers[-len(jobs) :]).most_common(1)
            assert len(set(run.workers)) == workers and os.getpgid(int(busiest)) == proxy.process.pid
            os.kill(int(busiest), signal.SIGKILL)
        failures = [error for job in jobs if (error := job.exception())]
        shares = "/".join(map(str, Counter(run.workers).values()))
        print(f"{workers} worker(s): {len(run.workers)} replies ({shares}) in {time.monotonic() - started:.0f} s")
        for error in failures:
            print(f"  a conversation failed: {error!r}")
        run.calls, run.invalid = len(provider.exchanges), len(provider.rejected) + len(failures)
        for prompt in filter(None, (exchange.prompt for exchange in provider.exchanges)):
            place = place_of(prompt)
            run.crossed += set(re.findall(r"secret-(\d+)-", prompt.text)) != {str(place[0] // EACH)}
            # Signatures and item ids hold the provider's own counter, which differs from run to run.
            run.prompts[place].add(tuple((block.role, block.kind, block.name, block.text) for block in prompt.blocks))
    return run


def rewrites(run):
    ordered = [(place[0], min(prompts)) for place, prompts in sorted(run.prompts.items())]
    return sum(one == other and after[: len(before)] != before for (one, before), (other, after) in pairwise(ordered))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, choices=range(4, 100), default=24, metavar="4..99")
    parser.add_argument("--postgres", metavar="URL", help="a server to make a schema in; default: SQLite")
    arguments = parser.parse_args()
    one, two = (run_with(workers, arguments.steps, arguments.postgres) for workers in (1, 2))
    differing = sum(one.prompts.get(place) != two.prompts.get(place) for place in {*one.prompts, *two.prompts})
    rows = {
        "calls to the provider": lambda run: run.calls,
        "folds": rewrites,
        "requests retried by clients": lambda run: len(run.retried),
        "replies flagged as failed": lambda run: len(run.degraded),
        "invalid requests": lambda run: run.invalid,
        "prompts not their tenant's": lambda run: run.crossed,
    }
    print(f"{'':32}{'one':>7}{'two':>7}")
    for name, figure in rows.items():
        print(f"{name:32}{figure(one):7}{figure(two):7}")
    print(f"{differing} of {len(one.prompts)} prompts differ between the two runs")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    return bool(differing or any(run.invalid or run.crossed for run in (one, two)))


if __name__ == "__main__":
    sys.exit(main())
