"""Codex rollouts: Responses items among the client's own events."""

from bisect import bisect_left
from dataclasses import replace

from ctxfold.cli.replay.conversation import Recording, billed, time_of
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.usage import Billed, Usage

_NEVER_SENT = {"ghost_snapshot"}


def recognises(records: list[Json]) -> bool:
    return any(row.get("type") in ("session_meta", "response_item") or "record_type" in row for row in records)


def read(records: list[Json]) -> list[Recording]:
    parts = [Recording("responses")]
    reports: list[list[tuple[int, Billed]]] = [[]]  # for each part: how many items it had, and the usage told then
    model, total = "", None
    for row in records:
        kind, payload = row.get("type"), row.get("payload")
        if kind == "session_meta":
            about = payload or {}
            parts[0].folder, parts[0].delegated = str(about.get("cwd") or ""), "subagent" in str(about.get("source"))
            if instructions := about.get("base_instructions"):
                parts[0].opening["instructions"] = instructions["text"]
        elif kind == "turn_context":
            model = row["payload"].get("model") or model
        elif kind == "event_msg" and row["payload"].get("type") == "token_count":
            # It is told again, with the same total, whenever the rate limits change.
            info = row["payload"].get("info") or {}
            if info and info.get("total_token_usage") != total and (usage := _billed(info["last_token_usage"], model)):
                reports[-1].append((len(parts[-1].messages), usage))
            total = info.get("total_token_usage", total)
        elif kind == "compacted":
            summary = {"role": "user", "content": row["payload"].get("message", "")}
            history = list(row["payload"].get("replacement_history") or [summary])
            parts.append(replace(parts[0], messages=history, times={}, billed={}, inherited=len(history)))
            reports.append([])
        elif kind == "response_item" or (kind and payload is None):  # early versions wrote bare items
            item = payload or row
            if item["type"] not in _NEVER_SENT:
                parts[-1].add(item, time_of(row))
    for part, told in zip(parts, reports, strict=True):
        _assign(part, told)
    return parts


def _billed(usage: Json, model: str) -> Billed | None:
    read, written = usage.get("cached_input_tokens") or 0, usage.get("cache_write_input_tokens") or 0
    return billed(Usage(usage.get("input_tokens") or 0, read, written, usage.get("output_tokens") or 0), model)


def _assign(part: Recording, told: list[tuple[int, Billed]]) -> None:
    """Usage follows its reply's items, except in early versions, where only the order can tell."""
    ends = part.call_ends
    for number, (size, usage) in enumerate(told):
        if (call := number if len(told) == len(ends) else bisect_left(ends, size) - 1) >= 0:
            part.billed.setdefault(ends[call], usage)
