import numpy as np
import pytest
from scipy import stats

from rl.envs.tasks.pig_chase import PigChase
from rl.lab.probing.hidden_states import Recorder, StateReader, classes
from rl.lab.probing.probes import projections, readability
from rl.rollouts.players import RandomPlayer
from tests.lab.agents.test_memory import FEATURES, untrained


def test_the_probe_reaches_the_best_possible_accuracy_and_cannot_memorise():
    rng, step = np.random.default_rng(0), np.arange(9000) % 3
    rare = rng.random(9000) < 0.2
    states = rng.normal(size=(9000, 30))
    states[:, 0] += step * rare
    found = [row["accuracy"] for row in readability(states, step, np.where(rare, "a", "b"))]
    assert found == pytest.approx(stats.norm.cdf(np.arange(3) / 2), abs=0.03)
    wide, step = rng.normal(size=(200, 400)), np.zeros(200, int)
    assert next(readability(wide, step, np.array(["a", "b"] * 100)))["accuracy"] < 0.6
    assert not list(readability(wide, step, np.array(["a"] * 195 + ["b"] * 5)))


@pytest.mark.parametrize("rows", [4, 60])
def test_every_projection_keeps_distant_groups_apart(rows):
    group = np.arange(rows) % 2
    states = np.random.default_rng(0).normal(size=(rows, 5)) + 50 * group[:, None]
    planes = projections(np.vstack([states, states]), seed=0)
    assert list(planes) == ["PCA", "t-SNE", "Isomap"]
    for plane in planes.values():
        assert np.array_equal(plane[:rows], plane[rows:])
        gaps = np.linalg.norm(plane[:rows, None] - plane[:rows], axis=2)
        assert rows == 4 or np.array_equal(group[gaps.argsort(axis=1)[:, 1]], group)


def test_labels_and_memories_stay_with_their_episodes_as_others_end():
    simulator, network = PigChase().open(), untrained(0)
    simulator.capacity = 32
    readers = {
        "memory": StateReader(network, FEATURES),
        "seen": StateReader(Echo(), FEATURES, code=True),
    }
    found = Recorder(simulator, readers, "partner", steps=20).record(RandomPlayer, 80, seed=0)
    assert (found.step.max(), len(set(found.episode))) == (19, 80)
    assert len(set(np.bincount(found.episode))) > 3
    for episode in range(80):
        own, memory = found.episode == episode, network.blank_memory(1)
        assert len(set(found.label[own])) == 1
        for inputs in found.states["seen"][own]:
            network(inputs[None], memory)
        np.testing.assert_allclose(found.states["memory"][own][-1], memory[0], atol=1e-3)


class Echo:
    """A network whose code is its input."""

    shape = untrained(0).shape
    blank_memory = untrained(0).blank_memory

    def __call__(self, inputs, memory):
        return inputs


def test_many_labels_become_a_few_classes():
    assert classes(np.array([True, 3, "x"], object)).tolist() == ["True", "3", "x"]
    quartiles = classes(np.arange(1, 13).astype(object)).tolist()
    assert quartiles == np.repeat(["up to 3", "3 to 6", "6 to 9", "over 9"], 3).tolist()
    words = classes(np.array([*"abcdefghi" * 2, *"xyz"], object)).tolist()
    assert words == [*"abcdefghi" * 2, *["other"] * 3]
