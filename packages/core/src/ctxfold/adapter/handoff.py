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

_MOST = 5_000

_left: dict[type, LRUCache[Hashable, object]] = {}
_attached: dict[tuple[type, Hashable], object] = {}
_lock = threading.Lock()


def leave(key: Hashable, value: object, *, owner: object = None, most: int = _MOST) -> None:
    """Each class of value has keys of its own, and keeps the `most` that were last used; its first value sets that.

    A value with an `owner` lasts exactly as long as that does.
    """
    if owner is None:
        with _lock:
            _shelf(type(value), most)[key] = value
    else:
        _attached[type(value), key] = value
        weakref.finalize(owner, _attached.pop, (type(value), key), None)


def claim(key: Hashable, value: object) -> bool:
    """Leave a value unless the key has one."""
    with _lock:
        return _shelf(type(value), _MOST).setdefault(key, value) is value


def find(kind: type[_Value], key: Hashable) -> _Value | None:
    with _lock:
        found = _attached.get((kind, key)) or (_left[kind].get(key) if kind in _left else None)
    return found if isinstance(found, kind) else None


def take(kind: type[_Value], key: Hashable) -> _Value | None:
    """Find a value that has no owner, and remove it."""
    with _lock:
        found = _left[kind].pop(key, None) if kind in _left else None
    return found if isinstance(found, kind) else None


def _shelf(kind: type, most: int) -> LRUCache[Hashable, object]:
    if kind not in _left:
        _left[kind] = LRUCache(most)
    return _left[kind]
