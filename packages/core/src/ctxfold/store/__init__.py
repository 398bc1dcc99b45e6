"""What ctxfold keeps between calls, in SQLite or PostgreSQL."""

from ctxfold.store.database import Database, Scope

__all__ = ["Database", "Scope"]
