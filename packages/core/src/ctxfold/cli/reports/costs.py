"""What `ctxfold stats` and `ctxfold cache` report of the ledger, as a document and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxfold.cli.reports import document
from ctxfold.cli.reports.document import Cells, Chart, Document, Grid, cost, counted, joined, moment, share, worth
from ctxfold.cli.reports.stats import Rows, Stats, charges
from ctxfold.errors import CtxfoldError
from ctxfold.ledger.harm import SOON
from ctxfold.store.figures import SIGNS, Figures

_CHARTS = 5
_FEW = 10  # rows, in a table that was not asked for
_NO_CALLS = "No calls are recorded for this selection.", "`ctxfold doctor` shows which store is in use."
_CAUSES = {
    "expiry": ("Cache expired", "The pause outlasted the cache; ask the provider for a longer lifetime."),
    "model": ("Model switched", "Each model has its own cache; keep a conversation on one."),
    "tools": ("Tools changed", "Send the same tools in the same order; disable one with tool_choice."),
    "system": ("System prompt changed", "Move timestamps and retrieved text into the newest message."),
    "history": ("History edited by the client", "Turn off the client's own trimming or summaries."),
    "fold": ("Fold by ctxfold", "Charged to ctxfold in its savings; a larger budget forces fewer."),
    "routing": ("Routing by ctxfold", "Charged to routing; a higher return_after switches less often."),
    "recall": ("Recall", "ctxfold dropped the passages that it had recalled, and more was missed than followed them."),
    "unknown": ("Unknown", "The request extended the last one; the provider or a load balancer lost it."),
}


def costs(stats: Stats, by: str, limit: int | None, charted: Sequence[str] | None = None) -> Document:
    """With `charted`, the conversations to draw or none for the costliest, it is the page and has more tables."""
    total, is_page = stats.total, charted is not None
    causes, drops = _cache_grids(stats, limit)
    grids = [_groups(stats, by, limit), causes, *([drops] if is_page else [])]
    grids += [comparison.grid(stats.currency)] if (comparison := stats.comparison()) else []
    grids += [*_harm(stats), document.layers_grid(total.layers, total.tokens_before)]
    grids += [_groups(stats, other, limit) for other in ("day", "model", "task") if is_page and other != by]
    grids += [_outputs("Shell output", stats.outputs(limit, source="shell"), limit)] if by != "tool" else []
    grids += [_outputs("Largest outputs that no filter recognised", stats.outputs(_FEW, unrecognised=True), None)]
    answer, *basis = _saving(stats) if total.calls else _NO_CALLS
    notes, charts = list(_notes(stats)) if total.calls else [], [] if charted is None else _charts(stats, charted)
    return Document("What the context cost", _scope(stats), answer, basis, grids, notes, charts)


def cache_misses(stats: Stats, limit: int | None, conversation: str | None) -> Document:
    grids, notes = _cache_grids(stats, limit, conversation), [_unit(stats)] if stats.total.drops else []
    return Document("Why the cache missed", _scope(stats), _cache_hit(stats.total), (), grids, notes)


def costs_json(stats: Stats, by: str, limit: int | None) -> dict[str, Any]:
    if by == "tool":
        rows = [one._asdict() for one in stats.outputs(limit)]
    else:
        groups = stats.groups(by, limit)
        rows = [{by: name, **({"tenant": tenant} if tenant else {}), **_as_json(f)} for name, tenant, f in groups]
    return {
        "unit": "money" if stats.is_money else "input_tokens",
        "total": _as_json(stats.total),
        "by": by,
        "limit": limit,
        "rows": rows,
        "holdout": comparison.as_json() if (comparison := stats.comparison()) else None,
        "losses": [loss._asdict() for loss in stats.losses(limit)],
        "shell": [one._asdict() for one in stats.outputs(limit, source="shell")],
        "unrecognised": [one._asdict() for one in stats.outputs(limit, unrecognised=True)],
    }


def cache_misses_json(stats: Stats, limit: int | None, conversation: str | None) -> dict[str, Any]:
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


def _scope(stats: Stats) -> str:
    (tenant, user, since, until), days = stats.selection, [group.name for group in stats.groups("day", None)]
    whose = joined(", ", tenant and f"tenant {tenant}", user and f"user {user}") or "all tenants and users"
    period = joined(" to ", *dict.fromkeys([since or min(days, default=""), until or max(days, default="")]))
    return f"{counted(stats.total.calls, 'call')} of {joined(', ', whose, period and f'{period} UTC')}."


def _saving(stats: Stats) -> Iterator[str]:
    """The answer, in money for as many calls as have a price, and then what it rests on."""
    f, unit = stats.total, stats.currency
    covered, currency = (stats.priced, stats.symbol) if stats.priced.calls else (f, None)
    if f.observed < f.calls:
        yield document.saving(covered.baseline, covered.total_cost, currency, is_real=True)
    else:
        yield document.saving(covered.total_cost, covered.total_cost - covered.projected, currency, is_real=False)
    if covered.calls < f.calls:
        yield f"That covers {covered.calls:,} of the calls; the models of the others have no price."
    if paid := [f"{name} {worth(amount, currency)}" for name, amount in charges(covered).items() if amount > 1e-9]:
        yield f"The saving is net of what ctxfold itself cost: {', '.join(paid)}."
    if f.measured:
        usage = f"input {f.input:,} (cache read {f.cache_read:,}, write {f.cache_write:,}), output {f.output:,}"
        yield f"Measured by the provider, on {counted(f.measured, 'call')}: {usage}, cost {worth(f.cost, unit)}."
    yield _cache_hit(f)


def _groups(stats: Stats, by: str, limit: int | None) -> Grid:
    if by == "tool":
        return _outputs("By tool", stats.outputs(limit), limit)

    def row(name: str, f: Figures) -> Cells:
        spent = f.calls, share(f.cache_hit), cost(f.total_cost, stats.currency), share(f.saved_share)
        per_task = cost(f.per_task(f.billed_tokens)), cost(f.per_task(f.total_cost), stats.currency)
        return name, *spent, f.finished, f.failed, *per_task

    groups = stats.groups(by, limit)
    rows = list(map(row, _names([group[:2] for group in groups]), (group.figures for group in groups)))
    rest = stats.total.calls - sum(group.figures.calls for group in groups) if by in ("user", "key") else 0
    note = _cut_short(rows, limit) or (f"The total includes {counted(rest, 'call')} with no {by}." if rest else "")
    spending = "Calls", "Cache hit", "Cost" if stats.is_money else "Cost (tokens)", "Saved (est.)"
    headings = by.capitalize(), *spending, "Tasks done", "Tasks failed", "Tokens/task", "Cost/task"
    return Grid(f"By {by}", headings, [*rows, row("Total", stats.total)] if stats.total.calls else [], note)


def _names(owned: Sequence[tuple[str, str]]) -> list[str]:
    """From names with their tenants, which are shown if they differ."""
    has_tenants = len({tenant for _, tenant in owned}) > 1
    return [joined(": ", has_tenants and tenant, name or "(unnamed)") for name, tenant in owned]


def _cut_short(rows: Sequence[object], limit: int | None) -> str:
    return f"The table stops at {counted(len(rows), 'row')}; --limit 0 shows all." if len(rows) == limit else ""


def _outputs(title: str, outputs: Rows, limit: int | None) -> Grid:
    rows = [[f"ctxfold run: {tool}" if source == "shell" else tool, *sizes] for source, tool, *sizes in outputs]
    headings = ["Tool", "Outputs", "Tokens before", "Tokens after", "Largest"]
    return Grid(f"{title} (estimated)", headings, rows, _cut_short(rows, limit))


def _cache_hit(f: Figures) -> str:
    if not f.measured:
        return "No call here has usage from the provider. Adapters record it; with the core, call record_usage."
    if not (f.cache_read or f.cache_write or f.drops):
        return "Nothing was cached. Anthropic needs cache_control, and short prompts are not cached anywhere."
    return f"Cache hit {share(f.cache_hit)} of {counted(f.measured, 'measured call')}, with {counted(f.drops, 'drop')}."


def _cache_grids(stats: Stats, limit: int | None, conversation: str | None = None) -> list[Grid]:
    """The causes with their advice, and the latest drops."""

    def cause(name: str) -> tuple[str, str]:
        return _CAUSES.get(name, (name, "Recorded by a newer ctxfold."))

    causes, drops, unit = stats.groups("cause", None), stats.drops(limit, conversation), stats.currency
    advice = [(*cause(name), f.drops, f.lost_tokens, cost(f.drop_cost, unit)) for name, _, f in causes]
    named = zip(_names([(one.conversation, one.tenant) for one in drops]), drops, strict=True)
    rows = [(moment(one.at), name, cause(one.cause)[0], one.lost_tokens, cost(one.cost, unit)) for name, one in named]
    title, figures = f"Latest drops{' of that conversation' * bool(conversation)}", ["Tokens lost", "Extra cost"]
    return [
        Grid("Why the cache missed", ["Cause", "What to do", "Drops", *figures], advice, words=2),
        Grid(title, ["Time (UTC)", "Conversation", "Cause", *figures], rows, _cut_short(rows, limit), words=3),
    ]


def _harm(stats: Stats) -> Iterator[Grid]:
    f = stats.total
    others = f.failed_edits - f.failed_after_fold, f.edits - f.edits_after_fold
    signs = [
        ("Fetched or searched for text out of view", f.fetches, f.tool_calls, "tool call"),
        ("Repeated a call whose result was folded", f.repeats, f.tool_calls, "tool call"),
        (f"Failed an edit within {SOON} steps of a fold", f.failed_after_fold, f.edits_after_fold, "edit"),
        ("Failed another edit, for comparison", *others, "edit"),
        ("Lacked text that could not be fetched back", f.losses, f.calls, "call"),
    ]
    if f.tool_calls or f.losses:
        rates = [(name, n, counted(among, noun), share(n / among)) for name, n, among, noun in signs if among]
        yield Grid("Signs of harm", ["Sign", "Times", "Among", "Rate"], rates)
    rows = [(one.conversation, one.call, moment(one.at), one.tokens) for one in stats.losses(_FEW if f.losses else 0)]
    more = f"These are the latest {_FEW}; --json --limit 0 lists all. " if len(rows) == _FEW else ""
    note = f"{more}Offer the context tools or raise the budget, so that nothing is lost."
    yield Grid("Text that could not be fetched back", ["Conversation", "Call", "Time (UTC)", "Tokens"], rows, note, 3)


def _charts(stats: Stats, names: Sequence[str]) -> list[Chart]:
    groups, charts = stats.groups("conversation", None if names else _CHARTS, names), []
    if missing := sorted(set(names) - {group.name for group in groups}):
        raise CtxfoldError(f"--chart: there is no conversation {missing[0]!r}; `--by conversation` lists them")
    for name, group in zip(_names([group[:2] for group in groups]), groups, strict=True):
        f = group.figures
        outcome = "observed or held out" if f.observed == f.calls else f"{share(f.saved_share)} of cost saved"
        charts += [Chart(name, outcome, points)] if (points := stats.points(group)) else []
    return charts


def _unit(stats: Stats) -> str:
    if not stats.is_money:
        unit = "uncached input tokens, whichever the model"
    elif stats.own_prices:
        unit = "US dollars, in which model_prices is taken to be" if stats.symbol else "the currency of model_prices"
    else:
        unit = "US dollars, at list prices or as your proxy reported them"
    models = joined(", ", *(model or "(unnamed)" for model in stats.unpriced[:5]), stats.unpriced[5:] and "and others")
    return joined(" ", f"The tables' costs are in {unit}.", models and f"For money, set model_prices for: {models}.")


def _notes(stats: Stats) -> Iterator[str]:
    f = stats.total
    yield _unit(stats)
    if f.observed < f.calls:
        capped = f" It would have been compacted before {counted(f.capped, 'call')}." if f.capped else ""
        yield (
            "The saving assumes that without ctxfold the agent takes the same steps, and resends its whole history "
            f"until that outgrows the model's window or compact_at.{capped} If your client would compact sooner, set "
            "compact_at. A control group (holdout) needs no such assumption."
        )
    if f.tokens_after and (f.system_tokens or f.tool_tokens):
        system, tools = (share(size / f.tokens_after) for size in (f.system_tokens, f.tool_tokens))
        yield f"Of the tokens sent, your system prompt was {system} and your tool schemas were {tools}."
    if f.cached_replies:
        yield f"A response cache answered {counted(f.cached_replies, 'more request')}, at no cost."
    if unmeasured := f.calls - f.measured:
        yield f"{counted(unmeasured, 'call')} had no usage from the provider: input is estimated, output is left out."
    if f.observed:
        yield (
            f"{counted(f.observed, 'call')} went out unchanged, observed or held out. ctxfold would have saved "
            f"about {f.projected_tokens:,} tokens and a cost of {cost(f.projected, stats.currency)}."
        )
    if f.faults:
        yield f"ctxfold met a fault on {counted(f.faults, 'call')}; the `ctxfold` log has the cause."


def _as_json(f: Figures) -> dict[str, Any]:
    """The provider's figures and ours stay apart."""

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
