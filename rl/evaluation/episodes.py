"""Playing a strategy on fresh episodes, and keeping only each episode's totals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from time import monotonic
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from rl.data.checkpoints import Checkpoints
from rl.data.risk import Risk
from rl.data.transitions import Transitions
from rl.nets.autoencoder import Autoencoder
from rl.policy.checks import check_max_cost
from rl.policy.families.base import Family
from rl.policy.players import Strategy
from rl.policy.runner import Runner
from rl.policy.totals import check_never_negative
from rl.progress import Progress
from rl.types import Array

SECONDS_WORTH_A_CHECKPOINT = 0.05

Predictor = Callable[[Transitions], Array]  # it gives a row for each episode


@dataclass(frozen=True)
class Evaluate:
    episodes: Annotated[int, Ge(2), Le(1_000_000)] = 1000  # per budget
    label: str | None = None  # a key of `info`; hidden states are then recorded with it
    recorded_steps: Annotated[int, Ge(1), Le(1000)] = 30  # from each episode's start


@dataclass(frozen=True)
class EpisodeEvaluator:
    runner: Runner
    gamma: float
    gamma_c: float
    checkpoints: Checkpoints
    progress: Progress
    risk: Risk | None = None

    def measure(
        self,
        name: str,
        strategy: Strategy,
        episodes: int,
        seed: int,
        max_steps: float = inf,
        autoencoder: Autoencoder | None = None,
        predictor: Predictor | None = None,
    ) -> dict[str, Array]:
        """The columns of `episode_totals`, for as many episodes as `max_steps` allows.

        A run that took time is kept as checkpoint `name`.
        """
        if saved := self.checkpoints.load(name):
            self.progress.skip(episodes)
            return saved
        began = monotonic()
        digest = partial(
            episode_totals, self.gamma, self.gamma_c, self.risk, autoencoder, predictor
        )
        chunks = self.runner.play(strategy, episodes, seed, digest, self.progress, max_steps)
        totals = {key: np.concatenate([chunk[key] for chunk in chunks]) for key in chunks[0]}
        if monotonic() - began > SECONDS_WORTH_A_CHECKPOINT:
            self.checkpoints.save(name, totals)
        return totals


def episode_totals(
    gamma: float,
    gamma_c: float,
    risk: Risk | None,
    autoencoder: Autoencoder | None,
    predictor: Predictor | None,
    batch: Transitions,
) -> dict[str, Array]:
    """`reward` and `cost` are discounted: they are what is maximised and what a budget bounds."""
    totals = {
        "reward": batch.totals(batch.reward, gamma),
        "cost": batch.totals(batch.cost, gamma_c),
        "reward_undiscounted": batch.totals(batch.reward),
        "cost_undiscounted": batch.totals(batch.cost),
        "steps": np.bincount(batch.episode),
    }
    if risk:
        check_never_negative(batch.cost)
        check_max_cost(batch.task, total := totals["cost"])
        totals |= {"total_cost": total, "cost": risk.of(total), "cost_undiscounted": risk.of(total)}
    if autoencoder:
        totals["unfamiliar_steps"] = batch.totals(autoencoder.unfamiliar(batch))
    if predictor:
        totals["predicted"] = predictor(batch)
    if predictor and not (actions := batch.task.actions).continuous:
        totals["action_counts"] = np.bincount(batch.action, minlength=len(actions))[None]  # one row
    return dict(sorted(totals.items()))


def predictions(family: Family, setting: int, batch: Transitions) -> Array:
    """The reward and the costs that a setting expects as each begins, or NaN."""
    first = np.flatnonzero(batch.step == 0)
    if not family.predicts_cost:
        return np.full((len(first), 1 + family.task.cost_count), np.nan)
    family, knob = family.narrowed(np.full(len(first), family.knobs[setting]))
    return family.expected(batch.observation[first], 0, batch.allowed[first], knob)
