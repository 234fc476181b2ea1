"""What a search is asked to do: its settings, the run's fixed ones, and the space."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from rl.lab.search.dimensions import Dimension
from rl.types import Seed


@dataclass(frozen=True)
class Search:
    """The settings under `search.`."""

    sampler: Literal["random", "tpe", "evolution"] = "tpe"  # typed as search=
    trials: Annotated[int, Ge(1), Le(2000)] = 20
    wave: Annotated[int, Ge(1), Le(500)] = 4  # trials that run side by side
    seed: Seed = 0
    space: str = "auto"
    prune: bool = True
    fresh_seeds: Annotated[int, Ge(1), Le(100)] = 3


@dataclass(frozen=True)
class Request:
    """One search. Its dicts are of settings, by dotted key."""

    search: Search
    fixed: dict[str, Any]
    seeds: list[int]
    dimensions: list[Dimension]
    context: dict[str, Any]  # what a dimension's condition sees, before anything is drawn
    start: dict[str, Any]  # what would run without the search
