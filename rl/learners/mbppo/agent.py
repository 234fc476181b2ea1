"""Model-based PPO, for every multiplier at once.

repeat, a few times:
    play real episodes, at first by the user's rule or at random
    compare their totals with what the model predicts for them
    fit a new model on all the real episodes
    train `mppo` in it
measure each setting in the last model, so that calibration can choose among them
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from rl.data import summaries
from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.families.base import Family
from rl.learners.goal import Point
from rl.learners.mbppo.checks import Check, checked, means_in, relative_error
from rl.learners.mbppo.imagination import Imagination
from rl.learners.mbppo.settings import MbppoSettings
from rl.learners.mppo.agent import MppoAgent
from rl.learners.mppo.positions import near_budgets
from rl.learners.online.agent import Agent, OnlineProblem
from rl.models.dynamics.exogenous import exogenous_columns, unrefuted_columns
from rl.models.dynamics.model import DynamicsModel
from rl.models.dynamics.regressor import Size, width_for
from rl.ops.seeds import derive, stream
from rl.rollouts.players import (
    Strategy,
    at_any_setting,
    at_random,
    at_setting,
    held_at_random,
    with_noise,
)
from rl.rollouts.runner import Request, Runner, whole
from rl.types import Array, Columns


class MbppoAgent(Agent):
    """Its model follows from its real episodes, so a checkpoint holds only those."""

    def __init__(self, settings: MbppoSettings, problem: OnlineProblem) -> None:
        assert settings.steps
        assert settings.imagined_steps
        self._tuning = settings.model_tuning
        self._problem = problem
        self._task = problem.runner.task
        self._total_steps = settings.steps
        self._imagined_for_each_step = settings.imagined_steps / settings.steps
        self._length = float(self._task.horizon or settings.tuning.assumed_horizon)

        # The user's rule may need the real simulator, so it is never asked about imagined states.
        self._mppo = MppoAgent(settings.in_the_model(self._length), problem, imitates=False)
        self._rounds = 0
        self._real: Transitions | None = None
        self._twins = np.zeros((0, 2), int)
        self._checks = np.zeros((0, len(Check._fields), 1 + self._task.cost_count))
        self._round_of_check = np.zeros(0, int)
        self._positions = np.zeros(0)  # of the final settings
        self._means = np.zeros(0)
        self._model: DynamicsModel | None = None

    def train_until(self, until: int) -> None:
        count = len(self._tuning.rounds)
        while self._rounds < count and (
            until >= self._total_steps or until > round(self._rounds * self._total_steps / count)
        ):
            self._play_round((self._rounds + 1) * self._total_steps / count)
            self._rounds += 1
            self._model = None
            imagined = self._tuning.rounds[self._rounds - 1] * self._imagined_steps
            siblings = self._tuning.siblings
            env = Imagination(self._latest_model(), is_expected=True, siblings=siblings)
            self._mppo.train_in(Runner.on(env.open()), max(1, int(imagined)), siblings)
            if self._rounds == count:
                self._choose_settings()

    def end_at(self, steps: int) -> None:
        self._total_steps = steps
        self._mppo.end_at(self._imagined_steps)

    @property
    def _imagined_steps(self) -> int:
        return max(1, round(self._imagined_for_each_step * self._total_steps))

    def _play_round(self, until: float) -> None:
        """Play real episodes until about so many steps, and test the model on them."""
        tuning = self._tuning
        earlier_episodes, steps = self.played()
        length = steps / earlier_episodes if steps else self._length
        room = (self._total_steps - steps) // (self._task.horizon or length)
        episodes = int(max(min(round((until - steps) / length), room), not steps))
        if not episodes:
            return
        strategies = self._strategies()[:episodes]
        wants_twins = self._problem.env.exogenous_columns is None
        twins = min(tuning.twins, (episodes - len(strategies)) // 4) * wants_twins
        shares = np.array_split(np.arange(episodes - 2 * twins), len(strategies))
        seed = derive(self._problem.seed, "real", self._rounds)
        requests = [
            Request(strategy, len(share), derive(seed, i), whole)
            for i, (strategy, share) in enumerate(zip(strategies, shares, strict=True))
        ]
        if twins:
            pair = strategies[len(strategies) // 2], at_random(self._task.actions)
            requests += [Request(strategy, twins, seed, whole) for strategy in pair]
        batches = [concatenate(each.digests) for each in self._problem.runner.play_all(requests)]

        if self._real:
            tested = zip(strategies, batches, strict=False)
            checks = [checked(self._latest_model(), *each, seed) for each in tested]
            self._checks = np.concatenate([self._checks, checks])
            self._round_of_check = np.append(self._round_of_check, [self._rounds] * len(checks))
        self._real = concatenate([self._real, *batches] if self._real else batches)
        first = self._real.episodes - 2 * twins + np.arange(twins)
        self._twins = np.vstack([self._twins, np.column_stack([first, first + twins])])

    def _strategies(self) -> list[Strategy]:
        """What the next real episodes play."""
        tuning = self._tuning
        actions = self._task.actions
        if family := self._mppo.family():
            count = tuning.tested_settings
            shares = (np.arange(count) + stream(self._problem.seed, self._rounds).random()) / count
            settings = np.unique((shares * len(family.knobs)).astype(int)).tolist()
            greedy = [partial(at_setting, family, setting) for setting in settings]
            return [with_noise(each, actions, tuning.epsilon) for each in greedy]
        if incumbent := self._problem.incumbent:
            scattered = partial(at_any_setting, incumbent)
            noisy = with_noise(scattered, actions, tuning.incumbent_epsilon)
            return [noisy, noisy, held_at_random(actions)]
        return [held_at_random(actions)]

    def _latest_model(self) -> DynamicsModel:
        """That of the real episodes so far."""
        if self._model is None:
            tuning = self._tuning
            batch = self.batch()
            rng = stream(self._problem.seed, "model", self._rounds)
            if (is_named := self._named_columns()) is None:
                is_exogenous = exogenous_columns(batch, self._twins, rng)
            else:
                is_exogenous = unrefuted_columns(batch, is_named, rng)
            updates = int(tuning.updates * np.sqrt(self._rounds / len(tuning.rounds)))
            size = Size(tuning.members, updates, width_for(self._task), self._problem.device)
            self._model = DynamicsModel.fit(batch, is_exogenous, size, rng)
        return self._model

    def _named_columns(self) -> Array | None:
        """[columns]: those that the user gave as exogenous, if any."""
        named = self._problem.env.exogenous_columns
        return None if named is None else self._task.layout.columns_named(named, "env.exogenous")

    def _choose_settings(self) -> None:
        """Measure the usual settings in the model. A good one moves them to the budgets."""
        self._positions = self._mppo.calibrated_positions()
        self._means = self._estimates()
        is_good = len(self._checks) and self._model_error() <= self._tuning.tolerance
        if is_good and self._problem.budgets and self._task.cost_count == 1:
            budgets = np.ravel(self._problem.budgets)
            self._positions = near_budgets(self._positions[:, 0], self._means[:, 1], budgets)
            self._means = self._estimates()

    def _estimates(self) -> Array:
        family = self._mppo.family_at(self._positions)
        return means_in(self._latest_model(), family, self._tuning.estimate_episodes, self._problem)

    def family(self) -> Family | None:
        if not len(self._means):
            return self._mppo.family()
        return replace(self._mppo.family_at(self._positions), means=self._means)

    def tables(self) -> dict[str, Columns]:
        real, predicted, *_ = self._checks.transpose(1, 0, 2)
        names = "reward", *self._task.cost_names
        checks = {
            "round": self._round_of_check.repeat(len(names)),
            "total": np.tile(names, len(real)),
            "real": real.ravel(),
            "predicted": predicted.ravel(),
        }
        return {summaries.MODEL_CHECKS: checks} if len(real) else {}

    def chosen(self) -> dict[str, object]:
        model = self._latest_model()
        names = np.array(self._task.layout.column_names)
        found = {"replayed_columns": names[model.is_exogenous].tolist()}
        is_named = self._named_columns()
        if is_named is not None and (is_refuted := is_named & ~model.is_exogenous).any():
            found |= {"refuted_columns": names[is_refuted].tolist()}
        found |= {"model_sees_the_past": model.has_history}
        found |= {"imagined_steps": self._mppo.played()[1]}
        if len(self._checks):
            found |= {"model_error": self._model_error()}
        return dict(found)

    def _model_error(self) -> float:
        """Over several rounds, since a wrong model can lead to policies that it happens to predict.

        The first test is left out, as that model has seen no trained policy.
        """
        rounds = np.unique(self._round_of_check)
        later = rounds[1:] if len(rounds) > 1 else rounds
        by_round = (self._checks[self._round_of_check == each] for each in later)
        return float(np.mean([relative_error([Check(*row) for row in each]) for each in by_round]))

    def training_metrics(self) -> Point:
        return self._mppo.training_metrics()

    def played(self) -> tuple[int, int]:
        return (self._real.episodes, len(self._real)) if self._real else (0, 0)

    def batch(self) -> Transitions:
        assert self._real
        return self._real

    def parameters(self) -> dict[str, Array]:
        return self._mppo.parameters()

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        self._mppo.load_parameters(parameters)

    def training_state(self) -> dict[str, Array]:
        state = {"rounds": np.array(self._rounds), "twins": self._twins, "means": self._means}
        state |= {"positions": self._positions}
        state |= {"checks": self._checks, "round_of_check": self._round_of_check}
        state |= nested("mppo", self._mppo.training_state())
        return state | nested("real", self._real.columns() if self._real else {})

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        self._rounds = int(saved["rounds"])
        self._twins = saved["twins"]
        self._means = saved["means"]
        self._positions = saved["positions"]
        self._checks = saved["checks"]
        self._round_of_check = saved["round_of_check"]
        self._mppo.load_training_state(under("mppo", saved))
        if columns := under("real", saved):
            self._real = Transitions(self._task, **columns)
