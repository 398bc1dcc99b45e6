"""Each file in recorded/ is of one task, written by a real library (see record.py), and must read as that task."""

import json
from pathlib import Path

import pytest
import zstandard

from ctxfold.cli.replay.readers import find_files, read_file
from ctxfold.errors import CtxfoldError
from ctxfold.providers import dialects
from ctxfold.providers.dialects.usage import Billed
from support.cli import invoke
from support.provider import check

RECORDED = Path(__file__).with_name("recorded")
TASK = [
    ("user", "Where are parcels 7, 8 and 9?", []),
    ("assistant", "Looking.", [("track", {"parcel": 7}), ("track", {"parcel": 8})]),
    ("tool", "Parcel 7 is in Oslo.", []),
    ("tool", "Parcel 8 is in Oslo.", []),
    ("assistant", "", [("track", {"parcel": 9})]),
    ("tool", "Parcel 9 is in Oslo.", []),
    ("assistant", "All three are in Oslo.", []),
]
# What the fake provider reported, where it differs from 67, 112 and 132.
INPUTS = {"langchain-claude": [68, 113, 133], "otel-pydantic": [78, 121, 140], "llamaindex": [], "vercel": []}
LOGS = ("langsmith-runs", "litellm", "otel", "langfuse")
USER, DONE = {"role": "user", "content": "Go"}, {"role": "assistant", "content": "Done"}


def loaded(name):
    return [json.loads(line) for line in (RECORDED / name).read_text().splitlines()]


def said(recording):
    messages = map(dialects.named(recording.dialect).read, recording.messages)
    return [
        (
            one.role,
            one.text or "".join(r.text for r in one.results),
            [(c.name, json.loads(c.arguments)) for c in one.calls],
        )
        for one in messages
    ]


@pytest.fixture
def read(tmp_path):
    def read(*records, warn=pytest.fail):
        (file := tmp_path / "recording").write_text("".join(json.dumps(record) + "\n" for record in records))
        return read_file(file, warn)

    return read


@pytest.mark.parametrize("file", sorted(RECORDED.iterdir()), ids=lambda file: file.stem)
def test_a_librarys_recording_reads_as_the_task(file):
    (recording,) = read_file(file, pytest.fail)
    is_log = file.name.startswith(LOGS)
    assert said(recording) == [("system", "You track parcels.", [])] * is_log + TASK
    assert len(recording.opening.get("tools", ())) == (is_log and "otlp" not in file.name)
    inputs = next((inputs for name, inputs in INPUTS.items() if file.name.startswith(name)), [67, 112, 132])
    usages = [recording.billed[end].usage for end in recording.call_ends if end in recording.billed]
    assert [(usage.input, usage.output) for usage in usages] == list(zip(inputs, [16, 7, 6], strict=False))
    assert [len(check("chat", {"model": "gpt-4o", **body}).results) for body, _ in recording.requests()] == [0, 2, 1]


@pytest.mark.slow
def test_the_folder_replays_without_a_fault():
    totals = json.loads(invoke("replay", RECORDED, "--json").stdout)["totals"]
    assert (totals["calls"], totals["failed"]) == (3 * len(list(RECORDED.iterdir())), 0)


def test_chat_messages_under_input_are_chat_messages(read):
    messages = loaded("litellm-logging-payloads.jsonl")[-1]["messages"][1:]
    (recording,) = read({"input": messages, "output": "All three are in Oslo."})
    assert (recording.dialect, said(recording)) == ("chat", TASK)


def test_one_logging_payload_holds_the_whole_conversation(read):
    (recording,) = read(loaded("litellm-logging-payloads.jsonl")[-1])
    assert said(recording)[1:] == TASK and (recording.call_ends, list(recording.billed)) == ([2, 5, 7], [7])


def test_a_log_of_conversations_that_run_at_once_with_retries_failures_and_cached_replies(read):
    first = loaded("litellm-logging-payloads.jsonl")
    second = json.loads(json.dumps(first).replace("call_1", "other_1").replace("Oslo", "Lima"))
    rows = [first[0], second[0], second[1], first[1], first[1], first[2], second[2]]
    rows += [first[2] | {"status": "failure"}, first[2] | {"cache_hit": True}, first[2] | {"call_type": "aembedding"}]
    found = read(*(row | {"startTime": 100 + at} for at, row in enumerate(rows)))
    assert [(said(one)[-1][1][-5:], len(one.call_ends), len(one.billed)) for one in found] == [
        ("Oslo.", 3, 3),
        ("Lima.", 3, 3),
        ("", 1, 1),
    ]


def test_a_log_of_a_client_that_trims_its_history_counts_each_call_once(read):
    turns = [{"role": role, "content": f"{role} {n}"} for n in range(6) for role in ("user", "assistant")]
    found = read(*({"messages": turns[max(end - 5, 0) : end], "response": turns[end]} for end in range(1, 12, 2)))
    assert sum(len(one.call_ends) for one in found) == 6


def test_an_anthropic_request_whose_reply_a_proxy_logged_as_chat(read):
    use = {"type": "tool_use", "id": "a", "name": "track", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "Oslo"}
    messages = [USER, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    (recording,) = read(loaded("litellm-logging-payloads.jsonl")[1] | {"messages": messages})
    assert (recording.dialect, recording.call_ends) == ("anthropic", [1, 3])


def test_a_history_that_the_provider_holds_is_put_together(read):
    call = {"type": "function_call", "call_id": "a", "name": "track", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "a", "output": "Oslo"}
    opening = {"request": {"input": "Go"}, "response": {"id": "r1", "output": [call]}}
    sequel = {"request": {"input": [result], "previous_response_id": "r1"}, "response": {"output": [DONE]}}
    (recording,) = read(opening, sequel)
    assert recording.messages[:3] == [USER, call, result] and recording.call_ends == [1, 3]
    with pytest.raises(CtxfoldError, match="'r1', which is not in this file"):
        read(sequel)


def test_only_the_newest_checkpoint_of_a_thread_counts(read):
    (state,) = loaded("langgraph-state.json")
    earlier = state | {"values": {"messages": state["values"]["messages"][:4]}, "created_at": "2020-01-01"}
    assert [said(one) for one in read([state, earlier])] == [TASK]


def test_langfuse_counts_cached_tokens_apart_from_the_input(read):
    usage = {"input": 10, "input_cache_read": 80, "input_cache_creation": 5, "output": 3, "output_reasoning": 4}
    row = {"type": "GENERATION", "input": [USER], "output": DONE, "usage_details": usage | {"total": 102}}
    (recording,) = read({"observations": [{"type": "SPAN"}, row]})
    assert recording.billed[1].usage == (95, 80, 5, 7)


def test_usage_listed_beside_the_messages_or_kept_on_each_reply(read):
    usages = [
        {"at": 0, "input": 900, "cached": 0, "output": 5, "ttl": 3600},
        {"at": 400, "prompt_tokens": 950, "prompt_tokens_details": {"cached_tokens": 900}, "completion_tokens": 7},
    ]
    (listed,) = read({"model": "m", "messages": [USER, DONE, USER, DONE], "usage": usages})
    (inline,) = read({"model": "m", "messages": [one for usage in usages for one in (USER, DONE | {"usage": usage})]})
    assert listed.billed == inline.billed == {1: Billed((900, 0, 900, 5), "m", 900), 3: Billed((950, 900, 0, 7), "m")}
    assert ([time for _, time in listed.requests()], listed.cache_ttl) == ([0, 400], 3600)
    warnings = []
    assert not read({"messages": [USER, DONE], "usage": usages}, warn=warnings.append)[0].billed
    assert "2 entries for 1 replies" in warnings[0]


@pytest.mark.parametrize("spell", [float, str])
@pytest.mark.parametrize("name", ["langfuse-openai.jsonl", "langsmith-runs.jsonl", "litellm-logging-payloads.jsonl"])
def test_counts_that_an_export_wrote_as_decimals_or_text(read, name, spell):
    rows = [json.loads(line, parse_int=spell) for line in (RECORDED / name).read_text().splitlines()]
    assert sorted(billed.usage.input for billed in read(*rows)[0].billed.values()) == [67, 112, 132]


def test_calls_without_their_messages_are_named(read):
    warnings, (rows,) = [], loaded("litellm-spend-logs.json")
    bare = [row | {"proxy_server_request": "{}", "response": "{}"} for row in rows]
    read([*rows, *bare], warn=warnings.append)
    assert "left out 3 of 6 calls" in warnings[0]
    with pytest.raises(CtxfoldError, match="store_prompts_in_spend_logs"):
        read(bare)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("langfuse-openai.jsonl", '"GENERATION"'),
        ("langsmith-runs.jsonl", '"llm"'),
        ("litellm-logging-payloads.jsonl", '"completion"'),
        ("otel-pydantic-ai-console.jsonl", '"chat"'),
    ],
)
def test_a_billed_row_of_an_unknown_kind_is_named(read, name, kind):
    rows, warnings = json.loads(json.dumps(loaded(name)).replace(kind, '"oracle"', 1)), []
    (recording,) = read(*rows, warn=warnings.append)
    assert len(recording.billed) == 2 and "left out 1 of 3 calls" in warnings[0]


def test_messages_kept_as_text_are_never_taken_for_a_prompt(read):
    row, warnings = {"input": json.dumps([USER]), "output": DONE}, []
    assert said(read(row)[0])[0] == ("user", "Go", [])
    row |= {"type": "GENERATION", "usageDetails": {"input": float("nan"), "output": 2, "total": 9}}
    (recording,) = read(row, row | {"input": row["input"][:-5]}, warn=warnings.append)
    assert recording.billed[1].usage == (7, 0, 0, 2) and "left out 1 of 2 calls" in warnings[0]


@pytest.mark.slow  # importing the proxy takes seconds
def test_a_spend_log_whose_long_messages_were_cut_is_refused(read):
    from litellm.proxy.spend_tracking.spend_tracking_utils import _sanitize_request_body_for_spend_logs_payload as cut

    request = json.dumps(cut({"messages": [{"role": "user", "content": "word " * 2_000}]}))
    with pytest.raises(CtxfoldError, match="MAX_STRING_LENGTH_PROMPT_IN_DB"):
        read(loaded("litellm-spend-logs.json")[0][0] | {"proxy_server_request": request})


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "track", "input": {}}}]},
        {"role": "assistant", "content": [{"type": "toolCall", "id": "a", "name": "track", "arguments": {}}]},
        {"role": "assistant", "content": "", "toolInvocations": [{"toolName": "track", "result": "Oslo"}]},
        {"role": "assistant", "content": "", "tool_calls": [{"tool": "track", "parameters": {}}]},
        {"role": "assistant", "parts": [{"functionCall": {"name": "track"}}]},
        {"role": "assistant", "parts": [{"type": "hologram"}]},
        {"role": "tool", "content": {"city": "Oslo"}},
        {"type": "observation", "text": "Oslo"},
    ],
    ids=range(8),
)
def test_a_shape_that_would_be_misread_is_refused(message, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps([USER, message, USER, DONE]))
    result = invoke("replay", tmp_path / "run.json")
    assert (result.exit_code, result.stdout) == (1, "") and "know" in result.stderr


@pytest.mark.parametrize(
    "block",
    [
        {"type": "tool_use", "id": "a", "input": {"parcel": 7}},
        {"type": "tool_call", "id": "a", "args": {"parcel": 7}},
        {"type": "function_call", "id": "fc_1", "call_id": "a", "arguments": '{"parcel": 7}'},
    ],
    ids=lambda block: block["type"],
)
def test_langchain_calls_that_stand_only_in_the_content_are_read(read, block):
    calls = [block | {"name": "track"}, {"type": "tool_use", "id": "b", "name": "track", "input": {"parcel": 8}}]
    results = [{"type": "tool", "tool_call_id": id, "content": "Oslo"} for id in "ab"]
    (recording,) = read([USER, {"type": "ai", "content": ["Looking.", *calls]}, *results, DONE])
    assert said(recording)[1] == TASK[1]
    assert [call["id"] for call in recording.messages[1]["tool_calls"]] == ["a", "b"]


@pytest.mark.parametrize(
    "block",
    [
        {"summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"summary": [{"type": "summary_text", "text": "Hm."}], "content": None},
        {"reasoning": "Hm.", "summary": None, "content": []},
    ],
    ids=range(3),
)
def test_langchain_reasoning_is_read_wherever_the_provider_put_it(read, block):
    (recording,) = read([USER, {"type": "ai", "content": [{"type": "reasoning", **block}, "Done"]}])
    assert recording.messages[1] == DONE | {"reasoning_content": "Hm."}


def test_zstandard_in_several_frames_and_cut_short(tmp_path):
    packed = b"".join(zstandard.compress(json.dumps(message).encode() + b"\n") for message in (USER, DONE))
    (tmp_path / "rollout.jsonl.zst").write_bytes(packed)
    (file,) = find_files([tmp_path])
    assert read_file(file, pytest.fail)[0].messages == [USER, DONE]
    file.write_bytes(packed[:-5])
    with pytest.raises(CtxfoldError, match="Zstandard data is damaged"):
        read_file(file, pytest.fail)
