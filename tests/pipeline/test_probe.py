"""Hidden states and baselines, from the settings to the report."""

import shutil

import pandas as pd
import pytest

from rl.cli import main
from rl.errors import InputError
from rl.planning.locations import CACHE
from rl.planning.planner import plan_jobs
from tests.pipeline.test_results import Page
from tests.support import run_pipeline

pytestmark = pytest.mark.usefixtures("folder")

FEW = "calibrate.episodes=400", "evaluate.episodes=200", "probe.points=60", "render.episodes=0"
CUE = "env=cue", "env.delay=3", "evaluate.label=cue", "budgets=[0]", *FEW


@pytest.mark.slow
@pytest.mark.pictures
def test_the_cue_can_be_read_from_a_memory_and_from_nothing_else(capsys):
    learners = "learner=drqn,mftq,q_table", "learner.steps=400", "collect.exploration=random"
    folder, _ = run_pipeline(*CUE, *learners)
    stored = (folder / "probe.csv").read_bytes()
    rows = pd.read_csv(folder / "probe.csv").groupby(["learner", "network"]).accuracy.agg(list)
    forgets = pytest.approx([1, 0.5, 0.5, 0.5], abs=0.05)
    assert rows.to_dict() == {
        ("drqn", "policy"): [1, 1, 1, 1],
        ("drqn", "untrained"): [1, 1, 1, 1],
        **{("mftq", net): forgets for net in ("policy", "untrained", "autoencoder")},
    }
    for words in "Inside the agent", "Larger dots are later steps", "A table has no hidden states":
        assert words in Page(folder).text
    shutil.rmtree(CACHE)
    (folder / "probe.csv").unlink()
    assert (main(["analyze", str(folder)]), (folder / "probe.csv").read_bytes()) == (0, stored)


@pytest.mark.slow
def test_pig_chase_is_filmed_and_shown_beside_its_baselines():
    brief = "learner=drqn", "learner.steps=300", "learner.evaluations=1", "render.episodes=1"
    folder, frontier = run_pipeline("env=pig_chase", "budgets=[1]", *FEW[:2], *brief)
    assert frontier.certified.tolist() == ["exact"]
    assert "shortest-path player: a reward of -1" in Page(folder).text
    assert list(folder.glob("media/*/seed0/*.gif"))
    assert not (folder / "probe.csv").exists()


@pytest.mark.slow
def test_the_probe_s_settings_rerun_nothing_else():
    before, after = (plan_jobs([*CUE, f"probe.points={n}"]).jobs for n in (10, 20))
    assert {job.stage for key, job in after.items() if key not in before} == {"probe", "analyze"}


def test_a_label_that_info_lacks_is_refused_before_any_job():
    with pytest.raises(InputError, match="this task's info, which has cue"):
        plan_jobs([*CUE, "evaluate.label=clue"])
    with pytest.raises(InputError, match=r"probe needs evaluate\.label"):
        plan_jobs(["env=cue"], last="probe")
