import subprocess
import sys

import pytest

PROGRAM = """
import sys
import ctxfold.adapter
from ctxfold import Compressor

compressor = Compressor(store=sys.argv[1], single_user=True, **{settings!r})
history = [{{"role": role, "content": "Hello."}} for role in ("user", "assistant", "user")]
tools = [{{"type": "function", "function": {{"name": "look", "parameters": {{}}}}}}]
view = compressor.compress_request({{"model": "gpt-test", "messages": history, "tools": tools}}, tools=True)
compressor.record_usage(view, {{"prompt_tokens": 9}}, reply=[history[1]])
compressor.flush()
assert not view.report.failed
print(*sys.modules)
"""
ON_DEMAND = {
    "trace": "ctxfold.ledger.tracing.",
    "defer_tools": "ctxfold.engine.toolset.",
    "learn": "ctxfold.memory.learning",
}


@pytest.mark.parametrize("is_on", [False, True])
def test_a_feature_is_imported_only_when_it_is_used(is_on, tmp_path):
    program = PROGRAM.format(settings=dict.fromkeys(ON_DEMAND, True) if is_on else {})
    imported = subprocess.check_output([sys.executable, "-c", program, tmp_path / "store.db"], text=True)
    assert {name: name in imported for name in ON_DEMAND.values()} == dict.fromkeys(ON_DEMAND.values(), is_on)
