import pytest

from ctxfold import Compressor
from ctxfold.providers import models
from support.cli import invoke
from support.ledger import Agent, billed, obedient, stats

MINI, CLAUDE = "gpt-4o-mini", "claude-sonnet-4-5"
USAGE = {"prompt_tokens": 100_000, "prompt_tokens_details": {"cached_tokens": 60_000}, "completion_tokens": 2_000}
MINI_DOLLARS = (40_000 * 0.15 + 60_000 * 0.075 + 2_000 * 0.6) / 1e6
CLAUDE_DOLLARS = (40_000 * 3 + 60_000 * 0.3 + 2_000 * 15) / 1e6
ANSWER = {"role": "assistant", "content": "Done."}


def call(compressor, asked, usage=USAGE, **facts):
    view = compressor.compress_request({"model": asked, "messages": [{"role": "user", "content": "Hello"}]})
    compressor.record_usage(view, usage, reply=[ANSWER], **facts)


def by_model(*options):
    return {row["model"]: row["measured"]["cost"] for row in stats("--by", "model", *options)["rows"]}


def test_each_model_is_priced_from_the_list_with_its_own_cache_and_output_prices(store_url):
    for model in (MINI, CLAUDE):
        call(Compressor(store=store_url), model)
    assert by_model("--store", store_url) == pytest.approx({MINI: MINI_DOLLARS, CLAUDE: CLAUDE_DOLLARS})
    assert "US dollars" in invoke("stats", "--store", store_url).output


def test_the_users_prices_come_first(monkeypatch):
    call(Compressor(prices={"output": 10}), MINI)
    monkeypatch.setenv("CTXFOLD_MODEL_PRICES", f'{{"{MINI}": 2}}')
    assert by_model() == pytest.approx({MINI: (40_000 + 30_000 + 20_000) * 2 / 1e6})


def test_a_call_keeps_the_price_of_its_day(monkeypatch):
    call(Compressor(), MINI)
    assert by_model()[MINI] == pytest.approx(MINI_DOLLARS)
    monkeypatch.setattr(models, "named", lambda name: models.Model(name, input_price=99))
    assert by_model()[MINI] == pytest.approx(MINI_DOLLARS)


@pytest.mark.slow
def test_a_fallback_is_billed_to_the_model_that_answered_and_is_no_saving_or_loss():
    compressor = Compressor()
    call(compressor, MINI, model=f"openai/{MINI}-2024-07-18")
    call(compressor, MINI, model=CLAUDE)
    assert by_model() == pytest.approx({MINI: MINI_DOLLARS, CLAUDE: CLAUDE_DOLLARS})
    assert stats()["total"]["estimated"]["saved"] == 0


def test_a_hosts_own_cost_stands_even_for_a_model_that_no_list_knows(store_url):
    compressor = Compressor(store=store_url)
    for model, cost in (("house-model", 0.25), ("house-model", 0.5), (MINI, 0.001), (MINI, float("nan"))):
        call(compressor, model, cost=cost)
    assert by_model("--store", store_url) == pytest.approx({"house-model": 0.75, MINI: 0.001 + MINI_DOLLARS})
    costliest = stats("--store", store_url, "--by", "conversation", "--limit", 1)["rows"]
    assert [row["measured"]["cost"] for row in costliest] == [0.5]


def test_a_stray_call_to_an_unknown_model_leaves_the_report_in_money():
    compressor = Compressor()
    call(compressor, CLAUDE)
    call(compressor, "clod", usage=None)
    assert stats()["unit"] == "money" and "set model_prices for: clod" in invoke("stats").output
    call(compressor, "clod")
    assert stats()["unit"] == "input_tokens"


def test_replies_from_a_response_cache_are_no_calls():
    compressor = Compressor()
    for number in range(5):
        call(compressor, MINI, cached=number > 0)
    total = stats()["total"]
    assert (total["calls"], total["measured"]["calls"], total["cached_replies"]) == (1, 1, 4)
    assert (total["estimated"]["cost"], total["estimated"]["saved"]) == (pytest.approx(MINI_DOLLARS), 0)


@pytest.mark.slow
def test_the_saving_is_against_a_client_that_would_have_compacted(provider):
    """The control is such a client: past the limit it pays for a summary, and starts again from that."""
    limit, steps = 14_000, 60
    control = Agent(Compressor(observe=True, store="memory"), provider, "anthropic")
    for _ in range(steps):
        control.read()
        if control.view.report.tokens_before > limit:
            control.step("Summary. " * 300)
            control.history = []
            control.say("Summary. " * 300)
    without = billed(provider)
    for tenant, compact_at in (("told", limit), ("untold", None)):
        compressor = Compressor(budget=9_000, compact_at=compact_at).for_tenant(tenant)
        Agent(compressor, obedient(provider), "anthropic", tools=True).read(steps)
    told, untold = (stats("--tenant", tenant)["total"]["estimated"] for tenant in ("told", "untold"))
    assert without * 0.85 < told["cost_without"] < without < untold["cost_without"] / 1.3
    assert told["calls_after_assumed_compaction"] > 30 and "compact_at" in invoke("stats").output


def test_no_history_is_priced_beyond_the_models_window(provider):
    agent = Agent(Compressor(budget=5_000), provider, tools=True)
    agent.model = "gpt-4"
    agent.read(30)
    agent.compressor.flush()
    before = stats()["total"]["estimated"]["cost_without"]
    agent.read()
    assert agent.view.report.tokens_before > 2 * 8_192
    assert 0 < stats()["total"]["estimated"]["cost_without"] - before < (8_192 * 30 + 100 * 60) / 1e6


@pytest.mark.parametrize("dialect", ["chat", "anthropic"])
def test_the_share_of_system_prompt_and_tool_schemas(provider, dialect):
    agent = Agent(Compressor(), provider, dialect)
    agent.tool_names = [f"tool_{number}" for number in range(40)]
    agent.step("Done.")
    ours = stats()["total"]["estimated"]
    assert ours["system_prompt_tokens"] > 1_200 and ours["tool_schema_tokens"] > 800
    assert 0 < ours["tokens_after"] - ours["system_prompt_tokens"] - ours["tool_schema_tokens"] < 25
    share = ours["tool_schema_tokens"] / ours["tokens_after"]
    assert f"your tool schemas were {share:.1%}" in invoke("stats").output


def test_rows_by_user_and_by_key(store_url):
    compressor = Compressor(store=store_url)
    for tenant, user, key, size in (("a", "ann", "k1", 100), ("a", "bo", "k1", 300), ("b", "ann", "k2", 200)):
        call(compressor.for_tenant(tenant, user).with_metadata({"ctxfold_key": key}), "m", {"prompt_tokens": size})

    def rows(by, *options):
        found = stats("--store", store_url, "--by", by, *options)["rows"]
        return [(row["tenant"], row[by], row["measured"]["cost"]) for row in found]

    assert rows("user") == [("a", "bo", 300), ("b", "ann", 200), ("a", "ann", 100)]
    assert rows("user", "--limit", 1) == [("a", "bo", 300)]
    assert rows("key") == [("a", "k1", 400), ("b", "k2", 200)]
    assert invoke("forget", "--store", store_url, "--tenant", "a", "--user", "bo").exit_code == 0
    assert rows("key") == [("b", "k2", 200), ("a", "k1", 100)]


@pytest.mark.parametrize("server", ["gateway", "ollama"])
def test_a_server_that_answers_under_an_apis_name_is_not_given_that_apis_price(server):
    call(Compressor().for_tenant("open"), f"{server}/default", model="deepseek-chat")
    assert stats("--tenant", "open")["unit"] == "input_tokens"
    call(Compressor().for_tenant("closed"), f"{server}/default", model=MINI)  # only a fallback can have served this
    assert by_model("--tenant", "closed") == pytest.approx({MINI: MINI_DOLLARS})
