"""How each API writes a tool round."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from ctxfold.dialects import Json, blocks


class Shape(ABC):
    no_tools: str | Json = "none"
    """The `tool_choice` that forbids calls. Removing the tools instead would void the cache and signed thinking."""

    @abstractmethod
    def results(self, answers: Mapping[str, str]) -> list[Json]:
        """The messages that carry answers, which are given by call id."""

    @abstractmethod
    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        """A stored reply, with the client's own version of its calls, and the client's cache breakpoint."""

    def answered_before(self, answers: Mapping[str, str], following: Json) -> list[Json]:
        """Our answers, then the client's next message."""
        return [*self.results(answers), following]


class _Chat(Shape):
    def results(self, answers: Mapping[str, str]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call, "content": text} for call, text in answers.items()]

    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        message = dict(reply[0])
        if theirs := [call for shown in visible for call in shown.get("tool_calls") or ()]:
            message["tool_calls"] = _swapped(message["tool_calls"], theirs, "id")
        marks = blocks.breakpoints_of(*blocks.listed(visible[-1].get("content")), visible[-1])
        if marks and message.get("content"):
            message["content"] = blocks.with_breakpoint(message["content"], marks[-1])
        return [message]


class _Anthropic(Shape):
    def __init__(self) -> None:
        self.no_tools = {"type": "none"}

    def results(self, answers: Mapping[str, str]) -> list[Json]:
        content = [{"type": "tool_result", "tool_use_id": call, "content": text} for call, text in answers.items()]
        return [{"role": "user", "content": content}]

    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        shown = [block for message in visible for block in blocks.listed(message["content"])]
        calls = [block for block in shown if block.get("type") == "tool_use"]
        content = _swapped(blocks.listed(reply[0]["content"]), calls, "id")
        marks = blocks.breakpoints_of(*shown)
        if marks and content and not blocks.breakpoints_of(*content) and content[-1]["type"] not in blocks.THINKING:
            content = blocks.with_breakpoint(content, marks[-1])
        return [{**reply[0], "content": content}] if content else []

    def answered_before(self, answers: Mapping[str, str], following: Json) -> list[Json]:
        (ours,) = self.results(answers)
        if following.get("role") != "user":
            return [ours, following]
        return [{**following, "content": [*ours["content"], *blocks.listed(following["content"])]}]


class _Responses(Shape):
    def results(self, answers: Mapping[str, str]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call, "output": text} for call, text in answers.items()]

    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        # An item's id ties it to its reasoning, so it is the stored one that counts.
        theirs = [{key: value for key, value in item.items() if key != "id"} for item in visible]
        return _swapped(reply, theirs, "call_id")


def _swapped(stored: Sequence[Json], theirs: Sequence[Json], key: str) -> list[Json]:
    by_id = {call[key]: call for call in theirs if call.get(key)}
    return [{**part, **by_id.get(part.get(key), {})} for part in stored]


SHAPES: dict[str, Shape] = {"chat": _Chat(), "anthropic": _Anthropic(), "responses": _Responses()}
