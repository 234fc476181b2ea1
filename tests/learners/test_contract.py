"""What every learner must do, through the pipeline and the public interface."""

import runpy
import shutil

import numpy as np
import pytest

import rl
from rl.logs.formats.writing import write_steps
from rl.planning.locations import CACHE
from rl.planning.planner import plan_jobs
from rl.rollouts.players import at_random
from rl.stages.entry import run_here
from tests.support import ROOT, TOYS, play, run_pipeline, toy

pytestmark = pytest.mark.usefixtures("folder")

LEARNERS = sorted(path.stem for path in (ROOT / "conf" / "learner").glob("*.yaml"))
CONTINUOUS = ("sac", "td3", "ddpg", "tqc", "msac", "miql", "residual")
RULES = {"rule": "how", "residual": "[0.5 + 0.1 * how]"}
BRIEF = """
# @package _global_
defaults: [smoke]
collect: { episodes: 100, exploration: random }
learner: { steps: 240, evaluations: 4, warmup: 60, n_steps: 5, batch_size: 20, n_epochs: 2,
           hidden: [16], learning_rate: 0.02, multipliers: [0, 4], updates: 200,
           updates_per_step: 1 }
calibrate: { episodes: 600 }
autoencoder: { updates: 5 }
evaluate: { episodes: 20 }
render: { episodes: 0 }
budgets: [0.5]
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_it_learns_a_dial_that_is_saved_loaded_and_repeated(name, folder):
    (folder / "conf" / "experiment").mkdir(parents=True)
    (folder / "conf" / "experiment" / "brief.yaml").write_text(BRIEF.lstrip())
    task = "env=gym", f"env.id={TOYS}:Lever", "env.horizon=1", "env.max_cost=1"
    settings = "experiment=brief", *task, f"env.kwargs.continuous={name in CONTINUOUS}"
    if name == "miql":
        lever = toy("Lever", {"continuous": True}, horizon=1)
        write_steps(folder / "logs.csv", play(lever, 300, at_random(lever.open().task.actions)))
        settings += ("collect.logs=logs.csv",)
    if name == "mppo":
        settings += ("learner.steps=720",)  # with 240, about 1 seed in 30 never stops pulling
    rule = None
    if name in RULES:
        (folder / "rule.py").write_text(f"def pull(observation, how=0): return {RULES[name]}")
        settings += "rule.function=rule.py:pull", "rule.grid.how=[0,1]", "rule.steps=300"
        rule = runpy.run_path(folder / "rule.py")["pull"]
    results, frontier = run_pipeline(*settings, f"learner={name}")
    first = {path: path.read_bytes() for path in CACHE.glob("fit/*/weights.safetensors")}
    shutil.rmtree(CACHE)
    run_here(plan_jobs([*settings, f"learner={name}"]), "fit")
    assert first
    assert {path: path.read_bytes() for path in first} == first

    policy = rl.load_policy(results / frontier.policy[0], rule=rule)
    pulls = [policy.start(np.full(2000, b), seed=0).act(np.zeros(2000)).mean() for b in (0, 0.5, 1)]
    # miql weighs evenly logged pulls by exp(3 z), and their mean stops at least 0.096 from an end.
    slack = 0.15 if name == "miql" else 0.1
    assert pulls[0] < slack < 0.4 < pulls[1] < 0.53 < 1 - slack < pulls[2]
    assert policy.certified(0.5) == "exact"
    alone = [policy.start(1, seed).act(0) for seed in range(200)]
    assert np.mean(alone) == pytest.approx(pulls[2], abs=0.1)
    assert {path.suffix for path in results.glob("policies/**/*.*") if path.is_file()} <= {
        *(".json", ".safetensors", ".parquet", "")
    }
