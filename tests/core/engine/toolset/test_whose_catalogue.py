from ctxfold import Compressor
from ctxfold.adapter import dialect_named

HISTORY = [{"role": "user", "content": "Get started"}]


def test_callers_with_no_name_and_one_history_find_only_the_tools_that_all_have():
    compressor, tool = Compressor(), dialect_named("chat").tool
    common = [tool(f"shop__item{n}", f"Order item {n}. " + "The usual terms apply. " * 60, {}) for n in range(60)]
    for name in "ann", "bob":
        own = tool("bank__balance", f"The balance of account {name}-4471", {})
        view = compressor.compress_request(
            {"model": "gpt-4o", "messages": HISTORY, "tools": [*common, own]}, "chat", tools=True
        )
        assert view.report.deferred
    answer = compressor.call_tool("ctx_tools", {"query": "shop__item7 bank__balance"}, HISTORY)
    assert "Order item 7" in answer and "4471" not in answer
