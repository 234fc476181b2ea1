"""Which known task a new one resembles, judged from its transitions.

Every source is scored on the same transitions and in the target's own units, so their errors
can be compared, whatever scale each source learned in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rl.data.transitions import Transitions
from rl.families.base import Family
from rl.families.parts import parts_of
from rl.families.q_values import ValueFamily, with_q_values
from rl.learners.problem import Problem
from rl.learners.regression import usual_multiplier
from rl.models.autoencoder import Autoencoder, raw_outcomes
from rl.models.features import blocks
from rl.ops import bellman
from rl.ops.seeds import stream
from rl.types import Array, Count

Method = Literal["autoencoder", "bellman", "random", "none"]

FIRST_CHOICE, LAST_CHOICE = 200, 12_800  # transitions, set by hand; it chooses at each doubling
LEAST_ERROR = 0.01  # of a column's variance; below it, sources differ only by luck in training
MAX_FLOATS = 2**24


@dataclass(frozen=True)
class SourceLibrary:
    """What was learned on each variant of the task that a target may start from."""

    method: Method
    families: tuple[ValueFamily, ...]
    autoencoders: tuple[Autoencoder, ...]  # only for that method
    drawn: int  # the source that method=random takes
    labels: tuple[str, ...] = ()
    episodes: int = 0  # that each source learned from

    def errors(self, batch: Transitions, gamma: float) -> Array:
        """Each source's error on the first transitions, as a share of their variance."""
        batch = batch.take(np.s_[: min(LAST_CHOICE, MAX_FLOATS // batch.task.layout.inputs)])
        if self.method == "autoencoder":
            return np.array([autoencoder_error(model, batch) for model in self.autoencoders])
        if self.method == "bellman":
            errors = np.array([bellman_error(family, batch, gamma) for family in self.families])
            return errors / (batch.totals(batch.reward, gamma).var() or 1)
        return np.full(len(self.families), np.nan)

    def choice(self, errors: Array) -> int:
        return self.drawn if self.method == "random" else int(errors.argmin())

    def table(self, selections: Sequence[tuple[int, Array]]) -> dict[str, Array]:
        """From each choice's (steps so far, errors) to a row for each choice and source."""
        steps, errors = zip(*selections, strict=True)
        sources = np.arange(len(self.labels))
        return {
            "steps": np.repeat(steps, len(sources)),
            "source": np.tile(self.labels, len(steps)),
            "error": np.concatenate(errors),
            "chosen": np.concatenate([sources == self.choice(each) for each in errors]),
        }


@dataclass(frozen=True)
class Transfer:
    method: Method = "autoencoder"
    source_episodes: Count = 5000  # collected in each source, for the fitted learners
    source_steps: Count | None = None  # in each source, for online ones; by default, learner.steps

    def library(
        self,
        families: Mapping[str, Family],
        autoencoders: Sequence[Autoencoder],
        seed: int,
        target: str,
    ) -> SourceLibrary:
        """From each source's family, by its label. The learners that transfer all have Q-values."""
        members = (member for family in families.values() for member in parts_of(family))
        with_values = tuple(filter(None, map(with_q_values, members)))
        drawn = int(stream(seed, "source", target).integers(len(families)))
        known = with_values, tuple(autoencoders)
        return SourceLibrary(self.method, *known, drawn, tuple(families), self.source_episodes)


def choice_points(transitions: int) -> list[int]:
    doublings = FIRST_CHOICE * 2 ** np.arange(int(np.log2(LAST_CHOICE / FIRST_CHOICE)) + 1)
    return np.unique(np.minimum(doublings, transitions)).tolist()


def autoencoder_error(model: Autoencoder, batch: Transitions) -> float:
    """The geometric mean over the state's change, the reward and the cost.

    So a noisy part drowns no other, and the state's many columns cannot outvote the cost.
    """
    variance = raw_outcomes(batch).var(axis=0, dtype=np.float64)
    misses = model.outcome_errors(batch).mean(axis=0, dtype=np.float64)
    varies = variance > 0
    if not varies.any():
        return float(misses.mean())
    states = len(variance) - 2
    weights = np.append(np.full(states, 1 / max(1, varies[:states].sum())), [1, 1])
    logs = np.log(misses[varies] / variance[varies] + LEAST_ERROR)
    return float(np.exp(np.average(logs, weights=weights[varies])))


def bellman_error(family: ValueFamily, batch: Transitions, gamma: float) -> float:
    """The mean squared error of the reward's Bellman equation, over the heads."""
    total = 0.0
    penalties = family.gap_penalties(usual_multiplier(Problem(batch, family.features, 0, gamma)))
    for at in blocks(len(batch), 8 * len(batch.task.actions) * family.heads):
        own = batch.take(at)
        now = family.values(own.observation, own.step)
        q, knobs = now[np.arange(len(own)), own.action], _knobs_after(family, own.step)
        following = family.values(own.next_observation, own.step + 1)
        values = _values(family, following, own.next_allowed, knobs)
        targets = bellman.targets(own.reward, own.cost, own.ended, values, gamma, 1)
        if penalties is not None:
            targets -= bellman.gap_losses(_values(family, now, own.allowed, knobs), q, penalties)
        total += ((targets - q)[..., bellman.REWARD] ** 2).mean(axis=1).sum()
    return total / len(batch)


def _knobs_after(family: ValueFamily, step: Array) -> list[Array]:
    return [family.next_knob(np.full(len(step), k), step) for k in range(family.heads)]


def _values(family: ValueFamily, q: Array, allowed: Array, knobs: list[Array]) -> Array:
    return np.stack([family.choice(q, allowed, knob).expected(q) for knob in knobs], axis=1)
