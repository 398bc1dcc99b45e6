"""A fault of ours never stops a call. The first one is logged, and named in the report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ctxfold.errors import StoreError

_log = logging.getLogger("ctxfold")


class Faults:
    def __init__(self) -> None:
        self.first: str | None = None

    @contextmanager
    def survived(self, kind: type[Exception] = Exception) -> Iterator[None]:
        try:
            yield
        except kind as error:
            if self.first is None:
                expected = isinstance(error, StoreError)
                # Any other error's message could quote the prompt, which a report must not hold.
                self.first = str(error) if expected else type(error).__name__
                _log.warning("ctxfold carried on after a fault: %s", self.first, exc_info=not expected)
