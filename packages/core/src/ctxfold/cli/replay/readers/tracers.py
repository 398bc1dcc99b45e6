"""The calls in the logs of LiteLLM, LangSmith, Langfuse and OpenTelemetry.

A billed row of an unknown kind becomes a call without messages, so that it is reported as left out.
"""

import re
from collections.abc import Iterator
from typing import Any

from ctxfold.cli.replay.conversation import Unreadable, billed, time_of, whole_numbers
from ctxfold.cli.replay.readers.calls import LoggedCall, unpacked
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.usage import Billed, Usage

# What the tracers and LiteLLM call the rows of a log.
_MODEL_CALL = re.compile("generation|llm|chat|completion|messages|responses|generate_content", re.I)
_OTHER_WORK = re.compile(
    "span|event|agent|workflow|chain|tool|prompt|parser|retriev|evaluator|guardrail|embedding|rerank|moderation|image"
    "|speech|transcription",
    re.I,
)
_NESTING = {"resourceSpans": ("scopeSpans", "spans"), "resourceLogs": ("scopeLogs", "logRecords")}


def calls_in(records: list[Json]) -> tuple[Iterator[LoggedCall], str] | None:
    """With how to get a log of that kind that holds the messages. None for any other kind of file."""
    if any("call_type" in row and row.keys() & {"startTime", "request_id", "messages"} for row in records):
        advice = "LiteLLM keeps them in its spend log with `store_prompts_in_spend_logs: true`, unless it redacts them"
        return _litellm(records), advice
    if any("run_type" in row or {"inputs", "outputs"} <= row.keys() for row in records):
        return _langsmith(records), "export the runs with their inputs and outputs"
    if any(map(_is_langfuse, records)):
        return _langfuse(records), "export the observations with their input and output"
    if any(row.keys() & _NESTING.keys() or _gen_ai(row) for row in records):
        advice = "replay reads `gen_ai.input.messages`, which an instrumentation writes once content capture is on"
        return _otel(records), advice
    return None


def _is_model_call(kind: Any) -> bool | None:
    """None for an unknown kind of row."""
    return False if _OTHER_WORK.search(str(kind)) else bool(_MODEL_CALL.search(str(kind))) or None


def _litellm(records: list[Json]) -> Iterator[LoggedCall]:
    """Logging payloads, and the rows of the spend log."""
    for row in records:
        if row.get("status") == "failure" or str(row.get("cache_hit")).lower() == "true":
            continue
        if (is_call := _is_model_call(row.get("call_type"))) is None and row.get("prompt_tokens"):
            yield LoggedCall({})
        if not is_call:
            continue
        request = unpacked(row.get("proxy_server_request")) or {}
        body = dict(request.get("body") or request or row.get("model_parameters") or {})
        if not (body.get("messages") or body.get("input")):
            body["messages"] = unpacked(row.get("messages"))
        text = str(body.get("messages") or body.get("input"))
        if "(litellm_truncated" in text:
            raise Unreadable("LiteLLM cut the long messages in this log: raise its MAX_STRING_LENGTH_PROMPT_IN_DB")
        body["model"] = row.get("model") or body.get("model")
        usage = billed((unpacked(row.get("metadata")) or {}).get("usage_object") or row, row.get("model"))
        sent = {} if "'redacted-by-litellm'" in text else body
        yield LoggedCall(sent, unpacked(row.get("response")), time_of(row, "startTime"), usage)


def _langsmith(records: list[Json]) -> Iterator[LoggedCall]:
    """The model's own runs or, without any, the state in which each outermost run ended."""
    of_models = [run for run in _flat(records) if _is_model_call(run.get("run_type"))]
    unknown = (run for run in _flat(records) if of_models and _is_model_call(run.get("run_type")) is None)
    yield from (LoggedCall({}) for _ in unknown)
    listed = {run.get("id") for run in records} - {None}
    for run in of_models or (run for run in records if run.get("parent_run_id") not in listed):
        if run.get("error"):
            continue
        extra, outputs, time = run.get("extra") or {}, run.get("outputs") or {}, time_of(run, "start_time")
        body = {**(extra.get("invocation_params") or {}), **(run.get("inputs") or {})}
        match body.get("messages"):
            case [list(batch), *_]:
                body["messages"] = batch
        if of_models or "messages" not in outputs:
            about = extra.get("metadata") or {}
            yield LoggedCall(body, outputs, time, billed(about.get("usage_metadata"), about.get("ls_model_name")))
        else:
            yield LoggedCall({"messages": outputs["messages"]}, time=time)


def _flat(runs: list[Json]) -> Iterator[Json]:
    for run in runs:
        yield run
        yield from _flat(run.get("child_runs") or [])


def _is_langfuse(row: Json) -> bool:
    is_observation = str(row.get("type")).upper() == "GENERATION" or "usageDetails" in row or "usage_details" in row
    return is_observation or isinstance(row.get("observations"), list)


def _langfuse(records: list[Json]) -> Iterator[LoggedCall]:
    """Observations from its API, its UI or a blob storage export, alone or inside their trace."""
    for row in (row for record in records for row in record.get("observations") or [record]):
        if not isinstance(row, dict) or row.get("level") == "ERROR":
            continue
        usage = unpacked(row.get("usageDetails") or row.get("usage_details") or row.get("usage")) or {}
        if (is_call := _is_model_call(row.get("type"))) is None and usage:
            yield LoggedCall({})
        elif is_call:
            model = row.get("model") or row.get("providedModelName") or row.get("provided_model_name")
            body = {"model": model, **_langfuse_request(unpacked(row.get("input")))}
            time = time_of(row, "startTime") or time_of(row, "start_time")
            yield LoggedCall(body, unpacked(row.get("output")) or {}, time, _langfuse_billed(usage, model))


def _langfuse_request(sent: Any) -> Json:
    if not isinstance(sent, list):
        return sent if isinstance(sent, dict) else {"input": sent}
    # Its LangChain handler lists the tools' schemas as if they were messages.
    tools = [one for one in sent if one.get("role") == "tool" and isinstance(one.get("content"), dict)]
    return {"messages": [one for one in sent if one not in tools], "tools": [tool["content"] for tool in tools]}


def _langfuse_billed(usage: Json, model: str | None) -> Billed | None:
    """In Langfuse's own convention each token is in one count only, so `input` is without the cached ones."""
    if "input" not in (usage := whole_numbers(usage)):
        return billed(usage, model)

    def counts(*words: str) -> list[int]:
        return [n for name, n in usage.items() if isinstance(n, int) and any(word in name for word in words)] or [0]

    read, output = max(counts("cache_read", "cached")), sum(counts("output"))
    written = max(*counts("cache_creation", "cache_write"), sum(counts("ephemeral")))
    total = max((usage["input"] or 0) + read + written, (usage.get("total") or 0) - output)
    return Billed(Usage(total, read, written, output), model or "", sum(counts("ephemeral_1h"))) if total else None


def _otel(records: list[Json]) -> Iterator[LoggedCall]:
    """Spans and events that follow the GenAI conventions, as OTLP JSON or from the console exporter."""
    found: dict[object, LoggedCall] = {}
    for number, span in enumerate(_spans(records)):
        told = _gen_ai(span, *(span.get("events") or ()))
        has_failed = "error.type" in _attributes(span) or "ERROR" in str(span.get("status"))
        if (is_call := _is_model_call(told.get("operation.name", "chat"))) is None and told.get("usage.input_tokens"):
            found[number] = LoggedCall({})
        elif is_call and told.keys() & {"request.model", "input.messages"}:
            # A span and an event, or two instrumentations, can tell of the same call.
            key = (told["response.id"], told.get("usage.input_tokens")) if told.get("response.id") else number
            if not has_failed and (key not in found or not found[key].messages):
                found[key] = _otel_call(span, told)
    yield from found.values()


def _otel_call(span: Json, told: Json) -> LoggedCall:
    def count(*names: str) -> int:
        return max(int(told.get(f"usage.{name}") or 0) for name in names)

    messages, system = unpacked(told.get("input.messages")), unpacked(told.get("system_instructions"))
    if messages and system:
        messages = [{"role": "system", "content" if isinstance(system, str) else "parts": system}, *messages]
    tools = [
        tool if "function" in tool else {"type": "function", "function": {k: v for k, v in tool.items() if k != "type"}}
        for tool in unpacked(told.get("tool.definitions")) or ()
    ]
    read = count("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens")
    written = count("cache_creation.input_tokens", "cache_write.input_tokens", "details.cache_write_tokens")
    sent = count("input_tokens", "prompt_tokens")
    sent += read + written if sent < read + written else 0  # some pass on Anthropic's count, which leaves those out
    usage = Usage(sent, read, written, count("output_tokens", "completion_tokens"))
    model = told.get("response.model") or told.get("request.model")
    nanoseconds = span.get("startTimeUnixNano") or span.get("timeUnixNano")
    time = int(nanoseconds) / 1e9 if nanoseconds else time_of(span, "start_time") or time_of(span)
    reply = (unpacked(told.get("output.messages")) or [])[:1]
    return LoggedCall({"model": model, "messages": messages, "tools": tools}, reply, time, billed(usage, model))


def _spans(records: list[Json]) -> Iterator[Json]:
    for record in records:
        for top, (scopes, items) in _NESTING.items():
            for resource in record.get(top, ()):
                yield from (span for scope in resource.get(scopes, ()) for span in scope.get(items, ()))
        yield record


def _gen_ai(*holders: Json) -> Json:
    every = (pair for holder in holders for pair in _attributes(holder).items())
    return {name.removeprefix("gen_ai."): value for name, value in every if name.startswith("gen_ai.")}


def _attributes(holder: Json) -> Json:
    given = holder.get("attributes")
    if isinstance(given, list):
        return {pair["key"]: _value(pair.get("value")) for pair in given}
    return given if isinstance(given, dict) else {}


def _value(typed: Json | None) -> Any:
    match typed:
        case {"arrayValue": array}:
            return [_value(one) for one in array.get("values", ())]
        case {"kvlistValue": table}:
            return _attributes({"attributes": table.get("values", [])})
        case {"intValue": number}:
            return int(number)
    return next(iter(typed.values())) if typed else None
