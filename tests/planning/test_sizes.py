import re

import pytest

from rl.errors import InputError
from rl.planning.planner import plan_jobs

pytestmark = pytest.mark.usefixtures("folder")


def resources(*overrides):
    jobs = plan_jobs(["learner=mftq", *overrides]).jobs.values()
    return {job.stage: job.resources for job in jobs}


def test_data_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"limit is 16\.0 GB\. Lower collect\.episodes") as refusal:
        resources("collect.episodes=100000000", "max_memory_gb=16")
    # A corridors step takes 67 bytes, and random play stops after 4.3 of them on average.
    data = float(re.search(r"with ([\d.]+) GB of data", str(refusal.value))[1])
    assert data == pytest.approx(6.7 * 4.3, rel=0.2)


def test_a_network_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match=r"fit would need .* Lower learner\.hidden"):
        resources("learner.hidden=[4096,4096,4096]", "max_memory_gb=4")


def test_needs_grow_with_the_work_and_only_training_asks_for_a_gpu():
    small, large = resources(), resources("collect.episodes=1000000", "learner.updates=1000000")
    assert all(large["fit"][key] > 1.5 * small["fit"][key] for key in ("mem_mb", "runtime"))
    on_gpu = {stage for stage, needs in resources("device=cuda").items() if needs["gpu"]}
    assert on_gpu == {"fit", "fit_autoencoder"}
