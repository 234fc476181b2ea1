"""Ranking, matrices, and the commands that work on stored results."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from rl.cli import main
from rl.planning.locations import CACHE, RUN_LOCK
from rl.planning.planner import plan_jobs
from tests.pipeline.test_results import GAMBLE, Page
from tests.support import ROOT, TOYS, run_pipeline

pytestmark = pytest.mark.usefixtures("folder")

TABLE = (
    *("env=gym", f"env.id={TOYS}:Lever", "env.horizon=1", "env.max_cost=1", "learner=q_table"),
    *("learner.steps=60", "learner.evaluations=3", "calibrate.episodes=200", "budgets=[1,2]"),
)


def tables(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.csv")}


@pytest.mark.slow
def test_trials_hold_the_metrics_worked_by_hand_best_first():
    sweep = "learner.multipliers=[2],[0]", "seed=0,1", "evaluate.episodes=1000", "solved=1"
    folder, _ = run_pipeline(*TABLE, *sweep)
    pulls, rests = pd.read_csv(folder / "trials.csv").to_dict("records")
    # Always pulling earns 1 at each of steps 20, 40 and 60. Chance earns a half.
    expected = {
        "strength": pytest.approx(0.5, abs=0.03),
        "efficiency": pytest.approx((1 / 20 + 1 / 40 + 1 / 60) / 3),
        "training_efficiency": pytest.approx((1 / 20 + 1 / 40 + 1 / 60) / 3),
        "fitness": pytest.approx(1),
        "normalized_cost": 0.75,
        "learner.multipliers": "[0]",
        "status": "complete",
        "overspend": 0,
    } | dict.fromkeys(("stability", "consistency", "area", "normalized_reward", "objective"), 1)
    assert {key: pulls[key] for key in expected} == expected
    assert rests["strength"] == pytest.approx(pulls["strength"] - 1)
    assert pd.isna([rests[k] for k in ("efficiency", "stability", "consistency", "fitness")]).all()
    assert "its interval is clear of" in Page(folder).text
    manual = (ROOT / "docs" / "lab.md").read_text(encoding="utf-8")
    assert [key for key in pulls if f"`{key}`" not in manual] == ["learner.multipliers"]


@pytest.mark.slow
def test_a_trial_that_overspends_does_not_win():
    folder, _ = run_pipeline(*TABLE, "learner.multipliers=[0],[0,2]", "budgets=[0.5]")
    rows = pd.read_csv(folder / "trials.csv")
    assert rows["learner.multipliers"].tolist() == ["[0,2]", "[0]"]
    assert rows.objective.tolist() == [pytest.approx(0.48, abs=0.1), 0]


@pytest.mark.slow
@pytest.mark.pictures
def test_a_matrix_lists_the_pairs_that_cannot_work():
    kinds = "env.kwargs.continuous=false,true", "learner=q_table,a2c,sac", "learner.hidden=[4]"
    folder, _ = run_pipeline(*TABLE, *kinds)
    rows = pd.read_csv(folder / "trials.csv")
    skipped = rows[rows.status == "skipped"]
    assert (len(rows), skipped.learner.tolist()) == (6, ["sac", "q_table"])
    for words in *skipped.reason, "Across tasks":
        assert words in Page(folder).text


@pytest.mark.slow
def test_a_mailed_folder_gives_its_tables_again_and_names_stay_text(capsys):
    folder, _ = run_pipeline(*TABLE, "trial='<b>x</b>','=1+1'", "env.kwargs.reward=-1")
    expected = tables(folder)
    mailed = Path(shutil.move(folder, "mailed"))
    shutil.rmtree("results")
    for path in *mailed.glob("*.csv"), mailed / "report.html":
        path.unlink()
    assert main(["analyze", "mailed"]) == 0
    assert (tables(mailed), Path("results").exists()) == (expected, False)
    for name in expected:
        assert set(pd.read_csv(mailed / name).trial) == {"<b>x</b>", "'=1+1"}
    page = Page(mailed)
    assert "b" not in page.tags
    for text in page.text, capsys.readouterr().out:
        assert "<b>x</b> is first" in text
        assert "lead over =1+1" in text
    assert plan_jobs([*TABLE, "trial==1+1"]).analysis.settings["runs"][0]["trial"] == "=1+1"


@pytest.mark.slow
def test_experiments_are_compared_by_what_differs(capsys):
    for name, multiplier in ("bold", 0), ("shy", 2):
        run_pipeline(*TABLE, f"name={name}", f"learner.multipliers=[{multiplier}]")
    old = shutil.copytree(ROOT / "tests/fixtures/format1/transfer", "old")
    shutil.rmtree(CACHE)
    folders = "results/shy", "results/bold", str(old)
    for objective, order in ("area", ["[0.0]", "[2.0]"]), ("overspend", ["[2.0]", "[0.0]"]):
        assert main(["analyze", *folders, f"objective={objective}"]) == 0
        rows = pd.read_csv("results/comparison/trials.csv")
        assert rows["learner.multipliers"].tolist()[:2] == order
    expected = tables(comparison := Path("results/comparison"))
    assert (main(["analyze", str(comparison)]), tables(comparison)) == (0, expected)

    settings = Path("old/settings.json")
    settings.write_text(settings.read_text().replace('"dqn/seed0"', '"../../elsewhere"'))
    for words, message in (
        (["old"], "leads out of its folder"),
        (["results"], "not a results folder"),
        (["results/shy", "seed=1"], "one objective="),
        (["results/shy", "--out", "results/bold"], "holds other files"),
    ):
        assert main(["analyze", *words]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.slow
def test_clean_removes_only_what_no_result_uses_and_only_when_asked(capsys):
    family = *GAMBLE, "learner=mftq", "variants.sources=[{kwargs.reward:2}]", "env.horizon=1"
    for updates in 30, 40:
        for job in plan_jobs(
            ["experiment=smoke", *family, f"learner.updates={updates}"]
        ).jobs.values():
            job.save()
        run_pipeline(*family, f"learner.updates={updates}")
    before = set(CACHE.glob("*/*/done"))
    assert (main(["clean"]), set(CACHE.glob("*/*/done"))) == (0, before)
    assert "these 5 entries" in capsys.readouterr().out
    with FileLock(RUN_LOCK):
        assert main(["clean", "--yes"]) == 2
    (mine := CACHE / "fit" / "my notes").mkdir()
    assert (main(["clean", "--yes"]), mine.is_dir()) == (0, True)
    kept = plan_jobs(["experiment=smoke", *family, "learner.updates=40"])
    assert set(CACHE.glob("*/*/done")) == {j.marker for j in kept.jobs.values()} - {
        kept.analysis.marker
    }


def test_list_shows_ours_and_the_user_s_own(capsys):
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/mill.yaml").write_text("# @package _global_\n# My mill.\n")
    assert main(["list"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"mill My mill. (yours)", "mftq Fitted-Q with a head for each multiplier."} <= set(lines)
    assert main(["list", "envs"]) == 0
    assert "mftq" not in capsys.readouterr().out
