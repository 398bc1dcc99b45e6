"""An SDK's own reply object in the history, once edited, goes out with the fields that the SDK would send."""

from anthropic.types.beta import BetaFallbackBlock, BetaTextBlock, BetaThinkingBlock
from openai.types.responses import ParsedResponseFunctionToolCall

from ctxfold import Compressor
from ctxfold.adapter import Edit, dialect_named


def test_a_field_keeps_its_name_on_the_wire():
    fallback = {"type": "fallback", "from": {"model": "one"}, "to": {"model": "other"}}
    text = {"type": "text", "text": "Done."}
    thinking = BetaThinkingBlock(type="thinking", thinking="Hm.", signature="signed")
    reply = {"role": "assistant", "content": [BetaFallbackBlock.construct(**fallback), thinking, BetaTextBlock(**text)]}

    assert dialect_named("anthropic").edit(reply, Edit(drop_thinking=True))["content"] == [fallback, text]


def test_what_the_sdk_parsed_does_not_go_to_a_routed_model():
    call = {"type": "function_call", "call_id": "c1", "name": "plan", "arguments": '{"steps": 2}'}
    history = [
        {"role": "user", "content": "Build it."},
        ParsedResponseFunctionToolCall(**call, id="fc_1", parsed_arguments={"steps": 2}),
        {"type": "function_call_output", "call_id": "c1", "output": "Planned."},
    ]
    compressor = Compressor(routing={"explore": {"model": "small"}, "build": {"tools": ["plan"]}}).routed()

    assert compressor.compress_request({"model": "gpt-5", "input": history}, "responses").request["input"][1] == call
