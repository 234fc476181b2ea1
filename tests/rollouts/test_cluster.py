"""A Dask cluster of the tests' own, which listens on loopback alone."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import rl
from rl import cli
from rl.envs.gym import Gym
from rl.errors import InputError
from rl.rollouts import cluster
from tests.support import ROOT, play, toy

LOOPBACK = "127.0.0.1"
ANY_PORT = f"{LOOPBACK}:0"

# Only this process has the folder of these two files on its path.
HELPER = """
import os, signal
from pathlib import Path

def perhaps_die(marker, always):
    if "IS_DASK_WORKER" in os.environ and marker:
        try:
            Path(marker).touch(exist_ok=always)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)
"""
SIMULATOR = """
import gymnasium as gym
from bet_helper import perhaps_die

class Bet(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self, marker=None, always=False):
        self.marker, self.always = marker, always

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        if self.np_random.random() < 0.02:
            perhaps_die(self.marker, self.always)
        reward = action * self.np_random.random()
        return int(self.np_random.integers(3)), reward, False, False, {"cost": float(action)}
"""
SETTINGS = {
    "learner": "table",
    "env.horizon": 4,
    "env.max_cost": 4,
    "collect.episodes": 80,
    "collect.rounds": 2,
    "calibrate.episodes": 200,
    "evaluate.episodes": 20,
    "budgets": [2],
}


class Cluster:
    """A scheduler in this process, and workers that nobody restarts."""

    def __init__(self, client, folder):
        self.client = client
        self.address = client.scheduler.address
        self.processes = []
        self._folder = folder

    @property
    def living(self):
        return [process for process in self.processes if process.poll() is None]

    def fill(self, count):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address]
        command += ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", ANY_PORT]
        command += ["--no-nanny", "--nthreads", "1", "--local-directory", str(self._folder)]
        variables = os.environ | {"IS_DASK_WORKER": "1", "PYTHONPATH": str(ROOT)}
        for _ in range(count - len(self.living)):
            self.processes.append(subprocess.Popen(command, cwd=self._folder, env=variables))
        self.client.wait_for_workers(count, timeout=120)


def scheduler():
    quiet = {"dashboard": False, "dashboard_address": ANY_PORT, "allowed_failures": 1}
    with dask.config.set({"distributed.scheduler.http.routes": []}):
        return LocalCluster(n_workers=0, host=LOOPBACK, scheduler_port=0, scheduler_kwargs=quiet)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with scheduler() as local, Client(local, set_as_default=False) as client:
        started = Cluster(client, tmp_path_factory.mktemp("dask"))
        yield started
        for process in started.processes:
            process.kill()
            process.wait()


@pytest.fixture
def bet(folder):
    Path("bet_helper.py").write_text(HELPER)
    Path("bet.py").write_text(SIMULATOR)
    yield f"{folder}/bet.py:Bet"
    sys.modules.pop("bet_helper", None)


@pytest.mark.slow
def test_the_command_line_gets_the_numbers_of_one_process(own, bet, jobs_in_this_process):
    own.fill(2)
    before = own.client.run(lambda dask_worker: dask_worker.state.executed_count)
    overrides = [f"{key}={value}" for key, value in SETTINGS.items()]
    assert cli.main(["run", "env=gym", f"env.id={bet}", *overrides, f"workers={own.address}"]) == 0
    after = own.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > before[worker] for worker in after)
    (table,) = Path("results").rglob("frontier.csv")
    expected = rl.fit(bet, SETTINGS | {"workers": 1}).frontier
    found = pd.read_csv(table)
    assert found.reward.tolist() == pytest.approx(expected.reward.tolist(), rel=1e-5)


@pytest.mark.slow
def test_a_fit_gives_the_numbers_of_one_process_though_a_worker_is_killed(own, bet, folder):
    own.fill(2)
    settings = SETTINGS | {"env.kwargs.marker": str(folder / "died")}
    found = rl.fit(bet, settings | {"workers": own.address})
    assert len(own.living) == 1
    assert found.frontier.equals(rl.fit(bet, settings | {"workers": 1}).frontier)


@pytest.mark.slow
def test_a_simulator_that_kills_every_worker_is_named(own, bet, folder, monkeypatch):
    own.fill(1)
    monkeypatch.setattr(own.client.cluster.scheduler, "allowed_failures", 0)
    env = Gym(bet, {"marker": str(folder / "died"), "always": True}, horizon=400)
    with pytest.raises(InputError, match="worker that played the same episodes died"):
        play(env, 1, workers=own.client)
    assert own.client.status == "running"


@pytest.mark.slow
def test_a_scheduler_without_workers_and_a_port_without_a_scheduler_are_refused(monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as silent:
        silent.bind((LOOPBACK, 0))
        with pytest.raises(InputError, match="No Dask scheduler answered"):
            play(toy("Gamble"), 4, workers=f"tcp://{LOOPBACK}:{silent.getsockname()[1]}")
    with scheduler() as local, pytest.raises(InputError, match="has no workers"):
        play(toy("Gamble"), 4, workers=local.scheduler_address)


def test_without_dask_the_error_names_the_extra(own, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"budgeted-rl\[dask\]"):
        play(toy("Gamble"), 4, workers=own.address)


@pytest.mark.parametrize("workers", ["many", 0, 2.5, True, f"tcp://me:secret@{ANY_PORT}"])
def test_a_wrong_value_is_refused_and_no_password_is_shown(workers, bet):
    with pytest.raises(InputError, match="Dask scheduler") as refusal:
        rl.fit(bet, SETTINGS | {"workers": workers})
    assert "secret" not in str(refusal.value)
