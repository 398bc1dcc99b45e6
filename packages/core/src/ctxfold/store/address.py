"""Where a store is, and how to say so without its password."""

from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ctxfold.errors import SettingsError

_PLACE = ("host", "hostaddr", "port", "dbname", "user", "service")
_STRAY_AT = "its URL holds a second @, which may be part of the password: write that as %40"


class Address:
    def __init__(self, store: str) -> None:
        self.url = _url(store)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.path = Path(self.url.database) if self.is_sqlite and self.url.database else None
        # With an @ too many, any piece of the password can be taken for the host or the database.
        self._is_garbled = not self.is_sqlite and self.url.password is not None and _has_stray_at(store)

    def __str__(self) -> str:
        if self.is_sqlite:
            return str(self.path or "memory")
        if self._is_garbled:
            return "postgresql://…"
        place = {name: value for name, value in self.url.query.items() if name in _PLACE}
        return self.url.set(drivername="postgresql", query=place).render_as_string()

    def cause_of(self, error: Exception) -> str:
        """The driver's first line, which can quote parts of the URL."""
        if self._is_garbled:
            return _STRAY_AT
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
        options = self.url.normalized_query
        secrets = [self.url.password, *(one for name in options if "pass" in name.lower() for one in options[name])]
        for secret in filter(None, secrets):
            cause = cause.replace(secret, "***").replace(quote(secret), "***")
        return cause


def _has_stray_at(store: str) -> bool:
    credentials, _, rest = store.partition("://")[2].partition(":")[2].partition("@")
    return "@" in rest or "password=" in credentials.lower()


def _url(store: str) -> URL:
    try:
        url = make_url("sqlite://" if store == "memory" else store)
    except (ArgumentError, ValueError):
        raise SettingsError("Bad ctxfold setting. store: not a valid database URL") from None
    if url.get_backend_name() == "sqlite":
        try:
            return url.set(database=str(Path(url.database).expanduser().absolute())) if url.database else url
        except RuntimeError:  # as in ~data/store.db for ~/data/store.db
            raise SettingsError(f"Bad ctxfold setting. store: {url.database} is in no user's home folder") from None
    if find_spec("psycopg") is None:
        raise SettingsError("Bad ctxfold setting. store: PostgreSQL needs the core's `postgres` extra")
    return url.set(drivername="postgresql+psycopg")
