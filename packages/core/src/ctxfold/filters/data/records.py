"""Choose which of many records to show: the ends, and those that stand out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ctxfold.filters.overflow import CAP
from ctxfold.filters.page import Page
from ctxfold.filters.signals import is_trouble, shape_of

_ORDINARY_FROM_SHELL, _ORDINARY_FROM_API = 100, 250  # records
_SMALL = 10_000  # characters
_FEW = 20
_HEAD, _TAIL = 3, 2
_CATEGORIES = 20
_STANDOUTS = 40
_RARE = 0.03
_COMMON = 0.2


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

    troubled: dict[tuple[str, str], list[int]] = defaultdict(list)
    unusual: list[list[int]] = []
    extreme: list[int] = []
    counts = {}
    for field, values in fields.items():
        filled = sum(map(len, values.values()))
        categorical = len(values) <= min(_CATEGORIES, filled // 3)
        for value, indexes in values.items():
            if is_trouble(value) or (is_trouble(field) and filled * 2 < total):
                troubled[field, shape_of(value)] += indexes
            if (filled <= total * _RARE or categorical) and len(indexes) <= max(total * _RARE, 1):
                unusual.append(indexes)
        if categorical and len(values) > 1 and max(map(len, values)) <= 200:
            counts[field] = dict(Counter({value: len(indexes) for value, indexes in values.items()}).most_common())
        elif not categorical:
            extreme += _extremes(values)

    errors = _in_turn([indexes[:1] if len(indexes) > total * _COMMON else indexes for indexes in troubled.values()])
    standouts = list(dict.fromkeys([*errors, *extreme, *_in_turn(unusual)]))
    indexes = sorted({*range(_HEAD), *range(total - _TAIL, total), *standouts[:_STANDOUTS]})
    note = f"a sample, {len(indexes)} of {total} records: the first, the last and some that stand out"
    if unseen := {index for found in troubled.values() for index in found}.difference(indexes):
        note += f"; {len(unseen)} more mention an error"
    return Sample(indexes, note, counts)


def _in_turn(kinds: list[list[int]]) -> list[int]:
    """One of every kind before a second of any."""
    return [
        index for turn in zip_longest(*(kind[:_STANDOUTS] for kind in kinds)) for index in turn if index is not None
    ]


def _extremes(values: Mapping[str, list[int]]) -> list[int]:
    try:
        return [values[pick(values, key=float)][0] for pick in (min, max)]
    except ValueError:
        return []
