"""What `ctxfold doctor` checks."""

import difflib
import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.requirements import Requirement
from sqlalchemy import false

from ctxfold.cli.commands.config import settings_for
from ctxfold.errors import CtxfoldError
from ctxfold.locations import FILE_NAME, default_store, settings_file
from ctxfold.memory.embedders import embedder_for
from ctxfold.providers import models
from ctxfold.settings import Settings
from ctxfold.store import Database
from ctxfold.store.migrations import applied
from ctxfold.store.retention import chores
from ctxfold.text import tokens

_PREFIX = "CTXFOLD_"
_ADAPTERS = {"langchain": "langchain-core", "llamaindex": "llama-index-core", "litellm": "litellm"}


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warn", "FAIL", "-"]
    found: str
    remedy: str = ""


def run_all(store: str | None, config: Path | None) -> Iterator[Check]:
    file = config or settings_file()
    try:
        settings = settings_for(config, store=store)
    except CtxfoldError as error:
        where = f"{file or FILE_NAME} or its {_PREFIX}* variable"
        yield Check("settings", "FAIL", str(error), f"correct it in {where}")
        yield Check("store", "-", "not checked, since the settings name it")
    else:
        mode = ", observe mode: requests go out unchanged" if settings.observe else ""
        source = file or f"no {FILE_NAME}"
        yield Check("settings", "ok", f"budget {settings.budget:,}, preset {settings.preset}{mode} ({source})")
        yield from _routing(settings)
        yield _store(settings, is_named=bool(store))
        yield from _embedder(settings)
    yield from _misspelt_variables()
    yield _tokenizer()
    yield from (_adapter(name, framework) for name, framework in _ADAPTERS.items())


def _misspelt_variables() -> Iterator[Check]:
    known = [f"{_PREFIX}{name.upper()}" for name in Settings.model_fields]
    for name in sorted(os.environ):
        stem = name.upper().partition("__")[0]
        if stem.startswith(_PREFIX) and stem not in known:
            for meant in difflib.get_close_matches(stem, known, n=1, cutoff=0.85):
                yield Check("settings", "warn", f"{name} is no setting, and is ignored", f"rename it to {meant}")


def _routing(settings: Settings) -> Iterator[Check]:
    priced = {name.lower() for name, _ in settings.model_prices}
    routed = settings.routing.models if settings.routing else ()
    if unpriced := [name for name in routed if name.lower() not in priced and not models.named(name).input_price]:
        found = "without prices, `ctxfold stats` cannot show what a cheaper model saves"
        yield Check("routing", "warn", found, f"add {', '.join(unpriced)} to model_prices")


def _store(settings: Settings, is_named: bool) -> Check:
    try:
        database = Database(settings.store)
    except CtxfoldError as error:
        return Check("store", "FAIL", str(error), f"correct the URL, or {_install('core[postgres]')}")
    if database.is_sqlite and not database.path:
        found = "in memory: it keeps no ledger, and a restart loses references and notes"
        return Check("store", "warn", found, 'set store = "sqlite:///PATH"')
    try:
        if not database.exists():
            return _absent_store(database, is_named, is_default=settings.store == default_store())
        with database.transaction() as connection:
            version = max(applied(connection))
            connection.execute(chores.delete().where(false()))  # fails where we may only read
    except CtxfoldError as error:
        if database.path:
            remedy = f"make {database.path} and its folder writable; if it is damaged, move it away or set `store`"
        else:
            remedy = "start the server, and check the URL and the role's right to create tables"
        return Check("store", "FAIL", str(error), "upgrade ctxfold" if "newer" in str(error) else remedy)
    found = f"{database.address}, schema {version}, expiry after {settings.retention_days:g} idle days"
    return Check("store", "ok", found)


def _absent_store(database: Database, is_named: bool, is_default: bool) -> Check:
    found = f"there is no store at {database.address} yet"
    if database.path:
        folder = next(folder for folder in database.path.parents if folder.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            return Check("store", "FAIL", f"{found}, and none can be made", f"make {folder} a writable folder")
    if is_default:
        return Check("store", "ok", f"{found}; the first call makes it")
    status: Literal["warn", "FAIL"] = "FAIL" if is_named and database.path else "warn"
    return Check("store", status, found, "check where it should be; if that is right, the first call makes it")


def _embedder(settings: Settings) -> Iterator[Check]:
    if settings.embedder is None:
        return
    try:
        yield Check("embedder", "ok", embedder_for(settings, download=False).model)
    except CtxfoldError as error:
        yield Check("embedder", "FAIL", str(error), "do as that says, or unset `embedder` to search by keywords")


def _tokenizer() -> Check:
    if tokens.is_exact():
        return Check("tokenizer", "ok", "exact counts (o200k_base)")
    remedy = (
        "set TIKTOKEN_CACHE_DIR to a folder, and with a network run once: "
        "python -c \"import tiktoken; tiktoken.get_encoding('o200k_base')\""
    )
    return Check("tokenizer", "warn", "no vocabulary, so counts are estimates", remedy)


def _adapter(name: str, framework: str) -> Check:
    """By its metadata: importing a framework takes seconds, and can reach the network."""
    package = f"ctxfold-{name}"
    version, host = _version(package), _version(framework)
    if version is None:
        if host:
            return Check(name, "warn", f"{framework} {host} is installed, but not its adapter", _install(name))
        return Check(name, "-", "not installed")
    for needed in map(Requirement, metadata.requires(package) or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            found = _version(needed.name)
            if found is None or not needed.specifier.contains(found, prereleases=True):
                wanted = f"{needed.name}{needed.specifier}"
                problem = f"{package} {version} needs {wanted}, and found {found or 'none'}"
                return Check(
                    name, "FAIL", problem, _install("core") if needed.name == "ctxfold" else f"pip install '{wanted}'"
                )
    return Check(name, "ok", f"{package} {version} with {framework} {host}")


def _install(folder: str) -> str:
    """By path: the packages are not on PyPI, where their names could be anybody's."""
    return f"in a clone of ctxfold, run pip install './packages/{folder}'"


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
