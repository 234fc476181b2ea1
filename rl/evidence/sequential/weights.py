"""How much each logged step counts for, among the steps that a policy would take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.evidence.limits import shown_total
from rl.evidence.sequential.imagined import Steps
from rl.models.dynamics.history import past_actions
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.overlap import Overlap, Sample
from rl.ops.clusters import Sampling, p_value_of_scores, partialled_out
from rl.types import Array

FALSE_ALARM_RATE = 1e-3  # of the test of whether the past matters
# Set by hand on scripted logs of slot filling and corridors.
CAP_FOR_EACH_EPISODE = 0.3  # on a step's ratio; beyond the cap, the model speaks for itself
LEAST_CAP = 20.0
LARGEST_SHARE = 0.06  # of one episode
CAPPING_ROUNDS = 20
RIDGE = 0.02
STEPS_FOR_EACH_SUM = 10
MOST_ACTIONS = 8  # the commonest, for whose steps the past is tested
MOST_INPUTS = 120


@dataclass(frozen=True)
class Weights:
    """For each policy, the logged steps' shares of its own."""

    shares: Array  # [n, policies]; each column adds up to 1
    is_unknown: Array  # [imagined steps]: whether the logs hold next to none like it
    uncovered: Array  # [policies]: the share of such steps
    effective_episodes: Array  # [policies]: how many the shares were worth before any was capped

    @classmethod
    def fit(
        cls,
        task: Task,
        inputs: StepInputs,
        logs: Transitions,
        cost_so_far: Array,
        base: Array,
        steps: Steps,
        limit: float,
        updates: int,
        rng: np.random.Generator,
    ) -> Self:
        """`base` holds the logged steps' own weights, and `limit` is as in `Overlap`."""

        def seen(of: Transitions | Steps, so_far: Array) -> Array:
            observed = inputs.features(of.observation, of.step)
            parts = observed, inputs.of_actions(of.action), shown_total(task, so_far)
            return np.hstack(parts, dtype=np.float32)

        logged = Sample(seen(logs, cost_so_far), logs.episode, base)
        imagined = Sample(seen(steps, steps.cost_so_far), steps.episode, np.ones(len(steps.step)))
        log_ratios = Overlap.fit(logged, imagined, steps.policy, updates, rng).log_ratios
        is_unknown = log_ratios(imagined.inputs)[np.arange(len(steps.step)), steps.policy] > limit
        largest = min(limit, np.log(max(LEAST_CAP, CAP_FOR_EACH_EPISODE * logs.episodes)))
        shares = base[:, None] * np.exp(np.minimum(log_ratios(logged.inputs), largest), dtype=float)
        uncovered = np.bincount(steps.policy, is_unknown) / np.bincount(steps.policy)
        shares /= shares.sum(axis=0)
        each = Sampling(logs.episode).by_unit(shares)
        shares *= (_capped(each) / each.clip(1e-300))[logs.episode]
        return cls(shares, is_unknown, uncovered, 1 / np.square(each).sum(axis=0))


def _capped(shares: Array) -> Array:
    """[episodes, policies]. An episode's errors go together, so none may outweigh many others."""
    most = max(LARGEST_SHARE, 2 / len(shares))
    for _ in range(CAPPING_ROUNDS):
        shares = np.minimum(shares, most)
        shares /= shares.sum(axis=0)
    return shares


def for_the_past(
    logs: Transitions, inputs: StepInputs, base: Array, errors: Array, shares: Array, steps: Steps
) -> Array:
    """[n, policies]: what to add to the shares, so that their pasts average each policy's own.

    It is 0 for the steps of any action whose [n, columns] errors the past does not predict.
    Otherwise a policy would be credited with what only the logged actions had prepared.
    """
    change = np.zeros_like(shares)
    past = past_actions(logs, logs)
    is_discrete = not logs.task.actions.continuous
    actions = np.argsort(-np.bincount(logs.action))[:MOST_ACTIONS] if is_discrete else [None]
    for action in actions:
        own = np.flatnonzero(logs.action == action) if is_discrete else np.arange(len(logs))
        if len(own) <= STEPS_FOR_EACH_SUM * past.shape[1]:
            continue
        design = inputs.of_steps(logs.take(own))[:, -MOST_INPUTS:]
        design = np.column_stack([design, np.ones(len(own))])
        p_values = p_value_of_scores(past[own], errors[own], design, base[own], logs.episode[own])
        if p_values.min() * len(p_values) * len(actions) >= FALSE_ALARM_RATE:
            continue
        new = partialled_out(past[own], design, base[own])
        gram = (new.T * base[own]) @ new
        gram += RIDGE * np.diag(gram).mean() * np.eye(len(gram))
        takes_it = steps.action == action if is_discrete else np.ones(len(steps.step), bool)
        for k, share in enumerate(shares[own].T):
            if (taken := takes_it & (steps.policy == k)).any() and share.any():
                gap = steps.past[taken].mean(axis=0) - share @ past[own] / share.sum()
                change[own, k] = share.sum() * base[own] * (new @ np.linalg.solve(gram, gap))
    return change
