"""The originals of shell output. Not through a `Compressor`, which would load the engine and any embedding model."""

from ctxfold.errors import StoreError
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.originals import Originals


def keep(text: str) -> str:
    """Store a text and return its reference."""
    settings = Settings.load()
    return _originals(settings).keep(text, settings.clock())


def original(ref: str) -> str | None:
    return _originals(Settings.load()).get(ref)


def _originals(settings: Settings) -> Originals:
    if settings.store == "memory":
        raise StoreError('with store="memory" no original outlasts its process')
    return Originals(Database(settings.store), Scope())
