"""Choosing a source, and starting a fitted learner from it."""

from types import SimpleNamespace

import numpy as np
import pytest

from rl.data.context import Context
from rl.envs.tasks.classic import CartPole, MountainCar
from rl.envs.tasks.slot_filling import SlotFilling
from rl.lab.autoencoder import FitAutoencoder
from rl.lab.transfer.fine_tuning import fine_tune
from rl.lab.transfer.selection import SourceLibrary, autoencoder_error, bellman_error
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.ftq import Ftq
from rl.learners.fitted.mftq import Mftq
from rl.models.autoencoder import raw_outcomes
from tests.support import play, problem_for, setting_means, toy


def gamble(reward=1.0):
    return toy("Gamble", {"steps": 3, "reward": reward})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "envs"),
    [
        ("per_action", [CartPole(0.6), CartPole(0.9), CartPole(0.9, force=-10)]),
        ("plain", [MountainCar(force=0.001), MountainCar(force=0.002)]),
    ],
)
def test_autoencoders_pick_the_matching_world_from_200_transitions(form, envs):
    settings, episodes = FitAutoencoder(form, updates=500), 100 if form == "per_action" else 20
    models = [settings.fit(play(env, episodes), Context())[0] for env in envs]
    library = SourceLibrary("autoencoder", (), tuple(models), 0)
    seen = [play(env, 15, seed=1).take(np.s_[:200]) for env in envs]
    assert [library.choice(library.errors(batch, 1)) for batch in seen] == list(range(len(envs)))


def test_a_better_forecast_of_the_cost_outweighs_slight_errors_in_many_columns():
    batch = play(SlotFilling(), 200)
    variance = raw_outcomes(batch).var(axis=0)

    def error(state, cost):
        misses = variance * [*[state] * (len(variance) - 2), 0.26, cost]
        return autoencoder_error(SimpleNamespace(outcome_errors=lambda _: misses[None]), batch)

    assert error(state=0, cost=0.63) == pytest.approx((0.01 * 0.27 * 0.64) ** (1 / 3))
    assert error(state=0.001, cost=0.7) < error(state=0, cost=0.9)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Mftq, Bftq])
def test_bellman_errors_are_in_the_targets_units_whatever_the_sources_scale(learner):
    small, large = (
        learner(updates=600, heads=3).fit_batch(problem_for(play(gamble(r), 200))).family
        for r in (1, 10)
    )
    batch = play(gamble(10), 200, seed=1)
    assert bellman_error(large, batch, 1) < 0.5
    # Half of the steps pay 9 more than the small source expects.
    assert bellman_error(small, batch, 1) == pytest.approx(81 / 2, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Mftq, Bftq, Ftq])
def test_few_episodes_leave_the_source_nearly_as_it_was_and_many_overrule_it(learner):
    settings = learner(updates=600, heads=4)
    source = settings.fit_batch(problem_for(play(gamble(), 300))).family

    def adapted(episodes):
        problem = problem_for(play(gamble(-1), episodes))
        return fine_tune(settings, problem, source, 300).family

    assert setting_means(gamble(-1), adapted(3), 16)[:, 0].min() <= -2
    assert setting_means(gamble(-1), adapted(300), 16)[:, 0].min() == 0
