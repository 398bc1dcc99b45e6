"""A wrong idea of a provider's limits or counts costs no text, and gets no request refused."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from ctxfold import Compressor, Report, View
from ctxfold.adapter import Host, Model, Refusals, common_model
from ctxfold.engine.budget import UNLIMITED, budget_for, model_of
from ctxfold.providers import models
from ctxfold.providers.dialects import named
from support.ledger import prose

SETTINGS = Compressor(store="memory").settings
TEXT = "Keep the books straight, and say what you did. " * 300
MARK = {"cache_control": {"type": "ephemeral"}}
WORDS = {"type": "text", "text": "Paid."}


def room(name="", reply=None, facts=None, **limits):
    host = Host(model=name, facts=facts or Model(**limits), reply_tokens=reply)
    return budget_for(SETTINGS, host, model_of(host), can_fetch=False).ceiling


@pytest.mark.parametrize("reply", [None, 500, 100_000])
@pytest.mark.parametrize(
    ("name", "hosts_window", "expected"),
    [
        ("gpt-5-mini", None, 272_000),
        ("azure/gpt-5", 272_000, 272_000),
        ("gpt-5", 400_000, 272_000),
        ("gpt-5.4", 1_050_000, 922_000),
        ("gemini-2.5-pro", None, 1_048_576),
        ("gemini-2.5-flash", 1_048_576 + 8_192, 1_048_576),
    ],
)
def test_a_limit_on_input_is_all_the_prompts_whichever_figure_the_host_has(name, hosts_window, expected, reply):
    assert room(name, reply, window=hosts_window) == expected


def test_any_other_window_is_shared_unless_the_host_says_not():
    assert room("claude-sonnet-4-5", 8_000) == 192_000
    assert room("gpt-5", 8_000, window=32_000) == 24_000
    assert room("ours", 8_000, window=32_000, input_only=True) == 32_000


@pytest.mark.parametrize(("other", "expected"), [("gpt-4.1", 272_000), ("gpt-5.4", 272_000), ("gpt-4o", 120_000)])
def test_several_deployments_get_what_fits_each(other, expected):
    assert room(reply=8_000, facts=common_model([models.named("gpt-5"), models.named(other)])) == expected


OWN = {"name": "read", "input_schema": {"type": "object"}}
RUNNER = {"type": "code_execution_20250825", "name": "code_execution"}
PLAIN = [{"role": "assistant", "content": [WORDS]}]
RAN = [{"role": "assistant", "content": [{"type": "mcp_tool_use", "id": "m1", "name": "find", "input": {}}, WORDS]}]
PDF = {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}


@pytest.mark.parametrize(
    ("dialect", "tools", "block", "usage", "reply", "ratio"),
    [
        ("anthropic", [OWN], WORDS, {}, [], 1.5),
        ("anthropic", [OWN], WORDS, {"server_tool_use": {"web_search_requests": 0}, "iterations": [{}]}, [], 1.5),
        ("anthropic", [OWN, RUNNER], WORDS, {}, PLAIN, 1.5),
        ("anthropic", [OWN, RUNNER], WORDS, {}, [], 1),
        ("anthropic", [], WORDS, {}, RAN, 1),
        ("anthropic", [], WORDS, {"iterations": [{}, {}]}, PLAIN, 1),
        ("anthropic", [], PDF, {}, PLAIN, 1),
        ("chat", [], WORDS, {"server_tool_use": {"web_fetch_requests": 2}}, PLAIN, 1),
        ("chat", [{"urlContext": {}}], WORDS, {}, PLAIN, 1),
        ("chat", [{"type": "a_tool_to_come"}], WORDS, {}, PLAIN, 1),
    ],
)
def test_only_a_count_of_the_view_itself_sets_the_ratio(store_url, dialect, tools, block, usage, reply, ratio):
    compressor = Compressor(store=store_url, budget=10_000)
    history = [{"role": "user", "content": [block, {"type": "text", "text": TEXT}]}]
    view = compressor.compress_request({"model": "ours", "tools": tools, "messages": history}, dialect)
    compressor.record_usage(view, {"input_tokens": int(view.report.tokens_after * 1.5), **usage}, reply=reply)
    assert compressor._runtime.route_record("ours").ratio == pytest.approx(ratio)


def marks_sent(dialect, steps, **body):
    key = "input" if dialect == "responses" else "messages"
    history = [{"role": "user", "content": TEXT}, *steps, {"role": "assistant", "content": "Done."}]
    body |= {"model": "claude-sonnet-4-5", key: [*history, {"role": "user", "content": "Go on."}]}
    if dialect == "chat":
        body[key].insert(0, {"role": "system", "content": TEXT})
    else:
        body["system" if dialect == "anthropic" else "instructions"] = TEXT
    view = Compressor(store="memory").compress_request({"tools": [OWN], **body}, dialect)
    assert not view.report.failed
    return json.dumps(view.request).count('"ephemeral"')


def saying(*blocks):
    return [{"role": "assistant", "content": "Show me."}, {"role": "user", "content": list(blocks)}]


@pytest.mark.parametrize("theirs", [1, 2, 3, 4])
def test_the_callers_breakpoints_count_however_deep_they_are(theirs):
    marked = [WORDS | MARK] * theirs
    functions = [{"type": "function", "function": {"name": f"f{at}", **MARK}} for at in range(theirs)]
    call = {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c1", "output": marked}
    sent = [
        marks_sent("chat", saying(WORDS), tools=functions),
        marks_sent("chat", saying(WORDS), tools=[OWN, *functions[1:]], extra_body=MARK),
        marks_sent("anthropic", saying({"type": "document", "source": {"type": "content", "content": marked}})),
        marks_sent("anthropic", saying({"type": "search_result", "source": "a", "title": "A", "content": marked})),
        marks_sent("responses", [call, output]),
        marks_sent("responses", saying(WORDS), tools=[{"type": "namespace", "name": "n", "tools": functions}]),
    ]
    assert all(min(theirs + 1, 4) <= count <= 4 for count in sent), sent


def test_a_parameter_named_like_a_breakpoint_is_none():
    tool = {"name": "upload", "input_schema": {"properties": {"cache_control": {"type": "string"}}}}
    assert marks_sent("anthropic", saying(WORDS), tools=[tool]) == marks_sent("anthropic", saying(WORDS)) == 4


def test_words_that_outlast_a_fold_give_up_a_nested_breakpoint_to_the_summary():
    found = {"type": "search_result", "source": "a", "title": "A", "content": [WORDS | MARK]}
    message = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}, found]}
    assert named("anthropic").without_results(message)["content"] == [found | {"content": [WORDS]}]


@pytest.mark.slow
def test_litellm_gives_the_limits_of_a_larger_fallback_and_heeds_a_deployments_breakpoint():
    from litellm import Router

    from ctxfold_litellm.models import Deployments

    body = {"model": "gpt-4o", "context_window_fallbacks": [{"gpt-4o": ["gpt-5"]}]}
    assert room(reply=8_000, facts=Deployments(body).host().facts) == 272_000

    def cache(**own):
        parameters = {"model": "anthropic/claude-sonnet-4-5", "api_key": "-", **own}
        router = Router([{"model_name": "ours", "litellm_params": parameters}])  # nothing is sent
        return Deployments({"model": "ours"}, router=router).host().facts.cache

    assert (cache(), cache(**MARK)) == ("breakpoints", "unknown")


def chat(turns, seed=""):
    return [{"role": ("user", "assistant")[at % 2], "content": prose(f"{seed}{at}")} for at in range(2 * turns + 1)]


@pytest.mark.parametrize(
    ("name", "reply", "expected"),
    [
        ("gpt-5-chat-latest", 4_000, 124_000),
        ("gpt-5.2-chat-latest", None, 128_000 - 8_192),
        ("gpt-4o", None, 128_000 - 8_192),
        ("gpt-4o", 16_000, 112_000),
        ("claude-haiku-4-5", 64_000, 200_000 - 8_192),  # it ends the reply early
        ("claude-opus-4-1", 32_000, 168_000),  # it refuses
        *((name, None, UNLIMITED) for name in ("deepseek-chat", "deepseek-r1:8b", "claude-sonnet-4-5[1m]")),
    ],
)
def test_text_is_lost_only_to_a_window_and_a_reply_that_are_certain(name, reply, expected):
    assert room(name, reply) == expected


def test_a_guessed_window_sizes_only_what_can_be_fetched_back():
    host = Host(model="ours", facts=Model(window=4_000, window_is_guess=True))
    plain, with_tools = (Compressor().compress(chat(8), tools=tools, host=host) for tools in (False, True))
    assert plain.messages == chat(8) and with_tools.report.fold
    assert room("gpt-4o", 8_000, window=4_000, window_is_guess=True) == 120_000
    assert room("claude-sonnet-4-5", window=1_000_000, window_is_guess=True) == UNLIMITED
    assert room("gpt-5", window=400_000, window_is_guess=True) == 272_000
    assert room("deepseek-chat", 8_000, window=32_000) == 24_000
    assert room(facts=common_model([host.facts, Model(window=8_000)])) == 6_000


def test_no_certain_window_is_smaller_than_in_litellms_table():
    table = Path(find_spec("litellm").origin).with_name("model_prices_and_context_window_backup.json")
    chats = {name: one for name, one in json.loads(table.read_text()).items() if one.get("mode") == "chat"}
    smaller = {}
    for name, entry in chats.items():
        if entry["litellm_provider"] in ("openai", "anthropic", "gemini") and entry.get("max_input_tokens"):
            model = models.named(name)
            whole = (model.window or 0) + (model.max_output if model.input_only else 0)
            if model.window and not model.window_is_guess and whole < entry["max_input_tokens"] * 0.95:
                smaller[name] = whole, entry["max_input_tokens"]
    assert not smaller


def test_only_a_conversations_own_count_can_cost_it_text(store_url):
    """Whatever made the provider count twice our tokens for one chat, another may be in plain English."""
    host, compressor = Host(model="ours", facts=Model(window=20_000, input_only=True)), Compressor(store=store_url)
    for turns in range(5, 9):
        view = compressor.compress(chat(turns, "thai"), host=host)
        compressor.record_usage(view, {"prompt_tokens": 2 * view.report.tokens_after})
    elsewhere = Compressor(store=store_url)
    assert elsewhere.compress(chat(14, "thai"), host=host).report.tokens_after < 10_000
    assert compressor.compress(chat(14), host=host).messages == chat(14)
    assert compressor.compress(chat(14), host=host, tools=True).report.tokens_after < 10_000


@pytest.mark.parametrize(
    "message",
    [
        "prompt is too long: 50210 tokens > 32768 maximum",
        "input length and `max_tokens` exceed context limit: 50210 + 4096 > 32768, decrease input length",
        "The input token count (50210) exceeds the maximum number of tokens allowed (32768).",
        "Input tokens exceed the configured limit of 32768 tokens. Your messages resulted in 50210 tokens.",
        "This model's maximum context length is 32768 tokens. However, you requested 54306 tokens (50210 in the "
        "messages, 4096 in the completion).",
        "This model's maximum context length is 32,768 tokens. However, you requested 4096 output tokens and your "
        "prompt contains at least 28673 input tokens, for a total of at least 32769 tokens.",
        "The decoder prompt (length 50210) is longer than the maximum model length of 32768.",
        "The input (50210 tokens) is longer than the model's context length (32768 tokens).",
        "request (50210 tokens) exceeds the available context size (32768 tokens), try increasing it",
        "Prompt contains 50210 tokens and 0 draft tokens, too large for model with 32768 maximum context length",
        "This model's maximum prompt length is 32768 but the request contains 50210 tokens.",
        "`inputs` tokens + `max_new_tokens` must be <= 32768. Given: 50210 `inputs` tokens and 4096 `max_new_tokens`",
        "An error occurred (ValidationException) when calling Converse: Input is too long for requested model.",
        "{'code': '1261', 'message': 'Prompt too long: the limit is 32768'} from glm-2025-0414 at http://gpu:8000/v1",
    ],
)
def test_a_refusal_in_any_servers_words_gives_a_limit_that_fits_and_keeps_much(message):
    refusals = Refusals()
    assert refusals.should_retry(ValueError(message), View([], Report(tokens_after=50_000)))
    assert 16_000 < refusals.limit < 32_768 - 4_096


@pytest.mark.parametrize(
    "message",
    [
        "Rate limit reached for gpt-4o on tokens per min (TPM): Limit 30000, Requested 50210.",
        "This request would exceed the rate limit for your organization of 30,000 input tokens per minute.",
        "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens",
        "Invalid 'user': string too long. Expected a string with maximum length 64",
    ],
)
def test_no_other_error_costs_text(message):
    assert not Refusals().should_retry(ValueError(message), View([], Report(tokens_after=50_000)))


def test_openais_key_follows_what_requests_share():
    def key(system, opening, tenant="acme"):
        host = Host(model="gpt-5", system=system, takes_options=["prompt_cache_key"])
        view = Compressor().for_tenant(tenant, opening[:9]).compress([{"role": "user", "content": opening}], host=host)
        return view.options["prompt_cache_key"]

    assert key(f"{TEXT} It is Monday.", "Hello") == key(f"{TEXT} It is Friday.", "Refund it")
    assert len({key(TEXT, "Hello"), key(TEXT, "Hello", "other"), key(f"Be brief. {TEXT}", "Hello")}) == 3
    assert key("Be brief.", f"Hello {TEXT}") != key("Be brief.", f"Hello there {TEXT}")
