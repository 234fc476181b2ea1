import subprocess
import sys
from pathlib import Path

import pytest

from rl.errors import InputError
from rl.planning.config.expanding import expand
from rl.planning.config.overrides import split
from rl.planning.planner import plan_jobs
from tests.support import ROOT, TOYS

pytestmark = pytest.mark.usefixtures("folder")


def runs(text=""):
    return expand(split(text), Path("conf"))


def test_an_override_replaces_the_experiments_sweep_of_that_key_only():
    found = runs("experiment=paper_slot_filling learner=mftq")
    assert [(run.trial, run.settings.seed) for run in found] == [
        ("learner=mftq", s) for s in range(3)
    ]
    assert found[0].settings.name == "paper_slot_filling"


def test_equal_settings_spelt_differently_are_one_run():
    assert len(runs("learner=bftq gamma=1,1.0 budgets=[0,1],[1.0,0]")) == 1
    swept = runs("learner=bftq env.noise=range(0.1,0.35,0.1)")
    assert [run.env.noise for run in swept] == [0.1, 0.2, 0.3]


def test_a_key_of_some_learners_applies_to_those():
    trials = [run.trial for run in runs("learner=bftq,ftq learner.multipliers=[0],[0,1]")]
    assert trials == [
        "learner=bftq",
        *(f"learner=ftq learner.multipliers={m}" for m in ("[0]", "[0,1]")),
    ]


@pytest.mark.parametrize(
    "typed", ["env.kwargs.steps=3", "+env.kwargs.steps=3", "env.kwargs={steps: 3}"]
)
def test_an_environments_arguments_need_no_special_spelling(typed):
    assert runs(f"env=gym env.id=x {typed}")[0].env.kwargs == {"steps": 3}


def test_text_stays_text():
    Path("my env (2).py").touch()
    (run,) = expand(
        ["learner=ftq", "env=gym", "env.id=my env (2).py:E", "name=été 2"], Path("conf")
    )
    assert (run.env.id, run.settings.name) == ("my env (2).py:E", "été 2")
    assert runs("name=2026")[0].settings.name == "2026"
    assert split("a=[0, 1]  b='x y") == ["a=[0, 1]", "b='x y'"]


def test_the_explorer_is_chosen_like_a_learner():
    explorer = runs("collect.learner=mftq collect.learner.updates=77")[0].choices["collect.learner"]
    assert (type(explorer).__name__, explorer.updates) == ("Mftq", 77)


def test_a_users_config_file_beats_the_built_in_one():
    for name, text in {
        "experiment/smoke": "# @package _global_\nsweep: {seed: [4, 5], env: mine}",
        "env/mine": "defaults: [gym]\nid: CartPole-v1\ncost: none",
    }.items():
        path = Path(f"conf/{name}.yaml")
        path.parent.mkdir(parents=True)
        path.write_text(text)
    found = runs("experiment=smoke")
    assert [(run.settings.seed, run.env.id) for run in found] == [
        (4, "CartPole-v1"),
        (5, "CartPole-v1"),
    ]


def test_a_broken_config_file_is_named():
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("sweep: [1\n")
    with pytest.raises(InputError, match=r"mine\.yaml"):
        runs("experiment=mine")


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("colect.episodes=5", "no setting 'colect.episodes'. Did you mean collect.episodes"),
        ("collect.episode=5", "Did you mean collect.episodes"),
        ("learner.gamma=0.9", "Did you mean gamma"),
        ("env.noize=1", "Did you mean env.noise"),
        ("learner=bftq learner.multipliers=[1]", "no setting 'learner.multipliers'"),
        ("collect.episodes=-5", "collect.episodes=-5 is not allowed.*greater than or equal to 1"),
        ("evaluate.episodes=1.5", "evaluate.episodes=1.5"),
        ("collect.episodes=true", "collect.episodes=True"),
        ("collect=5", "is a section"),
        ("budgets=0.1,0.2", r"must be a list.*\[0.1\]"),
        ("budgets=[]", "at least 1 item"),
        ("budgets=[nan]", "finite"),
        ("budgets=[0,1", "Cannot read"),
        ("gamma=1.5", "less than or equal to 1"),
        ("learner.cost_clamp=[1,0]", "in that order"),
        ("learner=bfqt", "no learner 'bfqt'. Did you mean bftq"),
        ("env=gym", "env.id is not set"),
        ("seed", "not an override"),
        ("seed=interval(0,1)", "no end"),
        ("seed=range(0,1000000000)", "from 1 to 10,000"),
        ("name=../up", "cannot be a folder"),
        ("name=cache", "cannot be a folder"),
        ("name=a,b", "one name"),
        ("name=${nowhere}", "nowhere"),
        ("evaluate.episodes=1000000 seed=range(9)", "one report holds"),
        ("env=gym env.id=CartPole-v1 env.continuing=true", "gamma"),
        ("env=gym env.id=CartPole-v1", "reports no cost"),
        ("env=gym env.id=Pendulum-v1 env.cost=none", "continuous"),
    ],
)
def test_a_bad_setting_is_named_before_any_job(typed, words):
    with pytest.raises(InputError, match=words):
        plan_jobs(split(typed))
    assert not Path("results").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("rl.errors.find_spec", lambda name: None)
    with pytest.raises(InputError, match="'tensorboard' extra"):
        plan_jobs(["tensorboard=true"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((ROOT / "conf").glob("experiment/*.yaml")), ids=lambda p: p.stem
)
def test_every_experiment_plans(path):
    name = "default" if path.stem == "quick" else path.stem  # where `make run` writes
    assert plan_jobs([f"experiment={path.stem}"]).analysis.folder == Path("results", name)


@pytest.mark.slow
def test_planning_imports_nothing_heavy():
    code = (
        "import sys; from rl.planning.planner import plan_jobs;"
        f"plan_jobs(['env=gym', 'env.id={TOYS}:Gamble']);"
        "print({'torch', 'numba', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
