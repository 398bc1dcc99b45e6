"""`wrap` around the SDK and a Router, the guide's code, the example, and the hook's settings."""

import copy
import runpy
import sys
from importlib.metadata import version
from importlib.util import find_spec

import pytest
from litellm_adapter.agents import NOWHERE, READ, SEARCH, Chat, assert_each_extends_the_last, new_key, source
from litellm_adapter.proxy_process import ROOT, deployment, guide_blocks

import ctxfold_litellm
from ctxfold import Compressor, CtxfoldError, SettingsError
from support.ledger import output_of, stats
from support.provider import Call, Reply


def history(*files):
    agent = Chat(NOWHERE)
    agent.recall(files)
    return agent.history


@pytest.fixture
def reports():
    return []


@pytest.fixture
def compressor(reports):
    return Compressor(on_report=reports.append)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("method", ["completion", "acompletion"])
@pytest.mark.parametrize(
    "model", ["openai/gpt-4.1", "anthropic/claude-sonnet-4-5", pytest.param("router", marks=pytest.mark.slow)]
)
@pytest.mark.sampled
async def test_a_call_is_compressed_once_and_recorded(model, method, stream, litellm, provider, compressor, reports):
    provider.reset(["It is 217."])
    entry = deployment("router", "openai/gpt-4.1" if model == "router" else model, provider)
    target = litellm.Router([entry]) if model == "router" else litellm
    options = {} if model == "router" else {"api_base": entry["litellm_params"]["api_base"], "api_key": "test"}
    llm = ctxfold_litellm.wrap(ctxfold_litellm.wrap(target, compressor))
    messages = history(source(0), source(0))
    untouched, tools = copy.deepcopy(messages), Chat(NOWHERE).options["tools"]

    reply = getattr(llm, method)(model, messages, stream=stream, tools=tools, metadata={"ctxfold_task": "t"}, **options)
    reply = await reply if method == "acompletion" else reply
    if stream:
        assert isinstance(reply, litellm.CustomStreamWrapper)
        chunks = [chunk async for chunk in reply] if method == "acompletion" else list(reply)
        assert chunks[-1].choices[0].finish_reason == "stop"  # and no chunk of usage that was not asked for
        reply = litellm.stream_chunk_builder(chunks)

    assert reply.choices[0].message.content == "It is 217."
    (exchange,) = provider.exchanges
    assert exchange.prompt.text.count(source(0)) == 1
    assert ([report.task for report in reports], messages) == (["t"], untouched)
    compressor.flush()
    measured = stats()["total"]["measured"]
    assert (measured["calls"], measured["input"], measured["output"]) == (1, exchange.tokens, output_of(exchange))


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("method", ["completion", "acompletion"])
@pytest.mark.parametrize("model", ["openai/gpt-4.1", "anthropic/claude-sonnet-4-5"])
async def test_the_wrapper_answers_the_context_tools(model, method, stream, litellm, provider):
    provider.reset([Reply("Looking.", [SEARCH], thinking="Search"), Reply("", [SEARCH, READ], thinking="So"), "Done."])
    llm = ctxfold_litellm.wrap(litellm.Router([deployment("main", model, provider)]))
    messages = history(source(0))

    async def ask():
        reply = getattr(llm, method)("main", messages, stream=stream, tools=Chat(NOWHERE).options["tools"])
        reply = await reply if method == "acompletion" else reply
        if stream:
            chunks = [chunk async for chunk in reply] if method == "acompletion" else list(reply)
            return litellm.stream_chunk_builder(chunks)
        return reply

    reply = await ask()
    message = reply.choices[0].message
    assert (message.content, [call.function.name for call in message.tool_calls]) == ("Looking.", ["read"])
    assert "value_0_7 = compute(217)" in provider.exchanges[1].prompt.results[0]
    if not stream:
        assert reply.usage.prompt_tokens == sum(exchange.tokens for exchange in provider.exchanges)
        assert reply._hidden_params["response_cost"] == pytest.approx(litellm.completion_cost(reply, model=model))

    messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "b = 2"}]
    assert (await ask()).choices[0].message.content == "Done."
    assert_each_extends_the_last(provider)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_observing_or_no_tools_leave_the_request_as_it_was(stream, litellm, provider):
    router = litellm.Router([deployment("main", "anthropic/claude-sonnet-4-5", provider)])
    watching = ctxfold_litellm.wrap(router, Compressor(observe=True, budget=2_000))
    call = {"stream": stream, "tools": Chat(NOWHERE).options["tools"]}
    for llm in (router, watching, ctxfold_litellm.wrap(router, tools=False)):
        list(llm.completion("main", history(*map(source, range(6))), **call))
    assert provider.bodies[0] == provider.bodies[1]
    assert provider.exchanges[2].prompt.tools == ["read"]


def test_a_routers_context_window_fallback_gets_the_document_whole(litellm, provider):
    too_long = Reply("This model's maximum context length is 8000 tokens.", status=400)
    provider.reset([too_long, "Read."])
    models = [deployment("small", "openai/small", provider, {"max_input_tokens": 8_000})]
    models += [deployment("large", "openai/gpt-4.1", provider)]
    router = litellm.Router(models, context_window_fallbacks=[{"small": ["large"]}], num_retries=0)
    ctxfold_litellm.wrap(router).completion("small", history(source(0, 1_400)))
    assert source(0, 1_400) in provider.exchanges[1].prompt.text


@pytest.mark.slow
def test_a_litellm_that_lacks_what_the_hook_needs_is_named_at_start_up(litellm, monkeypatch):
    ctxfold_litellm.CtxfoldHook()  # what it replaces must not be taken for what is lacking
    monkeypatch.setattr("litellm.proxy.utils.ProxyLogging.pre_call_hook", lambda self, data: data)
    with pytest.raises(CtxfoldError, match=rf"LiteLLM {version('litellm')}, which lacks .*pre_call_hook.*tested with"):
        runpy.run_path(find_spec("ctxfold_litellm.proxy.internals").origin)


def test_a_copy_of_a_wrapper_keeps_its_compressor_and_task(litellm, provider, compressor, reports):
    provider.reset(["Fine."])
    llm = copy.copy(ctxfold_litellm.wrap(litellm, compressor.with_metadata({"ctxfold_task": "t"})))
    llm.completion("openai/gpt-4.1", history(), api_base=provider.openai_url, api_key="test")
    assert [report.task for report in reports] == ["t"]


def test_a_routers_fallback_resends_the_view(litellm, provider, compressor, reports, recwarn):
    provider.reset([Reply("Down", status=503), "Fine."])
    models = [deployment(name, f"openai/{name}", provider) for name in ("main", "spare")]
    router = litellm.Router(models, fallbacks=[{"main": ["spare"]}], num_retries=0)
    ctxfold_litellm.wrap(router, compressor).completion(model="main", messages=history(source(0), source(0)))
    assert [exchange.prompt.text.count(source(0)) for exchange in provider.exchanges] == [1, 1]
    assert len(reports) == 1
    assert not [warning for warning in recwarn if "ctxfold_litellm" in warning.filename]  # of deprecated members


@pytest.mark.parametrize("through", ["module", "fallback"])
def test_a_stream_is_priced_with_the_deployments_prices_and_the_discount(through, litellm, provider, monkeypatch):
    monkeypatch.setattr(litellm, "cost_discount_config", {"anthropic": 0.2})
    provider.reset(lambda prompt: Reply("Down", status=503) if prompt.model == "gpt-4o" else "Fine.")
    compressor, prices = Compressor(), {"input_cost_per_token": 7e-6, "output_cost_per_token": 9e-6}
    if through == "module":
        target, call = litellm, deployment("", "anthropic/claude-haiku-4-5", provider)["litellm_params"]
        prices = litellm.model_cost["claude-haiku-4-5"]
    else:
        spare = deployment("spare", "anthropic/claude-haiku-4-5", provider, **prices)
        models, call = [deployment("main", "openai/gpt-4o", provider), spare], {"model": "main"}
        target = litellm.Router(models, fallbacks=[{"main": ["spare"]}], num_retries=0)
    list(ctxfold_litellm.wrap(target, compressor).completion(messages=history(), stream=True, **call))
    compressor.flush()

    last = provider.exchanges[-1]
    listed = last.tokens * prices["input_cost_per_token"] + output_of(last) * prices["output_cost_per_token"]
    assert stats()["total"]["measured"]["cost"] == pytest.approx(0.8 * listed)


@pytest.mark.parametrize("method", ["completion", "acompletion"])
async def test_a_request_that_is_too_long_is_folded_harder(method, litellm, provider):
    provider.reset(window=5_000)
    llm = ctxfold_litellm.wrap(litellm.Router([deployment("main", "openai/main", provider)], num_retries=0))
    reply = getattr(llm, method)(model="main", messages=history(*map(source, range(12))))
    reply = await reply if method == "acompletion" else reply
    assert reply.choices[0].message.content == "OK"
    assert [exchange.status for exchange in provider.exchanges] == [400, 200]


@pytest.mark.slow
def test_the_sdk_in_front_of_the_proxy_compresses_once(litellm, provider, proxy):
    llm, messages = ctxfold_litellm.wrap(litellm), history(source(0), source(0))
    reply = llm.completion("litellm_proxy/gpt", messages, api_base=proxy.url, api_key=new_key())
    assert reply._response_headers["x-ctxfold"] == "off"
    assert provider.exchanges[0].prompt.text.count(source(0)) == 1


def test_the_core_is_told_of_the_deployments_and_not_of_their_alias(litellm, provider):
    from ctxfold_litellm.models import Deployments

    own = {"max_input_tokens": 9_000, "input_cost_per_token": 2e-6, "cache_read_input_token_cost": 1e-6}
    claude, gpt = "anthropic/claude-sonnet-4-5", "openai/gpt-4.1"
    models = [("gpt-4o", claude, None), ("mixed", gpt, own), ("mixed", claude, None)]
    router = litellm.Router([deployment(name, model, provider, info) for name, model, info in models])
    aliased, mixed = (Deployments({"model": name}, router=router).host().facts for name in ("gpt-4o", "mixed"))

    assert (aliased.cache, aliased.input_price) == ("breakpoints", 3)
    assert (mixed.cache, mixed.window, mixed.cache_read) == ("unknown", 9_000, 0.5)


@pytest.mark.parametrize(
    ("model", "request_", "asks"),
    [
        ("claude", {}, "breakpoints"),
        ("claude", {"fallbacks": ["gpt"]}, "breakpoints"),
        ("claude", {"fallbacks": [{"claude": ["chained"]}, {"chained": ["gemini"]}]}, None),
        ("claude", {"content_policy_fallbacks": [{"*": [{"model": "gemini"}]}]}, None),
        ("claude", {"fallbacks": [{"gpt": ["gemini"]}]}, "breakpoints"),
        ("claude", {"cache_control_injection_points": [{"location": "message", "index": -1}]}, None),
        ("claude", {"fallbacks": ["gateway"]}, None),
        ("gateway", {}, None),
        ("gpt", {}, "key"),
        ("gpt", {"router_settings_override": {"fallbacks": [{"gpt": ["claude"]}]}}, None),
        ("gpt", {"fallbacks": [{"model": "claude"}], "disable_fallbacks": True}, "key"),
    ],
)
def test_the_cache_is_asked_for_only_in_ways_that_every_fallback_takes(model, request_, asks, litellm, provider):
    from ctxfold_litellm.models import Deployments

    names = {"claude": "anthropic/claude-sonnet-4-5", "gpt": "openai/gpt-4.1", "gemini": "gemini/gemini-2.5-pro"}
    names["chained"] = names["claude"]
    listed = [{"model_name": name, "litellm_params": {"model": real, "api_key": "-"}} for name, real in names.items()]
    router = litellm.Router([*listed, deployment("gateway", names["gpt"], provider)])  # nothing is sent
    host = Deployments({"model": model, **request_}, router=router).host()
    assert ("key" if host.takes_options else "breakpoints" if host.facts.cache == "breakpoints" else None) == asks


def test_a_gateway_gets_no_cache_key_whatever_it_calls_the_model(litellm, provider):
    provider.reset(["Hello."])
    messages = history(source(0), source(1))
    route = {"api_base": provider.openai_url, "api_key": "test"}
    ctxfold_litellm.wrap(litellm).completion("openai/openai/gpt-4.1", messages, **route)
    assert "prompt_cache_key" not in provider.bodies[0]


@pytest.mark.parametrize("place", ["credential", "defaults"])
def test_a_gateway_is_known_wherever_its_address_is_given(place, litellm, provider, monkeypatch):
    from ctxfold_litellm.models import Deployments

    address, parameters = {"api_base": provider.openai_url}, {"model": "openai/gpt-4.1", "api_key": "-"}
    credential = litellm.CredentialItem(credential_name="lab", credential_values=address, credential_info={})
    monkeypatch.setattr(litellm, "credential_list", [credential])
    parameters |= {"litellm_credential_name": "lab"} if place == "credential" else {}
    listed = [{"model_name": "main", "litellm_params": parameters}]
    router = litellm.Router(listed, default_litellm_params=address if place == "defaults" else None)
    host = Deployments({"model": "main"}, router=router).host()
    assert (host.facts.provider, host.takes_options) == ("gateway", [])


def test_a_routers_default_injection_points_leave_the_breakpoints_to_it(litellm, provider):
    defaults = {"cache_control_injection_points": [{"location": "message", "index": -1}]}
    listed = [deployment("main", "anthropic/claude-sonnet-4-5", provider)]
    router = litellm.Router(listed, default_litellm_params=defaults)
    ctxfold_litellm.wrap(router).completion(
        "main", history(*map(source, range(6))), tools=Chat(NOWHERE).options["tools"]
    )
    assert str(provider.bodies[0]).count("cache_control") == 1


@pytest.mark.parametrize("switch", ["operator", "request", None])
def test_an_hour_of_caching_that_litellm_is_set_to_buy_is_not_cut_short(switch, litellm, provider, monkeypatch):
    monkeypatch.setattr(litellm, "anthropic_prompt_caching_ttl", "1h")
    monkeypatch.setattr(litellm, "enable_anthropic_prompt_caching", switch == "operator")
    router = litellm.Router([deployment("main", "anthropic/claude-sonnet-4-5", provider)])
    options = {
        "tools": Chat(NOWHERE).options["tools"],
        **({"enable_prompt_caching": True} if switch == "request" else {}),
    }
    ctxfold_litellm.wrap(router).completion("main", history(*map(source, range(6))), **options)
    sent = str(provider.bodies[0])
    assert "cache_control" in sent and sent.count("'ttl': '1h'") == (sent.count("cache_control") if switch else 0)


@pytest.mark.parametrize(
    "asked", [{"thinking": {"type": "enabled", "budget_tokens": 1_024}}, {"reasoning_effort": "low"}]
)
def test_a_loop_goes_on_without_thinking_where_claude_misses_what_a_fold_took(asked, litellm, provider):
    """Under a name that tells nothing, thinking may be bound to the prompt, so a fold has to remove it."""
    reads = [Reply(calls=[Call("read", {"number": number})], thinking="Next.") for number in range(10)]
    provider.reset([*reads, "Done."])
    router = litellm.Router([deployment("main", "anthropic/claude-sonnet-4-5", provider, {"base_model": "house"})])
    llm, messages = ctxfold_litellm.wrap(router, Compressor(budget=5_000)), [{"role": "user", "content": "Read all."}]
    options = {"tools": Chat(NOWHERE).options["tools"], "allowed_openai_params": list(asked), **asked}
    while (reply := llm.completion("main", messages, max_tokens=2_048, **options).choices[0].message).tool_calls:
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": source(len(messages))}
        messages += [reply.model_dump(), result]
    assert reply.content == "Done." and provider.rejected and "thinking" not in provider.bodies[-1]


def test_a_model_is_known_by_its_deployments_id_and_by_the_sdks_alias(litellm, provider, monkeypatch):
    from ctxfold_litellm.models import Deployments

    claude = "anthropic/claude-sonnet-4-5"
    monkeypatch.setattr(litellm, "model_alias_map", {"gpt-4o": claude})
    router = litellm.Router(
        [deployment("main", claude, provider, {"id": "one"}), deployment("*", "openai/*", provider)]
    )
    assert Deployments({"model": "one"}, router=router).host().facts.cache == "breakpoints"
    assert Deployments({"model": "gpt-4o"}).host().facts.cache == "breakpoints"


def test_a_stream_is_not_lost_to_a_server_that_refuses_to_report_usage(litellm, provider):
    provider.reset([Reply("Unknown parameter: 'stream_options'.", status=400), "Hello."])
    route = {"api_base": provider.openai_url, "api_key": "test", "stream": True}
    chunks = ctxfold_litellm.wrap(litellm).completion("openai/ours", [{"role": "user", "content": "Hi"}], **route)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hello."
    assert ["stream_options" in body for body in provider.bodies] == [True, False]


def test_the_guides_code_runs(litellm, provider, proxy, monkeypatch):
    through_proxy, direct = guide_blocks("python")
    names = {"model": "gpt", "messages": history(source(0), source(0))}
    for block, url in ((through_proxy, proxy.url), (direct, provider.url)):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        monkeypatch.setenv("OPENAI_API_BASE", f"{url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", new_key())
        exec(block, names)
    assert [exchange.prompt.text.count(source(0)) for exchange in provider.exchanges] == [1, 2, 1, 1]


def test_the_example_needs_no_key(litellm, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["litellm_agent.py"])
    monkeypatch.setattr(litellm, "custom_provider_map", [])
    runpy.run_path(str(ROOT / "examples/litellm_agent.py"), run_name="__main__")
    *_, sizes, answer = capsys.readouterr().out.splitlines()
    before, after = (int(word.replace(",", "")) for word in sizes.split() if word[0].isdigit())
    assert after < before * 0.6
    assert "lost" in answer


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budgit": 5_000}, "budgit: no such setting"),
        ({"max_rounds": 0}, "max_rounds"),
        ({"teams": {"shop": {"locked": ["enabld"]}}}, r"locked: Input should be 'enabled'.*in teams.shop"),
        ({"models": ["gpt"]}, "models: needs names with values"),
        ({"teams": {"shop": {"project": "/no/such/folder"}}}, r"not a folder \(in teams.shop\)"),
        ({"keys": {"ann": {"store": "memory"}}}, "one store"),
    ],
)
@pytest.mark.slow
def test_a_bad_setting_stops_the_hook_from_loading(settings, message, litellm, monkeypatch):
    monkeypatch.setattr(litellm, "callback_settings", {"ctxfold": settings}, raising=False)
    with pytest.raises(SettingsError, match=message):
        ctxfold_litellm.CtxfoldHook()
