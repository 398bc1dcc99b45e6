"""The guide's code and the example, run as they stand."""

import ast
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

from support.provider import Call

from .scenario import Passages, prose, read_file, rewrites, serial

ROOT = Path(__file__).parents[2]


async def test_each_block_of_the_guide_works(provider, openai):
    def reads_twice(prompt):
        return Call("read_file", {"path": "a.py"}) if prompt.tools and prompt.assistant_turns < 2 else "Done."

    names = {"model": openai, "tools": [read_file], "retriever": Passages()}
    provider.reset(reads_twice)
    prompts = []
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/llamaindex.md").read_text(encoding="utf-8"), re.S):
        await eval(compile(block, "guide", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        assert str(names["answer"]) == (await names["memory"].aget_all())[-1].content == "Done."
        prompts.append(provider.exchanges[-1].prompt)

    assert [prompt.text.count(serial("a.py")) for prompt in prompts] == [1, 1, 1, 0]
    assert "Answer in French." in prompts[2].system
    assert prose("refund", 20) in prompts[3].system


def test_the_example_carries_on_in_a_new_process(provider, monkeypatch, tmp_path, capsys):
    example, file = str(ROOT / "examples/llamaindex_agent.py"), tmp_path / "notes.txt"
    file.write_text(prose("notes", 150))
    provider.reset([Call("read_file"), Call("read_file"), "First.", "Second."])
    monkeypatch.setenv("OPENAI_API_BASE", provider.openai_url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setattr(sys, "argv", [example, str(file), "What is in it?"])

    runpy.run_path(example, run_name="__main__")
    second = subprocess.run([sys.executable, example, file, "And?"], env=os.environ, capture_output=True, text=True)

    assert capsys.readouterr().out.endswith("First.\n")
    assert second.stdout.endswith("Second.\n"), second.stderr
    assert provider.exchanges[-1].prompt.text.count(prose("notes", 100)) == 1
    assert rewrites(provider) == []
