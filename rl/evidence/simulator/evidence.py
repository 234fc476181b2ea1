"""Evidence from a simulator, which can play any policy on fresh episodes.

An evaluation's table has the columns `dial`, `budget`, `reward` and `cost`. The calibrated dial is
the policy. The raw dial trusts the network's own estimate of the cost, and is there for comparison.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rl.data.context import Context
from rl.data.costs import Costs, as_costs, by_cost
from rl.data.summaries import Baseline, Calibrated, Corner, Evaluated, RandomPolicy
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.deploy.policy import Policy
from rl.envs.base import Environment
from rl.evidence.assumptions import caveats_for, uncertifiable
from rl.evidence.base import CalibrationRequest, Evidence
from rl.evidence.incumbents import Variants
from rl.evidence.limits import as_limited, derived, reference_for
from rl.evidence.simulator.calibration import certify_by_playing
from rl.evidence.simulator.comparisons import Played
from rl.evidence.simulator.episodes import (
    PLAYED,
    EpisodeEvaluator,
    Evaluate,
    Predictor,
    predictions,
)
from rl.evidence.simulator.samples import LEAST_EPISODES, Samples
from rl.evidence.tuned import settings_to_measure
from rl.families.base import Family
from rl.families.constant import ConstantFamily
from rl.families.q_values import with_q_values
from rl.learners.constant import MAX_CONSTANTS
from rl.ops.bellman import COSTS
from rl.ops.seeds import derive, stream
from rl.progress import Progress
from rl.rollouts.allowances import allowed_steps
from rl.rollouts.checks import check_max_cost
from rl.rollouts.players import ScriptedPlayer, Strategy, at_random, at_setting, on_raw_dial
from rl.rollouts.runner import Runner
from rl.types import Array, Columns

# Shares of `evaluate.episodes`, for policies that are only there for comparison.
RAW_SHARE = 0.1
RANDOM_SHARE = 0.3
CONSTANTS_SHARE = 0.4
UNUSED_SHARE = 0.2
MOST_FOR_BASELINES = 4000  # episodes
MOST_IN_FULL = 14  # of the dial's settings
TUNED_SETTINGS = 7  # of an incumbent, for each cost
NEAR_ITS_COST = (0.95, 1.1)  # times an incumbent's cost by tuning, which is noisy
RANDOM = "random actions"


class _Trial(NamedTuple):
    strategy: Strategy
    episodes: float
    predictor: Predictor | None = None


Trials = dict[tuple[str, object], _Trial]  # by kind and name


@dataclass(frozen=True)
class SimulatorEvidence(Evidence):
    env: Environment
    settings: Evaluate

    @contextmanager
    def samples(
        self, family: Family, random: int, max_steps: float, worst_seen: Costs, progress: Progress
    ) -> Iterator[tuple[Samples, Array]]:
        """The settings' episodes as they are asked for, and the mean totals of `random` play.

        `worst_seen` is the greatest plain cost of an earlier episode.
        """
        with Runner(self.env, self.context.workers, self.context.max_steps) as runner:
            evaluator = EpisodeEvaluator(runner, self.task, self.context, progress)
            cuts = list[float]()
            dearest = list[Array]()

            def play(round_name: str, setting: int, count: int, steps: float) -> Array:
                totals = evaluator.measure(
                    f"{round_name} {setting}",
                    partial(at_setting, family, setting),
                    count,
                    derive(self.context.seed, "calibrate", round_name),
                    steps,
                    predictor=partial(predictions, family, setting),
                )
                cuts.append(float(np.min(totals.get("cut_after", np.inf))))
                dearest.extend(totals.get("dearest_step", ()))
                return np.column_stack(
                    [*map(totals.__getitem__, PLAYED), totals["predicted"][:, COSTS]]
                )

            seed = derive(self.context.seed, "calibrate", "random")
            tried = evaluator.measure("random", at_random(runner.task.actions), random, seed)
            known = derived(self.task, np.array(worst_seen)), self.context.gamma_c, runner.findings
            left = max_steps - tried["steps"].sum()
            means = np.hstack([tried[key].mean(axis=0) for key in PLAYED])
            yield (
                Samples(play, len(family.knobs), self.task, left, *known, cuts, dearest),
                means,
            )

    def certify(
        self, family: Family, request: CalibrationRequest
    ) -> tuple[Certificate, Calibrated]:
        """Pilot rounds choose the settings, and a last round of fresh episodes bounds them."""
        return certify_by_playing(family, request, self.env, self.samples, self.context)

    def evaluate(
        self, policy: Policy, budgets: list[Costs], incumbent: Family | None = None
    ) -> tuple[Columns, Evaluated]:
        """A table with a row for each episode, and the summary.

        A budget only draws one of a few settings as an episode starts, so all budgets share each
        setting's episodes. Without `max_steps`, a budget's numbers do not depend on the others.
        """
        seed = derive(self.context.seed, "evaluate")
        variants = Variants(incumbent) if incumbent else None
        with Runner(self.env, self.context.workers, self.context.max_steps) as runner:
            trials = self._trials(policy, budgets, runner.task, variants)
            played = _played(trials, runner, policy, seed, self.context)
        failed_shares = {
            key: float(np.sum(totals.pop("failures", 0))) / len(totals["steps"])
            for key, totals in played.items()
        }
        # A policy may be evaluated in another simulator than the one that certified it.
        broken = [caveat for each in runner.findings.each for caveat in caveats_for(each)]
        faults = *policy.certificate.faults, *uncertifiable(runner.findings.each)
        task = as_limited(runner.task, self.task)
        check_max_cost(task, np.concatenate([totals["cost"] for totals in played.values()]))

        compared = Played(policy.certificate, played)

        def of_kind(kind: str) -> dict[Any, Columns]:
            return {name: totals for (its, name), totals in played.items() if its == kind}

        def summaries(kind: str) -> tuple[Baseline, ...]:
            return tuple(compared.baseline((kind, name), name) for name in of_kind(kind))

        settings = of_kind("setting")
        corners = []
        counts = {}
        for k, totals in settings.items():
            measured = compared.baseline(("setting", k), policy.family.label(k))
            corners.append(Corner.of(measured, totals.pop("predicted"), task, k))
            totals.pop("dearest_step", None)
            if "action_counts" in totals:
                taken = totals.pop("action_counts").sum(axis=0)
                counts[k] = task.actions.tally(taken / len(totals["steps"]))
        parts = [_rows("calibrated", b, _drawn(policy, b, settings, seed), task) for b in budgets]
        parts += [_rows("raw", budget, totals, task) for budget, totals in of_kind("raw").items()]
        reward, cost = (played["simple", RANDOM][key] for key in ("reward", "cost"))
        random = RandomPolicy(
            float(reward.mean()), float(reward.min()), as_costs(cost.mean(axis=0))
        )
        summary = Evaluated(
            reference_for(self.task, self.env, budgets, self.context),
            warnings=tuple(dict.fromkeys([*policy.certificate.caveats, *broken])),
            random_policy=random,
            baselines=summaries("scripted"),
            max_cost=task.max_cost,
            simple=summaries("simple"),
            corners=tuple(corners),
            action_counts=counts,
            costs=policy.certificate.costs,
            largest_budget=as_costs(np.max(budgets, axis=0)),
            best_return=max(float(totals["reward"].max()) for totals in played.values()),
            steps=sum(int(totals["steps"].sum()) for totals in played.values()),
            widest_deviation=compared.widest_deviation,
            gains=compared.gains(budgets, variants) if variants else (),
            incumbent=incumbent.kind if incumbent else None,
            faults=tuple(dict.fromkeys(faults)),
            failed_share=min(failed_shares["setting", k] for k in settings),
        )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, summary

    def _trials(
        self, policy: Policy, budgets: list[Costs], task: Task, incumbent: Variants | None
    ) -> Trials:
        """The dial's settings, and then the policies that they are compared with."""
        certificate = policy.certificate
        family = policy.family
        episodes = self.settings.episodes_for(task.horizon, self.env.batched)
        used = {m.setting for budget in budgets for m, _ in certificate.lottery(budget)}
        on_dial = {*certificate.fallbacks, *(m.setting for m in certificate.corners)}
        if incumbent:
            beside = _beside_the_incumbent(incumbent, certificate)
            used |= on_dial if beside is None else beside
        # Many settings together play no more than so many would.
        each = episodes * min(1, MOST_IN_FULL / len(on_dial))
        trials: Trials = {
            ("setting", k): _Trial(
                partial(at_setting, family, k),
                each * (1 if k in used else UNUSED_SHARE),
                partial(predictions, family, k),
            )
            for k in sorted(on_dial)
        }
        if incumbent:
            trials |= _of_incumbent(incumbent, policy, budgets, trials, episodes)
        trials |= {("simple", name): trial for name, trial in _simple(task, episodes).items()}
        for name, script in self.env.baselines().items():
            trials["scripted", name] = _Trial(partial(ScriptedPlayer, script), episodes)
        raw = RAW_SHARE * episodes / task.cost_count
        for budget in budgets if with_q_values(family) else ():
            trials["raw", budget] = _Trial(partial(on_raw_dial, family, budget), raw)
        return trials


def _beside_the_incumbent(incumbent: Variants, certificate: Certificate) -> set[int] | None:
    """The dial's settings that cost as much as the incumbent does, or None if that is unknown."""
    if incumbent.as_given is None:
        return set()
    if incumbent.means is None:
        return None
    costs = np.outer(NEAR_ITS_COST, incumbent.means[incumbent.as_given, COSTS])
    return {m.setting for cost in costs for m, _ in certificate.lottery(as_costs(cost))}


def _of_incumbent(
    incumbent: Variants, policy: Policy, budgets: list[Costs], of_dial: Trials, episodes: int
) -> Trials:
    """The incumbent as it is, and its best settings by tuning, less those that the dial plays."""
    wanted = [] if incumbent.as_given is None else [incumbent.as_given]
    if incumbent.means is not None and policy.family.kind != incumbent.family.kind:
        most = TUNED_SETTINGS * policy.family.task.cost_count
        wanted += settings_to_measure(incumbent.means, budgets, most)
    on_dial = incumbent.on_dial(policy.certificate)
    return {
        ("incumbent", k): _Trial(partial(at_setting, incumbent.family, k), episodes)
        for k in wanted
        if k == incumbent.as_given or ("setting", on_dial.get(k)) not in of_dial
    }


def _simple(task: Task, episodes: int) -> dict[str, _Trial]:
    """Random actions, and the constant ones. Of many actions it takes some at even spaces."""
    episodes = min(episodes, MOST_FOR_BASELINES)
    trials = {RANDOM: _Trial(at_random(task.actions), RANDOM_SHARE * episodes)}
    if not task.actions.continuous:
        actions = np.unique(np.linspace(0, len(task.actions) - 1, MAX_CONSTANTS).round())
        family = ConstantFamily(task, actions.astype(int))
        each = episodes / len(actions)
        for k in family.knobs.tolist():
            trials[family.label(k)] = _Trial(partial(at_setting, family, k), CONSTANTS_SHARE * each)
    return trials


def _played(
    trials: Trials, runner: Runner, policy: Policy, seed: int, context: Context
) -> dict[Any, Columns]:
    """Each trial's totals. Under a cap on steps, the last trials are left out if none remain."""
    counts = [max(LEAST_EPISODES, int(trial.episodes)) for trial in trials.values()]
    progress = Progress("episodes", sum(counts))
    played = {}
    evaluator = EpisodeEvaluator(runner, policy.family.task, context, progress)
    left = allowed_steps("evaluation", context, runner.task)
    least = LEAST_EPISODES * (runner.task.horizon or 0)
    for i, ((kind, name), trial) in enumerate(trials.items()):
        if left < least:
            break
        spare = max(0, left - least * (len(counts) - i))
        steps = least + spare * counts[i] / sum(counts[i:])
        autoencoder = policy.autoencoder if kind in ("setting", "raw") else None
        played[kind, name] = totals = evaluator.measure(
            f"{kind} {name}", trial.strategy, counts[i], seed, steps, autoencoder, trial.predictor
        )
        left -= totals["steps"].sum()
    return played


def _drawn(policy: Policy, budget: Costs, settings: dict[int, Columns], seed: int) -> Columns:
    """Episode i of a budget is episode i of the setting that the dial draws for it."""
    played = sorted(m.setting for m, _ in policy.certificate.lottery(budget))
    count = min(len(settings[k]["steps"]) for k in played)
    budgets = np.tile(budget, (count, 1))
    # Systematic sampling gives each setting its share, as the gains in a verdict do.
    rng = stream(seed, "dial")
    uniform = (rng.permutation(count) + rng.random()) / count
    drawn = np.searchsorted(played, policy.certificate.draw(budgets, uniform))
    return {
        key: np.stack([settings[k][key][:count] for k in played])[drawn, np.arange(count)]
        for key in settings[played[0]]
    }


def _rows(dial: str, budget: Costs, totals: Columns, task: Task) -> Columns:
    count = len(totals["steps"])
    first = {"dial": np.full(count, dial), "budget": np.tile(budget, (count, 1))}
    return by_cost(first | totals, task.costs)
