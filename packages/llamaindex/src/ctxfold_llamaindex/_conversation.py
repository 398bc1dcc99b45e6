"""The state of a `CtxfoldMemory`, which its clones share, and the making of its views.

Alone, a memory decides what its model is sent. Under `CtxfoldLLM` only the wrapper decides, and the memory's views
are read from the wrapper's decisions. They are complete all the same, since a bare LLM may be sent any of them.
"""

import logging
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.dispatcher import active_instrument_tags  # type: ignore[attr-defined]
from llama_index.core.instrumentation.events import BaseEvent
from llama_index.core.llms import ChatMessage, TextBlock
from llama_index.core.memory import BaseMemory, Memory
from llama_index.core.memory.types import DEFAULT_CHAT_STORE_KEY

from ctxfold import Compressor, View
from ctxfold.adapter import Host, Reply, Turn
from ctxfold_llamaindex._dialect import DIALECT, is_signed, is_speech, steps_of
from ctxfold_llamaindex._history import HEAD, History, stored_chat_of
from ctxfold_llamaindex._integrations import with_sure_window
from ctxfold_llamaindex._messages import copies, is_reply, is_system, values

_MOST_CALLS_IN_A_RUN = 10_000
_SMALLEST_BUDGET = 1_000

_dispatcher = get_dispatcher(__name__)


class CtxfoldEvent(BaseEvent):
    """Sent to LlamaIndex's instrumentation for each model call."""

    figures: dict[str, str | int | bool]
    """From `Report.as_metadata`, so they hold no prompt text."""

    @classmethod
    def class_name(cls) -> str:
        return "CtxfoldEvent"


@dataclass(eq=False)
class MemoryView:
    """What one `get` gives, and the history that it stands for."""

    conversation: "Conversation"
    history: History
    messages: list[ChatMessage]
    question: str | None
    """The user's words, if a chat engine has yet to store them."""
    newest: ChatMessage | None = None
    """The last message as it was handed out. An agent writes its state into that once, for all rounds of a run."""

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def with_agent_state(self, edited: ChatMessage) -> list[ChatMessage]:
        """The newest stored message, if an agent has wrapped text around it. The view's may hold recalled text too."""
        shown, stored = copies([self.messages[-1], self.history.messages[-1]])
        opening, _, closing = _last_text(edited).text.rpartition(_last_text(shown).text or "\0")
        for block in map(_last_text, (shown, stored)):
            block.text = f"{opening}{block.text}{closing}"
        return [stored] if stored.role == "user" and opening + closing and values([shown]) == values([edited]) else []


@dataclass(eq=False)
class Conversation:
    compressor: Compressor
    session_id: str
    holder: BaseMemory
    """The memory that holds the history."""
    host: Host
    token_limit: int | None = None
    has_own_compressor: bool = True
    expects_wrapper: bool = False
    has_tools: bool = False
    summarizer: Callable[[str], str] | None = None
    """The memory's own, which like `token_limit` overrides any compressor's."""
    stated_window: int | None = None
    """The LLM's `context_window`, even if it is a placeholder."""
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    """What finds it again in this process."""

    def __post_init__(self) -> None:
        self.wrapper = (self.compressor, self.host) if self.expects_wrapper else None
        """What `CtxfoldLLM` compresses with, for as long as it makes the calls."""
        self._unreported: deque[Turn] = deque(maxlen=_MOST_CALLS_IN_A_RUN)
        self._known_steps: tuple[list[ChatMessage], list[ChatMessage]] = [], []
        self.set_limit(self.token_limit)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def id(self) -> str | None:
        """Its name in the ledger. Every buffer that was given no key has the same one, which names nobody."""
        return None if self.session_id == DEFAULT_CHAT_STORE_KEY else self.session_id

    @property
    def is_too_small(self) -> bool:
        """Whether its limit has no room for a fold."""
        return self.token_limit is not None and self.token_limit < _SMALLEST_BUDGET

    def set_limit(self, token_limit: int | None) -> None:
        self.token_limit = token_limit
        self.compressor = self._with_own_settings(self.compressor)
        self.wrapper = self.wrapper and (self._with_own_settings(self.wrapper[0]), self.wrapper[1])
        self.latest: MemoryView | None = None
        """The last view that awaits a reply, until that is stored."""
        if self.is_too_small:
            _warn_of_small_limit()

    def hand_over(self, wrapper: Compressor, host: Host, parameters: dict[str, Any]) -> Compressor:
        """Leave the call to `CtxfoldLLM`, and return the compressor that it is to use."""
        tenant, user = self.compressor.tenant, self.compressor.user
        if tenant == "default":
            tenant, user = wrapper.tenant, user or wrapper.user
        chosen = self.compressor if self.has_own_compressor else self._with_own_settings(wrapper)
        chosen = chosen.for_tenant(tenant, user).for_request(parameters)
        self.wrapper = chosen, host
        self._unreported.clear()
        return chosen

    def view(self, history: History, input: str | None, reserved: int) -> MemoryView:
        """`reserved` is the size of a prompt that the caller will put in front."""
        if self.token_limit and self.is_too_small:
            history = history.newest_turns(self.token_limit - reserved)
        history = replace(history, messages=self._steps(history.messages))
        question = None if _is_asked(input, history.messages) else input or None
        asked = question, history.messages
        latest = found if (found := self.latest) and (found.question, found.history.messages) == asked else None
        if latest and not self._unreported and latest.history == history:
            return latest  # the wrapper is in the middle of a run, of which nothing is stored yet
        turn = self._turn(history, question, reserved)
        made = turn.preview()
        shown = made.messages[1:] if turn.read_only else made.messages
        if question:  # given even the opening memory, an engine would spend a call on condensing the first question
            shown = _without_question(shown, made, question) if history.messages or not turn.read_only else []
        view = MemoryView(self, history, history.with_user_blocks(shown), question, latest.newest if latest else None)
        if question or _awaits_reply(history.messages):
            self.latest = view
            self._unreported.append(turn)
        return view

    def note_stored(self, messages: Sequence[ChatMessage]) -> None:
        """A stored reply shows that a view went to a model. Unless `CtxfoldLLM` made that call, report it now."""
        if not (replies := [message for message in steps_of(messages) if is_reply(message)]):
            return
        if self.latest and any(map(is_signed, replies)):
            self._keep_agent_state(self.latest)
        turns, self.latest = list(self._unreported)[-len(replies) :], None
        self._unreported.clear()
        self.wrapper = None if turns else self.wrapper
        if turns and turns[-1].read_only:  # or else the next request's memory would fold afresh
            replace(turns[-1], read_only=False).preview()
        for turn, reply in zip(() if self.expects_wrapper else turns, replies, strict=False):
            turn.receive(announced(turn.issue()), Reply([reply]))

    def _keep_agent_state(self, view: MemoryView) -> None:
        """Claude refuses thinking that was signed over other text. But a `Memory` that is set would flush again."""
        if view.newest and not isinstance(self.holder, Memory) and (asked := view.with_agent_state(view.newest)):
            stored, end = self.holder.get_all(), len(view.history.stored)
            if stored[:end] == view.history.stored:
                self.holder.set(copies([*stored[: end - 1], *asked, *stored[end:]]))

    def _with_own_settings(self, compressor: Compressor) -> Compressor:
        own = {"budget": None if self.is_too_small else self.token_limit, "summarizer": self.summarizer}
        changes = {name: value for name, value in own.items() if value}
        return compressor.with_settings(**changes) if changes else compressor

    def _steps(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        """Only new messages are looked at, where the earlier ones cannot have been edited in place."""
        known, steps = self._known_steps
        if not (stored_chat_of(self.holder) and known == messages[: len(known)]):
            known, steps = [], []
        self._known_steps = messages, (steps := steps_of(messages[len(known) :], steps))
        return steps

    def _turn(self, history: History, question: str | None, reserved: int) -> Turn:
        # The question decides what is recalled, and the next call finds it in the history.
        messages = [*history.messages, ChatMessage(question)] if question else history.messages
        compressor, host = (wrapper := self.wrapper) or (self.compressor, self.host)
        if wrapper:
            compressor, messages = compressor.with_settings(summarizer=None), [HEAD, *messages]
        host = replace(
            host,
            system=history.fixed_text() + " x" * reserved,
            memory_in="user",  # ReActAgent drops a leading system message
            # RAG engines themselves raise beyond the stated window, even if it is a placeholder.
            facts=with_sure_window(host, self.stated_window if question else None),
            window_caps_budget=bool(wrapper and question),
        )
        return new_turn(compressor, messages, self.has_tools, host, self.id, read_only=bool(wrapper))


def new_turn(
    compressor: Compressor, messages: list[ChatMessage], tools: bool, host: Host, session: str | None, **more: Any
) -> Turn:
    """A turn whose task is named by LlamaIndex's tags."""
    tags = active_instrument_tags.get()
    return Turn(compressor, messages, DIALECT, tools, host=host, conversation_id=session, metadata=tags, **more)


def announced(view: View) -> View:
    """Send a view's figures to LlamaIndex's instrumentation."""
    _dispatcher.event(CtxfoldEvent(figures=view.report.as_metadata()))
    return view


def _last_text(message: ChatMessage) -> TextBlock:
    return next((block for block in reversed(message.blocks) if isinstance(block, TextBlock)), TextBlock(text=""))


def _awaits_reply(messages: Sequence[ChatMessage]) -> bool:
    return bool(messages) and not (is_reply(messages[-1]) or is_system(messages[-1]))


def _is_asked(input: str | None, messages: Sequence[ChatMessage]) -> bool:
    """Agents store the question first, and pass it again after each round of tools."""
    return _awaits_reply(messages) and (not is_speech(messages[-1]) or messages[-1].content == input)


def _without_question(shown: list[ChatMessage], view: View, question: str) -> list[ChatMessage]:
    """The caller will add the question. What the view put with it goes just before, and roles still alternate."""
    *earlier, last = shown
    before, found, after = f"\n\n{last.content}\n\n".partition(f"\n\n{question}\n\n")
    added = f"{before}\n\n{after}".strip() if found else view.recalled
    if added and earlier and is_speech(earlier[-1]):
        earlier[-1] = DIALECT.joined(earlier[-1], ChatMessage(added))
    elif added:
        earlier.append(ChatMessage(added))
    # With no history, the opening memory is all that comes before the question.
    if earlier and is_speech(earlier[-1]) and (added or view.report.added_memory):
        earlier.append(DIALECT.message("assistant", "Noted."))
    return earlier


@lru_cache(maxsize=1)
def _warn_of_small_limit() -> None:
    logging.getLogger("ctxfold").warning(
        "A token_limit under %d has no room for folds or recall, so CtxfoldMemory gives only the newest turns",
        _SMALLEST_BUDGET,
    )
