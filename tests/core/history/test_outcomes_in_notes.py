"""What a fold's note says of a command is true, even where its result carries no exit code."""

import re

import pytest

from ctxfold import Compressor
from support.conversation import Conversation

MERGING = "".join(f"Auto-merging module_{name}.txt\n" for name in "1bcdefghijklmnopqrstuvwxyz")
COUNTS = "".join(f"./f{n}.py:{3 if n == 4 else 0}\n" for n in range(20))


@pytest.mark.parametrize(
    ("command", "output", "true", "false"),
    [
        (
            "git merge dev",
            f"{MERGING}CONFLICT (content): Merge conflict in a.txt\n{MERGING}",
            "CONFLICT",
            "module_1.txt",
        ),
        ("make", "cc -c a.c\n" * 60 + "make: *** [Makefile:2: a.o] Error 1", "Error 1", "exit"),
        ("./serve", "starting\nloading\n" * 60 + "Segmentation fault (core dumped)", "Segmentation fault", "exit"),
        ("grep -rc TODO .", COUNTS, "f4.py", "20 files"),
        ("grep -rn TODO .", "".join(f"./my notes {n}/a b.txt:3:TODO x\n" for n in range(12)), "12 lines", " 2 lines"),
        ("./export", "".join(f"{n},paid,{n * 3},Town {n * 7}\n" for n in range(400)), "400", "399 records"),
    ],
    ids=["merge", "make", "segfault", "counts", "spaces", "no header"],
)
@pytest.mark.sampled
def test_a_note_gives_the_outcome(command, output, true, false):
    talk = Conversation(Compressor(store="memory", budget=12_000)).user("Go on.")
    talk.call("bash", {"command": command}, output)
    while not talk.folds:
        talk.explore(1).send()
    [note] = [line for line in talk.text.split("\n") if re.search(r"^[^\[].*\(r1\b", line)]
    assert true in note
    assert false not in note
