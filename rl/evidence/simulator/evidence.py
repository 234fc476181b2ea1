"""Evidence from a simulator, which can play any policy on fresh episodes.

An evaluation's table has the columns `dial`, `budget`, `reward` and `cost`. The calibrated dial is
the policy. The raw dial trusts the network's own estimate of the cost, and is there for comparison.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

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
    LastRound,
    Order,
    predictions,
)
from rl.evidence.simulator.samples import LAST_ROUND, Samples
from rl.evidence.simulator.trials import RANDOM, Lineup, with_reuse
from rl.evidence.simulator.units import Units
from rl.families.base import Family
from rl.families.constant import free_constants
from rl.ops.bellman import COSTS
from rl.ops.seeds import derive, stream
from rl.progress import Progress
from rl.rollouts.allowances import allowed_steps
from rl.rollouts.checks import check_max_cost
from rl.rollouts.players import ScriptedPlayer, at_random, at_setting
from rl.rollouts.runner import Runner
from rl.types import Array, Columns


@dataclass(frozen=True)
class SimulatorEvidence(Evidence):
    env: Environment
    settings: Evaluate
    last_round: LastRound | None = None  # it is kept here, where an evaluation may reuse it

    @contextmanager
    def samples(
        self,
        latest: dict[int, Columns],
        family: Family,
        random: int,
        max_steps: float,
        worst_seen: Costs,
        progress: Progress,
    ) -> Iterator[tuple[Samples, Array | None]]:
        """The settings' episodes as they are asked for, and the mean totals of any `random` play.

        `worst_seen` is the greatest plain cost of an earlier episode. `latest` receives each
        setting's columns from the last round that it played.
        """
        with Runner(self.env, self.context.workers, self.context.max_steps) as runner:
            evaluator = EpisodeEvaluator(runner, self.task, self.context, progress)
            units = self._units(runner, self._seed_of(LAST_ROUND))
            cuts = list[float]()
            dearest = list[Array]()

            def play_round(
                name: str, settings: list[int], counts: list[int], first: int, steps: float = inf
            ) -> list[Array]:
                is_kept = not name.startswith("pilot")
                autoencoder = self.last_round.autoencoder if self.last_round and is_kept else None
                orders = []
                for k, count in zip(settings, counts, strict=True):
                    strategy = partial(at_setting, family, k)
                    predictor = partial(predictions, family, k)
                    label = f"{name} {k} from {first}" if first else f"{name} {k}"
                    orders.append(
                        Order(label, strategy, count, autoencoder, predictor, steps, first)
                    )
                player = replace(evaluator, units=units) if is_kept else evaluator
                played = player.measure(orders, self._seed_of(name))
                latest.update(zip(settings, played, strict=True))
                for totals in played:
                    cuts.append(float(np.min(totals.get("cut_after", np.inf))))
                    dearest.extend(totals.get("dearest_step", ()))
                return [
                    np.column_stack(
                        [*map(totals.__getitem__, PLAYED), totals["predicted"][:, COSTS]]
                    )
                    for totals in played
                ]

            def play(name: str, setting: int, count: int, steps: float) -> Array:
                return play_round(name, [setting], [count], 0, steps)[0]

            means = None
            if random:
                order = Order("random", at_random(runner.task.actions), random)
                (tried,) = evaluator.measure([order], self._seed_of("random"))
                max_steps -= tried["steps"].sum()
                means = np.hstack([tried[key].mean(axis=0) for key in PLAYED])
            known = derived(self.task, np.array(worst_seen)), self.context.gamma_c, runner.findings
            count = len(family.knobs)
            records = cuts, dearest, play_round
            yield Samples(play, count, self.task, max_steps, *known, *records, units=units), means

    def certify(
        self, family: Family, request: CalibrationRequest
    ) -> tuple[Certificate, Calibrated]:
        """Pilot rounds choose the settings, and a last round of fresh episodes bounds them."""
        latest: dict[int, Columns] = {}
        sampler = partial(self.samples, latest)
        certificate, summary = certify_by_playing(family, request, self.env, sampler, self.context)
        may_reuse = self.context.max_steps or Evaluate().reuses(self.task.horizon, self.env.batched)
        if self.last_round and may_reuse:
            self.last_round.record(certificate, latest)
        return certificate, summary

    def free_settings(self) -> Family | None:
        """Always an action whose price is 0, where the simulator keeps to its prices."""
        return free_constants(self.task) if self.env.keeps_to_prices else None

    def evaluate(
        self, policy: Policy, budgets: list[Costs], incumbent: Family | None = None
    ) -> tuple[Columns, Evaluated]:
        """A table with a row for each episode, and the summary.

        A budget only draws one of a few settings as an episode starts, so all budgets share each
        setting's episodes. Without `max_steps`, a budget's numbers do not depend on the others.
        """
        variants = Variants(incumbent) if incumbent else None
        with Runner(self.env, self.context.workers, self.context.max_steps) as runner:
            lineup = self._lineup(policy, budgets, variants, runner.task)
            seed = derive(self.context.seed, "evaluate")
            if lineup.reused:
                seed = self._seed_of(LAST_ROUND)
            allowed = allowed_steps("evaluation", self.context, runner.task)
            affordable = allowed / (runner.task.horizon or 1)
            progress = Progress("episodes", min(lineup.fresh_episodes, affordable))
            units = self._units(runner, seed)
            evaluator = EpisodeEvaluator(runner, policy.family.task, self.context, progress, units)
            played = lineup.play(evaluator, seed)
        steps = _steps_in(played.values()) - _steps_in(lineup.reused.values())
        failed_shares = {
            key: float(np.sum(totals.pop("failures", 0))) / len(totals["steps"])
            for key, totals in played.items()
        }
        # A policy may be evaluated in another simulator than the one that certified it.
        broken = [caveat for each in runner.findings.each for caveat in caveats_for(each)]
        faults = *policy.certificate.faults, *uncertifiable(runner.findings.each)
        task = as_limited(runner.task, self.task)
        check_max_cost(task, np.concatenate([totals["cost"] for totals in played.values()]))

        reused = {k: len(totals["steps"]) for k, totals in lineup.reused.items()}
        is_continuous = task.actions.continuous
        compared = Played(policy.certificate, played, reused, lineup.used, units, is_continuous)

        def of_kind(kind: str) -> dict[Any, Columns]:
            return {name: totals for (its, name), totals in played.items() if its == kind}

        def summaries(kind: str) -> tuple[Baseline, ...]:
            return tuple(compared.baseline((kind, name), name) for name in of_kind(kind))

        settings = {k: played["setting", k] for k in lineup.on_dial}
        corners = []
        counts = {}
        for k, totals in settings.items():
            measured = compared.baseline(("setting", k), policy.family.label(k))
            corner = Corner.of(measured, totals.pop("predicted"), task, k)
            # A learner's predictions are for the scenarios that it trained on.
            corners.append(replace(corner, predicted=None) if units.is_sample else corner)
            totals.pop("dearest_step", None)
            if "action_counts" in totals:
                taken = totals.pop("action_counts").sum(axis=0)
                counts[k] = task.actions.tally(taken / len(totals["steps"]))
        held_out = {k: units.held_out_columns(totals) for k, totals in settings.items()}
        parts = [_rows("calibrated", b, _drawn(policy, b, held_out, seed), task) for b in budgets]
        for budget, totals in of_kind("raw").items():
            parts.append(_rows("raw", budget, units.held_out_columns(totals), task))
        gains = compared.gains(budgets, variants) if variants else ()
        if not lineup.meets_tuned(compared.paired_episodes):
            gains = tuple(each for each in gains if each.rival != "tuned incumbent")
        summary = Evaluated(
            reference_for(self.task, self.env, budgets, self.context),
            warnings=tuple(dict.fromkeys([*policy.certificate.caveats, *broken])),
            random_policy=_random_policy(played.get(("simple", RANDOM))),
            baselines=summaries("scripted"),
            max_cost=task.max_cost,
            simple=summaries("simple"),
            corners=tuple(corners),
            action_counts=counts,
            costs=policy.certificate.costs,
            largest_budget=as_costs(np.max(budgets, axis=0)),
            best_return=max(float(totals["reward"].max()) for totals in played.values()),
            steps=steps,
            widest_deviation=compared.widest_deviation,
            gains=gains,
            incumbent=incumbent.kind if incumbent else None,
            faults=tuple(dict.fromkeys(faults)),
            failed_share=min(failed_shares["setting", k] for k in settings),
            chosen_among=compared.chosen_among,
            paired_episodes=compared.paired_episodes if gains else None,
            scenarios=units.summary(policy.certificate, budgets, settings),
        )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, summary

    def _seed_of(self, round_name: str) -> int:
        return derive(self.context.seed, "calibrate", round_name)

    def _units(self, runner: Runner, seed: int) -> Units:
        return Units(runner.simulator.scenarios, seed, is_exact=self.task.max_cost is not None)

    def _lineup(
        self, policy: Policy, budgets: list[Costs], incumbent: Variants | None, task: Task
    ) -> Lineup:
        scripted = {name: partial(ScriptedPlayer, s) for name, s in self.env.baselines().items()}
        episodes = self.settings.episodes_for(task.horizon, self.env.batched)
        steps = allowed_steps("evaluation", self.context, task)
        lineup = Lineup(policy, budgets, incumbent, scripted, episodes, steps)
        last_round = self.last_round.by_setting(policy.certificate) if self.last_round else {}
        return with_reuse(lineup, last_round, self.settings.reuses(task.horizon, self.env.batched))


def _steps_in(played: Iterable[Columns]) -> int:
    return sum(int(totals["steps"].sum()) for totals in played)


def _random_policy(totals: Columns | None) -> RandomPolicy | None:
    if totals is None:
        return None
    reward = totals["reward"]
    cost = as_costs(totals["cost"].mean(axis=0))
    return RandomPolicy(float(reward.mean()), float(reward.min()), cost)


def _drawn(policy: Policy, budget: Costs, settings: dict[int, Columns], seed: int) -> Columns:
    """Episode i of a budget is episode i of the setting that the dial draws for it.

    No two share a seed. Where the settings have unequal episodes, those with fewer come first.
    """
    weights = {m.setting: weight for m, weight in policy.certificate.lottery(budget)}
    played = sorted(weights, key=lambda k: (len(settings[k]["steps"]), k))
    sizes = np.array([len(settings[k]["steps"]) for k in played])
    count = round(np.min(sizes / np.cumsum([weights[k] for k in played])))
    # Systematic sampling gives each setting its share, as the gains in a verdict do.
    rng = stream(seed, "dial")
    uniform = (rng.permutation(count) + rng.random()) / count
    drawn = policy.certificate.draw(np.tile(budget, (count, 1)), uniform)
    places = (drawn[:, None] == played).argmax(axis=1)
    if np.ptp(sizes):
        places.sort()
    numbers = np.flatnonzero(np.arange(count) < sizes[places])
    rows = (np.cumsum(sizes) - sizes)[places[numbers]] + numbers
    return {
        key: np.concatenate([settings[k][key] for k in played])[rows] for key in settings[played[0]]
    }


def _rows(dial: str, budget: Costs, totals: Columns, task: Task) -> Columns:
    count = len(totals["steps"])
    first = {"dial": np.full(count, dial), "budget": np.tile(budget, (count, 1))}
    return by_cost(first | totals, task.costs)
