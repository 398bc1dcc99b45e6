"""A mapping that forgets its oldest entries, for what one event leaves for a later one that may never come."""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.RLock()
        self._entries: dict[Hashable, _Value] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> _Value | None:
        return self._entries.get(key)

    def pop(self, key: Hashable) -> _Value | None:
        with self._lock:
            return self._entries.pop(key, None)

    def put(self, key: Hashable, value: _Value) -> None:
        with self._lock:
            self._entries.pop(key, None)
            self._entries[key] = value
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]

    def claim(self, key: Hashable, value: _Value) -> bool:
        """Put a value unless the key has one."""
        with self._lock:
            if key in self._entries:
                return False
            self.put(key, value)
            return True
