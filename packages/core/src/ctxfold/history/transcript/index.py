"""What a conversation keeps from call to call, so that the work of a call follows its new messages."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from ctxfold.history.transcript.search import SearchIndex

_Item = TypeVar("_Item")
_Total = TypeVar("_Total")


class _Text(Protocol):
    @property
    def distinctive(self) -> set[str]: ...


class ConversationIndex:
    """Holds the view's sizes, its rendered texts and visible lines, the copies of files, and the search terms.

    A history with all of its steps inherits it. A fork or an edit starts a new one, and a fold restarts the totals.
    """

    def __init__(self, search: "SearchIndex | None" = None) -> None:
        self.search = search
        """Checks for itself that it still applies, so it can outlive an edit."""
        self._lines: tuple[set[_Text], set[str]] = set(), set()
        self._totals: dict[str, tuple[tuple[tuple[Any, ...], Any], ...]] = {}

    def total(
        self, name: str, items: Sequence[_Item], empty: _Total, add: Callable[[_Total, Sequence[_Item]], _Total]
    ) -> _Total:
        """Fold `add` over the items, going on from the last total of that name if they extend its items.

        `add` must return a new total and leave the old one as it is, since threads share it.
        """
        items = tuple(items)
        for known in (*self._totals.get(name, ()), ((), empty)):
            if items is known[0] or items[: len(known[0])] == known[0]:
                break
        counted, total = len(known[0]), known[1]
        if len(items) > counted:
            # The next call may have replaced or dropped the last item, or all of these.
            before_last = add(total, items[counted:-1]) if len(items) > counted + 1 else total
            total = add(before_last, items[-1:])
            self._totals[name] = (items, total), (items[:-1], before_last), known
        return total

    def lines_among(self, lines: Iterable[str], texts: Sequence[_Text]) -> set[str]:
        """Those of the lines that the texts in view hold, and perhaps some that only earlier views did."""
        if len(self._lines[0]) > 2 * len(texts):
            self._lines = set(), set()
        read, known = self._lines
        for text in [text for text in texts if text not in read]:
            known.update(text.distinctive)
            read.add(text)
        return known.intersection(lines)

    def adopt(self, name: str, items: tuple[object, ...], total: object) -> None:
        """Take a total that another process has worked out."""
        self._totals[name] = ((items, total),)
