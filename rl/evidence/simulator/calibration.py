"""Certifying a family in a simulator: what that may spend, the race, and then the audit."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from math import inf

import numpy as np

from rl.data.context import Context
from rl.data.costs import Costs
from rl.data.extremes import Extremes
from rl.data.summaries import Calibrated, Collected
from rl.deploy.dial import Certificate
from rl.deploy.policy import Policy
from rl.envs.base import Environment
from rl.evidence.assumptions import caveats_for
from rl.evidence.base import CalibrationRequest
from rl.evidence.calibration.certificate import certificate_of, summary_of
from rl.evidence.simulator.audit import audit
from rl.evidence.simulator.race import Race
from rl.evidence.simulator.sample_sizes import Allowance
from rl.evidence.simulator.samples import Samples
from rl.families.base import Family
from rl.families.incumbents import incumbent_setting, training_means
from rl.families.known_costs import never_costs
from rl.ops.bellman import COSTS
from rl.progress import Progress
from rl.rollouts.allowances import allowed_steps
from rl.types import Array

# The default allowance, set by hand: so many episodes for each collected one, within so many steps.
BATCHED_EPISODES = 25
BATCHED_STEPS = 990_000
STEPPED_EPISODES = 20
STEPPED_STEPS = 600_000
LEAST_EPISODES_ALLOWED = 5000  # long episodes get the steps for so many,
MOST_STEPS = 1_500_000  # up to this
# Where episodes are long and budgets are named, it plans for so many episodes within these steps.
LONG_EPISODE = 32
FRUGAL_EPISODES = 1900
FRUGAL_STEPS = (220_000, 540_000)
FACTOR_BY_COSTS = {1: 1, 2: 3, 3: 7, 4: 10}  # with more costs there are more corners to bound
EPISODES_WITHOUT_COST = 100  # for each setting, where there is nothing to bound
LEAST_BRIEF_EPISODES = 100  # of a calibration that keeps within the steps of training

# Random play shows what counts as a large reward or cost.
RANDOM_SHARE = 0.01  # of the allowance
MOST_RANDOM_EPISODES = 50
# An actor's steps take several times as long as those of a batch.
AUDIT_SHARE = 0.03  # of the race's steps
MOST_AUDIT_STEPS = 6000

# `SimulatorEvidence.samples`: it opens the simulator for a family's episodes.
Sampler = Callable[
    [Family, int, float, Costs, Progress], AbstractContextManager[tuple[Samples, Array | None]]
]


def allowance_for(
    episodes: int | None,
    collected: int,
    batched: bool,
    max_steps: float = inf,
    costs: int = 1,
    length: float = 1,
    has_budgets: bool = False,
) -> Allowance:
    """The `episodes` that the user gave, or the default after `collected` ones of this length."""
    if episodes:
        return Allowance(episodes, inf, max_steps)
    per_collected = BATCHED_EPISODES if batched else STEPPED_EPISODES
    steps = BATCHED_STEPS if batched else STEPPED_STEPS
    steps = max(steps, int(min(LEAST_EPISODES_ALLOWED * length, MOST_STEPS)))
    factor = FACTOR_BY_COSTS[costs]
    episodes = int(factor * per_collected * collected)
    if batched or not has_budgets or length < LONG_EPISODE:
        return Allowance(episodes, factor * steps, max_steps, spend_all=False)
    frugal_steps = factor * float(np.clip(FRUGAL_EPISODES * length, *FRUGAL_STEPS))
    return Allowance(episodes, frugal_steps, max_steps, spend_all=False, most_steps=factor * steps)


def certify_by_playing(
    family: Family,
    request: CalibrationRequest,
    env: Environment,
    sampler: Sampler,
    context: Context,
) -> tuple[Certificate, Calibrated]:
    """The certificate from fresh episodes, and a summary of all that were played."""
    task = family.task
    data = request.data
    allowance = _allowance(family, request, env, context)
    length = data.transitions / data.episodes
    progress = Progress("episodes at most", int(1 / allowance.share(1, length)))
    affordable = RANDOM_SHARE / allowance.share(1, task.horizon or length)
    random_episodes = int(np.clip(affordable, 1, MOST_RANDOM_EPISODES))
    estimates = training_means(family)
    has_estimates = bool(np.isfinite(estimates).all())
    is_modelled = has_estimates and data.is_modelled and allowance.is_frugal
    if is_modelled or allowance.is_few(length, task.horizon or length, has_estimates):
        random_episodes = 0
    is_free = np.array([never_costs(family, k) for k in range(len(family.knobs))])

    playing = sampler(family, random_episodes, allowance.max_steps, data.worst_cost, progress)
    with playing as (samples, random_play):
        if random_play is None:
            random_play = np.append(np.zeros(samples.signals), length)
        race = Race(
            samples,
            replace(allowance, max_steps=samples.max_steps),
            random_play,
            request.alpha,
            is_free & env.keeps_to_prices,
            samples.units.aims(request.budgets),
            incumbent_setting(family),
            estimates,
            is_few=not random_episodes,
            is_modelled=is_modelled,
        )
        chosen = race.run()
    steps = chosen.steps + round(random_episodes * random_play[-1])
    certificate = certificate_of(chosen, task, request.confidence, context)
    certificate = _with_extremes(certificate, samples, data)
    if scenarios := samples.units.listed:
        certificate = replace(certificate, split=scenarios.split)

    if not (env.batched or task.is_free or certificate.kind == "no"):
        # Episodes with no known horizon may already have passed the allowance.
        steps_left = max(0, allowance.max_steps - steps)
        audit_steps = int(min(AUDIT_SHARE * steps, MOST_AUDIT_STEPS, steps_left))
        audited = audit(Policy(family, certificate), env, audit_steps, steps_left, samples, context)
        steps += audited.steps
        if audited.finding:
            caveats = *certificate.caveats, *caveats_for(audited.finding)
            faults = *certificate.faults, audited.finding.fault
            certificate = replace(certificate, kind="no", caveats=caveats, faults=faults)
    chosen = chosen._replace(episodes=chosen.episodes + random_episodes, steps=steps)
    return certificate, summary_of(chosen)


def _allowance(
    family: Family, request: CalibrationRequest, env: Environment, context: Context
) -> Allowance:
    task = family.task
    data = request.data
    length = data.transitions / data.episodes
    max_steps = allowed_steps("calibration", context, task)
    if not context.steps_given:
        max_steps += data.spare_steps
    if request.brief and not request.episodes:
        least = LEAST_BRIEF_EPISODES * (task.horizon or length)
        max_steps = min(max_steps, max(data.steps or data.transitions, least))
    sizes = max_steps, task.cost_count, length, bool(request.budgets)
    collected = data.episodes + int(data.spare_steps / length)
    allowance = allowance_for(request.episodes, collected, env.batched, *sizes)
    if context.episodes_given:
        allowance = replace(allowance, episodes=min(allowance.episodes, context.episodes_given))
    if task.is_free and not request.episodes:
        episodes = min(allowance.episodes, EPISODES_WITHOUT_COST * len(family.knobs))
        return replace(allowance, episodes=episodes)
    return allowance


def _with_extremes(certificate: Certificate, samples: Samples, data: Collected) -> Certificate:
    """The certificate with the extremes that were met, which a small evaluation may well miss."""
    by_setting = {
        setting: Extremes.of(totals[:, : samples.signals])
        for setting, totals in enumerate(samples.totals)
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
