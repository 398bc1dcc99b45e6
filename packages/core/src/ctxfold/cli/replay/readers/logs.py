"""Finds the calls in a log or a plain file, and joins them into conversations.

Many conversations run at once, and each request repeats the one before it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from ctxfold.cli.replay.conversation import HOUR, Recording, Unreadable, billed, time_of
from ctxfold.cli.replay.readers import tracers
from ctxfold.cli.replay.readers.calls import LoggedCall, are_messages, recording_of, unpacked
from ctxfold.providers import dialects
from ctxfold.providers.dialects import Json, Message

_PAGES = ("data", "runs")
_STATES = ("values", "channel_values", "output")
_UNKNOWN = "JSON, but not a list of messages, a request, a transcript or a log that replay knows"


def read(records: list[Json], warn: Callable[[str], None]) -> list[Recording]:
    records = [row for record in records for row in _rows(record)]
    if not records:
        raise Unreadable(_UNKNOWN)
    if not (traced := tracers.calls_in(records)):
        return _conversations(list(_plain_calls(records)), warn)
    logged, advice = list(traced[0]), traced[1]
    calls = [call for call in logged if are_messages(call.messages) or call.body.get("previous_response_id")]
    if not calls:
        raise Unreadable(f"no call of a known kind in this log has its messages: {advice}")
    if len(calls) < len(logged):
        left_out = f"{len(logged) - len(calls):,} of {len(logged):,} calls"
        warn(f"left out {left_out}, which lack their messages or are of a kind that replay does not know")
    return [replace(one, from_service=True) for one in _conversations(calls, warn)]


def _rows(record: Json) -> list[Json]:
    """An API's answer holds its rows in a list."""
    return next((record[key] for key in _PAGES if isinstance(record.get(key), list) and record[key]), [record])


def _plain_calls(records: list[Json]) -> Iterator[LoggedCall]:
    """Of a file that no tracer wrote: messages, requests with or without their responses, states and chat stores."""
    for number, record in enumerate([{"messages": records}] if are_messages(records) else _newest_states(records), 1):
        found = _calls_in(record)
        if not (found and all(are_messages(call.messages) or "previous_response_id" in call.body for call in found)):
            raise Unreadable(f"record {number} has no list of messages" if number > 1 else _UNKNOWN)
        yield from found


def _calls_in(record: Json) -> list[LoggedCall]:
    if isinstance(store := record.get("chat_store"), dict):
        return _calls_in(store)
    if isinstance(sessions := record.get("store"), dict):
        return [LoggedCall({"messages": messages}) for messages in sessions.values() if messages]
    for state in map(record.get, _STATES):
        if isinstance(state, dict) and "messages" in state:
            return [LoggedCall(state)]
    body = next((record[key] for key in ("body", "request") if isinstance(record.get(key), dict)), record)
    response = unpacked(record.get("response") or record.get("output"))
    if isinstance(response, dict):
        response = response.get("body", response)
    return [LoggedCall(body, response, time_of(record))]


def _newest_states(records: list[Json]) -> list[Json]:
    """LangGraph's history of a thread repeats its messages in every checkpoint."""
    newest: dict[object, Json] = {}
    for number, record in enumerate(records):
        place = "values" in record and ((record.get("config") or {}).get("configurable") or record.get("checkpoint"))
        key = place["thread_id"] if isinstance(place, dict) and "thread_id" in place else number
        if key not in newest or str(record.get("created_at")) > str(newest[key].get("created_at")):
            newest[key] = record
    return list(newest.values())


@dataclass
class _Thread:
    recording: Recording
    reply: list[int]
    """The marks of the last call's reply."""


def _conversations(calls: list[LoggedCall], warn: Callable[[str], None]) -> list[Recording]:
    if all(call.time for call in calls):
        calls = sorted(calls, key=lambda call: call.time or 0)
    threads: list[_Thread] = []
    waiting: dict[int, list[_Thread]] = defaultdict(list)  # by the hash of their last request
    held: dict[str, list[Json]] = {}
    seen: set[int] = set()
    for call in calls:
        recording, reply = _recording(call, held)
        _add_listed_usage(recording, call.body, warn)
        if len(calls) == 1 and call.response is None and not call.billed:
            return [recording]
        read = recording.read()
        marks, end = list(map(_mark, read)), len(read)
        _add_reply(recording, reply, call)
        replied = list(map(_mark, reply.read()))
        hashes = list(accumulate(marks, lambda so_far, mark: hash((so_far, mark)), initial=0))
        if at := next((at for at in reversed(range(1, end)) if waiting.get(hashes[at])), 0):
            # Conversations that open alike are told apart by the model's reply.
            alike = waiting[hashes[at]]
            thread = alike.pop(next((n for n, one in enumerate(alike) if one.reply == marks[at:][: len(one.reply)]), 0))
            earlier = thread.recording
            recording.times, recording.billed = earlier.times | recording.times, recording.billed | earlier.billed
            recording.inherited = earlier.inherited
            thread.recording, thread.reply = recording, replied
        else:
            threads.append(thread := _Thread(recording, replied))
            if call.response is not None:  # after a retry, a fork or a trim, earlier replies are not calls once more
                known = (at + 1 for at in range(end) if read[at].role == "assistant" and marks[at] in seen)
                recording.inherited = max(known, default=0)
        waiting[hashes[end]].append(thread)
        seen.update(marks, replied)
    return [thread.recording for thread in threads]


def _recording(call: LoggedCall, held: dict[str, list[Json]]) -> tuple[Recording, Recording]:
    """The request and its reply. `held` has the histories that a provider keeps, by their response's id."""
    sent = call.messages
    if previous := call.body.get("previous_response_id"):
        if previous not in held:
            raise Unreadable(f"a request continues the response {previous!a}, which is not in this file")
        sent = [*held[previous], *sent]
    if isinstance(call.response, dict) and "output" in call.response and "id" in call.response:
        held[call.response["id"]] = [*sent, *call.reply]
    return recording_of(call.body, sent), recording_of({}, call.reply)


def _add_listed_usage(recording: Recording, body: Json, warn: Callable[[str], None]) -> None:
    """A whole conversation may list the usage of its calls beside its messages."""
    if not (isinstance(listed := body.get("usage"), list) and listed):
        return
    ends = replace(recording).call_ends  # of a copy, since a reply may yet be added
    if len(listed) != len(ends):
        warn(f"left out `usage`, which has {len(listed):,} entries for {len(ends):,} replies")
        return
    for end, entry in zip(ends, (entry or {} for entry in listed), strict=True):
        if (time := time_of(entry, "at")) is not None:
            recording.times[end - 1] = time
        if usage := billed(entry, entry.get("model") or body.get("model")):
            recording.billed[end] = usage
            recording.cache_ttl = HOUR if usage.for_an_hour else recording.cache_ttl


def _add_reply(recording: Recording, reply: Recording, call: LoggedCall) -> None:
    end = len(recording.messages)
    if call.time:
        recording.times[end - 1] = call.time
    if usage := call.billed or reply.billed.get(0):
        recording.billed[end] = usage
    if reply.messages and reply.dialect == recording.dialect:
        recording.messages += reply.messages
    elif reply.messages or usage:  # a proxy may log the reply in a format of its own, or not at all
        text = "".join(message.text for message in reply.read())
        recording.messages.append(dialects.named(recording.dialect).message("assistant", text))


def _mark(message: Message) -> int:
    """What stays the same from request to request: not breakpoints, reasoning, or a system prompt's clock."""
    if message.role == "system":
        return 0
    results = tuple((result.call_id, result.text) for result in message.results)
    return hash((message.role, message.text, tuple((call.id, call.name) for call in message.calls), results))
