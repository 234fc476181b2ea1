"""From a Python caller's source and settings to the run that the command line would make."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium
import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame

from rl.api.incumbents import CODE_KEY, GRID_KEY, grid_values, name_of
from rl.data.urls import is_url
from rl.envs.callback import CallbackEnv
from rl.envs.copying import maker_for
from rl.envs.registry import portable
from rl.envs.scenarios import KEYS as SCENARIO_KEYS
from rl.envs.scenarios import MOST_ENTRIES, Entry, described
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.logs.formats import frames
from rl.logs.formats.sheets import DATAFRAME
from rl.logs.settings import SETTINGS_OF_A_FRAME
from rl.logs.source import FrameLogs
from rl.planning.config.composing import Composer
from rl.planning.config.expanding import run_without_learning, single_run
from rl.planning.config.overrides import BY_ACTION
from rl.planning.config.runs import Held, Run
from rl.planning.config.sources import env_settings, literal
from rl.planning.config.targets import for_each_target
from rl.planning.config.workers import WORKERS
from rl.planning.suitability import check_evaluation_size, check_settings
from rl.rollouts.cluster import is_client

Source: TypeAlias = (
    IntoFrame
    | frames.Spooled
    | str
    | os.PathLike[str]
    | Callable[..., Any]
    | gymnasium.Env[Any, Any]
    | gymnasium.vector.VectorEnv[Any, Any, Any]
)

FUNCTIONS = ("env.cost", "env.reward", "env.features")  # the settings that may be functions
KWARGS = "env.kwargs"
# Dicts whose keys are the user's own names.
WHOLE = (*BY_ACTION, "env.max_cost", "budgets", *SCENARIO_KEYS)


def run_for(
    source: Source, settings: Mapping[str, Any] | None, conf: Path, learns: bool = True
) -> tuple[Run, Held]:
    """The run, whose config names the caller's objects, and a function that puts them back."""
    if not isinstance(settings := settings or {}, Mapping):
        raise InputError(
            f'The settings must be a dict, such as {{"env.horizon": 30}}, not {settings!r}.'
        )
    composer = Composer(conf)
    flat, alone = by_dotted_key(settings), {}
    if isinstance(source, pd.DataFrame):
        flat = source.attrs.get(SETTINGS_OF_A_FRAME, {}) | flat
    if isinstance(source, CallbackEnv):  # calling it makes another, as calling a class does
        source = InMemory.of(source, source.name)
    if _is_environment(source):
        if SCENARIO_KEYS[0] in flat:
            raise InputError(
                "env.scenarios holds the constructor's arguments, and this environment is already "
                "made. Give its class or a function that makes it, or use env.reset_options."
            )
        maker, is_copy = maker_for(source, [flat[key] for key in FUNCTIONS if key in flat])
        if flat.get("env.rebuild"):
            raise InputError(
                "env.rebuild builds an instance for each episode. Give the environment's class, or "
                "a function that makes one, in place of the object."
            )
        source = InMemory.of(maker, type(getattr(source, "unwrapped", source)).__name__)
        alone = {} if is_copy else {"env.copies": 1, "workers": 1}
    if is_url(source):
        from rl.logs.formats.databases import fetched  # SQLAlchemy is slow to import

        source = fetched(source, flat.pop("env.query", None))
    given, objects = _of_source(source, composer)
    values, arguments, held_code = given | {"learner": "auto"}, {}, None
    flat |= alone
    is_held = isinstance(flat.get(WORKERS), Executor) or is_client(flat.get(WORKERS))
    held_workers = flat.pop(WORKERS) if is_held else None
    for key, value in flat.items():
        if key in given:
            raise InputError(f"{key} follows from the source, so leave it out of the settings.")
        if key in FUNCTIONS and callable(value):
            objects[key.removeprefix("env.")] = value = InMemory.of(value)
        elif key in SCENARIO_KEYS:
            entries = objects[key.removeprefix("env.")] = _entries(key, value)
            value = [described(entry) for entry in entries]
        elif key == CODE_KEY and not isinstance(value, str | os.PathLike | None):
            held_code = value = InMemory.of(value, name_of(value))
        elif key.startswith(f"{KWARGS}.") and not isinstance(value, str | int | float | None):
            arguments[key.removeprefix(f"{KWARGS}.")] = value
        elif key.startswith(f"{GRID_KEY}."):
            value = grid_values(key, value)
        values[key] = _plain(value)
    held = partial(_with_objects, objects, arguments)
    run = single_run(values, composer, held) if learns else run_without_learning(values, composer)
    run, *others = for_each_target(replace(run, held_code=held_code, held_workers=held_workers))
    if others:
        raise InputError("This makes one run, so give one of variants.targets, or use brl run.")
    check_settings(run)
    check_evaluation_size([run])
    return run, held


def _is_environment(source: Any) -> bool:
    """Whether it is one that is already made, be it Gymnasium's or old Gym's."""
    if isinstance(source, type) or frames.is_frame(source):
        return False
    return hasattr(source, "step") and hasattr(source, "reset")


def _of_source(source: Source, composer: Composer) -> tuple[dict[str, Any], dict[str, Any]]:
    """A source's settings, and the objects that stand behind them."""
    if isinstance(source, frames.Spooled) or frames.is_frame(source):
        return {"env": "logs", "env.path": DATAFRAME}, {"frame": frames.held(source)}
    if isinstance(source, InMemory):
        return {"env": "gym", "env.id": str(source)}, {"id": source}
    if isinstance(source, str | os.PathLike):
        given = env_settings(text := os.fspath(source), composer.files("env"))
        # Worker processes would not know an id that the caller has just registered.
        spec = gymnasium.registry.get(text) if given["env"] == "gym" else None
        return given, {"id": InMemory.of(portable(spec), text)} if spec else {}
    if not callable(source):
        raise InputError(
            f"The source is a {type(source).__name__}. Give a table of pandas, Polars, Arrow or "
            "DuckDB, a path to logs, a database's URL, or a Gymnasium id, class or function that "
            "makes an environment."
        )
    return _of_source(InMemory.of(source), composer)


def by_dotted_key(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Sections may be nested dicts. An argument of the environment stays whole, even as a dict."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if (
            isinstance(value, Mapping)
            and key not in WHOLE
            and not str(key).startswith(f"{KWARGS}.")
        ):
            flat |= by_dotted_key({f"{key}.{name}": inner for name, inner in value.items()})
        else:
            flat[str(key)] = value
    return flat


def _entries(key: str, given: Any) -> tuple[Entry, ...]:
    """A list of scenarios, with the caller's objects in them. A table has one in each row."""
    if isinstance(given, pd.DataFrame):
        given = given.to_dict("records")
    if given is None:
        return ()
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    entries: list[Any] = list(islice(given, MOST_ENTRIES + 1)) if is_list else [None]
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError(
            f'{key} must be a list of dicts, as in [{{"year": 2019}}, {{"year": 2020}}].'
        )
    if not entries:
        raise InputError(f"{key} is empty. List some, or leave it out to fit the plain task.")
    if len(entries) > MOST_ENTRIES:
        raise InputError(f"{key} may have {MOST_ENTRIES:,} entries. List a random sample of them.")
    return tuple(map(dict, entries))


def _plain(value: Any) -> Any:
    """A value as the command line would give it. Any other object is known by its type."""
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, str | os.PathLike):
        return literal(str(os.fspath(value)))
    return value if isinstance(value, int | float | None) else f"<{type(value).__name__}>"


def _with_objects(objects: dict[str, Any], arguments: dict[str, Any], env: Any) -> Any:
    if "frame" in objects:
        if len(objects) > 1:
            raise InputError("With logs, add the cost or the features to the table as columns.")
        env = FrameLogs(**vars(env), **objects)
    elif objects or arguments:
        # A variant of the task may have changed an argument, which then keeps its new value.
        kept = {k: v for k, v in arguments.items() if env.kwargs.get(k) == _plain(v)}
        env = replace(env, **objects, kwargs=env.kwargs | kept)
    return env
