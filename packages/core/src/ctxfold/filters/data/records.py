"""Choose which of many records to show: the ends, and those that stand out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ctxfold.filters.overflow import CAP
from ctxfold.filters.page import Page
from ctxfold.filters.signals import is_trouble, shape_of

_ORDINARY_FROM_SHELL, _ORDINARY_FROM_API = 100, 250  # records
_SMALL = 10_000  # characters
_FEW = 20
_HEAD, _TAIL = 3, 2
_CATEGORIES = 40
_STANDOUTS = 40
_RARE = 0.03


@dataclass(frozen=True)
class Sample:
    indexes: list[int]
    note: str
    counts: dict[str, dict[str, int]]
    """For each field with few values, how often each occurs in all the records."""


def needs_sampling(page: Page, records: int, size: int) -> bool:
    """A result of ordinary size keeps every record, since the agent needs the ids."""
    ordinary = _ORDINARY_FROM_SHELL if page.intent.shell else _ORDINARY_FROM_API
    return not page.lossless and ((records > ordinary and size > _SMALL) or (records > _FEW and size > CAP))


def sample(records: Sequence[Mapping[str, str]]) -> Sample:
    """Records are flat, with their values as text and without the empty ones."""
    total = len(records)
    fields: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, record in enumerate(records):
        for field, value in record.items():
            fields[field][value].append(index)

    troubled: dict[tuple[str, str], int] = {}
    unusual: list[int] = []
    extreme: list[int] = []
    counts = {}
    for field, values in fields.items():
        filled = sum(map(len, values.values()))
        categorical = len(values) <= min(_CATEGORIES, filled // 3)
        for value, indexes in values.items():
            if is_trouble(value) or (is_trouble(field) and filled * 2 < total):
                troubled.setdefault((field, shape_of(value)), indexes[0])
            if (filled <= total * _RARE or categorical) and len(indexes) <= max(total * _RARE, 1):
                unusual += indexes[:3]
        if categorical and len(values) > 1 and max(map(len, values)) <= 200:
            counts[field] = dict(Counter({value: len(indexes) for value, indexes in values.items()}).most_common())
        elif not categorical:
            extreme += _extremes(values)

    standouts = list(dict.fromkeys([*troubled.values(), *unusual, *extreme]))
    indexes = sorted({*range(_HEAD), *range(total - _TAIL, total), *standouts[:_STANDOUTS]})
    note = f"a sample, {len(indexes)} of {total} records: the first, the last and some that stand out"
    return Sample(indexes, note, counts)


def _extremes(values: Mapping[str, list[int]]) -> list[int]:
    try:
        return [values[pick(values, key=float)][0] for pick in (min, max)]
    except ValueError:
        return []
