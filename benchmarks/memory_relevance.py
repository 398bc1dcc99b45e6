"""Whether the right notes are injected, and none when none fits: python benchmarks/memory_relevance.py [-v]"""

import sys
import tomllib
from pathlib import Path

from ctxfold import Compressor

TARGET_QUIET = 0.9


def injected(compressor: Compressor, notes: dict[str, str], task: str) -> set[str]:
    sent = compressor.compress([{"role": "user", "content": task}]).messages
    return {name for name, text in notes.items() if any(text in message["content"] for message in sent)}


def measure(embedder: str | None, verbose: bool) -> float:
    projects = tomllib.loads(Path(__file__).with_name("memory_conventions.toml").read_text(encoding="utf-8"))
    unrelated = projects.pop("unrelated")["tasks"]
    found = wanted = extra = quiet = 0
    for project in projects.values():
        compressor = Compressor(store="memory", embedder=embedder)
        for text in project["notes"].values():
            compressor.memory.add(text)
        for task, names in {**project["tasks"], **{task: [] for task in unrelated}}.items():
            given = injected(compressor, project["notes"], task)
            if names:
                found += len(given.intersection(names))
                wanted += len(names)
                extra += len(given.difference(names))
            else:
                quiet += not given
            if verbose and given != set(names):
                print(f"  {task[:70]!r}: wanted {names}, got {sorted(given)}")
    asked = len(unrelated) * len(projects)
    print(
        f"{embedder or 'full text':10} recalled {found} of {wanted} notes, with {extra} others;"
        f" {quiet} of {asked} unrelated tasks got nothing"
    )
    return quiet / asked


if __name__ == "__main__":
    sys.exit(min(measure(embedder, "-v" in sys.argv) for embedder in (None, "local")) < TARGET_QUIET)
