"""Every name, argument, setting and flag in the manual of 0.1.0 still exists. Nothing may leave these lists."""

import inspect
import json
import pkgutil

import pytest
import typer

import ctxfold
from ctxfold import Compressor
from ctxfold.cli.app import app
from ctxfold_litellm.proxy.config import Config
from support.cli import invoke
from support.ledger import stats
from support.released import EXPECTED

# Arguments before the * can be given by position or by name.
CALLS = {
    "ctxfold:Compressor": "* budget store",
    "ctxfold:Compressor.compress": "self messages * tools conversation_id dialect host",
    "ctxfold:Compressor.acompress": "self messages * tools conversation_id dialect host",
    "ctxfold:Compressor.compress_request": "self body dialect * tools conversation_id",
    "ctxfold:Compressor.acompress_request": "self body dialect * tools conversation_id",
    "ctxfold:Compressor.call_tool": "self name arguments messages * dialect",
    "ctxfold:Compressor.record_usage": "self view usage * reply retrieval",
    "ctxfold:Compressor.tool_schemas": "self dialect *",
    "ctxfold:Compressor.for_tenant": "self tenant user *",
    "ctxfold:Compressor.with_settings": "self * budget",
    "ctxfold:Compressor.with_metadata": "self metadata *",
    "ctxfold:Compressor.routed": "self allowed *",
    "ctxfold:Compressor.task": "self name *",
    "ctxfold:Compressor.flush": "self *",
    "ctxfold:filter_output": "text command * lossless filters",
    "ctxfold.view:Host": "system tools model breakpoints memory_in *",
    "ctxfold.memory:Memory.add": "self text * pinned source replaces",
    "ctxfold.memory:Memory.search": "self query * limit",
    "ctxfold.memory:Memory.notes": "self *",
    "ctxfold.memory:Memory.pin": "self note pinned *",
    "ctxfold_langchain:CtxfoldMiddleware": "compressor * models",
    "ctxfold_langchain:CtxfoldCallback": "compressor * tools",
    "ctxfold_langchain:CtxfoldTransformer": "compressor * tools",
    "ctxfold_langchain:as_summarizer": "model *",
    "ctxfold_langchain:context_tools": "compressor *",
    "ctxfold_llamaindex:CtxfoldLLM.__init__": "self llm * compressor",
    "ctxfold_llamaindex:CtxfoldLLM.tools": "self *",
    "ctxfold_llamaindex:CtxfoldMemory.__init__": "self * compressor session_id chat_store_key tenant user token_limit"
    " llm chat_history memory chat_store memory_blocks context_tools tokenizer_fn",
    "ctxfold_llamaindex:CtxfoldMemory.from_defaults": "first * llm",
    **{f"ctxfold_llamaindex:CtxfoldMemory.{name}": "self *" for name in ("get", "get_all", "reset", "tools")},
    "ctxfold_litellm:wrap": "target compressor *",
    "ctxfold_litellm:CtxfoldHook": "compressor *",
}
SETTINGS = {
    "budget": 60_000,
    "preset": "lean",
    "prices": {"cache_read": 0.25, "cache_write": 1.0, "output": 5},
    "cache_ttl": 60,
    "protected_tools": ["skill"],
    "protected_paths": ["specs/*"],
    "filters": [lambda text, command: None],
    "summarizer": lambda prompt: "",
    "summarizer_timeout": 5,
    "observe": True,
    "store": "memory",
    "retention_days": 7,
    "model_prices": {"small-model": 1.0},
    "on_report": print,
    "clock": lambda: 0.0,
    "project": ".",
    "memory_budget": 0,
    "remember": True,
    "embedder": lambda texts: [[1.0] for _ in texts],
    "embedding_model": "mine",
    "routing": {
        "start": "build",
        "return_after": 3,
        **{phase: {"model": "m", "effort": "xhigh", "tools": ["a"], "skills": ["b"]} for phase in ("explore", "build")},
    },
}
_SELECTION = "--tenant --user --since --until --limit --json --store"
_OWNER = "--tenant --user --project --store"
COMMANDS = {
    "": "--version",
    "replay": "--budget --preset --no-tools --json --show --html",
    "run": "--raw",
    "filter": "--command -c --raw",
    "show": "--lines -l --pattern -p",
    "serve": "--model --api-base --port",
    "stats": f"--by --html --chart {_SELECTION}",
    "cache": f"--conversation {_SELECTION}",
    "doctor": "--json --store",
    "prune": "--days --store",
    "forget": "--tenant --user --store",
    "hook install": "--project",
    "hook uninstall": "--project",
    "memory add": f"--pin --replaces --source {_OWNER}",
    "memory list": f"--json {_OWNER}",
    "memory search": f"--limit -n --json {_OWNER}",
    "memory pin": f"--off {_OWNER}",
    "memory forget": _OWNER,
    "memory import": f"--format {_OWNER}",
    "memory export": f"--format {_OWNER}",
    "memory preview": _OWNER,
}
TOOLS = {
    "ctx_compress": "notes start end",
    "ctx_decompress": "ref lines page",
    "ctx_search": "query",
    "ctx_status": "",
    "ctx_remember": "text",
}


def lacking(thing, names):
    return [name for name in names.split() if not hasattr(thing, name)]


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {
            found for key, inner in value.items() for found in (f"{path}.{key}", *key_paths(inner, f"{path}.{key}"))
        }
    return key_paths(value[0], path) if value and isinstance(value, list) else set()


@pytest.mark.parametrize(("name", "arguments"), CALLS.items())
def test_a_call_takes_its_arguments(name, arguments):
    leading, named = (part.split() for part in arguments.split("*"))
    signature = inspect.signature(pkgutil.resolve_name(name))
    assert list(signature.bind(*leading, **dict.fromkeys(named)).arguments)[: len(leading)] == leading


def test_results_keep_their_fields():
    compressor = Compressor(routing={"explore": {"model": "small"}}).routed()
    view = compressor.compress_request(EXPECTED["conversations"][0]["body"])
    assert isinstance(view, ctxfold.View) and isinstance(view.report, ctxfold.Report)
    assert not lacking(view, "messages report request memory")
    assert not lacking(
        view.report,
        "tokens_before tokens_after filtered deduplicated folded added_tools added_memory outputs fold summarizer_input"
        " summarizer_output failed over_budget estimated observed model conversation_id task route",
    )
    assert not lacking(view.report.outputs[0], "tool filter tokens_before tokens_after")
    assert not lacking(view.report.route, "phase model effort asked_model")
    assert not lacking(ctxfold.filter_output("ok"), "text filter lossy")
    note = compressor.memory.add("A note")
    assert not lacking(note, "id text date source pinned replaces")
    compressor.memory.forget(note, compressor.memory.add("Another").id)
    with compressor.task("fix") as task:
        assert not lacking(task, "outcome wrap")


@pytest.mark.parametrize("name", ["ctxfold:SettingsError", "ctxfold:StoreError", "ctxfold.memory:NoteError"])
def test_errors_keep_their_base(name):
    assert issubclass(pkgutil.resolve_name(name), ctxfold.CtxfoldError)


def test_settings_are_taken(monkeypatch):
    assert not lacking(Compressor(**SETTINGS).settings, " ".join(SETTINGS))
    for name, value in {"BUDGET": "5000", "PRICES__CACHE_READ": "0.25", "PROTECTED_TOOLS": "skill,load_*"}.items():
        monkeypatch.setenv(f"CTXFOLD_{name}", value)
    settings = Compressor().settings
    assert (settings.budget, settings.prices.cache_read, settings.protected_tools) == (5000, 0.25, ("skill", "load_*"))


def test_the_proxy_takes_its_settings():
    own = {"enabled": True, "tools": False, "max_rounds": 3, "timeout": 5, "observe": True, "budget": 9_000}
    Config({**own, "store": "memory", **{group: {"name": own} for group in ("models", "teams", "keys")}}, None)
    assert isinstance(pkgutil.resolve_name("ctxfold_litellm:hook"), pkgutil.resolve_name("ctxfold_litellm:CtxfoldHook"))


def test_the_context_tools_keep_their_arguments():
    offered = {tool["function"]["name"]: tool["function"] for tool in Compressor(remember=True).tool_schemas()}
    for name, arguments in TOOLS.items():
        assert set(arguments.split()) <= set(offered[name]["parameters"].get("properties", ()))


@pytest.mark.parametrize(("words", "flags"), COMMANDS.items())
def test_a_command_keeps_its_flags(words, flags):
    command = typer.main.get_command(app)
    for word in words.split():
        command = command.commands[word]
    assert set(flags.split()) <= {flag for option in command.params for flag in option.opts}


def test_reports_keep_their_json(tmp_path):
    compressor, body = Compressor(), EXPECTED["conversations"][0]["body"]
    compressor.record_usage(compressor.compress_request(body), {"prompt_tokens": 9})
    assert key_paths(EXPECTED["stats"] | {"shell": [], "unrecognised": []}) <= key_paths(stats("--by", "tenant"))
    for by in ("day", "model", "conversation", "task", "tool"):
        assert by in stats("--by", by)["rows"][0]

    (tmp_path / "run.json").write_text(json.dumps(body))
    replay = json.loads(invoke("replay", tmp_path / "run.json", "--json").stdout)
    assert {"budget", "preset", "prices", "tools", "estimated", "totals", "conversations", "skipped"} <= replay.keys()
    (conversation,) = replay["conversations"]
    assert {"name", "dialect", "totals", "calls"} <= conversation.keys()
    shared = {"before", "after", "filtered", "deduplicated", "folded", "added", "over_budget", "failed"}
    assert shared | {"fold"} <= conversation["calls"][0].keys()
    assert shared | {"folds", "calls", "peak_before", "peak_after"} <= replay["totals"].keys()
    assert {"tokens", "cached", "bill", "cache_hit"} <= replay["totals"]["after"].keys()
