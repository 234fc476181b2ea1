"""The manual's examples run, and its tables are complete."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from rl.planning.config.settings import Settings
from rl.planning.config.validation import TARGET, class_of, keys_of
from tests.support import ROOT, run_pipeline

pytestmark = pytest.mark.usefixtures("folder")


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


def test_the_walk_through_goes_from_a_csv_to_a_running_policy():
    printed = [execute(*block).splitlines() for block in blocks("walkthrough.md")]
    (first, expected_cost, second), (exported,) = printed[3], printed[5]
    assert {first, second, exported} <= {"wait", "service"}
    assert 0.1 < float(expected_cost) <= 0.3
    frontier = pd.read_csv("results/pumps/frontier.csv")
    assert set(frontier.evidence) == {"estimate"}
    assert set(frontier.certified) == {"approximate", "no"}
    # Never servicing earns exactly 60.
    assert frontier.reward.iloc[-1] == pytest.approx(60, abs=2)
    assert frontier.reward.iloc[0] < 40


def test_the_example_environment_runs():
    (_, source), (_, command) = blocks("environments.md")
    Path("machine.py").write_text(source)
    assert "exact" in execute("sh", command)


def test_every_setting_is_documented():
    keys = set(keys_of(Settings))
    keys -= {key.partition(".")[0] for key in keys if "." in key}
    for group in "env", "learner":
        for file in (ROOT / "conf" / group).glob("*.yaml"):
            section = yaml.safe_load(file.read_text())
            section = section if TARGET in section else section[group]
            keys |= set(keys_of(class_of(section, group), f"{group}."))
    assert {key for key in keys if f"`{key}`" not in page("settings.md")} == set()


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
