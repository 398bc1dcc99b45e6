"""What tracing and telemetry add to a call: python benchmarks/tracing.py [--steps N] [--plain]

One agent's conversation goes through each compressor in turn, call by call, with a SQLite store. A call is
`compress_request` and `record_usage`. The ledger's thread catches up between calls, as it does while a model answers,
and its time is given apart. `--plain` uses no newer setting, so that it runs on an older release too.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from ctxfold import Compressor

TARGET_MS = 2
WORDS = ["order", "ledger", "refund", "tariff", "region", "quota", "batch", "margin", "carrier", "invoice"]
TOOLS = [
    {"type": "function", "function": {"name": f"tool_{n}", "description": "Does one job. " * 30, "parameters": {}}}
    for n in range(20)
]


def calls(steps: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each request and its reply. Results are source text and JSON in turn, of about 900 tokens."""
    rng = random.Random(0)
    history: list[Any] = [{"role": "system", "content": "Be careful. " * 600}, {"role": "user", "content": "Tidy up."}]
    for step in range(steps):
        function = {"name": "read_file" if step % 2 else "list_orders", "arguments": json.dumps({"path": f"{step}.py"})}
        reply = {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]}
        yield {"model": "gpt-4o", "messages": list(history), "tools": TOOLS}, reply
        source = "\n".join(f"{rng.choice(WORDS)}_{n} = {rng.choice(WORDS)}({rng.randrange(10**6)})" for n in range(90))
        rows = json.dumps([{"id": rng.randrange(10**6), "kind": rng.choice(WORDS)} for _ in range(45)], indent=2)
        history += [reply, {"role": "tool", "tool_call_id": f"c{step}", "content": source if step % 2 else rows}]


def measure(variants: dict[str, dict[str, Any]], steps: int, folder: str) -> dict[str, float]:
    """Prints the medians, and returns those by the clock."""
    compressors = [Compressor(store=f"{folder}/{name}.db", **settings) for name, settings in variants.items()]
    times: list[list[tuple[float, ...]]] = [[] for _ in variants]
    for number, (body, reply) in enumerate(calls(steps)):
        # Whichever goes first fills the caches that all share, so they take turns.
        for at in ((number + turn) % len(compressors) for turn in range(len(compressors))):
            compressor = compressors[at]
            wall, cpu, all_cpu = time.perf_counter(), time.thread_time(), time.process_time()
            view = compressor.compress_request(body, tools=True)
            compressor.record_usage(view, {"prompt_tokens": view.report.tokens_after}, reply=[reply])
            wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
            compressor.flush()
            times[at].append((wall, cpu, time.process_time() - all_cpu - cpu))
    medians = {
        name: [1e3 * statistics.median(one) for one in zip(*rows, strict=True)]
        for name, rows in zip(variants, times, strict=True)
    }
    for name, row in medians.items():
        print(f"{name:28}" + "".join(f"{value:12.2f}" for value in row))
    return {name: row[0] for name, row in medians.items()}


def set_up_sdk() -> None:
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    tracers = TracerProvider()
    tracers.add_span_processor(BatchSpanProcessor(InMemorySpanExporter()))
    trace.set_tracer_provider(tracers)
    metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--plain", action="store_true", help="only the default settings, with no SDK")
    options = parser.parse_args()
    print(f"{'Median, in ms':28}{'Call':>12}{'Its CPU':>12}{'Ledger CPU':>12}")
    with tempfile.TemporaryDirectory() as folder:
        measure({"defaults, no SDK": {}}, options.steps, folder)
        if options.plain:
            return 0
        set_up_sdk()
        variants = {"both off": {"telemetry": False}, "telemetry": {}, "telemetry and trace": {"trace": True}}
        medians = measure(variants, options.steps, folder)
    added = medians["telemetry and trace"] - medians["both off"]
    print(f"Both add {added:.2f} ms. The target is {TARGET_MS} ms.")
    return added > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
