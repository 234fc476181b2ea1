"""What a search is asked to do: its own settings, the fixed ones, and the space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from rl.data.words import show
from rl.errors import InputError
from rl.planning.config.composing import GROUPS, Composer, read_yaml
from rl.planning.config.expanding import check_keys, listed_values, sweep_of
from rl.planning.config.overrides import key_and_text, values_of
from rl.planning.config.validation import build
from rl.search.dimensions import Dimension, dimension
from rl.types import TASK_KEYS, Seed

NOT_SEARCHED = ("experiment", "name", "trial", "objective", "solved", "budgets")


@dataclass(frozen=True)
class Search:
    sampler: Literal["random", "tpe", "evolution"] = "tpe"  # typed as search=
    trials: Annotated[int, Ge(1), Le(2000)] = 20
    wave: Annotated[int, Ge(1), Le(500)] = 4  # trials that run side by side
    seed: Seed = 0
    space: str = "auto"
    prune: bool = True
    fresh_seeds: Annotated[int, Ge(1), Le(100)] = 3


@dataclass(frozen=True)
class Request:
    search: Search
    fixed: dict[str, Any]
    seeds: list[int]
    dimensions: list[Dimension]
    context: dict[str, Any]  # what a dimension's condition sees, before anything is drawn

    @property
    def start(self) -> dict[str, Any]:
        """What would run without the search. It needs a task and a learner, so takes the first."""
        needed = (d for d in self.dimensions if d.kind == "choice" and not d.when)
        return self.fixed | {
            d.key: d.values[0] for d in needed if d.key in GROUPS or d.key.startswith(TASK_KEYS)
        }


@dataclass(frozen=True)
class _Conditional:
    values: Any
    when: dict[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Space:
    space: dict[str, Any]
    learners: tuple[str, ...] = ()


def read_request(overrides: Sequence[str], composer: Composer) -> Request:
    typed = dict(map(key_and_text, overrides))
    own = {
        key.partition(".")[2] or "sampler": _only(key, typed.pop(key))
        for key in list(typed)
        if key.partition(".")[0] == "search"
    }
    search = build(Search, own, "search")
    experiment = _only("experiment", typed["experiment"]) if "experiment" in typed else None
    written = sweep_of(experiment, composer) | typed
    config, _ = composer.compose({"experiment": experiment} if experiment else {})
    seeds = listed_values("seed", written.pop("seed", config.get("seed", 0)))
    every = [dimension(key, each) for key, each in written.items()]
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
    return Request(search, fixed, seeds, dimensions, files | fixed)


def _only(key: str, text: str) -> Any:
    value, *more = values_of(key, text)
    if more:
        raise InputError(f"A search takes one value of {key}, not {text}.")
    return value


def _spaces(name: str, learners: Sequence[str], composer: Composer) -> Iterator[Dimension]:
    """Those of the file that is named, or else of each file that lists one of these learners."""
    by_learner = name in ("auto", "shipped")
    paths = list(composer.files("space").values()) * by_learner
    if not by_learner and name != "none":
        paths = [Path(name) if name.endswith((".yaml", ".yml")) else composer.file("space", name)]
    for path in paths:
        try:
            content = build(_Space, read_yaml(path))
            if by_learner and not set(learners) & set(content.learners):
                continue
            whose = {"learner": list(content.learners)} if content.learners else {}
            for key, written in content.space.items():
                entry = build(
                    _Conditional, written if isinstance(written, dict) else {"values": written}, key
                )
                when = {other: list(map(show, some)) for other, some in entry.when.items()}
                yield dimension(key, entry.values, whose | when)
        except InputError as error:
            raise InputError(f"In the search space {path}: {error}") from None
