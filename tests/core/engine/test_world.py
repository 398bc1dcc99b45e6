"""An agent works on files, orders and switches, whose tools often refuse. No view may mislead it about their state.

Every value that is ever proposed is a word of its own, so a view can be searched for those that are old or never were.
"""

import itertools
import json
import random
import re

import pytest

from ctxfold import Compressor
from support.conversation import Conversation, numbered

REFUSALS = [
    "Tool execution was not approved.",
    "Zugriff verweigert, der Vorgang bleibt offen.",
    "この操作は実行されませんでした。",
    "Queued until a supervisor signs it off.",
    "Nope.",
    '{"success": true, "data": {"state": "bloqué"}}',
    json.dumps({"success": True, "notes": [f"nota {n} del registro" for n in range(60)], "fin": "anulado"}, indent=1),
]
VALUE = re.compile(r"val\d+x")


class World:
    def __init__(self, seed):
        self.rng, self.values, self.step = random.Random(seed), (f"val{n}x" for n in itertools.count()), 0
        self.state = {name: next(self.values) for name in ("a.cfg", "b.cfg", "W100", "W200", "pump", "valve")}
        self.ended = {}  # the step at which a value stopped being true
        self.never, self.refused = set(), set()

    def text(self, name, value):
        rest = (f"{name[0]}_option_{n} = 'kept as it always was, number {n}'" for n in range(25))
        return "\n".join([f"setting = '{value}'", *rest])

    def call(self):
        self.step += 1
        rng, name = self.rng, self.rng.choice(list(self.state))
        old, kind = self.state[name], rng.random()
        if kind < 0.25:
            return "read_file", {"path": f"doc{self.step}.txt"}, numbered(self.text(f"{self.step}", "-") * 3)
        if kind < 0.55:
            return self.read(name, old)
        new = next(self.values)
        if name.endswith(".cfg"):
            edit = "edit_file", {"path": name, "old_string": f"'{old}'", "new_string": f"'{new}'"}
            call = rng.choice([edit, ("write_file", {"path": name, "content": self.text(name, new)})])
        else:
            call = rng.choice(["aendere", "toggle", "get_and_set"]), {"target": name, "to": new}
        if rng.random() < 0.4:
            self.never.add(new)
            self.refused.add(self.step)
            return *call, rng.choice(REFUSALS)
        self.state[name], self.ended[old] = new, self.step
        return *call, rng.choice(["ok", "Done.", "Erledigt, alles gespeichert."])

    def read(self, name, value):
        rng = self.rng
        if not name.endswith(".cfg"):
            padding = [f"line {n} of the record" for n in range(rng.choice([0, 30]))]
            return "get_record", {"id": name}, json.dumps({"state": value, "log": padding}, indent=1)
        text = self.text(name, value)
        hits = "\n".join(f"{name}:{n}:{line}" for n, line in enumerate(text.split("\n"), 1))
        return rng.choice(
            [
                ("read_file", {"path": name}, numbered(text, "{:>6}→")),
                ("read_file", {"path": name}, text),
                ("read_file", {"path": name, "offset": 40}, rng.choice(REFUSALS[:5])),
                ("bash", {"command": f"grep -Hn = {name}"}, hits),
            ]
        )


def check(world, text):
    history, _, rest = text.partition("[Kept from folded steps")
    excerpts, _, later = rest.partition("\nassistant\n")
    until = int(re.search(r"up to (?:step )?(\d+)", excerpts)[1]) if excerpts else 0
    for label, body in re.findall(r"^--- (.*) ---\n((?:(?!--- |=== ).*\n?)*)", excerpts, re.M):
        assert not (label.startswith("lines") and any(refusal in body for refusal in REFUSALS))
        for value in VALUE.findall(body):
            assert value not in world.never
            assert world.ended.get(value, until + 1) > until or "may have changed since" in label
    story = history + later
    for steps in re.findall(r"^(?:Wrote|Edited) \S+ \(([^)]*)\)", story, re.M):
        assert world.refused.isdisjoint(map(int, re.findall(r"s(\d+)", steps)))
    for line in re.findall(r"^.*\(r\d+.*$", story, re.M):
        assert "success" not in line or line.count("success") == line.count("bloqué")
    # What was once true is followed by the step that ended it, or by word that steps are missing.
    for found in VALUE.finditer(story):
        if step := world.ended.get(found[0]):
            after = story[found.start() :]
            is_told = re.search(rf"\b[rs]{step}\b|\ncall_{2 * step - 2}\n|, \d+ times[:,] | and \d+ more", after)
            assert is_told or "not listed may have changed" in story, found[0]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled
def test_no_view_shows_a_state_that_is_not_the_worlds_without_saying_so(seed):
    compressor = Compressor(store="memory", budget=[5_000, 9_000, 14_000][seed % 3])
    world, talk = World(seed), Conversation(compressor, tools=seed % 4 < 3).user("Keep the plant going.")
    for _ in range(90):
        talk.call(*world.call())
        if talk.send().report.fold:
            check(world, talk.text)
    assert len(talk.folds) >= 2 and world.refused and any("[Kept from" in str(view.messages) for view in talk.views)
