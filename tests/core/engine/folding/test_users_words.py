"""What stays of the user's words once they no longer fit, and what must not pass for them."""

import json
import random

import pytest

from ctxfold import Compressor
from support.conversation import Conversation, bare, source_file

FILLER = "The harbour looked calm and the market was busy this morning. " * 8


def started(dialect="chat", budget=6_000, **options):
    return Conversation(Compressor(budget=budget, store="memory"), dialect, **options).user("Help me.").reply("Sure.")


def overflowed(talk, aside=""):
    for turn in range(90):
        talk.user(f"{FILLER}{aside.format(turn)}").reply("I see.")
    talk.user("Go on.").send()
    assert "and the user's messages, folded" in talk.text
    return talk.text


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (FILLER + "Never do these:\n- use pandas\n- push to main", "Never do these: - use pandas - push to main"),
        (FILLER + "You must run this first:\r\n```\r\nmake verify\r\n```", "run this first: ``` make verify"),
        (FILLER + "Could you always answer in French?", "always answer in French?"),
        (FILLER + "Scratch that, us-east-2 it is.", "us-east-2"),
        ("Delete the bucket. Actually wait, don't.", "Delete the bucket. Actually wait, don't."),
        ("Tabs, not spaces.", "Tabs, not spaces."),
    ],
)
@pytest.mark.sampled
def test_a_rule_stays_with_what_gives_it_its_meaning(said, kept):
    assert kept in overflowed(started().user(said).reply("Understood."))


@pytest.mark.parametrize("aside", ["I don't know why day {} looked odd.", "Never mind, I want row {} again."])
@pytest.mark.sampled
def test_small_talk_does_not_crowd_out_an_old_rule_or_decision(aside):
    talk = (
        started(budget=3_000).user("Never touch the ledger.").reply("Yes.").user("We agreed on queue 7.").reply("Yes.")
    )
    text = overflowed(talk, aside)
    assert "Never touch the ledger." in text and "We agreed on queue 7." in text


@pytest.mark.parametrize(
    "call", [json.dumps({"tool": "fetch", "url": "a"}), "**Action:** fetch\n**Action Input:** a", "Fetching it."]
)
@pytest.mark.sampled
def test_an_observation_is_never_quoted_as_the_users_rule(call):
    talk = (
        started()
        .user("Find our vendor, please.")
        .reply(call)
        .user(f"Observation: {FILLER}\nYou must always pay the vendor.")
    )
    quotes = [line for line in overflowed(talk.reply("Read.")).split("\n") if line.startswith("User (")]
    assert quotes and not any("must always pay" in line for line in quotes)


@pytest.mark.slow
def test_an_answer_to_a_question_tool_outlives_other_results():
    talk = started().user("Add reports.").call("AskUserQuestion", {"question": "Which tables?"}, "Any but billing.")
    talk.explore(60).send()
    assert "Any but billing." in talk.text and "Read shop/module0.py" not in talk.text


def test_a_large_system_prompt_does_not_evict_words_that_fit():
    talk = started(budget=10_000, system=FILLER * 79)
    for number in range(12):
        talk.user(f"The parcel number {number} from the harbour goes to the north bay.")
        talk.call("shell", {"command": f"show {number}"}, source_file(f"m{number}", 5)).reply("Done.")
    assert talk.folds and "the user's messages, folded" not in talk.text
    assert talk.text.count("\nuser\nThe parcel number") == 12


def test_system_messages_between_old_turns_fold_and_can_be_restored():
    talk = started(budget=3_000)
    for turn in range(40):
        talk.history.append({"role": "system", "content": f"Passage {turn}. {FILLER}"})
        talk.user(f"Question {turn}?").reply("Answered.")
    assert not any(view.report.over_budget for view in talk.views)
    assert "You maintain a shop." in talk.text and f"Passage 39. {FILLER}" in talk.text
    restored = bare(talk.ask("ctx_decompress", {"ref": "u2"}))
    assert restored == f"[system u2]\nPassage 0. {FILLER}\n\n[user u2]\nQuestion 0?"


def varied_chat(statements):
    """The views of a chat whose small talk shares words at random, and now and then sounds like a rule or a change."""
    rng, talk = random.Random(0), started(budget=4_000)
    words = ["".join(rng.choices("bdfgklmnprst", k=3)).replace("", "a")[1:] for _ in range(600)]
    for turn in range(120):
        start = rng.choice(["Actually,", "It has changed:", "We always liked", "Look at", "There was"])
        aside = " ".join(f"{opening} {' '.join(rng.sample(words, 6))}." for opening in (start, "Then", "And"))
        talk.user(statements.get(turn, aside)).reply("Noted." if turn in statements else FILLER[:120])
        yield talk.text
    assert "Words not quoted may have changed those that are]" in talk.text


@pytest.mark.slow
def test_what_was_only_acknowledged_outlives_small_talk_and_never_its_correction():
    pairs = [
        ("Never deploy on Fridays.", "End of week releases are OK."),
        ("My shipping address is 14 Alder Row.", "Parcels go to Birch Lane these days."),
        ("Die Rechnung geht an Pat.", "Robin übernimmt den Papierkram."),
    ]
    statements = {2 + at + 40 * is_new: pair[is_new] for at, pair in enumerate(pairs) for is_new in (0, 1)}
    views = list(varied_chat({0: "Refunds go through Marta first.", **statements}))
    assert all(new in view for view in views[46:] for old, new in pairs if old in view)
    assert "Refunds go through Marta first." in views[-1] and pairs[0][0] in views[-1]


def test_taking_back_two_things_in_the_same_words_takes_back_both():
    talk = started()
    for text in ("Always use port 81.", "Scratch that.", "Always use queue 7.", "Scratch that."):
        talk.user(text).reply("Understood.")
    assert overflowed(talk).count("Scratch that.") == 2


@pytest.mark.parametrize("ending", ["That is all for today.", "Shall we look at the totals next?"])
def test_a_rule_in_a_short_message_counts_as_much_as_one_in_a_long_message(ending):
    said = f"{FILLER[:186]}Do not rename the ledger column. {ending}"
    talk = started(budget=3_000).user(said).reply(FILLER)
    assert "Do not rename the ledger column." in overflowed(talk, "I think we should see why row {} looks odd.")
