"""When folds happen, and what they must respect."""

import asyncio
import threading

import pytest

from ctxfold import Compressor
from ctxfold.adapter import Host
from support.conversation import DIALECTS, Conversation, all_text, source_file
from support.provider import check, count_text

EPHEMERAL = {"type": "ephemeral"}


def started(dialect="chat", tools=True, thinking=False, **settings):
    compressor = Compressor(store="memory", **settings)
    return Conversation(compressor, dialect, tools=tools, thinking=thinking).user("Review the shop.")


def with_savings(**settings):
    """A fold on a warm cache is paid for out of what has been saved so far."""
    return started(preset="lean", **settings).explore(10, "twice").explore(10, "twice")


def first_fold(**settings):
    talk = with_savings(**settings).explore(50)
    return next((number for number, view in enumerate(talk.views) if view.report.fold), 99)


@pytest.mark.slow
def test_the_dearer_cached_tokens_are_the_sooner_a_fold_pays():
    assert first_fold(prices={"cache_read": 0.5}) < first_fold(prices={"cache_read": 0.2}) < first_fold()


def test_a_fold_that_is_nearly_due_comes_with_the_users_next_request():
    working, due = with_savings(), 0
    while not working.folds:
        working.explore(1, f"module{(due := due + 1)}_")
    talk = with_savings()
    for number in range(1, due - 5):
        talk.explore(1, f"module{number}_")
    talk.reply("All reviewed.")
    assert not talk.folds and talk.user("Now the tests.").send().report.fold == "saving"


def bill(requests):
    """With the default prices, and a cache that holds the request before."""
    total, previous = 0, []
    for messages in requests:
        shared = next((at for at, old in enumerate(previous) if messages[at : at + 1] != [old]), len(previous))
        sizes = [count_text(all_text(message)) for message in messages]
        total, previous = total + 0.1 * sum(sizes[:shared]) + 1.25 * sum(sizes[shared:]), messages
    return total


def test_a_conversation_that_ends_right_after_a_fold_to_save_is_no_dearer_for_it():
    talk = started(preset="lean")
    while not talk.folds:  # these reads have no line numbers or repeats to save on
        talk.read(f"m{talk.calls}.py", source_file(f"m{talk.calls}", 30))
    unfolded = [talk.body()["messages"][: 2 + 2 * call] for call in range(len(talk.views))]
    assert bill(view.messages for view in talk.views) <= 1.01 * bill(unfolded)


def test_a_small_view_on_a_cold_cache_loses_only_what_is_superseded():
    now = [0.0]
    talk = started(budget=20_000, clock=lambda: now[0]).explore(4)
    for run in range(4):
        talk.call("shell", {"command": "./report"}, source_file(f"run{run}", 25))
    talk.reply("Reported.").user("Go on.")
    now[0] += 4_000
    assert talk.send().report.fold == "cold cache" and "run0 adjustment 9" not in talk.text
    for name in ("module0", "module1", "module2", "module3", "run3"):
        assert all(f"{name} adjustment {number}" in talk.text for number in range(20))


def test_a_fold_that_the_model_asks_for_frees_room():
    talk = started().explore(20)
    before = talk.send().report.tokens_after
    talk.use("ctx_compress", {"notes": "Nothing is wrong."})
    assert talk.send().report.tokens_after < before * 0.6


def test_without_tools_only_the_budget_folds():
    assert set(started(tools=False, preset="lean", budget=40_000).explore(70).folds) == {"budget"}


@pytest.mark.parametrize(("pause", "ttl", "fold"), [(200, None, None), (400, None, "cold cache"), (400, "1h", None)])
@pytest.mark.sampled
def test_an_expired_cache_makes_a_fold_free(pause, ttl, fold):
    now = [0.0]
    talk = started("anthropic", preset="lean", prices={"cache_read": 0.01}, clock=lambda: now[0]).explore(45)
    talk.history[-1]["content"][0]["cache_control"] = {**EPHEMERAL, **({"ttl": ttl} if ttl else {})}
    now[0] += pause
    assert not talk.folds and talk.send().report.fold == fold


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ttls", "fold"), [(["1h", "5m"], "cold cache"), (["5m", "1h"], "cold cache"), (["1h", "1h"], None)]
)
def test_the_shortest_of_a_hosts_lifetimes_counts_in_whatever_order_it_lists_them(ttls, fold):
    now = [0.0]
    talk = started("anthropic", preset="lean", prices={"cache_read": 0.01}, clock=lambda: now[0]).explore(45)
    host = Host(talk.system, model="claude-test", breakpoints=[{**EPHEMERAL, "ttl": ttl} for ttl in ttls])
    now[0] += 400
    assert talk.compressor.compress(talk.history, tools=True, dialect="anthropic", host=host).report.fold == fold


@pytest.mark.slow
def test_the_model_is_reminded_once_before_a_fold_and_the_reminder_stays_put():
    talk = with_savings(prices={"cache_read": 0.3}).explore(90)
    reminded = [number for number, view in enumerate(talk.views) if "call ctx_compress" in all_text(view.messages)]
    assert len(talk.folds) > 1 and len(reminded) == 1
    assert "call ctx_compress" in talk.views[reminded[0]].messages[-1]["content"]
    assert talk.views[reminded[0] + 1].report.fold == "saving"


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.sampled
def test_folds_are_reused_under_a_system_prompt_that_changes_on_every_call(dialect):
    talk = started(dialect, budget=12_000)
    for turn in range(40):
        talk.system = f"Passages for question {turn}: {source_file(f'passage{turn}', 3)}"
        talk.explore(1, f"turn{turn}_")
        assert talk.system in all_text(talk.views[-1].request)
    skip = dialect == "chat"
    for earlier, view in zip(talk.views, talk.views[1:], strict=False):
        assert view.report.fold or view.messages[skip : len(earlier.messages)] == earlier.messages[skip:]
    assert 1 < len(talk.folds) < 14


def thoughts(view):
    blocks = [
        block for message in view.messages if isinstance(message["content"], list) for block in message["content"]
    ]
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


def test_a_fold_in_a_tool_loop_removes_thinking_for_good_and_later_thinking_stays():
    talk = started("anthropic", thinking=True, budget=12_000).explore(25)
    fold = next(number for number, view in enumerate(talk.views) if view.report.fold)
    assert len(thoughts(talk.views[fold - 1])) == fold - 1
    assert [len(thoughts(view)) for view in talk.views[fold : fold + 3]] == [0, 1, 2]


def test_thinking_signed_before_ctxfold_saw_the_conversation_is_not_sent_behind_changed_text():
    talk = started("anthropic", tools=False, thinking=True, observe=True).explore(2).explore(2)
    talk.compressor = Compressor(store="memory")
    view = talk.send()
    assert view.report.deduplicated and not thoughts(view)


def test_reasoning_content_and_unknown_fields_stay_on_the_steps_that_stay():
    talk = started(budget=5_000).explore(12)
    for message in talk.history:
        message["x_trace"] = "kept"
        message.update({"reasoning_content": "because"} if message["role"] == "assistant" else {})
    steps = [message for message in talk.send().messages if message["role"] in ("assistant", "tool")]
    assert steps and all(message["x_trace"] == "kept" for message in steps)
    assert all(message["reasoning_content"] == "because" for message in steps if message["role"] == "assistant")


def test_breakpoints_can_move_and_one_on_a_folded_message_goes_to_the_notes():
    talk = started("anthropic", budget=5_000).explore(12)
    plain = talk.send()
    for message in (talk.history[4], talk.history[-1]):
        message["content"][0]["cache_control"] = EPHEMERAL
    view = talk.send()
    assert not view.report.fold
    assert view.messages[2]["content"] == [{**plain.messages[2]["content"][0], "cache_control": EPHEMERAL}]
    assert "folded" in all_text(view.messages[2])
    assert view.messages[-1]["content"][0]["cache_control"] == EPHEMERAL


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_huge_call_is_folded_with_its_step(dialect):
    content = source_file("huge", 500)
    talk = started(dialect, budget=5_000).call("write", {"path": "huge.py", "content": content}, "ok")
    assert not talk.send().report.over_budget and "Wrote huge.py (s1)" in talk.text
    assert content[:1_000] in talk.ask("ctx_decompress", {"ref": "s1"})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_many_parallel_results_fit_together(dialect):
    calls = [("read_file", {"path": f"m{number}.py"}, source_file(f"m{number}")) for number in range(60)]
    assert not started(dialect, budget=5_000).step(*calls).send().report.over_budget


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_deliberately_long_document_goes_whole_and_the_report_says_so(dialect):
    document = source_file("contract", 300)
    talk = started(dialect, budget=5_000).explore(3).reply("Done.").user(document)
    assert talk.send().report.over_budget and document in talk.text and "Review the shop." in talk.text
    assert talk.send().request == talk.views[-2].request
    talk.explore(1, "annex").send()
    assert "annex0 adjustment 0" in talk.text
    assert not talk.reply("Read.").user("Thanks.").send().report.over_budget


def test_a_long_history_met_for_the_first_time_is_one_fold_and_one_summary():
    prompts = []
    talk = started(observe=True, budget=1_000_000).explore(40).reply("Done.").user("More.").explore(40, "more")
    talk.compressor = Compressor(
        store="memory", budget=8_000, summarizer=lambda text: prompts.append(text) or "All fine."
    )
    assert talk.send().report.fold == "budget" and len(prompts) == 1


def test_the_providers_own_count_tightens_the_budget():
    talk = started(budget=10_000).explore(9)
    view = talk.send()
    talk.compressor.record_usage(view, {"prompt_tokens": int(view.report.tokens_after * 1.5)})
    assert not talk.folds and talk.send().report.tokens_after * 1.5 <= 10_000


def test_a_summarizer_writes_each_range_once(tmp_path):
    prompts = []
    settings = {
        "budget": 8_000,
        "store": tmp_path / "s.db",
        "summarizer": lambda text: prompts.append(text) or "Sound.",
    }
    talk = Conversation(Compressor(**settings)).user("Review the shop.").explore(25)
    view = talk.send()
    assert len(prompts) == len(talk.folds) > 1 and "module0_step_0" in prompts[0] and "module0_step_0" not in prompts[1]
    assert "Sound." in talk.text and "Read shop/module0.py" not in talk.text
    talk.compressor = Compressor(**settings)
    assert talk.send().request == view.request and len(prompts) == len(talk.folds)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_summarizer_writes_of_a_chat_whose_replies_are_shortened(dialect):
    prompts = []
    talk = started(dialect, budget=5_000, summarizer=lambda text: prompts.append(text) or f"Gist {len(prompts)}.")
    for turn in range(24):
        talk.reply(f"Aisle {turn} is tidy. " + "Its shelves hold tea, rice and oil. " * 40).user("And the next?")
    assert len(prompts) > 1 and "Aisle 0 " in prompts[0] and "Aisle 0 " not in prompts[1]
    assert "Gist 1." in talk.text and f"Gist {len(prompts)}." in talk.text


async def test_an_async_summarizer_runs_on_the_callers_loop_or_on_its_own():
    loops = []

    async def summarize(prompt):
        loops.append(asyncio.get_running_loop())
        return "Sound."

    history = started(observe=True).explore(12).history
    view = await Compressor(store="memory", budget=5_000, summarizer=summarize).acompress(history)
    assert "Sound." in all_text(view.messages) and loops == [asyncio.get_running_loop()]
    assert Compressor(store="memory", budget=5_000, summarizer=summarize).compress(history).messages == view.messages


@pytest.mark.parametrize(
    "summarizer",
    [lambda prompt: 1 / 0, lambda prompt: None, lambda prompt: " ", lambda prompt: threading.Event().wait(3)],
)
@pytest.mark.sampled
def test_a_summarizer_that_fails_or_hangs_leaves_the_default_notes(summarizer):
    history = started(observe=True).explore(12).history
    view = Compressor(store="memory", budget=5_000, summarizer=summarizer, summarizer_timeout=0.05).compress(history)
    assert view.messages == Compressor(store="memory", budget=5_000).compress(history).messages


def test_an_endless_summary_is_cut_to_the_budget():
    talk = started(budget=5_000, summarizer=lambda prompt: "Long story. " * 50_000).explore(15)
    check("chat", talk.send().request, window=5_000)
    assert "Long story. [The rest did not fit]" in talk.text
