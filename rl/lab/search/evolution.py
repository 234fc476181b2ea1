"""A (μ + λ) evolution strategy, as an Optuna sampler.

Optuna's own NSGA-II redraws a lone setting every time, and any that not all trials have.
"""

from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

STEP = 0.12  # a mutation's standard deviation, as a share of the setting's range
LEAST_WHOLE_STEP = 0.6  # for a whole number, which rounding would otherwise keep as it is
REDRAWN = 0.2  # the probability that a choice is drawn afresh


class EvolutionSampler(RandomSampler):
    """Each setting comes from one of the best trials that have it, and then mutates."""

    def __init__(self, population: int, seed: int) -> None:
        super().__init__(seed)
        self._population = population
        self._generator = np.random.default_rng(seed)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """A value of one setting, drawn at random until a whole population has finished."""
        rng = self._generator
        space = param_distribution
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        done = sorted(done, key=lambda each: each.values[0])
        best_first = done if study.direction == StudyDirection.MINIMIZE else done[::-1]
        values = [each.params[param_name] for each in best_first if param_name in each.params]
        ordered = isinstance(space, FloatDistribution | IntDistribution)
        if len(done) < self._population or not values or (not ordered and rng.random() < REDRAWN):
            return super().sample_independent(study, trial, param_name, space)
        # The better of two, drawn from the fitter half of a population.
        value = values[rng.integers(min(len(values), self._population // 2), size=2).min()]
        if not isinstance(space, FloatDistribution | IntDistribution):
            return value
        scale, unscale = (np.log, np.exp) if space.log else (np.array, np.array)
        low, at, high = scale([space.low, value, space.high])
        whole = isinstance(space, IntDistribution)
        least_step = LEAST_WHOLE_STEP if whole and not space.log else 0.0
        step = max(STEP * (high - low), least_step)
        moved = float(np.clip(unscale(rng.normal(at, step)), space.low, space.high))
        return round(moved) if whole else moved
