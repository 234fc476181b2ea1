from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

from rl.api.request import run_for
from rl.data.findings import Fault
from rl.envs import scenario_simulator
from rl.envs.gym import Gym
from rl.envs.scenarios import TRAINED, Scenarios
from rl.envs.user_code import InMemory
from rl.envs.wrappers import SimulatorWrapper, WrappedEnvironment
from rl.errors import InputError
from rl.planning.config.expanding import expand
from rl.rollouts.players import at_random
from rl.rollouts.runner import Runner


class Site(gymnasium.Env):
    """It shows its site and its start, and an episode lasts longer at a higher site."""

    observation_space = gymnasium.spaces.Box(0, 1e6, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, site=0, prices=None):
        self.site = site if prices is None else float(np.sum(prices))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = (options or {}).pop("start time", 0)
        if self.start < 0:
            raise ValueError("no such time")
        self.time = 0
        return self.look(), {}

    def look(self):
        return np.float32([self.site, self.start])

    def step(self, action):
        self.time += 1
        reward = self.np_random.random()
        return self.look(), reward, self.time > self.site % 3, False, {"cost": float(self.site)}


def sites(count):
    return tuple({"site": site} for site in range(count))


def starts(count):
    return tuple({"start time": start} for start in range(count))


def gym(maker=Site, **settings):
    return Gym(InMemory.of(maker), horizon=3, **settings)


def played(env, episodes, workers=1):
    """Each episode's site, start, total reward and total cost."""

    def digest(batch):
        firsts = batch.observation[batch.step == 0]
        return np.column_stack([firsts, batch.totals(batch.reward), batch.totals(batch.cost)])

    with Runner(env, workers) as runner:
        return np.vstack(runner.play(at_random(runner.task.actions), episodes, 7, digest))


def examined(env):
    with closing(env.open()) as simulator:
        return simulator.examine(brief=False), simulator.capacity


def test_every_pair_is_played_equally_often_with_its_arguments_and_options():
    rows = played(gym(scenarios=sites(4), reset_options=starts(6), all_scenarios=True), 48)
    assert Counter(map(tuple, rows[:, :2])) == {(a, b): 2 for a in range(4) for b in range(6)}
    site = rows[:, 0]
    assert rows[:, 3].tolist() == (site * (site % 3 + 1)).tolist()


def test_neither_copies_nor_workers_nor_a_wrapper_change_an_episode():
    settings = {"scenarios": sites(6), "reset_options": starts(5), "split_seed": 1}
    usual = played(gym(**settings), 12)
    wrapped = WrappedEnvironment(gym(**settings), SimulatorWrapper)
    with ThreadPoolExecutor(2) as workers:
        assert np.array_equal(played(wrapped, 12, workers), usual)
    assert np.array_equal(played(gym(**settings, copies=1), 12)[:, :2], usual[:, :2])


def test_a_single_set_of_options_is_no_sample():
    env = gym(reset_options=({"start time": 4},), split_seed=0)
    assert set(played(env, 3)[:, 1]) == {4}
    assert not examined(env)[0].each


def test_training_never_plays_a_held_out_scenario_and_the_seed_decides_which():
    held_out = []
    for seed in 0, 0, 1:
        env = gym(scenarios=sites(10), split_seed=seed)
        held_out.append(set(env.listed_scenarios.for_evidence(0, range(5))))
        with closing(env.open()) as simulator:
            rng = np.random.default_rng(0)
            unassigned = {simulator.reset(1, rng)[0][0, 0] for _ in range(60)}
        assert set(played(env, 20)[:, 0]) == unassigned == set(range(10)) - held_out[-1]
    assert len(held_out[0]) == 5
    assert held_out[0] == held_out[1] != held_out[2]


def test_the_units_of_two_lists_share_no_entry_and_leave_none_out():
    listed = Scenarios(sites(8), starts(22), split_seed=3)
    numbers = listed.for_evidence(5, range(24))
    units = listed.units_of(numbers)
    assert set(numbers[units == TRAINED]) <= set(listed.for_training(0, range(44)))
    numbers = numbers[units != TRAINED]
    units = units[units != TRAINED]
    assert Counter(units.tolist()) == dict.fromkeys(range(4), 3)
    trained = np.divmod(listed.for_training(0, range(44)), 22)
    for places, others, count in zip(np.divmod(numbers, 22), trained, (8, 22), strict=True):
        assert len(set(zip(places, units, strict=True))) == len(set(places)) == count // 2
        assert set(places) | set(others) == set(range(count))


def test_a_scenario_is_built_once_and_only_so_many_are_kept(monkeypatch):
    built = []

    def make(site):
        built.append(site)
        return Site(site)

    env = gym(make, scenarios=sites(6), all_scenarios=True, copies=2)
    with Runner(env) as runner:
        built.clear()
        runner.play_here(at_random(runner.task.actions), 24, 0)
        assert built == []
        monkeypatch.setattr(scenario_simulator, "MOST_KEPT", 4)
        runner.play_here(at_random(runner.task.actions), 24, 0)
        assert 0 < len(built) < 24


class Deaf(Site):
    def __init__(self, **_):
        super().__init__()

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


class Growing(Site):
    def __init__(self, site):
        super().__init__(site)
        self.action_space = gymnasium.spaces.Discrete(2 + site // 5)


@pytest.mark.parametrize(
    ("maker", "settings", "message"),
    [
        (Site, {"scenarios": (*sites(5), {"site": 2})}, "#6 site=2 repeats #3"),
        (Site, {"scenarios": ({"prices": np.ones(2)}, {"prices": np.ones(2)})}, "repeats #1"),
        (Site, {"scenarios": (*sites(5), {"sight": 2})}, "In scenario #6 sight=2: .*TypeError"),
        (Growing, {"scenarios": sites(6)}, "#1 site=0 and #6 site=5 differ in their actions"),
        (Deaf, {"scenarios": sites(5)}, "ignores env.scenarios"),
        (Deaf, {"reset_options": starts(5)}, "ignores env.reset_options"),
        (
            Site,
            {"reset_options": (*starts(900), {"start time": -1}, {"start time": 901})},
            "In scenario #901 start time=-1: .*no such time",
        ),
    ],
)
def test_bad_scenarios_are_refused_before_any_episode(maker, settings, message):
    with pytest.raises(InputError, match=message):
        examined(gym(maker, **settings))


def test_scenarios_that_differ_are_no_fault_and_too_few_certify_nothing():
    assert not examined(gym(scenarios=sites(5), split_seed=0))[0].each
    assert not examined(gym(scenarios=sites(2), all_scenarios=True))[0].each
    findings, _ = examined(gym(scenarios=sites(4), split_seed=0))
    assert [each.fault for each in findings.each] == [Fault.TOO_FEW_SCENARIOS]


def test_a_constructor_that_sets_a_global_still_plays_the_right_scenario():
    shared = {}

    class Global(Site):
        def __init__(self, site):
            super().__init__(site)
            shared["site"] = site

        def look(self):
            return np.float32([shared["site"], 0])

    env = gym(Global, scenarios=sites(3), all_scenarios=True)
    assert sorted(played(env, 6)[:, 0]) == [0, 0, 1, 1, 2, 2]


def test_options_that_outlast_their_episode_are_found():
    class Sticky(Site):
        kept = 0

        def reset(self, *, seed=None, options=None):
            self.kept = (options or {}).get("start time", self.kept)
            return super().reset(seed=seed, options={"start time": self.kept})

    findings, _ = examined(gym(Sticky, reset_options=({}, {"start time": 2}), all_scenarios=True))
    assert findings.has(Fault.REMEMBERS)


def test_objects_from_python_reach_the_constructor():
    scenarios = [{"prices": np.full(4, 1.0)}, {"prices": pd.Series([2.0, 3.0])}]
    settings = {"env": {"scenarios": scenarios, "all_scenarios": True, "horizon": 3}}
    run, held = run_for(Site, settings, Path("conf"), learns=False)
    assert run.plain["env"]["scenarios"] == ({"prices": "<ndarray>"}, {"prices": "<Series>"})
    assert sorted(played(held(run.env), 2)[:, 0]) == [4, 5]


@pytest.mark.parametrize(
    "text",
    [
        "[{start time:1,file:a.csv},{start time:2,file:b.csv}]",
        '[{"start time": 1, "file": "a.csv"}, {"start time": 2, "file": "b.csv"}]',
    ],
)
def test_the_command_line_takes_scenarios_and_their_files_count(folder, text):
    for name in "a.csv", "b.csv":
        (folder / name).write_text("1")
    typed = ["env=gym", "env.id=CartPole-v1", "env.cost=none", f"env.reset_options={text}"]
    (run,) = expand([*typed, "learner=mftq", "seed=3"], Path("conf"))
    assert run.env.reset_options[1] == {"start time": 2, "file": "b.csv"}
    assert run.env.split_seed == 3
    assert {"a.csv", "b.csv"} <= {path.name for path in run.env.files()}


class Fragile(Site):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.nan if self.site == 9 else reward * self.scale, *rest

    def __init__(self, site=0, scale=1.0):
        super().__init__(site)
        self.scale = scale


@pytest.mark.parametrize(("place", "entry"), [(2, {"scale": np.nan}), (5, {"site": 9})])
def test_a_scenario_that_fails_alone_is_named_and_its_company_is_not_blamed(place, entry):
    listed = [*sites(5)]
    listed.insert(place, entry)
    with pytest.raises(InputError, match=f"In scenario #{place + 1} .* is NaN"):
        examined(gym(Fragile, scenarios=tuple(listed)))


def test_a_range_that_the_environment_ignores_is_refused():
    assert not examined(gym(reset_ranges={"start time": (0, 5)}))[0].each
    with pytest.raises(InputError, match=r"ignores env\.reset_ranges\.strat"):
        examined(gym(reset_ranges={"start time": (0, 5), "strat": (0, 5)}))


@pytest.mark.parametrize("key", ["env.scenarios", "env.reset_options"])
def test_an_empty_list_is_refused(key):
    with pytest.raises(InputError, match=f"{key} is empty"):
        run_for(Site, {"env.horizon": 3, key: []}, Path("conf"))
