import gzip
import json

import pytest

from ctxfold.cli.replay.readers import find_files, read_file
from ctxfold.errors import CtxfoldError
from support.provider import check

CALL = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
CHAT = [
    {"role": "user", "content": "Grüße\u2028from here"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "text"},
    {"role": "assistant", "content": "Done"},
]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def text(words):
    return {"type": "text", "text": words}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "Read", "input": {}}


def result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "text"}


def row(uuid, parent, block, reply=None, **extra):
    role = "assistant" if reply else "user"
    message = {"role": role, "content": [block], **({"id": reply} if reply else {})}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "message": message, **extra}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(data):
        (file := tmp_path / "recording").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_file(file, warnings.append)

    return read


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(CHAT),
        json.dumps({"messages": CHAT}, indent=2),
        json.dumps([{"body": {"messages": CHAT}}]),
        lines(CHAT),
        lines([CHAT]),
        lines([{"messages": CHAT[:1]}, {"messages": CHAT[:3]}, {"messages": CHAT}]),
        "\ufeff" + lines(CHAT).replace("\n", "\r\n\r\n"),
        lines(CHAT).encode("utf-16"),
        gzip.compress(lines(CHAT).encode(), mtime=0),
        json.dumps([{**message, "role": message["role"].title() + " "} for message in CHAT]),
    ],
    ids=["list", "request", "batch", "lines", "line", "request log", "windows", "utf-16", "gzip", "roles"],
)
def test_every_form_gives_the_same_conversation(read, warnings, data):
    (conversation,) = read(data)
    assert (conversation.dialect, conversation.messages, warnings) == ("chat", CHAT, [])
    assert [body for body, _ in conversation.requests()] == [{"messages": CHAT[:1]}, {"messages": CHAT[:3]}]


def test_a_conversation_per_line(read):
    found = read(lines([{"messages": CHAT}, {"messages": CHAT}]))
    assert [conversation.name[-11:] for conversation in found] == ["recording#1", "recording#2"]


def test_an_anthropic_log_with_moving_breakpoints(read):
    marked = {"role": "user", "content": [{**text("Go"), "cache_control": {"type": "ephemeral"}}]}
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": [use("a")]},
        {"role": "user", "content": [result("a")]},
    ]
    (conversation,) = read(lines({"system": "Be brief", "messages": sent} for sent in ([marked], messages)))
    assert (conversation.dialect, conversation.opening) == ("anthropic", {"system": "Be brief"})
    assert conversation.messages == messages


def test_claude_code_parallel_calls_rewinds_subagents_and_compaction(read):
    first, second = read(
        lines(
            [
                {"type": "file-history-snapshot"},
                row("1", None, text("Go"), timestamp="2026-01-01T00:00:00Z"),
                row("2", "1", text("A rewound reply"), "m0"),
                row("3", "1", use("a"), "m1"),
                row("4", "3", result("a")),
                row("5", "3", use("b"), "m1"),
                row("s", None, text("A subagent's task"), isSidechain=True),
                row("6", "5", result("b")),
                {"type": "progress", "uuid": "7", "parentUuid": "6"},
                row("8", "7", text("Done"), "m2"),
                {"type": "system", "subtype": "compact_boundary", "uuid": "9", "parentUuid": None},
                row("10", "9", text("The summary")),
                row("11", "a row that is missing", text("Going on"), "m3"),
            ]
        )
    )
    contents = [[text("Go")], [use("a"), use("b")], [result("a"), result("b")], [text("Done")]]
    assert [message["content"] for message in first.messages] == contents
    assert [(check("anthropic", body).results, time) for body, time in first.requests()] == [
        ([], 1767225600),
        (["text", "text"], 1767225600),
    ]
    assert [message["content"] for message in second.messages] == [[text("The summary")], [text("Going on")]]


def test_claude_code_words_that_were_typed_while_the_agent_worked(read):
    queued = {"type": "queued_command", "prompt": "Leave the tests alone", "commandMode": "prompt"}
    (conversation,) = read(
        lines(
            [
                row("1", None, text("Go")),
                row("2", "1", use("a"), "m1"),
                row("3", "2", result("a")),
                {"type": "attachment", "uuid": "4", "parentUuid": "3", "attachment": queued},
                {"type": "attachment", "uuid": "5", "parentUuid": "4", "attachment": {"type": "hook_success"}},
                row("6", "5", text("Done"), "m2"),
            ]
        )
    )
    assert conversation.messages[2]["content"] == [result("a"), text("Leave the tests alone")]
    assert conversation.call_ends == [1, 3]


ITEMS = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go"}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "a", "name": "shell", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "a", "output": "text"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
]


def test_codex_rollout_with_a_compaction(read):
    first, second = read(
        lines(
            [
                {"type": "session_meta", "payload": {"base_instructions": {"text": "Be brief"}}},
                {"type": "event_msg", "payload": {"type": "user_message", "message": "Go"}},
                *({"type": "response_item", "payload": item} for item in ITEMS),
                {"type": "compacted", "payload": {"replacement_history": [ITEMS[0], ITEMS[4]]}},
                *({"type": "response_item", "payload": item} for item in (ITEMS[0], ITEMS[4])),
            ]
        )
    )
    assert [body for body, _ in first.requests()] == [{"instructions": "Be brief", "input": ITEMS[:n]} for n in (1, 4)]
    assert second.call_ends == [3]


@pytest.mark.parametrize("order", ["01234aAb", "012a3A4b", "0a123b4", "0123aA4bc"])
def test_codex_usage_goes_to_its_call_wherever_it_is_told(read, order):
    def told(number):
        last = {"input_tokens": 100 * number, "cached_input_tokens": 50, "output_tokens": 5}
        info = {"last_token_usage": last, "total_token_usage": {"total_tokens": number}}
        return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}

    rows = {str(at): {"type": "response_item", "payload": item} for at, item in enumerate(ITEMS)}
    rows |= {"a": told(1), "A": told(1), "b": told(2), "c": told(3)}
    (conversation,) = read(lines([{"type": "turn_context", "payload": {"model": "gpt-5"}}, *map(rows.get, order)]))
    assert {at: one[:2] for at, one in conversation.billed.items()} == {
        1: ((100, 50, 0, 5), "gpt-5"),
        4: ((200, 50, 0, 5), "gpt-5"),
    }


@pytest.mark.parametrize("records", [[{"id": "1", "instructions": None}, {"record_type": "state"}, *ITEMS], ITEMS])
def test_bare_responses_items(read, records):
    (conversation,) = read(lines(records))
    assert (conversation.dialect, conversation.messages) == ("responses", ITEMS)


def test_a_cut_last_line_is_skipped_with_a_warning(read, warnings):
    (conversation,) = read(lines(CHAT).encode() + '{"role": "user", "content": "ü'.encode()[:-1])
    assert conversation.messages == CHAT
    assert [warning.partition(": ")[2] for warning in warnings] == ["skipped line 5, the last, which is cut short"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("\n", "empty"),
        ("# Notes\n", "not JSON"),
        ("2026-01-01 12:00 started\n", "not JSON"),
        (b"\x89PNG\r\n\x1a\n\x00\xff", "not JSON"),
        (json.dumps(CHAT, indent=2)[:-20], "not JSON"),
        (lines(CHAT[:1]) + "{oops\n" + lines(CHAT[1:]), "line 2 is not valid JSON"),
        ('{"name": "a package"}', "not a list of messages"),
        ("[1, 2]", "not a list of messages"),
        ("[]", "not a list of messages"),
        ("[" * 100_000, "nested too deeply"),
        (gzip.compress(lines(CHAT).encode(), mtime=0)[:-20], "gzip data is damaged"),
        (json.dumps(CHAT[:1]), "no reply from a model"),
        (json.dumps([CHAT[0], {"role": "assistant", "content": 5}]), "malformed"),
        (json.dumps([*CHAT, {"role": "ai", "content": "Hi"}]), "message 5 has the role 'ai'"),
    ],
    ids=range(14),
)
def test_another_kind_of_file_gets_one_line_with_its_name_and_the_cause(read, data, cause):
    with pytest.raises(CtxfoldError, match=rf"\A\S+recording: [^\n]*{cause}[^\n]*\Z"):
        read(data)


def test_folders_are_searched_at_any_depth(tmp_path):
    (tmp_path / "old").mkdir()
    with pytest.raises(CtxfoldError, match=r"no \.json or \.jsonl files"):
        read_file(*find_files([tmp_path]), print)
    files = [tmp_path / name for name in ("a.JSON", "old/b.jsonl.gz", "README.md")]
    for file in files:
        file.touch()
    assert find_files([tmp_path, files[0]]) == files[:2]


@pytest.mark.parametrize(
    ("written", "times"),
    [
        *((1_767_225_600 * unit, {0: 1_767_225_600}) for unit in (1, 10**3, 10**6, 10**9)),
        *((missing, {}) for missing in (float("nan"), float("inf"), 10**400)),
    ],
)
def test_a_time_may_be_in_any_unit_or_missing(written, times, tmp_path):
    (file := tmp_path / "log.json").write_text(
        json.dumps({"messages": CHAT[:1], "response": "Hi", "timestamp": written})
    )

    (recording,) = read_file(file, pytest.fail)

    assert recording.times == times
