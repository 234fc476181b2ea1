from collections import Counter

import pytest

from rl.errors import InputError
from rl.planning.config.variants import Variants
from rl.planning.planner import plan_jobs
from tests.support import TOYS

pytestmark = pytest.mark.usefixtures("folder")

POLES = "env=cartpole", "learner=dqn", "variants.targets=[{length:1}]"


def jobs(*overrides):
    return plan_jobs(overrides).jobs


def test_a_grid_and_draws_make_members_and_some_are_held_out():
    grid = {"a": [1, 2], "kwargs": {"b": ["x"]}}
    assert Variants(grid).split() == ([{"a": 1, "kwargs.b": "x"}, {"a": 2, "kwargs.b": "x"}], [])
    few, more = (Variants(ranges={"c": [2, 3]}, draws=n).split()[0] for n in (3, 4))
    assert few == more[:3] != Variants(ranges={"c": [2, 3]}, draws=3, seed=1).split()[0]
    assert all(2 <= member["c"] <= 3 for member in more)
    sources, targets = Variants(grid, {"c": [2, 3]}, draws=3, targets=2).split()
    assert (len(sources), len(targets)) == (4, 2)
    assert not any(target in sources for target in targets)


def test_adding_a_source_trains_only_that_one_and_the_target():
    before, after = (
        jobs(*POLES, f"variants.grid.length={g}") for g in ("[0.3,0.6]", "[0.3,0.6,2]")
    )
    new = [job for key, job in after.items() if key not in before and job.stage.startswith("fit")]
    assert [(job.stage, "source=length=2" in job.label) for job in new] == [
        ("fit", True),
        ("fit_autoencoder", True),
        ("fit", False),
    ]


def test_sources_are_ordinary_runs_and_only_targets_are_calibrated():
    swept = jobs("learner=mftq", "variants.grid.noise=[0.1,0.5]", "transfer.method=bellman,none")
    counts = Counter(job.stage for job in swept.values())
    assert [counts[stage] for stage in ("collect", "fit", "calibrate")] == [3, 4, 2]
    for plain in jobs("learner=mftq", "env.noise=0.5"), jobs("learner=mftq"):
        assert all(key in swept for key, job in plain.items() if job.stage == "fit")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["variants.grid.nois=[1]"], "Did you mean env.noise"),
        (["variants.grid.noise=[-1]"], "env.noise=-1"),
        (["variants.grid.noise=1"], "must be a list"),
        (["variants.ranges.noise=[2,1]"], r"\[least, greatest\]"),
        (["variants.grid.noise=[1]", "variants.targets=1"], "no source"),
        (["env=cartpole", "variants.grid.horizon=[9]"], "differ in their horizon"),
        (["learner=dqn", "features=latent"], "dqn does not take features=latent"),
        (["learner=dqn", "learner.updates=5"], "no setting 'learner.updates'"),
        (["collect.learner=dqn"], "collect.learner"),
        (["env=gym", f"env.id={TOYS}:Gamble", "variants.grid.kwargs.stepz=[1]"], "stepz"),
    ],
)
def test_a_bad_family_or_pairing_is_named_before_any_job(overrides, words):
    with pytest.raises(InputError, match=words):
        plan_jobs(overrides)
