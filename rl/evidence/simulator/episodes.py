"""Playing a strategy on fresh episodes, and keeping only each episode's totals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import monotonic
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from rl.data.context import Context
from rl.data.files import joined, under
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.deploy.dial import Certificate
from rl.evidence.limits import derived_totals
from rl.evidence.simulator.units import Units
from rl.families.base import Family, Situation
from rl.families.predictions import expected_totals, predicts_cost
from rl.models.autoencoder import Autoencoder
from rl.progress import Progress
from rl.rollouts.players import Strategy
from rl.rollouts.runner import Request, Runner
from rl.types import Array, Columns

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

    def reuses(self, horizon: float | None, batched: bool) -> bool:
        """Whether episodes are so long that those of calibration serve, even without a cap."""
        return not self.episodes and self.episodes_for(horizon, batched) < USUAL_EPISODES[1]


class Order(NamedTuple):
    """Episodes of one policy, and what to note of them beside their totals."""

    name: str
    strategy: Strategy
    episodes: int
    autoencoder: Autoencoder | None = None
    predictor: Predictor | None = None
    max_steps: float = inf
    first: int = 0  # the number of the first episode, among those of its seed


@dataclass
class LastRound:
    """The episodes behind a certificate's bounds, which `certify` records for `evaluate`."""

    autoencoder: Autoencoder | None = None  # which marks their unfamiliar steps
    arrays: dict[str, Array] = field(default_factory=dict)  # by place among its settings

    def record(self, certificate: Certificate, by_setting: Mapping[int, Columns]) -> None:
        places = enumerate(certificate.settings)
        self.arrays = joined({str(place): by_setting[m.setting] for place, m in places})

    def by_setting(self, certificate: Certificate) -> dict[int, Columns]:
        """Each setting's columns of `episode_totals`. There are none if none were recorded."""
        places = enumerate(certificate.settings if self.arrays else ())
        return {m.setting: under(str(place), self.arrays) for place, m in places}


@dataclass(frozen=True)
class EpisodeEvaluator:
    runner: Runner
    task: Task  # the policy's
    context: Context
    progress: Progress
    units: Units | None = None  # without them, episodes play the scenarios for training

    def measure(self, orders: Sequence[Order], seed: int) -> list[Columns]:
        """Each order's columns of `episode_totals`. Workers share out all their episodes.

        Those that took time are kept as checkpoints, by name.
        """
        found = [self.context.checkpoints.load(order.name) or {} for order in orders]
        missing = [i for i, totals in enumerate(found) if not totals]
        self.progress.skip(sum(o.episodes for i, o in enumerate(orders) if i not in missing))
        began = monotonic()
        requests = [self._request(orders[i], seed) for i in missing]
        outcomes = self.runner.play_all(requests, self.progress)
        is_worth_keeping = monotonic() - began > SECONDS_WORTH_A_CHECKPOINT
        for i, outcome in zip(missing, outcomes, strict=True):
            chunks = outcome.digests
            found[i] = {key: np.concatenate([chunk[key] for chunk in chunks]) for key in chunks[0]}
            if outcome.failures:
                found[i]["failures"] = np.array([outcome.failures])  # one row
            if is_worth_keeping:
                self.context.checkpoints.save(orders[i].name, found[i])
        return found

    def measure_within(
        self, orders: Sequence[Order], seed: int, max_steps: float, least_episodes: int
    ) -> list[Columns]:
        """The same within `max_steps`, which may leave out the last orders."""
        counts = [order.episodes for order in orders]
        horizon = self.runner.task.horizon or 0
        if sum(counts) * horizon <= max_steps:
            return self.measure(orders, seed)
        found: list[Columns] = []
        least = least_episodes * horizon
        for i, order in enumerate(orders):
            if max_steps < least:
                break
            spare = max(0, max_steps - least * (len(counts) - i))
            steps = least + spare * counts[i] / sum(counts[i:])
            found += self.measure([order._replace(max_steps=steps)], seed)
            max_steps -= found[-1]["steps"].sum()
        return found

    def _request(self, order: Order, seed: int) -> Request[Columns]:
        about = self.context.discounts, self.task, order.autoencoder, order.predictor
        digest = partial(episode_totals, *about)
        scenarios = self.units.order if self.units else None
        sizes = order.max_steps, order.first
        return Request(order.strategy, order.episodes, seed, digest, *sizes, scenarios)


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
