"""From any family to a certified dial: choose some settings, and have the evidence bound them.

The episodes that choose the settings never enter their bounds, so no choice can bias them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from rl.data.context import Context
from rl.data.costs import Costs, as_costs, shown_names
from rl.data.extremes import Extremes
from rl.data.summaries import Calibrated, Collected
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.deploy.policy import Policy
from rl.evidence.assumptions import caveats_for
from rl.evidence.base import Evidence
from rl.evidence.calibration.corners import Chosen, measurements
from rl.evidence.calibration.race import Race
from rl.evidence.calibration.sample_sizes import Allowance
from rl.evidence.calibration.shortlist import shortlist
from rl.evidence.logs import LogEvidence
from rl.evidence.simulator.audit import audit
from rl.evidence.simulator.evidence import SimulatorEvidence
from rl.evidence.simulator.samples import Samples
from rl.families.base import Family
from rl.families.incumbents import incumbent_setting, parameters_of
from rl.families.known_costs import never_costs
from rl.families.parts import learner_of
from rl.families.pool import keeping
from rl.ops.bellman import COSTS, REWARD
from rl.progress import Progress
from rl.rollouts.allowances import steps_for
from rl.types import Count, OpenProbability

# By default: so many episodes per collected one, within a number of steps, by kind of simulator.
BATCHED_ALLOWANCE, STEPPED_ALLOWANCE = (25, 990_000), (20, 600_000)
LEAST_EPISODES_ALLOWED, MOST_STEPS = 5000, 1_500_000  # long episodes get more steps, up to these
TIMES_BY_COSTS = {1: 1, 2: 3, 3: 7, 4: 10}  # with more costs there are more corners to bound
EPISODES_WITHOUT_COST = 100  # for each setting, where there is nothing to bound
FEWEST_EPISODES = 100  # of a calibration that keeps within the steps of training
RANDOM_SHARE, RANDOM_EPISODES = 0.01, 50  # they show what counts as a large reward or cost
# An actor's steps take several times as long as those of a batch.
AUDIT_SHARE, MOST_AUDIT_STEPS = 0.03, 6000
THIN = (
    "Some budgets are not certified, because too few logged episodes act as the policy would there "
    "or reach the states that it would. Logs that try its actions more often would change that."
)


@dataclass(frozen=True)
class Calibrate:
    episodes: Count | None = None  # over all settings and rounds; if given, all are played
    confidence: OpenProbability = 0.95

    def allowance(
        self,
        collected: int,
        batched: bool,
        max_steps: float = inf,
        costs: int = 1,
        length: float = 1,
    ) -> Allowance:
        if self.episodes:
            return Allowance(self.episodes, inf, max_steps)
        per_collected, steps = BATCHED_ALLOWANCE if batched else STEPPED_ALLOWANCE
        steps = max(steps, int(min(LEAST_EPISODES_ALLOWED * length, MOST_STEPS)))
        times = TIMES_BY_COSTS[costs]
        episodes = int(times * per_collected * collected)
        return Allowance(episodes, times * steps, max_steps, spend_all=False)


def calibrate(
    family: Family,
    evidence: Evidence,
    settings: Calibrate,
    data: Collected,
    brief: bool = False,
    budgets: Sequence[Costs] = (),
) -> tuple[Policy, Calibrated]:
    """The policy, and a summary. A `brief` calibration takes no more steps than training did."""
    alpha = 1 - settings.confidence
    sure = np.array([never_costs(family, k) for k in range(len(family.knobs))])
    if isinstance(evidence, LogEvidence):
        chosen = shortlist(family, evidence, alpha, sure)
        certificate = certificate_of(chosen, family.task, settings.confidence, evidence.context)
    else:
        assert isinstance(evidence, SimulatorEvidence)
        sure &= evidence.env.keeps_to_prices
        allowance = _allowance(family, evidence, settings, data, brief)
        length = data.transitions / data.episodes
        progress = Progress("episodes at most", int(1 / allowance.share(1, length)))
        share = RANDOM_SHARE / allowance.share(1, family.task.horizon or length)
        count = int(np.clip(share, 1, RANDOM_EPISODES))
        playing = evidence.samples(family, count, allowance.max_steps, data.worst_cost, progress)
        with playing as (samples, random):
            chosen = Race(
                samples,
                replace(allowance, max_steps=samples.max_steps),
                random,
                alpha,
                sure,
                budgets,
                incumbent_setting(family),
            ).run()
        steps = chosen.steps + round(count * random[-1])
        certificate = certificate_of(chosen, family.task, settings.confidence, evidence.context)
        certificate = _with_extremes(certificate, samples, data)
        if not (evidence.env.batched or family.task.is_free or certificate.kind == "no"):
            # Episodes with no known horizon may already have passed the allowance.
            left = max(0, allowance.max_steps - steps)
            more = int(min(AUDIT_SHARE * steps, MOST_AUDIT_STEPS, left))
            policy = Policy(family, certificate)
            audited = audit(policy, evidence.env, more, left, samples, evidence.context)
            steps += audited.steps
            if audited.finding:
                caveats = *certificate.caveats, *caveats_for(audited.finding)
                faults = *certificate.faults, audited.finding.fault
                certificate = replace(certificate, kind="no", caveats=caveats, faults=faults)
        chosen = chosen._replace(episodes=chosen.episodes + count, steps=steps)
    costs, rewards = tuple(map(as_costs, chosen.tried[:, COSTS])), chosen.tried[:, REWARD].tolist()
    summary = Calibrated(costs, tuple(rewards), chosen.episodes, chosen.steps)
    certificate = replace(certificate, free_actions=data.free_actions, costs_seen=data.costs_seen)
    policy = _without_losers(family, certificate)
    if isinstance(evidence, LogEvidence) and (plans := evidence.plan_curve(policy.family)):
        policy = Policy(policy.family, replace(policy.certificate, plans=plans))
    return policy, summary


def certificate_of(chosen: Chosen, task: Task, confidence: float, context: Context) -> Certificate:
    found = chosen.measured
    certificate = Certificate(
        found.kind,
        found.method,
        confidence,
        context.gamma_c,
        measurements(chosen),
        chosen.fallbacks,
        context.gamma,
        found.tail,
        found.caveats,
        costs=shown_names(task.costs),
        risk=task.risk,
        faults=found.faults,
    )
    is_thin = found.kind != "no" and not all(m.trusted for m in certificate.corners)
    return replace(certificate, caveats=found.caveats + (THIN,) * is_thin)


def _with_extremes(certificate: Certificate, samples: Samples, data: Collected) -> Certificate:
    """The certificate with the extremes that were met, which a small evaluation may well miss."""
    by_setting = {
        k: Extremes.of(totals[:, : samples.signals])
        for k, totals in enumerate(samples.totals)
        if len(totals)
    }
    calibrated = Extremes.joined(by_setting.values())
    ends = np.array([calibrated.least, calibrated.greatest])
    ends[1, COSTS] = np.maximum(ends[1, COSTS], samples.worst_seen)
    trained = Extremes.spanning(ends, 0)
    if data.rewards and certificate.gamma == 1:  # those of training are undiscounted
        least = data.rewards.least + trained.least[COSTS]
        greatest = data.rewards.greatest + trained.greatest[COSTS]
        trained = replace(data.rewards, least=least, greatest=greatest)
    settings = tuple(replace(m, seen=by_setting.get(m.setting)) for m in certificate.settings)
    return replace(certificate, settings=settings, seen=Extremes.joined([calibrated, trained]))


def _allowance(
    family: Family, evidence: SimulatorEvidence, settings: Calibrate, data: Collected, brief: bool
) -> Allowance:
    task, most = family.task, steps_for("calibration", evidence.context.max_steps, family.task)
    if brief and not settings.episodes:
        horizon = task.horizon or data.transitions / data.episodes
        most = min(most, max(data.steps or data.transitions, FEWEST_EPISODES * horizon))
    length, batched = data.transitions / data.episodes, evidence.env.batched
    allowance = settings.allowance(data.episodes, batched, most, task.cost_count, length)
    if task.is_free and not settings.episodes:
        episodes = min(allowance.episodes, EPISODES_WITHOUT_COST * len(family.knobs))
        return replace(allowance, episodes=episodes)
    return allowance


def _without_losers(family: Family, certificate: Certificate) -> Policy:
    """The policy, with its settings named, and with only the pooled learners that it plays."""
    kept, number = keeping(family, [m.setting for m in certificate.settings])
    settings = tuple(
        replace(
            m,
            setting=k,
            label=kept.label(k),
            learner=learner_of(family, m.setting),
            parameters=parameters_of(kept, k),
        )
        for m in certificate.settings
        for k in [number[m.setting]]
    )
    fallbacks = tuple(number[k] for k in certificate.fallbacks)
    return Policy(kept, replace(certificate, settings=settings, fallbacks=fallbacks))
