import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from ctxfold import Compressor, SettingsError
from support.ledger import Agent, billed, stats, tasks

USAGE = {"prompt_tokens": 100}
ANSWER = {"role": "assistant", "content": "Done."}
_serial = count()


def question():
    return [{"role": "user", "content": f"Question {next(_serial)}"}]


def ask(compressor):
    compressor.record_usage(compressor.compress(question()), USAGE, reply=[ANSWER])


def test_a_task_is_a_turn_up_to_its_answer_and_unfinished_ones_are_paid_for(provider):
    agent = Agent(Compressor(), provider, conversation="t1")
    for reads in (2, 1):
        agent.read(reads)
        agent.step("Done.")
        agent.say("Next.")
    agent.read()
    assert tasks() == {"t1 #1": (3, 1, 0), "t1 #2": (2, 1, 0), "t1 #3": (1, 0, 0)}
    total = stats()["total"]
    assert total["tasks"]["cost_per_finished"] == pytest.approx(billed(provider) / 2)
    assert total["tasks"]["tokens_per_finished"] == (total["measured"]["input"] + total["measured"]["output"]) / 2


def test_without_a_reply_the_next_turn_shows_the_answer_once():
    compressor, first = Compressor(), question()
    compressor.record_usage(compressor.compress(first, conversation_id="t1"), USAGE)
    assert tasks() == {"t1 #1": (1, 0, 0)}
    for _ in range(2):
        compressor.record_usage(compressor.compress([*first, ANSWER, *question()], conversation_id="t1"), USAGE)
    assert tasks() == {"t1 #1": (1, 1, 0), "t1 #2": (2, 0, 0)}


def test_a_call_written_as_text_is_no_answer():
    compressor, history = Compressor(), question()
    for reply in ({"role": "assistant", "content": "```bash\nls\n```"}, ANSWER):
        compressor.record_usage(compressor.compress(history, conversation_id="t1"), USAGE, reply=[reply])
        history += [reply, {"role": "user", "content": "<returncode>0</returncode>\n<output>a.py</output>"}]
    assert tasks() == {"t1 #1": (2, 1, 0)}


def test_a_block_is_one_task_with_an_outcome():
    compressor = Compressor()
    with compressor.task("fix"):
        ask(compressor)
        with compressor.task("inner") as inner:
            ask(compressor)
            inner.outcome = False
        ask(compressor.with_settings(budget=9_000))
    with pytest.raises(KeyError), compressor.task("fix"):
        ask(compressor)
        raise KeyError
    with compressor.task("no calls"):
        pass
    assert tasks() == {"fix": (3, 1, 1), "inner": (1, 0, 1)}


def test_a_block_ends_with_the_tenant_that_made_its_calls():
    compressor = Compressor()
    with compressor.task("fix"):
        ask(compressor.for_tenant("acme"))
    assert stats("--tenant", "acme")["total"]["tasks"]["finished"] == 1


def test_bad_names_and_outcomes_are_refused():
    with pytest.raises(SettingsError, match="needs a name"), Compressor().task(" "):
        pass
    with pytest.raises(SettingsError, match="'maybe'"), Compressor().task("fix") as task:
        task.outcome = "maybe"


def test_threads_keep_their_own_tasks():
    compressor = Compressor()

    def work(name):
        with compressor.task(name) as task, ThreadPoolExecutor(2) as pool:
            list(pool.map(task.wrap(ask), [compressor] * 3))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, "ab"))
    assert tasks() == {"a": (3, 1, 0), "b": (3, 1, 0)}


async def test_coroutines_keep_their_own_tasks():
    compressor = Compressor()

    async def work(name, calls):
        with compressor.task(name):
            await asyncio.gather(*(compressor.acompress(question()) for _ in range(calls)))
            await compressor.acompress_request({"messages": question()})

    await asyncio.gather(work("a", 2), work("b", 3))
    assert tasks() == {"a": (3, 1, 0), "b": (4, 1, 0)}


@pytest.mark.parametrize(
    ("outcomes", "ends"),
    [
        ([None, None, None], (1, 0)),
        ([None, None, " Failed "], (0, 1)),
        (["success", "success", "success"], (1, 0)),
        ([False, None, None], (0, 1)),
        (["failed", None, True], (1, 0)),
        ([{"odd": 1}, "", []], (1, 0)),
    ],
)
def test_metadata_names_one_task_over_several_turns(provider, outcomes, ends):
    compressor = Compressor()
    agent = Agent(compressor, provider)
    for outcome in outcomes:
        agent.compressor = compressor.with_metadata({"ctxfold_task": "T-1", "ctxfold_outcome": outcome})
        agent.read()
        agent.step("Done.")
        agent.say("More.")
    assert tasks() == {"T-1": (6, *ends)}
