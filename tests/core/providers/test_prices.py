"""The one cost function, against genai-prices' own sums and through the ledger and replay."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest

from ctxfold import Compressor
from ctxfold.adapter import Host, Model, provider_at
from ctxfold.providers import models
from ctxfold.providers.dialects.usage import Billed, Usage, billed_in
from ctxfold.providers.prices import Tariff
from support.cli import invoke
from support.ledger import cache, prose, stats

SETTINGS = Compressor(store="memory").settings
HELLO = [{"role": "user", "content": "Hello"}]


def listed(name, size, read=0, output=0, write=0, hour=0, searches=0, context=None, at=None):
    usage = genai_prices.Usage(
        input_tokens=size,
        cache_read_tokens=read,
        cache_write_tokens=write,
        cache_write_1h_tokens=hour,
        output_tokens=output,
        web_searches=searches,
    )
    return float(genai_prices.calc_price(usage, name, price_context=context, genai_request_timestamp=at).total_price)


def spent(name, usage, host=None, **body):
    compressor = Compressor()
    if host:
        view = compressor.compress(HELLO, host=host)
    else:
        view = compressor.compress_request({"model": name, "messages": HELLO, **body})
    compressor.record_usage(view, usage)
    found = stats()
    return found["total"]["measured"]["cost"] if found["unit"] == "money" else None


@pytest.mark.parametrize("maker", ["anthropic", "openai", "google", "deepseek", "x-ai"])
def test_every_listed_model_costs_what_the_list_says_at_any_size_tier_and_hour(maker):
    entries = genai_prices.data_snapshot.get_snapshot().find_provider(None, maker, None).models
    found = [model for entry in entries if (model := models.named(entry.id)).listing is entry]
    found = [model for model in found if model.output and not model.name.startswith("ft:") and ".ft-" not in model.name]
    assert len(found) >= 3
    for model in found:
        write = (
            2_000 if "claude" in model.name and model.listing.get_prices(models.PRICED_AT).cache_write_1h_mtok else 0
        )
        for size, tier, hour in [(9_000, "", 3), (450_000, "", 20), (9_000, "flex", 3), (450_000, "priority", 3)]:
            at = models.PRICED_AT.replace(hour=hour)
            read = size // 2 if model.listing.get_prices(at).cache_read_mtok else 0
            billed = Billed(Usage(size, read, write, 700), for_an_hour=write // 4, tier=tier, searches=2)
            tariff = Tariff(SETTINGS, model, billed, at.timestamp())
            expected = listed(model.name, size, read, 700, write, write // 4, 2, {"service_tier": tier}, at)
            assert tariff.cost(size, read) * tariff.list_price == pytest.approx(expected, rel=1e-3), model.name


@pytest.mark.parametrize("tier", ["flex", "priority"])
@pytest.mark.parametrize("reader", ["_create_usage_metadata", "_create_usage_metadata_responses"])
def test_langchains_names_for_a_service_tier(tier, reader):
    from langchain_openai.chat_models import base

    chat = {"prompt_tokens": 10_000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 8_500}}
    responses = {"input_tokens": 10_000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 8_500}}
    reasoning = {f"{name}_tokens_details": {"reasoning_tokens": 20} for name in ("completion", "output")}
    cost = spent("gpt-5", getattr(base, reader)(chat | responses | reasoning, tier))
    assert cost == pytest.approx(listed("gpt-5", 10_000, 8_500, 50, context={"service_tier": tier}))
    assert stats()["total"]["measured"]["cache_read"] == 8_500


def test_a_tier_that_only_the_request_names():
    assert spent("gpt-5", {"prompt_tokens": 10_000}, service_tier="flex") == pytest.approx(listed("gpt-5", 10_000) / 2)


ROUNDS = [
    {"type": "compaction", "input_tokens": 160_000, "output_tokens": 3_000},
    {"type": "message", "input_tokens": 60_000, "cache_read_input_tokens": 1_000, "output_tokens": 400},
    {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 5_000, "output_tokens": 100},
]
ROUNDS_COST = (
    listed("claude-sonnet-4-5", 160_000, 0, 3_000)
    + listed("claude-sonnet-4-5", 61_000, 1_000, 400)
    + listed("claude-opus-4-6", 5_000, 0, 100)
)


@pytest.mark.parametrize("form", ["json", "sdk", "litellm"])
def test_each_round_is_billed_once_at_the_price_of_its_own_size_and_model(form):
    usage = {"input_tokens": 60_000, "cache_read_input_tokens": 1_000, "output_tokens": 400, "iterations": ROUNDS}
    if form == "sdk":
        from anthropic.types.beta import BetaUsage

        usage = BetaUsage.construct(**usage)
    elif form == "litellm":
        usage = {"prompt_tokens": 226_000, "completion_tokens": 3_500, "iterations": ROUNDS}
    assert spent("claude-sonnet-4-5", usage) == pytest.approx(ROUNDS_COST)
    assert stats()["total"]["measured"]["input"] == 226_000 and stats()["total"]["estimated"]["saved"] == 0


@pytest.mark.parametrize(
    ("name", "usage", "dollars"),
    [
        ("gpt-5.4", {"prompt_tokens": 300_000, "completion_tokens": 900}, listed("gpt-5.4", 300_000, 0, 900)),
        ("claude-sonnet-4-5", {"input_tokens": 60_000, "output_tokens": 400, "iterations": ROUNDS}, ROUNDS_COST),
        (
            "claude-haiku-4-5",
            {"input_tokens": 5_000, "server_tool_use": {"web_search_requests": 3}},
            listed("claude-haiku-4-5", 5_000, searches=3),
        ),
    ],
)
def test_the_ledger_and_replay_agree_with_the_list(tmp_path, name, usage, dollars):
    reply = {"role": "assistant", "content": "Hi", "usage": usage}
    (tmp_path / "run.json").write_text(json.dumps({"model": name, "messages": [*HELLO, reply]}))
    invoice = json.loads(invoke("replay", tmp_path / "run.json", "--json").stdout)["totals"]["invoice"]
    assert (spent(name, usage), invoice["dollars_before"]) == pytest.approx((dollars, dollars))


def test_a_fold_that_keeps_a_prompt_out_of_the_dearer_tier_is_worth_that_much():
    tariff = Tariff(SETTINGS, models.named("gpt-5.4"), Billed(Usage(50_000, 0, 0, 1_000)))
    without, with_ = (tariff.cost(size, 0) * tariff.list_price for size in (300_000, 50_000))
    assert (without, with_) == pytest.approx([listed("gpt-5.4", size, 0, 1_000) for size in (300_000, 50_000)])


def test_a_call_has_the_price_of_its_own_day_in_a_process_of_any_age():
    before_the_cut = datetime(2025, 6, 1, tzinfo=UTC)
    tariff = Tariff(SETTINGS, models.named("o3"), Billed(Usage(1_000)), before_the_cut.timestamp())
    assert tariff.list_price * 1_000 == pytest.approx(listed("o3", 1_000, at=before_the_cut)) != listed("o3", 1_000)


@pytest.mark.parametrize(
    "name",
    [
        *("deepseek-r1:8b", "deepseek-v3.1:671b-cloud", "ollama/deepseek-r1", "deepseek-ai/DeepSeek-R1"),
        *("DeepSeek-R1-Distill-Qwen-7B", "hosted_vllm/deepseek-chat", "hf.co/unsloth/deepseek-r1-GGUF:Q4_K_M"),
        *("openai/deepseek-r1", "ft:gpt-4.1-2025-04-14:acme::a1", "openai/ft:o4-mini-2025-04-16:acme::a1"),
        *("ft:gpt-4-0613:acme::a1", "azure/gpt-4.1-2025-04-14.ft-a1"),
    ],
)
def test_open_weights_and_fine_tunes_do_not_have_the_price_of_their_namesake(name):
    assert spent(name, {"prompt_tokens": 9_000}) is None


def test_a_fine_tune_has_its_own_listed_price_and_its_bases_window():
    model = models.named("ft:gpt-4o-mini-2024-07-18:acme:support:a1")
    assert (model.input_price, model.window) == (2 * models.named("gpt-4o-mini").input_price, 128_000)


def test_the_server_decides_the_price():
    assert spent("", {"prompt_eval_count": 9_000}, Host(model="deepseek-r1", facts=Model(provider="ollama"))) is None
    urls = ["", "http://gpu:11434/v1", "https://openrouter.ai/api/v1", "https://api.openai.com/v1", "http://gpu:8000"]
    assert [*map(provider_at, urls)] == ["", "ollama", "openrouter", "openai", "gateway"]
    assert models.named("llama-3.3-70b-versatile", "groq").input_price
    assert not models.named("llama-3.3-70b-versatile").input_price


@pytest.mark.parametrize("name", ["deepseek-r1", "gpt-oss-120b", "mistral-7b", "kimi-k2"])
def test_an_unknown_server_has_the_makers_price_only_for_a_closed_model(name):
    local = provider_at("http://localhost:8000/v1")
    assert spent("", {"prompt_tokens": 9_000}, Host(model=name, facts=Model(provider=local))) is None
    assert models.named(name).input_price and models.named("gpt-4o", local).input_price
    assert models.named(name, local).window == models.named(name).window


def test_what_geminis_own_tools_read_is_billed():
    billed = billed_in({"promptTokenCount": 100, "toolUsePromptTokenCount": 900, "candidatesTokenCount": 5})
    assert billed.usage == (1_000, 0, 0, 5) and billed.is_sum


def test_a_search_does_not_make_the_next_call_look_like_a_lost_cache():
    compressor, history = Compressor(), [{"role": "user", "content": prose(1, 6_000)}]
    searched = {"cache_read_input_tokens": 30_000, "server_tool_use": {"web_search_requests": 4}}
    for number in range(2):
        view = compressor.compress_request({"model": "claude-haiku-4-5", "messages": history}, "anthropic")
        usage = searched if number == 0 else {"cache_read_input_tokens": 6_600}
        compressor.record_usage(view, {"input_tokens": 5, "cache_creation_input_tokens": 6_600, **usage})
        history = [*history, {"role": "assistant", "content": prose(2, 6_000)}, *HELLO]
    assert not cache()["drops"]
