import gc
import logging
import math
import os

# Tests run two at a time, and the stages keep to one thread as well.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Tests start hundreds of processes, which should not each compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(100_000)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402
from PIL import Image  # noqa: E402

from rl.data.findings import Findings  # noqa: E402
from rl.envs.gym import Gym  # noqa: E402
from rl.envs.gym_simulator import GymSimulator  # noqa: E402
from rl.planning.launching import Launcher  # noqa: E402
from rl.stages.entry import run_in_turn  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

TESTS = os.path.dirname(__file__)
CLEAN_TOYS = {}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, as a user would start in."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def logger_as_new():
    """A benchmark or a command that an earlier test ran may have silenced it."""
    log = logging.getLogger("rl")
    log.setLevel(logging.NOTSET)
    log.propagate = True


@pytest.fixture(autouse=True)
def blank_pictures(request, monkeypatch):
    """Figures are still composed. Turning one into pixels takes most of a small run's time."""
    if not request.node.get_closest_marker("pictures"):
        blank = Image.new("RGB", (8, 8))
        monkeypatch.setattr(
            "matplotlib.figure.Figure.savefig", lambda _, out, **more: blank.save(out, "png")
        )


@pytest.fixture(autouse=True)
def workers_only_on_request(monkeypatch):
    """Otherwise the machine's load would decide whether a test starts worker processes."""
    monkeypatch.setattr("rl.rollouts.executors.SECONDS_BEFORE_WORKERS", math.inf)


@pytest.fixture(autouse=True)
def one_trial_of_a_sound_simulator(request, monkeypatch):
    """Every run tries its simulator for faults. A clean result is used again.

    It lasts for the test or, where the simulator is named by its file in `tests/`, for the session.
    """
    if request.node.get_closest_marker("every_trial"):
        return
    really_open = Gym._open_plain
    really_try = GymSimulator._trial
    clean_in_this_test = {}

    def open_with_its_settings(env, *arguments, **options):
        simulator = really_open(env, *arguments, **options)
        simulator.opened_from = env
        return simulator

    def try_once(simulator, *size):
        env = simulator.opened_from
        clean = CLEAN_TOYS if env.id.startswith(TESTS) else clean_in_this_test
        key = repr(env), id(getattr(env.id, "value", None)), size
        if key in clean:
            return Findings(())
        findings = really_try(simulator, *size)
        if not findings.each:
            clean[key] = env  # which keeps the id in the key from being used again
        return findings

    monkeypatch.setattr(Gym, "_open_plain", open_with_its_settings)
    monkeypatch.setattr(GymSimulator, "_trial", try_once)


@pytest.fixture
def jobs_in_this_process(monkeypatch):
    """Commands run their jobs here, since Snakemake and each job take seconds to start."""
    monkeypatch.setattr(Launcher, "run", lambda _, graph, *options: run_in_turn(graph))
