"""The manual's examples run, and its tables are complete."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from importlib.metadata import version
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from rl.cli import main
from rl.planning.config.settings import Settings
from rl.planning.config.validation import TARGET, class_of, keys_of
from tests.pipeline.test_commands import call
from tests.support import ROOT, run_pipeline

pytestmark = pytest.mark.usefixtures("folder")

BRIEF_TRAINING = """\
# @package _global_
defaults: [smoke]
calibrate: { episodes: 400 }
evaluate: { episodes: 10 }
"""


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name):
    return re.findall(r"```(python|sh|yaml)\n(.*?)```", page(name), re.DOTALL)


def execute(language, code):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-c", code] if language == "python" else ["sh", "-ec", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed_here(language, code):
    """What a block prints when it runs in this process, which spares it the imports."""
    with redirect_stdout(StringIO()) as printed:
        if language == "python":
            exec(code, {})
        else:
            program, *arguments = shlex.split(code)
            assert (program, main(arguments)) == ("brl", 0)
    return printed.getvalue()


def printed_by_page(name):
    code = "".join(code for language, code in blocks(name) if language == "python")
    return printed_here("python", code.replace("40_000", "600"))


@pytest.fixture
def brief_training(folder):
    """The code runs as it is printed, but a config folder beside it shortens the training."""
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/default.yaml").write_text(BRIEF_TRAINING)


@pytest.mark.slow
@pytest.mark.usefixtures("jobs_in_this_process")
def test_the_walk_through_goes_from_a_csv_to_a_running_policy():
    Path("conf/experiment").mkdir(parents=True)
    briefer = "learner: {updates: 2400}\nautoencoder: {updates: 200}\n"
    briefer += "offline: {updates: 1000, refits: 2}"
    Path("conf/experiment/default.yaml").write_text(f"# @package _global_\n{briefer}")
    printed = [printed_here(*block).splitlines() for block in blocks("walkthrough.md")]
    (first, expected_cost, second), (exported,) = printed[3], printed[5]
    assert {first, second, exported} <= {"wait", "service"}
    assert 0.1 < float(expected_cost) <= 0.3
    frontier = pd.read_csv("results/pumps/frontier.csv")
    assert set(frontier.evidence) == {"estimate"}
    assert set(frontier.certified) == {"approximate", "no"}
    # Never servicing earns exactly 60.
    assert frontier.reward.iloc[-1] == pytest.approx(60, abs=2)
    assert frontier.reward.iloc[0] < 40


@pytest.mark.slow
def test_the_command_runs_from_a_wheel_built_from_the_sdist(folder, monkeypatch):
    install_wheel(folder / "site")
    (folder / "my work").mkdir()
    monkeypatch.chdir("my work")
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    # Snakemake's jobs import every stage below, but not the package's exports.
    imports = "from rl import *; import rl.planning.locations as locations"
    where = execute("python", f"{imports}; print(locations.PIPELINE)")
    assert where.strip() == str(folder.resolve() / "site" / "rl" / "pipeline")
    (_, source), (_, command), *_ = blocks("environments.md")
    Path("random.py").write_text(source)  # a user's file may have a library's name
    assert "exact" in execute(
        "sh", f"{command.strip().replace('machine.py', 'random.py')} 'name=my run'"
    )
    assert Path("results/my run/report.html").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("brief_training")
def test_the_readme_runs():
    printed = printed_by_page("../README.md")
    assert re.findall(r"\d\d +(mail|none)", printed) == ["mail", "none", "mail"]
    assert "The policy beats your rule." in printed
    assert Path("results/lake/report.html").exists()
    assert Path("spend.db").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("brief_training")
def test_the_tutorial_on_campaigns_runs():
    printed = printed_by_page("campaigns.md")
    assert "Choosing for each row pays" in printed
    assert [line.split()[3] for line in printed.splitlines()[-3:]] == ["mail", "none", "mail"]


@pytest.mark.slow
@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize(
    ("name", "words"), [("costs.md", "['waste']"), ("continuous.md", "This episode earned -")]
)
def test_a_tutorial_runs(name, words):
    assert words in printed_by_page(name)


@pytest.mark.slow
def test_the_tutorial_on_slow_simulators_goes_from_a_check_to_a_verdict():
    (_, plant), check, (_, fit), (_, use) = blocks("slow_simulators.md")
    Path("waterworks.py").write_text(plant.replace("time.sleep(0.005)", "time.sleep"))
    assert "Nothing that would keep a fit from being certified" in printed_here(*check)
    limit = '"max_steps": 35_000, "workers": 1'  # what two minutes allow
    printed = execute("python", fit.replace('"max_minutes": 2', limit) + use)
    verdict = "The policy beats your rule, even when that is tuned."
    assert printed.startswith(verdict)
    assert verdict in page("slow_simulators.md")
    assert "The dose fell short in" in printed


@pytest.mark.slow
def test_the_tutorial_on_buildings_goes_from_a_log_to_a_verdict():
    (_, log), (_, fit), (_, use) = blocks("buildings.md")
    brief = '"learner": "mbppo", "learner.imagined_steps": 400_000, "offline.refits": 3, "budgets"'
    printed = execute("python", log + fit.replace('"budgets"', brief) + use)
    verdict = "The policy beats the logging policy."
    assert printed.startswith(verdict)
    assert verdict in page("buildings.md")
    assert printed.split()[-1] in ("off", "low", "high")


def install_wheel(site):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", str(ROOT))
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), site, "zip")
    # numba would take half a minute to compile what it has compiled for the checkout.
    for cache in (ROOT / "rl").rglob("*.nb[ic]"):
        source = cache.parents[1] / f"{cache.name.partition('.')[0]}.py"
        if not source.exists():  # a cache outlives a module that has moved
            continue
        copy = site / cache.relative_to(ROOT)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(cache, copy)
        shutil.copystat(source, site / source.relative_to(ROOT))


@pytest.mark.slow
def test_the_python_page_runs(capsys):
    ((_, code),) = blocks("python.md")
    small = '"experiment": "smoke", "render.episodes": 0, "budgets": [0.1], "env.cost"'
    exec(code.replace('"env.cost"', small), names := {})
    assert capsys.readouterr().out.split()[-1] in "0123"
    assert names["on_a_dry_lake"].budget.tolist() == [0.1]
    assert Path("results/lake/report.html").exists()


@pytest.mark.slow
def test_the_tutorial_on_rules_reaches_its_verdict():
    (_, task), (_, code) = blocks("rules.md")
    Path("shop.py").write_text(task)
    brief = '"learner": "table", "collect.episodes": 1000, "rule.steps": 5000, "budgets"'
    brief = f'"calibrate.episodes": 1000, "evaluate.episodes": 100, {brief}'
    verdict = "The policy beats your rule, even when that is tuned."
    assert verdict in execute("python", code.replace('"budgets"', brief))
    assert verdict in page("rules.md")


def test_every_setting_is_documented():
    keys = set(keys_of(Settings))
    keys -= {key.partition(".")[0] for key in keys if "." in key}
    for group in "env", "learner":
        for file in (ROOT / "conf" / group).glob("*.yaml"):
            section = yaml.safe_load(file.read_text())
            section = section if TARGET in section else section[group]
            keys |= set(keys_of(class_of(section, group), f"{group}."))
    assert {key for key in keys if f"`{key}`" not in page("settings.md")} == set()


@pytest.mark.slow
def test_every_column_of_the_frontier_is_documented():
    _, frontier = run_pipeline("collect.exploration=random", "render.episodes=0")
    assert [name for name in frontier if f"`{name}`" not in page("outputs.md")] == []


@pytest.mark.parametrize(
    "file", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda f: f.name
)
def test_links_lead_somewhere(file):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", file.read_text("utf-8")):
        target = file.parent / path if path else file
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.slow
def test_the_page_on_scenarios_runs(brief_training):
    printed = printed_by_page("scenarios.md")
    assert "The worst scenarios" in printed
    assert "count 5 independent scenarios" in printed


def test_the_stated_versions_are_those_that_the_code_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for group in project["optional-dependencies"].values() for each in group]
    allowed = {r.name: r.specifier for r in map(Requirement, project["dependencies"] + extras)}
    assert "3.14.0" not in SpecifierSet(project["requires-python"])
    assert "2.0" not in allowed["snakemake-executor-plugin-slurm"]
    assert "1.21" not in allowed["onnxruntime"]
    assert [name for name, versions in allowed.items() if version(name) not in versions] == []
