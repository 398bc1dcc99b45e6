"""A conversation in any dialect, driven as an agent loop drives it. Every request meets the provider's rules."""

import json
import marshal
import re

from support.provider import check, count_request, sign_thinking

DIALECTS = ["chat", "anthropic", "responses"]


def source_file(name, functions=20):
    return "\n".join(
        f"def {name}_step_{number}(order, ledger):\n"
        f"    amount_{number} = ledger.balance_of(order.{name}_account) * {number + 3}\n"
        f'    return settle(order, amount_{number}, reason="{name} adjustment {number}")\n'
        for number in range(functions)
    )


def numbered(text, gutter="{}\t", first=1):
    return "\n".join(gutter.format(number) + line for number, line in enumerate(text.split("\n"), first))


def sparse(text):
    """As the read of a whole file is shown, where the tool numbers every line."""
    lines = text.split("\n")
    shown = (f"{n}→{line}" if n in (1, len(lines)) or n % 10 == 0 else line for n, line in enumerate(lines, 1))
    return "\n".join(["[Only every 10th line shows its number, as N→]", *shown])


def all_text(value):
    """Every string in a request, for `in`."""
    if isinstance(value, dict):
        return all_text(list(value.values()))
    return "\n".join(map(all_text, value)) if isinstance(value, list) else value if isinstance(value, str) else ""


def bare(text):
    """With references as `r14`, without the letters that check them."""
    return re.sub(r"\b([rsu]\d+(?:[.-]\d+)?)[b-df-hj-np-tv-xz]{3}\b", r"\1", text)


class Conversation:
    def __init__(self, compressor, dialect="chat", *, tools=True, thinking=False, system="You maintain a shop."):
        self.compressor, self.dialect, self.tools, self.system = compressor, dialect, tools, system
        self.thinking = thinking and dialect != "chat"
        self.history, self.views, self.calls = [], [], 0

    @property
    def text(self):
        return bare(all_text(self.views[-1].messages))

    @property
    def folds(self):
        return [view.report.fold for view in self.views if view.report.fold]

    def body(self):
        history = marshal.loads(marshal.dumps(self.history))
        if self.dialect == "chat":
            return {"model": "gpt-test", "messages": [{"role": "system", "content": self.system}, *history]}
        if self.dialect == "responses":
            return {"model": "gpt-test", "instructions": self.system, "input": history}
        return {"model": "claude-test", "max_tokens": 100, "system": self.system, "messages": history}

    def send(self):
        body, untouched = self.body(), self.body()
        view = self.compressor.compress_request(body, self.dialect, tools=self.tools)
        assert body == untouched, "the caller's request was changed"
        check(self.dialect, view.request)
        assert view.report.over_budget or count_request(self.dialect, view.request) <= self.compressor.settings.budget
        self.views.append(view)
        return view

    def user(self, content):
        self.history.append({"role": "user", "content": content})
        return self

    def reply(self, text):
        return self.step(said=text)

    def call(self, name, arguments, result, said=""):
        return self.step((name, arguments, result), said=said)

    def read(self, path, text, **arguments):
        return self.call("read_file", {"path": path, **arguments}, text)

    def explore(self, count, prefix="module"):
        for number in range(count):
            self.read(f"shop/{prefix}{number}.py", numbered(source_file(f"{prefix}{number}")))
        return self

    def ask(self, name, arguments):
        """The answer of a context tool, without a step."""
        body = self.body()
        return self.compressor.call_tool(name, arguments, body.get("messages") or body["input"], dialect=self.dialect)

    def use(self, name, arguments):
        """A step in which the model calls a context tool."""
        answer = self.ask(name, arguments)
        self.call(name, arguments, answer)
        return answer

    def step(self, *calls, said=""):
        """Send the history, then add the model's turn and its results."""
        request = self.send().request
        ids = [f"call_{self.calls + place}" for place in range(len(calls))]
        self.calls += len(calls) + 1
        getattr(self, f"_{self.dialect}")(request, said, [(id_, *call) for id_, call in zip(ids, calls, strict=True)])
        return self

    def _chat(self, request, said, calls):
        made = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id_, name, arguments, _ in calls
        ]
        self.history.append({"role": "assistant", "content": said or None, **({"tool_calls": made} if made else {})})
        self.history += [{"role": "tool", "tool_call_id": id_, "content": result} for id_, _, _, result in calls]

    def _anthropic(self, request, said, calls):
        content = [sign_thinking(request, f"Thought {self.calls}.")] if self.thinking else []
        content += [{"type": "text", "text": said}] if said else []
        content += [{"type": "tool_use", "id": id_, "name": name, "input": values} for id_, name, values, _ in calls]
        self.history.append({"role": "assistant", "content": content})
        if calls:
            self.user([{"type": "tool_result", "tool_use_id": id_, "content": result} for id_, _, _, result in calls])

    def _responses(self, request, said, calls):
        if self.thinking:
            self.history.append(
                {"type": "reasoning", "id": f"rs_{self.calls}", "summary": [], "encrypted_content": "e"}
            )
        if said:
            self.history.append({"role": "assistant", "content": said})
        for id_, name, arguments, _ in calls:
            self.history.append(
                {"type": "function_call", "call_id": id_, "name": name, "arguments": json.dumps(arguments)}
            )
        self.history += [
            {"type": "function_call_output", "call_id": id_, "output": result} for id_, _, _, result in calls
        ]
