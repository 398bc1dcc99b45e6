"""Claude may think only once in a tool loop, and refuses a loop that has lost the thinking at its start."""

import random

import pytest

from ctxfold import Compressor
from support.conversation import Conversation, source_file

SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tills"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
]


class ManualThinking(Conversation):
    """Each request is checked against the provider's rules as it is sent."""

    def body(self):
        thinking = {"type": "enabled", "budget_tokens": 1_024}
        return super().body() | {"model": "claude-sonnet-4-5", "max_tokens": 2_048, "thinking": thinking}


def started(tools=True):
    return ManualThinking(Compressor(budget=6_000, store="memory"), "anthropic", tools=tools, thinking=True)


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize("opening", ["large write", "refused", "server tool"])
def test_a_fold_keeps_the_thinking_that_opens_the_running_loop(opening, tools):
    talk = started(tools).user("Tidy up.")
    talk.call("write_file", {"path": "a.py", "content": source_file("till", 8)}, "Done.")
    if opening == "refused":
        talk.history[-1]["content"][0]["is_error"] = True
    elif opening == "server tool":
        talk.history[-2]["content"][1:1] = SEARCH
    talk.thinking = False
    talk.explore(24).send()
    assert len(talk.folds) > 1 and "Thought" in talk.text and not talk.views[-1].report.over_budget


@pytest.mark.parametrize("seed", range(4))
def test_loops_that_think_now_and_then_are_accepted(seed):
    talk, rng = started(), random.Random(seed)
    for turn in range(3):
        talk.user(f"Tidy up part {turn}.")
        thinks_until = rng.choice([1, 1, 9])
        for step in range(rng.randrange(4, 20)):
            talk.thinking = step < thinks_until or rng.random() < 0.2
            if rng.random() < 0.4:
                talk.call("write_file", {"path": "a.py", "content": source_file(f"till{talk.calls}", 8)}, "Done.")
            else:
                talk.explore(1, f"part{talk.calls}_")
        talk.reply("Done.")
    assert talk.folds
