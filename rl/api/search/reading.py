"""Reading a search's request from the command line, its experiment and the files of spaces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, RangeSweep

from rl.data.words import show
from rl.errors import InputError
from rl.lab.search.dimensions import Dimension, Kind
from rl.lab.search.request import Request, Search
from rl.planning.config.composing import GROUPS, Composer, read_yaml
from rl.planning.config.expanding import check_keys, listed_values, sweep_of
from rl.planning.config.overrides import key_and_text, sweep_in, values_of
from rl.planning.config.validation import build
from rl.types import TASK_KEYS

NOT_SEARCHED = ("experiment", "name", "trial", "objective", "solved", "budgets")


@dataclass(frozen=True)
class _Conditional:
    values: Any
    when: dict[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Space:
    space: dict[str, Any]
    learners: tuple[str, ...] = ()


def read_request(overrides: Sequence[str], composer: Composer) -> Request:
    """The search that these words of the command line ask for."""
    typed = dict(map(key_and_text, overrides))
    of_search = {
        key.partition(".")[2] or "sampler": _only(key, typed.pop(key))
        for key in list(typed)
        if key.partition(".")[0] == "search"
    }
    search = build(Search, of_search, "search")
    experiment = _only("experiment", typed["experiment"]) if "experiment" in typed else None
    written = sweep_of(experiment, composer) | typed
    config, _ = composer.compose({"experiment": experiment} if experiment else {})
    seeds = listed_values("seed", written.pop("seed", config.get("seed", 0)))
    every = [_dimension(key, each) for key, each in written.items()]
    fixed = {"name": config.get("name") or "search"}
    fixed |= {d.key: d.values[0] for d in every if len(d.values) == 1}
    dimensions = sorted((d for d in every if len(d.values) > 1), key=lambda d: d.key not in GROUPS)
    if stray := [d.key for d in dimensions if d.key in NOT_SEARCHED]:
        raise InputError(f"{stray[0]} cannot be searched. Give it one value.")
    check_keys({d.key: list(d.values[: None if d.key in GROUPS else 1]) for d in every}, composer)

    _, files = composer.compose({key: value for key, value in fixed.items() if key in GROUPS})
    learners = next((d.values for d in every if d.key == "learner"), [files["learner"]])
    if search.space != "auto" or all(d.key == "learner" for d in dimensions):
        dimensions += [d for d in _spaces(search.space, learners, composer) if d.key not in written]
    if not dimensions:
        raise InputError(
            "There is nothing to search. Give a setting a choice, a range or an interval, such "
            "as 'learner.learning_rate=tag(log,interval(1e-4,1e-2))'."
        )
    return Request(search, fixed, seeds, dimensions, files | fixed, fixed | _start(dimensions))


def _start(dimensions: list[Dimension]) -> dict[str, Any]:
    """A run without the search still needs a task and a learner, so it takes the first of each."""
    choices = (each for each in dimensions if each.kind == "choice" and not each.when)
    needed = (each for each in choices if each.key in GROUPS or each.key.startswith(TASK_KEYS))
    return {each.key: each.values[0] for each in needed}


def _dimension(key: str, written: Any, when: dict[str, list[str]] | None = None) -> Dimension:
    """`written` is a text in Hydra's grammar or, from a file, a list or one value."""
    sweep = sweep_in(key, written) if isinstance(written, str) else None
    tags = sweep.tags if sweep else set()
    kind: Kind
    values: list[Any]
    if isinstance(sweep, IntervalSweep):
        kind = "interval"
        values = [sweep.start, sweep.end]
        if not (values[0] < values[1] and isfinite(values[1] - values[0])):
            raise InputError(f"{key}={written} must run from a number to a greater one.")
    else:
        kind = "range" if isinstance(sweep, RangeSweep) else "choice"
        values = listed_values(key, written)
    if tags - {"log"} or not values:
        raise InputError(f"{key}={written} needs values, and the only tag is log.")
    if tags and (kind == "choice" or min(values) <= 0):
        raise InputError(f"{key}={written}: the log tag needs a range or an interval above 0.")
    return Dimension(key, tuple(values), kind, bool(tags), when or {})


def _only(key: str, text: str) -> Any:
    value, *more = values_of(key, text)
    if more:
        raise InputError(f"A search takes one value of {key}, not {text}.")
    return value


def _spaces(name: str, learners: Sequence[str], composer: Composer) -> Iterator[Dimension]:
    """Those of the file that is named, or else of each file that lists one of these learners."""
    by_learner = name in ("auto", "shipped")
    if by_learner:
        paths = list(composer.files("space").values())
    elif name == "none":
        paths = []
    else:
        paths = [Path(name) if name.endswith((".yaml", ".yml")) else composer.file("space", name)]
    for path in paths:
        try:
            content = build(_Space, read_yaml(path))
            if by_learner and not set(learners) & set(content.learners):
                continue
            whose = {"learner": list(content.learners)} if content.learners else {}
            for key, written in content.space.items():
                given = written if isinstance(written, dict) else {"values": written}
                entry = build(_Conditional, given, key)
                when = {other: list(map(show, some)) for other, some in entry.when.items()}
                yield _dimension(key, entry.values, whose | when)
        except InputError as error:
            raise InputError(f"In the search space {path}: {error}") from None
