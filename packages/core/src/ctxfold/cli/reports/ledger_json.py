"""The ledger as JSON, for `ctxfold stats` and `ctxfold cache`. The provider's figures and ours stay apart."""

from typing import Any

from ctxfold.cli.reports.stats import Stats, charges
from ctxfold.store.figures import SIGNS, Figures


def costs(stats: Stats, by: str, limit: int | None) -> dict[str, Any]:
    if by == "tool":
        rows = [one._asdict() for one in stats.outputs(limit)]
    else:
        groups = stats.groups(by, limit)
        rows = [{by: name, **({"tenant": tenant} if tenant else {}), **_figures(f)} for name, tenant, f in groups]
    return {
        "unit": "money" if stats.is_money else "input_tokens",
        "total": _figures(stats.total),
        "by": by,
        "limit": limit,
        "rows": rows,
        "holdout": comparison.as_json() if (comparison := stats.comparison()) else None,
        "losses": [loss._asdict() for loss in stats.losses(limit)],
        "shell": [one._asdict() for one in stats.outputs(limit, source="shell")],
        "unrecognised": [one._asdict() for one in stats.outputs(limit, unrecognised=True)],
    }


def cache_misses(stats: Stats, limit: int | None, conversation: str | None) -> dict[str, Any]:
    return {
        "unit": "money" if stats.is_money else "input_tokens",
        "measured_calls": stats.total.measured,
        "cache_hit": stats.total.cache_hit,
        "causes": [
            {"cause": name, "drops": f.drops, "lost_tokens": f.lost_tokens, "cost": f.drop_cost}
            for name, _, f in stats.groups("cause", None)
        ],
        "drops": [drop._asdict() for drop in stats.drops(limit, conversation)],
    }


def _figures(f: Figures) -> dict[str, Any]:
    def named(*names: str) -> dict[str, Any]:
        return {name: getattr(f, name) for name in names}

    estimated = {
        **named("tokens_before", "tokens_after"),
        "tokens_saved": f.layers,
        "system_prompt_tokens": f.system_tokens,
        "tool_schema_tokens": f.tool_tokens,
        "calls_after_assumed_compaction": f.capped,
        "unmeasured_cost": f.estimated_cost,
        "cost": f.total_cost,
        "cost_without": f.baseline,
        "saved": f.saved,
        "charged": charges(f),
        "observed": {"tokens_saved": f.projected_tokens, "saved": f.projected},
    }
    per_task = {"cost_per_finished": f.per_task(f.total_cost), "tokens_per_finished": f.per_task(f.billed_tokens)}
    figures = {
        **named("calls", "folds", "faults", "cached_replies"),
        "retrieval_rounds": f.retrievals,
        "observed_calls": f.observed,
        "measured": {"calls": f.measured, **named("input", "cache_read", "cache_write", "output", "cache_hit", "cost")},
        "estimated": estimated,
        "harm": named(*SIGNS, "losses", "loss_tokens"),
        "tasks": named("started", "finished", "failed") | per_task,
    }
    return _rounded(figures)


def _rounded(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _rounded(value) if isinstance(value, dict) else round(value, 8) + 0.0 if type(value) is float else value
        for name, value in values.items()
    }
