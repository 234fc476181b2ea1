"""Everything that a release stored in format 1 opens, and behaves as it did then."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.data.migrations import current_name
from rl.data.transitions import read_transitions
from rl.logs.source import Logs
from rl.models.autoencoder import load_autoencoder
from rl.planning.config.validation import build_choice, class_of
from rl.planning.planner import plan_jobs
from rl.reporting import results
from rl.stages.analyze import write_report
from tests import toys
from tests.support import VERSION_1

POLICIES = json.loads((VERSION_1 / "policies" / "expected.json").read_text())
DATA = json.loads((VERSION_1 / "data" / "expected.json").read_text())


def picture_of(side):
    env = toys.Signal("image")
    env.side = side
    return env.render()


def leaves(value):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {(key, *path): leaf for key, item in items for path, leaf in leaves(item).items()}
    return {(): value}


@pytest.mark.parametrize("name", POLICIES)
def test_every_kind_of_policy_acts_explains_and_restores_as_before(name):
    expected, features = POLICIES[name], toys.word_length if "features" in name else None
    policy, steps = (
        rl.load_policy(VERSION_1 / "policies" / name, features),
        expected["observations"],
    )
    if "image" in name:
        steps = [list(map(picture_of, sides)) for sides in steps]
    fresh, restored = (
        policy.start(expected["budgets"], seed=0),
        policy.restore(expected["saved_actor"]),
    )
    for actor, first in (fresh, 0), (restored, 1):
        actions = [actor.act(seen).tolist() for seen in steps[first:]]
        assert leaves(actions) == pytest.approx(leaves(expected["actions"][first:]), abs=1e-4)
    explained, before = leaves(fresh.explain()[-1]), leaves(expected["explained"])
    assert {path: explained[path] for path in before} == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("name", DATA)
def test_every_kind_of_data_set_opens_whole(name):
    path = VERSION_1 / "data" / name
    batch = Logs(str(path)).read().batch
    found = {"steps": len(batch), "episodes": batch.episodes}
    found |= {
        key: batch.columns()[key].sum(dtype=float) for key in DATA[name].keys() - found.keys()
    }
    assert found == pytest.approx(DATA[name])


def test_data_and_autoencoder_still_open():
    batch = read_transitions(VERSION_1 / "transitions.parquet")
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    assert batch.totals(batch.reward).tolist() == expected["returns"]
    errors = load_autoencoder(VERSION_1 / "results/policies/mftq/seed0").errors(batch)
    assert errors[:5] == pytest.approx(expected["errors"], rel=1e-3)


@pytest.mark.parametrize("learner", ["bftq", "mftq"])
def test_policies_still_act_the_same(learner):
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    policy = rl.load_policy(VERSION_1 / "results" / "policies" / learner / "seed0")
    observations = np.array(expected["observations"])
    actor = policy.start(np.linspace(0, 1, len(observations)), seed=0)
    assert [actor.act(observations).tolist() for _ in range(2)] == expected[learner]


@pytest.mark.parametrize("learner", ["drqn", "ppo", "q_table"])
def test_online_policies_still_act_the_same(learner):
    expected = json.loads((VERSION_1 / "online" / "expected.json").read_text())[learner]
    policy = rl.load_policy(VERSION_1 / "online" / "policies" / learner / "seed0")
    actor = policy.restore(expected["saved_actor"])
    assert [actor.act(seen).tolist() for seen in expected["observations"]] == expected["actions"]
    seen, step = np.float32([[0], [1], [3]]), np.array([0, 0, 1])
    values = policy.family.controllers[0].value(seen, step, np.ones((3, 2), bool))
    assert values == pytest.approx(expected["values"], rel=1e-4)


def test_an_actor_of_a_policy_from_logs_still_goes_on():
    state = json.loads((VERSION_1 / "expected.json").read_text())["saved_actor"]
    policy = rl.load_policy(VERSION_1 / "logs" / "policies" / "mftq" / "seed0")
    acts = [policy.restore(state).act({"wear": 0.1, "site": site}) for site in ("north", "south")]
    assert acts == ["repair", "wait"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["results", "logs", "transfer", "online", "search", "search/fresh", "comparison"]
)
def test_results_still_give_their_frontier(name, tmp_path):
    copy = shutil.copytree(
        VERSION_1 / name, tmp_path / "moved", ignore=shutil.ignore_patterns("*.csv")
    )
    write_report(results.load(copy), copy, copy)
    for table in (VERSION_1 / name).glob("*.csv"):
        stored, rebuilt = pd.read_csv(table), pd.read_csv(copy / table.name)
        if "fitness" in stored:  # that release gave none to a curve that began below random
            rebuilt["fitness"] = rebuilt.fitness.where(stored.fitness.notna())
        pd.testing.assert_frame_equal(rebuilt[stored.columns], stored)


@pytest.mark.slow
def test_the_only_agent_that_learns_is_first_by_fitness_though_it_began_below_random(folder):
    shutil.copytree(VERSION_1 / "online", "copy")
    assert main(["analyze", "copy", "objective=fitness"]) == 0
    trials = pd.read_csv("copy/trials.csv")
    assert trials.learner[0] == "drqn"
    assert trials.objective[0] == pytest.approx((1 / 2 + 1 / 3 + 1) / 3)


def test_every_class_that_a_release_named_still_resolves():
    folders = (path.parent for path in VERSION_1.rglob("settings.json"))
    for run in (run for each in folders for run in results.load(each).experiment.runs):
        assert "variants" in run.settings
        for section in run.settings["env"], run.settings["learner"]:
            assert type(build_choice(section, "")).__name__ == section["_target_"].split(".")[-1]
    for target in (VERSION_1 / "targets.txt").read_text().split():
        assert class_of({"_target_": current_name(target, 1)}, "").__name__ == target.split(".")[-1]


def test_a_config_with_an_earlier_name_is_refused():
    with pytest.raises(ValueError, match=r"or variants\.seed"):
        plan_jobs(["family.seed=4"])
    with pytest.raises(ValueError, match=r"rl\.envs\.corridors"):
        plan_jobs(["env._target_=rl.envs.corridors.Corridors"])
