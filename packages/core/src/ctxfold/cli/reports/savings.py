"""What `ctxfold replay` reports: how much ctxfold would have saved."""

from collections.abc import Iterator
from operator import sub

from ctxfold.cli.replay.result import ReplayedCall, Series
from ctxfold.cli.replay.runner import Replay
from ctxfold.cli.reports import document
from ctxfold.cli.reports.document import Cells, Chart, Document, Grid, Point, cost, counted, share
from ctxfold.settings import Settings
from ctxfold.text import tokens

_MOST_ROWS = 20
_CHARTS = 5


def savings(replay: Replay, *, whole: bool = False) -> Document:
    """`whole` lists every conversation, as the page does."""
    total, settings = replay.total(), replay.settings
    names = document.distinct_names([one.name for one in replay.conversations])
    models = {call.report.model.lower() for call in total.priced.calls}
    # The prices in `model_prices` can be in any currency.
    currency = "" if models <= {name.lower() for name, _ in settings.model_prices} else "$"

    def spent(series: Series) -> tuple[float, float, str | None]:
        """Without and with ctxfold: in money for the calls that have a price, or in tokens if none has."""
        if series.priced.calls:
            return series.priced.before.invoiced or 0, series.priced.after.invoiced or 0, currency
        return series.before.bill + series.before.output, series.after.bill + series.after.output, None

    def row(name: str, series: Series) -> Cells:
        before, after, unit = spent(series)
        amounts = (cost(one, unit) + " tokens" * (unit is None) for one in (before, after, before - after))
        priced, calls = len(series.priced.calls), len(series.calls)
        covered = f"{priced:,} of {calls:,}" if 0 < priced < calls else calls
        return name, covered, series.count("fold"), *amounts, share(1 - after / before if before else 0)

    def chart(one: Series) -> Chart:
        return Chart(names[one.name], "{} saved ({})".format(*row("", one)[-2:]), list(map(_point, one.calls)))

    ranked = sorted(replay.conversations, key=lambda one: (not one.priced.calls, -sub(*spent(one)[:2])))
    rows = [row(names[one.name], one) for one in ranked if len(ranked) > 1]
    if not whole and (rest := ranked[_MOST_ROWS:]):
        rows[_MOST_ROWS:] = [row(f"{len(rest):,} more (see --html)", Series(c for one in rest for c in one.calls))]
    headings = ["Conversation", "Calls", "Folds", "Without ctxfold", "With ctxfold", "Saved", "Share"]
    grids = [Grid("Conversations, by what they save", headings, rows), _totals(total, *spent(total))]
    return Document(
        "How much would I save?",
        f"Replay of {counted(len(ranked), 'conversation')}, {counted(len(total.calls), 'call')}, "
        f"{counted(total.count('fold'), 'fold')}. Budget {settings.budget:,}, preset {settings.preset}.",
        document.saving(*spent(total), is_real=False),
        list(_coverage(total, settings)),
        [*grids, document.layers_grid(total.saved.layers, total.before.tokens)],
        list(_notes(total, len(replay.skipped))),
        list(map(chart, ranked[:_CHARTS])),
    )


def _point(call: ReplayedCall) -> Point:
    return Point(None, call.before.tokens, call.after.tokens, call.after.cache_hit, bool(call.report.fold))


def _coverage(total: Series, settings: Settings) -> Iterator[str]:
    calls, priced = total.calls, total.priced.calls
    if priced:
        what = "the whole invoice, input and output," if all(call.is_measured for call in priced) else "the cost"
        which = f"{'all' if len(priced) == len(calls) else f'{len(priced):,} of the'} {counted(len(calls), 'call')}"
        yield f"That is {what} for {which}, at list prices{' or your own' * bool(settings.model_prices)}."
    else:
        yield "No call could be priced, so costs are in uncached input tokens."
    if unpriced := len(calls) - len(priced):
        advice = 'For money, give the recording a "model", and price an unknown one in model_prices.'
        yield f"For {counted(unpriced, 'call')} the model has no name or no price. {advice}"
    if unmeasured := len(calls) - len(total.measured.calls):
        yield f"Without usage for {counted(unmeasured, 'call')}, their cache is modelled and their output is left out."
    if uncounted := sum(call.uncounted_output for call in calls):
        yield f"The recorded usage misses about {uncounted:,} output tokens, so the real percentage is lower."
    if lost := total.count("lost"):
        yield f"Part of the saving is a loss: {counted(lost, 'call')} lacked text that no tool could fetch back."
    if over := [call.unrecorded for call in calls if call.report.over_budget]:
        cause = f"the recording lacks up to {max(over):,} tokens of a request, such as the client's system prompt"
        cause = cause if any(over) else "nothing more may be cut"
        yield f"{counted(len(over), 'call')} stayed over the budget of {settings.budget:,}: {cause}."


def _totals(total: Series, without: float, with_: float, currency: str | None) -> Grid:
    def row(label: str, before: float, after: float, unit: str | None = None) -> list[str]:
        figures = (f"{one:,.0f}" if unit is None else cost(one, unit) for one in (before, after))
        return [label, *figures, f"{after / before - 1:+.1%}" if before and after != before else "0%"]

    priced = len(total.priced.calls)
    rows = [row(f"Cost of {counted(priced, 'call')}", without, with_, currency)] if priced else []
    rows += [row("Input bill, in uncached input tokens", total.before.bill, total.after.bill)]
    rows += [row("Output bill, in the same", total.before.output, total.after.output)] if total.measured.calls else []
    rows += [
        row("Tokens sent", total.before.tokens, total.after.tokens),
        row("Largest request, in tokens", *total.peaks),
        ["Cache hit", share(total.before.cache_hit), share(total.after.cache_hit), ""],
    ]
    return Grid("Totals", ["", "Without ctxfold", "With ctxfold", "Change"], rows)


def _notes(total: Series, skipped: int) -> Iterator[str]:
    yield "The model's turns are as recorded; live, it may spend calls on fetching what was folded."
    if failed := total.count("failed"):
        yield f"Compression failed on {counted(failed, 'call')}; their new messages count as sent unchanged."
    if not tokens.is_exact():
        yield "Token counts are estimates: tiktoken's vocabulary is not on this machine."
    if skipped:
        yield f"{counted(skipped, 'file')} skipped."
