"""The columns that real tables have, each against a known truth."""

from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rl
from benchmarks.columns import KINDS, case_of, misses, plan_quality
from rl.cli import main
from rl.deploy.onnx.graph import to_onnx
from rl.deploy.storage import save_policy
from rl.errors import InputError
from rl.evidence.bounds import clustered_bound
from rl.logs.source import FrameLogs

pytestmark = pytest.mark.usefixtures("folder")


@cache
def fitted(kind):
    case = case_of(kind, 20_000, 6000, 12_000 // (1 + 3 * (kind == "dose")))
    return case, rl.fit(case.log, case.settings)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_plan_reaches_most_of_the_best_gain_from_python_and_from_a_file(kind, folder):
    case, result = fitted(kind)
    share, expected = plan_quality(case, result.policy).values()
    assert share > 0.9
    assert expected == pytest.approx(1, abs=0.2)
    assert result.verdict.headline == "Choosing for each row pays."
    found = misses(case, result)
    assert found["certificate"] == found["profit"] == 0
    save_policy(folder / "policy", result.policy)
    (table := case.table[:300]).to_csv("new.csv", index=False)
    assert main(["allocate", "policy", "new.csv", "--total", "100"]) == 0
    ours, theirs = result.policy.allocate(table, 100), pd.read_csv("plan.csv")
    assert (ours.action.to_numpy() == theirs.action).mean() > 0.98  # an embedding is rounded
    again = rl.evaluate(result.policy, case_of(kind, 20_000, 1500, 1).log, _said_again(case))
    assert again.reward.iloc[-1] == pytest.approx(result.frontier.reward.iloc[-1], abs=0.25)


def _said_again(case):
    return {key: value for key, value in case.settings.items() if key == "env.action_key"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["allowed", "prices", "dose"])
def test_onnx_acts_alike(kind):
    case, result = fitted(kind)
    table, policy = case.table[:500], result.policy
    budgets, draws = np.linspace(0, 1.5, 500), np.random.default_rng(3).random((2, 500)).T.copy()
    inputs = {"budget": budgets, "knob": budgets, "step": np.zeros(500, int), "draws": draws}
    for name, cells in table.replace({"opted_in": {"yes": 1, "no": 0}}).items():
        inputs[f"observation.{name}"] = cells.to_numpy(object if name == "region" else np.float32)
    (action,) = onnxruntime.InferenceSession(to_onnx(policy)).run(["action"], inputs)
    assert action.tolist() == policy.start(budgets, 3).act(table).tolist()
    assert len(set(action)) > 2


@pytest.mark.slow
def test_without_adjusting_the_confounded_plan_is_worse_and_with_it_the_column_is_never_seen():
    case, result = fitted("adjust")
    blind = rl.fit(case.log.drop(columns="group"), case.settings | {"env.adjust": []}).policy
    worse, better = (
        plan_quality(case, p)["share of the best gain"] for p in (blind, result.policy)
    )
    assert worse < better - 0.1
    assert "group" not in result.policy.family.task.layout.names


@pytest.mark.slow
def test_weights_give_the_population_s_means():
    case, result = fitted("weights")
    assert case.log.reward.mean() > 3 * case.reward.mean()
    logging = result.baselines.set_index("baseline").reward["logging policy"]
    assert logging == pytest.approx(case.reward.mean(), abs=0.015)


@pytest.mark.slow
def test_the_weighted_bound_keeps_its_risk():
    """Rows that cost 1 are sampled five times as often, and the true mean is 0.1."""
    rng, bounds = np.random.default_rng(0), []
    for _ in range(200):
        cost = 1.0 * (rng.random(400) < 0.5 / 1.4)
        bounds.append(clustered_bound(cost, np.arange(400), 1, 0.1, 5 - 4 * cost))
    assert np.mean(np.array(bounds) < 0.1) <= 0.1
    assert np.mean(bounds) < 0.14


@pytest.mark.slow
def test_a_unit_gets_one_action_and_may_pay_once():
    case, result = fitted("units")
    plan, once = (result.policy.allocate(case.table, 500, pay_once=each) for each in (False, True))
    assert {each.groupby("household").action.nunique().max() for each in (plan, once)} == {1}
    prices = case.settings["env.prices"]
    assert 495 < plan.action.map(prices).sum() <= 500
    assert 495 < once.groupby("household").action.first().map(prices).sum() <= 500
    assert (
        "on its own"
        in result.policy.allocate(case.table.drop(columns="household"), 9).attrs["summary"]
    )


@pytest.mark.slow
def test_prices_by_row_keep_the_total_to_the_cent_and_need_a_maximum_to_be_exact():
    case, result = fitted("prices")
    plan = result.policy.allocate(case.table, 123.45)
    paid = np.select([plan.action == "mail", plan.action == "call"], [plan.postage, 2])
    assert plan.expected_cost.tolist() == paid.tolist()
    assert 123.3 < paid.sum() <= 123.45
    assert result.policy.certified(0) == result.policy.certified(0.5) == "exact"
    open_ended = rl.fit(case.log[:600], case.settings | {"env.max_cost": None}).policy
    assert open_ended.certified(0.5) == "approximate"


@pytest.mark.slow
def test_a_dose_may_have_its_unit_price_in_a_column_and_a_rule_for_it():
    case, _ = fitted("dose")
    log, table = (each.assign(basket=1 + (each.c > 0)) for each in (case.log[:1500], case.table))
    settings = case.settings | {"env.prices": {"discount": "basket"}}
    plan = rl.fit(log, settings).policy.allocate(table, 9000)
    assert plan.expected_cost.tolist() == (plan.action * plan.basket).tolist()
    assert 8900 < plan.expected_cost.sum() <= 9000
    (row,) = rl.evaluate(lambda row: 14.2, case.log, case.settings).itertuples()
    assert row.cost == pytest.approx(1.42, abs=0.15)


@pytest.mark.parametrize(
    ("kind", "change", "settings", "message"),
    [
        ("weights", {"stands_for": -1}, {}, r"row \d+, column 'stands_for'.*weight of 0 or more"),
        ("weights", {}, {"env.weight_key": None}, None),
        ("weights", {}, {"env.text": ["stands_for"]}, r"'stands_for'.*weight_key.*env\.text"),
        ("prices", {"postage": -1}, {}, r"row \d+, column 'postage'.*price of 0 or more"),
        ("prices", {"postage": np.nan}, {}, r"row \d+, column 'postage'.*empty"),
        ("prices", {}, {"env.adjust": ["postage"]}, r"'postage'.*env\.prices.*env\.adjust"),
        (
            "prices",
            {},
            {"env.prices": {"nothing": 0, "mail": "post", "call": 2}},
            "no column 'post'",
        ),
        ("allowed", {"opted_in": "maybe"}, {}, r"row \d+, column 'opted_in'"),
        ("allowed", {}, {"env.allowed": {"letter": "opted_in"}}, "letter"),
        (
            "allowed",
            {"opted_in": "no"},
            {"env.allowed": dict.fromkeys(["nothing", "mail", "call"], "opted_in")},
            r"row \d+ has no allowed action.*'opted_in'",
        ),
        ("outcomes", {"if_mail": np.nan}, {}, r"row \d+, column 'if_mail'"),
        ("outcomes", {}, {"env.action_key": "region"}, r"leave out env\.action_key"),
        ("outcomes", {}, {"env.prices": None}, r"env\.prices or env\.cost=none"),
        ("adjust", {}, {"env.episode_key": "region"}, "one decision per row"),
        ("text", {}, {"learner": "mftq"}, "free text"),
    ],
)
def test_bad_input_is_named(kind, change, settings, message):
    case = case_of(kind, 0, 300, 1)
    log = case.log.astype(dict.fromkeys(change, object))
    log.loc[log.index[7], list(change)] = list(change.values())
    if not message:
        log, message = log.rename(columns={"stands_for": "weight"}), "looks like sampling weights"
    with pytest.raises(InputError, match=message):
        rl.fit(log, case.settings | settings)


def test_a_weight_that_may_be_a_measurement_is_asked_about_and_used():
    log = case_of("prices", 0, 300, 1).log.rename(columns={"postage": "Weight"})
    read = FrameLogs("", log, episode_key="none", cost="none").read()
    assert "Weight" in read.batch.task.layout.names
    assert "may be sampling weights" in read.warnings[0]
    assert (
        not FrameLogs("", log, episode_key="none", cost="none", weight_key="none").read().warnings
    )


@pytest.mark.slow
def test_a_plan_or_an_actor_never_guesses_at_eligibility():
    case, result = fitted("allowed")
    table = case.table[:50].astype(object)
    table.loc[table.index[3], "has_phone"] = None
    with pytest.raises(InputError, match=f"Row {table.index[3]}, column 'has_phone'"):
        result.policy.allocate(table, 10)
    with pytest.raises(InputError, match="has_phone"):
        result.policy.start(1).act(table.iloc[3])
    barred = case.table.assign(opted_in="no", has_phone=False)
    assert set(result.policy.start(np.full(len(barred), 9), 0).act(barred)) == {"nothing"}


@pytest.mark.parametrize(
    ("cell", "is_text"),
    [
        (lambda i: f"my order {i} has not come yet", True),
        (lambda i: f"注文した商品がまだ届きません{i}", True),
        (lambda i: f"Ada Maria Lovelace{i % 200}", False),
        (lambda i: f"a1-b2-c3-d4-{i % 200}", False),
    ],
)
def test_text_is_told_from_names(cell, is_text):
    log = pd.DataFrame({"x": map(cell, range(600)), "action": [0, 1] * 300, "reward": 1})
    layout = FrameLogs("", log, episode_key="none", cost="none").read().batch.task.layout
    assert bool(layout.texts) == is_text


@pytest.mark.slow
def test_one_row_of_text_or_of_an_embedding_is_acted_on():
    text, embedding = fitted("text")[1].policy, fitted("embedding")[1].policy
    row = {"a": 0, "region": "north"}
    assert text.start(0.6, 0).act(row | {"message": "REFUND, or I cancel"}) == "call"
    assert text.start(0.6, 0).act(row | {"message": "thanks, just curious"}) == "nothing"
    assert text.start(0, 0).act(row | {"message": None}) == "nothing"
    table = fitted("embedding")[0].table[:20]
    singly = [embedding.start(9).act(each) for each in table.to_dict("records")]
    assert singly == embedding.start(np.full(20, 9)).act(table).tolist()


@pytest.mark.slow
def test_the_command_line_takes_the_keys_and_runs_without_snakemake(folder, monkeypatch, capsys):
    monkeypatch.setattr("rl.planning.launching.Launcher.run", None)
    case = case_of("outcomes", 0, 900, 1)
    case.log.assign(**{"may call": case.log.d > 0}).to_csv("log.csv", index=False)
    outcomes = "env.outcomes={nothing: if_nothing, mail: if_mail, call: if_call}"
    keys = [outcomes, "env.prices={nothing:0,mail:1,call:2}", "env.allowed={call: may call}"]
    assert main(["inspect", "log.csv", *keys]) == 0
    assert "outcomes are all known" in capsys.readouterr().out
    for _ in range(2):
        assert main(["fit", "log.csv", *keys, "reward_value=3"]) == 0
        assert "most profitable budget" in capsys.readouterr().out
        (folder / "results" / "default" / "report.html").unlink()
    assert pd.read_csv("results/default/segments.csv").share.sum() == pytest.approx(1)
