"""Where settings and data live. `ctxfold run` imports it, so it loads nothing heavy."""

from pathlib import Path

import platformdirs

from ctxfold.errors import SettingsError

FILE_NAME = "ctxfold.toml"


def settings_file() -> Path | None:
    """The nearest `ctxfold.toml` from the working folder up, else the one in the user's config folder."""
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise SettingsError(f"Cannot look for {FILE_NAME}: the working folder no longer exists") from None
    folders = (here, *here.parents, platformdirs.user_config_path("ctxfold"))
    return next((file for folder in folders if (file := folder / FILE_NAME).is_file()), None)


def data_folder() -> Path:
    return platformdirs.user_data_path("ctxfold")


def default_store() -> str:
    return f"sqlite:///{data_folder() / 'store.db'}"


def store_named_in(file: Path, store: str) -> str:
    """A relative SQLite path starts at the settings file, so that every working folder below it has the same store."""
    store = store.strip()
    path = store.removeprefix("sqlite:///")
    if "://" in path or path.startswith("~") or path.lower() in ("", "memory", ":memory:"):
        return store
    return f"{store.removesuffix(path)}{file.parent / path}"
