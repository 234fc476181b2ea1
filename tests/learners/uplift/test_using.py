"""From a table as it comes to a report, a plan, an ONNX graph and a check for drift."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.commands.summary import summary_text
from rl.deploy.onnx.graph import to_onnx
from rl.errors import InputError
from rl.planning.planner import plan_jobs
from rl.stages.entry import run_here
from tests.pipeline.test_results import Page
from tests.support import VERSION_1

pytestmark = pytest.mark.usefixtures("folder")

PRICES = {"nothing": 0, "mail": 0.1, "+call": 1}
SETTINGS = {"env.episode_key": "none", "env.prices": PRICES, "env.action_key": "offer"}


def customers(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "customer": [f"{seed}-{i:05}" for i in range(rows)],
            "age": rng.integers(18, 80, rows) * np.where(rng.random(rows) < 0.1, np.nan, 1),
            "tier": rng.choice(["gold", "<b>basic", None], rows),
            "town": [f"town {i}" for i in rng.zipf(1.5, rows)],
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(10**8, size=rows), "s"),
        }
    )


def campaign(rows=3000, seed=0):
    """Mail works on the old, and a call on gold customers."""
    table, rng = customers(rows, seed), np.random.default_rng(seed + 1)
    offer = rng.choice(list(PRICES), rows)
    effect = (offer == "mail") * (table.age > 50) + 2 * (offer == "+call") * (table.tier == "gold")
    return table.assign(offer=offer, reward=effect + rng.normal(0, 0.3, rows))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    result = rl.fit(campaign(), SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda _, out, **more: _touch(out))
        folder = result.save(tmp_path_factory.mktemp("results"))
    return result, folder / result.frontier.policy[0]


def _touch(out):
    if isinstance(out, Path):
        out.touch()


@pytest.mark.slow
@pytest.mark.pictures
def test_a_workbook_goes_to_a_report_with_the_numbers_that_python_gives(saved):
    campaign().to_excel("log.xlsx")
    typed = "env.episode_key=none", "env.action_key=offer", "learner=auto"
    given = {"env.prices": PRICES}
    plan = plan_jobs(["env=logs", "env.path=log.xlsx", *typed], given=given)
    (job,) = run_here(plan, "analyze")
    assert "fit_autoencoder" not in {each.stage for each in plan.jobs.values()}
    frontier, text = pd.read_csv(job.folder / "frontier.csv"), Page(job.folder).text
    assert frontier.reward.to_numpy() == pytest.approx(saved[0].frontier.reward)
    assert ". Choosing for each row pays. " in summary_text(job.folder).split("\n\n")[-3]
    assert text.index("Choosing for each row pays") < text.index("looks like an identifier")
    assert "tier is gold" in text
    assert "age > 50" in text
    assert "always +call" in pd.read_csv(job.folder / "baselines.csv").baseline.tolist()
    assert (job.folder / frontier.policy[0] / "reference.parquet").exists()


def test_a_plan_keeps_the_table_and_the_total_and_goes_to_those_who_gain(saved):
    table = customers(1000, 5).assign(action="earlier").set_index("customer")
    plan = saved[0].policy.allocate(table, total=130)
    pd.testing.assert_frame_equal(plan.iloc[:, :4], table.iloc[:, :4])
    assert list(plan)[4:] == ["original_action", "action", "expected_gain", "expected_cost"]
    assert 129 < plan.action.map(PRICES).sum() <= 130
    assert plan.expected_cost.tolist() == plan.action.map(PRICES).tolist()
    called, mailed = plan[plan.action == "+call"], plan[plan.action == "mail"]
    assert (called.tier == "gold").all()
    assert called.expected_gain.mean() == pytest.approx(2, abs=0.2)
    assert (mailed.age > 50).mean() > 0.8
    again = rl.load_policy(saved[1]).allocate(table[::-1], total=130)
    assert again.action[::-1].tolist() == plan.action.tolist()


@pytest.mark.parametrize(
    ("change", "total", "message"),
    [
        (lambda t: t, -1, "cheapest plan"),
        (lambda t: t, "10", "must be a number"),
        (lambda t: t[:0], 1, "no rows"),
        (lambda t: t.drop(columns="age"), 1, "no 'age'"),
        (lambda t: t.assign(joined=45000), 1, "day numbers"),
        (lambda t: t.assign(tier="silver"), 1, "never held"),
    ],
)
def test_a_plan_that_cannot_be_made_is_explained(saved, change, total, message):
    with pytest.raises(InputError, match=message):
        saved[0].policy.allocate(change(customers(10, 5)), total)


@pytest.mark.slow
def test_a_plan_with_random_costs_says_that_its_total_is_expected():
    log = campaign(600).assign(cost=lambda t: (t.offer != "nothing") * (np.arange(600) % 3))
    policy = rl.fit(log, {"env.episode_key": "none", "env.action_key": "offer"}).policy
    plan = policy.allocate(customers(200, 5), 40)
    assert "total is expected" in plan.attrs["summary"]
    assert 38 < plan.expected_cost.sum() <= 40


def test_the_command_keeps_a_file_as_it_was_written_and_formulas_as_text(saved, capsys):
    table = customers(300, 5).assign(code="007", note="=1+1", balance=-2.5)
    table.to_csv("new.csv", sep=";", decimal=",")
    # In floating point, tenths that make 30 may add up to more, which a total of 30 would refuse.
    command = ["allocate", str(saved[1]), "new.csv", "--total", "30.05"]
    assert main(command) == 0
    assert "The plan costs 30. " in capsys.readouterr().out
    before, after = (pd.read_csv(f, sep=";", dtype=str) for f in ("new.csv", "plan.csv"))
    pd.testing.assert_frame_equal(after[list(before)], before.assign(note="'=1+1"))
    expected = saved[0].policy.allocate(table, 30.05)
    assert after.action.str.lstrip("'").tolist() == expected.action.tolist()
    assert set(after.expected_cost) == {"0,0", "0,1", "1,0"}
    assert main(command) == main([*command, "--force", "--out", "new.csv"]) == 2
    assert main([*command, "--out", "plan.parquet"]) == 0
    assert pd.read_parquet("plan.parquet").action.tolist() == expected.action.tolist()


def test_onnx_acts_alike_with_gaps_dates_and_new_names(saved):
    policy, table = saved[0].policy, customers(1000, 5)
    budgets, rng = np.linspace(0, 0.6, len(table)), np.random.default_rng(3)
    inputs = {
        "observation.age": table.age.to_numpy(np.float32),
        "observation.tier": table.tier.fillna("").to_numpy(object),
        "observation.town": table.town.to_numpy(object),
        "observation.joined": (table.joined - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "budget": budgets,
        "step": np.zeros(len(table), int),
        "knob": budgets,
        "draws": rng.random((2, len(table))).T.copy(),
    }
    (action,) = onnxruntime.InferenceSession(to_onnx(policy)).run(["action"], inputs)
    assert set(action) == set(PRICES)
    assert action.tolist() == policy.start(budgets, 3).act(table).tolist()


def test_one_row_with_a_gap_is_acted_on_and_explained(saved):
    actor = saved[0].policy.start(1)
    row = {"age": None, "tier": "gold", "town": "a new one", "joined": "2021-03-01"}
    assert actor.act(row) == "+call"
    explained = json.loads(json.dumps(actor.explain(), allow_nan=False))
    assert explained["reward_to_come"] == pytest.approx(2, abs=0.3)
    assert explained["cost_to_come"] == 1


@pytest.mark.parametrize(
    ("table", "differs"),
    [
        (customers(2000, 5), None),
        (customers(2000, 6).assign(joined=pd.Timestamp("2030")), None),
        (customers(2000, 5).assign(age=lambda t: t.age + 8), "age, mean"),
        (customers(2000, 5).assign(age=lambda t: t.age.where(t.index % 4 > 0)), "share missing"),
        (customers(2000, 5).replace({"tier": {"<b>basic": "gold"}}), "tier, share of"),
        (campaign(2000, 5), None),
        (campaign(2000, 5).assign(reward=0.0), "reward above"),
    ],
)
def test_drift_names_what_changed(saved, capsys, table, differs):
    table.to_csv("new.csv", index=False)
    keys = ["env.action_key=offer"] * ("offer" in table)
    assert main(["drift", str(saved[1]), "new.csv", *keys]) == bool(differs)
    flagged = [line for line in capsys.readouterr().out.splitlines() if "differs" in line]
    assert [differs in line for line in flagged] == [True] * bool(differs)


def test_a_stored_uplift_policy_opens_and_plans_as_it_did():
    expected = pd.read_csv(VERSION_1 / "uplift" / "plan.csv")
    plan = rl.load_policy(VERSION_1 / "uplift").allocate(expected.iloc[:, :-3], total=4)
    pd.testing.assert_frame_equal(plan, expected, check_dtype=False)


def test_odd_rows_do_not_block_a_plan(saved):
    table = customers(100, 5).set_index("customer")
    table.iloc[0, 1] = "silver"
    table.loc["Total", "age"] = table.age.sum()
    plan = saved[0].policy.allocate(table, total=10)
    assert plan.action.isna().tolist() == [False] * 100 + [True]
    assert "In 1 of the rows 'tier'" in plan.attrs["summary"]


def test_a_plan_keeps_to_a_mask_and_spreads_over_rows_that_look_alike(saved):
    table = customers(1, 5).assign(tier="gold", age=20).loc[[0] * 400]
    assert 25 < (saved[0].policy.allocate(table, 100).action[:200] == "+call").sum() < 75
    actions = saved[0].policy.family.task.actions.values
    mask = (np.arange(400) % 2 == 0)[:, None] | (np.array(actions) != "+call")
    family = saved[0].policy.family
    masked = replace(family, task=replace(family.task, mask_key="action_mask"))
    with pytest.raises(InputError, match="mask"):
        replace(saved[0].policy, family=masked).allocate(table, 100)
    called = (saved[0].policy.allocate(table, 100, mask).action == "+call").to_numpy()
    assert called[::2].sum() > 50
    assert not called[1::2].any()


def test_a_policy_with_a_limit_makes_no_plan():
    policy = rl.fit(campaign(600), SETTINGS | {"risk.limit": 0.5}).policy
    with pytest.raises(InputError, match=r"risk\.limit"):
        policy.allocate(customers(10, 5), 1)


@pytest.mark.slow
def test_the_graph_knows_every_spelling_of_the_log():
    log = campaign(900)[["tier", "offer", "reward"]].fillna("none")
    log.loc[::3, "tier"] = log.tier.str.upper()
    policy = rl.fit(log, SETTINGS).policy
    session = onnxruntime.InferenceSession(to_onnx(policy))
    inputs = {"observation.tier": np.array(["gold", "GOLD"], object), "budget": np.ones(2)}
    inputs |= {"knob": np.zeros(2), "step": np.zeros(2, np.int64), "draws": np.zeros((2, 2)) + 0.5}
    assert session.run(["action"], inputs)[0].tolist() == ["+call", "+call"]
