"""Totals over a view's entries that cost only as much as the entries added since the last call."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Total = TypeVar("_Total")


class IncrementalTotals:
    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def total(
        self, name: str, items: Sequence[_Item], empty: _Total, add: Callable[[_Total, Sequence[_Item]], _Total]
    ) -> _Total:
        """`add` must return a new total and leave the old one as it is, since threads share it."""
        items = tuple(items)
        counted, known = self._known.get(name, ((), empty))
        if items[: len(counted)] != counted:
            counted, known = (), empty
        total: _Total = add(known, items[len(counted) :]) if len(items) > len(counted) else known
        self._known[name] = items, total
        return total
