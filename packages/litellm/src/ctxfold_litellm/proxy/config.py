"""`callback_settings.ctxfold`, and which of its settings hold for a request."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ctxfold import Compressor, SettingsError
from ctxfold.adapter import Json
from ctxfold_litellm.proxy.caller import key_hash
from ctxfold_litellm.proxy.internals import Auth

_GROUPS = ("models", "teams", "keys")
# A key's owner can often edit its metadata, so nothing here may reach the machine, the store or another model.
_Lockable = Literal["enabled", "tools", "budget", "preset", "observe", "protected_tools", "protected_paths"]
_IN_METADATA = {*get_args(_Lockable), "locked"}

_log = logging.getLogger("ctxfold")


def _names(given: object) -> object:
    listed = given.split(",") if isinstance(given, str) else given or []
    return [str(name).strip().lower() for name in listed] if isinstance(listed, list | frozenset) else given


class Options(BaseModel):
    """The settings that only the hook has."""

    model_config = ConfigDict(frozen=True)

    enabled: bool = True
    tools: bool = True
    max_rounds: int = Field(default=5, ge=1)
    timeout: float = Field(default=20, gt=0)
    locked: Annotated[frozenset[_Lockable], BeforeValidator(_names)] = frozenset()
    """Settings that neither metadata nor a request can change. Locks only ever add up."""


class Configuration(NamedTuple):
    options: Options
    compressor: Compressor

    def changed(self, settings: Json) -> "Configuration":
        own = {name: value for name, value in settings.items() if name in Options.model_fields}
        core = {name: value for name, value in settings.items() if name not in own and value is not None}
        try:
            options = Options(**dict(self.options) | own)
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise SettingsError(f"Bad ctxfold setting. {faults}") from None
        options = options.model_copy(update={"locked": options.locked | self.options.locked})
        return Configuration(options, self.compressor.with_settings(**core) if core else self.compressor)


class Config:
    def __init__(self, given: object, compressor: Compressor | None) -> None:
        settings = _table(given, "callback_settings.ctxfold")
        groups = {group: settings.pop(group, None) for group in _GROUPS}
        if compressor is None:
            compressor = Compressor(
                **{key: value for key, value in settings.items() if key not in Options.model_fields}
            )
        self.base = Configuration(Options(), compressor).changed(settings)
        self._groups = {
            group: {str(name): self._checked(table, f"{group}.{name}") for name, table in _mapping(of, group).items()}
            for group, of in groups.items()
        }

    def choose(self, model: str, auth: Auth) -> Configuration:
        """The key's settings win over the team's, and those over the model's."""
        models, teams, keys = self._groups.values()
        patterns = [name for name in models if name != model and fnmatchcase(model, name)]
        team, key = teams.get(auth.team_id or ""), keys.get(key_hash(auth)) or keys.get(auth.key_alias or "")
        # The operator's locks come first, so that a team's or key's entry binds the metadata that it is read after.
        locks = [{"locked": table["locked"]} for table in (team, key) if table and "locked" in table]
        choice = self.base
        for table in filter(None, (*(models.get(name) for name in (*patterns, model)), *locks)):
            choice = choice.changed(table)
        for metadata, own in ((auth.team_metadata, team), (auth.metadata, key)):
            choice = _with_metadata(choice, (metadata or {}).get("ctxfold"))
            choice = choice.changed(own) if own else choice
        return choice

    def _checked(self, given: object, where: str) -> Json:
        settings = _table(given, where)
        try:
            if "store" in settings:
                raise SettingsError("Bad ctxfold setting. store: a proxy has one store, named at the top level")
            _ = self.base.changed(settings).compressor.memory
        except SettingsError as error:
            raise SettingsError(f"{error} (in {where})") from None
        return settings


def _with_metadata(choice: Configuration, given: object) -> Configuration:
    if given is None:
        return choice
    try:
        settings = _table(given, "metadata.ctxfold")
        if refused := settings.keys() - _IN_METADATA:
            _log.warning("ctxfold takes %s only from config.yaml, not from a key or team", ", ".join(sorted(refused)))
        allowed = _IN_METADATA - choice.options.locked
        return choice.changed({name: value for name, value in settings.items() if name in allowed})
    except SettingsError as error:
        _log.warning("ctxfold ignored the metadata of a key or team: %s", error)
        return choice


def _table(given: object, where: str) -> Json:
    return {str(name).strip().lower(): value for name, value in _mapping(given, where).items()}


def _mapping(given: object, where: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SettingsError(f"Bad ctxfold setting. {where}: needs names with values, not {given!r}")
    return given or {}
