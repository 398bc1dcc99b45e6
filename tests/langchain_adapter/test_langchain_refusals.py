"""A refusal that arrives in a stream is answered with a smaller view only while the user has seen nothing."""

import pytest
from langchain.agents import create_agent
from langchain_adapter.rig import source
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from ctxfold_langchain import CtxfoldMiddleware

pytestmark = pytest.mark.filterwarnings("ignore:.*(experimental|stream_events)")

CHAT = {"messages": [(("user", "assistant")[at % 2], source(f"m{at}.py")) for at in range(21)]}
OPENINGS = {
    "text": AIMessageChunk("Well"),
    "call": AIMessageChunk("", tool_call_chunks=[{"name": "read", "args": "{", "id": "1", "index": 0}]),
    "reasoning": AIMessageChunk("", additional_kwargs={"reasoning_content": "Well"}),
}


class RefusesOnce(FakeListChatModel):
    opening: AIMessageChunk
    calls: int = 0

    def _stream(self, *arguments, **options):
        self.calls += 1
        if self.calls == 1:
            yield ChatGenerationChunk(message=self.opening.model_copy())
            raise ValueError("Your input exceeds the context window of this model")
        yield ChatGenerationChunk(message=AIMessageChunk("Done."))

    async def _astream(self, *arguments, **options):
        for chunk in self._stream():
            yield chunk


async def streamed(model, way):
    agent = create_agent(model, middleware=[CtxfoldMiddleware()])
    if way == "events":
        return "".join(text for message in agent.stream_events(CHAT, version="v3").messages for text in message.text)
    if way == "async":
        return "".join([chunk.text async for chunk, _ in agent.astream(CHAT, stream_mode="messages")])
    return "".join(chunk.text for chunk, _ in agent.stream(CHAT, stream_mode="messages"))


@pytest.mark.parametrize(
    ("way", "opening"), [*(("sync", one) for one in OPENINGS), ("async", "text"), ("events", "text")]
)
async def test_a_reply_that_has_begun_is_not_begun_again(way, opening):
    model = RefusesOnce(responses=[], opening=OPENINGS[opening])
    with pytest.raises(ValueError, match="context window"):
        await streamed(model, way)
    assert model.calls == 1


@pytest.mark.parametrize("way", ["sync", "async", "events"])
async def test_a_stream_that_has_said_nothing_is_asked_for_again(way):
    assert await streamed(RefusesOnce(responses=[], opening=AIMessageChunk("")), way) == "Done."
