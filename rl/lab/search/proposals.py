"""Optuna's side of a search. The same outcomes always bring the same proposals."""

import warnings
from collections.abc import Callable
from math import isnan
from typing import Any, NamedTuple

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from rl.lab.search.evolution import EvolutionSampler
from rl.lab.search.request import Request, Search
from rl.ops.seeds import derive

LEAST_EVIDENCE = 8  # trials drawn at random before a sampler leans on results
GUIDED_TRIES, RANDOM_TRIES = 20, 500  # for a point that is new


class Proposal(NamedTuple):
    """Settings to try, and the handle by which Optuna hears how they did."""

    handle: optuna.Trial
    point: dict[str, Any]


class Proposer:
    """Proposes points of a request's space, by the outcomes of earlier ones."""

    def __init__(self, request: Request, lower_is_better: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._request = request
        seed = derive(request.search.seed, "search") % 2**32
        self._guided = _sampler(request.search, seed)
        self._random = RandomSampler(seed + 1)
        self._study = optuna.create_study(direction="minimize" if lower_is_better else "maximize")

    def ask(self, is_new: Callable[[dict[str, Any]], bool]) -> Proposal | None:
        """A point that is new, or None once the space seems to hold nothing new."""
        for attempt in range(GUIDED_TRIES + RANDOM_TRIES):
            self._study.sampler = self._guided if attempt < GUIDED_TRIES else self._random
            handle = self._study.ask()
            point: dict[str, Any] = {}
            for each in self._request.dimensions:
                if each.key not in point and each.applies(self._request.context | point):
                    point[each.key] = each.draw(handle)
            if is_new(point):
                return Proposal(handle, point)
            self._study.tell(handle, state=TrialState.FAIL)
        return None

    def tell(self, proposal: Proposal, objective: float) -> None:
        """Samplers ignore a failed trial and avoid a pruned one, so no result counts as pruned."""
        self._study.sampler = self._guided
        if isnan(objective):
            self._study.tell(proposal.handle, state=TrialState.PRUNED)
        else:
            self._study.tell(proposal.handle, objective)


def _sampler(search: Search, seed: int) -> BaseSampler:
    if search.sampler == "random":
        return RandomSampler(seed)
    if search.sampler == "evolution":
        return EvolutionSampler(max(LEAST_EVIDENCE, search.wave), seed)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        # Groups let it model a conditional space.
        return TPESampler(n_startup_trials=LEAST_EVIDENCE, multivariate=True, group=True, seed=seed)
