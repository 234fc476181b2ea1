"""`mbppo` where there are only logs, so that no real episode can show it its mistakes.

    fit a model on the logs
    repeat, a few times:
        train `mppo` in it
        find which of its steps the logs hold next to none like, and charge for those

The charge spares steps that are merely unlike the logging policy's. It rises while the policy keeps
going beyond the logs, and falls once it does not.
"""

from dataclasses import dataclass, replace

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.transitions import Transitions
from rl.learners.base import Fit
from rl.learners.goal import Goal
from rl.learners.mbppo.checks import means_in
from rl.learners.mbppo.imagination import Imagination
from rl.learners.mbppo.settings import MbppoSettings
from rl.learners.mppo.agent import MppoAgent
from rl.learners.mppo.positions import near_budgets
from rl.learners.online.agent import OnlineProblem
from rl.learners.problem import Problem
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.overlap import Overlap, Sample
from rl.ops.seeds import stream
from rl.progress import Progress
from rl.rollouts.runner import Runner
from rl.types import Array

# Set by hand on logs of the tasks of benchmarks/operations.py.
MODEL_UPDATES = 1500
IMAGINED_FOR_EACH_STEP = 300  # logged one, at most
LEAST_IMAGINED_STEPS = 100_000
ROUNDS = (0.02, 0.08, 0.16, 0.26, 0.38, 0.52, 0.68, 0.84, 1.0)  # the share done after each
OVERLAP_UPDATES = 1200
STEPS_FOR_AN_UPDATE = 400  # imagined ones, so that a short run is quick throughout
STEPS_SAMPLED = 8000  # in each round
EARLIER_SHARE = 0.5  # of the sample's weight, which keeps the policy from going back there
HEADROOM = 2.2  # in log ratio; one setting's are larger than those of all settings together
FIRST_CHARGE = 0.3  # in standard deviations of a logged step's reward or cost, for each log ratio
CHARGE_RANGE = (0.1, 10.0)  # as factors of that
CHARGE_FACTOR = 2.0
UNKNOWN_SHARE = 0.03  # of the steps, which the charge aims for
USUAL_BUDGETS = (0.1, 0.75)  # the quantiles of the logged episodes' costs, where none is named


@dataclass(frozen=True)
class Charge:
    """What a step pays for lying beyond the logs, in less reward and more of each cost."""

    overlap: Overlap
    amounts: Array  # [1 + costs], for each unit of its log ratio past the threshold

    def excess(self, inputs: Array) -> Array:
        """[n, 1]."""
        return (self.overlap.log_ratios(inputs) - self.overlap.limit + HEADROOM).clip(0)

    def __call__(self, inputs: Array) -> Array:
        return np.asarray(self.excess(inputs) * self.amounts)


def fit_from_logs(settings: MbppoSettings, problem: Problem, goal: Goal) -> Fit:
    logs, tuning, modelling = problem.batch, settings.model_tuning, problem.modelling
    rng = stream(problem.seed, "mbppo")
    model = modelling.fitted(logs, MODEL_UPDATES, rng, members=tuning.members)
    env = Imagination(model, is_expected=True, siblings=tuning.siblings)
    most_steps = max(LEAST_IMAGINED_STEPS, IMAGINED_FOR_EACH_STEP * len(logs))
    mppo = settings.imagining(logs.task, most_steps).in_the_model(len(logs) / logs.episodes)
    assert mppo.steps
    budgets = goal.budgets or _usual_budgets(logs, goal.gamma_c)
    online = OnlineProblem(
        env, problem.seed, goal.gamma, goal.gamma_c, problem.device, budgets=budgets
    )
    agent = MppoAgent(mppo, online)

    logged = Sample(model.inputs.of_steps(logs), logs.episode, np.ones(len(logs)))
    units = logs.signals.std(axis=0) * np.append(-1, [not logs.task.prices] * logs.task.cost_count)
    imagined, factor, progress = None, 1.0, Progress("rounds in the model", len(ROUNDS))
    updates = min(OVERLAP_UPDATES, mppo.steps // STEPS_FOR_AN_UPDATE + 1)
    for share in ROUNDS:
        agent.train_in(Runner.on(env.open()), int(share * mppo.steps), tuning.siblings)
        progress.advance()
        if share == 1 or not agent.played()[1]:
            continue
        latest = _sample_of(agent.batch(), model.inputs, rng)
        imagined = _with_earlier(latest, imagined)
        policy = np.zeros(len(imagined.weight), int)
        charge = Charge(Overlap.fit(logged, imagined, policy, updates, rng), units)
        unknown = (charge.excess(latest.inputs) > HEADROOM / 2).mean()
        if env.charge:
            step = CHARGE_FACTOR if unknown > UNKNOWN_SHARE else 1 / CHARGE_FACTOR
            factor = float(np.clip(factor * step, *CHARGE_RANGE))
        env = replace(env, charge=replace(charge, amounts=FIRST_CHARGE * factor * units))

    positions = agent.calibrated_positions()
    if logs.task.cost_count == 1:
        means = means_in(model, agent.family_at(positions), tuning.estimate_episodes // 2, online)
        positions = near_budgets(positions[:, 0], means[:, 1], np.ravel(budgets))
    chosen = {
        "replayed_columns": logs.task.layout.names_where(modelling.is_exogenous),
        "model_sees_the_past": modelling.has_history,
        "imagined_steps": agent.played()[1],
        "charge": FIRST_CHARGE * factor,
    }
    return Fit(agent.family_at(positions), chosen=chosen)


def _usual_budgets(logs: Transitions, gamma_c: float) -> list[Costs]:
    totals = logs.totals(logs.cost, gamma_c)
    return list(map(as_costs, np.quantile(totals, USUAL_BUDGETS, axis=0)))


def _sample_of(played: Transitions, inputs: StepInputs, rng: np.random.Generator) -> Sample:
    """Some of the latest steps, whose weights add up to 1."""
    some = played.take(rng.permutation(len(played))[:STEPS_SAMPLED])
    return Sample(inputs.of_steps(some), some.episode, np.full(len(some), 1 / len(some)))


def _with_earlier(latest: Sample, earlier: Sample | None) -> Sample:
    if earlier is None:
        return latest
    shares = (latest, 1 - EARLIER_SHARE), (earlier, EARLIER_SHARE)
    parts = (each._replace(weight=share * each.weight) for each, share in shares)
    return Sample(*map(np.concatenate, zip(*parts, strict=True)))
