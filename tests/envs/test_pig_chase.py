from functools import partial

import numpy as np
import pytest

from rl.envs.tasks.cue import Cue
from rl.envs.tasks.pig_chase import CELLS, FORWARD, LEFT, PEN, RIGHT, STATE, PigChase
from rl.rollouts.players import ScriptedPlayer
from tests.support import means, play

STILL = PigChase(p_pig_moves=0)


def pose(x, y, heading):
    return 4 * CELLS.index((x, y)) + "NESW".index(heading)


def turn(agent, partner, pig, action, focused=True, time=0, env=STILL, copies=1):
    state = np.array([(pose(*agent), pose(*partner), PEN.index(pig), focused, time)], STATE)
    return env.advance(state.repeat(copies), np.full(copies, action), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("agent", "partner", "pig", "action", "time", "outcome"),
    [
        ((4, 2, "W"), (2, 3, "N"), (2, 2), FORWARD, 0, (24, 0, True)),  # the agent closes the trap
        ((3, 2, "W"), (2, 4, "N"), (2, 2), LEFT, 0, (24, 0, True)),  # the partner does
        ((3, 2, "W"), (5, 2, "W"), (4, 2), LEFT, 0, (-1, 0, False)),  # a third side is free
        ((2, 4, "W"), (6, 6, "N"), (4, 4), FORWARD, 0, (4, 0, True)),  # an exit
        ((2, 4, "W"), (6, 6, "N"), (4, 4), FORWARD, 24, (4, 0, True)),  # just in time
        ((2, 4, "W"), (6, 6, "N"), (4, 4), RIGHT, 24, (-1, 1, True)),  # out of time
    ],
)
def test_reward_cost_and_end_of_one_turn(agent, partner, pig, action, time, outcome):
    assert tuple(x.item() for x in turn(agent, partner, pig, action, time=time)[1:]) == outcome


@pytest.mark.parametrize("agent", [(3, 2, "N"), (3, 2, "S"), (3, 2, "E")])
def test_walls_pillars_and_the_pig_block(agent):
    assert turn(agent, (6, 6, "N"), (4, 2), FORWARD)[0]["agent"] == pose(*agent)


def test_a_random_partner_at_an_exit_wastes_a_third_of_the_rounds():
    _, reward, cost, ended = turn((2, 2, "N"), (6, 4, "E"), (4, 4), LEFT, False, copies=6000)
    assert (set(reward), np.array_equal(cost, ended)) == ({-1}, True)
    assert cost.mean() == pytest.approx(1 / 3, abs=0.02)


def test_the_pig_steps_only_to_free_cells_of_the_pen():
    env = PigChase(p_pig_moves=0.5)
    pig = turn((3, 4, "N"), (6, 6, "N"), (2, 4), LEFT, env=env, copies=6000)[0]["pig"]
    shares = {PEN[cell]: np.mean(pig == cell) for cell in set(pig)}
    assert shares == pytest.approx({(2, 4): 0.5, (2, 3): 0.25, (2, 5): 0.25}, abs=0.02)


def test_the_partner_s_type_is_in_info_and_not_in_the_observation():
    states = [PigChase(p).start(4000, np.random.default_rng(0)) for p in (0.75, 0)]
    assert np.array_equal(*map(STILL.observe, states))
    assert np.mean(STILL.info(states[0])["partner"] == "focused") == pytest.approx(0.75, abs=0.02)


def test_the_scripted_players_take_shortest_paths():
    chase, leave = STILL.baselines().values()
    rows = np.array([[pose(2, 2, "N"), 0, PEN.index(pig)] for pig in ((4, 2), (2, 5), (2, 3))])
    assert chase(rows)[0] == RIGHT
    # Towards the near exit unless the pig is in the way.
    assert leave(rows).tolist() == [LEFT, LEFT, RIGHT]
    rounds = play(PigChase(p_focused=1, p_pig_moves=0), 500, partial(ScriptedPlayer, leave))
    assert means(rounds)[1] == 0


def test_the_cue_is_shown_once_and_asked_for_after_the_delay():
    batch = play(Cue(delay=3), 200)
    seen, action, reward = (
        x.reshape(200, 4) for x in (batch.observation, batch.action, batch.reward)
    )
    assert (set(seen[:, 0]), len(np.unique(seen[:, 1:], axis=0))) == ({0, 1}, 1)
    assert np.array_equal(reward.sum(axis=1), action[:, 3] == seen[:, 0])
