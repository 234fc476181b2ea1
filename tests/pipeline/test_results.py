"""All stages in one process, on tasks whose answers are known."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import rl
from rl.commands.summary import summary_text
from tests.support import TOYS, run_pipeline

pytestmark = pytest.mark.usefixtures("folder")

GAMBLE = ("env=gym", f"env.id={TOYS}:Gamble", "collect.exploration=random")


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += " ".join(data.split()) + " "


@pytest.mark.slow
def test_a_budget_between_two_actions_is_met_by_chance_after_the_folder_moves():
    overrides = (
        "learner=bftq,mftq,ftq",
        "budgets=[0.3]",
        "env.max_cost=1",
        "calibrate.episodes=9000",
    )
    folder, frontier = run_pipeline(*GAMBLE, *overrides)
    moved = Path(shutil.move(folder, "mailed"))
    shutil.rmtree("results")
    assert frontier.certified.tolist() == ["exact"] * 3
    for place in frontier.policy:
        policy = rl.load_policy(moved / place)
        spent = policy.start(np.full(40_000, 0.3), seed=0).act(np.full((40_000, 1), 0.5))
        assert spent.mean() == pytest.approx(0.3, abs=0.01)
        _, (_, p_risky) = policy.certificate.lottery((0.3,))
        assert 0.29 < p_risky <= 0.3


def test_an_unreachable_budget_gets_the_safest_policy_and_says_so():
    overrides = "learner=ftq", "learner.multipliers=[0,0.1]", "budgets=[0.2,2]"
    folder, frontier = run_pipeline(*GAMBLE, *overrides)
    assert frontier.status.tolist() == ["budget not met", "kept"]
    assert frontier.certified.tolist() == ["no", "approximate"]
    assert frontier.over_budget_share.tolist() == [1, 0]
    assert frontier.over_budget_by.tolist() == pytest.approx([0.8, 0])
    for text in Page(folder).text, summary_text(folder):
        assert "budget not met" in text
        assert "approximate" in text


@pytest.mark.slow
def test_a_discounted_cost_shows_both_totals():
    overrides = f"env.id={TOYS}:LateCost", "gamma_c=0.9", "budgets=[0.1]", "calibrate.episodes=300"
    folder, frontier = run_pipeline(
        *GAMBLE, *overrides, "collect.episodes=30", "evaluate.episodes=8"
    )
    assert (frontier.cost[0], frontier.cost_undiscounted[0]) == pytest.approx((0.9**49, 1))
    for text in Page(folder).text, summary_text(folder):
        assert "cost, discounted (gamma_c=0.9)" in text
        assert "cost, undiscounted" in text


@pytest.mark.slow
def test_default_budgets_line_up_across_seeds_and_an_ignored_seed_is_reported():
    task = *GAMBLE, "env.kwargs={cost:500,flaw:unseeded}"
    folder, frontier = run_pipeline(*task, "seed=0,1", "evaluate.episodes=10", "render.episodes=0")
    budgets = [rows.budget.tolist() for _, rows in frontier.groupby("seed")]
    assert budgets[0] == budgets[1]
    assert (len(budgets[0]), budgets[0][0]) == (11, 0)
    assert 500 <= budgets[0][-1] <= 550
    assert "runs won't repeat" in Page(folder).text
    assert "runs won't repeat" in summary_text(folder)


@pytest.mark.slow
@pytest.mark.pictures
def test_users_text_stays_text_in_the_page_and_in_paths():
    hostile = "<script>$x_$/../{y}"
    folder, frontier = run_pipeline(*GAMBLE, f"env.kwargs.flaw='{hostile}',fine", "budgets=[1]")
    page = Page(folder)
    assert hostile in page.text
    assert (folder / "report.html").read_text(encoding="utf-8").count("<script") == 1  # its own
    assert all(
        (folder / place).resolve().parents[1].name == "policies" for place in frontier.policy
    )


@pytest.mark.slow
@pytest.mark.pictures
def test_the_smallest_counts_and_a_task_without_cost_work():
    counts = "collect.episodes=1", "calibrate.episodes=1", "evaluate.episodes=2"
    _, frontier = run_pipeline(*GAMBLE, *counts, "env.cost=none", "learner=bftq,mftq")
    assert frontier[["budget", "cost", "certified"]].to_numpy().tolist() == [[0, 0, "exact"]] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "kinds", "words"),
    [
        (["env=corridors"], {"png", "gif"}, "Turning the dial"),
        (["env=slot_filling"], {"png"}, "System: "),
        (["env=gym", f"env.id={TOYS}:Signal", "env.kwargs.form=dict"], {"png", "gif"}, "Budget 0"),
    ],
)
@pytest.mark.pictures
def test_the_report_is_self_contained_and_shows_behaviour(overrides, kinds, words):
    folder, frontier = run_pipeline(*overrides)
    page = Page(folder)
    assert {source.split(";")[0] for source in page.sources} == {f"data:image/{k}" for k in kinds}
    assert words in page.text
    assert (folder / "frontier.png").read_bytes().startswith(b"\x89PNG")
    assert " ".join(frontier.columns[:12]) == (
        "trial env learner seed budget reward reward_low reward_high cost cost_low cost_high policy"
    )
    assert (
        (frontier.reward_low <= frontier.reward) & (frontier.reward <= frontier.reward_high)
    ).all()
    assert "torch" in json.loads((folder / "settings.json").read_text())["versions"]


@pytest.mark.slow
def test_a_new_analysis_replaces_the_old_and_spares_the_users_files():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder, _ = run_pipeline(*GAMBLE, "learner=mftq")
    (folder / "policies" / "notes.txt").write_text("mine")
    run_pipeline(*GAMBLE, "learner=bftq", "tensorboard=true")
    assert sorted(path.name for path in (folder / "policies").iterdir()) == ["bftq", "notes.txt"]
    events = EventAccumulator(str(folder / "tensorboard" / "bftq" / "seed0")).Reload()
    assert {"bftq/loss", "autoencoder/loss"} <= set(events.Tags()["tensors"])


@pytest.mark.slow
def test_the_page_calls_each_trial_by_its_name():
    folder, _ = run_pipeline("learner=mftq,ftq")
    assert "best of 2 trials, learner=" in " ".join(Page(folder).text.split()).replace(" ,", ",")
