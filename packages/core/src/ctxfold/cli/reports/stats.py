"""Reads the ledger's running totals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, Double, Table, case, func, literal, select

from ctxfold.cli.reports.document import Point
from ctxfold.providers.models import named
from ctxfold.store.figures import COSTS, COUNTS, NAMES, Figures
from ctxfold.store.ledger import calls, outputs, totals

if TYPE_CHECKING:
    from ctxfold.cli.reports.comparison import Comparison

Rows = Sequence[Any]
"""SQLAlchemy's, with the names that their query gives them, which are also those in JSON."""

# An index on part of a table serves no query with a bound value.
_written = partial(literal, literal_execute=True)
_t, _o, _c = totals.c, outputs.c, calls.c
# PostgreSQL sums whole numbers as decimals.
_SUMS = [func.sum(_t[name]).cast(Double if name in COSTS else BigInteger) for name in NAMES]
_DAY = 86_400
_PER_MILLION = 1e-6
_NEGLIGIBLE = 0.01
_MOST_NAMES_PER_QUERY = 1_000
_NO_FILTER = ("", "plain", "overflow")  # any output can lose its colours, or be cut for its length


class StatsQuery(NamedTuple):
    tenant: str | None = None
    user: str | None = None
    since: str | None = None
    until: str | None = None
    """UTC days, both included."""

    def of(self, table: Table) -> list[ColumnElement[bool]]:
        c = table.c
        tests = [c[name] == value for name, value in (("tenant", self.tenant), ("user_id", self.user)) if value]
        if table is calls:
            tests += [c.at >= _midnight(self.since)] if self.since else []
            return tests + ([c.at < _midnight(self.until) + _DAY] if self.until else [])
        return tests + ([c.day >= self.since] if self.since else []) + ([c.day <= self.until] if self.until else [])


class Group(NamedTuple):
    name: str
    tenant: str
    """Set for users, keys, conversations and tasks, whose names are a tenant's own."""
    figures: Figures


class _Part(NamedTuple):
    """A group's calls to one model, with their costs in uncached input tokens."""

    name: str
    tenant: str
    model: str
    asked_model: str
    figures: Figures


class Stats:
    """Costs are money if the selected models have prices, and uncached input tokens if not.

    A price comes from `model_prices`, else from when the call was recorded, else from today's list.
    """

    def __init__(self, connection: Connection, selection: StatsQuery, model_prices: Mapping[str, float]) -> None:
        self._connection = connection
        self.selection = selection
        self._whole = "user" if selection.user else "all"
        parts = self._days = self._parts(self._whole, _t.day)
        models = sorted({model for part in parts for model in (part.model, part.asked_model)})
        given = {name.lower(): price * _PER_MILLION for name, price in model_prices.items()}
        self.own_prices = {model: given[model.lower()] for model in models if model.lower() in given}
        rates = {model: _usual_rate(model, parts) for model in models if model not in self.own_prices}
        self._rates = {model: rate for model, rate in rates.items() if rate} | self.own_prices
        self.unpriced = [model for model in models if model not in self._rates]
        # One stray call to an unknown model must not turn a whole report into tokens.
        left_out = sum(f.total_cost for *_, model, asked, f in parts if {model, asked} - self._rates.keys())
        self.is_money = bool(self._rates) and left_out <= _NEGLIGIBLE * sum(f.total_cost for *_, f in parts)
        self.symbol = "" if self.own_prices and self.own_prices.keys() == self._rates.keys() else "$"
        self.currency = self.symbol if self.is_money else None
        self.total = self._added(parts, self.is_money)
        self.priced = self._added((part for part in parts if part.model in self._rates), True)
        """The calls whose model has a price, always in money."""

    def groups(self, by: str, limit: int | None, names: Sequence[str] = ()) -> list[Group]:
        """The latest days in order; of anything else, the costliest first. `names` chooses conversations."""
        if by == "day":
            return sorted(self._grouped(self._days))[-(limit or 0) :]
        if by == "model":
            parts = [part._replace(name=part.model) for part in self._days]
        elif by in ("tenant", "cause"):
            parts = self._parts(self._whole, _t.tenant) if by == "tenant" else self._parts(by, _t.name)
        else:
            name = _t.user_id if by == "user" else _t.name
            names = self._costliest(by, name, limit) if limit and limit <= _MOST_NAMES_PER_QUERY else names
            parts = self._parts(by, name, names, by_tenant=True)
        groups = self._grouped(parts)
        groups.sort(key=lambda group: -(group.figures.drop_cost if by == "cause" else group.figures.total_cost))
        return groups[:limit]

    def outputs(self, limit: int | None, *, unrecognised: bool = False, source: str | None = None) -> Rows:
        """By tool, those with the most tokens first; or the unrecognised ones, those with the largest output first.

        The `source` of tool results in a request is "model", and that of what `ctxfold run` printed is "shell".
        """
        sums = [func.sum(_o[one]).cast(BigInteger).label(one) for one in ("outputs", "tokens_before", "tokens_after")]
        largest = func.max(_o.largest).label("largest")
        query = select(_o.source, _o.tool, *sums, largest).where(*self.selection.of(outputs))
        query = query.where(_o.filter.in_(_NO_FILTER)) if unrecognised else query
        query = query.where(_o.source == source) if source else query
        query = query.group_by(_o.source, _o.tool).order_by((largest if unrecognised else sums[1]).desc(), _o.tool)
        return self._connection.execute(query.limit(limit)).all()

    def drops(self, limit: int | None, conversation: str | None = None) -> Rows:
        """The latest drops in cache hits."""
        tests = [_c.cause > _written(""), *([_c.conversation == conversation] if conversation else [])]
        cost = (_c.drop_cost * self._rate_in(calls)).label("cost")
        return self._latest(limit, tests, _c.model, _c.cause, _c.lost_tokens, cost)

    def losses(self, limit: int | None) -> Rows:
        """The latest calls that lacked text which the model could not fetch."""
        return self._latest(limit, [_c.losses > _written(0)], _c.id.label("call"), _c.loss_tokens.label("tokens"))

    def comparison(self) -> "Comparison | None":
        """None if no selected call was made with a control group."""
        sums = self._cost(), *(func.sum(_t[name]) for name in ("calls", "started", "finished"))
        query = select(*sums).where(*self.selection.of(totals)).group_by(_t.name).having(func.sum(_t.calls) > 0)
        arms = [self._connection.execute(query.where(_t.kind == arm)).all() for arm in ("control", "treated")]
        if not any(arms):
            return None
        from ctxfold.cli.reports.comparison import Comparison  # numpy is slow to load

        return Comparison(*arms)

    def points(self, conversation: Group) -> list[Point]:
        """Its calls, as far as their rows have not expired. A retrieval round repeats the last size without ctxfold."""
        hit = _c.cache_read * 1.0 / func.nullif(_c.input, 0)
        query = select(_c.at, _c.tokens_before, _c.tokens_after - _c.projected_tokens, hit.cast(Double), _c.folds > 0)
        query = query.where(_c.conversation == conversation.name, _c.tenant == conversation.tenant, _c.calls > 0)
        rows = self._connection.execute(query.where(*self.selection.of(calls)).order_by(_c.at, _c.position))
        return [*accumulate(map(Point._make, rows), lambda last, one: one._replace(before=one.before or last.before))]

    def _latest(self, limit: int | None, tests: Iterable[ColumnElement[bool]], *columns: ColumnElement[Any]) -> Rows:
        """Oldest first."""
        query = select(_c.at, _c.tenant, _c.conversation, *columns).where(*tests, *self.selection.of(calls))
        return self._connection.execute(query.order_by(_c.at.desc()).limit(limit)).all()[::-1]

    def _costliest(self, kind: str, name: ColumnElement[str], limit: int) -> list[str]:
        query = select(name).where(_t.kind == kind, *self.selection.of(totals)).group_by(name, _t.tenant)
        return list(self._connection.scalars(query.order_by(self._cost().desc()).limit(limit)))

    def _cost(self) -> ColumnElement[float]:
        return func.sum((_t.cost + _t.estimated_cost + _t.summarizer_cost) * self._rate_in(totals))

    def _rate_in(self, table: Table) -> ColumnElement[float]:
        """The price that `_added` takes, for the database to work out."""
        if not self.is_money:
            return literal(1.0)
        c = table.c
        usual = case(self._rates, value=c.model, else_=0.0)
        return case(((c.priced >= 1) & c.model.not_in(self.own_prices), c.dollars / c.priced), else_=usual)

    def _parts(self, kind: str, name: Any, names: Sequence[str] = (), *, by_tenant: bool = False) -> list[_Part]:
        keys = name, _t.model, _t.asked_model, *([_t.tenant] if by_tenant else [])
        query = select(name, _t.tenant if by_tenant else literal(""), _t.model, _t.asked_model, *_SUMS).group_by(*keys)
        query = query.where(_t.kind == kind, *self.selection.of(totals), *([name.in_(names)] if names else []))
        rows: Rows = self._connection.execute(query).all()
        return [_Part._make([*row[:4], Figures(*row[4:])]) for row in rows if any(row[4:])]

    def _grouped(self, parts: Iterable[_Part]) -> list[Group]:
        by_name = defaultdict(list)
        for part in parts:
            by_name[part.name, part.tenant].append(part)
        groups = (Group(*key, self._added(own, self.is_money)) for key, own in by_name.items())
        return [group for group in groups if any(getattr(group.figures, name) for name in COUNTS)]

    def _added(self, parts: Iterable[_Part], in_money: bool) -> Figures:
        sums: dict[str, Any] = dict.fromkeys(NAMES, 0)
        for _, _, model, asked_model, figures in parts:
            is_recorded = figures.priced >= 1 and model not in self.own_prices
            paid = (figures.dollars / figures.priced if is_recorded else self._rates.get(model, 0)) if in_money else 1
            # Without ctxfold, a call would have gone to the model that it asked for.
            asked = paid if asked_model == model or not in_money else self._rates.get(asked_model, paid)
            for name, value in vars(figures).items():
                sums[name] += value * (asked if name == "baseline" else paid) if name in COSTS else value
        return Figures(**sums)


def charges(f: Figures) -> dict[str, float]:
    """What ctxfold itself cost. With folds and routing, that is the cache that they rewrite."""
    costs = f.fold_cost, f.routing_cost, f.retrieval_cost, f.summarizer_cost
    return dict(zip(("folds", "routing", "retrieval", "summarizer"), costs, strict=True))


def _usual_rate(model: str, parts: Iterable[_Part]) -> float | None:
    own = [part.figures for part in parts if part.model == model]
    if (priced := sum(figures.priced for figures in own)) >= 1:
        return sum(figures.dollars for figures in own) / priced
    listed = named(model).input_price
    return listed and listed * _PER_MILLION


def _midnight(day: str) -> float:
    return datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
