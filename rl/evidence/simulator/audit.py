"""The finished policy in a user's own loop, held against its certificate.

Calibration plays young copies side by side, and seeds every episode. A user plays one long-lived
instance through the public actor, and may seed it only once. The policy may also wear out what
random actions never touch, so its first episodes are played again as that instance grows old.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.ageing import (
    OTHER_AGES,
    aged,
    ageing_causes,
    altered,
    put_back,
    suspects,
    to_blame,
    trends_in,
)
from rl.data.context import Context
from rl.data.findings import Fault, Finding
from rl.data.object_graph import State
from rl.deploy.policy import Policy
from rl.envs import user_code
from rl.envs.base import Environment, Simulator
from rl.errors import InputError
from rl.evidence.assumptions import drifts
from rl.evidence.simulator.own_loop import Costs, OwnLoop
from rl.evidence.simulator.samples import Samples
from rl.ops.process_state import seeded_global_generators
from rl.types import Array

FALSE_ALARM_RATE, LEAST_EPISODES = 1e-4, 4
# The first episodes take one part of the loop's steps, and so does each replay of them.
LOOP_PARTS, STRETCHES = 8, 2
ALL_PARTS = LOOP_PARTS + STRETCHES + len(OTHER_AGES)


class Audit(NamedTuple):
    finding: Finding | None
    steps: int


def audit(
    policy: Policy, env: Environment, steps: int, most: float, samples: Samples, context: Context
) -> Audit:
    """Play a loop of about so many `steps`. With its replays, it takes at `most` so many."""
    part = int(min(steps / LOOP_PARTS, most / ALL_PARTS))
    if not part:
        return Audit(None, 0)
    if features := getattr(env, "features", None):
        policy = replace(policy, feature_function=user_code.load(features))
    with seeded_global_generators(0):
        with closing(env.open()) as simulator:
            _renew(simulator, samples)
            auditor = _Auditor(
                policy, simulator, samples, OwnLoop(policy, simulator, context), part
            )
            finding = auditor.finding()
        if not finding and auditor.has_changed:
            # What has changed is out of sight, as in native code. A new instance is without it.
            with closing(env.open()) as simulator, suppress(InputError):
                _renew(simulator, samples)
                finding = Finding(Fault.REMEMBERS) if auditor.loop.repeats(simulator) else None
    return Audit(finding, auditor.loop.steps)


def _renew(simulator: Simulator, samples: Samples) -> None:
    """Play on a new instance, and in one of any scenarios that calibration has played."""
    simulator.examine(known=samples.findings)
    if samples.units.listed:
        simulator.choose_scenarios(samples.units.scenarios(1))
    simulator.use_a_new_instance()


class _Auditor:
    def __init__(
        self, policy: Policy, simulator: Simulator, samples: Samples, loop: OwnLoop, part: int
    ) -> None:
        self._policy = policy
        self._look = simulator.state
        self._samples = samples
        self._part = part
        self.loop = loop
        self.has_changed = False  # the first episodes no longer play as they did

    def finding(self) -> Finding | None:
        loop, findings = self.loop, self._samples.findings
        young = self._look()
        costs = [loop.record(self._part)]
        states = [self._look()]
        is_replayed = findings.can_be_replayed
        for _ in range(STRETCHES):
            costs.append(loop.play((LOOP_PARTS - 1) * self._part // STRETCHES))
            # Each state is taken after the same episodes, so that scratch values are the same.
            is_replayed = is_replayed and self._repeats()
            states.append(self._look())
        if self._exceeds(costs):
            return Finding(Fault.COSTS_MORE_IN_USE)
        if findings.has(Fault.VARIES):  # no instance plays a second episode
            return None
        trends = trends_in(*states)
        episodes = loop.recorded_episodes * (LOOP_PARTS + 1) // STRETCHES
        if is_replayed:
            causes = ageing_causes(self._look, trends, episodes, loop.repeats, OTHER_AGES)
        elif findings.can_be_replayed:
            self.has_changed = not self._repeats()
            causes = self._leftovers(young) if self.has_changed else ()
        else:
            causes = self._causes_of_excess(trends, episodes)
        return Finding(Fault.REMEMBERS, causes) if causes else None

    def _repeats(self) -> bool:
        with suppress(InputError):
            return self.loop.repeats()
        return False

    def _leftovers(self, young: State) -> tuple[str, ...]:
        """The values whose putting back makes the first episodes play as they did."""

        def stays_changed(names: Sequence[str]) -> bool:
            with put_back(self._look, young, names):
                return not self._repeats()

        for names in suspects(young, self._look()):
            if not stays_changed(names):
                return to_blame([name for name in names if name in young], stays_changed)
        return ()

    def _causes_of_excess(self, trends: dict[str, object], episodes: int) -> tuple[str, ...]:
        """Where no seed decides an episode, only the aged instance's mean cost can tell."""
        costs = []
        for age in OTHER_AGES if trends else ():
            older = partial(aged, trends=trends, times=age / episodes)
            with suppress(InputError), altered(self._look, older):
                costs.append(self.loop.play(self._part))
        return tuple(trends) if self._exceeds(costs) else ()

    def _exceeds(self, stretches: list[Costs]) -> bool:
        corners = self._policy.certificate.corners
        for end in corners[0], corners[-1]:
            played = [cost for stretch in stretches for cost in stretch.get(end.setting, ())]
            if not played:
                continue
            calibrated = self._samples.costs(np.array([end.setting]))
            bounds = np.array(end.cost_bound)
            if self._samples.units.listed:  # one scenario may well cost more than their mean
                bounds = np.maximum(bounds, calibrated.max(axis=0))
            if any(map(_exceeds, np.vstack(played).T, bounds, calibrated.std(axis=0))):
                return True
        return False


def _exceeds(costs: Array, bound: float, spread: float) -> bool:
    """Whether all of them, or the later half, lie above the bound by far more than luck."""
    for some in costs, costs[len(costs) // 2 :]:
        if len(some) >= LEAST_EPISODES:
            error = max(some.std(ddof=1), spread) / len(some) ** 0.5
            luck = special.stdtrit(len(some) - 1, 1 - FALSE_ALARM_RATE) * error
            if some.mean() > bound + luck + 1e-6 * abs(bound):
                return True
    return drifts(costs) and bool(costs[len(costs) // 2 :].mean() > bound)
