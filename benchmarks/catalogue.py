"""What choosing among 1,000 tools adds to a conversation's first call, once the catalogue has been seen.

python benchmarks/catalogue.py
"""

import json
import random
import statistics
import time

from ctxfold import Compressor

TOOLS, CONVERSATIONS = 1_000, 100

pick = random.Random(0)
WORDS = ["".join(pick.choices("aeioubcdfglmnprst", k=pick.randint(4, 9))) for _ in range(3_000)]
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]  # as in real text, a few words are in most descriptions


def sentence(words: int) -> str:
    return " ".join(pick.choices(WORDS, WEIGHTS, k=words))


def tool(number: int) -> dict[str, object]:
    properties = {pick.choice(WORDS): {"type": "string", "description": sentence(10)} for _ in range(3)}
    name = f"server{number // 20}__{pick.choice(WORDS)}_{number}"
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": sentence(30), "parameters": parameters}}


def first_calls(catalogue: str, defer: bool) -> list[float]:
    compressor, times = Compressor(store="memory", defer_tools=defer, budget=500_000), []
    for _ in range(CONVERSATIONS + 1):
        body = {"messages": [{"role": "user", "content": sentence(40)}], "tools": json.loads(catalogue)}
        started = time.perf_counter()
        report = compressor.compress_request(body, tools=True).report
        times.append((time.perf_counter() - started) * 1_000)
        assert bool(report.deferred) == defer
    return times


def main() -> None:
    catalogue = json.dumps([tool(number) for number in range(TOOLS)])
    (_, *whole), (unseen, *deferred) = first_calls(catalogue, defer=False), first_calls(catalogue, defer=True)
    before, after = statistics.median(whole), statistics.median(deferred)
    print(f"median first call: {before:.1f} ms with all tools, {after:.1f} ms deferred; {after - before:.1f} ms added")
    print(f"the call that first reads the catalogue: {unseen:.0f} ms")


if __name__ == "__main__":
    main()
