"""A large catalogue stays out of the request, and every tool in it can still be found and called."""

import json
from itertools import pairwise

import pytest
from anthropic import Anthropic
from openai import OpenAI

from ctxfold import Compressor
from ctxfold.adapter import Reply, Turn, dialect_named, tool_name
from ctxfold.engine.toolset import deferral
from support.provider import Call, FakeProvider, count_request
from support.provider import Reply as Says

THINGS = ["orchid", "kettle", "violin", "glacier", "tractor", "lantern", "saddle", "comet", "barrel", "mosaic"]
VERBS = ["weigh", "paint", "ship", "insure", "auction", "photograph", "polish", "lend"]
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
TERMS = " The usual terms apply, and the office keeps a record of what was done, by whom and when." * 7
TASK = "Please paint violin 3."
LOAD = Call("ctx_tools", {"query": "put a comet up for auction"})
RUN = Call("ctx_call", {"name": "comet__auction", "arguments": '{"number": 7}'})


def catalogue(dialect="chat", things=THINGS):
    tool = dialect_named(dialect).tool
    return [tool(f"{thing}__{verb}", f"{verb} a {thing}.{TERMS}", SCHEMA) for thing in things for verb in VERBS]


def offered(compressor=None, tools=None, dialect="chat", **body):
    wire = dialect_named(dialect)
    body = {
        "model": "gpt-4o",
        wire.history_key: [wire.message("user", TASK)],
        "tools": tools or catalogue(dialect),
    } | body
    return (compressor or Compressor()).compress_request(body, dialect, tools=True)


def names(view):
    return [tool_name(tool) for tool in view.request["tools"]]


@pytest.fixture(scope="module")
def server():
    with FakeProvider() as provider:
        yield provider


class Host:
    """A tool loop that keeps its own history, and runs the context tools as a framework would."""

    def __init__(self, provider, dialect, script, **settings):
        provider.reset(script)
        self.provider, self.wire, self.settings = provider, dialect_named(dialect), settings
        self.history, self.ran, self.tools = [self.wire.message("user", TASK)], [], catalogue(dialect)

    def run(self, translate=True):
        while True:
            compressor, wire = Compressor(single_user=True, **self.settings), self.wire  # as if another worker
            turn = Turn(compressor, {"model": "test", wire.history_key: self.history, "tools": self.tools}, wire, True)
            view = turn.prepare()
            reply = self.send(view.request)
            compressor.record_usage(view, None, reply=reply)
            self.history = [*self.history, *(map(turn.translated, reply) if translate else reply)]
            calls = [call for message in self.history[-len(reply) :] for call in wire.read(message).calls]
            if not calls:
                assert not self.provider.rejected
                return self
            self.history += wire.results({call.id: self.answer(compressor, call) for call in calls})

    def answer(self, compressor, call):
        if call.name.startswith("ctx_"):
            return compressor.call_tool(call.name, call.arguments, self.history)
        self.ran.append((call.name, call.values))
        return "\n".join(f"{call.name} {call.arguments} entry {line * 7919 % 1009} done" for line in range(60))

    def send(self, request):
        if self.wire.name == "anthropic":
            reply = Anthropic(base_url=self.provider.url, api_key="test").messages.create(max_tokens=2_000, **request)
            return [{"role": "assistant", "content": [block.model_dump(exclude_none=True) for block in reply.content]}]
        client = OpenAI(base_url=self.provider.openai_url, api_key="test")
        if self.wire.name == "chat":
            return [client.chat.completions.create(**request).choices[0].message.model_dump(exclude_none=True)]
        return [item.model_dump(exclude_none=True) for item in client.responses.create(**request).output]


def test_the_request_offers_what_fits_and_names_the_rest():
    view = offered(Compressor(always_tools=["saddle__l*"]))
    assert {"violin__paint", "saddle__lend", "ctx_tools", "ctx_call", "ctx_search"} <= set(names(view))
    assert "comet__auction" not in names(view)
    assert "comet__: weigh " in view.request["messages"][0]["content"]
    report = view.report
    assert report.tokens_after < report.tokens_before / 4
    assert report.tokens_before - report.deferred + report.added_tools == report.tokens_after and not report.folded


@pytest.mark.parametrize("dialect", ["chat", "anthropic", "responses"])
@pytest.mark.sampled
def test_a_loaded_tool_reaches_the_host_as_itself_and_the_prefix_holds(server, dialect):
    script = [Says(calls=[call], thinking="Next.") for call in (LOAD, RUN)]
    host = Host(server, dialect, [*script, "Sold."]).run()

    assert host.ran == [("comet__auction", {"number": 7})]
    assert "ctx_call" not in json.dumps(host.history).replace("Run these with ctx_call", "")
    assert json.loads(server.exchanges[1].prompt.results[0].split("\n")[1])["parameters"] == SCHEMA
    assert [call.name for call in server.exchanges[2].prompt.calls] == ["ctx_tools", "ctx_call"]
    for before, after in pairwise(list(exchange.prompt.blocks) for exchange in server.exchanges):
        assert after[: len(before)] == before


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"name": "comet__auction", "arguments": '{"number": "seven"}'}, "number: 'seven' is not of type 'integer'"),
        ({"name": "comet__auction", "arguments": "{}"}, "'number' is a required property"),
        ({"name": "comet__auction", "arguments": "[1"}, "not a JSON object"),
        ({"name": "auction_comet", "arguments": "{}"}, '"name":"comet__auction"'),
    ],
)
def test_a_call_that_does_not_fit_never_reaches_the_host(server, arguments, told):
    host = Host(server, "chat", [Call("ctx_call", arguments), "Sorry."]).run()
    assert not host.ran and told in server.exchanges[1].prompt.results[0]
    assert json.loads(server.exchanges[1].prompt.calls[0].json) == arguments


@pytest.mark.parametrize("arguments", [{"arguments": {"number": 7}}, {"number": 7}])
def test_arguments_may_come_in_other_forms(server, arguments):
    host = Host(server, "chat", [Call("ctx_call", {"name": "comet__auction", **arguments}), "Sold."]).run()
    assert host.ran == [("comet__auction", {"number": 7})]


@pytest.mark.slow
def test_a_loaded_tool_survives_folds(server):
    work = [Call("violin__paint", {"number": number}) for number in range(14)]
    reports = []
    Host(server, "chat", [LOAD, *work, "Done."], budget=9_000, on_report=reports.append).run()
    assert any(report.fold for report in reports)
    assert '"name":"comet__auction"' in server.exchanges[-1].prompt.text
    assert len({tuple(exchange.prompt.tools) for exchange in server.exchanges}) == 1


def test_calls_count_as_the_model_reads_them():
    wire, quoted = dialect_named("chat"), json.dumps({"number": 7, "tags": ["a"] * 30})
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": "comet__auction", "arguments": quoted}}
        for n in range(40)
    ]
    compressor, opening = Compressor(), [wire.message("user", TASK)]
    offered(compressor)
    results = wire.results({call["id"]: "Sold." for call in calls})
    view = offered(compressor, messages=[*opening, {"role": "assistant", "tool_calls": calls}, *results])
    assert view.request["messages"][2]["tool_calls"][0]["function"]["name"] == "ctx_call"
    assert count_request("chat", view.request) <= view.report.tokens_after * 1.02


def test_a_program_that_does_not_translate_calls_still_gets_its_tool_run(server):
    script = [Says(calls=[call], thinking="Next.") for call in (LOAD, RUN, Call("comet__auction", {"number": 7}))]
    host = Host(server, "anthropic", [*script, "Sold."]).run(translate=False)
    assert host.ran == [("comet__auction", {"number": 7})]
    assert ["comet__auction" in exchange.prompt.tools for exchange in server.exchanges] == [False, False, True, True]


@pytest.mark.slow
def test_a_conversation_under_way_keeps_its_tools_until_its_next_fold(server):
    host = Host(server, "chat", [Call("violin__paint", {"number": 0}), "Painted."], defer_tools=False).run()
    reports = []
    server.reset([*(Call("violin__paint", {"number": number}) for number in range(1, 14)), "Done."])
    host.settings = {"budget": 24_000, "on_report": reports.append}
    host.history.append(host.wire.message("user", "And the others."))
    host.run()
    first_fold = next(at for at, report in enumerate(reports) if report.fold)
    deferring = ["ctx_call" in exchange.prompt.tools for exchange in server.exchanges]
    assert first_fold > 0 and deferring == [at >= first_fold for at in range(len(deferring))]


@pytest.mark.parametrize(
    "case",
    [
        {"tools": catalogue(things=THINGS[:3])},
        {"compressor": {"defer_tools": "False"}},
        {"tool_choice": "required"},
        {"tool_choice": {"type": "function", "function": {"name": "comet__lend"}}},
        {"tools": [*catalogue(), dialect_named("chat").tool("ToolSearch", "Load tools.", SCHEMA)]},
        {"tools": [*catalogue()[1:], catalogue()[0] | {"defer_loading": True}]},
    ],
)
def test_what_is_left_alone(case):
    view = offered(**case | {"compressor": Compressor(**case.get("compressor", {}))})
    assert view.request["tools"][:-4] == case.get("tools", catalogue()) and len(view.request["messages"]) == 1


def test_an_agents_own_tools_and_the_providers_stay_offered():
    own = dialect_named("anthropic").tool("Bash", "Run a command.", SCHEMA)
    marked = catalogue("anthropic")[-1] | {"cache_control": {"type": "ephemeral"}}
    tools = [own, {"type": "web_search_20250305", "name": "web_search"}, *catalogue("anthropic")[:-1], marked]
    view = offered(tools=tools, dialect="anthropic", system="Finish with kettle__ship.")
    assert {"Bash", "web_search", "mosaic__lend", "kettle__ship"} <= set(names(view))
    assert "kettle__lend" not in names(view)


@pytest.mark.parametrize(("dialect", "model"), [("anthropic", "claude-opus-4-5"), ("responses", "gpt-5.4")])
def test_a_provider_that_can_defer_does_so_itself(dialect, model):
    view = offered(dialect=dialect, model=model)
    waiting = {tool_name(tool) for tool in view.request["tools"] if tool.get("defer_loading")}
    assert "comet__auction" in waiting and "violin__paint" not in waiting and "ctx_call" not in names(view)
    assert view.request["tools"][-1]["type"].startswith("tool_search")


@pytest.mark.parametrize("model", ["gpt-5.4-nano", "gpt-5.4-nano-2026-03-17", "gpt-6-pocket"])
def test_a_model_that_is_not_known_to_search_tools_gets_our_stand_ins(model):
    view = offered(dialect="responses", model=model)
    assert "ctx_call" in names(view) and "tool_search" not in str(view.request["tools"])


@pytest.mark.parametrize("words", ["{}", "I need {}, from the shop's server.", '["{}"] please'])
def test_a_lookup_gives_every_tool_that_it_names(words):
    wanted = [f"{thing}__{verb}" for thing in THINGS[:5] for verb in VERBS[2:6]]
    compressor, history = Compressor(single_user=True), [{"role": "user", "content": TASK}]
    offered(compressor)
    found = compressor.call_tool("ctx_tools", {"query": words.format(" ".join(wanted))}, history)
    assert all(f'"{name}"' in found for name in wanted)


def test_calls_that_share_an_id_never_get_each_others_arguments():
    turn = Turn(Compressor(), offered().request | {"tools": catalogue()}, "chat", True)
    turn.prepare()
    functions = [{"name": "ctx_call", "arguments": RUN.json.replace("7", number)} for number in "12"]
    reply = {"role": "assistant", "tool_calls": [{"id": "0", "function": function} for function in functions]}
    assert turn.translated(reply) == reply != turn.translated({**reply, "tool_calls": reply["tool_calls"][:1]})


def test_a_catalogue_at_the_providers_limit_is_deferred_however_small():
    tools = [dialect_named("chat").tool(f"job_{number}", "", {"type": "object"}) for number in range(128)]
    assert "ctx_call" in names(offered(tools=tools))
    assert offered(Compressor(defer_tools=False), tools=tools).request["tools"] == tools


def calling(call):
    function = {"name": call.name, "arguments": call.json}
    return {"role": "assistant", "tool_calls": [{"id": call.name, "type": "function", "function": function}]}


def opening_turn(compressor, tools):
    body = {"model": "test", "messages": [{"role": "user", "content": TASK}], "tools": tools}
    return Turn(compressor, body, "chat", tools=True, max_rounds=3)


def test_a_turn_that_hides_its_rounds_answers_a_lookup_itself_and_checks_a_call_once(monkeypatch):
    turn, checked = opening_turn(Compressor(), catalogue()), []
    monkeypatch.setattr(deferral, "fault_in", lambda arguments, schema: checked.append(arguments))

    def step(call):
        following = turn.receive(turn.prepare(), Reply([calling(call)]))
        return following, turn.translated(calling(call))["tool_calls"][0]["function"]["name"]

    assert [step(LOAD), step(RUN)] == [("again", "ctx_search"), ("done", "comet__auction")]
    assert checked == ['{"number": 7}']


def test_two_agents_given_one_task_each_look_in_their_own_catalogue():
    compressor = Compressor(defer_tools=True)
    with_comets, without = (opening_turn(compressor, catalogue(things=part)) for part in (THINGS[5:], THINGS[:5]))
    view, _ = with_comets.prepare(), without.prepare()
    with_comets.receive(view, Reply([calling(LOAD)]))
    assert '"name":"comet__auction"' in with_comets.prepare().request["messages"][-1]["content"]


@pytest.mark.parametrize("things", [["comet"], THINGS[3:]])
def test_an_agent_that_takes_over_gets_a_choice_of_its_own_tools(things):
    wire, compressor, call = dialect_named("chat"), Compressor(), Call("violin__paint", {"number": 3})
    assert "comet__auction" not in names(offered(compressor))
    history = [wire.message("user", TASK), calling(call), *wire.results({call.name: "Painted."})]
    history.append(wire.message("user", "Now auction comet 7."))
    offer = names(offered(compressor, catalogue(things=things), messages=history))
    assert "comet__auction" in offer and ("ctx_call" in offer) == (len(things) > 1)


@pytest.mark.slow
def test_a_choice_made_at_a_fold_outlasts_a_note_that_the_client_drops():
    wire = dialect_named("chat")
    history, reports, sent = [wire.message("user", TASK)], [], []
    for number in range(16):
        call = Call("violin__paint", {"number": number})
        text = "\n".join(f"violin {number} coat {line * 7919 % 1009} is dry" for line in range(150))
        history += [calling(call), *wire.results({call.name: text}), wire.message("assistant", f"Painted {number}.")]
        note = wire.message("user", f"It is now {number} o'clock.")
        compressor = Compressor(budget=24_000, defer_tools="auto" if number else False, on_report=reports.append)
        sent.append(names(offered(compressor, messages=[*history, note])))
    first_fold = next(at for at, report in enumerate(reports) if report.fold)
    assert 0 < first_fold < 14 and "ctx_call" in sent[first_fold]
    assert all(tools == sent[first_fold] for tools in sent[first_fold:])
