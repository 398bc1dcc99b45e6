"""A command's settings. With `--config`, they are read from a LiteLLM proxy's file, without loading LiteLLM."""

import os
from contextlib import chdir
from pathlib import Path
from typing import Any

from ctxfold.errors import SettingsError
from ctxfold.locations import store_named_in
from ctxfold.settings import Settings

_VARIABLE = "os.environ/"
_HOOKS_OWN = ("enabled", "tools", "max_rounds", "timeout", "locked", "models", "teams", "keys")


def settings_for(file: Path | None, **arguments: Any) -> Settings:
    """The usual settings, or those of a proxy that was started in the file's folder, with `arguments` on top."""
    if file is None:
        return Settings.load(**arguments)
    config = _read(file)
    for included in config.get("include") or ():
        config |= _read(file.parent / str(included))
    if "ctxfold" not in str([config.get("litellm_settings"), config.get("callback_settings")]):
        raise SettingsError(f"--config: {file} has no ctxfold callback. Is it the proxy's config.yaml?")
    variables = {**os.environ, **_table(config, "environment_variables", file)}
    table = _table(_table(config, "callback_settings", file), "ctxfold", file)
    written = {name.strip().lower(): value for name, value in table.items() if value is not None}
    if variables.get("CTXFOLD_STORE"):
        written.setdefault("store", variables["CTXFOLD_STORE"])
    given = {name: value for name, value in arguments.items() if value is not None}
    wanted = {name: value for name, value in written.items() if name not in (*_HOOKS_OWN, *given)}
    with chdir(file.parent):
        settings = Settings.load(**_resolved(wanted, variables, file))
    return settings.replace(**{"store": store_named_in(file.absolute(), settings.store), **given})


def _read(file: Path) -> dict[str, Any]:
    import yaml

    try:
        config = yaml.safe_load(file.read_bytes())
    except OSError as error:
        raise SettingsError(f"--config: cannot read {file}: {error.strerror}") from None
    except yaml.YAMLError as error:  # its own message quotes the line, which can hold a password
        line = f" (line {mark.line + 1})" if (mark := getattr(error, "problem_mark", None)) else ""
        raise SettingsError(f"--config: {file} is not valid YAML{line}") from None
    if not isinstance(config, dict):
        raise SettingsError(f"--config: {file} is not a LiteLLM proxy's config.yaml")
    return config


def _table(holder: dict[str, Any], name: str, file: Path) -> dict[str, Any]:
    table = holder.get(name) or {}
    if not isinstance(table, dict):
        raise SettingsError(f"--config: in {file}, `{name}` needs names with values")
    return {str(key): value for key, value in table.items()}


def _resolved(value: Any, variables: dict[str, Any], file: Path) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(inner, variables, file) for key, inner in value.items()}
    if isinstance(value, list):
        return [_resolved(inner, variables, file) for inner in value]
    if not (isinstance(value, str) and value.startswith(_VARIABLE)):
        return value
    name = value.removeprefix(_VARIABLE)
    if not variables.get(name):
        raise SettingsError(f"--config: {file} takes a setting from the variable {name}, which is not set here")
    return _resolved(variables[name], {**os.environ, name: ""}, file)
