"""The originals of shell output. Not through a `Compressor`, which would load the engine and any embedding model.

Where a sandbox keeps a command from writing the store, they go to a spare folder among the temporary files.
"""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from ctxfold.errors import CtxfoldError, StoreError
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.originals import REF, Originals, ref_of

_DAY = 86_400


def keep(text: str) -> str:
    """Store a text and return its reference."""
    settings = Settings.load()
    originals = Originals(_database(settings), Scope())
    try:
        return originals.keep(text, settings.clock())
    except StoreError:
        with suppress(OSError):
            if folder := _spare_folder(making=True):
                expire_spares(settings.retention_days)
                draft = folder / f"draft.{os.getpid()}"
                draft.write_bytes(text.encode(errors="surrogatepass"))
                return draft.replace(folder / ref_of(text)).name
        raise


def original(ref: str) -> str:
    if REF.fullmatch(ref) and (folder := _spare_folder()):
        with suppress(FileNotFoundError):
            return (folder / ref).read_bytes().decode(errors="surrogatepass")
    database = _database(Settings.load())
    text = Originals(database, Scope()).get(ref) if not database.path or database.path.exists() else None
    if text is None:
        advice = "Do not retry: run the command with `ctxfold run --raw --`."
        raise CtxfoldError(f"{ref} is not in the store {database.address}. {advice}")
    return text


def expire_spares(days: float) -> int:
    """Returns how many went."""
    folder, gone = _spare_folder(), 0
    for file in folder.iterdir() if folder else ():
        with suppress(FileNotFoundError):
            if file.stat().st_mtime <= time.time() - days * _DAY:
                file.unlink()
                gone += 1
    return gone


def _database(settings: Settings) -> Database:
    if settings.store == "memory":
        raise StoreError('with store="memory" no original outlasts its process')
    return Database(settings.store)


def _spare_folder(*, making: bool = False) -> Path | None:
    """None unless it is there and private: anyone could have made a folder or link of that name in a shared /tmp."""
    if os.name != "posix":
        return None
    # Not `tempfile.gettempdir`, which falls back on the working folder.
    folder = Path(os.getenv("TMPDIR") or "/tmp") / f"ctxfold-{os.getuid()}"
    if making:
        folder.mkdir(mode=0o700, exist_ok=True)
    if not os.path.lexists(folder):
        return None
    found = folder.lstat()
    return folder if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077 else None
