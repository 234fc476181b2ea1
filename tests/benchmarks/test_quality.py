"""The quality gate's judging, on hand-made rows, and its parts."""

import sys

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.lake import LakeModel
from benchmarks.models import totals
from benchmarks.pendulum import PendulumModel, strain
from benchmarks.quality import __main__ as gate
from benchmarks.quality.harms import HarmError, double_margin, few_updates, overspend
from benchmarks.quality.judging import ALL_TASKS, expected_from, judged
from benchmarks.quality.measuring import counted_steps, measured
from benchmarks.quality.tasks import TASKS
from benchmarks.quality.wording import described
from benchmarks.size import TABLE, tiny_size
from rl.envs.tasks.stock import Stock
from rl.evidence.exact import Solver
from rl.learners.continuous.msac import Msac
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.mppo.settings import usual_steps

USUAL = {"score": 0.9, "spent": 0.95, "overspend": 0.0, "certified": 1.0, "steps": 1e6, "cpu": 50.0}


def fits(tasks="abcdefghi", **changes):
    return pd.DataFrame([{"task": task, "seed": 0} | USUAL | changes for task in tasks])


# Each task's score has a standard deviation of 0.01, so one new fit has an error of 0.01155.
EXPECTED = expected_from(pd.concat([fits(score=score) for score in (0.89, 0.9, 0.91)]))


def losses(rows):
    return {(each.task, each.metric) for each in judged(rows, EXPECTED).losses}


def test_a_loss_is_counted_in_standard_errors_of_the_difference():
    one = judged(fits("a", score=0.88), EXPECTED).comparisons[0]
    assert one.loss == pytest.approx(0.02 / (0.01 * np.sqrt(1 + 1 / 3)))
    three = judged(fits("aaa", score=0.88), EXPECTED).comparisons[0]
    assert three.loss == pytest.approx(0.02 / (0.01 * np.sqrt(2 / 3)))


def test_gains_and_small_losses_pass():
    assert judged(fits(), EXPECTED).passed
    assert judged(fits(score=1.0, spent=0.99, steps=1e5, cpu=5), EXPECTED).passed
    assert judged(pd.concat([fits("a", score=0.87, spent=0.94), fits("bcd")]), EXPECTED).passed


@pytest.mark.parametrize(
    "change",
    [
        {"score": 0.85},
        {"spent": 0.85},
        {"overspend": 0.06},
        {"certified": 0.4},
        {"steps": 2e6},
        {"cpu": 100},
    ],
)
def test_a_clear_loss_in_one_task_fails(change):
    assert losses(pd.concat([fits("a", **change), fits("bcdefghi")])) == {("a", *change)}


def test_a_small_loss_everywhere_fails_only_when_pooled():
    assert losses(fits(score=0.885)) == {(ALL_TASKS, "score")}
    assert losses(fits(cpu=70)) == {(ALL_TASKS, "cpu")}


def test_one_great_gain_hides_no_losses():
    rows = pd.concat([fits("a", score=2.0), fits("bcdefghi", score=0.875)])
    assert losses(rows) == {(ALL_TASKS, "score")}


def test_an_error_a_missing_figure_an_unknown_task_and_no_rows_all_fail():
    raised = pd.concat([fits("ab"), pd.DataFrame([{"task": "c", "error": "KeyError('x')"}])])
    assert judged(raised, EXPECTED).errors == {"c": "KeyError('x')"}
    for rows in raised, fits("a", score=np.nan), fits("az"), fits()[:0]:
        assert described(judged(rows, EXPECTED)).endswith("The gate FAILS.")


def test_the_committed_table_is_that_of_the_committed_runs():
    table = pd.read_csv(gate.EXPECTED, index_col="task")
    made = expected_from(pd.read_csv(gate.RUNS))
    pd.testing.assert_frame_equal(table, made, check_dtype=False, rtol=1e-4)
    assert set(table.index) == set(TASKS)


def test_saved_rows_are_recorded_and_judged_from_the_command_line(folder, monkeypatch, capsys):
    monkeypatch.setattr(gate, "EXPECTED", folder / "expected.csv")
    monkeypatch.setattr(gate, "RUNS", folder / "runs.csv")

    def command(rows, *options):
        rows.to_csv("rows.csv", index=False)
        monkeypatch.setattr(sys, "argv", ["quality", "--judge", "rows.csv", *options])
        gate.main()

    command(fits(["finite", "limit"]), "--record")
    command(fits(["limit"], score=0.5), "--record")
    assert pd.read_csv(gate.EXPECTED).score.tolist() == [0.9, 0.5]
    command(fits(["finite"]))
    assert capsys.readouterr().out.endswith("The gate passes.\n")
    with pytest.raises(SystemExit, match="1"):
        command(fits(["finite"], score=0.5))
    assert "finite: score is worse" in capsys.readouterr().out


def test_a_fit_that_raises_gives_a_row_with_its_error(monkeypatch):
    monkeypatch.setattr(rl, "fit", lambda *_: 1 / 0)
    with tiny_size():
        assert measured("slot_filling", 7)["error"] == "ZeroDivisionError('division by zero')"


def test_each_step_of_a_batch_is_counted():
    rng = np.random.default_rng(0)
    with counted_steps(Stock) as counter:
        Stock().advance(Stock().start(7, rng), np.zeros(7, int), rng)
    assert next(counter) == 7


def test_the_pendulum_model_follows_gymnasiums():
    from gymnasium.envs.classic_control import PendulumEnv

    model = PendulumModel()
    model.reset(1, np.random.default_rng(0))
    env = PendulumEnv()
    env.state = np.concatenate([model.angle, model.speed])
    for torque in np.random.default_rng(1).uniform(-2, 2, (50, 1)):
        observation, reward, *_ = env.step(torque)
        found = np.concatenate([each.ravel() for each in model.step(torque[None])])
        assert found == pytest.approx([*observation, reward, strain(0, torque, 0, 0)], abs=1e-5)


def test_the_lake_played_agrees_with_its_exact_model():
    model = LakeModel()
    reward, cost = totals(model, lambda seen, _: np.ones(len(seen), int), 2000, seed=0)
    exact = Solver(model.exact()).value_of(np.eye(4)[1])
    assert [reward.mean(), cost.mean()] == pytest.approx(exact, abs=0.015)


def test_few_updates_cuts_each_learners_training():
    task = Stock(horizon=100).task

    def training():
        return np.array(
            [Mftq().updates, Msac().sized(task, Goal()).updates_per_step, usual_steps(task)]
        )

    with few_updates():
        harmed = training()
    assert harmed == pytest.approx(training() / 10)


@pytest.mark.slow
def test_the_harms_to_a_certificate_change_its_bounds():
    def boldest():
        result = rl.fit("stock", TABLE | {"learner": "table", "env.costs": ["missed"]})
        setting = result.policy.certificate.settings[-1]
        return setting.cost[0], setting.cost_bound[0]

    cost, bound = boldest()
    assert bound > cost
    with double_margin():
        assert boldest() == pytest.approx((cost, 2 * bound - cost))
    with overspend():
        assert boldest() == pytest.approx((cost, 0.9 * bound))


def test_a_harm_that_reaches_nothing_raises():
    with pytest.raises(HarmError), double_margin():
        pass
