"""Closeness in meaning between a query and stored texts. A text gets its vector the first time that one is needed."""

import logging
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from ctxfold.caches import Cache
from ctxfold.errors import StoreError
from ctxfold.memory.embedders import Embedder, Vectors, embedder_for
from ctxfold.memory.notebook import Notebook
from ctxfold.store.learnt import LearntStore
from ctxfold.store.notes import Notes

_BATCH = 64
_READ_BATCH = 5_000

_log = logging.getLogger("ctxfold")


class Texts(NamedTuple):
    """A shelf of notes, or one user's statements."""

    key: Hashable
    revision: object
    opened: Callable[[], AbstractContextManager[Notes | LearntStore]]


class _Loaded(NamedTuple):
    revision: object
    """None while some texts have no vector yet."""
    numbers: NDArray[np.int64]
    vectors: Vectors


_kept: Cache[Hashable, _Loaded] = Cache()


def closest(
    notebook: Notebook, sources: Sequence[Texts], query: str, limit: int, also: Collection[int] = ()
) -> dict[int, float]:
    """By number, for the nearest texts and for `also`. Empty if the embedder fails: words alone then decide."""
    try:
        embedder = embedder_for(notebook.settings, download=False)
        loaded = [_loaded(notebook, embedder, texts) for texts in sources]
        vector = embedder.query(query.encode(errors="replace").decode())
        closeness = np.concatenate([embedder.closeness(found.vectors, vector) for found in loaded])
    except StoreError:
        raise
    except Exception as error:  # the embedder is the user's code
        _log.warning("ctxfold searched memory by its words alone, because the embedder failed: %r", error)
        return {}
    numbers = np.concatenate([found.numbers for found in loaded])
    kept = np.isin(numbers, list(also))
    kept[np.argsort(-closeness, kind="stable")[:limit]] = True
    return dict(zip(numbers[kept].tolist(), closeness[kept].tolist(), strict=True))


def _loaded(notebook: Notebook, embedder: Embedder, texts: Texts) -> _Loaded:
    """Only vectors that this process lacks are read. A request makes one batch of those that the store lacks too."""
    key = (ref(notebook.database), texts.key, embedder.model)
    old = _kept.get(key) or _Loaded(None, np.empty(0, np.int64), embedder.unrelated[:0])
    if old.revision == texts.revision:
        return old
    new: dict[int, bytes] = {}
    with texts.opened() as store:
        current = store.numbers()
        absent = sorted(current.difference(old.numbers.tolist()), reverse=True)
        for at in range(0, len(absent), _READ_BATCH):
            new |= store.read_vectors(embedder.model, absent[at : at + _READ_BATCH])
    missing = [number for number in absent if number not in new]
    due = missing[:_BATCH] if notebook.urgent else missing
    for at in range(0, len(due), _BATCH):
        new |= _embedded(embedder, texts, due[at : at + _BATCH])
    kept = np.isin(old.numbers, list(current))
    numbers = np.concatenate([old.numbers[kept], np.fromiter(new, np.int64)])
    added = np.frombuffer(b"".join(new.values()), "<f4").reshape(-1, old.vectors.shape[1])
    loaded = _Loaded(texts.revision if due == missing else None, numbers, np.concatenate([old.vectors[kept], added]))
    return _kept.put(key, loaded, loaded.vectors.nbytes + numbers.nbytes)


def _embedded(embedder: Embedder, texts: Texts, numbers: list[int]) -> dict[int, bytes]:
    with texts.opened() as store:
        found = store.texts(numbers)
    if not found:
        return {}
    vectors = embedder.texts(list(found.values())).astype("<f4")  # slow, so outside a transaction
    made = {number: vector.tobytes() for number, vector in zip(found, vectors, strict=True)}
    with texts.opened() as store:
        store.write_vectors(embedder.model, made)
    return made
