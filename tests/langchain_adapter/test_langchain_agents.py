"""Tool-using agents at each entry point, judged by what the provider received."""

import pytest
from langchain_adapter.rig import RULE, SECRET, TASK, Reviewer, build, client, sizes, source
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from ctxfold import Compressor

THREAD = {"configurable": {"thread_id": "t1"}}


def file_reads(messages):
    return [one.content for one in messages if isinstance(one, ToolMessage) and one.name == "read_file"]


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        *(("middleware", kind) for kind in ("chat", "responses", "anthropic")),
        ("callback", "chat"),
        ("transformer", "chat"),
    ],
)
def test_sixty_steps_in_twenty_thousand_tokens(provider, recorded, entry, kind):
    provider.reset(Reviewer(60, recover=True), window=20_000)
    reports = []
    agent = build(
        entry, client(provider, kind), Compressor(budget=20_000, on_report=reports.append), checkpointer=InMemorySaver()
    )

    agent.invoke(TASK, THREAD, durability="exit")

    stored = agent.get_state(THREAD).values["messages"]
    assert len(provider.exchanges) == 63
    assert max(sizes(provider)) <= 20_000 < reports[-1].tokens_before / 2
    assert all(RULE in exchange.prompt.text for exchange in provider.exchanges)
    assert SECRET in stored[-1].text
    assert len(stored) == 126
    assert file_reads(stored) == [source(f"m{step}.py") for step in range(1, 61)]
    assert recorded == sizes(provider)
    assert [(report.conversation_id, report.failed) for report in reports] == [("t1", None)] * 63
