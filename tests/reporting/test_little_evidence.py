"""Gains, statuses and verdicts from episodes that are written out by hand."""

import numpy as np
import pandas as pd
import pytest

from rl.data.extremes import Extremes
from rl.data.summaries import Corner, Evaluated
from rl.deploy.dial import Certificate, Measurement
from rl.evidence.incumbents import Variants
from rl.evidence.simulator.comparisons import Played
from rl.families.rules.family import RuleFamily
from rl.reporting.results import NamedRun
from rl.reporting.tables.baselines import baselines_table
from rl.reporting.tables.frontier import across_seeds, frontier_rows
from rl.reporting.tables.phrases import Phrases
from rl.reporting.verdicts.incumbents import verdict_on_incumbent

ABOUT = dict.fromkeys(("trial", "env", "learner", "policy", "task"), "")
ABOUT |= {"seed": 0, "gamma": 1, "gamma_c": 1}


def episodes(reward, cost, count):
    return np.column_stack([np.resize(reward, count), np.resize(cost, count)]).astype(float)


def judged(ours, rules, budget, bound, trained=None, plays=None, tuned=None):
    """The frontier's row, the verdict and the baselines, for a policy of one setting.

    The first of `rules` is the rule as it is. `plays` is the one of them that the policy is,
    and `tuned` has their means by tuning.
    """
    parameters = [{"level": k} for k in range(len(rules))]
    played_parameters = None if plays is None else parameters[plays]
    reward, cost = ours.mean(axis=0)
    setting = Measurement(0, "", reward, (cost,), (bound,), 100, parameters=played_parameters)
    seen = None if trained is None else Extremes.of(trained)
    certificate = Certificate("exact", "", 0.95, 1, (setting,), (0,), seen=seen)
    every = {("setting", 0): ours} | {("incumbent", k): each for k, each in enumerate(rules)}
    columns = {key: {"reward": each[:, 0], "cost": each[:, 1:]} for key, each in every.items()}
    played = Played(certificate, columns)
    means = np.array(tuned or [each.mean(axis=0) for each in rules])
    rule = RuleFamily(None, "rule", tuple(parameters), has_own=True, means=means)
    corner = Corner(played.baseline(("setting", 0), ""), None, 0)
    budgets = np.atleast_1d(budget).tolist()
    gains = played.gains([(each,) for each in budgets], Variants(rule))
    evaluated = Evaluated(
        None,
        corners=(corner,),
        gains=gains,
        incumbent="rule",
        widest_deviation=played.widest_deviation,
    )
    table = pd.DataFrame(ours, columns=["reward", "cost"]).assign(dial="calibrated")
    table = pd.concat([table.assign(budget=each) for each in budgets])
    rows = pd.DataFrame(frontier_rows(table, certificate, evaluated, ABOUT))
    run = NamedRun(evaluated, {"env": {}, "budgets": budgets})
    verdict = verdict_on_incumbent(Phrases(run, across_seeds(rows)))
    return rows.iloc[0], verdict, baselines_table(evaluated).set_index("baseline")


def test_episodes_that_missed_a_loss_seen_in_training_cannot_tell_until_there_are_enough():
    trained = episodes([-40] + [10] * 9, 0, 500)  # so the rule may lose 5 on average
    row, verdict, _ = judged(episodes(10, 0, 12), [episodes(10, 0, 12)], 1, 0.5, trained)
    assert row.gain_low < 0 == row.gain
    assert row.gain_high > 5
    assert row.reward_low < 5
    assert verdict.standing == "cannot tell"
    assert verdict.text.startswith("Cannot tell whether the policy beats your rule.")
    enough = episodes(10, 0, 12 + 2 * verdict.needed)  # from a sample with no spread it is rough
    assert judged(enough, [enough], 1, 0.5, trained)[1].standing == "no different"


def test_the_episodes_that_a_verdict_asks_for_settle_it():
    def with_episodes(count):
        ours = episodes([0, 2, 5, 1, 7], 0, count)
        return judged(ours, [episodes([4, 0, 1, 3, 2], 0, count)], 1, 0.5)[1]

    first = with_episodes(10)
    assert first.standing == "cannot tell"
    assert f"About {first.needed} more evaluation episodes" in first.text
    assert with_episodes(10 + first.needed).standing == "better"
    assert with_episodes(10 + first.needed // 4).standing == "cannot tell"


def test_only_a_gain_over_the_very_same_policy_has_no_width():
    same = episodes(3, 0, 50)
    row, verdict, _ = judged(same, [same], 1, 0.5, plays=0)
    assert (row.gain_low, row.gain_high) == (0, 0)
    assert verdict.text.startswith("Keep your rule.")
    row, _, _ = judged(same, [same], 1, 0.5)
    assert row.gain_low < 0 < row.gain_high
    assert row.reward_low < 3 < row.reward_high


@pytest.mark.parametrize(
    ("costs", "count", "bound", "status"),
    [
        ([0] * 14 + [900], 15, 99, "cannot tell"),  # six times the budget
        ([0] * 14 + [900], 15, 10, "cannot tell"),  # even beside a certificate
        ([0] * 14 + [900], 600, 99, "budget not met"),
        (0, 15, 99, "cannot tell"),  # training met what these did not
        (0, 600, 99, "kept"),
        ([0, 21], 16, 10, "kept within error"),
        ([0, 19], 16, 10, "kept"),
    ],
)
def test_a_budget_is_kept_only_on_evidence(costs, count, bound, status):
    ours = episodes([1, 2], costs, count)
    row, _, _ = judged(ours, [ours], 10, bound, episodes(1, [0, 900], 100))
    assert row.status == status
    assert (row.episodes_needed > 0) == (status == "cannot tell")


def test_a_bold_setting_of_the_rule_does_not_win_because_its_costs_did_not_come_up():
    safe, bold = episodes([0, 1], 0, 12), episodes([20, 21], 0, 12)
    trained = episodes([0, 21], [0, 10], 100)
    tuned = [(0.5, 0), (20.5, 1)]
    row, verdict, _ = judged(episodes([5, 6], 0, 12), [safe, bold], 0.2, 0.1, trained, tuned=tuned)
    assert row.gain == -15
    assert row.gain_high > 3  # which is the truth, if the policy costs 0.1
    assert verdict.standing == "cannot tell"


def test_a_costless_rule_is_judged_at_the_budget_and_as_the_tables_say():
    luck = np.random.default_rng(0).normal(size=400)
    ours = episodes(luck + 8, [1] + [0] * 49, 400)
    as_it_is = episodes(luck, 0, 400)
    row, verdict, baselines = judged(ours, [as_it_is, episodes(luck + 5, 0, 400)], 0.05, 0.04)
    assert verdict.text.startswith("The policy beats your rule, even when that is tuned.")
    assert row.gain == baselines.gain["tuned rule"] == pytest.approx(3)
    assert baselines.gain["rule, at this budget"] == pytest.approx(8)
    _, verdict, _ = judged(ours, [as_it_is, ours], 0.05, 0.04, plays=1)
    assert verdict.text.startswith("Keep your rule, but tune it.")


@pytest.mark.parametrize(
    ("budget", "headline", "standing"),
    [
        (2, "Your rule costs more than the budget allows.", "better"),
        (9, "Keep your rule, which does better.", "worse"),
    ],
)
def test_a_richer_rule_is_kept_only_if_the_budget_allows_it(budget, headline, standing):
    rule = episodes([9, 11], [4, 6], 200)
    _, verdict, _ = judged(episodes([4, 6], [0, 2], 200), [rule], budget, 1.5)
    assert verdict.text.startswith(headline)
    assert verdict.standing == standing


def test_a_rule_that_the_policy_only_copies_is_not_simply_kept_where_it_is_over_budget():
    rule = episodes([9, 11], [4, 6], 200)
    _, verdict, _ = judged(rule, [rule], [2, 9], 5.5, plays=0)
    assert verdict.headline == "Keep your rule where the budget allows it."
