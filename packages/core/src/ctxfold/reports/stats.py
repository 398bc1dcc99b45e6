"""Reads the ledger's running totals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, case, func, literal, select

from ctxfold.store.figures import COSTS, COUNTS, NAMES, Figures
from ctxfold.store.ledger import calls, outputs, totals

Grouping = Literal["day", "tenant", "model", "conversation", "task", "cause"]

_t, _o, _c = totals.c, outputs.c, calls.c
_DAY = 86_400
_PER_MILLION = 1e-6
_MOST_NAMES_PER_QUERY = 1_000
_NO_FILTER = ("", "plain", "overflow")  # any output can lose its colours, or be cut for its length


@dataclass(frozen=True)
class StatsQuery:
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
    """Set for conversations and tasks, whose names are a tenant's own."""
    figures: Figures


class Outputs(NamedTuple):
    source: str
    """Tool results in a request are "model"; what `ctxfold run` printed is "shell"."""
    tool: str
    outputs: int
    tokens_before: int
    tokens_after: int
    largest: int


class Drop(NamedTuple):
    at: float
    tenant: str
    conversation: str
    model: str
    cause: str
    lost_tokens: int
    cost: float


class Point(NamedTuple):
    """One call of a conversation."""

    at: float | None
    before: int
    after: int
    cache_hit: float | None
    fold: bool


class Stats:
    """Costs are money if every selected model has a price, and uncached input tokens if not."""

    def __init__(self, connection: Connection, selection: StatsQuery, model_prices: Mapping[str, float]) -> None:
        self._connection = connection
        self._selection = selection
        self._whole = "user" if selection.user else "all"
        self._days = self._sums(self._whole, _t.day)
        models = {model for row in self._days for model in row[1:3]}
        prices = {name.lower(): price for name, price in model_prices.items()}
        self.models = sorted(models)
        self.unpriced = [model for model in self.models if model.lower() not in prices]
        self.is_money = bool(models) and not self.unpriced
        self._rates = {model: prices[model.lower()] * _PER_MILLION for model in models} if self.is_money else {}
        self.total = self._added(row[1:] for row in self._days)

    def groups(self, by: Grouping, limit: int | None) -> list[Group]:
        """The latest days in order; of anything else, the costliest first."""
        if by == "day":
            return sorted(self._grouped(self._days, 1))[-(limit or 0) :]
        if by == "model":
            groups = self._grouped([(row[1], *row[1:]) for row in self._days], 1)
        elif by == "tenant":
            groups = self._grouped(self._sums(self._whole, _t.tenant), 1)
        elif by == "cause":
            groups = self._grouped(self._sums(by, _t.name), 1)
        else:
            among = [_t.name.in_(self._costliest(by, limit))] if limit and limit <= _MOST_NAMES_PER_QUERY else []
            groups = self._grouped(self._sums(by, _t.name, _t.tenant, where=among), 2)
        groups.sort(key=lambda group: -(group.figures.drop_cost if by == "cause" else group.figures.total_cost))
        return groups[:limit]

    def outputs(self, limit: int | None, *, unrecognised: bool = False, source: str | None = None) -> list[Outputs]:
        """By tool, those with the most tokens first; or the unrecognised ones, those with the largest output first."""
        before, largest = func.sum(_o.tokens_before), func.max(_o.largest)
        query = (
            select(_o.source, _o.tool, func.sum(_o.outputs), before, func.sum(_o.tokens_after), largest)
            .where(*self._selection.of(outputs))
            .where(*([_o.filter.in_(_NO_FILTER)] if unrecognised else []))
            .where(*([_o.source == source] if source else []))
            .group_by(_o.source, _o.tool)
            .order_by((largest if unrecognised else before).desc(), _o.tool)
        )
        return [Outputs(row[0], row[1], *map(int, row[2:])) for row in self._connection.execute(query.limit(limit))]

    def drops(self, limit: int | None, conversation: str | None = None) -> list[Drop]:
        """The latest drops in cache hits, oldest first."""
        query = select(_c.at, _c.tenant, _c.conversation, _c.model, _c.cause, _c.lost_tokens, _c.drop_cost)
        # Written out, because an index on part of a table serves no query with a bound value.
        query = query.where(_c.cause > literal("", literal_execute=True), *self._selection.of(calls))
        query = query.where(_c.conversation == conversation) if conversation else query
        rows = self._connection.execute(query.order_by(_c.at.desc()).limit(limit)).all()
        return [Drop._make([*row[:-1], row[-1] * self._rate(row.model)]) for row in reversed(rows)]

    def points(self, conversation: Group) -> list[Point]:
        """A conversation's calls, as far as their rows have not expired."""
        query = select(calls).where(
            _c.conversation == conversation.name,
            _c.tenant == conversation.tenant,
            _c.calls > _c.retrievals,
            *self._selection.of(calls),
        )
        return [
            Point(
                row.at,
                row.tokens_before,
                row.tokens_after - row.projected_tokens,
                row.cache_read / row.input if row.input else None,
                bool(row.folds),
            )
            for row in self._connection.execute(query.order_by(_c.at, _c.position))
        ]

    def conversation(self, name: str) -> list[Group]:
        return self._grouped(self._sums("conversation", _t.name, _t.tenant, where=[_t.name == name]), 2)

    def _costliest(self, kind: str, limit: int) -> list[str]:
        cost = _t.cost + _t.estimated_cost + _t.summarizer_cost
        if self._rates:
            cost *= case(self._rates, value=_t.model, else_=0.0)
        query = select(_t.name).where(_t.kind == kind, *self._selection.of(totals)).group_by(_t.name, _t.tenant)
        return list(self._connection.scalars(query.order_by(func.sum(cost).desc()).limit(limit)))

    def _sums(self, kind: str, *labels: Any, where: Iterable[Any] = ()) -> list[tuple[Any, ...]]:
        """Rows of the labels, the two models, and the figures."""
        keys = (*labels, _t.model, _t.asked_model)
        query = select(*keys, *(func.sum(_t[name]) for name in NAMES)).group_by(*keys)
        query = query.where(_t.kind == kind, *self._selection.of(totals), *where)
        return [tuple(row) for row in self._connection.execute(query)]

    def _grouped(self, rows: Iterable[tuple[Any, ...]], labels: int) -> list[Group]:
        parts = defaultdict(list)
        for row in rows:
            parts[row[0], row[1] if labels > 1 else ""].append(row[labels:])
        groups = (Group(name, tenant, self._added(rows)) for (name, tenant), rows in parts.items())
        return [group for group in groups if any(getattr(group.figures, name) for name in COUNTS)]

    def _added(self, rows: Iterable[tuple[Any, ...]]) -> Figures:
        sums: dict[str, Any] = dict.fromkeys(NAMES, 0)
        for model, asked_model, *values in rows:
            for name, value in zip(NAMES, values, strict=True):
                # Without ctxfold, a call would have gone to the model that it asked for.
                rate = self._rate(asked_model if name == "baseline" else model)
                sums[name] += float(value) * rate if name in COSTS else int(value)
        return Figures(**sums)

    def _rate(self, model: str) -> float:
        return self._rates.get(model, 0) if self.is_money else 1


def _midnight(day: str) -> float:
    return datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
