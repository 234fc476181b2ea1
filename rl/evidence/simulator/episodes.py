"""Playing a strategy on fresh episodes, and keeping only each episode's totals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from time import monotonic
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from rl.data.context import Context
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.evidence.limits import derived_totals
from rl.families.base import Family, Situation
from rl.families.predictions import expected_totals, predicts_cost
from rl.models.autoencoder import Autoencoder
from rl.progress import Progress
from rl.rollouts.players import Strategy
from rl.rollouts.runner import Runner
from rl.types import Array

SECONDS_WORTH_A_CHECKPOINT = 0.05
USUAL_EPISODES, USUAL_STEPS = (200, 1000), 30_000  # for each budget of an evaluation

PLAYED = "reward", "cost", "steps"
Predictor = Callable[[Transitions], Array]  # it gives a row for each episode


@dataclass(frozen=True)
class Evaluate:
    episodes: Annotated[int, Ge(2), Le(1_000_000)] | None = None  # per budget; see `episodes_for`
    label: str | None = None  # a key of `info`; hidden states are then recorded with it
    recorded_steps: Annotated[int, Ge(1), Le(1000)] = 30  # from each episode's start

    def episodes_for(self, horizon: float | None, batched: bool) -> int:
        """By default fewer where they are long, since these episodes tighten no bound."""
        usual = USUAL_EPISODES[1] if batched or not horizon else USUAL_STEPS / horizon
        return self.episodes or int(np.clip(usual, *USUAL_EPISODES))


@dataclass(frozen=True)
class EpisodeEvaluator:
    runner: Runner
    task: Task  # the policy's
    context: Context
    progress: Progress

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
        if saved := self.context.checkpoints.load(name):
            self.progress.skip(episodes)
            return saved
        began = monotonic()
        failures_before = self.runner.failures
        digest = partial(episode_totals, self.context.discounts, self.task, autoencoder, predictor)
        chunks = self.runner.play(strategy, episodes, seed, digest, self.progress, max_steps)
        totals = {key: np.concatenate([chunk[key] for chunk in chunks]) for key in chunks[0]}
        if failures := self.runner.failures - failures_before:
            totals["failures"] = np.array([failures])  # one row
        if monotonic() - began > SECONDS_WORTH_A_CHECKPOINT:
            self.context.checkpoints.save(name, totals)
        return totals


def episode_totals(
    discounts: tuple[float, float],
    task: Task,
    autoencoder: Autoencoder | None,
    predictor: Predictor | None,
    batch: Transitions,
) -> dict[str, Array]:
    """Each episode's totals. `reward` and `cost` are what is maximised and what a budget bounds."""
    totals = {
        "reward": batch.totals(batch.reward, discounts[0]),
        "cost": batch.totals(batch.cost, discounts[1]),
        "reward_undiscounted": batch.totals(batch.reward),
        "cost_undiscounted": batch.totals(batch.cost),
        "steps": np.bincount(batch.episode),
    }
    totals = derived_totals(task, batch, totals)
    if task.continuing:
        totals["cut_after"] = np.where(batch.ended[batch.last], np.inf, totals["steps"])
    if autoencoder:
        totals["unfamiliar_steps"] = batch.totals(autoencoder.unfamiliar(batch))
    if predictor:
        totals["predicted"] = predictor(batch)
    if predictor and not task.risk:
        totals["dearest_step"] = batch.cost.max(axis=0)[None]  # one row
    if predictor and not (actions := batch.task.actions).continuous:
        totals["action_counts"] = np.bincount(batch.action, minlength=len(actions))[None]  # one row
    return dict(sorted(totals.items()))


def predictions(family: Family, setting: int, batch: Transitions) -> Array:
    """The reward and the costs that a setting expects as each episode begins, or NaN."""
    first = np.flatnonzero(batch.step == 0)
    if not predicts_cost(family):
        return np.full((len(first), 1 + family.task.cost_count), np.nan)
    family, knob = family.narrowed(np.full(len(first), family.knobs[setting]))
    return expected_totals(
        family, Situation(batch.observation[first], 0, batch.allowed[first]), knob
    )
