"""Ask an OpenAI model about a long text file, through a LlamaIndex agent with ctxfold.

    python examples/llamaindex_agent.py server.log "When did the errors start?"
    python examples/llamaindex_agent.py server.log "And what happened just before?"

The second command carries on the first one's conversation. It needs llama-index-llms-openai and OPENAI_API_KEY,
and sends OpenAI the parts of the file that the model reads.
"""

import argparse
import asyncio
from pathlib import Path

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

from ctxfold import Compressor, Report
from ctxfold_llamaindex import CtxfoldLLM, CtxfoldMemory

PAGE = 100


def show(report: Report) -> None:
    print(f"sent {report.tokens_after:,} of {report.tokens_before:,} tokens")


async def answer(file: Path, question: str, model: str) -> str:
    lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()

    def read_file(first_line: int = 1) -> str:
        """Read a page of the user's file."""
        return "\n".join(lines[max(first_line - 1, 0) :][:PAGE]) or f"The file ends at line {len(lines)}."

    openai = OpenAI(model, additional_kwargs={"stream_options": {"include_usage": True}})
    llm = CtxfoldLLM(openai, compressor=Compressor(budget=20_000, on_report=show))
    memory = CtxfoldMemory.from_defaults(llm=llm, session_id=str(file.resolve()))
    agent = FunctionAgent(llm=llm, tools=[read_file, *memory.tools()], system_prompt=f"A page has {PAGE} lines.")
    return str(await agent.run(question, memory=memory, max_iterations=100))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Ask a model about a long text file.")
    parser.add_argument("file", type=Path)
    parser.add_argument("question")
    parser.add_argument("--model", default="gpt-4o")
    arguments = parser.parse_args()
    if not arguments.file.is_file():
        parser.error(f"{arguments.file} is not a file")
    print(asyncio.run(answer(arguments.file, arguments.question, arguments.model)))
