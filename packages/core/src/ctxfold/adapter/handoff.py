"""What one of a host's events leaves for a later one, which may never come.

Frameworks split a model call over callbacks that share no object. What is left here is bounded, and belongs to the
process: a host must still work, if less well, when it finds nothing.
"""

import threading
import weakref
from collections.abc import Hashable
from typing import TypeVar

from cachetools import LRUCache

_Value = TypeVar("_Value")

_left: LRUCache[tuple[type, Hashable], object] = LRUCache(5_000)
_attached: dict[tuple[type, Hashable], object] = {}
_lock = threading.Lock()


def leave(key: Hashable, value: object, *, owner: object = None) -> None:
    """Values of different classes do not share keys. One with an `owner` lasts exactly as long as that does."""
    place = type(value), key
    if owner is None:
        with _lock:
            _left[place] = value
    else:
        _attached[place] = value
        weakref.finalize(owner, _attached.pop, place, None)


def claim(key: Hashable, value: object) -> bool:
    """Leave a value unless the key has one."""
    with _lock:
        return _left.setdefault((type(value), key), value) is value


def find(kind: type[_Value], key: Hashable) -> _Value | None:
    with _lock:
        found = _attached.get((kind, key)) or _left.get((kind, key))
    return found if isinstance(found, kind) else None


def take(kind: type[_Value], key: Hashable) -> _Value | None:
    """Find a value that has no owner, and remove it."""
    with _lock:
        found = _left.pop((kind, key), None)
    return found if isinstance(found, kind) else None
