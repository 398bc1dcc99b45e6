"""Random conversations with every kind of block that limits what a view may do, played against the strict provider.

    for request in play("anthropic/claude-opus-5-5", seed=3): ...   # raises an AssertionError at a bad view

Each history is itself valid on its route. A framework's route converts it to the framework's messages, and the view
back with the framework's own integration.
"""

import base64
import json
import marshal
import random
import re
from itertools import count

from ctxfold import Compressor
from support.conversation import numbered, source_file
from support.provider import check, count_request, sign_thinking

MODELS = {
    "chat": ["gpt-4.1", "deepseek-reasoner", "mistral-large-latest", "gemini-3-pro-preview", "claude-sonnet-4-5"],
    "anthropic": ["claude-opus-5-5", "claude-sonnet-4-5", "deepseek-v4-pro"],
    "responses": ["gpt-5.4"],
}
ROUTES = [f"{protocol}/{model}" for protocol, models in MODELS.items() for model in models] + [
    "anthropic/claude-opus-5-5/langchain",
    "anthropic/claude-sonnet-4-5/langchain",
    "chat/mistral-large-latest/langchain",
    "responses/gpt-5.4/langchain",
    "anthropic/claude-opus-5-5/llamaindex",
    "chat/mistral-large-latest/llamaindex",
]
SYSTEM = "You maintain a shop. " + "Keep the books straight, and say what you did. " * 40
TOOLS = ("read_file", "shell", "edit", "lookup", "fetch", "screenshot", "find_tool")
PICTURE = base64.b64encode(random.Random(0).randbytes(6_000)).decode()
SCHEMA = {"type": "object", "properties": {}}


def play(route, seed, requests=40):
    """Yield each request that went out, once it is checked."""
    protocol, model, *framework = route.split("/")
    rng, now = random.Random(f"{route} {seed}"), [0.0]
    budget, with_tools = rng.choice([4_000, 6_000, 12_000]), rng.random() < 0.75
    preset = rng.choice(["balanced", "lean"])
    compressor = Compressor(budget=budget, preset=preset, store="memory", clock=lambda: now[0])
    history = {"chat": ChatHistory, "anthropic": AnthropicHistory, "responses": ResponsesHistory}[protocol](
        rng, model, *framework
    )
    if framework:
        from support.framework_wire import sender

        send = sender(framework[0], protocol, model, compressor, with_tools)
    else:

        def send(body):
            view = compressor.compress_request(body, protocol, tools=with_tools)
            return view.request, view.report

    turns = history.turns()
    next(turns)
    for number in range(requests):
        now[0] += rng.choice([2, 2, 2, 2, 30, 30, 900, 90_000])
        body, untouched = history.body(), history.body()
        try:
            request, report = send(body)
            assert body == untouched, "the caller's request was changed"
            assert not report.failed, report.failed
            check(protocol, request, deepseek="deepseek" in model, system_messages=True)
            assert report.over_budget or count_request(protocol, request) <= budget, "over the budget, unreported"
            sent = json.dumps(request)
            for what, text in history.needed:
                assert json.dumps(text)[1:-1] in sent, f"lost or changed: {what}"
        except AssertionError as error:
            error.add_note(f"play({route!r}, {seed}), request {number}")
            raise
        yield request, report
        history.needed = [one for one in history.needed if one[0] != "a program's result"]
        turns.send(request)


class History:
    """`turns` is a coroutine: it yields when a request is due, and is given the request that went out."""

    def __init__(self, rng, model, framework=None):
        self.rng, self.model, self.framework = rng, model, framework
        self.plain = framework == "llamaindex"  # its messages hold none of the rare blocks
        self.messages, self.needed, self._serials = [], [], count(1)
        self.own_marks = "claude" in model and not self.plain and rng.random() < 0.3

    def serial(self, prefix):
        return f"{prefix}{next(self._serials):05}"

    def keep(self, what):
        """A word that every later request must hold."""
        self.needed.append((what, word := self.serial("kept_")))
        return word

    def turns(self):
        self.user("Fix the shop. Never touch billing.py.")
        rare = [] if self.plain else self.rare_turns()
        while True:
            request, roll = (yield), self.rng.random()
            if roll < 0.2:
                self.reply(request, self.prose("Done"), [])
                self.user(self.prose("Next"))
            elif roll < 0.4 and rare:
                yield from self.rng.choice(rare)(request) or ()
            else:
                self.step(request, [self.call() for _ in range(self.rng.choice([1, 1, 1, 2, 3, 11]))])

    def rare_turns(self):
        return []

    def prose(self, opening):
        size = self.rng.choices([1, 8, 150], [6, 3, 1])[0]
        return " ".join(f"{opening}: order {self.rng.randrange(999)} is the one to look at." for _ in range(size))

    def call(self):
        rng, name = self.rng, f"part{self.rng.randrange(8)}"
        passes = "".join(f"tests/test_a.py::test_{number} PASSED\n" for number in range(40))
        kind = rng.choices(["read_file", "shell", "edit", "lookup", "fetch", "ctx_compress"], [16, 6, 6, 4, 1, 1])[0]
        arguments, result = {
            "read_file": lambda: ({"path": f"{name}.py"}, numbered(source_file(name, rng.choice([1, 5, 15])))),
            "shell": lambda: ({"command": "pytest -v"}, passes + "40 passed in 0.3s"),
            "edit": lambda: ({"path": f"{name}.py", "old": "* 3", "new": f"* {rng.random()}"}, "Done."),
            "lookup": lambda: ({"id": rng.randrange(99)}, rng.choice(["", "none"])),
            "fetch": lambda: ({"page": name}, " ".join(f"word{rng.randrange(10**6)}" for _ in range(1_500))),
            "ctx_compress": lambda: ({"notes": "All is well so far."}, "Folded."),
        }[kind]()
        return self.serial("call"), kind, arguments, result

    def step(self, request, calls):
        self.reply(request, self.rng.choice(["", "Looking further."]), calls)
        self.results(calls)

    def user(self, content):
        self.messages.append({"role": "user", "content": content})

    def copied(self):
        return marshal.loads(marshal.dumps(self.messages))


class ChatHistory(History):
    def body(self):
        # With so many tools, ours would take the request past OpenAI's limit.
        names = [*TOOLS, *(f"t{number}" for number in range(120 if self.is_crowded else 0))]
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        messages = [{"role": "system", "content": SYSTEM}, *self.copied()]
        return {"model": self.model, "tools": tools, "messages": messages}

    def turns(self):
        self.is_crowded = self.model == "gpt-4.1" and self.rng.random() < 0.2
        return super().turns()

    def rare_turns(self):
        return [self.media] + ([] if re.search("mistral|gemini", self.model) else [self.interruption])

    def reply(self, request, text, calls):
        message = {"role": "assistant", "content": text or None}
        if "deepseek" in self.model:
            message["reasoning_content"] = self.serial("Thought ")
        if calls:
            message["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
                for id_, name, arguments, _ in calls
            ]
            if "gemini" in self.model:
                message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": self.serial("sig")}}
        self.messages.append(message)

    def results(self, calls):
        self.messages += [{"role": "tool", "tool_call_id": call[0], "content": call[3]} for call in calls]

    def media(self, request):
        self.reply(request, "Show me.", [])
        kind, media = self.rng.choice([("image", "image/png"), ("video", "video/mp4"), ("document", "application/pdf")])
        block = {"type": f"{kind}_url", f"{kind}_url": {"url": f"data:{media};base64,{PICTURE}"}}
        self.user([{"type": "text", "text": "Here it is."}, block])

    def interruption(self, request):
        self.step(request, [self.call()])
        self.messages.append({"role": self.rng.choice(["user", "system"]), "content": self.prose("Mind")})


class AnthropicHistory(History):
    def body(self):
        tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
        if not self.plain:
            about = "Refund an order. " * 400
            tools.append({"name": "refund", "description": about, "input_schema": SCHEMA, "defer_loading": True})
        system, messages = [{"type": "text", "text": SYSTEM}], self.copied()
        if self.own_marks:
            system[0]["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
            for message in [one for one in messages if one["role"] == "user"][-2:]:
                last = message["content"][-1]
                if not last.get("tool_use_id", "").startswith("program"):
                    last["cache_control"] = {"type": "ephemeral"}
        thinking = {"type": "enabled", "budget_tokens": 1_024}
        return {"model": self.model, "thinking": thinking, "tools": tools, "system": system, "messages": messages}

    def rare_turns(self):
        if "deepseek" in self.model:
            return [self.words_with_results]
        turns = [self.words_with_results, self.screenshot, self.passages, self.server_call, self.program]
        turns += [self.tool_search, self.compaction, self.unknown_block]
        return turns + [self.system_message] * 3 * ("5-5" in self.model)

    def user(self, content):
        super().user([{"type": "text", "text": content}] if isinstance(content, str) else content)

    def reply(self, request, text, calls, before=(), caller=None):
        content = [sign_thinking(request, self.serial("Thought ")), *before]
        content += [{"type": "text", "text": text}] if text else []
        for id_, name, arguments, _ in calls:
            content.append({"type": "tool_use", "id": id_, "name": name, "input": arguments})
            content[-1]["caller"] = caller or {"type": "direct"}
        self.messages.append({"role": "assistant", "content": content})

    def results(self, calls):
        self.user([{"type": "tool_result", "tool_use_id": call[0], "content": call[3]} for call in calls])

    def words_with_results(self, request):
        self.step(request, [self.call()])
        self.messages[-1]["content"].append({"type": "text", "text": self.prose("Mind")})

    def system_message(self, request):
        if self.rng.random() < 0.5:
            self.step(request, [self.call()])
        else:
            self.reply(request, "Done.", [])
            self.user(self.prose("Next"))
        self.messages.append({"role": "system", "content": self.prose("Notice")})

    def screenshot(self, request):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}}
        self.step(request, [(self.serial("call"), "screenshot", {}, [image])])

    def passages(self, request):
        text = [{"type": "text", "text": self.prose("Passage")}]
        found = {"type": "search_result", "source": "handbook", "title": "Refunds", "content": text}
        self.step(request, [(self.serial("call"), "lookup", {}, [found])])

    def tool_search(self, request):
        found = [{"type": "tool_reference", "tool_name": "refund"}]
        self.step(request, [(self.keep("a tool reference"), "find_tool", {}, found)])

    def compaction(self, request):
        self.reply(request, "Going on.", [], [{"type": "compaction", "content": self.keep("a compaction")}])
        self.user(self.prose("Next"))

    def unknown_block(self, request):
        calls = [self.call()]
        self.reply(request, "", calls, [{"type": "hologram", "shape": "round"}])
        self.results(calls)

    def server_call(self, request):
        """It is made beside a client's call, so its result opens the next reply."""
        id_, calls = self.serial("srvtoolu_"), [self.call()]
        self.reply(request, "", calls, [{"type": "server_tool_use", "id": id_, "name": "web_search", "input": {}}])
        self.results(calls)
        request, calls = (yield), [self.call()]
        hit = {
            "type": "web_search_result",
            "url": "https://example.com",
            "title": "A",
            "encrypted_content": PICTURE[:900],
        }
        self.reply(request, "", calls, [{"type": "web_search_tool_result", "tool_use_id": id_, "content": [hit]}])
        self.results(calls)

    def program(self, request):
        id_ = self.serial("srvtoolu_")
        opening = [{"type": "server_tool_use", "id": id_, "name": "code_execution", "input": {"code": "main()"}}]
        for _ in range(self.rng.randint(1, 3)):
            calls = [(self.serial("program"), *self.call()[1:])]
            self.reply(request, "", calls, opening, {"type": "code_execution_20260120", "tool_id": id_})
            self.results(calls)
            self.needed.append(("a program's result", calls[0][3]))
            request, opening = (yield), []
        outcome = {"type": "code_execution_result", "stdout": "3", "stderr": "", "return_code": 0, "content": []}
        ending = {"type": "code_execution_tool_result", "tool_use_id": id_, "content": outcome}
        self.reply(request, "It is 3.", [], [ending])
        self.user(self.prose("Next"))


class ResponsesHistory(History):
    def body(self):
        tools = [{"type": "function", "name": name} for name in TOOLS]
        tools.append({"type": "function", "name": "refund", "description": "Refund. " * 900, "defer_loading": True})
        return {"model": self.model, "instructions": SYSTEM, "tools": tools, "input": self.copied()}

    def rare_turns(self):
        turns = [self.tool_search, self.compaction, self.generated_image, self.approval, self.notice]
        return turns if self.framework else [*turns, self.program]  # LangChain's integration drops a program

    def turn(self, *items):
        """The first item's id ties it to the reasoning, as the provider's ids do."""
        reasoning = {"type": "reasoning", "id": self.serial("rs_"), "summary": [], "encrypted_content": "e" * 60}
        first = {"id": f"{self.serial('msg_')}_after_{reasoning['id']}", **items[0]}
        self.messages += [reasoning, first, *items[1:]]

    def reply(self, request, text, calls, before=()):
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        self.turn(*before, *([said] if text else []), *map(self.call_item, calls))

    def call_item(self, call):
        return {"type": "function_call", "call_id": call[0], "name": call[1], "arguments": json.dumps(call[2])}

    def results(self, calls):
        self.messages += [{"type": "function_call_output", "call_id": call[0], "output": call[3]} for call in calls]

    def notice(self, request):
        self.step(request, [self.call()])
        self.messages.append({"role": "developer", "content": self.prose("Notice")})

    def tool_search(self, request):
        tool = {"type": "function", "name": "refund", "description": self.keep("a tool search's output")}
        search = {"type": "tool_search_call", "execution": "server", "arguments": {"query": "refund"}}
        calls = [self.call()]
        self.reply(request, "", calls, [search, {"type": "tool_search_output", "execution": "server", "tools": [tool]}])
        self.results(calls)

    def compaction(self, request):
        self.messages.append({"type": "compaction", "encrypted_content": self.keep("a compaction")})
        self.step(request, [self.call()])

    def generated_image(self, request):
        self.reply(request, "Drawn.", [], [{"type": "image_generation_call", "status": "completed", "result": PICTURE}])
        self.user(self.prose("Next"))

    def program(self, request):
        id_, call = self.serial("prog_"), self.call()
        caller = {"caller": {"type": "program", "caller_id": id_}}
        program = {"type": "program", "call_id": id_, "code": "main()", "fingerprint": "f"}
        self.turn(program, self.call_item(call) | caller)
        self.messages.append({"type": "function_call_output", "call_id": call[0], "output": call[3], **caller})
        self.needed.append(("a program's result", call[3]))
        request = yield
        self.messages.append({"type": "program_output", "call_id": id_, "result": "3", "status": "completed"})
        self.step(request, [self.call()])

    def approval(self, request):
        id_, what = self.serial("mcpr_"), {"server_label": "books", "name": "close", "arguments": "{}"}
        self.turn({"type": "mcp_approval_request", "id": id_, **what})
        self.messages.append({"type": "mcp_approval_response", "approval_request_id": id_, "approve": True})
        request, calls = (yield), [self.call()]
        self.reply(request, "", calls, [{"type": "mcp_call", "approval_request_id": id_, "output": "Closed.", **what}])
        self.results(calls)
