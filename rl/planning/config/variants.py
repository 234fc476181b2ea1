"""Variants of one task, split into the sources and the targets of transfer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Annotated, Any

from annotated_types import Ge, Le

from rl.data import words
from rl.ops.seeds import derive, stream
from rl.types import Seed

MAX_VARIANTS = 200

Variant = dict[str, Any]  # values by dotted key under `env.`


@dataclass(frozen=True)
class Variants:
    """The variants are those listed, and each point of the grid with each random draw."""

    grid: dict[str, Any] = field(default_factory=dict)  # from a key to its values
    ranges: dict[str, Any] = field(default_factory=dict)  # from a key to [least, greatest]
    draws: Annotated[int, Ge(1), Le(MAX_VARIANTS)] = 5
    seed: Seed = 0
    sources: tuple[Variant, ...] = ()
    # Listed, or how many variants to hold out. With none, the target is the task as it is set.
    targets: Annotated[int, Ge(0)] | tuple[Variant, ...] = 0

    def __post_init__(self) -> None:
        for key, values in flattened(self.grid).items():
            if not isinstance(values, list) or not values:
                raise ValueError(f"grid.{key} must be a list of values, in brackets")
        for key, ends in flattened(self.ranges).items():
            numbers = isinstance(ends, list) and all(type(end) in (int, float) for end in ends)
            if not (numbers and len(ends) == 2 and ends[0] <= ends[1]):
                raise ValueError(f"ranges.{key} must be [least, greatest]")
        count = prod(map(len, flattened(self.grid).values())) * (self.draws if self.ranges else 1)
        if count + len(self.sources) > MAX_VARIANTS:
            raise ValueError(f"it may have up to {MAX_VARIANTS} variants")
        if self.targets and not self.split()[0]:
            raise ValueError("it has targets but no source. Set variants.grid, ranges or sources")

    def split(self) -> tuple[list[Variant], list[Variant]]:
        """The sources and the targets."""
        variants = list({label(variant): variant for variant in self._variants()}.values())
        if isinstance(self.targets, tuple):
            return variants, [flattened(target) for target in self.targets]
        held_out = sorted(variants, key=lambda m: derive(self.seed, label(m)))[: self.targets]
        return [variant for variant in variants if variant not in held_out], held_out

    def _variants(self) -> Iterator[Variant]:
        grid, ranges = flattened(self.grid), flattened(self.ranges)
        draws = range(self.draws if ranges else 1)
        for values, draw in product(product(*grid.values()), draws) if grid or ranges else ():
            # A stream for each, so that more draws or keys leave the earlier ones as they were.
            drawn = {k: stream(self.seed, k, draw).uniform(*ends) for k, ends in ranges.items()}
            yield dict(zip(grid, values, strict=True)) | {
                key: float(f"{value:.4g}") for key, value in drawn.items()
            }
        yield from map(flattened, self.sources)


def label(variant: Variant) -> str:
    return " ".join(f"{key}={words.show(value)}" for key, value in variant.items()) or "unchanged"


def flattened(values: Mapping[str, Any]) -> Variant:
    return {key.removeprefix("env."): value for key, value in words.flattened(values).items()}
