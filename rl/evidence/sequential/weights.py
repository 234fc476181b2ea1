"""How much each logged step counts for, among the steps that a policy would take."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.evidence.limits import shown_total
from rl.evidence.sequential.imagined import Steps
from rl.models.dynamics.history import past_actions, traces
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.overlap import Overlap, Sample, blurred
from rl.ops.clusters import Sampling
from rl.types import Array

# Set by hand on the logs of benchmarks/log_kinds.
CAP_FOR_EACH_EPISODE = 0.3  # on a step's ratio; beyond the cap, the model speaks for itself
CAPS = (20.0, 40.0)
CLEARLY = 0.03  # of a column's range
LARGEST_SHARE = 0.06  # of one episode
CAPPING_ROUNDS = 20
RIDGE = 0.02


class Samples(NamedTuple):
    """The logged and the imagined steps, as the classifier that tells them apart sees them."""

    logged: Sample
    imagined: Sample


def as_classified(
    task: Task, inputs: StepInputs, of: Transitions | Steps, so_far: Array, rng: np.random.Generator
) -> Array:
    """[n, columns]: each step's observation, action and any cost so far."""
    observed = inputs.features(of.observation, of.step)
    taken = blurred(task.actions, inputs.of_actions(of.action), rng)
    return np.hstack([observed, taken, shown_total(task, so_far)], dtype=np.float32)


@dataclass(frozen=True)
class Weights:
    """For each policy, the logged steps' shares of its own."""

    shares: Array  # [n, policies]; each column adds up to 1
    is_unknown: Array  # [imagined steps]: whether the logs hold next to none like it
    uncovered: Array  # [policies]: the share of such steps
    beyond: Array  # [policies]: that of the steps outside the logged range of some column
    effective_episodes: Array  # [policies]: how many the shares were worth before any was capped

    @classmethod
    def of(
        cls, overlap: Overlap, samples: Samples, logs: Transitions, steps: Steps, episodes: int
    ) -> Self:
        """Only the first `episodes` get shares."""
        logged, imagined = samples
        own = overlap.log_ratios(imagined.inputs)[np.arange(len(steps.step)), steps.policy]
        is_unknown = own > overlap.limit
        is_beyond = _is_beyond(steps.observation, logs)
        counts = np.bincount(steps.policy)
        uncovered, beyond = (np.bincount(steps.policy, x) / counts for x in (is_unknown, is_beyond))

        judged = logs.episode < episodes
        logs = logs.take(judged)
        largest = np.log(np.clip(CAP_FOR_EACH_EPISODE * logs.episodes, *CAPS))
        log_ratios = overlap.log_ratios(logged.inputs[judged]).astype(float)
        shares = logged.weight[judged, None] * np.exp(np.minimum(log_ratios, largest))
        shares /= shares.sum(axis=0)
        each = Sampling(logs.episode).by_unit(shares)
        shares *= (_capped(each) / each.clip(1e-300))[logs.episode]
        return cls(
            shares, is_unknown | is_beyond, uncovered, beyond, 1 / np.square(each).sum(axis=0)
        )


def _is_beyond(rows: Array, logs: Transitions) -> Array:
    """[n]: which observations have a number clearly outside the range that the logs show."""
    numbers = logs.task.layout.measured
    seen = np.vstack([logs.observation, logs.next_observation])[:, :numbers].astype(np.float32)
    low, high = seen.min(axis=0), seen.max(axis=0)
    slack = CLEARLY * (high - low)
    return np.asarray(
        ((rows[:, :numbers] < low - slack) | (rows[:, :numbers] > high + slack)).any(axis=1)
    )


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
    for action, own, new in traces(logs, past, inputs.of_steps(logs), errors, base):
        gram = (new.T * base[own]) @ new
        gram += RIDGE * (np.diag(gram).mean() or 1) * np.eye(len(gram))
        takes_it = True if action is None else steps.action == action
        for k, share in enumerate(shares[own].T):
            if (taken := takes_it & (steps.policy == k)).any() and share.any():
                gap = steps.past[taken].mean(axis=0) - share @ past[own] / share.sum()
                change[own, k] = share.sum() * base[own] * (new @ np.linalg.solve(gram, gap))
    return change
