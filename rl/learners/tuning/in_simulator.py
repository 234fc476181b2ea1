"""Tuning parameters in a simulator, by the search that suits the number of episodes."""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.families.base import Family
from rl.learners.goal import Goal
from rl.learners.tuning.measuring import totals_of
from rl.learners.tuning.search import Candidates, search
from rl.learners.tuning.space import Space
from rl.learners.tuning.thompson import thompson_search
from rl.ops.seeds import derive, stream
from rl.progress import Progress
from rl.rollouts.runner import Runner
from rl.types import Array

# Set by hand on the tasks of benchmarks/rules.py and benchmarks/few_episodes.py.
EPISODES_FOR_EVOLUTION = 800  # with fewer, a surrogate does better
GENERATIONS = (128, 64, 48, 32, 24, 24)  # the candidates in each round of evolution
LEAST_EPISODES = 2  # for a candidate in such a round
MOST_MEASUREMENTS = 200  # for a surrogate, whose time grows with their cube
SURROGATE_ROUNDS = 12
LEAST_ROUND = 4  # candidates, since only those of one round meet the same luck
UNTUNED_EPISODES = 30  # where there is only one candidate


class Schedule(NamedTuple):
    """How a search spends its episodes."""

    searcher: Callable[..., tuple[Candidates, Array]]
    sizes: list[int]  # the candidates of each round
    round_episodes: float


class Tuned(NamedTuple):
    """The best sets of parameters, and what finding them took."""

    candidates: Candidates
    means: Array  # [candidates, 1 + costs]
    episodes: int
    steps: int
    worst_cost: Costs  # of an episode


def tune(
    space: Space,
    family_of: Callable[[Candidates], Family],
    runner: Runner,
    episodes: float,
    seed: int,
    goal: Goal,
) -> Tuned:
    """Search the space with at most so many episodes, and at least one."""
    uses_surrogate = space.size > 1 and LEAST_ROUND <= episodes < EPISODES_FOR_EVOLUTION
    searcher, sizes, round_episodes = (by_surrogate if uses_surrogate else by_evolution)(episodes)
    progress = Progress("rounds of tuning", len(sizes))
    episodes_played = 0
    steps_played = 0.0
    worst_costs = []
    horizon = runner.task.horizon or 1
    planned = len(sizes) * round_episodes * horizon
    limit = goal.pacer.loop(planned)

    def affordable(number: int) -> float:
        """The episodes for this round, which are fewer once the pacer has cut the search."""
        steps_taken = episodes_played * horizon
        if (most := limit(steps_taken)) == planned:
            return round_episodes
        return min(round_episodes, (most - steps_taken) / horizon / (len(sizes) - number))

    def goes_on(number: int) -> bool:
        """Whether there is room for most of a round of one episode for each candidate."""
        room = affordable(number) * (len(sizes) - number)
        progress.revise(min(len(sizes), number + room // sizes[number]))
        return room >= min(round_episodes, sizes[number]) / 2

    def measure(candidates: Candidates, number: int) -> Array:
        nonlocal episodes_played, steps_played
        count = max(1, int(affordable(number) / len(candidates)))
        if len(candidates) == 1:
            count = min(count, UNTUNED_EPISODES)
        play = partial(totals_of, runner, family_of(candidates), count, derive(seed, number), goal)
        played = goal.checkpoints.once(f"tuning {number}", play)
        totals = played["means"]
        worst_costs.append(played["worst"])
        episodes_played += count * len(candidates)
        steps_played += count * totals[:, -1].sum()
        progress.advance()
        return totals[:, :-1]

    rng = stream(seed, "search")
    candidates, means = searcher(space, measure, sizes, goal.budgets, rng, goes_on)
    worst_cost = as_costs(np.max(worst_costs, axis=0))
    return Tuned(candidates, means, episodes_played, round(steps_played), worst_cost)


def by_surrogate(episodes: float) -> Schedule:
    """Many small rounds, in which a candidate may get a single episode."""
    each = ceil(episodes / MOST_MEASUREMENTS)
    measurements = int(episodes / each)
    size = max(LEAST_ROUND, 2 * (measurements // SURROGATE_ROUNDS // 2))  # even, for two workers
    return Schedule(thompson_search, [size] * (measurements // size), each * size)


def by_evolution(episodes: float) -> Schedule:
    """A few large rounds. Too few episodes for any search measure only one candidate."""
    if episodes < LEAST_ROUND:
        return Schedule(search, [1], episodes)
    round_episodes = episodes / len(GENERATIONS)
    most_candidates = max(2, round_episodes // LEAST_EPISODES)
    sizes = np.minimum(GENERATIONS, most_candidates).astype(int).tolist()
    return Schedule(search, sizes, round_episodes)
