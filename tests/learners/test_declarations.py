"""Every learner runs with all that it declares, and is refused at once with anything else."""

from itertools import product

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

from rl.deploy.onnx.graph import to_onnx
from rl.deploy.storage import read_policy
from rl.envs.gym import Gym
from rl.errors import InputError
from rl.learners.declarations import NOTHING, Takes
from rl.logs.formats.writing import write_steps
from rl.planning.config.composing import Composer
from rl.planning.config.expanding import built_in_learners, single_run
from rl.planning.config.overrides import single_values
from rl.planning.planner import Planner
from rl.rollouts.players import at_random
from rl.stages.entry import run_here
from tests.support import ROOT, play

pytestmark = pytest.mark.usefixtures("folder")

TINY = """
# @package _global_
defaults: [smoke]
collect: { episodes: 30, rounds: 2, learner: { updates: 5 } }
learner: { steps: 40, evaluations: 1, warmup: 10, n_steps: 5, batch_size: 10, n_epochs: 1,
           hidden: [4], multipliers: [0, 4], updates: 6, iterations: 2, workers: 1,
           imagined_steps: 200 }
offline: { updates: 5, refits: 2 }
calibrate: { episodes: 100 }
autoencoder: { updates: 2 }
"""
# Each case adds one of these to a kind of action and a source.
EXTRAS = {
    NOTHING: [],
    Takes.SEVERAL_STEPS: [],
    Takes.SEVERAL_COSTS: ["env.costs=[cost,wear]"],
    Takes.LIMIT: ["risk.limit=0.5"],
    Takes.TRANSFER: ["variants.grid.kwargs.pay=[2]"],
    Takes.LATENT: ["features=latent"],
    Takes.IMAGES: ["env.kwargs.form=image"],
    Takes.MASKS: ["env.kwargs.form=masked"],
}
ONLY_SIMULATED = Takes.TRANSFER | Takes.IMAGES | Takes.MASKS
CASES = [
    (action, source, extra)
    for action, source, extra in product(
        (Takes.DISCRETE, Takes.CONTINUOUS), (Takes.SIMULATOR, Takes.LOGS), EXTRAS
    )
    if not (source is Takes.LOGS and extra & ONLY_SIMULATED)
    and (action, extra) != (Takes.CONTINUOUS, Takes.MASKS)
]


class Pedal(gym.Env):
    """Pressing earns `pay`, and has two costs."""

    def __init__(self, continuous=False, form="plain", pay=1.0):
        self.pay, self.form = pay, form
        self.action_space = spaces.Box(0, 1, (1,)) if continuous else spaces.Discrete(2)
        self.observation_space = {
            "plain": spaces.Box(0, 1, (1,)),
            "image": spaces.Box(0, 255, (36, 36, 3), np.uint8),
            "masked": spaces.Dict(x=spaces.Discrete(1), action_mask=spaces.MultiBinary(2)),
        }[form]

    def observe(self):
        side = self.np_random.integers(2)
        if self.form == "masked":
            return {"x": 0, "action_mask": np.int8([1, side])}
        return np.full(self.observation_space.shape, side, self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        press = float(np.sum(action))
        return self.observe(), self.pay * press, False, False, {"cost": press, "wear": 1 - press}


def half(observation):
    return 0.5


def never(observation):
    return 0


def overrides_for(action, source, extra, folder):
    continuous, horizon = action is Takes.CONTINUOUS, 1 + (extra is Takes.SEVERAL_STEPS)
    if source is Takes.SIMULATOR:
        task = "env=gym", f"env.id={__file__}:Pedal", f"env.horizon={horizon}"
        return *task, f"env.kwargs.continuous={continuous}", *EXTRAS[extra]
    costs = {"costs": ("cost", "wear")} if extra is Takes.SEVERAL_COSTS else {}
    env = Gym(f"{__file__}:Pedal", {"continuous": continuous}, horizon=horizon, **costs)
    write_steps(folder / "logs.csv", batch := play(env, 120, at_random(env.open().task.actions)))
    named = ["env.actions=[action_0]"] * batch.task.actions.continuous
    return "env=logs", "env.path=logs.csv", *named, *EXTRAS[extra]


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_learners())
def test_what_is_declared_runs_and_the_rest_is_refused_before_any_job(name, folder):
    (folder / "conf" / "experiment").mkdir(parents=True)
    (folder / "conf" / "experiment" / "tiny.yaml").write_text(TINY.lstrip())
    learner, composer, policies = built_in_learners()[name], Composer(folder / "conf"), {}

    def jobs_for(*case):
        given = ["experiment=tiny", f"learner={name}", *overrides_for(*case, folder)]
        if learner.needs_incumbent:
            given += [
                f"rule.function={__file__}:{'half' if case[0] is Takes.CONTINUOUS else 'never'}"
            ]
        planner = Planner("calibrate")
        return planner.plan(planner.lay_out([single_run(single_values(given), composer)]))

    for action, source, extra in CASES:
        needs = action | source | extra
        if Takes.LIMIT | Takes.LOGS in needs:
            needs |= Takes.LIMIT_FROM_LOGS
        if learner.lacks(needs):
            with pytest.raises(InputError, match=r"does not take|No learner takes"):
                jobs_for(action, source, extra)
            continue
        (job,) = run_here(jobs_for(action, source, extra), "calibrate")
        policy = policies[needs] = read_policy(job.folder / "policy")
        task = policy.family.task
        assert task.actions.continuous == (action is Takes.CONTINUOUS)
        assert task.cost_count == 1 + (extra is Takes.SEVERAL_COSTS)
        assert bool(task.risk) == (extra is Takes.LIMIT)
    first = next(iter(policies.values()))
    if learner.lacks(Takes.ONNX):
        with pytest.raises(InputError, match="ONNX"):
            to_onnx(first)
    else:
        assert onnxruntime.InferenceSession(to_onnx(first)).get_outputs()[0].name == "action"


def test_the_docs_table_follows_the_declarations():
    columns = (
        *(Takes.DISCRETE, Takes.CONTINUOUS, Takes.SIMULATOR, Takes.LOGS, Takes.SEVERAL_STEPS),
        *(Takes.SEVERAL_COSTS, Takes.LIMIT, Takes.TRANSFER, Takes.ONNX),
    )
    alike = {}
    for name, learner in built_in_learners().items():
        cells = " | ".join("no" if learner.lacks(each) else "yes" for each in columns)
        alike.setdefault(cells, []).append(f"`{name}`")
    table = "\n".join(f"| {', '.join(names)} | {cells} |" for cells, names in alike.items())
    assert table in (ROOT / "docs" / "method.md").read_text(), table
