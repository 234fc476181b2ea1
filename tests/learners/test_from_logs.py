"""What `auto` pools on logs of several steps, and how each of those keeps to the logs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.log_kinds.customers import Reminders
from benchmarks.log_kinds.plants import Greenhouse, Shelves
from benchmarks.onnx_agreement import disagreements
from benchmarks.operations import AutoscaleModel, fleet_log
from rl.deploy.storage import load_family, save_family
from rl.envs.tasks.corridors import Corridors
from rl.evidence import caveats
from rl.families.base import Situation
from rl.families.copy import DRAWN, USUAL
from rl.learners.auto import Auto
from rl.learners.copy import Copy
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.mbppo.learner import Mbppo
from rl.learners.source import Source
from rl.learners.support import cautious, fit_support
from rl.learners.uplift.stepwise import StepwiseUplift
from rl.logs.source import FrameLogs
from rl.logs.splitting import episodes_set_aside, less_those_set_aside, split
from rl.models.dynamics.logistic import logistic_weights
from rl.models.dynamics.of_logs import Modelling
from rl.ops.seeds import stream
from rl.rollouts.players import Player
from tests.deploy.test_deploy import with_dial
from tests.support import play, problem_for, setting_means


def source_of(world, episodes):
    settings = {key.removeprefix("env."): value for key, value in world.settings.items()}
    return Source(transitions=FrameLogs("logs", world.log(episodes, 100), **settings).read().batch)


@pytest.mark.parametrize(
    ("world", "replayed", "names"),
    [
        (Reminders(), {"age", "online"}, ["mbppo", "uplift", "copy", "table", "mftq", "constant"]),
        (Shelves(), {"forecast"}, ["mbppo", "copy", "mftq", "constant"]),
        (Greenhouse(), {"outside"}, ["mbppo", "copy"]),
    ],
)
def test_the_pool_and_the_replayed_columns_follow_from_the_log(world, replayed, names):
    source, goal = source_of(world, 100), Goal()
    assert [each.name for each in Auto().learners(source, goal)] == names
    columns = np.array(source.task.layout.column_names)
    assert set(columns[source.problem(goal).modelling.is_exogenous]) == replayed


def test_the_episodes_that_choose_are_not_learned_from():
    logs = source_of(Shelves(), 50).transitions
    assert episodes_set_aside(logs) == 10
    assert (less_those_set_aside(logs).reward == logs.reward[logs.episode >= 10]).all()


def test_the_copy_draws_as_the_logs_did_or_takes_their_usual_action():
    logs = source_of(Reminders(), 100).transitions
    online = logs.observation[:, logs.task.layout.column_names.index("online")] == 1
    action = np.random.default_rng(0).random(len(logs)) < np.where(online, 0.8, 0.3)
    family = Copy().fit(Source(transitions=replace(logs, action=action * 1)), Goal()).family
    now = Situation(logs.observation, 5, logs.allowed)
    usual, drawn = family.actions_at(now, [USUAL, DRAWN])
    assert (usual == online).all()
    assert (drawn[online].mean(), drawn[~online].mean()) == pytest.approx((0.8, 0.3), abs=0.07)


def test_a_flag_that_is_a_threshold_is_learned_nearly_exactly():
    rows = np.random.default_rng(0).normal(size=(2, 3000, 2))
    design = np.dstack([rows, np.ones((2, 3000))])
    flags = rows[..., 0] > rows[..., 1] + 1.5
    chances = 1 / (1 + np.exp(-design[1] @ logistic_weights(design[0], 1.0 * flags[0]) / 2))
    assert np.abs(chances - flags[1]).mean() < 0.01


@pytest.mark.slow
def test_mbppo_learns_from_a_log_alone_and_its_figures_are_true():
    world = Shelves()
    logger = world.totals(None, 4000, 0).mean(axis=0)
    settings = {"learner": "mbppo", "learner.imagined_steps": 300_000, "budgets": [logger[1]]}
    result = rl.fit(world.log(400, 100), settings | {"offline.refits": 3, "offline.updates": 400})
    actor = result.policy.start(np.full(4000, logger[1]), seed=0)
    (reward, cost), row = world.totals(actor.act, 4000, 1).mean(axis=0), result.frontier.iloc[0]
    assert row.reward_low < reward < row.reward_high
    assert row.cost_low < cost < row.cost_high <= logger[1] + 1e-6
    assert reward > logger[0] - 0.1 * abs(logger[0])


@pytest.mark.slow
def test_a_policy_keeps_to_actions_that_the_logs_tried_in_such_states():
    class NeverRightAtHome(Player):
        def __init__(self, episodes, rng):
            self.rng = rng

        def choose(self, rows, allowed):
            action = self.rng.integers(1, 5, len(rows))
            return np.where((rows[:, 0] > 3) & (action == 2), 3, action)

        def keep(self, running, cost):
            pass

    problem = problem_for(play(Corridors(), 400, NeverRightAtHome))
    support, batch = fit_support(problem, 0.02), problem.batch
    careful = cautious(problem, support, 0.15).batch
    assert careful.allowed[batch.step == 0].mean(axis=0).tolist() == [0, 1, 0, 1, 1]
    assert careful.allowed[batch.observation[:, 0] < 2.5, 2].mean() > 0.98
    toll = batch.reward - careful.reward
    first = batch.step == 0
    assert toll[first & (batch.action == 3)].max() == 0 < toll[first & (batch.action == 1)].min()
    family = replace(Mftq(updates=300).fit_batch(problem).family, support=support)
    assert setting_means(Corridors(), family, 100)[:, 1].max() < 0.05
    assert "stop (in 100% of states)" in caveats.left_untried(family, batch)[0]


@pytest.mark.slow
def test_gaps_and_time_stamps_are_learned_from_and_the_date_changes_nothing():
    log = Reminders().log(40, 100)
    log["sent_at"] = pd.Timestamp("2026-03-02") + pd.to_timedelta(log.step, "D")
    log.loc[::7, "age"] = np.nan
    source = Source(transitions=FrameLogs("logs", log, prices={"0": 0, "1": 1}).read().batch)
    layout, rows = source.task.layout, log.head(200)
    learners = Mbppo(imagined_steps=2000), StepwiseUplift(trees=False), Copy(), Mftq(updates=50)
    fits = [each.fit(source, Goal()) for each in learners]
    assert {"age", "online"} <= set(fits[0].chosen["replayed_columns"])
    for fit in fits:
        now, later = (
            Situation(layout.flatten(each, 200), 3, np.ones((200, 2), bool))
            for each in (rows, rows.assign(sent_at=rows.sent_at + pd.Timedelta(weeks=300)))
        )
        settings = range(len(fit.family.knobs))
        assert (
            fit.family.actions_at(now, settings) == fit.family.actions_at(later, settings)
        ).all()


@pytest.mark.slow
def test_a_stored_copy_and_its_onnx_form_draw_alike(folder):
    save_family(folder, Copy().fit(Source(transitions=play(Corridors(), 100)), Goal()).family)
    policy = with_dial(load_family(folder))
    differing, steps = disagreements(Corridors(), policy, np.linspace(0, 1, 300))
    assert (differing, steps > 500) == (0, True)


@pytest.mark.slow
def test_a_load_that_a_long_logs_actions_only_follow_is_replayed():
    """With these days, a test of significance alone takes it for affected."""
    logs = FrameLogs("logs", fleet_log(AutoscaleModel(), 140, 1)).read().batch
    training = split(logs, None, stream(1, "split")).training
    modelling = Modelling.of(training, stream(1, "modelling"))
    assert training.task.layout.names_where(modelling.is_exogenous) == ["x0", "x4"]
