"""Codex rollouts: Responses items among the client's own events."""

from ctxfold.dialects import Json
from ctxfold.replay.conversation import Recording
from ctxfold.replay.readers.records import time_of

_NEVER_SENT = {"ghost_snapshot"}


def recognises(records: list[Json]) -> bool:
    return any(row.get("type") in ("session_meta", "response_item") or "record_type" in row for row in records)


def read(records: list[Json]) -> list[Recording]:
    opening: Json = {}
    parts = [Recording("responses", opening=opening)]
    for row in records:
        kind, payload = row.get("type"), row.get("payload")
        if kind == "session_meta":
            if instructions := (payload or {}).get("base_instructions"):
                opening["instructions"] = instructions["text"]
        elif kind == "compacted":
            summary = {"role": "user", "content": row["payload"].get("message", "")}
            history = list(row["payload"].get("replacement_history") or [summary])
            parts.append(Recording("responses", history, opening, inherited=len(history)))
        elif kind == "response_item" or (kind and payload is None):  # early versions wrote bare items
            item = payload or row
            if item["type"] not in _NEVER_SENT:
                parts[-1].add(item, time_of(row))
    return parts
