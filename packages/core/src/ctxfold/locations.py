"""Where settings and data live. `ctxfold run` imports it, so it loads nothing heavy."""

from pathlib import Path

import platformdirs

FILE_NAME = "ctxfold.toml"


def settings_file() -> Path | None:
    """The nearest `ctxfold.toml` from the working folder up, else the one in the user's config folder."""
    folders = (Path.cwd(), *Path.cwd().parents, platformdirs.user_config_path("ctxfold"))
    return next((file for folder in folders if (file := folder / FILE_NAME).is_file()), None)


def data_folder() -> Path:
    return platformdirs.user_data_path("ctxfold")


def default_store() -> str:
    return f"sqlite:///{data_folder() / 'store.db'}"
