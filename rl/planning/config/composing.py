"""Composing the files in conf/ with Hydra, with the user's own folder first."""

import os
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl.data.words import flattened
from rl.errors import InputError, suggestion
from rl.planning.locations import BUILT_IN_CONF

# From the key that a user types to Hydra's name for that config group.
GROUPS = {
    "experiment": "experiment",
    "env": "env",
    "learner": "learner",
    "collect.learner": "learner@collect.learner",
}
BY_PATH = "file_by_path"  # Hydra's name for a choice that lies outside the config folders
SUFFIXES = (".yaml", ".yml")


class UserFolderFirst(SearchPathPlugin):
    """Without this, a user's file silently loses to a built-in one of the same name."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder and self.folder.is_dir():
            search_path.prepend("user", f"file://{self.folder.resolve()}")


def prefer(folder: Path | None) -> None:
    UserFolderFirst.folder = folder
    Plugins.instance().register(UserFolderFirst)


@dataclass(frozen=True)
class ConfigFiles:
    """A folder's config files. Two are equal if their files are, wherever the folders lie."""

    folder: Path = field(compare=False)
    contents: frozenset[tuple[Path, bytes]]

    @classmethod
    def inside(cls, folder: Path) -> "ConfigFiles":
        """The files as they are now. A folder that does not exist has none."""
        found = chain(folder.glob("*.yaml"), folder.glob("*/**/*.yaml"))
        readable = (file for file in found if file.is_file() and os.access(file, os.R_OK))
        contents = frozenset((file.relative_to(folder), file.read_bytes()) for file in readable)
        return cls(folder, contents)


class Composer:
    def __init__(self, user_folder: Path) -> None:
        self._folders = user_folder, BUILT_IN_CONF
        self._composed: dict[object, tuple[dict[str, Any], dict[str, str]]] = {}

    def compose(self, choices: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """The config, not yet interpolated, and the file chosen in every group."""
        asked = tuple((key, str(name)) for key, name in sorted(choices.items()))
        if asked not in self._composed:
            overrides = [f"{GROUPS[key]}='{self._option(key, name)}'" for key, name in asked]
            if any(BY_PATH in each for each in overrides):
                config, chosen = _compose(overrides, self._folders[0])
            else:
                config, chosen = deepcopy(_composed_once(tuple(overrides), self._users_files))
            for key in (key for key, name in chosen.items() if str(name).startswith(BY_PATH)):
                is_class, name = key != "experiment", choices[key]
                chosen[key] = name if is_class else Path(name).stem
            self._composed[asked] = config, chosen
        return self._composed[asked]

    def files(self, group: str) -> dict[str, Path]:
        """A group's files by name. The user's own hide the built-in ones."""
        paths = (f for folder in self._folders[::-1] for f in folder.glob(f"{group}/*.yaml"))
        return dict(sorted({path.stem: path for path in paths}.items()))

    def file(self, group: str, name: str) -> Path:
        if name not in (options := self.files(group)):
            hint = suggestion(name, options)
            raise InputError(
                f"There is no {group} '{name}'.{hint} The choices: {', '.join(options)}."
            )
        return options[name]

    def users_keys(self, experiment: str) -> list[str]:
        """The keys that an experiment changes, if its file is the user's own."""
        by_path = experiment.endswith(SUFFIXES)
        path = Path(experiment) if by_path else self.file("experiment", experiment)
        if path.resolve().is_relative_to(BUILT_IN_CONF):
            return []
        usual = flattened(self.compose({})[0])
        return [key for key, value in flattened(read_yaml(path)).items() if value != usual.get(key)]

    @cached_property
    def _users_files(self) -> ConfigFiles:
        return ConfigFiles.inside(self._folders[0])

    def _option(self, key: str, name: str) -> str:
        if key == "experiment" and name.endswith(SUFFIXES):
            ConfigStore.instance().store(BY_PATH, read_yaml(Path(name)), key, "_global_")
            return BY_PATH
        if key.endswith("learner") and ":" in name:  # a class, which then needs no file
            ConfigStore.instance().store(BY_PATH + key, {"_target_": name}, "learner")
            return BY_PATH + key
        return self.file(key.rpartition(".")[2], name).stem


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = OmegaConf.to_container(OmegaConf.load(path.expanduser()))
    except (OSError, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must map keys to values.")
    return {str(key): value for key, value in content.items()}


@lru_cache(1024)
def _composed_once(
    overrides: tuple[str, ...], users_files: ConfigFiles
) -> tuple[dict[str, Any], dict[str, str]]:
    """Composing takes 0.1 s, and only the user's files can change between one fit and the next."""
    return _compose(list(overrides), users_files.folder)


def _compose(
    overrides: list[str], user_folder: Path | None
) -> tuple[dict[str, Any], dict[str, str]]:
    # A program that calls rl.fit may have a Hydra of its own, which must be left as it was.
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    prefer(user_folder)
    try:
        with initialize_config_dir(str(BUILT_IN_CONF), version_base="1.3"):
            config = compose("config", overrides, return_hydra_config=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        reason = " ".join(str(error).partition("\n\n")[0].split())
        raise InputError(f"Cannot read the config files: {reason}") from None
    finally:
        GlobalHydra.instance().hydra, UserFolderFirst.folder = theirs, None
    chosen = {key: config.hydra.runtime.choices.get(group) for key, group in GROUPS.items()}
    sections = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    plain: Any = OmegaConf.to_container(sections)
    return plain, chosen


def apply(config: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """A copy of a composed config with values set and interpolations resolved."""
    try:
        node = OmegaConf.create(config)
        for key, value in values.items():
            OmegaConf.update(node, key, value, merge=True)
        resolved: Any = OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    except (OmegaConfBaseException, ValueError, TypeError) as error:
        key = getattr(error, "full_key", None) or "the settings"
        raise InputError(f"Cannot resolve {key}: {str(error).splitlines()[0]}.") from None
    return resolved
