"""Which jobs get the workers."""

import pytest

from rl.planning.planner import plan_jobs
from tests.support import TOYS

ADDRESS = "tcp://127.0.0.1:8786"  # planning never connects


def jobs_of(*overrides):
    graph = plan_jobs(["env=gym", f"env.id={TOYS}:Gamble", "env.horizon=1", *overrides])
    return {job.stage: job for job in graph.jobs.values()}


@pytest.mark.slow
def test_a_fit_asks_for_cores_only_if_its_learner_plays_in_them(folder):
    assert jobs_of("learner=mppo", "workers=3")["fit"].threads == 3
    assert jobs_of("learner=mppo", "env.kwargs.seconds=0.001")["fit"].threads is None  # all
    of_batch = jobs_of("learner=mftq", "workers=3")
    assert (of_batch["collect"].threads, of_batch["fit"].threads) == (3, 1)


@pytest.mark.slow
def test_a_scheduler_takes_the_place_of_cores_and_changes_no_hash(folder):
    local, remote = (jobs_of("learner=mppo", f"workers={each}") for each in (3, ADDRESS))
    assert [job.key for job in local.values()] == [job.key for job in remote.values()]
    for stage in "fit", "calibrate", "evaluate":
        assert (remote[stage].scheduler, remote[stage].threads) == (ADDRESS, 1)
