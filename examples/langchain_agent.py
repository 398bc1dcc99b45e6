"""Ask a real model about the files in the working folder, through a LangChain agent with ctxfold.

    python examples/langchain_agent.py openai:gpt-5 "Where is the budget enforced?"

It needs the provider's LangChain package and API key, and sends the provider any file that the model reads.
"""

import argparse
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool

from ctxfold import Report
from ctxfold_langchain import CtxfoldMiddleware


def _is_shared(path: Path) -> bool:
    here, path = Path.cwd().resolve(), path.resolve()
    return path.is_relative_to(here) and not any(part.startswith(".") for part in path.relative_to(here).parts)


@tool
def list_files(folder: str = ".") -> str:
    """List a folder."""
    if not (Path(folder).is_dir() and _is_shared(Path(folder))):
        return f"Error: no folder {folder}"
    return "\n".join(sorted(f"{path}{'/' * path.is_dir()}" for path in Path(folder).iterdir() if _is_shared(path)))


@tool
def read_file(path: str) -> str:
    """Read a text file."""
    if not (Path(path).is_file() and _is_shared(Path(path))):
        return f"Error: no file {path}"
    return Path(path).read_text(encoding="utf-8", errors="replace")


def show(report: Report) -> None:
    print(f"history {report.tokens_before:,} tokens, sent {report.tokens_after:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Ask a model about the files in the working folder.")
    parser.add_argument("model", help="such as openai:gpt-5")
    parser.add_argument("question")
    arguments = parser.parse_args()
    middleware = CtxfoldMiddleware(budget=20_000, on_report=show)
    agent = create_agent(arguments.model, [list_files, read_file], middleware=[middleware])
    print(agent.invoke({"messages": arguments.question})["messages"][-1].text)


if __name__ == "__main__":
    main()
