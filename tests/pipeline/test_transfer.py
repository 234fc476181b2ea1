"""Online learners, transfer and drift, through the whole pipeline."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.loggers import Walker, logged, write_csv
from rl.cli import main
from rl.commands.summary import summary_text
from rl.envs.tasks.corridors import Corridors
from tests.pipeline.test_results import GAMBLE, Page
from tests.support import play, run_pipeline

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

FAMILY = "env.horizon=4", "env.kwargs.steps=4", "variants.grid.kwargs.reward=[-1,1.2]"
METHODS = "transfer.method=autoencoder,bellman,random,none"


@pytest.mark.pictures
def test_online_transfer_writes_its_tables_and_a_later_plain_run_clears_them():
    online = "learner=dqn", "learner.steps=600", "budgets=[4]", "calibrate.episodes=50"
    folder, frontier = run_pipeline(*GAMBLE, *FAMILY, METHODS, *online, "render.episodes=0")
    curves, transfer = (pd.read_csv(folder / f"{name}.csv") for name in ("curves", "transfer"))
    assert " ".join(curves.columns[:7]) == "trial env learner seed steps reward cost"
    assert " ".join(transfer.columns[:5]) == "method target seed source mean_reward"
    assert transfer.method.tolist() == ["autoencoder", "bellman", "random", "none"]
    assert transfer.source.fillna("").tolist()[::3] == ["kwargs.reward=1.2", ""]
    by_trial = curves.groupby("trial", sort=False).reward.mean()
    assert transfer.mean_reward.tolist() == pytest.approx(by_trial.tolist())
    assert rl.load_policy(folder / frontier.policy[0]).start(4, 0).act([0.5]) == 1
    assert "Which source is each target like?" in Page(folder).text
    assert "source chosen" in summary_text(folder)
    assert main(["export", str(folder / frontier.policy[0]), "replay.csv"]) == 0
    assert len(pd.read_csv("replay.csv")) == 600
    run_pipeline(*GAMBLE, "learner=mftq")
    assert {path.stem for path in folder.glob("*.csv")} == {
        "frontier",
        "runs",
        "trials",
        "baselines",
    }


def test_a_transferred_policy_is_certified_on_the_target_and_not_on_its_source():
    costlier = "variants.targets=[{kwargs:{cost:5}}]", "budgets=[10]", "env.max_cost=20"
    folder, frontier = run_pipeline(*GAMBLE, *FAMILY, *costlier, "learner=mftq,bftq")
    assert pd.read_csv(folder / "transfer.csv").source.tolist() == ["kwargs.reward=1.2"] * 2
    for place in frontier.policy:
        policy = rl.load_policy(folder / place)
        assert policy.certificate.corners[-1].cost == (20,)
        actors, seen = policy.start(np.full(4000, 10), seed=0), np.full((4000, 1), 0.5)
        assert 8 < 5 * sum(actors.act(seen).mean() for _ in range(4)) < 10.5


def test_drift_flags_a_changed_world_and_not_a_changed_policy(capsys):
    effort = "collect.episodes=3000", "collect.exploration=random", "autoencoder.updates=1000"
    folder, frontier = run_pipeline(*effort, "learner=mftq", "render.episodes=0")

    def verdict(batch, change=lambda table: table, *options):
        write_csv(Path("new.csv"), Corridors(), batch)
        change(pd.read_csv("new.csv")).to_csv("new.csv", index=False)
        return main(["drift", str(folder / frontier.policy[0]), "new.csv", *options])

    same = [play(Corridors(), 200, seed=seed) for seed in range(1, 21)]
    assert sum(map(verdict, same)) <= 1
    assert "false-alarm rate is at most 1%" in capsys.readouterr().out
    assert verdict(play(Corridors(noise=0.5), 200, seed=1)) == 1
    assert verdict(same[0], lambda table: table.assign(cost=table.cost + 0.1)) == 1
    assert verdict(same[0], lambda table: table.assign(x=table.x + 20)) == 1
    assert verdict(same[0], lambda table: table.assign(action=table.action + 1)) == 1
    assert "action 5, which the policy does not know" in capsys.readouterr().out
    early = logged(Corridors(), Walker, 200, 1)
    assert verdict(early.take(early.step < 3)) == 0
    assert verdict(same[0], lambda table: table.drop(columns="y")) == 2
    assert verdict(same[0], lambda table: table[table.episode < 3]) == 2
    assert verdict(same[0], lambda table: table, "--false-alarm-rate=5") == 2
