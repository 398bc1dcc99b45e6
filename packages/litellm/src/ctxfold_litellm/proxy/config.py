"""`callback_settings.ctxfold`, and which of its settings hold for a request."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from litellm.proxy._types import UserAPIKeyAuth
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ctxfold import Compressor, SettingsError
from ctxfold.dialects import Json
from ctxfold_litellm.proxy.caller import key_hash

_GROUPS = ("models", "teams", "keys")
# A key's owner can often edit its metadata, so nothing here may reach the machine, the store or another model.
_IN_METADATA = ("enabled", "tools", "budget", "preset", "observe", "protected_tools", "protected_paths")

_log = logging.getLogger("ctxfold")


class Options(BaseModel):
    """The settings that only the hook has."""

    model_config = ConfigDict(frozen=True)

    enabled: bool = True
    tools: bool = True
    max_rounds: int = Field(default=5, ge=1)
    timeout: float = Field(default=20, gt=0)


class Choice(NamedTuple):
    options: Options
    compressor: Compressor

    def changed(self, settings: Json) -> "Choice":
        own = {name: value for name, value in settings.items() if name in Options.model_fields}
        core = {name: value for name, value in settings.items() if name not in own and value is not None}
        try:
            options = Options(**self.options.model_dump() | own)
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise SettingsError(f"Bad ctxfold setting. {faults}") from None
        return Choice(options, self.compressor.with_settings(**core) if core else self.compressor)


class Config:
    def __init__(self, given: object, compressor: Compressor | None) -> None:
        settings = _table(given, "callback_settings.ctxfold")
        groups = {group: settings.pop(group, None) for group in _GROUPS}
        if compressor is None:
            compressor = Compressor(
                **{key: value for key, value in settings.items() if key not in Options.model_fields}
            )
        self._base = Choice(Options(), compressor).changed(settings)
        self._groups = {
            group: {str(name): self._checked(table, f"{group}.{name}") for name, table in _mapping(of, group).items()}
            for group, of in groups.items()
        }

    def choose(self, model: str, auth: UserAPIKeyAuth) -> Choice:
        """The key's settings win over the team's, and those over the model's."""
        models, teams, keys = self._groups.values()
        patterns = [name for name in models if name != model and fnmatchcase(model, name)]
        choice = self._base
        for table in filter(None, (models.get(name) for name in (*patterns, model))):
            choice = choice.changed(table)
        for metadata, own in (
            (auth.team_metadata, teams.get(auth.team_id or "")),
            (auth.metadata, keys.get(key_hash(auth)) or keys.get(auth.key_alias or "")),
        ):
            choice = _with_metadata(choice, (metadata or {}).get("ctxfold"))
            choice = choice.changed(own) if own else choice
        return choice

    def _checked(self, given: object, where: str) -> Json:
        settings = _table(given, where)
        try:
            if "store" in settings:
                raise SettingsError("Bad ctxfold setting. store: a proxy has one store, named at the top level")
            _ = self._base.changed(settings).compressor.memory
        except SettingsError as error:
            raise SettingsError(f"{error} (in {where})") from None
        return settings


def _with_metadata(choice: Choice, given: object) -> Choice:
    if given is None:
        return choice
    try:
        settings = _table(given, "metadata.ctxfold")
        if refused := settings.keys() - _IN_METADATA:
            _log.warning("ctxfold takes %s only from config.yaml, not from a key or team", ", ".join(sorted(refused)))
        return choice.changed({name: value for name, value in settings.items() if name not in refused})
    except SettingsError as error:
        _log.warning("ctxfold ignored the metadata of a key or team: %s", error)
        return choice


def _table(given: object, where: str) -> Json:
    return {str(name).strip().lower(): value for name, value in _mapping(given, where).items()}


def _mapping(given: object, where: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SettingsError(f"Bad ctxfold setting. {where}: needs names with values, not {given!r}")
    return given or {}
