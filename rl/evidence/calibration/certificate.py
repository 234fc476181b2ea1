"""From any family to a certified dial: the evidence chooses some settings, and bounds their costs.

The episodes that choose the settings never enter their bounds, so no choice can bias them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rl.data.context import Context
from rl.data.costs import Costs, as_costs, shown_names
from rl.data.summaries import Calibrated, Collected
from rl.data.task import Task
from rl.deploy.dial import Certificate, Measurement
from rl.deploy.policy import Policy
from rl.evidence.base import CalibrationRequest, Evidence
from rl.evidence.calibration.corners import Chosen
from rl.families.base import Family
from rl.families.incumbents import incumbent_setting, parameters_of
from rl.families.known_costs import never_costs
from rl.families.parts import can_be_pooled, learner_of
from rl.families.pool import PooledFamily, keeping
from rl.ops.bellman import COSTS, REWARD
from rl.types import Count, OpenProbability

THIN = (
    "Some budgets are not certified, because too few logged episodes act as the policy would there "
    "or reach the states that it would. Logs that try its actions more often would change that."
)


@dataclass(frozen=True)
class Calibrate:
    """The settings under `calibrate.`."""

    episodes: Count | None = None  # over all settings and rounds; if given, all are played
    confidence: OpenProbability = 0.95


def calibrate(
    family: Family,
    evidence: Evidence,
    settings: Calibrate,
    data: Collected,
    brief: bool = False,
    budgets: Sequence[Costs] = (),
) -> tuple[Policy, Calibrated]:
    """The policy, and a summary. A `brief` calibration takes no more steps than training did."""
    request = CalibrationRequest(settings.confidence, settings.episodes, data, brief, budgets)
    certificate, summary = evidence.certify(family, request)
    certificate = replace(certificate, free_actions=data.free_actions, costs_seen=data.costs_seen)
    policy = _without_unplayed_learners(family, certificate)
    if plans := evidence.plan_curve(policy.family):
        policy = Policy(policy.family, replace(policy.certificate, plans=plans))
    return policy, summary


def certificate_of(chosen: Chosen, task: Task, confidence: float, context: Context) -> Certificate:
    """The certificate of the chosen settings. They have no labels yet."""
    measured = chosen.measured
    certificate = Certificate(
        kind=measured.kind,
        method=measured.method,
        confidence=confidence,
        gamma_c=context.gamma_c,
        settings=_measurements(chosen),
        fallbacks=chosen.fallbacks,
        gamma=context.gamma,
        tail=measured.tail,
        caveats=measured.caveats,
        costs=shown_names(task.costs),
        risk=task.risk,
        faults=measured.faults,
    )
    if measured.kind == "no" or all(corner.trusted for corner in certificate.corners):
        return certificate
    return replace(certificate, caveats=(*measured.caveats, THIN))


def summary_of(chosen: Chosen) -> Calibrated:
    """The means of every setting that was tried, and what choosing and measuring took."""
    costs = tuple(map(as_costs, chosen.tried[:, COSTS]))
    rewards = tuple(chosen.tried[:, REWARD].tolist())
    return Calibrated(costs, rewards, chosen.episodes, chosen.steps)


def with_free_settings(family: Family, evidence: Evidence) -> Family:
    """The family, pooled if need be with a setting that certifies a budget of 0."""
    free = evidence.free_settings()
    has_its_own = any(never_costs(family, k) for k in range(len(family.knobs)))
    if free is None or has_its_own or family.task.is_free or not can_be_pooled(family):
        return family
    name = "learned" if incumbent_setting(family) is None else family.kind
    return PooledFamily.of({name: family, "free": free})


def _measurements(chosen: Chosen) -> tuple[Measurement, ...]:
    measured = chosen.measured
    episodes = np.broadcast_to(measured.episodes, len(chosen.settings))
    return tuple(
        Measurement(
            setting=setting,
            label="",
            reward=float(measured.mean[i, REWARD]),
            cost=as_costs(measured.mean[i, COSTS]),
            cost_bound=as_costs(measured.bound[i]),
            episodes=int(episodes[i]),
            pilot_reward=chosen.pilot_rewards[i],
            trusted=bool(measured.trusted[i]),
            sure=bool(chosen.never_costs[i]),
        )
        for i, setting in enumerate(chosen.settings.tolist())
    )


def _without_unplayed_learners(family: Family, certificate: Certificate) -> Policy:
    """The policy, with its settings named, and with only the pooled learners that it plays."""
    kept, renumbered = keeping(family, [each.setting for each in certificate.settings])

    def named(measurement: Measurement) -> Measurement:
        setting = renumbered[measurement.setting]
        return replace(
            measurement,
            setting=setting,
            label=kept.label(setting),
            learner=learner_of(family, measurement.setting),
            parameters=parameters_of(kept, setting),
        )

    settings = tuple(map(named, certificate.settings))
    fallbacks = tuple(renumbered[setting] for setting in certificate.fallbacks)
    return Policy(kept, replace(certificate, settings=settings, fallbacks=fallbacks))
