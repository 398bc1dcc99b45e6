"""The control group, and the figures on a model's run."""

import pytest
from langchain_adapter.rig import ENTRIES, TASK, Reviewer, build, client
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from ctxfold import Compressor


def model_runs(run):
    return (
        [run]
        if run.run_type in ("llm", "chat_model")
        else [one for child in run.child_runs for one in model_runs(child)]
    )


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.sampled
async def test_each_model_run_carries_its_calls_figures(provider, entry, is_async):
    provider.reset(Reviewer(2))
    reports, tracer = [], RunCollectorCallbackHandler()
    agent = build(entry, client(provider), Compressor(on_report=reports.append))
    config = {"callbacks": [tracer], "metadata": {"team": "billing"}}

    await agent.ainvoke(TASK, config) if is_async else agent.invoke(TASK, config)

    metadata = [run.extra["metadata"] for run in model_runs(tracer.traced_runs[0])]
    assert [one["ctxfold"] for one in metadata] == [report.as_metadata() for report in reports]
    assert [one["team"] for one in metadata] == ["billing"] * 3


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.slow
def test_a_held_out_conversation_sends_what_it_would_without_ctxfold(provider, entry):
    def sent(run):
        provider.reset(Reviewer(8))
        run.invoke(TASK)
        return [[(block.kind, block.text) for block in one.prompt.blocks] for one in provider.exchanges]

    compressor, model = Compressor(budget=4_000, holdout=1), client(provider, "anthropic")
    compressor.memory.add("Review every file twice.", pinned=True)
    # Only the middleware can take back tools: at the other entry points they are the agent's own.
    held_out = sent(build(entry, model, compressor, ours=False))
    assert held_out == sent(build("callback", model, Compressor(observe=True)))
    assert held_out != sent(build(entry, model, compressor.with_settings(holdout=0), ours=False))
