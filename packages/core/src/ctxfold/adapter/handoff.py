"""What one of a host's events leaves for a later one, which may never come.

Frameworks split a model call over callbacks that share no object. What is left here is bounded, and belongs to the
process: a host must still work, if less well, when it finds nothing.
"""

import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import TypeVar

from ctxfold.caches import Cache
from ctxfold.forks import Lock

_Value = TypeVar("_Value")

_MOST = 5_000

_left: defaultdict[type, OrderedDict[Hashable, object]] = defaultdict(OrderedDict)
_cached: Cache[tuple[type, Hashable], object] = Cache()
_lock = Lock()


def leave(key: Hashable, value: object, *, owner: object = None, most: int = _MOST) -> None:
    """For what cannot be made again. Each class of value has keys of its own, and keeps the `most` that were left last.

    A value with an `owner` lasts exactly as long as that does.
    """
    with _lock:
        shelf = _left[type(value)]
        shelf[key] = value
        shelf.move_to_end(key)
        if owner is not None:
            weakref.finalize(owner, shelf.pop, key, None)
        elif len(shelf) > most:
            shelf.popitem(last=False)


def cache(key: Hashable, value: object) -> None:
    """Leave a value that may be large, such as a turn. It goes when it is idle, or the process's caches are full."""
    _cached.put((type(value), key), value)


def claim(key: Hashable, value: object) -> bool:
    """Leave a value unless the key has one."""
    with _lock:
        if find(type(value), key) is None:
            leave(key, value)
        return find(type(value), key) is value


def find(kind: type[_Value], key: Hashable) -> _Value | None:
    found = _left[kind].get(key) or _cached.get((kind, key))
    return found if isinstance(found, kind) else None


def take(kind: type[_Value], key: Hashable) -> _Value | None:
    """Find a value, and remove it."""
    with _lock:
        found = _left[kind].pop(key, None) or _cached.pop((kind, key))
    return found if isinstance(found, kind) else None
