"""A search from end to end. One that was killed plays its waves again, from the cache."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from math import isnan
from pathlib import Path
from typing import Any

from rl.api.search.reading import read_request
from rl.api.search.waves import Trial, WaveRunner
from rl.api.search.winner import experiment_text
from rl.data.failures import Failure
from rl.data.words import show
from rl.envs.gym import Gym
from rl.errors import InputError
from rl.lab.reports.ranking import COMPLETE, OF_CURVES
from rl.lab.search.proposals import Proposer
from rl.planning.config.composing import Composer
from rl.planning.config.expanding import runs_at
from rl.planning.launching import Launcher
from rl.planning.planner import Planned, unfinished_entry
from rl.planning.trial import sample_of
from rl.reporting.results import FRESH, Searched, Unfinished
from rl.types import LOWER_IS_BETTER

FRESH_SEEDS_FROM = 1000  # above the search's own
PRUNABLE = ("kept_reward", "area", "strength", "final_strength", "max_strength", "fitness")


class Searcher:
    """One search: waves of trials, and then the winner again on fresh seeds."""

    def __init__(self, overrides: Sequence[str], conf: Path, launcher: Launcher) -> None:
        self._composer = Composer(conf)
        self._launcher = launcher
        request = read_request(overrides, self._composer)
        self._request = request
        self._fixed = dict(request.fixed)
        self._start, *_ = runs_at(request.start, request.seeds, self._composer)
        self._objective = self._start.settings.objective
        self._check_start()
        self._runner = WaveRunner(launcher, self._start.settings.name)
        self._trials: list[Trial] = []
        self._seen: set[str] = set()
        self._notes: list[str] = []

    def run(self) -> Path:
        """Search, write the results, and return their folder."""
        self._pin_budgets()
        self._explore()
        winner = self._best()
        if winner is None:
            reasons = dict.fromkeys(
                t.reason or f"{self._objective} is undefined." for t in self._trials
            )
            raise InputError("No trial gave a result. " + " ".join(list(reasons)[:3]))
        searched = self._confirm(winner)
        winner.planned = self._runner.planner.lay_out(winner.runs)
        folder = self._publish(
            [each for t in self._trials if t.status == COMPLETE for each in t.planned],
            unfinished=[self._unfinished(t) for t in self._trials if t.status != COMPLETE],
            search=asdict(searched),
            winner=experiment_text(winner.runs[0], self._request.seeds),
        )
        self._runner.finish()
        return folder

    def _check_start(self) -> None:
        start = self._start
        objective = self._objective
        one_learner = all(each.key != "learner" for each in self._request.dimensions)
        if objective in OF_CURVES and one_learner and not start.learner.has_learning_curve:
            raise InputError(f"objective={objective} needs a learning curve, so an online learner.")
        if objective == "fitness" and start.settings.solved is None:
            raise InputError("objective=fitness needs solved=, the return of a known solution.")
        if objective == "consistency" and len(self._request.seeds) < 2:
            raise InputError("objective=consistency needs several seeds, such as seed=0,1,2.")
        if len(start.settings.variants.split()[1]) > 1:
            raise InputError("A search learns one target. Name it: variants.targets=[{key:value}].")

    def _pin_budgets(self) -> None:
        """Give all trials the same budgets. Otherwise each would choose its own."""
        task = sample_of(self._start.env).task
        if self._start.settings.budgets or (task and task.is_free):
            return
        _say("Running the starting point, to choose the budgets.")
        probe = self._trial("start", {}, self._request.seeds, self._request.start)
        self._runner.measure([probe])
        if probe.status != COMPLETE:
            raise InputError(f"{probe.reason} That was the starting point; budgets=[...] skips it.")
        self._fixed["budgets"] = probe.budgets

    def _explore(self) -> None:
        search = self._request.search
        trials = self._trials
        proposer = Proposer(self._request, self._objective in LOWER_IS_BETTER)
        while len(trials) < search.trials and not self._notes:
            proposals = []
            first = len(trials)
            while len(trials) < min(search.trials, first + search.wave):
                if not (proposal := proposer.ask(self._admit)):
                    self._notes.append(f"The space held only {len(trials)} different trials.")
                    break
                proposals.append(proposal)
            self._runner.measure(trials[first:], search.prune and self._objective in PRUNABLE)
            for proposal, trial in zip(proposals, trials[first:], strict=True):
                proposer.tell(proposal, trial.objective)
                outcome = f"{self._objective} {trial.objective:.4g}"
                outcome = f"{trial.status}: {trial.reason}" if trial.reason else outcome
                settings = " ".join(f"{key}={show(value)}" for key, value in trial.point.items())
                _say(f"{trial.name} of {search.trials}: {outcome}\n  {settings}")

    def _admit(self, point: dict[str, Any]) -> bool:
        """Makes it the next trial, unless an earlier one comes to the same settings."""
        trial = self._trial(f"trial {len(self._trials) + 1}", point, self._request.seeds)
        same = trial.runs[0].plain | {"trial": None} if trial.runs else point
        if (identity := json.dumps(same, sort_keys=True)) in self._seen:
            return False
        self._seen.add(identity)
        self._trials.append(trial)
        return True

    def _trial(
        self, name: str, point: dict[str, Any], seeds: list[int], base: dict[str, Any] | None = None
    ) -> Trial:
        trial = Trial(name, point)
        settings = (base or {}) | self._fixed | point | {"trial": name}
        try:
            trial.runs = runs_at(settings, seeds, self._composer, point)
        except InputError as error:
            trial.stop(Failure.of(error))
        return trial

    def _best(self) -> Trial | None:
        scored = [trial for trial in self._trials if not isnan(trial.objective)]
        pick = min if self._objective in LOWER_IS_BETTER else max
        return pick(scored, key=lambda trial: trial.objective, default=None)

    def _confirm(self, winner: Trial) -> Searched:
        request = self._request
        first = max(request.seeds) + FRESH_SEEDS_FROM
        seeds = list(range(first, first + request.search.fresh_seeds))
        _say(f"Running {winner.name} and the starting point on fresh seeds.")
        pair = [
            self._trial("winner", winner.point, seeds),
            self._trial("start", {}, seeds, request.start),
        ]
        self._runner.measure(pair)
        if done := [trial for trial in pair if trial.status == COMPLETE]:
            planned = [each for trial in done for each in trial.planned]
            self._publish(planned, name=f"{self._start.settings.name}/{FRESH}", unfinished=[])
        self._notes += [
            f"On fresh seeds the {t.name} gave no result: {t.reason}" for t in pair if t.reason
        ]
        if self._start.logged:
            self._notes.append("Fresh seeds split the same logs anew, so some of the luck remains.")
        env = self._start.env
        if isinstance(env, Gym) and env.listed_scenarios.is_split:
            self._notes.append(
                "Held-out scenarios chose the winner, so its figures may flatter it. Judge it on "
                "other scenarios with rl.evaluate."
            )
        fresh = {t.name: tuple(None if isnan(v) else v for v in t.by_seed) for t in done}
        return Searched(
            request.search.sampler, winner.name, tuple(seeds), fresh, tuple(self._notes)
        )

    def _unfinished(self, trial: Trial) -> dict[str, Any]:
        if trial.runs:
            return unfinished_entry(trial.runs[0], trial.status, trial.reason)
        swept = {key: show(value) for key, value in trial.point.items()}
        env, learner = ((self._start.files | swept)[key] for key in ("env", "learner"))
        task = self._start.task
        return asdict(Unfinished(task, trial.name, trial.status, trial.reason, env, learner, swept))

    def _publish(self, planned: list[Planned], **more: Any) -> Path:
        graph = self._runner.planner.plan(planned, **more)
        if not graph.analysis.marker.exists() and self._launcher.run(graph):
            raise InputError("The report could not be written. The same command goes on from here.")
        return graph.analysis.folder


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
