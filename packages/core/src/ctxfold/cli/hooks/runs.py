"""Records shell output without opening the store, whose libraries take longer to load than most commands run.

Each output is a line in a small file beside the store. The reporting commands move those lines into the ledger,
and so does a background process once a day, which also expires old data.
"""

import glob
import json
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ctxfold.history.actions.shell.parser import Command

if TYPE_CHECKING:
    from ctxfold.store import Database

_CHARACTERS_PER_TOKEN = 4  # the tokenizer is slow to load too
_DAY = 86_400
_LARGEST_SPOOL = 2**20
_PROGRAM = re.compile(r"[\w.+-]{1,40}", re.A)


def record(command: str | None, filter: str | None, before: str, after: str) -> None:
    """Never raises: a command's output matters more than its statistics."""
    with suppress(Exception):
        store = _configured_store().strip()
        if store.removeprefix("sqlite:///").lower() in ("", "memory", ":memory:"):
            return
        spool = _spool(store)
        sizes = [-(-len(text) // _CHARACTERS_PER_TOKEN) for text in (before, after)]
        spool.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(spool, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.dumps([time.time(), _program(command), filter or "", *sizes]).encode() + b"\n")
            is_full = file.tell() > _LARGEST_SPOOL
            file.seek(0)
            first = _parsed(file.readline())
        if is_full or first is None or time.time() - first[0] > _DAY:
            from subprocess import DEVNULL, Popen

            _set_aside(spool)
            # -P, or a module in the command's working folder could stand in for one of ours.
            prune = [sys.executable, "-P", "-m", "ctxfold.cli", "prune"]
            Popen(prune, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)


def waiting(store: str) -> list[Path]:
    """The files whose lines are not in the ledger yet. New lines go to a new one from now on."""
    spool = _spool(store)
    with suppress(OSError):
        _set_aside(spool)
    return list(spool.parent.glob(f"{glob.escape(spool.name)}.*"))


def collect(database: "Database", files: list[Path]) -> None:
    """Move the waiting lines into the ledger."""
    from ctxfold.store import Scope
    from ctxfold.store.ledger import Ledger

    for file in files:
        with database.transaction() as connection:
            ledger = Ledger(connection)
            with suppress(FileNotFoundError):
                for run in filter(None, map(_parsed, file.read_bytes().splitlines())):
                    ledger.add_output(Scope(), run[0], "shell", *run[1:])
            ledger.close()
            try:
                file.unlink()
            except FileNotFoundError:  # another process has counted it
                connection.rollback()


def _parsed(line: bytes) -> tuple[float, str, str, int, int] | None:
    """None for a line that a full disk cut short."""
    try:
        at, program, filter, before, after = json.loads(line)
        return float(at), str(program), str(filter), int(before), int(after)
    except (TypeError, ValueError):
        return None


def _program(command: str | None) -> str:
    """Only the program's name is kept, since arguments can hold secrets."""
    found = Command(command or "").printing
    name = found[-1][0].program if found else ""
    return name if _PROGRAM.fullmatch(name) else "(unknown)"


def _configured_store() -> str:
    if store := os.environ.get("CTXFOLD_STORE"):
        return store
    from ctxfold.locations import default_store, settings_file, store_named_in

    if file := settings_file():
        import tomllib

        for key, value in tomllib.loads(file.read_text(encoding="utf-8-sig")).items():
            if key.lower() == "store":
                return store_named_in(file, str(value))
    return default_store()


def _spool(store: str) -> Path:
    store = store.removeprefix("sqlite:///")
    if "://" not in store:
        return Path(f"{store.partition('?')[0]}-runs").expanduser()
    import hashlib

    from ctxfold.locations import data_folder

    return data_folder() / f"{hashlib.sha256(store.encode()).hexdigest()[:16]}-runs"


def _set_aside(spool: Path) -> None:
    spool.rename(f"{spool}.{os.urandom(6).hex()}")
