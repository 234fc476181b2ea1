"""Choosing a source, and starting a fitted learner from it."""

from dataclasses import replace

import numpy as np
import pytest

from rl.data.checkpoints import Checkpoints
from rl.envs.classic import CartPole, MountainCar
from rl.learners.autoencoder import FitAutoencoder
from rl.learners.bftq import Bftq
from rl.learners.ftq import Ftq
from rl.learners.mftq import Mftq
from rl.learners.selection import Library, bellman_error
from tests.support import play, problem_for, setting_means, toy


def gamble(reward=1.0):
    return toy("Gamble", {"steps": 3, "reward": reward})


@pytest.mark.parametrize(
    ("form", "envs"),
    [
        ("per_action", [CartPole(0.6), CartPole(0.9), CartPole(0.9, force=-10)]),
        ("plain", [MountainCar(force=0.001), MountainCar(force=0.002)]),
    ],
)
def test_autoencoders_pick_the_matching_world_from_200_transitions(form, envs):
    settings, episodes = FitAutoencoder(form, updates=500), 100 if form == "per_action" else 20
    models = [settings.fit(play(env, episodes), 0, "cpu", Checkpoints())[0] for env in envs]
    library = Library("autoencoder", (), tuple(models), 0)
    seen = [play(env, 15, seed=1).take(np.s_[:200]) for env in envs]
    assert [library.choice(library.errors(batch, 1)) for batch in seen] == list(range(len(envs)))


@pytest.mark.parametrize("learner", [Mftq, Bftq])
def test_bellman_errors_are_in_the_targets_units_whatever_the_sources_scale(learner):
    small, large = (
        learner(updates=600, heads=3).fit(problem_for(play(gamble(r), 200))).family for r in (1, 10)
    )
    batch = play(gamble(10), 200, seed=1)
    assert bellman_error(large, batch, 1) < 0.5
    # Half of the steps pay 9 more than the small source expects.
    assert bellman_error(small, batch, 1) == pytest.approx(81 / 2, rel=0.1)


@pytest.mark.parametrize("learner", [Mftq, Bftq, Ftq])
def test_few_episodes_leave_the_source_nearly_as_it_was_and_many_overrule_it(learner):
    settings = learner(updates=600, heads=4)
    source = settings.fit(problem_for(play(gamble(), 300))).family

    def adapted(episodes):
        problem = problem_for(play(gamble(-1), episodes))
        return settings.fit(replace(problem, source=(source, 300))).family

    assert setting_means(gamble(-1), adapted(3), 16)[:, 0].min() <= -2
    assert setting_means(gamble(-1), adapted(300), 16)[:, 0].min() == 0
