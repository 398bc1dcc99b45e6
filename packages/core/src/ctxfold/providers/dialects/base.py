"""What a dialect must provide."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic

from typing_extensions import TypeVar

from ctxfold.providers.dialects.model import Call, Edit, Message
from ctxfold.providers.models import Model

Control = Mapping[str, Any]
Marker = Callable[[Any, Control], Sequence[Any] | None]
"""A message that ends in a breakpoint, as one or more messages; or None if this one cannot."""
Json = dict[str, Any]
Native = TypeVar("Native", default=Any)

_ANSWERED = ("tool_call_id", "tool_use_id", "call_id")
_LIFETIMES = {"in_memory": 600.0, "30m": 1_800.0, "12h": 43_200.0, "24h": 86_400.0}


class Dialect(ABC, Generic[Native]):
    """One kind of native message. No method changes its argument."""

    @abstractmethod
    def read(self, native: Native) -> Message: ...

    @abstractmethod
    def edit(self, native: Native, edit: Edit) -> Native | None:
        """An edited copy, or None if nothing of the message is left."""

    @abstractmethod
    def message(self, role: str, text: str) -> Native:
        """A new `user`, `system` or `assistant` message."""

    def without_results(self, native: Native) -> Native:
        """What the user said beside the results of a message, without its breakpoints."""
        return self.message("user", self.read(native).text)

    def only_results(self, native: Native) -> Native:
        """The converse. It and `joined` are needed only where a message can hold both results and the user's words."""
        return native

    def joined(self, native: Native, words: Native) -> Native:
        """A message with what `without_results` gave at its end."""
        return self.edit(native, Edit(append=self.read(words).text)) or native

    def without_reasoning(self, native: Native, reader: Model) -> Native | None:
        """A reply as another model may see it: reasoning is signed or encrypted for the one that wrote it."""
        return native if self.read(native).thinking is None else self.edit(native, Edit(drop_thinking=True))

    def with_calls(self, native: Native, calls: Mapping[str, Call]) -> Native:
        """A copy in which the calls with these ids have another name and other arguments, and their results that name.
        Only a host that translates calls needs it."""
        raise NotImplementedError(f"{type(self).__name__} cannot rewrite calls")

    def with_breakpoint(self, native: Native, cache_control: Mapping[str, Any]) -> Native:
        """A copy that ends in a cache breakpoint, for one of the client's own whose message was folded."""
        return native

    def comparable(self, natives: Sequence[Native]) -> Iterable[object]:
        """For each message, a value that holds all that `read` looks at. Every call compares the whole history by
        these, so dicts, lists, tuples and strings are best, and made only as they are asked for."""
        return natives

    def snapshot(self, value: Any) -> object:
        """A private copy of a `comparable` value, equal to it for as long as the message is unchanged."""
        return _copied(value)


class WireDialect(Dialect[Any]):
    """A provider's API, which also has a request body around the messages."""

    name: str
    history_key = "messages"
    system_key: str | None = None
    shows_server_calls = False
    """Whether a reply has a block for every use of a tool that the provider runs."""

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json: ...

    def tool_search(self, model: Model) -> Json | None:
        """The tool by which the provider itself loads tools marked `defer_loading`, if it does so for that model."""
        return None

    def marked(self, native: Any, cache_control: Mapping[str, Any]) -> list[Any] | None:
        """A message of the view with a breakpoint at its end, or None if it cannot have one."""
        return None

    def marked_system(self, system: Any, cache_control: Mapping[str, Any]) -> Any:
        """The same for the value of `system_key`, which stays as it is if it cannot have one."""
        return system

    # Reading and changing a body

    def history(self, body: Json) -> list[Any]:
        return list(body.get(self.history_key) or ())

    def tool_choice(self, body: Json) -> str:
        """`auto`, `none`, `required` for any one tool, or `named` where the body says which."""
        choice = body.get("tool_choice") or "auto"
        kind = choice.get("type") if isinstance(choice, dict) else choice
        return "required" if kind == "any" else str(kind) if kind in ("auto", "none", "required") else "named"

    def forbidding_calls(self, body: Json) -> Json:
        """Removing the tools instead would void the cache and signed thinking."""
        return {**body, "tool_choice": "none"}

    def cache_lifetime(self, body: Json) -> float | None:
        """In seconds, where the body asks OpenAI for one. Claude's is asked for on each breakpoint."""
        asked = (body.get("prompt_cache_options") or {}).get("ttl") or body.get("prompt_cache_retention")
        return _LIFETIMES.get(str(asked))

    def asks_for_structure(self, body: Json) -> bool:
        # Gateways take each API's spelling on the others too.
        formats = [body.get("response_format"), body.get("output_format")]
        formats += [(body.get(holder) or {}).get("format") for holder in ("text", "output_config")]
        return any(wanted and not (isinstance(wanted, dict) and wanted.get("type") == "text") for wanted in formats)

    def asks_for_several_replies(self, body: Json) -> bool:
        return False

    @abstractmethod
    def with_effort(self, body: Json, effort: str) -> Json: ...

    def without_thinking(self, history: Sequence[Any]) -> list[Any]:
        """For a provider that has refused a signature."""
        drop = Edit(drop_thinking=True)
        kept = (native if self.read(native).thinking is None else self.edit(native, drop) for native in history)
        return [native for native in kept if native is not None]

    # A round of tool calls that the client does not see

    @abstractmethod
    def results(self, answers: Mapping[str, str]) -> list[Json]:
        """The messages that carry answers, which are given by call id."""

    def with_answers(self, results: list[Json], answers: Mapping[str, str], calls: Sequence[str]) -> list[Json]:
        """The client's results and our answers, in the order of these call ids: Gemini and Ollama pair by place."""
        return in_call_order([*results, *self.results(answers)], calls)

    @abstractmethod
    def as_client_holds(self, reply: list[Json], visible: Sequence[Json]) -> list[Json]:
        """A stored reply, with the client's own version of its calls, and the client's cache breakpoint."""

    def replayable(self, reply: list[Json], body: Json) -> list[Json]:
        """As much of the reply to a body as the provider takes back."""
        return reply

    # A history that the provider holds

    def continues_on_server(self, body: Json) -> bool:
        """Whether the provider holds the earlier history, so that the body has only what is new."""
        return False

    def replies_later(self, body: Json) -> bool:
        """Whether the client fetches the reply by another request."""
        return False

    def is_stored(self, body: Json) -> bool:
        """Whether a later request may continue the reply by its id."""
        return False

    def continued_id(self, body: Json) -> str | None:
        """The id of the reply that the body continues."""
        return None

    def continuing(self, body: Json, reply_id: str, answers: Mapping[str, str]) -> Json:
        """The body as the continuation of another reply, which awaits these answers."""
        return body


def overlaid(stored: Sequence[Json], theirs: Sequence[Json], key: str) -> list[Json]:
    """Each stored part, with the fields of the one among `theirs` that has the same `key`."""
    by_id = {call[key]: call for call in theirs if call.get(key)}
    return [{**part, **by_id.get(part.get(key), {})} for part in stored]


def in_call_order(parts: Sequence[Json], calls: Sequence[str]) -> list[Json]:
    """What answers none of the calls comes last."""
    places = {call: place for place, call in enumerate(calls)}
    return sorted(parts, key=lambda part: min(places.get(part.get(key, "?"), len(calls)) for key in _ANSWERED))


def without(holder: Json, *keys: str) -> Json:
    return holder if holder.keys().isdisjoint(keys) else {k: v for k, v in holder.items() if k not in keys}


def as_json(native: Any) -> Json:
    """Callers often append the SDK's own reply objects to their history. This is what the SDK would send for one."""
    if isinstance(native, dict):
        return native
    return dict(native.model_dump(exclude_none=True, by_alias=True, exclude=getattr(native, "__api_exclude__", None)))


def _copied(value: Any) -> Any:
    """`copy.deepcopy`, several times faster on JSON."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) is str else _copied(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind([item if item is None or type(item) is str else _copied(item) for item in value])
    return value if value is None or kind is str else copy.deepcopy(value)
