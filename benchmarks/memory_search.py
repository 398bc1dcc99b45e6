"""Full-text search of 100,000 notes: python benchmarks/memory_search.py [URL of an empty store]

The notes are synthetic: 8 to 30 words, drawn by Zipf's law from 30,000, none of them a stop word.
"""

import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ctxfold import Compressor

CTXFOLD = str(Path(sys.executable).with_name("ctxfold"))
NOTES = 100_000
QUERIES = 200
TARGET_MS = 50

chance = random.Random(0)
SYLLABLES = [consonant + vowel for consonant in "bcdfglmnprstvz" for vowel in "aeiou"]
WORDS = ["".join(chance.choices(SYLLABLES, k=chance.randint(2, 4))) for _ in range(30_000)]
# The head of the distribution is where a language has its stop words.
WEIGHTS = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(WORDS))))


def sentence(shortest: int, longest: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=chance.randint(shortest, longest)))


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        store = sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/store.db"
        texts = [sentence(8, 30) for _ in range(NOTES)]
        lines = "\n".join(json.dumps({"text": text}) for text in texts)
        started = time.perf_counter()
        command = [CTXFOLD, "memory", "import", "-", "--format", "jsonl", "--store", store]
        subprocess.run(command, input=lines, text=True, check=True)
        print(f"Imported in {time.perf_counter() - started:.0f} s. The target is {TARGET_MS} ms at p95.")
        memory = Compressor(store=store).memory
        worst = 0.0
        for shortest, longest in ((1, 3), (4, 12), (30, 60)):
            times = []
            for query in [sentence(shortest, longest) for _ in range(QUERIES)]:
                started = time.perf_counter()
                memory.search(query)
                times.append((time.perf_counter() - started) * 1000)
            p95 = statistics.quantiles(times, n=20)[-1]
            print(f"{shortest:2} to {longest:2} words: median {statistics.median(times):5.1f} ms, p95 {p95:5.1f} ms")
            worst = max(worst, p95)
        found = 0
        for text in chance.sample(texts, QUERIES):
            query = " ".join([*chance.sample(text.split(), 4), sentence(4, 4)])
            found += text in [note.text for note in memory.search(query)]
        print(f"Four of a note's words and four others put it in the first ten for {found} of {QUERIES} notes.")
    return worst > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
