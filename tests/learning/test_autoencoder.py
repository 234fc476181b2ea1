from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from rl.data.context import Context
from rl.envs.tasks.corridors import Corridors
from rl.lab.autoencoder import FitAutoencoder
from rl.models.autoencoder import load_autoencoder, save_autoencoder
from tests.learners.test_fitted import Killed, Mortal
from tests.support import play, run_pipeline


@cache
def fitted(form):
    return FitAutoencoder(form, updates=1500).fit(play(Corridors(), 2000), Context())[0]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["plain", "per_action"])
def test_flags_a_changed_task_and_not_the_same_one(form, tmp_path):
    save_autoencoder(tmp_path, fitted(form))
    model, same = load_autoencoder(tmp_path), play(Corridors(), 1000, seed=1)
    assert 0.002 < model.unfamiliar(same).mean() < 0.02
    assert model.unfamiliar(play(Corridors(noise=1.0), 1000, seed=1)).mean() > 0.06
    assert model.unfamiliar(replace(same, action=(same.action + 1) % 5)).mean() > 0.3
    assert model.unfamiliar(replace(same, cost=same.cost + 1)).mean() > 0.99


def test_a_killed_fit_ends_the_same(tmp_path):
    batch, settings = play(Corridors(), 100), FitAutoencoder(updates=250)
    expected, _ = settings.fit(batch, Context())
    with pytest.raises(Killed):
        settings.fit(batch, Context(checkpoints=Mortal(tmp_path, lives=2)))
    resumed, _ = settings.fit(batch, Context(checkpoints=Mortal(tmp_path, lives=2)))
    np.testing.assert_array_equal(resumed.errors(batch), expected.errors(batch))


@pytest.mark.slow
def test_latent_features_learn(folder):
    _, frontier = run_pipeline(
        "features=latent",
        "env=finite",
        "env.instance=102",
        "learner=mftq",
        "collect.episodes=1000",
        "collect.exploration=random",
        "autoencoder.updates=1000",
        "learner.updates=3000",
        "calibrate.episodes=10000",
    )
    feasible = frontier[frontier.certified == "exact"]
    assert feasible.reward.sum() > 0.95 * feasible.optimum.sum()
    (weights,) = folder.glob("results/smoke/policies/*/*/weights.safetensors")
    assert b"encoder.dense0.weight" in weights.read_bytes()
